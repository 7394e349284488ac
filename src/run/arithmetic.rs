//! The integer instructions that the replay works out for itself, so that the log need not hold their results.

use crate::binary::register::Register;
use serde::{Deserialize, Serialize};

const CARRY: u64 = 1 << 0;
const ZERO: u64 = 1 << 6;
const SIGN: u64 = 1 << 7;
const OVERFLOW: u64 = 1 << 11;

/// A value that the replay has without a word in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Input {
    /// The low bytes of a general register.
    Register(Register),
    /// A number, sign-extended.
    Constant(i32),
    /// The memory at this distance from rsp or from the frame pointer.
    Frame(Register, i32),
}

/// `mov`, `movzx`, `movsx`, `cdqe` or `pop`, into a whole register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    /// The register that is set.
    pub to: Register,
    /// What is read.
    pub from: Input,
    /// How many bytes are read.
    pub bytes: u8,
    /// To how many bytes their sign is extended. Zeros follow.
    pub extended_bytes: u8,
}

/// What an instruction does with two integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub enum Operation {
    Add,
    Subtract,
    And,
    Or,
    Xor,
    Multiply,
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
}

/// An instruction that does an [`Operation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Computation {
    /// What it does.
    pub operation: Operation,
    /// The size of its operands.
    pub bytes: u8,
    /// Its operands, in Intel's order.
    pub inputs: [Input; 2],
    /// The register that gets the result. A comparison has none, and nor has a result that a store takes.
    pub to: Option<Register>,
}

/// CF, ZF, SF and OF. Few are ever looked at, so those of a computation are worked out only on demand.
#[derive(Clone, Copy, Debug, Default)]
pub enum Flags {
    /// They come from a value that is not known.
    #[default]
    Unknown,
    /// As rflags has them.
    Known(u64),
    /// Those of an operation on two values of so many bytes.
    Of(Operation, u8, [u64; 2]),
}

/// How many high bits a value of so many bytes leaves unused.
#[inline(always)]
fn unused_bits(bytes: u8) -> u32 {
    u32::from(bytes).wrapping_mul(8).wrapping_neg() % 64
}

#[inline(always)]
fn zero_extend(value: u64, bytes: u8) -> u64 {
    value & u64::MAX >> unused_bits(bytes)
}

#[inline(always)]
fn sign_extend(value: u64, bytes: u8) -> u64 {
    ((value << unused_bits(bytes)) as i64 >> unused_bits(bytes)) as u64
}

impl Move {
    /// The register's new value.
    #[inline(always)]
    pub fn result(&self, input: u64) -> u64 {
        zero_extend(sign_extend(input, self.bytes), self.extended_bytes)
    }
}

impl Operation {
    /// Its result on values of so many bytes.
    #[inline(always)]
    pub fn result(self, bytes: u8, [left, right]: [u64; 2]) -> u64 {
        let count = right as u32 % if bytes == 8 { 64 } else { 32 };
        let whole = match self {
            Self::Add => left.wrapping_add(right),
            Self::Subtract => left.wrapping_sub(right),
            Self::And => left & right,
            Self::Or => left | right,
            Self::Xor => left ^ right,
            Self::Multiply => left.wrapping_mul(right),
            Self::ShiftLeft => left << count,
            Self::ShiftRight => zero_extend(left, bytes) >> count,
            Self::ShiftRightSigned => (sign_extend(left, bytes) as i64 >> count) as u64,
        };
        zero_extend(whole, bytes)
    }

    /// Whether the architecture says what all four flags are afterwards. Else the log has the processor's own.
    pub fn defines_flags(self) -> bool {
        matches!(self, Self::Add | Self::Subtract | Self::And | Self::Or | Self::Xor)
    }
}

/// Whether the x86 condition with this code holds. Odd codes negate the even one before them.
pub(crate) fn holds(code: u8, flags: u64) -> bool {
    let [carry, parity, zero, sign, overflow] = [0, 2, 6, 7, 11].map(|bit| flags >> bit & 1 == 1);
    let less = sign != overflow;
    [overflow, carry, zero, carry || zero, sign, parity, less, less || zero][usize::from(code >> 1 & 7)]
        != (code & 1 == 1)
}

