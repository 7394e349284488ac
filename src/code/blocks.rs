//! The control-flow graph.

use super::{Code, FlowControl, KnownCall, direct_target, is_call};
use crate::binary::FileAddr;
use std::ops::Range;

/// Instructions that run from first to last. A call ends a block, since it may throw or never return.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// Their indices.
    pub instructions: Range<usize>,
    /// The numbers of the blocks that may run next. There may be too many, but none is missing.
    pub successors: Vec<usize>,
}

impl Code {
    /// The basic blocks, in the order of their instructions.
    pub fn blocks(&self) -> &[Block] {
        self.blocks.get_or_init(|| {
            let after_branches = self.branches.iter().map(|index| index + 1);
            let direct = self.branches().filter_map(|(_, branch)| direct_target(branch));
            let targets = direct.chain(self.indirect_targets.iter().chain(&self.landing_pads).copied());
            let mut bounds: Vec<_> = self.parts.iter().flat_map(|(_, part)| [part.start, part.end]).collect();
            bounds.extend(after_branches.chain(targets.filter_map(|target| self.index_of(target))));
            bounds.sort_unstable();
            bounds.dedup();
            let block = |ends: &[usize]| {
                let mut successors: Vec<_> =
                    self.successors(ends[1] - 1).filter_map(|start| bounds.binary_search(&start).ok()).collect();
                successors.sort_unstable();
                successors.dedup();
                Block { instructions: ends[0]..ends[1], successors }
            };
            bounds.windows(2).map(block).collect()
        })
    }

    /// The indices of the function's instructions that may run after the one at `index`.
    fn successors(&self, index: usize) -> impl Iterator<Item = usize> {
        let instruction = &self.instructions[index];
        let (next, target) = (Some(instruction.next_ip()), direct_target(instruction));
        let (near, far): (_, &[FileAddr]) = match instruction.flow_control() {
            FlowControl::Return | FlowControl::Exception => ([None, None], &[]),
            FlowControl::UnconditionalBranch => ([target, None], &[]),
            FlowControl::ConditionalBranch => ([target, next], &[]),
            FlowControl::IndirectBranch => ([None, None], &self.indirect_targets),
            _ if self.known_call(index) == Some(KnownCall::NeverReturns) => ([None, None], &self.landing_pads),
            _ if is_call(instruction) => ([next, None], &self.landing_pads),
            _ => ([next, None], &[]),
        };
        // A function that takes its own address passes it on as a callback, and does not jump to it.
        let far = far.iter().copied().filter(|&target| target != self.entry());
        near.into_iter().flatten().chain(far).filter_map(|address| self.index_of(address))
    }

    /// Visits each instruction that control can reach from the one at `start`, which is visited first. Where `visit`
    /// gives false, that path ends.
    pub fn walk(&self, start: usize, mut visit: impl FnMut(usize) -> bool) {
        let (mut seen, mut pending) = (rustc_hash::FxHashSet::default(), vec![start]);
        while let Some(index) = pending.pop() {
            if index < self.instructions.len() && seen.insert(index) && visit(index) {
                pending.extend(self.successors(index));
            }
        }
    }

    /// Whether the instruction at `index` is a jump backwards that can be reached again from its target.
    pub fn closes_loop(&self, index: usize) -> bool {
        let jump = &self.instructions[index];
        let back = direct_target(jump).filter(|&target| target <= jump.ip() && !is_call(jump));
        let mut is_reached = false;
        if let Some(start) = back.and_then(|target| self.index_of(target)) {
            self.walk(start, |at| {
                is_reached |= at == index;
                !is_reached
            });
        }
        is_reached
    }
}

#[cfg(test)]
mod tests {
    use crate::code::{Code, bytes::*};

    #[test]
    fn a_loop_around_a_call() {
        let (skip_loop, repeat) = (&[0x74, 7], &[0xeb, -11_i8 as u8]);
        let code = Code::assembled(&[PUSH_RBP, TEST_EDI, skip_loop, CALL_AWAY, repeat, POP_RBP, RET]);
        let blocks: Vec<_> = code.blocks().iter().map(|it| (it.instructions.clone(), &it.successors[..])).collect();
        assert_eq!(blocks, [(0..1, &[1][..]), (1..3, &[2, 4]), (3..4, &[3]), (4..5, &[1]), (5..7, &[])]);
        assert!(code.closes_loop(4));
    }

    #[test]
    fn a_jump_back_to_a_shared_return_is_no_loop() {
        let code = Code::assembled(&[TEST_EDI, &[0x74, 1], RET, &[0xeb, -3_i8 as u8]]);
        assert!(!code.closes_loop(3));
    }
}
