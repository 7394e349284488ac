//! Which part of its frame an instruction means, when it makes a pointer from rsp or rbp.

use super::{Code, FlowControl, Instruction, Mnemonic};
use crate::binary::register::Register;
use iced_x86::{
    OpKind,
    Register::{None as NO_REGISTER, RBP, RSP},
};

/// gcc adds an array's offset within so many instructions of adding rbp.
const MAX_DISTANCE: usize = 4;

/// The constant parts of an address in the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Anchor {
    /// rsp or rbp.
    pub register: Register,
    /// What the instruction itself adds to that.
    pub displacement: i64,
    /// The same with what its neighbours add. It lies in the variable that is meant.
    pub offset: i64,
    /// A register is added too.
    pub is_indexed: bool,
}

impl Code {
    /// The anchor of the instruction at `index`, if that uses rsp or rbp as an address.
    pub fn anchor(&self, index: usize) -> Option<Anchor> {
        let instruction = &self.instructions[index];
        let is_frame = |register: &iced_x86::Register| matches!(register, RSP | RBP);
        let (terms, displacement) = match instruction.mnemonic() {
            _ if has_memory(instruction) => {
                ([instruction.memory_base(), instruction.memory_index()], instruction.memory_displacement64() as i64)
            }
            Mnemonic::Mov => ([instruction.op1_register(), NO_REGISTER], 0),
            Mnemonic::Add => ([instruction.op1_register(), instruction.op0_register()], 0),
            _ => return None,
        };
        let register = Register::from_operand(terms.into_iter().find(is_frame)?)?;
        let other = terms.into_iter().find(|term| !is_frame(term) && *term != NO_REGISTER);
        let is_sum = matches!(instruction.mnemonic(), Mnemonic::Add | Mnemonic::Lea) && displacement == 0;
        let offset = match other {
            Some(other) if is_sum => self.added_before(index, other).wrapping_add(self.added_after(index)?),
            _ => displacement,
        };
        Some(Anchor { register, displacement, offset, is_indexed: other.is_some() })
    }

    /// The constant that the previous instruction has put into `term`.
    fn added_before(&self, index: usize, term: iced_x86::Register) -> i64 {
        let previous = index.checked_sub(1).map(|previous| &self.instructions[previous]);
        let sets_term = |it: &&Instruction| it.mnemonic() == Mnemonic::Lea && it.op0_register() == term;
        previous.filter(sets_term).map_or(0, |lea| lea.memory_displacement64() as i64)
    }

    /// The next constant that is added to the result of the instruction at `index`.
    fn added_after(&self, index: usize) -> Option<i64> {
        let sum = self.instructions[index].op0_register();
        let following = self.instructions[index + 1..].iter().take(MAX_DISTANCE);
        for next in following.take_while(|next| next.flow_control() == FlowControl::Next) {
            let constant = next.try_immediate(1).ok().map(|constant| constant as i64);
            match next.mnemonic() {
                _ if has_memory(next) && next.memory_base() == sum => return Some(next.memory_displacement64() as i64),
                _ if next.op0_register().full_register() != sum => {}
                Mnemonic::Add if constant.is_none() => {}
                Mnemonic::Add => return constant,
                Mnemonic::Sub => return constant.map(i64::wrapping_neg),
                _ => return None,
            }
        }
        None
    }
}

fn has_memory(instruction: &Instruction) -> bool {
    (0..instruction.op_count()).any(|operand| instruction.op_kind(operand) == OpKind::Memory)
}

#[cfg(test)]
mod tests {
    use crate::code::Code;

    fn anchor(instructions: &[&[u8]], index: usize) -> Option<(i64, i64, bool)> {
        Code::assembled(instructions)
            .anchor(index)
            .map(|anchor| (anchor.displacement, anchor.offset, anchor.is_indexed))
    }

    #[test]
    fn constants_count_wherever_gcc_puts_them() {
        let (lea_local, store_element) = ([0x48, 0x8d, 0x45, 0xe0], [0x89, 0x54, 0x85, 0xd0]);
        assert_eq!(anchor(&[&lea_local], 0), Some((-32, -32, false)));
        assert_eq!(anchor(&[&store_element], 0), Some((-48, -48, true)));
        // lea -16(%rax),%rax; add %rbp,%rax; add %rdx,%rax; sub $64,%rax
        let sum: [&[u8]; 4] =
            [&[0x48, 0x8d, 0x40, 0xf0], &[0x48, 0x01, 0xe8], &[0x48, 0x01, 0xd0], &[0x48, 0x83, 0xe8, 64]];
        assert_eq!(anchor(&sum, 1), Some((0, -80, true)));
        assert_eq!(anchor(&sum[..3], 1), None);
    }
}
