//! Gives each of a function's instructions its phase in the textbook's calling sequence.

use super::{FlowControl, Instruction, Mnemonic, Prologue, direct_target, is_call};
use crate::binary::{
    Function, Image, Parameter, Source,
    register::{ARGUMENTS, CALLEE_SAVED, RAX, RBP, RSP, Register},
};
use iced_x86::{InstructionInfoFactory, OpAccess, OpKind};
use rustc_hash::FxHashSet;

/// What an instruction does for a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Duty {
    Pass,
    Save,
    Body,
    Result,
    Restore,
}

impl Duty {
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

/// Each instruction of `function` with its duty, in order of address.
pub fn duties(function: &Function, image: &Image) -> Vec<(Instruction, Duty)> {
    let prologue = function.entry..Prologue::of(function, image).end;
    let instructions = image.code_of(function).into_iter();
    let mut code: Vec<_> = instructions.map(|i| (i, evident(image, &i, prologue.contains(&i.ip())))).collect();
    for index in (1..code.len()).rev() {
        if code[index].1 == Duty::Restore && reloads_saved_register(image, &code[index - 1].0) {
            code[index - 1].1 = Duty::Restore;
        }
    }
    let targets: FxHashSet<u64> = code.iter().filter_map(|(i, _)| direct_target(i)).collect();
    let epilogues = epilogues(&code);
    let result = registers_of(function.signature(image).result.as_slice());
    for index in 0..code.len() {
        let instruction = code[index].0;
        let goes_to_epilogue = instruction.flow_control() == FlowControl::UnconditionalBranch
            && direct_target(&instruction).is_some_and(|target| epilogues.contains(&target));
        let is_tail_call = instruction.flow_control() != FlowControl::Next
            && image.callee_name(&instruction).is_some_and(|name| name != function.name);
        if is_call(&instruction) || is_tail_call {
            let start = (1..=index).rev().find(|&at| targets.contains(&code[at].0.ip()) || branches(&code[at - 1].0));
            mark_arguments(&mut code[start.unwrap_or(0)..index], argument_places(image, &instruction));
        } else if instruction.mnemonic() == Mnemonic::Ret || goes_to_epilogue {
            mark_result(&mut code[..index], result.clone());
        }
    }
    code
}

/// The duty that an instruction shows by itself.
fn evident(image: &Image, instruction: &Instruction, in_prologue: bool) -> Duty {
    use Mnemonic::*;
    let saved_at = |address| image.row(address).map_or(0, |row| row.rules.len());
    let immediate = instruction.try_immediate(1).ok().map(|amount| amount as i64);
    match (instruction.mnemonic(), destination(instruction)) {
        (Call, _) => Duty::Save,
        (Ret | Leave | Pop, _) => Duty::Restore,
        // An optimiser may put off the prologue until a path needs it.
        (Push, _) if in_prologue || saved_at(instruction.next_ip()) > saved_at(instruction.ip()) => Duty::Save,
        (Endbr64, _) | (_, Some(RSP)) if in_prologue => Duty::Save,
        (Mov, Some(RBP)) if instruction.op1_register() == iced_x86::Register::RSP => Duty::Save,
        (Add, Some(RSP)) if immediate > Some(0) => Duty::Restore,
        (Lea, Some(RSP)) if instruction.memory_base() == iced_x86::Register::RBP => Duty::Restore,
        _ if in_prologue && instruction.op0_kind() == OpKind::Memory && receives_argument(instruction) => Duty::Pass,
        _ => Duty::Body,
    }
}

fn receives_argument(store: &Instruction) -> bool {
    Register::from_operand(store.op1_register()).is_some_and(|from| ARGUMENTS.contains(&from) || from.is_xmm())
}

fn reloads_saved_register(image: &Image, instruction: &Instruction) -> bool {
    let is_saved =
        |register| image.row(instruction.ip()).is_some_and(|row| row.rules.iter().any(|(r, _)| *r == register));
    instruction.mnemonic() == Mnemonic::Mov
        && instruction.op1_kind() == OpKind::Memory
        && destination(instruction).is_some_and(|register| CALLEE_SAVED.contains(&register) && is_saved(register))
}

/// The addresses from which nothing is left but to restore and return.
fn epilogues(code: &[(Instruction, Duty)]) -> FxHashSet<u64> {
    let runs = code.chunk_by(|a, b| a.1 == b.1 && a.0.mnemonic() != Mnemonic::Ret);
    runs.filter(|run| run[run.len() - 1].0.mnemonic() == Mnemonic::Ret).flatten().map(|(i, _)| i.ip()).collect()
}

fn branches(instruction: &Instruction) -> bool {
    instruction.flow_control() != FlowControl::Next
}

/// The register that an instruction names first and writes.
fn destination(instruction: &Instruction) -> Option<Register> {
    let writes =
        || !matches!(InstructionInfoFactory::new().info(instruction).op0_access(), OpAccess::Read | OpAccess::None);
    Register::from_operand(instruction.op0_register())
        .filter(|_| instruction.op0_kind() == OpKind::Register && writes())
}

fn reads(instruction: &Instruction) -> Vec<Register> {
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(instruction).used_registers().iter().filter(|used| used.access() != OpAccess::Write);
    used.filter_map(|used| Register::from_operand(used.register())).filter(|r| ![RSP, RBP].contains(r)).collect()
}

fn registers_of(values: &[Parameter]) -> Vec<Register> {
    let register = |source| match source {
        Source::Register(register) | Source::BehindRegister(register, _) => Some(register),
        _ => None,
    };
    values.iter().flat_map(|value| value.place.sources()).filter_map(register).collect()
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
        None => (ARGUMENTS.into_iter().chain([RAX]).chain((0..8).map(Register::xmm)).collect(), 0),
    }
}

/// Marks what computes the `wanted` registers and the stack arguments, in the straight run before a call.
fn mark_arguments(run: &mut [(Instruction, Duty)], (mut wanted, stack_bytes): (Vec<Register>, u64)) {
    let mut pushes = false;
    for (instruction, duty) in run.iter_mut().rev().filter(|(_, duty)| *duty == Duty::Body) {
        let (written, read) = (destination(instruction), reads(instruction));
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
            *duty = Duty::Pass;
            wanted.retain(|register| Some(*register) != written);
            wanted.extend(read);
        } else {
            // A value that the body uses too is the body's work.
            wanted.retain(|register| !read.contains(register));
        }
    }
}

/// Marks the last write of each `wanted` register in the straight run at the end of `code`.
fn mark_result(code: &mut [(Instruction, Duty)], mut wanted: Vec<Register>) {
    for (instruction, duty) in code.iter_mut().rev().take_while(|(instruction, _)| !branches(instruction)) {
        if let Some(written) = destination(instruction).filter(|register| wanted.contains(register)) {
            wanted.retain(|register| *register != written);
            *duty = Duty::Result;
        }
    }
}
