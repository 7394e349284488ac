//! The places that a line has written, and the pointers to the blocks among them.

use crate::{
    run::{Event, Machine, span},
    unwind::Memory,
    value::Trail,
};
use std::{cell::OnceCell, collections::BTreeSet, ops::Range};

/// Pointers are looked for in so many bytes of an array, a piece at a time.
const MAX_SCANNED: u64 = 1 << 24;
const PIECE: usize = 4096;
/// And behind so many of its words, in so many bytes each.
const MAX_FOLLOWED: usize = 1 << 16;
const BEHIND: usize = 128;
/// So many of a line's blocks are signs of its way. Its own store comes last.
const MAX_BLOCKS: usize = 128;

/// The [`Trail`] of the stores that an event lists.
pub(super) struct Written<'a> {
    event: &'a Event<'a>,
    /// The step after which they were made.
    since: u32,
    /// Few lines need it.
    sorted: OnceCell<Sorted>,
}

struct Sorted {
    places: Vec<u64>,
    blocks: Vec<u64>,
}

impl<'a> Written<'a> {
    pub fn new(event: &'a Event<'a>, since: u32) -> Self {
        Self { event, since, sorted: OnceCell::new() }
    }

    fn sorted(&self) -> &Sorted {
        self.sorted.get_or_init(|| {
            let (stores, heap) = (self.event.stores, self.event.machine.and_then(Machine::heap));
            let mut places: Vec<_> = stores.since(self.since).iter().map(|write| write.range.start).collect();
            let written = places.iter().rev().filter_map(|&place| {
                heap?.at(place).filter(|block| block.freed.is_none() && block.range().contains(&place))
            });
            let mut blocks = BTreeSet::new();
            for block in written.chain(stores.freed_since(self.since)) {
                blocks.extend((blocks.len() < MAX_BLOCKS).then_some(block.address));
            }
            places.sort_unstable();
            Sorted { places, blocks: blocks.into_iter().collect() }
        })
    }

    /// A test of whether a word is the start of one of the blocks.
    fn is_block(&self) -> impl Fn(u64) -> bool {
        let blocks = self.blocks();
        let all = blocks.first().zip(blocks.last()).map_or(0..0, |(&first, &last)| first..last + 1);
        move |word| all.contains(&word) && blocks.binary_search(&word).is_ok()
    }

    /// The words of `range`, which has at most `N` bytes. Unknown ones are zero.
    fn words<const N: usize>(&self, range: Range<u64>) -> impl Iterator<Item = u64> + use<N> {
        let (mut bytes, length, mut done) = ([0; N], (range.end - range.start) as usize, 0);
        while let Some(machine) = self.event.machine.filter(|_| done < length) {
            done += machine.read(range.start + done as u64, &mut bytes[done..length]) / 8 * 8 + 8;
        }
        (0..length / 8).map(move |index| u64::from_le_bytes(bytes.as_chunks().0[index]))
    }

    /// The addresses of the words in `range` that pass a `test`.
    fn scan(&self, range: Range<u64>, test: impl Fn(u64) -> bool) -> impl Iterator<Item = u64> {
        let end = range.end.min(range.start.saturating_add(MAX_SCANNED));
        (range.start..end).step_by(PIECE).flat_map(move |start| {
            let words = self.words::<PIECE>(start..span(start, PIECE).end.min(end)).enumerate();
            Vec::from_iter(words.filter(|&(_, word)| test(word)).map(|(index, _)| start + 8 * index as u64))
        })
    }
}

impl Trail for Written<'_> {
    fn blocks(&self) -> &[u64] {
        &self.sorted().blocks
    }

    fn signs(&self, range: Range<u64>) -> Box<dyn Iterator<Item = u64> + '_> {
        let places = &self.sorted().places;
        let from = |address| places.partition_point(|&place| place < address);
        let written = places[from(range.start)..from(range.end)].iter().copied();
        Box::new(written.chain(self.scan(range, self.is_block())))
    }

    fn signs_behind(&self, range: Range<u64>) -> Box<dyn Iterator<Item = u64> + '_> {
        let (first, is_block) = (span(range.start, 8 * MAX_FOLLOWED), self.is_block());
        let is_known = |word| self.event.machine.is_some_and(|machine| machine.word(word).is_some());
        let holds_one = move |range| self.words::<BEHIND>(range).any(&is_block);
        // The heap is asked last, since that is slow. It keeps out the bytes of the next block.
        let leads_on = move |word| {
            let behind = span(word, BEHIND);
            let end = || Some(self.event.machine?.heap()?.at(word)?.range().end.min(behind.end));
            is_known(word) && holds_one(behind.clone()) && end().is_none_or(|end| holds_one(word..end))
        };
        Box::new(self.scan(first.start..first.end.min(range.end), leads_on))
    }
}
