//! What a thread has written since its last line, with what was there before.

use super::{HeapBlock, Machine, Stamp, Writer};
use crate::unwind::Memory;
use std::ops::Range;

/// Of a longer write, what lay under its first bytes is kept.
const MAX_OLD_BYTES: u64 = 256;
/// One line keeps so many writes by libraries, and as many more by traced code.
const MAX_WRITES: usize = 1 << 16;

/// One write.
#[derive(Clone, Debug)]
pub struct Write {
    /// The bytes that it wrote.
    pub range: Range<u64>,
    /// When it was made, and by whom.
    pub stamp: Stamp,
    /// Its part of [`Stores::old`].
    old: Range<usize>,
}

/// A thread's writes, in order. Those that a library makes below rsp are left out.
#[derive(Clone, Debug, Default)]
pub struct Stores {
    writes: Vec<Write>,
    /// Each overwritten byte, if it was known, with its last write.
    old: Vec<(Option<u8>, Stamp)>,
    freed: Vec<HeapBlock>,
    began_at: u32,
    /// How often it has begun again.
    restarts: usize,
    /// Writes are being kept.
    pub(super) is_wanted: bool,
}

impl Stores {
    /// The step after which they were made.
    pub fn began_at(&self) -> u32 {
        self.began_at
    }

    /// Whether there has been no write and no `free`.
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.freed.is_empty()
    }

    /// The writes after `step`.
    pub fn since(&self, step: u32) -> &[Write] {
        &self.writes[self.writes.partition_point(|write| write.stamp.step <= step)..]
    }

    /// The blocks that `free` has ended after `step`.
    pub fn freed_since(&self, step: u32) -> &[HeapBlock] {
        &self.freed[self.freed.partition_point(|block| block.freed.is_some_and(|freed| freed.step <= step))..]
    }

    /// The writes and the frees that are new to an observer who has `seen` so much, and whether they are all that there
    /// have been. It must ask at every event, and start with zeros.
    #[inline]
    pub fn unseen(&self, seen: &mut [usize; 3]) -> (&[Write], &[HeapBlock], bool) {
        let [restarts, writes, freed] = std::mem::replace(seen, [self.restarts, self.writes.len(), self.freed.len()]);
        let [writes, freed] = if restarts == self.restarts { [writes, freed] } else { [0, 0] };
        (self.writes.get(writes..).unwrap_or_default(), self.freed.get(freed..).unwrap_or_default(), self.is_whole())
    }

    /// Whether it has every write since it began again.
    pub(super) fn is_whole(&self) -> bool {
        self.is_wanted && self.writes.len() < MAX_WRITES && self.freed.len() < MAX_WRITES
    }

    /// What the first bytes of `write` were before it, each with its last write then.
    pub fn overwritten_by(&self, write: &Write) -> &[(Option<u8>, Stamp)] {
        &self.old[write.old.clone()]
    }

    /// Notes a write that is about to be made.
    #[inline(never)]
    pub(super) fn note(&mut self, machine: &Machine, range: Range<u64>, stamp: Stamp) {
        let room = if matches!(stamp.writer(), Writer::Instruction(_)) { 2 * MAX_WRITES } else { MAX_WRITES };
        if self.writes.len() >= room || range.is_empty() {
            return;
        }
        let kept = range.start..range.end.min(range.start.saturating_add(MAX_OLD_BYTES));
        let mut bytes = [0; MAX_OLD_BYTES as usize];
        let known = machine.read(kept.start, &mut bytes[..(kept.end - kept.start) as usize]);
        let first = self.old.len();
        machine.writes(kept).enumerate().for_each(|(at, last)| self.old.push((bytes[..known].get(at).copied(), last)));
        self.writes.push(Write { range, stamp, old: first..self.old.len() });
    }

    /// Notes a `block`, if the `free` at `stamp` is what has ended it.
    pub(super) fn note_freed(&mut self, block: Option<&HeapBlock>, stamp: Stamp) {
        let has_room = self.is_wanted && self.freed.len() < MAX_WRITES;
        self.freed.extend(block.filter(|block| has_room && block.freed == Some(stamp)));
    }

    /// Forgets the writes so far.
    pub(super) fn restart(&mut self, step: u32, is_wanted: bool) {
        self.writes.clear();
        self.old.clear();
        self.freed.clear();
        (self.began_at, self.is_wanted, self.restarts) = (step, is_wanted, self.restarts + 1);
    }
}
