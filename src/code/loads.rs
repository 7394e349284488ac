//! What unoptimised code does with a value that it has loaded.

use super::{Code, Effects, FlowControl, Instruction, Mnemonic};
use crate::binary::register::Register;
use iced_x86::OpKind;

/// A compiler moves the words of one record within so many instructions of each other.
const MAX_DISTANCE: usize = 4;
/// And works out where to store a value within so many.
const MAX_WAIT: usize = 24;

fn is_move(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(
        instruction.mnemonic(),
        Mov | Movzx | Movd | Movq | Movss | Movsd | Movaps | Movapd | Vmovss | Vmovsd | Push
    )
}

impl Code {
    /// Whether the instruction at `index` only fetches its operand.
    pub fn is_plain_load(&self, index: usize) -> bool {
        is_move(&self.instructions[index]) || self.instructions[index].mnemonic() == Mnemonic::Fld
    }

    /// Whether what the instruction at `index` loads is next written to memory unchanged, or masked, as when gcc puts
    /// a part of a record into a word.
    pub fn is_only_stored(&self, index: usize) -> bool {
        // `push` and `fld` have no register to follow.
        let Some(mut holder) = Effects::of(&self.instructions[index]).destination else { return true };
        let following = self.instructions[index + 1..].iter().take(MAX_WAIT);
        for next in following.take_while(|next| next.flow_control() == FlowControl::Next) {
            let effects = Effects::of(next);
            let source = Register::from_operand(next.op_register(next.op_count().max(1) - 1));
            match effects.destination {
                Some(copy) if is_move(next) && source == Some(holder) => holder = copy,
                None if is_move(next) && source == Some(holder) => return true,
                Some(masked) if masked == holder && next.mnemonic() == Mnemonic::And => return true,
                _ if effects.reads.contains(holder) || effects.writes.contains(holder) => return false,
                _ => {}
            }
        }
        false
    }

    /// Whether a neighbour of the instruction at `index` loads the word before or after its operand.
    pub fn loads_next_word(&self, index: usize) -> bool {
        let load = &self.instructions[index];
        let is_beside = |other: &Instruction| {
            let is_load = other.op0_kind() == OpKind::Register || other.mnemonic() == Mnemonic::Push;
            let distance = other.memory_displacement64().wrapping_sub(load.memory_displacement64()) as i64;
            is_load && is_move(other) && other.memory_base() == load.memory_base() && distance.unsigned_abs() == 8
        };
        let near = index.saturating_sub(MAX_DISTANCE)..self.instructions.len().min(index + MAX_DISTANCE + 1);
        self.instructions[near].iter().any(is_beside)
    }
}

#[cfg(test)]
mod tests {
    use crate::code::{Code, bytes::*};

    const LOAD_EAX: &[u8] = &[0x8b, 0x45, 0xf0];
    const EAX_TO_EDX: &[u8] = &[0x89, 0xc2];
    const STORE_EDX: &[u8] = &[0x89, 0x11];

    #[test]
    fn a_copy_is_followed_through_registers() {
        assert!(Code::assembled(&[LOAD_EAX, EAX_TO_EDX, TEST_EDI, STORE_EDX]).is_only_stored(0));
        assert!(!Code::assembled(&[LOAD_EAX, EAX_TO_EDX, CALL_AWAY, STORE_EDX]).is_only_stored(0));
        let store_through_rax = &[0x89, 0x10];
        assert!(!Code::assembled(&[LOAD_EAX, store_through_rax]).is_only_stored(0));
    }

    #[test]
    fn the_words_of_a_record_are_loaded_together() {
        let (next_word, next_int) = (&[0x48, 0x8b, 0x55, 0xf8], &[0x8b, 0x55, 0xf4]);
        assert!(Code::assembled(&[next_word, LOAD_EAX]).loads_next_word(1));
        assert!(!Code::assembled(&[next_int, LOAD_EAX]).loads_next_word(1));
    }
}
