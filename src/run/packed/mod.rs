//! A vector that compresses all but its newest items. A stack overflow has millions of frames that differ
//! only by a constant step, and those take next to no memory here.

mod segment;

use segment::Segment;
use std::{
    ops::{Bound, Range, RangeBounds},
    rc::Rc,
};

/// How many items are packed together.
const SEGMENT: usize = 4096;
/// With this many unpacked items, the older half is packed. Few programs that do not overflow get there.
const MAX_UNPACKED: usize = 32 * SEGMENT;

/// An item that is a fixed number of integers.
pub trait Packable: Copy {
    /// An array of `u64`.
    type Fields: Copy + Default + AsRef<[u64]> + AsMut<[u64]>;

    /// Takes it apart.
    fn to_fields(self) -> Self::Fields;
    /// Puts it together again.
    fn from_fields(fields: Self::Fields) -> Self;
}

impl Packable for u64 {
    type Fields = [u64; 1];

    fn to_fields(self) -> [u64; 1] {
        [self]
    }

    fn from_fields([word]: [u64; 1]) -> Self {
        word
    }
}

/// A vector that grows and shrinks at its end. Any item is read in constant time, and clones share what is packed.
#[derive(Clone)]
pub struct PackedVec<T: Packable> {
    packed: Vec<Rc<Segment<T>>>,
    /// Empty only if the whole vector is, so that the last item can be borrowed.
    unpacked: Vec<T>,
}

impl<T: Packable> Default for PackedVec<T> {
    fn default() -> Self {
        Self { packed: Vec::new(), unpacked: Vec::new() }
    }
}

impl<T: Packable> PackedVec<T> {
    #[inline(always)]
    fn packed_len(&self) -> usize {
        self.packed.len() * SEGMENT
    }

    /// How many items it has.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.packed_len() + self.unpacked.len()
    }

    /// Whether it has no items.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.unpacked.is_empty()
    }

    /// The item at `index`, which must exist.
    #[inline]
    pub fn at(&self, index: usize) -> T {
        match index.checked_sub(self.packed_len()) {
            Some(index) => self.unpacked[index],
            None => self.packed[index / SEGMENT].get(index % SEGMENT),
        }
    }

    /// All its items.
    #[inline]
    pub fn as_slice(&self) -> PackedSlice<'_, T> {
        PackedSlice { items: self, start: 0, end: self.len() }
    }

    /// The newest item.
    #[inline(always)]
    pub fn last(&self) -> Option<&T> {
        self.unpacked.last()
    }

    /// The newest item, which is the only one that can change.
    #[inline(always)]
    pub fn last_mut(&mut self) -> Option<&mut T> {
        self.unpacked.last_mut()
    }

    /// Adds an item.
    #[inline(always)]
    pub fn push(&mut self, item: T) {
        self.make_room();
        self.unpacked.push(item);
    }

    /// Adds the first `count` of `items`.
    #[inline(always)]
    pub fn push_first(&mut self, count: usize, items: &[T]) {
        self.make_room();
        // A fixed number of items is copied without a call of memcpy, and the extra ones are dropped again.
        let length = self.unpacked.len() + count;
        match items.first_chunk::<4>().filter(|few| few.len() >= count) {
            Some(few) => self.unpacked.extend_from_slice(few),
            None => self.unpacked.extend_from_slice(&items[..count]),
        }
        self.unpacked.truncate(length);
    }

    /// Removes the newest item.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        let last = self.unpacked.pop();
        if self.unpacked.is_empty() {
            self.unpack_up_to(self.packed_len());
        }
        last
    }

    /// Keeps the first `length` items.
    #[inline(always)]
    pub fn truncate(&mut self, length: usize) {
        match length > self.packed_len() || self.packed.is_empty() {
            true => self.unpacked.truncate(length - self.packed_len()),
            false => self.unpack_up_to(length),
        }
    }

    /// Becomes a copy of `other`, whose first `same` items it has already.
    pub fn follow(&mut self, other: &Self, same: usize) {
        match same.checked_sub(self.packed_len()).filter(|_| self.packed.len() == other.packed.len()) {
            Some(same) => {
                self.unpacked.truncate(same);
                self.unpacked.extend_from_slice(&other.unpacked[same..]);
            }
            None => self.clone_from(other),
        }
    }

    #[inline(always)]
    fn make_room(&mut self) {
        if self.unpacked.len() >= MAX_UNPACKED {
            self.pack_older_half();
        }
    }

    #[cold]
    #[inline(never)]
    fn pack_older_half(&mut self) {
        let segments = self.unpacked[..MAX_UNPACKED / 2].as_chunks().0;
        self.packed.extend(segments.iter().map(|items| Rc::new(Segment::pack(items))));
        self.unpacked.drain(..MAX_UNPACKED / 2);
    }

    /// Keeps `length` items, all of them packed so far, and unpacks the last segment that is left.
    #[cold]
    #[inline(never)]
    fn unpack_up_to(&mut self, length: usize) {
        self.unpacked.clear();
        self.packed.truncate(length.div_ceil(SEGMENT));
        if let Some(segment) = self.packed.pop() {
            self.unpacked.extend((0..length - self.packed_len()).map(|index| segment.get(index)));
        }
    }
}

impl<T: Packable> FromIterator<T> for PackedVec<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut all = Self::default();
        items.into_iter().for_each(|item| all.push(item));
        all
    }
}

/// A run of a [`PackedVec`]'s items. It works like a slice, but gives copies.
#[derive(Clone, Copy)]
pub struct PackedSlice<'a, T: Packable> {
    items: &'a PackedVec<T>,
    start: usize,
    end: usize,
}

