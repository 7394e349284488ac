//! Blocks that do not overlap, by address.

use super::HeapBlock;
use std::{cell::Cell, collections::BTreeMap};

const HINTS: usize = 1024;
/// Addresses this close share a hint.
const HINT_BYTES: u64 = 32;

/// A map that remembers where it last found a block, since a value is read word by word.
#[derive(Clone)]
pub(super) struct BlockMap {
    slots: Vec<Option<HeapBlock>>,
    vacant: Vec<u32>,
    /// Indices in `slots`, by the blocks' addresses.
    order: BTreeMap<u64, u32>,
    /// Indices in `slots`, by some bits of an address in the block. Any may be out of date.
    hints: Box<[Cell<u32>; HINTS]>,
}

impl Default for BlockMap {
    fn default() -> Self {
        let (slots, vacant, order) = Default::default();
        Self { slots, vacant, order, hints: Box::new([const { Cell::new(0) }; _]) }
    }
}

impl BlockMap {
    fn slot(&self, index: u32) -> Option<&HeapBlock> {
        self.slots.get(index as usize)?.as_ref()
    }

    /// The last block that starts at `address` or before.
    #[inline]
    pub fn floor(&self, address: u64) -> Option<&HeapBlock> {
        let hint = &self.hints[(address / HINT_BYTES) as usize % HINTS];
        self.slot(hint.get()).filter(|block| block.range().contains(&address)).or_else(|| {
            let (_, &index) = self.order.range(..=address).next_back()?;
            self.slot(index).inspect(|block| hint.set(if block.reaches(address) { index } else { hint.get() }))
        })
    }

    /// The block that starts at `address`.
    pub fn get_mut(&mut self, address: u64) -> Option<&mut HeapBlock> {
        self.slots[*self.order.get(&address)? as usize].as_mut()
    }

    /// It takes the place of any block at the same address.
    pub fn insert(&mut self, block: HeapBlock) {
        let index = *self.order.entry(block.address).or_insert_with(|| {
            self.vacant.pop().unwrap_or_else(|| {
                self.slots.push(None);
                self.slots.len() as u32 - 1
            })
        });
        self.slots[index as usize] = Some(block);
    }

    pub fn remove(&mut self, address: u64) -> Option<HeapBlock> {
        let index = self.order.remove(&address)?;
        self.vacant.push(index);
        self.slots[index as usize].take()
    }
}
