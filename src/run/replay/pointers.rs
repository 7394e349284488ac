//! Carries each pointer's provenance through the operations of the log, and reports the uses of those into frames.

use super::Cursor;
use crate::{
    binary::register::{CALLEE_SAVED, RAX, RBP, RDI, RSP, Register},
    run::{
        Access, Computation, Derivation, Input, Kind, Observer, Operand, Operation, Provenance, StoreKind, Writer,
        shadow::span,
    },
};

impl<O: Observer + ?Sized> Cursor<'_, O> {
    /// The provenance of `value`, which has been worked out from `register`.
    #[inline(always)]
    fn derived_from(&self, register: Register, value: u64) -> Provenance {
        let in_frame = matches!(register, RSP | RBP).then(|| self.made_in_frame(register, value)).flatten();
        in_frame.unwrap_or_else(|| self.thread.machine.carried_by(register))
    }

    /// A new pointer to `address`, if `register` points into the top activation's frame.
    #[inline(always)]
    fn made_in_frame(&self, register: Register, address: u64) -> Option<Provenance> {
        let (top, machine) = (self.thread.stack.top()?, &self.thread.machine);
        let registers = &machine.registers;
        let Writer::Instruction(number) = self.thread.logged.stamp.writer() else { return None };
        let value = registers.get(register)?;
        // Optimised code may keep any pointer in rbp. A frame pointer leads to the rbp that was pushed.
        let leads_to_push = || machine.writes(span(value, 1)).all(|write| write.kind() == Some(StoreKind::Push));
        let is_base = || register == RSP || value.wrapping_add(8) == top.rsp || leads_to_push();
        let is_own = (registers.rsp()..=top.rsp).contains(&value) && is_base();
        is_own.then(|| Provenance::of_frame(address, top.entered_at, number))
    }

    /// Shows the observer an access at `operand`, if that leads into a frame.
    #[inline(always)]
    pub(super) fn check_access(&mut self, operand: &Operand, bytes: u8, reads: bool, writes: bool) -> Option<()> {
        let provenance = Some(self.provenance_of_operand(operand)).filter(|_| operand.segment.is_none())?;
        let Derivation::Frame { entered_at, .. } = provenance.derivation() else { return None };
        let machine = &self.thread.machine;
        let range = span(operand.offset(|register| machine.registers.get(register))?, bytes.into());
        let is_unset =
            reads && machine.step_at(range.start) <= entered_at && machine.written_at(range.clone()) <= entered_at;
        let is_direct = matches!(operand, Operand { base: Some(RSP | RBP), index: None, .. });
        if is_unset || !is_direct {
            let (pc, access) = (machine.registers.pc(), Access { range, provenance, writes, is_unset });
            self.show(Kind::Instruction { pc }, |observer, event| observer.accessed(event, &access));
        }
        Some(())
    }

    /// The same for an input of an instruction that the replay works out.
    #[inline(always)]
    pub(super) fn check_input(&mut self, input: Input, bytes: u8) -> Option<()> {
        let (Input::Frame(base, distance), true) = (input, self.checks_accesses) else { return None };
        let (machine, top) = (&self.thread.machine, self.thread.stack.top()?);
        let address = machine.registers.get(base)?.wrapping_add_signed(distance.into());
        (machine.step_at(address) <= top.entered_at && address < top.rsp).then_some(())?;
        std::hint::cold_path();
        self.check_access(&Operand::at(base, distance), bytes, true, false)
    }

    /// The provenance of a register's new `value`, which the log has given. A library gives callee-saved registers
    /// back as they were, and many of its functions return their first argument.
    #[inline(always)]
    pub(super) fn provenance_of_logged(&self, register: Register, value: u64) -> Provenance {
        let machine = &self.thread.machine;
        let source = if register == RAX { Some(RDI) } else { CALLEE_SAVED.contains(&register).then_some(register) };
        let is_arrival = matches!(self.thread.logged.stamp.writer(), Writer::Library(_));
        let kept = source.filter(|&source| is_arrival && machine.registers.get(source) == Some(value));
        let kept = kept.map(|source| machine.carried_by(source));
        // `malloc` may give out the very address that a stale rdi has.
        let is_certain = |kept: &Provenance| register != RAX || matches!(kept.derivation(), Derivation::Frame { .. });
        kept.filter(is_certain).unwrap_or(Provenance::seen(value, machine.step))
    }

    /// The provenance of the eight bytes of `input`, which hold `value`.
    #[inline(always)]
    pub(super) fn provenance_of_input(&self, input: Input, value: u64) -> Provenance {
        let machine = &self.thread.machine;
        match input {
            Input::Register(register) => self.derived_from(register, value),
            Input::Frame(base, distance) => {
                let address = machine.registers.get(base).unwrap_or(0).wrapping_add_signed(distance.into());
                machine.stored_provenance(address, value)
            }
            Input::Constant(_) => Provenance::seen(value, machine.step),
        }
    }

    /// Of the terms of a sum, the pointer is the largest.
    #[inline(always)]
    pub(super) fn provenance_of_result(&self, computation: &Computation, values: [u64; 2]) -> Provenance {
        let is_second = computation.operation == Operation::Add && values[1] as i64 > values[0] as i64;
        self.provenance_of_input(computation.inputs[usize::from(is_second)], values[usize::from(is_second)])
    }

    /// The provenance of the address that `operand` names. Its base leaves out any index.
    #[inline(always)]
    pub(super) fn provenance_of_operand(&self, operand: &Operand) -> Provenance {
        let machine = &self.thread.machine;
        let term = |register| Some((machine.registers.get(register)? as i64, register));
        let unscaled_index = operand.index.filter(|(_, shift)| *shift == 0).and_then(|(index, _)| term(index));
        match operand.base.and_then(term).max(unscaled_index) {
            Some((value, register)) if value > operand.displacement => {
                self.derived_from(register, value.wrapping_add(operand.displacement) as u64)
            }
            _ => Provenance::constant(operand.displacement as u64, self.thread.logged.stamp.writer()),
        }
    }
}
