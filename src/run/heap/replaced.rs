//! The freed blocks whose bytes have been given out again.

use super::HeapBlock;
use std::{cell::RefCell, collections::BTreeMap};

/// So many are remembered: the first and the latest.
const MAX_BLOCKS: usize = 1 << 18;

#[derive(Clone, Default)]
pub(super) struct Replaced {
    /// In order, each after the step at which it had to make way.
    blocks: Vec<(u32, HeapBlock)>,
    /// It catches up only when it is asked, which most runs never do.
    index: RefCell<Index>,
}

#[derive(Clone, Default)]
struct Index {
    /// How many of the blocks it has.
    length: usize,
    /// Their places in order: by how many bits their size takes, which bounds a search, and then by address.
    places: BTreeMap<u32, BTreeMap<u64, Vec<u32>>>,
}

impl Replaced {
    pub fn push(&mut self, step: u32, block: HeapBlock) {
        if self.blocks.len() == MAX_BLOCKS {
            self.blocks.drain(MAX_BLOCKS / 2..MAX_BLOCKS / 4 * 3);
            self.index.take();
        }
        // Threads' calls can overlap, and the list must stay in order.
        let step = self.blocks.last().map_or(0, |(step, _)| *step).max(step);
        self.blocks.push((step, block));
    }

    /// The first to make way after `step`, of those that [reach](HeapBlock::reaches) `address`.
    pub fn first_after(&self, step: u32, address: u64) -> Option<&HeapBlock> {
        self.blocks.last().filter(|(replaced_at, _)| *replaced_at > step)?;
        let mut index = self.index.borrow_mut();
        for (place, (_, block)) in self.blocks.iter().enumerate().skip(index.length) {
            let bits = u64::BITS - block.size.leading_zeros();
            index.places.entry(bits).or_default().entry(block.address).or_default().push(place as u32);
        }
        index.length = self.blocks.len();
        let first = self.blocks.partition_point(|(replaced_at, _)| *replaced_at <= step) as u32;
        let near = index.places.iter().flat_map(|(&bits, by_address)| {
            let max_size = 1_u64.unbounded_shl(bits).wrapping_sub(1);
            by_address.range(address.saturating_sub(max_size)..=address)
        });
        let block = |place: u32| &self.blocks[place as usize].1;
        let reaching = near.filter_map(|(_, places)| {
            let since = &places[places.partition_point(|&place| place < first)..];
            since.iter().copied().find(|&place| block(place).reaches(address))
        });
        reaching.min().map(block)
    }
}

#[cfg(test)]
mod tests {
    use super::{super::tests::block, Replaced};

    #[test]
    fn the_index_finds_what_a_search_of_the_whole_list_does() {
        let (mut random, mut replaced) = (fastrand::Rng::with_seed(1), Replaced::default());
        for step in 1..500 {
            let size = random.u64(..600) >> random.u32(..8);
            replaced.push(step, block(16 * random.u64(..200), size, step));
            let (since, address) = (random.u32(..=step), random.u64(..4000));
            let expected = replaced.blocks.iter().find(|(at, block)| *at > since && block.reaches(address));
            assert_eq!(replaced.first_after(since, address), expected.map(|(_, block)| block));
        }
    }
}
