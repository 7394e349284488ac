//! Slots that do not overlap, within some bounds.

use super::Slot;
use std::{collections::VecDeque, ops::Range};

pub(super) struct Tiling {
    bounds: Range<u64>,
    /// Lowest first. Compilers lay variables out upwards or downwards, so most join at an end.
    slots: VecDeque<Slot>,
}

impl Tiling {
    pub fn new(bounds: Range<u64>) -> Self {
        Self { bounds, slots: VecDeque::with_capacity(16) }
    }

    /// Adds `slot`, unless some of its bytes are taken or out of bounds.
    pub fn claim(&mut self, slot: Slot) {
        let Range { start, end } = slot.range();
        let place = self.slots.partition_point(|other| other.address < end);
        let is_taken = self.slots.range(..place).next_back().is_some_and(|below| below.range().end > start);
        if self.bounds.start <= start && start < end && end <= self.bounds.end && !is_taken {
            self.slots.insert(place, slot);
        }
    }

    pub fn extend(&mut self, slots: impl IntoIterator<Item = Slot>) {
        slots.into_iter().for_each(|slot| self.claim(slot));
    }

    /// Lowest first.
    pub fn slots_mut(&mut self) -> &mut [Slot] {
        self.slots.make_contiguous()
    }

    /// The slot that ends at `address`.
    pub fn below(&self, address: u64) -> Option<&Slot> {
        let mut lower = self.slots.range(..self.slots.partition_point(|slot| slot.address < address));
        lower.next_back().filter(|slot| slot.range().end == address)
    }

    /// The unclaimed ranges, lowest first.
    pub fn gaps(&self) -> Vec<Range<u64>> {
        self.gaps_from(self.bounds.start)
    }

    /// Those of the [`Tiling::gaps`] that lie above `rsp` or above a slot.
    pub fn gaps_above(&self, rsp: u64) -> Vec<Range<u64>> {
        self.gaps_from(self.slots.front().map_or(rsp, |lowest| lowest.address.min(rsp)))
    }

    fn gaps_from(&self, floor: u64) -> Vec<Range<u64>> {
        let starts = [floor].into_iter().chain(self.slots.iter().map(|slot| slot.range().end));
        let ends = self.slots.iter().map(|slot| slot.address).chain([self.bounds.end]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty()).collect()
    }

    /// The slots, highest first: those above `rsp`, and those below. One that spans it is in both.
    pub fn finish(self, rsp: u64) -> (Vec<Slot>, Vec<Slot>) {
        let (mut above, mut below) = (Vec::with_capacity(self.slots.len()), Vec::new());
        for slot in self.slots.into_iter().rev() {
            let Range { start, end } = slot.range();
            if start < rsp && rsp < end {
                above.push(Slot { address: rsp, size: end - rsp, ..slot.clone() });
            }
            if start < rsp {
                below.push(Slot { size: end.min(rsp) - start, ..slot });
            } else {
                above.push(slot);
            }
        }
        (above, below)
    }
}
