//! The `sigreturn` that a signal handler returns into. Nothing calls it, so it is no function, and only glibc's has
//! unwind rules.

use super::{
    Expression, FileAddr, Image, bytes,
    cfi::{CfaRule, Row, Rule},
    register::{RSP, Register},
};

/// `mov $15` to eax or to rax, and `syscall`.
const RESTORERS: [&[u8]; 2] = [&[0xb8, 15, 0, 0, 0, 0x0f, 0x05], &[0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05]];

/// The kernel's `ucontext` lies at rsp, and has the registers of these DWARF numbers from this offset on.
const SAVED: [u16; 17] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16];
const FIRST_SAVED: u8 = 40;

impl Image {
    /// Whether a restorer starts at `address`.
    pub fn is_restorer(&self, address: FileAddr) -> bool {
        let code = self.bytes_at(address);
        RESTORERS.iter().any(|restorer| code.starts_with(restorer))
    }

    /// How to find the interrupted code, if a restorer starts at `address`.
    pub(crate) fn restorer_row(&self, address: FileAddr) -> Option<Row> {
        if !self.is_restorer(address) {
            return None;
        }
        let registers = SAVED.into_iter().filter_map(|number| Register::from_dwarf(gimli::Register(number)));
        let mut slots = registers.zip((FIRST_SAVED..).step_by(8));
        let rules = slots.clone().map(|(register, at)| (register, Rule::AtExpression(above_rsp(at, &[])))).collect();
        let (_, saved_rsp) = slots.find(|&(register, _)| register == RSP)?;
        Some(Row { cfa: CfaRule::Expression(above_rsp(saved_rsp, &[gimli::DW_OP_deref.0])), rules, signal: true })
    }
}

/// rsp plus `offset`, and `then` more operations.
fn above_rsp(offset: u8, then: &[u8]) -> Expression {
    let sum = [gimli::DW_OP_breg7.0, 0, gimli::DW_OP_const1u.0, offset, gimli::DW_OP_plus.0];
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    Expression { code: gimli::Expression(bytes::owned([&sum, then].concat())), encoding }
}
