//! Which bytes of its frame a function's instructions name, and what its prologue has done so far.

use super::{Code, Instruction, Mnemonic, Spans, interpreter::Symbolic, is_call};
use crate::binary::{
    FileAddr, Source,
    register::{ARGUMENTS, CALLEE_SAVED, RBP, RBX, RSP, Register},
};
use std::ops::Range;

/// How a function's code refers to its frame, on any path.
#[derive(Clone, Debug, Default)]
pub struct FrameUse {
    /// The bytes that an instruction loads or stores at a fixed offset.
    pub named: Spans,
    /// The offsets whose addresses it takes, in order. An object of any size may start at each.
    pub addressed: Vec<i64>,
    /// The offsets that it adds an index to, in order.
    pub indexed: Vec<i64>,
    /// See [`super::Footprint::allocates`].
    pub allocates: bool,
}

impl Code {
    /// Finds each reference to the frame.
    pub fn frame_use(&self) -> FrameUse {
        let mut found = FrameUse { allocates: self.footprint().allocates, ..FrameUse::default() };
        for (index, instruction) in self.instructions.iter().enumerate() {
            let Some(facts) = self.facts_at(instruction.ip()) else { continue };
            let offset_in = |operand| facts.offset_in(Register::from_operand(operand)?);
            let to = Register::from_operand(instruction.op0_register());
            let moves_frame = to == Some(RSP) || to == Some(RBP) && self.prologue().rbp.is_some();
            let size = instruction.memory_size().size() as i64;
            if is_call(instruction) {
                found.addressed.extend(ARGUMENTS.into_iter().filter_map(|register| facts.offset_in(register)));
            }
            match (instruction.mnemonic(), self.frame_operand(index), offset_in(instruction.memory_base())) {
                _ if moves_frame => {}
                (Mnemonic::Lea, Some(offset), _) => found.addressed.push(offset),
                (_, Some(offset), _) => found.named.insert(offset..offset.saturating_add(size)),
                (_, None, Some(base)) => {
                    found.indexed.push(base.wrapping_add(instruction.memory_displacement64() as i64))
                }
                // A function that allocates copies rsp in order to restore it.
                (Mnemonic::Mov, ..) if !found.allocates => {
                    found.addressed.extend(offset_in(instruction.op1_register()))
                }
                _ => {}
            }
        }
        for offsets in [&mut found.addressed, &mut found.indexed] {
            offsets.sort_unstable();
            offsets.dedup();
        }
        found
    }

    /// Where rsp points before the instruction at `index`, if that is always the same.
    pub fn rsp_before(&self, index: usize) -> Option<i64> {
        self.facts_at(self.instructions[index].ip())?.offset_in(RSP)
    }

    /// The bytes of the frame that the instruction at `index` pushes or names, if they are always the same.
    pub fn fixed_slot(&self, index: usize) -> Option<Range<i64>> {
        let instruction = &self.instructions[index];
        if instruction.is_stack_instruction() && instruction.stack_pointer_increment() < 0 {
            return self.rsp_before(index).map(|rsp| rsp + i64::from(instruction.stack_pointer_increment())..rsp);
        }
        self.frame_operand(index).map(|start| start..start.saturating_add(instruction.memory_size().size() as i64))
    }

    /// Whether `address` is in the prologue.
    pub fn is_in_prologue(&self, address: FileAddr) -> bool {
        (self.entry()..self.prologue().end).contains(&address)
    }

    /// Whether the prologue has made room for the variables at `address`, and has only stores left to do.
    pub fn is_filling_frame_at(&self, address: FileAddr) -> bool {
        let bases = |at| self.facts_at(at).map(|facts| [RSP, RBP, RBX].map(|base| facts.offset_in(base)));
        self.is_in_prologue(address) && bases(address).is_some_and(|now| Some(now) == bases(self.prologue().end))
    }

    /// The callee-saved registers that the prologue has pushed before `address`, with their slots. Compilers put them in
    /// the CFI only once the frame is complete.
    pub fn pushed_before(&self, address: FileAddr) -> impl Iterator<Item = (Register, i64)> {
        let done = self.index_of(address).filter(|_| self.is_in_prologue(address)).unwrap_or(0);
        (0..done).filter(|&index| self.instructions[index].mnemonic() == Mnemonic::Push).filter_map(|index| {
            let pushed = Register::from_operand(self.instructions[index].op0_register());
            Some((pushed.filter(|register| CALLEE_SAVED.contains(register))?, self.fixed_slot(index)?.start))
        })
    }

    /// Whether it makes a call, and pops something into `register`.
    pub fn restores(&self, register: Register) -> bool {
        let pops = |it: &Instruction| {
            it.mnemonic() == Mnemonic::Pop && Register::from_operand(it.op0_register()) == Some(register)
        };
        !self.is_leaf() && self.instructions.iter().any(pops)
    }

    /// The register whose value at the entry the opening instructions store whole at `slot`.
    pub fn register_kept_at(&self, slot: i64) -> Option<Register> {
        match self.prologue().first_store(slot)? {
            (Symbolic::Entry(Source::Register(register), 8), _) => Some(register),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        binary::register::{RBP, RBX},
        code::{Code, bytes::*},
    };

    #[test]
    fn a_prologue_pushes_then_makes_room_and_then_stores() {
        let (push_rbx, store_edi, lea) = (&[0x53], &[0x89, 0x7d, 0xec], &[0x48, 0x8d, 0x7d, 0xf0]); // -20 and -16(%rbp)
        let code =
            Code::assembled(&[PUSH_RBP, MOV_RSP_RBP, push_rbx, SUB_16_RSP, store_edi, lea, CALL_AWAY, LEAVE, RET]);
        let at = |index: usize| code.instructions[index].ip();
        assert_eq!(Vec::from_iter(code.pushed_before(at(3))), [(RBP, -16), (RBX, -24)]);
        assert_eq!([3, 4, 5].map(|index| code.is_filling_frame_at(at(index))), [false, true, false]);
        let found = code.frame_use();
        assert_eq!((found.named.within(-64..0).next(), found.addressed), (Some(-36..-32), vec![-32]));
    }
}
