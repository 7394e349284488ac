//! What a caller owes its callee, and what it may not count on afterwards.

use super::{
    AssemblyMistake,
    callee::{Callee, CalleeKind},
    dataflow::Operand,
    frames::Call,
    instruction::Target,
    shadow::{Al, Cause, FrameId, Origin, Undefined, Value},
    step::Step,
};
use crate::{
    analysis::findings::{At, Rule},
    binary::{
        RuntimeAddr,
        register::{self, ARGUMENTS, CALLEE_SAVED, R11, RAX, RCX, RDX, RIP, RSP, Register, VECTOR_ARGUMENTS},
    },
    code::{
        Code, Effects, Instruction, Mnemonic, STACK_ALIGNMENT, Use,
        contracts::{Conversion, system_calls},
    },
    unwind::Memory,
};
use std::rc::Rc;

/// No more of a format is read.
const MAX_FORMAT: usize = 512;

impl Step<'_> {
    /// Where `target` leads now, and what is there.
    pub fn resolve(&mut self, target: &Target) -> (Option<RuntimeAddr>, Rc<Callee>) {
        let address = match target {
            Target::Fixed(address, callee) => return (*address, callee.clone()),
            Target::Indirect(Operand::Register(register, _)) => self.machine.registers.get(*register),
            Target::Indirect(Operand::Memory(access)) => self.range_of(access).and_then(|slot| {
                let constant = || self.event.modules.constant_at(slot.start).first_chunk().copied();
                self.machine.word(slot.start).or_else(|| constant().map(u64::from_le_bytes))
            }),
            Target::Indirect(Operand::Other) => None,
        };
        let (address, modules) = (address.map(RuntimeAddr), self.event.modules);
        let callee = self.knowledge.callees.entry(address).or_insert_with(|| Callee::at(modules, address, None).into());
        (address, callee.clone())
    }

    /// Says whether the call is known to return.
    pub fn call(&mut self, target: &Target) -> bool {
        let (address, callee) = self.resolve(target);
        match (address, callee.kind) {
            (Some(address), CalleeKind::Label) => {
                self.go_to(address);
                return false;
            }
            (Some(address), CalleeKind::Assembly) => {
                if let Some(previous) = &mut self.frames.previous {
                    previous.successors = [address; 2];
                }
            }
            _ => {
                self.check_handover(&callee, self.rsp);
                self.frames.previous = None;
            }
        }
        let (at, rsp, return_address, returns) = (self.at, self.rsp, self.decoded.next_pc(), callee.returns);
        if self.decoded.end.is_some() && returns.is_none() {
            self.knowledge.last_calls.insert(return_address, at);
        }
        self.frames.keep_registers();
        // Zero may be meant as the callee's result, should it set none.
        let has_own_rdx =
            std::mem::take(&mut self.frames.registers.is_rdx_unread) && self.machine.registers.get(RDX) != Some(0);
        let leaves_rdx_unread = has_own_rdx && callee.kind == CalleeKind::Assembly && !callee.takes_rdx;
        self.frames.top_mut().call =
            Some(Call { at, rsp, return_address, callee, returned: None, is_watched: false, leaves_rdx_unread });
        returns == Some(true)
    }

    /// Control passes to compiled code, which will have its return address just below `cfa`.
    pub fn check_handover(&mut self, callee: &Callee, cfa: u64) {
        if callee.is_transparent || callee.kind == CalleeKind::Unknown {
            return;
        }
        if !cfa.is_multiple_of(STACK_ALIGNMENT) {
            self.report_misalignment(callee, cfa % STACK_ALIGNMENT);
        }
        self.check_direction();
        let conversions = self.conversions(callee).unwrap_or_default();
        let integers = conversions.iter().filter(|it| matches!(it, Conversion::Integer(_))).count();
        let floats = conversions.iter().filter(|&&it| it == Conversion::Double).count();
        if callee.is_variadic {
            let named = callee.arguments.iter().filter(|register| register.is_xmm()).count();
            self.check_al(callee, (named + floats).min(VECTOR_ARGUMENTS) as u8);
        }
        let unnamed = ARGUMENTS.into_iter().skip(callee.arguments.len()).take(integers);
        let vectors = (0..floats.min(VECTOR_ARGUMENTS) as u8).map(Register::xmm);
        for register in callee.arguments.iter().copied().chain(unnamed).chain(vectors) {
            self.rely_on_register(register);
            self.check_pointer_argument(callee, register);
        }
    }

    /// The arguments that the callee's format asks for, if it takes one.
    fn conversions(&self, callee: &Callee) -> Option<Vec<Conversion>> {
        let (format, address) = (callee.format?, self.machine.registers.get(*callee.arguments.last()?)?);
        Some(match self.event.modules.constant_at(address) {
            [] => format.conversions(&self.machine.bytes(address, MAX_FORMAT)),
            constant => format.conversions(constant),
        })
    }

    fn check_pointer_argument(&mut self, callee: &Callee, register: Register) {
        let (top, at) = (self.frames.top(), self.at);
        let is_own = self.origin_in(register) == Origin::Pointer(top.id) && !top.is_lost && self.is_by_hand();
        let address = self.machine.registers.get(register).filter(|_| is_own);
        if let Some(bytes) = address.and_then(|address| self.rsp.checked_sub(address)).filter(|&bytes| bytes > 0) {
            // The callee would write over its own frame.
            self.report_in(top.entry, 0, (at, Rule::BelowRsp), |_| AssemblyMistake::PassesBelowRsp {
                bytes,
                callee: callee.name.clone(),
            });
        }
    }

    /// Blames the oldest call that has passed the misalignment on.
    fn report_misalignment(&mut self, callee: &Callee, bytes: u64) {
        let frames = &self.frames.all;
        let is_inherited = |index: &usize| {
            let frame = &frames[*index];
            frame.return_address.is_some() && frame.rsp.wrapping_add(8) % STACK_ALIGNMENT == bytes
        };
        // In a recursion, the newest few tell the story.
        let heirs = (0..frames.len()).rev().take(64).take_while(is_inherited);
        let (index, call) = match heirs.last() {
            None => (frames.len() - 1, None),
            Some(heir) if frames[heir].has_watched_caller => (heir - 1, frames[heir - 1].call.clone()),
            // Compiled code passes on only what has been reported.
            Some(_) => return,
        };
        let (at, rsp) = call.as_ref().map_or((self.at, self.rsp), |call| (call.at, call.rsp));
        self.report_in(frames[index].entry, frames[index].rsp.wrapping_sub(rsp), (at, Rule::Misaligned), |step| {
            let (name, here) = (callee.name.clone(), step.place(step.at));
            match call {
                Some(call) => AssemblyMistake::Misaligned {
                    callee: call.callee.name.clone(),
                    bytes,
                    passed_on: Some((name, here)),
                },
                None => AssemblyMistake::Misaligned { callee: name, bytes, passed_on: None },
            }
        });
    }

    pub fn check_direction(&mut self) {
        if let Some(at) = self.frames.registers.direction.take() {
            self.report(at, Rule::DirectionFlag, |step| AssemblyMistake::DirectionFlag { until: step.place(step.at) });
        }
    }

    fn check_al(&mut self, callee: &Callee, vectors: u8) {
        let is_set = match self.frames.registers.al {
            _ if !self.is_by_hand() || self.frames.top().is_lost => true,
            Al::Known | Al::Unread => true,
            Al::Inherited => self.has_variadic_caller(),
            Al::Leftover => false,
        };
        let value = self.machine.registers.get(RAX).map(|rax| rax as u8).filter(|_| is_set);
        if !is_set || value.is_some_and(|value| !(vectors..=VECTOR_ARGUMENTS as u8).contains(&value)) {
            self.report(self.at, Rule::VectorCount, |_| AssemblyMistake::VectorCount {
                callee: callee.name.clone(),
                vectors,
                value,
            });
        }
    }

    /// Whether the compiled code that has called the watched code has just set al, for a variadic function.
    fn has_variadic_caller(&mut self) -> bool {
        let oldest = self.frames.all.iter().rfind(|frame| !frame.has_watched_caller);
        let Some(return_address) = oldest.and_then(|frame| frame.return_address) else { return false };
        self.knowledge.around_call(self.event.modules, return_address).sets_al
    }

    /// The newest frame's call has returned.
    pub fn come_back(&mut self) {
        let (id, step) = (self.frames.top().id, self.machine.step);
        let Some(call) = &mut self.frames.top_mut().call else { return };
        call.returned = Some(step);
        let Call { at, callee, is_watched, leaves_rdx_unread, .. } = call.clone();
        self.frames.restore_registers();
        if callee.is_transparent {
            return;
        }
        // A compiler knows which registers its own functions leave alone.
        let is_by_hand = self.is_by_hand();
        let registers = &mut self.frames.registers;
        (registers.al, registers.has_set_r9, registers.is_rdx_unread) = (Al::Leftover, false, false);
        let scratch = (0..register::COUNT as u8).map(Register);
        for register in scratch.filter(|it| !CALLEE_SAVED.contains(it) && ![RSP, RIP].contains(it)) {
            let value = &mut registers[register];
            let is_result = callee.results.contains(&register) && !(register == RDX && leaves_rdx_unread);
            if is_result || is_watched && callee.kept.contains(&register) {
                *value = if is_watched { *value } else { Value::default() };
            } else if is_by_hand {
                // If it holds a saved register, then using it is the one mistake.
                let origin = if matches!(value.origin, Origin::Entry(..)) { value.origin } else { Origin::Unknown };
                *value = Value { origin, ..clobbered(id, register, at) };
            } else {
                *value = Value::default();
            }
        }
    }

    pub fn system_call(&mut self, number: u64) {
        self.rely_on_register(RAX);
        system_calls::arguments(number).iter().for_each(|&register| self.rely_on_register(register));
        let (id, registers) = (self.frames.top().id, &mut self.frames.registers);
        (registers[RAX], registers.al) = (Value::default(), Al::Leftover);
        for register in [RCX, R11] {
            registers[register].undefined = clobbered(id, register, self.at).undefined;
        }
    }
}