impl<'a, T: Packable> PackedSlice<'a, T> {
    /// How many items it has.
    #[inline]
    pub fn len(self) -> usize {
        self.end - self.start
    }

    /// Whether it has no items.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    /// The item at `index`, if there is one.
    #[inline]
    pub fn get(self, index: usize) -> Option<T> {
        (index < self.len()).then(|| self.items.at(self.start + index))
    }

    /// The item at `index`, which must exist.
    #[inline]
    #[track_caller]
    pub fn at(self, index: usize) -> T {
        self.get(index).expect("an index inside the slice")
    }

    /// The oldest item.
    #[inline]
    pub fn first(self) -> Option<T> {
        self.get(0)
    }

    /// The newest item.
    #[inline]
    pub fn last(self) -> Option<T> {
        self.get(self.len().checked_sub(1)?)
    }

    /// The newest item without a copy, unless it is packed.
    #[inline(always)]
    pub fn last_unpacked(self) -> Option<&'a T> {
        let index = self.end.checked_sub(self.items.packed_len() + 1).filter(|_| !self.is_empty())?;
        self.items.unpacked.get(index)
    }

    /// The items in `range`, which must be inside it.
    #[inline]
    #[track_caller]
    pub fn slice(self, range: impl RangeBounds<usize>) -> Self {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last + 1,
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len(),
        };
        assert!(start <= end && end <= self.len(), "{start}..{end} is outside a slice of {}", self.len());
        Self { start: self.start + start, end: self.start + end, ..self }
    }

    /// The items, oldest first. Skipping any number of them takes constant time.
    #[inline]
    pub fn iter(self) -> Iter<'a, T> {
        Iter { items: self.items, indices: self.start..self.end }
    }

    /// How many of the oldest items are `is_before`, given that no later one is.
    pub fn partition_point(self, is_before: impl Fn(&T) -> bool) -> usize {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if is_before(&self.at(middle)) { (middle + 1, high) } else { (low, middle) };
        }
        low
    }
}

/// See [`PackedSlice::iter`].
#[derive(Clone)]
pub struct Iter<'a, T: Packable> {
    items: &'a PackedVec<T>,
    indices: Range<usize>,
}

impl<T: Packable> Iterator for Iter<'_, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.indices.next().map(|index| self.items.at(index))
    }

    fn nth(&mut self, skipped: usize) -> Option<T> {
        self.indices.nth(skipped).map(|index| self.items.at(index))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.indices.size_hint()
    }
}

impl<T: Packable> DoubleEndedIterator for Iter<'_, T> {
    #[inline]
    fn next_back(&mut self) -> Option<T> {
        self.indices.next_back().map(|index| self.items.at(index))
    }

    fn nth_back(&mut self, skipped: usize) -> Option<T> {
        self.indices.nth_back(skipped).map(|index| self.items.at(index))
    }
}

impl<T: Packable> ExactSizeIterator for Iter<'_, T> {}

#[cfg(test)]
mod tests {
    use super::{MAX_UNPACKED, Packable, PackedVec, SEGMENT, Segment};

    impl Packable for [u64; 3] {
        type Fields = Self;

        fn to_fields(self) -> Self {
            self
        }

        fn from_fields(fields: Self) -> Self {
            fields
        }
    }

    #[test]
    fn a_segment_gives_back_remainders_of_every_width() {
        let mut random = fastrand::Rng::with_seed(1);
        for bits in 0..=64 {
            let (base, step) = (random.u64(..), random.u64(..) >> random.u32(..64));
            let items: [[u64; 3]; SEGMENT] = std::array::from_fn(|index| {
                let noise = random.u64(..).unbounded_shr(64 - bits);
                [base.wrapping_sub(step.wrapping_mul(index as u64)).wrapping_add(noise), 7, noise]
            });
            let segment = Segment::pack(&items);
            assert!((0..SEGMENT).all(|index| segment.get(index) == items[index]), "{bits} bits");
        }
    }

    #[test]
    fn a_constant_step_takes_no_bytes_and_a_short_cycle_one() {
        let steady = |index: usize| [index as u64, 0x7fff_ffff_e000 - 32 * index as u64, 9];
        assert_eq!(Segment::pack(&std::array::from_fn(steady)).width, [0, 0, 0]);
        let alternating =
            |index: usize| [index as u64, 0x7fff_ffff_e000 - 48 * index as u64, 0x1150 + index as u64 % 2];
        assert_eq!(Segment::pack(&std::array::from_fn(alternating)).width, [0, 0, 1]);
    }

    #[test]
    fn it_behaves_as_a_vector_while_it_packs_and_unpacks() {
        let mut random = fastrand::Rng::with_seed(2);
        let (mut packed, mut follower, mut plain) = (PackedVec::default(), PackedVec::default(), Vec::new());
        let edge = MAX_UNPACKED / 2;
        for length in [3, MAX_UNPACKED + 1, edge + 1, edge, edge - 1, 2 * MAX_UNPACKED, edge, 5, MAX_UNPACKED + 9, 0] {
            let same = plain.len().min(length);
            while plain.len() < length {
                let items = [(); 6].map(|()| random.u64(..1000));
                let count = random.usize(..=6).min(length - plain.len());
                packed.push_first(count, &items);
                plain.extend(&items[..count]);
            }
            for _ in 0..(plain.len() - length).min(SEGMENT + 1) {
                assert_eq!(packed.pop(), plain.pop());
            }
            packed.truncate(length);
            plain.truncate(length);
            follower.follow(&packed, same);
            for copy in [&packed, &follower] {
                assert_eq!((copy.len(), copy.last()), (length, plain.last()));
                assert!(copy.as_slice().iter().eq(plain.iter().copied()), "at a length of {length}");
            }
        }
    }
}
