//! Gives each of a function's instructions its phase in the textbook's calling sequence.

use super::{Code, Effects, FlowControl, Instruction, Mnemonic, RspChange, direct_target, is_call};
use crate::binary::{
    Function, Image, Parameter, Source,
    register::{ARGUMENTS, CALLEE_SAVED, RAX, RBP, RSP, Register, all_arguments},
};
use iced_x86::OpKind;

/// What an instruction does for a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallPhase {
    /// It puts an argument in place for a call, or stores one that has arrived.
    Pass,
    /// It is a `call`, or builds the frame.
    Save,
    /// It has no part in a calling sequence.
    Body,
    /// It puts the result in its register.
    Result,
    /// It takes the frame down, or returns.
    Restore,
}

impl CallPhase {
    /// The phase in plain words.
    pub fn words(self) -> &'static str {
        match self {
            Self::Pass => "pass the arguments",
            Self::Save => "save the caller's state",
            Self::Body => "run the body",
            Self::Result => "hand back the result",
            Self::Restore => "restore and resume",
        }
    }
}

/// Where in its function an instruction is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionPart {
    /// It builds the frame, or stores an argument there.
    Prologue,
    /// It does the function's work.
    Body,
    /// It takes the frame down, or returns.
    Epilogue,
}

impl FunctionPart {
    /// The textbook's word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Prologue => "prologue",
            Self::Body => "body",
            Self::Epilogue => "epilogue",
        }
    }
}

impl Code {
    /// The part of each instruction, by index, given their [`Code::phases`].
    pub fn function_parts(&self, phases: &[CallPhase]) -> Vec<FunctionPart> {
        let mut parts = vec![FunctionPart::Body; phases.len()];
        // Whether no call or branch lies between here and an exit. A caller's removal of its arguments restores too.
        let mut is_leaving = false;
        for (index, instruction) in self.instructions.iter().enumerate().rev() {
            is_leaving = match instruction.flow_control() {
                FlowControl::Next => is_leaving,
                FlowControl::UnconditionalBranch => self.leaves(instruction),
                flow => flow == FlowControl::Return,
            };
            parts[index] = match phases[index] {
                CallPhase::Save if !is_call(instruction) => FunctionPart::Prologue,
                CallPhase::Pass if index < self.body_start() && instruction.op0_kind() == OpKind::Memory => {
                    FunctionPart::Prologue
                }
                CallPhase::Restore if is_leaving => FunctionPart::Epilogue,
                _ => FunctionPart::Body,
            };
        }
        parts
    }

    /// The phase of each instruction, by index. `function` is the one that this is the code of.
    pub fn phases(&self, function: &Function, image: &Image) -> Vec<CallPhase> {
        let evident = |(index, instruction): (usize, &Instruction)| (*instruction, self.evident_phase(index, image));
        let mut code: Vec<_> = self.instructions.iter().enumerate().map(evident).collect();
        for index in (1..code.len()).rev() {
            if code[index].1 == CallPhase::Restore && reloads_saved_register(image, &code[index - 1].0) {
                code[index - 1].1 = CallPhase::Restore;
            }
        }
        let result = registers_of(function.signature_from(self, image).result.as_slice());
        for block in self.blocks() {
            let last = block.instructions.end - 1;
            let branch = &self.instructions[last];
            let only_restores = |start: usize| {
                let mut run = code[start..].iter().take_while(|(_, phase)| *phase == CallPhase::Restore);
                run.any(|(instruction, _)| instruction.mnemonic() == Mnemonic::Ret)
            };
            let goes_to_epilogue = branch.flow_control() == FlowControl::UnconditionalBranch
                && direct_target(branch).and_then(|target| self.index_of(target)).is_some_and(only_restores);
            let is_tail_call = branch.flow_control() != FlowControl::Next
                && image.callee_name(branch).is_some_and(|name| name != function.name);
            if is_call(branch) || is_tail_call {
                mark_arguments(&mut code[block.instructions.start..last], argument_places(image, branch));
            } else if branch.mnemonic() == Mnemonic::Ret || goes_to_epilogue {
                let start = self.straight_run_before(last).last().unwrap_or(last);
                mark_result(&mut code[start..last], result.clone());
            }
        }
        code.into_iter().map(|(_, phase)| phase).collect()
    }

    /// The phase that the instruction at `index` shows by itself.
    fn evident_phase(&self, index: usize, image: &Image) -> CallPhase {
        let (instruction, in_prologue) = (&self.instructions[index], index < self.body_start());
        let saved_at = |address| image.row(address).map_or(0, |row| row.rules.len());
        match (instruction.mnemonic(), RspChange::of(instruction)) {
            (Mnemonic::Call, _) => CallPhase::Save,
            (Mnemonic::Ret, _) | (_, RspChange::FromRbp) => CallPhase::Restore,
            (Mnemonic::Endbr64, _) | (_, RspChange::By(_) | RspChange::Computed | RspChange::Loaded) if in_prologue => {
                CallPhase::Save
            }
            // An optimiser may put off the prologue until a path needs it.
            (Mnemonic::Push, _) if saved_at(instruction.next_ip()) > saved_at(instruction.ip()) => CallPhase::Save,
            (_, RspChange::By(1..)) if !self.undoes_push(index) => CallPhase::Restore,
            (Mnemonic::Mov, _) if links_frame(instruction) => CallPhase::Save,
            _ if in_prologue && instruction.op0_kind() == OpKind::Memory && receives_argument(instruction) => {
                CallPhase::Pass
            }
            _ => CallPhase::Body,
        }
    }
}

