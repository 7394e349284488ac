//! Stack memory as last seen, and when each byte changed.

use super::Region;
use std::ops::Range;

/// Stack memory is captured in aligned pieces of this many bytes.
pub const PAGE: usize = 1024;

/// A copy takes constant time and shares every page that does not change afterwards, so an analysis can
/// keep each new deepest moment of a long recursion.
#[derive(Clone, Default)]
pub(super) struct Mirror {
    pages: rpds::HashTrieMap<u64, Page>,
}

#[derive(Clone)]
struct Page {
    bytes: [u8; PAGE],
    read_at: u32,
    /// For each byte, the earliest step by which its last change can have happened.
    changed_at: Option<Box<[u32; PAGE]>>,
}

impl Mirror {
    pub fn update(&mut self, region: &Region, step: u32) {
        for (number, bytes) in (region.start / PAGE as u64..).zip(region.bytes.as_chunks::<PAGE>().0) {
            let Some(page) = self.pages.get_mut(&number) else {
                self.pages.insert_mut(number, Page { bytes: *bytes, read_at: step, changed_at: None });
                continue;
            };
            if page.bytes != *bytes {
                let earliest = step.min(page.read_at + 1);
                let stamps = page.changed_at.get_or_insert_with(|| Box::new([0; PAGE]));
                for (stamp, (old, new)) in stamps.iter_mut().zip(page.bytes.iter().zip(bytes)) {
                    *stamp = if old == new { *stamp } else { earliest };
                }
                page.bytes = *bytes;
            }
            page.read_at = step;
        }
    }

    /// Each page of `range` with the part of it that `range` covers, up to the first that was never seen.
    fn pieces(&self, range: Range<u64>) -> impl Iterator<Item = (&Page, Range<usize>)> {
        let page = PAGE as u64;
        (range.start / page..range.end.div_ceil(page)).map_while(move |number| {
            let start = number * page;
            Some((
                self.pages.get(&number)?,
                range.start.saturating_sub(start) as usize..(range.end - start).min(page) as usize,
            ))
        })
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> usize {
        self.pieces(address..address.saturating_add(into.len() as u64)).fold(0, |done, (page, part)| {
            into[done..done + part.len()].copy_from_slice(&page.bytes[part.clone()]);
            done + part.len()
        })
    }

    pub fn was_read_at(&self, range: Range<u64>, step: u32) -> bool {
        let length = range.end.saturating_sub(range.start);
        self.pieces(range).filter(|(page, _)| page.read_at == step).map(|(_, part)| part.len() as u64).sum::<u64>()
            == length
    }

    pub fn changed_at(&self, range: Range<u64>) -> u32 {
        self.pieces(range)
            .filter_map(|(page, part)| page.changed_at.as_ref()?[part].iter().copied().max())
            .max()
            .unwrap_or(0)
    }
}
