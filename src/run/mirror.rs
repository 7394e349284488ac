//! Stack memory as last seen, and when each byte changed.

use super::Region;
use std::{ops::Range, rc::Rc};

/// Stack memory is captured in aligned pieces of this many bytes.
pub const MIRROR_PAGE: usize = 1024;
/// A region this large, such as an overflowed stack, is kept as it came rather than cut into pages.
const BULK_BYTES: usize = 1 << 20;

/// A copy takes constant time and shares every page that does not change afterwards, so an analysis can
/// keep each new deepest moment of a long recursion.
#[derive(Clone, Default)]
pub(super) struct Mirror {
    pages: rpds::HashTrieMap<u64, Page, archery::RcK, rustc_hash::FxBuildHasher>,
    /// What lies where there is no page, and the step at which it was read.
    bulk: Option<(Rc<Region>, u32)>,
}

#[derive(Clone)]
struct Page {
    /// Shared, like the stamps, so that a page which is only read again is cheap to copy.
    bytes: Rc<[u8; MIRROR_PAGE]>,
    read_at: u32,
    /// For each byte, the earliest step by which its last change can have happened.
    changed_at: Option<Rc<[u32; MIRROR_PAGE]>>,
}

/// Some bytes of one page.
struct Piece<'a> {
    bytes: &'a [u8],
    read_at: u32,
    changed_at: &'a [u32],
}

impl Region {
    fn page(&self, number: u64) -> Option<&[u8; MIRROR_PAGE]> {
        self.bytes.as_chunks().0.get(number.checked_sub(self.start / MIRROR_PAGE as u64)? as usize)
    }

    fn pages(&self) -> Range<u64> {
        let first = self.start / MIRROR_PAGE as u64;
        first..first + (self.bytes.len() / MIRROR_PAGE) as u64
    }
}

impl Mirror {
    pub fn update(&mut self, region: Region, step: u32) {
        let pages = region.pages();
        let covers = |old: Range<u64>| pages.start <= old.start && old.end <= pages.end;
        if region.bytes.len() < BULK_BYTES || self.bulk.as_ref().is_some_and(|(old, _)| !covers(old.pages())) {
            return pages.for_each(|number| self.update_page(number, &region, step));
        }
        let known: Vec<u64> = self.pages.keys().copied().collect();
        known.into_iter().for_each(|number| self.update_page(number, &region, step));
        self.bulk = Some((Rc::new(region), step));
    }

    fn update_page(&mut self, number: u64, region: &Region, step: u32) {
        let Some(bytes) = region.page(number) else { return };
        let Some(page) = self.pages.get_mut(&number) else {
            return self.pages.insert_mut(number, Page { bytes: Rc::new(*bytes), read_at: step, changed_at: None });
        };
        if *page.bytes != *bytes {
            let earliest = step.min(page.read_at + 1);
            let stamps = Rc::make_mut(page.changed_at.get_or_insert_with(|| Rc::new([0; MIRROR_PAGE])));
            for (stamp, (old, new)) in stamps.iter_mut().zip(page.bytes.iter().zip(bytes)) {
                *stamp = if old == new { *stamp } else { earliest };
            }
            *Rc::make_mut(&mut page.bytes) = *bytes;
        }
        page.read_at = step;
    }

    /// The pieces of `range`, up to the first page that was never seen.
    fn pieces(&self, range: Range<u64>) -> impl Iterator<Item = Piece<'_>> {
        let size = MIRROR_PAGE as u64;
        (range.start / size..range.end.max(range.start).div_ceil(size)).map_while(move |number| {
            let start = range.start.saturating_sub(number * size);
            let part = start as usize..range.end.saturating_sub(number * size).clamp(start, size) as usize;
            let Some(page) = self.pages.get(&number) else {
                let (bulk, read_at) = self.bulk.as_ref()?;
                return Some(Piece { bytes: &bulk.page(number)?[part], read_at: *read_at, changed_at: &[] });
            };
            let changed_at = page.changed_at.as_ref().map_or(&[][..], |stamps| &stamps[part.clone()]);
            Some(Piece { bytes: &page.bytes[part], read_at: page.read_at, changed_at })
        })
    }

    /// Reads up to the first page that has not been seen `since` that step.
    pub fn read(&self, address: u64, into: &mut [u8], since: u32) -> usize {
        let pieces = self.pieces(address..address.saturating_add(into.len() as u64));
        pieces.take_while(|piece| piece.read_at >= since).fold(0, |done, Piece { bytes, .. }| {
            into[done..done + bytes.len()].copy_from_slice(bytes);
            done + bytes.len()
        })
    }

    pub fn was_read_at(&self, range: Range<u64>, step: u32) -> bool {
        let length = range.end.saturating_sub(range.start);
        self.pieces(range).filter(|piece| piece.read_at == step).map(|piece| piece.bytes.len() as u64).sum::<u64>()
            == length
    }

    pub fn changed_at(&self, range: Range<u64>) -> u32 {
        self.pieces(range).flat_map(|piece| piece.changed_at).copied().max().unwrap_or(0)
    }
}
