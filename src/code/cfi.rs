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
        self.cfi().row_or(address, || self.inferred_row(address))
    }

    fn inferred_row(&self, address: FileAddr) -> Option<Row> {
        let code = Code::of(self.function_at(address)?, self);
        let offset_in = |register, at| code.facts_at(at)?.offset_in(register).filter(|&offset| is_from_cfa(offset));
        let (base, offset) = [RSP, RBP].into_iter().find_map(|base| Some((base, offset_in(base, address)?)))?;
        // A register is saved if the first instruction that names it copies it into the frame.
        let saved = |register: Register| {
            let names = |i: &Instruction, operand| Register::from_operand(i.op_register(operand)) == Some(register);
            let index = code.instructions.iter().position(|i| names(i, 0) || names(i, 1))?;
            let first = Some(&code.instructions[index]).filter(|first| first.next_ip() <= address)?;
            let slot = match (first.mnemonic(), first.op0_kind()) {
                (Mnemonic::Push, _) => offset_in(RSP, first.ip())? - 8,
                (Mnemonic::Mov, OpKind::Memory) => code.frame_operand(index).filter(|&slot| is_from_cfa(slot))?,
                _ => return None,
            };
            (base != RSP || slot >= offset).then_some((register, Rule::At(slot)))
        };
        let rules = CALLEE_SAVED.into_iter().filter_map(saved).chain([(RIP, Rule::At(-8))]).collect();
        Some(Row { cfa: CfaRule::Offset(base, -offset), rules, signal: false })
    }
}
