//! Follows values through an instruction, and reports the use of one that is undefined.

use super::{
    AssemblyMistake, Slot,
    dataflow::{AccessKind, Operand, Operation},
    frames::Source,
    instruction::Flow,
    shadow::{Al, Cause, Origin, Undefined, Value},
    step::Step,
};
use crate::{
    analysis::{
        damage::callee_at,
        findings::{Place, Rule},
    },
    binary::{
        Author,
        register::{ARGUMENTS, CALLEE_SAVED, RAX, RBP, RDX, RSP, Register},
    },
    code::{Mnemonic, RspChange},
};

impl Step<'_> {
    pub fn is_by_hand(&self) -> bool {
        self.decoded.author == Author::Person
    }

    pub fn follow_values(&mut self) {
        let dataflow = &self.decoded.dataflow;
        dataflow.controls.iter().for_each(|&register| self.rely_on_register(register));
        match (&self.decoded.flow, self.decoded.instruction.mnemonic()) {
            (Flow::Call(_) | Flow::Return | Flow::SystemCall, _) | (_, Mnemonic::Nop) => return,
            (_, Mnemonic::Std) => self.frames.registers.direction = Some(self.at),
            (_, Mnemonic::Cld | Mnemonic::Popfq) => self.frames.registers.direction = None,
            _ => {}
        }
        match dataflow.operation {
            Operation::CopyIf(condition) if self.holds(condition) == Some(false) => {}
            Operation::CopyIf(condition) if self.holds(condition).is_none() => self.compute(),
            Operation::Copy | Operation::CopyIf(_) => {
                let values = [0, 1].map(|index| dataflow.inputs.get(index).map(|&input| self.read(input)));
                for (output, value) in dataflow.outputs.iter().zip(values) {
                    self.write(*output, value.unwrap_or_default());
                }
            }
            _ => self.compute(),
        }
    }

    fn compute(&mut self) {
        let dataflow = &self.decoded.dataflow;
        let (mut origins, mut undefined) = ([Origin::Unknown; 2], None);
        for (index, &input) in dataflow.inputs.iter().enumerate() {
            let value = self.read(input);
            undefined = undefined.or(value.undefined);
            origins[index.min(1)] = value.origin;
            // Vector instructions can pack a register away, and take it out again.
            if dataflow.operation == Operation::Opaque && dataflow.outputs.iter().any(|it| !is_general(*it)) {
                self.excuse(value);
            }
        }
        // A compiler may compute with a value that it then has no use for.
        let is_used = self.is_by_hand()
            && match (dataflow.operation, undefined) {
                (Operation::Add | Operation::Subtract | Operation::Compute, _) => true,
                (Operation::Mask, Some(Undefined { cause, .. })) => !matches!(cause, Cause::Unset(..)),
                _ => false,
            };
        if is_used {
            self.rely_on(undefined.take());
        }
        let origin = match (dataflow.operation, origins) {
            (Operation::Subtract, [Origin::Pointer(_), Origin::Pointer(_)]) => Origin::Unknown,
            (Operation::Subtract, [_, Origin::Pointer(_)]) => Origin::Distance,
            (Operation::Subtract, [Origin::Pointer(_), _]) if dataflow.inputs.len() == 1 => Origin::Distance,
            (Operation::Add | Operation::Subtract, _) => sum(origins),
            (Operation::Mask, [pointer @ Origin::Pointer(_), _]) if self.is_rounding() => pointer,
            _ => Origin::Unknown,
        };
        let keeps_undefined = !matches!(dataflow.operation, Operation::Mask | Operation::Opaque | Operation::CopyIf(_));
        let result = Value { origin, undefined: undefined.filter(|_| keeps_undefined) };
        dataflow.outputs.iter().for_each(|&output| self.write(output, result));
    }

    fn is_rounding(&self) -> bool {
        let instruction = &self.decoded.instruction;
        instruction.mnemonic() == Mnemonic::And && instruction.try_immediate(1).is_ok_and(|mask| (mask as i64) < 0)
    }

    /// Stops following a callee-saved register's entry value, if `value` is that.
    pub fn excuse(&mut self, value: Value) {
        if let Some(register) = self.entry_register(value) {
            self.frames.save(register).is_excused = true;
        }
    }

    /// The register that held `value` when the newest frame began.
    pub fn entry_register(&self, value: Value) -> Option<Register> {
        match value.origin {
            Origin::Entry(frame, register) if frame == self.frames.top().id => Some(register),
            _ => None,
        }
    }

    pub fn origin_in(&self, register: Register) -> Origin {
        if register == RSP { Origin::Pointer(self.frames.top().id) } else { self.frames.registers[register].origin }
    }

    pub fn read_register(&mut self, register: Register) -> Value {
        let mut value = Value { origin: self.origin_in(register), ..self.frames.registers[register] };
        if let Some(Undefined { cause, read_at: read_at @ None }) = &mut value.undefined {
            // A callee that reads its argument is not to blame for it.
            let caller = match cause {
                Cause::Call(frame, ..) => self.frames.index_of(*frame).filter(|it| it + 1 < self.frames.all.len()),
                _ => None,
            };
            let call = caller.and_then(|index| self.frames.all[index].call.as_ref());
            *read_at = Some(call.map_or(self.at, |call| call.at));
        }
        self.frames.registers.is_rdx_unread &= register != RDX;
        let al = &mut self.frames.registers.al;
        if register == RAX && *al != Al::Known {
            let is_tested = matches!(self.decoded.instruction.mnemonic(), Mnemonic::Test | Mnemonic::Cmp);
            let is_saved = self.decoded.instruction.mnemonic() == Mnemonic::Push;
            *al = if is_tested {
                Al::Known
            } else if is_saved {
                *al
            } else {
                Al::Leftover
            };
        }
        value
    }

    fn read(&mut self, operand: Operand) -> Value {
        match operand {
            Operand::Register(register, bytes) => self.read_register(register).part(bytes.into()),
            Operand::Memory(access) => self.load(access),
            Operand::Other => Value::default(),
        }
    }

    fn write(&mut self, operand: Operand, value: Value) {
        match operand {
            Operand::Register(RSP, _) => self.write_rsp(value),
            Operand::Register(register, bytes) => self.write_register(register, value.part(bytes.into())),
            Operand::Memory(access) => self.store(access, value.part(access.bytes.into())),
            Operand::Other => self.excuse(value),
        }
    }

    fn write_register(&mut self, register: Register, value: Value) {
        let (at, inputs, held) = (self.at, &self.decoded.dataflow.inputs, self.entry_register(value));
        if let Some(copied) = held.filter(|&held| held != register) {
            self.frames.save(copied).saved_at.get_or_insert(at);
        }
        if CALLEE_SAVED.contains(&register) {
            let source = match inputs.last() {
                Some(Operand::Memory(access)) if access.kind == AccessKind::Stack => Source::Pop,
                Some(Operand::Memory(access)) if inputs.len() == 1 && self.frame_of(access).is_some() => Source::Frame,
                _ => Source::Other,
            };
            let save = self.frames.save(register);
            if held == Some(register) {
                save.was_restored |= save.changed_at.take().is_some();
                (save.slot, save.overwritten_at, save.last_write) = (None, None, None);
            } else {
                save.changed_at.get_or_insert(at);
                save.last_write = Some((at, source));
            }
        }
        let registers = &mut self.frames.registers;
        if register == RAX {
            registers.al = if inputs.iter().all(|input| *input == Operand::Other) { Al::Known } else { Al::Unread };
        }
        if register == RDX {
            // A `pop` may only clear the stack, and a division sets rdx in passing.
            let is_named = self.decoded.dataflow.outputs.len() == 1 && self.decoded.instruction.op_count() >= 1;
            registers.is_rdx_unread = is_named && !self.decoded.instruction.is_stack_instruction();
        }
        registers.has_set_r9 |= register == ARGUMENTS[5];
        registers[register] = value;
    }

    /// A value that does not come from this frame's rsp switches stacks, unless it was meant to be the frame pointer.
    fn write_rsp(&mut self, value: Value) {
        let top = self.frames.top();
        let is_adjusted = !matches!(self.decoded.rsp_change, RspChange::FromRbp | RspChange::Loaded);
        if is_adjusted || value.origin == Origin::Pointer(top.id) {
            return;
        }
        let is_on_stack = self.machine.registers.get(RBP).is_none_or(|rbp| rbp.abs_diff(self.rsp) < 1 << 20);
        let is_teardown = self.decoded.rsp_change == RspChange::FromRbp && !top.is_lost && top.return_address.is_some();
        let changed_at = self.frames.saves().iter().find(|save| save.register == RBP).and_then(|save| save.last_write);
        let culprit = match changed_at {
            None => Some(self.at),
            Some((at, source)) => (!is_on_stack && source == Source::Other && self.ends_function()).then_some(at),
        };
        if let Some(at) = culprit.filter(|_| is_teardown && !self.frames.saves().iter().any(|save| save.is_excused)) {
            let was_set = changed_at.is_some();
            self.report(at, Rule::Unbalanced, |step| AssemblyMistake::FramePointer {
                was_set,
                used_at: step.place(step.at),
            });
            self.findings.go_astray(self.event);
        }
        while self.frames.all.len() > 1 {
            self.frames.pop();
        }
        self.lose_frame();
    }

    /// Whether the frame that rsp is being set from was made with a frame pointer, as a switch of stacks is not.
    fn ends_function(&self) -> bool {
        self.frames
            .saves()
            .iter()
            .any(|save| save.register == RBP && save.slot == Some(self.frames.top().rsp.wrapping_sub(8)))
    }

    pub fn rely_on_register(&mut self, register: Register) {
        let value = self.read_register(register);
        self.rely_on(value.undefined);
    }

    /// The program's behaviour depends on a value, which is a mistake if that is `undefined`.
    pub fn rely_on(&mut self, undefined: Option<Undefined>) {
        let Some(Undefined { cause, read_at }) = undefined else { return };
        let (at, modules) = (read_at.unwrap_or(self.at), self.event.modules);
        let function = self.knowledge.entry_of(modules, at.pc);
        self.frames.registers.forgive(cause);
        match cause {
            Cause::Call(_, register, call) => {
                self.report_in(function, register.0.into(), (at, Rule::CallerSaved), |step| {
                    let is_call = modules.locate(call).and_then(|(image, call)| image.instruction_at(call));
                    let is_call = is_call.is_some_and(|it| it.mnemonic() == Mnemonic::Call);
                    let callee =
                        is_call.then(|| callee_at(step.event.modules, call).unwrap_or("a function".to_owned()));
                    AssemblyMistake::CallerSaved { register, callee, call: Place::of(modules, call) }
                })
            }
            Cause::Unset(base, offset) => self.report_in(function, offset as u64, (at, Rule::UnsetLocal), |_| {
                AssemblyMistake::Unset(base, offset.into())
            }),
            Cause::NoArgument(base, offset) => self.report_in(function, 0, (at, Rule::StackArgument), |_| {
                AssemblyMistake::StackArgument { slot: Slot::Unnamed, owner: None, first: (base, offset.into()) }
            }),
        }
    }
}

fn is_general(operand: Operand) -> bool {
    operand.whole().is_some_and(|register| !register.is_xmm())
}

/// The origin of a sum.
pub fn sum(origins: [Origin; 2]) -> Origin {
    match origins {
        [Origin::Pointer(_) | Origin::Distance, Origin::Pointer(_) | Origin::Distance] => Origin::Unknown,
        [it @ (Origin::Pointer(_) | Origin::Distance), _] | [_, it @ (Origin::Pointer(_) | Origin::Distance)] => it,
        _ => Origin::Unknown,
    }
}
