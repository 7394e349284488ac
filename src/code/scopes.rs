//! Whether a block of the source has been left between two of its instructions.

use super::Code;
use crate::binary::{FileAddr, Variable};

impl Code {
    /// Whether control cannot get from `from` back to `to` without leaving the block that declares `variable`, which is
    /// then a new one. A compiler's ranges for a block can have holes, so it must pass the block's start too.
    pub fn leaves_block(&self, variable: &Variable, from: FileAddr, to: FileAddr) -> bool {
        let start = variable.scope.iter().map(|range| range.start).min().and_then(|start| self.index_of(start));
        let (Some(start), Some(from), Some(to)) = (start, self.index_around(from), self.index_around(to)) else {
            return false;
        };
        // A store further up was nearly always made on the way here, and a walk for each would cost too much.
        if from < to {
            return false;
        }
        let reaches = |may_pass: &dyn Fn(usize) -> bool| {
            let mut is_found = false;
            if let Some(next) = self.next_index(from) {
                self.walk(next, |index| {
                    is_found |= index == to && may_pass(index);
                    !is_found && may_pass(index)
                });
            }
            is_found
        };
        let is_inside = |index: usize| variable.in_scope(self.instructions[index].ip());
        is_inside(to) && !reaches(&is_inside) && !reaches(&|index| index != start)
    }
}