fn clobbered(frame: FrameId, register: Register, call: At) -> Value {
    let undefined = Undefined { cause: Cause::Call(frame, register, call.pc), read_at: None };
    Value { undefined: Some(undefined), ..Value::default() }
}

/// What compiled code does around one of its calls.
#[derive(Clone, Default)]
pub struct AroundCall {
    /// It gives al a number just before.
    pub sets_al: bool,
    /// The registers that it reads a result from.
    pub results: Vec<Register>,
}

impl AroundCall {
    /// `next` is the index of the instruction after the call.
    pub fn of(code: &Code, next: usize) -> Self {
        let before = code.instructions[..next.saturating_sub(1)].iter().rev().take(12);
        let mut before = before.take_while(|it| it.mnemonic() != Mnemonic::Call);
        let setter = before.find(|it| Effects::of(it).writes.contains(RAX));
        let is_number = |it: &Instruction| {
            it.mnemonic() == Mnemonic::Xor || it.mnemonic() == Mnemonic::Mov && it.try_immediate(1).is_ok()
        };
        let is_read = |register: &Register| code.is_used(next, *register, |found| found == Use::Read);
        Self {
            sets_al: setter.is_some_and(is_number),
            results: [RAX, register::XMM0].into_iter().filter(is_read).collect(),
        }
    }
}
