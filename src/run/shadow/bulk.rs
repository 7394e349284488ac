//! The writes of string instructions, which can be gigabytes long.

use super::{Backing, PAGE, PAGE_BYTES, Page, ShadowMemory, Stamp, parts, span};
use std::{ops::Range, rc::Rc};

/// A longer fill or copy leaves its bytes unknown.
const MAX_BULK_BYTES: u64 = 1 << 32;

impl ShadowMemory {
    /// Writes `element` over and over. Its length is 1, 2, 4 or 8.
    pub fn fill(&mut self, range: Range<u64>, element: &[u8], stamp: Stamp) {
        if range.end - range.start > MAX_BULK_BYTES {
            return self.forget(range, stamp);
        }
        let phase = (range.start as usize).wrapping_neg() % element.len();
        let mut pattern = [0; PAGE];
        let wanted = parts(range.clone()).take(2).map(|(_, part)| part).reduce(|_, _| 0..PAGE).unwrap_or(0..0);
        wanted.for_each(|offset| pattern[offset] = element[(offset + phase) & (element.len() - 1)]);
        let mut whole = None;
        for (number, part) in parts(range) {
            if part.len() == PAGE && self.backing(number) != Some(Backing::Shared) {
                self.pages.insert(number, whole.get_or_insert_with(|| Rc::new(Page::known(pattern, stamp))).clone());
            } else {
                self.store(number * PAGE_BYTES + part.start as u64, &pattern[part], stamp);
            }
        }
    }

    /// Copies to `range` from the bytes at `from`, the lowest first. `elsewhere` reads what this memory does not know.
    pub fn copy(&mut self, range: Range<u64>, from: u64, stamp: Stamp, elsewhere: impl Fn(u64, &mut [u8]) -> usize) {
        if range.end - range.start > MAX_BULK_BYTES {
            return self.forget(range, stamp);
        }
        // A copy that overlaps its source from above reads what it has written.
        let most = Some(range.start.wrapping_sub(from)).filter(|&distance| distance > 0).unwrap_or(PAGE_BYTES);
        let (mut buffer, mut to) = ([0; PAGE], range.start);
        while to < range.end {
            let source = from.wrapping_add(to - range.start);
            let length = (range.end - to).min(PAGE_BYTES - to % PAGE_BYTES).min(most) as usize;
            let known = Some(self.read(source, &mut buffer[..length])).filter(|&known| known > 0);
            let done = match known.unwrap_or_else(|| elsewhere(source, &mut buffer[..length])) {
                0 => {
                    let is_unknown = |&more: &usize| !self.knows(span(source.wrapping_add(more as u64), 1));
                    let unknown = 1 + (1..length).take_while(is_unknown).count();
                    self.forget(span(to, unknown), stamp);
                    unknown
                }
                known => {
                    self.store(to, &buffer[..known], stamp);
                    known
                }
            };
            to += done as u64;
        }
    }

    /// Like [`ShadowMemory::copy`], but the highest bytes first.
    pub fn copy_down(
        &mut self,
        range: Range<u64>,
        from: u64,
        stamp: Stamp,
        elsewhere: impl Fn(u64, &mut [u8]) -> usize,
    ) {
        if range.end - range.start > MAX_BULK_BYTES {
            return self.forget(range, stamp);
        }
        let (distance, mut end) = (range.start.abs_diff(from).max(1), range.end);
        while end > range.start {
            let start = end.saturating_sub(distance).max(range.start);
            self.copy(start..end, from.wrapping_add(start - range.start), stamp, &elsewhere);
            end = start;
        }
    }
}