fn links_frame(copy: &Instruction) -> bool {
    (copy.op0_register(), copy.op1_register()) == (iced_x86::Register::RBP, iced_x86::Register::RSP)
}

fn receives_argument(store: &Instruction) -> bool {
    Register::from_operand(store.op1_register()).is_some_and(|from| ARGUMENTS.contains(&from) || from.is_xmm())
}

fn reloads_saved_register(image: &Image, instruction: &Instruction) -> bool {
    let is_saved =
        |register| image.row(instruction.ip()).is_some_and(|row| row.rules.iter().any(|(r, _)| *r == register));
    instruction.mnemonic() == Mnemonic::Mov
        && instruction.op1_kind() == OpKind::Memory
        && Effects::of(instruction)
            .destination
            .is_some_and(|register| CALLEE_SAVED.contains(&register) && is_saved(register))
}

fn registers_of(values: &[Parameter]) -> Vec<Register> {
    values.iter().flat_map(|value| value.place.sources()).filter_map(Source::register).collect()
}

/// The registers and the bytes of stack that the callee takes. If that is not known: every register that it could
/// take, with al for a variadic call's count of vectors.
fn argument_places(image: &Image, call: &Instruction) -> (Vec<Register>, u64) {
    match image.callee(call).map(|callee| callee.signature(image)).filter(|s| s.known && !s.variadic) {
        Some(signature) => {
            let sources = signature.parameters.iter().flat_map(|parameter| parameter.place.sources());
            let ends = sources.map(|source| if let Source::Stack(offset) = source { offset as u64 } else { 0 });
            (registers_of(&signature.parameters), ends.max().unwrap_or(0))
        }
        None => (all_arguments().chain([RAX]).collect(), 0),
    }
}

/// Marks what computes the `wanted` registers and the stack arguments, in the straight run before a call.
fn mark_arguments(run: &mut [(Instruction, CallPhase)], (mut wanted, stack_bytes): (Vec<Register>, u64)) {
    use Mnemonic::{Cvtsd2ss, Cvtsi2sd, Cvtsi2ss, Cvtss2sd};
    let mut pushes = false;
    for (instruction, phase) in run.iter_mut().rev().filter(|(_, phase)| *phase == CallPhase::Body) {
        let Effects { destination: written, reads, .. } = Effects::of(instruction);
        pushes |= instruction.mnemonic() == Mnemonic::Push;
        let passes = match written {
            Some(RSP) => pushes,
            Some(register) => wanted.contains(&register),
            None if instruction.op0_kind() == OpKind::Memory
                && instruction.memory_base() == iced_x86::Register::RSP =>
            {
                instruction.memory_displacement64() < stack_bytes || instruction.mnemonic() == Mnemonic::Push
            }
            None => instruction.mnemonic() == Mnemonic::Push,
        };
        if passes {
            *phase = CallPhase::Pass;
            // gcc clears an xmm register before it converts into it.
            let converts = matches!(instruction.mnemonic(), Cvtsi2sd | Cvtsi2ss | Cvtss2sd | Cvtsd2ss);
            wanted.retain(|register| converts || Some(*register) != written);
            wanted.extend(reads.iter().filter(|register| ![RSP, RBP].contains(register)));
        } else {
            // A value that the body uses too is the body's work.
            wanted.retain(|register| !reads.contains(*register));
        }
    }
}

/// Marks the last write of each `wanted` register in the straight run before an epilogue.
fn mark_result(run: &mut [(Instruction, CallPhase)], mut wanted: Vec<Register>) {
    for (instruction, phase) in run.iter_mut().rev() {
        if let Some(written) = Effects::of(instruction).destination.filter(|register| wanted.contains(register)) {
            wanted.retain(|register| *register != written);
            *phase = CallPhase::Result;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::CallPhase::{Body, Pass, Restore, Save};
    use crate::{
        binary::testing::{entry, function, load},
        code::Code,
    };

    #[test]
    fn a_call_between_a_prologue_and_an_epilogue() {
        let listing = [
            ("push %rbp", Save),
            ("mov %rsp,%rbp", Save),
            ("sub $16,%rsp", Save),
            ("mov %edi,-4(%rbp)", Pass),
            ("incl -4(%rbp)", Body),
            ("mov -4(%rbp),%eax", Pass),
            ("mov %eax,%edi", Pass),
            ("call g", Save),
            ("leave", Restore),
            ("ret", Restore),
        ];
        let modules = load(&(function("f", &listing.map(|(text, _)| text).join(";")) + &function("g", "ret")));
        let (image, start) = modules.locate(entry(&modules, "f")).unwrap();
        let f = image.function_at(start).unwrap();
        assert_eq!(Code::of(f, image).phases(f, image), listing.map(|(_, phase)| phase));
    }
}