impl Flags {
    /// Whether the x86 condition with this code holds, if that is known. Parity never is.
    pub fn satisfy(self, code: u8) -> Option<bool> {
        const PARITY: u8 = 0xa;
        self.bits().filter(|_| code & !1 != PARITY).map(|bits| holds(code, bits))
    }

    /// The result of the computation that has set them.
    #[inline(always)]
    pub(super) fn result(self) -> Option<u64> {
        let Self::Of(operation, bytes, inputs) = self else { return None };
        Some(operation.result(bytes, inputs))
    }

    /// Their bits in rflags.
    pub fn bits(self) -> Option<u64> {
        let (operation, bytes, inputs) = match self {
            Self::Unknown => return None,
            Self::Known(bits) => return Some(bits),
            Self::Of(operation, bytes, inputs) => (operation, bytes, inputs),
        };
        // With their top bits in bit 63, values of every size carry and overflow alike.
        let [left, right] = inputs.map(|input| input << unused_bits(bytes));
        let (carries, overflows) = match operation {
            Operation::Add => (left.overflowing_add(right).1, (left as i64).overflowing_add(right as i64).1),
            Operation::Subtract => (left < right, (left as i64).overflowing_sub(right as i64).1),
            _ => (false, false),
        };
        let result = sign_extend(operation.result(bytes, inputs), bytes) as i64;
        let flags = [(CARRY, carries), (ZERO, result == 0), (SIGN, result < 0), (OVERFLOW, overflows)];
        Some(flags.iter().filter(|(_, is_set)| *is_set).map(|(bit, _)| bit).sum())
    }
}

#[cfg(test)]
mod tests {
    use super::{Operation::*, *};
    use crate::binary::register::RAX;

    #[test]
    fn bytes_add_and_subtract_as_rust_says_whatever_lies_above_them() {
        for (left, right) in (0..=u8::MAX).flat_map(|left| (0..=u8::MAX).map(move |right| (left, right))) {
            let inputs = [0xabcd00 | u64::from(left), i64::from(right as i8) as u64];
            for (operation, (result, carries), (_, overflows)) in [
                (Add, left.overflowing_add(right), (left as i8).overflowing_add(right as i8)),
                (Subtract, left.overflowing_sub(right), (left as i8).overflowing_sub(right as i8)),
                (Xor, (left ^ right, false), (0, false)),
            ] {
                let bits = Flags::Of(operation, 1, inputs).bits().unwrap();
                let flags = [CARRY, ZERO, SIGN, OVERFLOW].map(|bit| bits & bit != 0);
                assert_eq!(operation.result(1, inputs), u64::from(result));
                assert_eq!(flags, [carries, result == 0, result >= 0x80, overflows], "{operation:?} {left} {right}");
            }
        }
    }

    #[test]
    fn shifts_see_only_their_own_bytes() {
        let value = 0x1234_5678_8000_0010;
        assert_eq!(ShiftRight.result(4, [value, 4]), 0x0800_0001);
        assert_eq!(ShiftRightSigned.result(4, [value, 4]), 0xf800_0001);
        assert_eq!(ShiftLeft.result(4, [value, 33]), 0x20);
        assert_eq!(ShiftLeft.result(8, [value, 33]), 0x20_0000_0000);
    }

    #[test]
    fn a_move_extends_the_sign_as_far_as_it_is_told() {
        let moved = |bytes, extended_bytes| {
            Move { to: RAX, from: Input::Constant(0), bytes, extended_bytes }.result(0x1_8000_0080)
        };
        assert_eq!([moved(1, 1), moved(1, 4), moved(4, 4)], [0x80, 0xffff_ff80, 0x8000_0080]);
        assert_eq!([moved(4, 8), moved(8, 8)], [0xffff_ffff_8000_0080, 0x1_8000_0080]);
    }
}
