//! Carries each pointer's provenance through the operations of the log.

use super::Cursor;
use crate::{
    binary::register::{RBP, RSP, Register},
    run::{Computation, Input, Observer, Operand, Operation, Provenance, Writer},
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
        let (top, registers) = (self.thread.stack.top()?, &self.thread.machine.registers);
        let Writer::Instruction(number) = self.thread.logged.stamp.writer() else { return None };
        let is_own = (registers.rsp()..=top.rsp).contains(&registers.get(register)?);
        is_own.then(|| Provenance::of_frame(address, top.entered_at, number))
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
            _ => Provenance::seen(operand.displacement as u64, machine.step),
        }
    }
}
