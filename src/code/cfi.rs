//! Call frame information for a function that has none, worked out from its instructions.

use super::{Code, Instruction, Mnemonic, interpreter::is_from_cfa};
use crate::binary::{
    FileAddr, Image,
    cfi::{CfaRule, Row, Rule},
    register::{CALLEE_SAVED, RBP, RIP, RSP, Register},
};
use iced_x86::OpKind;
use std::rc::Rc;

impl Image {
    /// How to find the caller from `address`: as the file's CFI says, or else as the function's code shows.
    pub fn row(&self, address: FileAddr) -> Option<Rc<Row>> {
        let stated = || self.restorer_row(address).or_else(|| self.cfi().row_in_file(address));
        let row = self.cfi().cached_row(address, || stated().or_else(|| self.inferred_row(address)))?;
        let is_expression = |(_, rule): &(Register, Rule)| matches!(rule, Rule::AtExpression(_));
        // In a realigned frame gcc finds the saved registers through rbp, and goes on saying so after rbp is popped.
        if !row.signal && row.rules.iter().any(is_expression) && self.has_popped_rbp(address) {
            let rules = row.rules.iter().filter(|rule| !is_expression(rule)).cloned().collect();
            return Some(Rc::new(Row { rules, ..Row::clone(&row) }));
        }
        Some(row)
    }

    /// Whether nothing is left before a `ret` but to undo a realignment.
    fn has_popped_rbp(&self, address: FileAddr) -> bool {
        let is_undoing = |it: &Instruction| match it.mnemonic() {
            Mnemonic::Lea => {
                it.op0_register() == iced_x86::Register::RSP && it.memory_base() != iced_x86::Register::RBP
            }
            _ => it.mnemonic() == Mnemonic::Pop && it.op0_register() != iced_x86::Register::RBP,
        };
        let mut rest = self.instructions(&(address..FileAddr::MAX)).take(3);
        rest.find(|it| !is_undoing(it)).is_some_and(|it| it.mnemonic() == Mnemonic::Ret)
    }

    fn inferred_row(&self, address: FileAddr) -> Option<Row> {
        let code = Code::of(self.function_at(address)?, self);
        let offset_in = |register, at| code.facts_at(at)?.offset_in(register).filter(|&offset| is_from_cfa(offset));
        let (base, offset) = [RSP, RBP].into_iter().find_map(|base| Some((base, offset_in(base, address)?)))?;
        // A register is saved if the first instruction that names it copies it into the frame.
        let saved = |register: Register| {
            let names = |i: &Instruction, operand| Register::from_operand(i.op_register(operand)) == Some(register);
            let is_entered = |i: &Instruction| register == RBP && i.mnemonic() == Mnemonic::Enter;
            let index = code.instructions.iter().position(|i| names(i, 0) || names(i, 1) || is_entered(i))?;
            let first = Some(&code.instructions[index]).filter(|first| first.next_ip() <= address)?;
            let slot = match (first.mnemonic(), first.op0_kind()) {
                (Mnemonic::Push | Mnemonic::Enter, _) => offset_in(RSP, first.ip())? - 8,
                (Mnemonic::Mov, OpKind::Memory) => code.frame_operand(index).filter(|&slot| is_from_cfa(slot))?,
                _ => return None,
            };
            (base != RSP || slot >= offset).then_some((register, Rule::At(slot)))
        };
        let rules = CALLEE_SAVED.into_iter().filter_map(saved).chain([(RIP, Rule::At(-8))]).collect();
        Some(Row { cfa: CfaRule::Offset(base, -offset), rules, signal: false })
    }
}
