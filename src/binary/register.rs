//! x86-64 registers, by their DWARF numbers.

use serde::{Deserialize, Serialize};
use std::fmt;

/// 0 to 15 are the general registers, 16 is rip, and xmm0 to xmm15 follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Register(pub u8);

/// rax, which carries an integer result.
pub const RAX: Register = Register(0);
/// rdx: the third integer argument, and the second word of a result.
pub const RDX: Register = Register(1);
/// rcx: the fourth integer argument.
pub const RCX: Register = Register(2);
/// rbx, which is callee-saved.
pub const RBX: Register = Register(3);
/// rsi: the second integer argument.
pub const RSI: Register = Register(4);
/// rdi: the first integer argument.
pub const RDI: Register = Register(5);
/// rbp, the frame pointer of a function that has one.
pub const RBP: Register = Register(6);
/// rsp, the stack pointer.
pub const RSP: Register = Register(7);
/// r8: the fifth integer argument.
pub const R8: Register = Register(8);
/// r9: the sixth integer argument.
pub const R9: Register = Register(9);
/// r10: a nested function's static chain, and the fourth argument of a system call.
pub const R10: Register = Register(10);
/// r11, which any call or system call may change.
pub const R11: Register = Register(11);
/// rip. Call frame information uses its number for the return address.
pub const RIP: Register = Register(16);
/// xmm0: the first floating-point argument, and a floating-point result.
pub const XMM0: Register = Register(17);
/// How many registers are modelled.
pub const COUNT: usize = 33;

/// The registers that carry integer arguments, in order.
pub const ARGUMENTS: [Register; 6] = [RDI, RSI, RDX, RCX, R8, R9];
/// How many xmm registers carry arguments.
pub const VECTOR_ARGUMENTS: usize = 8;
/// The registers that a function must hand back unchanged, apart from rsp.
pub const CALLEE_SAVED: [Register; 6] = [RBX, RBP, Register(12), Register(13), Register(14), Register(15)];

/// The registers that can carry an argument: [`ARGUMENTS`], and then xmm0 to xmm7.
pub fn all_arguments() -> impl Iterator<Item = Register> {
    ARGUMENTS.into_iter().chain((0..VECTOR_ARGUMENTS as u8).map(Register::xmm))
}

/// The first eight registers' numbers in machine code.
const ENCODINGS: [u8; 8] = [0, 2, 1, 3, 6, 7, 5, 4];

impl Register {
    /// The xmm register of this number.
    pub fn xmm(number: u8) -> Self {
        Self(XMM0.0 + number)
    }

    /// The register that DWARF names, if it is modelled.
    pub fn from_dwarf(register: gimli::Register) -> Option<Self> {
        (usize::from(register.0) < COUNT).then_some(Self(register.0 as u8))
    }

    /// The whole register that a decoded operand is part of.
    pub fn from_operand(operand: iced_x86::Register) -> Option<Self> {
        let number = operand.full_register().number() as u8;
        if operand.is_gpr() {
            Some(Self(ENCODINGS.iter().position(|&e| e == number).map_or(number, |low| low as u8)))
        } else {
            (operand.is_vector_register() && number < 16).then(|| Self::xmm(number))
        }
    }

    /// The register's number in machine code.
    pub fn encoding(self) -> u8 {
        match self.0 {
            0..8 => ENCODINGS[self.index()],
            8..17 => self.0,
            _ => self.0 - XMM0.0,
        }
    }

    /// Its DWARF number, as an index of a table.
    pub fn index(self) -> usize {
        usize::from(self.0)
    }

    /// Whether it is one of xmm0 to xmm15.
    pub fn is_xmm(self) -> bool {
        self >= XMM0
    }

    /// The name of the register's low `bytes` bytes, such as `edi` for four of rdi.
    pub fn part(self, bytes: u64) -> String {
        const STEMS: [&str; 8] = ["ax", "dx", "cx", "bx", "si", "di", "bp", "sp"];
        match (self.0, STEMS.get(self.index()), bytes) {
            (_, Some(stem), 1) => format!("{}l", stem.trim_end_matches('x')),
            (_, Some(stem), 2) => (*stem).to_owned(),
            (_, Some(stem), 3 | 4) => format!("e{stem}"),
            (_, Some(stem), _) => format!("r{stem}"),
            (16, ..) => "rip".to_owned(),
            (17.., ..) => format!("xmm{}", self.encoding()),
            (n, _, 1) => format!("r{n}b"),
            (n, _, 2) => format!("r{n}w"),
            (n, _, 3 | 4) => format!("r{n}d"),
            (n, ..) => format!("r{n}"),
        }
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.part(8))
    }
}

#[cfg(test)]
mod tests {
    use super::Register;

    #[test]
    fn names_and_encodings_agree_with_the_decoders() {
        for operand in iced_x86::Register::values().filter(|it| it.is_gpr64() || it.is_gpr32() || it.is_gpr16()) {
            let register = Register::from_operand(operand).unwrap();
            assert_eq!(register.part(operand.size() as u64), format!("{operand:?}").to_lowercase());
            assert_eq!(usize::from(register.encoding()), operand.number());
        }
    }
}
