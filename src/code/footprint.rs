//! How much stack a function takes, as far as its code alone tells.

use super::{Code, Instruction, Mnemonic, RspChange};
use iced_x86::{
    OpKind,
    Register::{self, RBP, RSP},
};

/// The ABI lets a function use this many bytes below rsp.
pub const RED_ZONE: u64 = 128;
/// The ABI has rsp a multiple of this before a call.
pub const STACK_ALIGNMENT: u64 = 16;

/// A function's use of the stack.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// From the CFA to rsp after the prologue. A frame that is realigned, or built later, is larger.
    pub frame: u64,
    /// How far below rsp it keeps data.
    pub red_zone: u64,
    /// It lowers rsp by a computed amount, for `alloca` or a variable-length array.
    pub allocates: bool,
    /// It points rsp at another stack.
    pub switches: bool,
}

impl Default for Footprint {
    /// A return address and nothing else.
    fn default() -> Self {
        Self { frame: 8, red_zone: 0, allocates: false, switches: false }
    }
}

impl Code {
    /// How much stack it takes.
    pub fn footprint(&self) -> Footprint {
        let (prologue, code) = (self.prologue(), &self.instructions);
        // A call would overwrite the red zone, so only a leaf has one.
        let (allocates, is_leaf) = (allocates(code), self.is_leaf());
        let rbp_above_rsp =
            prologue.rbp.zip(prologue.rsp).filter(|_| !allocates).map(|(rbp, rsp)| rbp.wrapping_sub(rsp));
        let below_rsp = |instruction: &Instruction| {
            let base = match instruction.memory_base() {
                _ if !is_leaf || instruction.op0_register() == RSP => return None,
                RSP => 0,
                RBP => rbp_above_rsp?,
                _ => return None,
            };
            Some(base.wrapping_add(instruction.memory_displacement64() as i64).min(0).unsigned_abs())
        };
        Footprint {
            frame: prologue.rsp.map_or(8, i64::unsigned_abs),
            red_zone: code.iter().filter_map(below_rsp).max().unwrap_or(0).min(RED_ZONE),
            allocates,
            switches: !allocates && code.iter().any(loads_rsp),
        }
    }

    /// The index of the last instruction of each straight run of the body that may lower rsp.
    pub fn growths(&self) -> Vec<usize> {
        let (mut found, mut pending, body) = (Vec::new(), None::<usize>, self.body_start());
        let next_branch = |index: usize| self.branches.get(self.branches.partition_point(|&branch| branch < index));
        for &index in self.rsp_users.iter().filter(|&&index| index >= body) {
            found.extend(pending.take_if(|last| next_branch(*last).is_some_and(|&branch| branch < index)));
            let change = RspChange::of(&self.instructions[index]);
            if change.may_lower() {
                // A move into rsp may as well raise it, so what came before is reported first.
                found.extend(pending.replace(index).filter(|_| change == RspChange::Loaded));
            } else if change != RspChange::None {
                found.extend(pending.take());
            }
        }
        found.extend(pending.filter(|&last| next_branch(last).is_some()));
        found
    }

    /// Its [`Footprint::switches_in`].
    pub fn switches(&self) -> Vec<usize> {
        let may_switch = self.rsp_users.iter().any(|&index| loads_rsp(&self.instructions[index]));
        if may_switch { Footprint::switches_in(&self.instructions) } else { Vec::new() }
    }
}

impl Footprint {
    /// The indices of the instructions that may point rsp at another stack: they load it with no copy of itself.
    pub fn switches_in(code: &[Instruction]) -> Vec<usize> {
        if allocates(code) {
            return Vec::new();
        }
        let (mut copies, mut found) = (vec![RSP], Vec::new());
        for (index, instruction) in code.iter().enumerate() {
            let (to, mnemonic) = (instruction.op0_register(), instruction.mnemonic());
            let from = if mnemonic == Mnemonic::Lea { instruction.memory_base() } else { instruction.op1_register() };
            let is_copy = mnemonic != Mnemonic::Xchg && copies.contains(&from);
            if loads_rsp(instruction) && !is_copy {
                found.push(index);
            } else if matches!(mnemonic, Mnemonic::Mov | Mnemonic::Lea) && ![RSP, Register::None].contains(&to) {
                copies.retain(|copy| *copy != to);
                copies.extend(is_copy.then_some(to));
            }
        }
        found
    }
}

/// Whether it gives rsp a value other than the frame pointer.
fn loads_rsp(instruction: &Instruction) -> bool {
    let (to, from) = (instruction.op0_register(), instruction.op1_register());
    match instruction.mnemonic() {
        Mnemonic::Mov => to == RSP && from != RBP,
        Mnemonic::Xchg => to == RSP || from == RSP,
        _ => false,
    }
}

/// Whether it lowers rsp by a computed amount. gcc subtracts from rsp itself. clang subtracts from a copy, and moves that back.
fn allocates(code: &[Instruction]) -> bool {
    let (mut copies, mut lowered): (Vec<Register>, _) = (vec![RSP], false);
    code.iter().any(|instruction| {
        let (to, from) = (instruction.op0_register(), instruction.op1_register());
        match (instruction.mnemonic(), to, from) {
            (Mnemonic::Sub, RSP, _) => return instruction.op1_kind() == OpKind::Register,
            (Mnemonic::Mov, RSP, _) => return lowered && ![RBP, Register::None].contains(&from),
            (Mnemonic::Mov, ..)
                if copies.contains(&from) && ![RBP, Register::None].contains(&to) && !copies.contains(&to) =>
            {
                copies.push(to)
            }
            (Mnemonic::Sub | Mnemonic::Add, ..) if to != RSP => lowered |= copies.contains(&to),
            _ => {}
        }
        false
    })
}

#[cfg(test)]
mod tests {
    use super::Footprint;
    use crate::code::{Code, bytes::*};

    #[test]
    fn only_a_leaf_has_a_red_zone() {
        let store = &[0x89, 0x7d, 0xec]; // mov %edi,-20(%rbp)
        let leaf = Code::assembled(&[PUSH_RBP, MOV_RSP_RBP, store, POP_RBP, RET]).footprint();
        assert_eq!((leaf.frame, leaf.red_zone), (16, 20));
        let caller = Code::assembled(&[PUSH_RBP, MOV_RSP_RBP, SUB_16_RSP, store, CALL_AWAY, LEAVE, RET]).footprint();
        assert_eq!((caller.frame, caller.red_zone), (32, 0));
    }

    #[test]
    fn alloca_through_a_copy_of_rsp_is_no_switch_of_stacks() {
        let (rsp_to_rax, sub_rdi_rax, rax_to_rsp) = (&[0x48, 0x89, 0xe0], &[0x48, 0x29, 0xf8], &[0x48, 0x89, 0xc4]);
        let code =
            Code::assembled(&[PUSH_RBP, MOV_RSP_RBP, rsp_to_rax, sub_rdi_rax, rax_to_rsp, CALL_AWAY, LEAVE, RET]);
        assert_eq!((code.footprint().allocates, code.footprint().switches), (true, false));
        assert_eq!(code.growths(), [4]);
        let switch = Code::assembled(&[rsp_to_rax, &[0x48, 0x8b, 0x27], RET]); // mov (%rdi),%rsp
        assert_eq!(Footprint::switches_in(&switch.instructions), [1]);
    }
}
