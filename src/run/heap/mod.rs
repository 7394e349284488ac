//! The blocks of the heap, as the allocator's calls and returns tell them.

mod by_address;
mod replaced;

use super::Stamp;
use crate::binary::RuntimeAddr;
use by_address::BlockMap;
use replaced::Replaced;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// A function of the allocator, by what its arguments mean. C++'s `new` and Rust's `Box` end in one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub enum Allocator {
    Malloc,
    Calloc,
    Realloc,
    AlignedAlloc,
    PosixMemalign,
    Free,
}

/// What one call of the allocator gave out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeapBlock {
    /// Numbered from 1 in order of allocation. A block that `realloc` leaves in place keeps its number.
    pub serial: u32,
    /// The same among the blocks that the program can come to see. One that libc keeps for itself has 0.
    pub number: u32,
    /// Its first byte.
    pub address: u64,
    /// As many bytes as were asked for.
    pub size: u64,
    /// When the allocator was called, and for which traced instruction. Earlier writes are leftovers.
    pub allocated: Stamp,
    /// The allocator's return address, which tells `malloc` from `strdup` or `operator new`.
    pub caller: RuntimeAddr,
    /// The step at which the allocator returned it, or last resized it.
    pub given_at: u32,
    /// Writes up to this step are leftovers. It is `given_at`, or that of the block that `realloc` has made this of.
    pub clean_at: u32,
    /// So many of its first bytes came as zeros.
    pub filled: u64,
    /// The same as `allocated`, for the `free` or the `realloc` that ended it.
    pub freed: Option<Stamp>,
}

impl HeapBlock {
    /// Its bytes.
    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }

    /// Whether its byte at `address`, whose last write is `stamp`, has been given a value.
    pub fn has_assigned(&self, address: u64, stamp: Stamp) -> bool {
        stamp.step > self.clean_at || address.wrapping_sub(self.address) < self.filled
    }

    /// Whether `address` is in it or just past its end.
    pub fn reaches(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) <= self.size
    }
}

/// The blocks of one address space.
#[derive(Clone, Default)]
pub struct Heap {
    /// A freed block stays until its bytes are given out again.
    blocks: BlockMap,
    replaced: Replaced,
    allocations: u32,
    numbered: u32,
    changes: u64,
}

impl Heap {
    /// The newest block, live or freed, that [reaches](HeapBlock::reaches) `address`.
    pub fn at(&self, address: u64) -> Option<&HeapBlock> {
        self.blocks.floor(address).filter(|block| block.reaches(address))
    }

    /// The block that `address` led to at `step`, as it is now.
    pub fn at_step(&self, address: u64, step: u32) -> Option<&HeapBlock> {
        let was_there = |block: &&HeapBlock| block.allocated.step <= step;
        self.at(address).filter(was_there).or_else(|| self.replaced.first_after(step, address).filter(was_there))
    }

    /// Grows whenever a block is allocated, resized or freed.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// Adds `block`, and numbers it. It has a [`HeapBlock::number`] unless that comes as 0.
    pub(super) fn allocate(&mut self, mut block: HeapBlock) {
        // One function of the allocator may have called another, and both report the block.
        let inner = self.blocks.get_mut(block.address).filter(|old| old.allocated.step >= block.allocated.step);
        (block.serial, block.number) = match inner.filter(|old| old.freed.is_none()) {
            Some(inner) => (inner.serial, inner.number),
            None => {
                self.clear(block.address..block.range().end.max(block.address.saturating_add(1)), block.allocated);
                self.allocations = self.allocations.wrapping_add(1);
                self.numbered = self.numbered.wrapping_add(block.number.min(1));
                (self.allocations, if block.number == 0 { 0 } else { self.numbered })
            }
        };
        self.blocks.insert(block);
        self.changes += 1;
    }

    /// `realloc` has made `new` of the block at `old`.
    pub(super) fn reallocate(&mut self, old: u64, new: HeapBlock) {
        match self.blocks.get_mut(old).filter(|block| old == new.address && block.freed.is_none()) {
            Some(block) => {
                (block.filled, block.size, block.given_at) = (block.filled.min(new.size), new.size, new.given_at);
                let block = self.blocks.remove(old).expect("it was just found");
                self.clear(new.range(), new.allocated);
                self.blocks.insert(block);
                self.changes += 1;
            }
            None => {
                let (filled, clean_at) =
                    self.blocks.get_mut(old).map_or((0, new.clean_at), |old| (old.filled.min(new.size), old.clean_at));
                self.free(old, new.allocated);
                self.allocate(HeapBlock { filled, clean_at, ..new });
            }
        }
    }

    pub(super) fn free(&mut self, address: u64, stamp: Stamp) {
        if let Some(block) = self.blocks.get_mut(address) {
            block.freed.get_or_insert(stamp);
            self.changes += 1;
        }
    }

    /// Takes out the blocks that overlap `range`, which is given out at `stamp`.
    fn clear(&mut self, range: Range<u64>, stamp: Stamp) {
        let overlaps = |block: &&HeapBlock| block.address >= range.start || block.range().end > range.start;
        while let Some(&block) = range.end.checked_sub(1).and_then(|last| self.blocks.floor(last)).filter(overlaps) {
            self.blocks.remove(block.address);
            self.replaced.push(stamp.step, HeapBlock { freed: block.freed.or(Some(stamp)), ..block });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::Writer;

    fn at(step: u32) -> Stamp {
        Stamp::new(step, Writer::Library(None))
    }

    pub(super) fn block(address: u64, size: u64, step: u32) -> HeapBlock {
        let (allocated, caller) = (at(step), RuntimeAddr(0));
        HeapBlock {
            serial: 0,
            number: 1,
            address,
            size,
            allocated,
            caller,
            given_at: step,
            clean_at: step,
            filled: 0,
            freed: None,
        }
    }

    fn found(heap: &Heap, address: u64, step: u32) -> Option<(u32, u64, Option<u32>)> {
        heap.at_step(address, step).map(|block| (block.serial, block.size, block.freed.map(|stamp| stamp.step)))
    }

    #[test]
    fn an_old_pointer_finds_its_own_block_whoever_has_the_bytes_now() {
        let mut heap = Heap::default();
        for turn in 0..3 {
            heap.allocate(block(0x100, 16 + u64::from(turn), 10 * turn + 10));
            heap.free(0x100, at(10 * turn + 15));
        }
        heap.allocate(block(0xe0, 64, 40));
        assert_eq!(found(&heap, 0x108, 5), None);
        assert_eq!(found(&heap, 0x108, 12), Some((1, 16, Some(15))));
        assert_eq!(found(&heap, 0x111, 27), Some((2, 17, Some(25))));
        assert_eq!(found(&heap, 0x108, 40), Some((4, 64, None)));
    }

    #[test]
    fn realloc_keeps_a_block_only_in_place() {
        let mut heap = Heap::default();
        heap.allocate(block(0x100, 16, 1));
        heap.reallocate(0x100, block(0x100, 48, 2));
        assert_eq!(found(&heap, 0x128, 1), Some((1, 48, None)));
        // The inner calls of `malloc` and `free` come first.
        heap.allocate(block(0x200, 96, 4));
        heap.free(0x100, at(5));
        heap.reallocate(0x100, block(0x200, 96, 3));
        assert_eq!((found(&heap, 0x100, 2), found(&heap, 0x200, 6)), (Some((1, 48, Some(5))), Some((2, 96, None))));
    }
}
