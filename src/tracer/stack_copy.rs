//! A copy of a deep stack, which is brought up to date in time that follows the change and not the depth.

use crate::{run::Region, unwind::Memory};
use std::ops::Range;

const PIECE_BYTES: u64 = 32 << 10;

/// The part of a stack that was in use when it was last read.
#[derive(Default)]
pub(super) struct StackCopy {
    /// From the top down.
    pub pieces: Vec<Region>,
}

impl StackCopy {
    /// Becomes a copy of `used`, whose top is that of the last time.
    ///
    /// Frames change only near the newest one, unless their callers have changed too. So it reads inwards from both
    /// ends, each up to a whole piece that is as it was.
    pub fn update(&mut self, memory: &dyn Memory, used: &Range<u64>) {
        let count = (used.end - used.start).div_ceil(PIECE_BYTES) as usize;
        self.pieces.resize(count, Region { start: 0, bytes: Vec::new() });
        let mut is_unchanged = |&index: &usize| {
            let end = used.end - index as u64 * PIECE_BYTES;
            let start = end.saturating_sub(PIECE_BYTES).max(used.start);
            let piece = Region { start, bytes: memory.bytes(start, (end - start) as usize) };
            let old = std::mem::replace(&mut self.pieces[index], piece);
            old.bytes.len() as u64 == PIECE_BYTES && old.bytes == self.pieces[index].bytes
        };
        let lowest_unchanged = (0..count).rfind(&mut is_unchanged).unwrap_or(0);
        (0..lowest_unchanged).find(is_unchanged);
    }
}

#[cfg(test)]
mod tests {
    use super::{Memory, PIECE_BYTES, StackCopy};

    struct Flat(Vec<u8>);

    impl Memory for Flat {
        fn read(&self, address: u64, into: &mut [u8]) -> usize {
            into.copy_from_slice(&self.0[address as usize..][..into.len()]);
            into.len()
        }
    }

    #[test]
    fn a_copy_follows_a_stack_that_returns_and_goes_deeper() {
        const TOP: usize = 20 * PIECE_BYTES as usize;
        for seed in 0..10 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut stack, mut copy, mut rsp) = (Flat(vec![0; TOP]), StackCopy::default(), TOP);
            for _ in 0..10 {
                let returned_to = random.usize(rsp..=TOP);
                rsp -= random.usize(1..TOP / 10);
                random.fill(&mut stack.0[rsp..returned_to]);
                stack.0[TOP - 1] ^= 1;
                copy.update(&stack, &(rsp as u64..TOP as u64));
                let pieces: Vec<&[u8]> = copy.pieces.iter().rev().map(|piece| &piece.bytes[..]).collect();
                assert!(pieces.concat() == stack.0[rsp..], "seed {seed}");
            }
        }
    }
}
