//! Which bytes of its frame a function may have written. Outside them, a variable is certainly not assigned yet.

use super::{
    Instruction, Mnemonic, RspChange, Spans,
    interpreter::{Address, State, Step, Store},
};
use crate::binary::register::{RBP, RSP};

/// What some path to an instruction has done to the frame.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MayWrite {
    /// The bytes that it has stored to.
    pub touched: Spans,
    /// The addresses that it has taken.
    pub escaped: Spans,
    /// Those of them that a store or a call may have used since, to write any part of their variables.
    pub reached: Spans,
    /// rsp has moved by a computed amount after a call, onto bytes that the callee may have changed.
    pub grown_over_callees: bool,
    called: bool,
}

impl MayWrite {
    pub(super) fn join(&mut self, other: &Self) {
        self.touched.unite(&other.touched);
        self.escaped.unite(&other.escaped);
        self.reached.unite(&other.reached);
        self.grown_over_callees |= other.grown_over_callees;
        self.called |= other.called;
    }

    /// Notes what `instruction` did. `after` has the registers that it left.
    pub(super) fn note(&mut self, instruction: &Instruction, step: &Step, after: &State) {
        let byte_at = |offset: i64| offset..offset.saturating_add(1);
        match step.store {
            Some(Store { address: Address::Frame(start), bytes, .. }) => {
                self.touched.insert(start..start.saturating_add(bytes));
            }
            Some(Store { address: Address::Indexed(array), .. }) => self.reached.insert(byte_at(array)),
            Some(Store { address: Address::Static, .. }) | None => {}
            Some(_) => self.reached.unite(&self.escaped),
        }
        for pointer in step.effects.writes.iter().filter(|register| *register != RSP) {
            self.escaped.insert(after.offset_in(pointer).map_or(0..0, byte_at));
        }
        match (instruction.mnemonic(), step.operand) {
            (Mnemonic::Call, _) => {
                self.reached.unite(&self.escaped);
                self.called = true;
            }
            (Mnemonic::Lea, Address::Indexed(array)) => self.escaped.insert(byte_at(array)),
            // An index is added to the frame pointer first, and the array's own offset later.
            (Mnemonic::Add, _) if instruction.op1_register() == iced_x86::Register::RBP => {
                self.escaped.insert(after.offset_in(RBP).map_or(0..0, |_| i64::MIN..0));
            }
            _ => {}
        }
        let is_lowered = instruction.mnemonic() != Mnemonic::Add
            && !instruction.is_stack_instruction()
            && RspChange::of(instruction) != RspChange::None;
        self.grown_over_callees |= self.called && is_lowered && after.offset_in(RSP).is_none();
    }
}
