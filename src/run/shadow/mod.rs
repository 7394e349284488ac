//! Shadow memory: the bytes of an address space as the replay knows them, each with its last write.

mod bulk;
mod page;
mod stamp;
mod table;
#[cfg(test)]
mod tests;

pub use stamp::{Stamp, Writer};

use super::{Heap, Provenance, Snapshot};
use page::{Page, Stamps};
use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    rc::Rc,
};
use table::PageTable;

const PAGE: usize = 2048;
const PAGE_BYTES: u64 = PAGE as u64;
/// A snapshot has whole blocks of this size.
const BLOCK: usize = Snapshot::ALIGNMENT as usize;
const _: () = assert!(BLOCK < PAGE);
/// At least so many pages keep a stamp for each byte. The rest keep runs of stamps, which take a fraction of the room.
const MIN_EXPANDED: usize = 512;

/// What an area holds where it has no page. Outside every area, nothing is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Backing {
    Zeros,
    /// Another process can write there, so even what is stored is not known afterwards.
    Shared,
}

/// A copy shares every page that does not change afterwards.
#[derive(Clone, Default)]
pub(super) struct ShadowMemory {
    pages: PageTable,
    /// By their starts: each area's end and backing. They begin and end at whole pages.
    areas: BTreeMap<u64, (u64, Backing)>,
    /// The pages with a stamp for each byte, oldest first.
    expanded: VecDeque<u64>,
    /// How often a page has been expanded again. Each time earns room for one more, so no loop can thrash.
    reexpansions: usize,
    pub heap: Rc<Heap>,
}

/// The number of each page that `range` touches, with its part of that page.
fn parts(range: Range<u64>) -> impl Iterator<Item = (u64, Range<usize>)> {
    let numbers = if range.is_empty() { 0..0 } else { range.start / PAGE_BYTES..range.end.div_ceil(PAGE_BYTES) };
    numbers.map(move |number| {
        let start = number * PAGE_BYTES;
        (number, range.start.saturating_sub(start) as usize..(range.end - start).min(PAGE_BYTES) as usize)
    })
}

/// The addresses of `length` bytes, as far as there are any.
pub(crate) fn span(start: u64, length: usize) -> Range<u64> {
    start..start.saturating_add(length as u64)
}

impl ShadowMemory {
    fn backing(&self, page: u64) -> Option<Backing> {
        let address = page * PAGE_BYTES;
        self.areas
            .range(..=address)
            .next_back()
            .filter(|(_, (end, _))| address < *end)
            .map(|(_, (_, backing))| *backing)
    }

    /// Fills the start of `into`, and says how many bytes are known.
    #[inline]
    pub fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let mut done = 0;
        for (number, part) in parts(span(address, into.len())) {
            let known = match self.pages.get(number) {
                Some(page) => &page.bytes[part.start..][..page.known_bytes(part.clone())],
                None if self.backing(number) == Some(Backing::Zeros) => &[0; PAGE][part.clone()],
                None => &[],
            };
            into[done..done + known.len()].copy_from_slice(known);
            done += known.len();
            if known.len() < part.len() {
                break;
            }
        }
        done
    }

    /// A word whose low `bytes` are those at `address`, if they are known.
    #[inline(always)]
    pub fn load(&self, address: u64, bytes: u8) -> Option<u64> {
        self.load_from(self.pages.get(address / PAGE_BYTES), address, bytes)
    }

    #[inline(always)]
    fn load_from(&self, page: Option<&Page>, address: u64, bytes: u8) -> Option<u64> {
        if let Some(Page { bytes, unknown: None, is_shared: false, .. }) = page
            && let Some(word) = bytes[(address % PAGE_BYTES) as usize..].first_chunk()
        {
            return Some(u64::from_le_bytes(*word));
        }
        self.load_slowly(address, bytes.into())
    }

    /// The same, with the step at which the first byte was written and, if it may be a pointer, its provenance.
    #[inline(always)]
    pub fn load_traced(&self, address: u64, bytes: u8) -> (Option<u64>, u32, Option<Provenance>) {
        let (page, offset) = (self.pages.get(address / PAGE_BYTES), (address % PAGE_BYTES) as usize);
        let value = self.load_from(page, address, bytes);
        let Some(page) = page else { return (value, 0, None) };
        let step = page.stamps.at(offset).step;
        match value {
            Some(value) if bytes == 8 => (Some(value), step, page.provenance(offset, step, value)),
            _ => (value, step, None),
        }
    }

    #[cold]
    #[inline(never)]
    fn load_slowly(&self, address: u64, bytes: usize) -> Option<u64> {
        let mut word = [0; 8];
        (self.read(address, word.get_mut(..bytes)?) == bytes).then(|| u64::from_le_bytes(word))
    }

    pub fn heap_mut(&mut self) -> &mut Heap {
        Rc::make_mut(&mut self.heap)
    }

    /// The provenance of `value`, which is the word at `address`.
    #[inline(always)]
    pub fn provenance(&self, address: u64, value: u64) -> Option<Provenance> {
        let (page, offset) = (self.pages.get(address / PAGE_BYTES)?, (address % PAGE_BYTES) as usize);
        page.provenance(offset, page.stamps.at(offset).step, value)
    }

    /// Notes the provenance of the word that has been stored at `address` in this step.
    #[inline(always)]
    pub fn set_provenance(&mut self, address: u64, step: u32, provenance: Provenance) {
        if let Some(page) = self.pages.get_mut(address / PAGE_BYTES) {
            Rc::make_mut(page).pointers.get_or_insert_default().set((address % PAGE_BYTES) as usize, step, provenance);
        }
    }

    /// Whether every byte of `range` is known. An area of zeros costs only the pages that it has.
    pub fn knows(&self, mut range: Range<u64>) -> bool {
        let is_known = |page: &Page, part: Range<usize>| page.known_bytes(part.clone()) == part.len();
        while let Some((number, part)) = parts(range.clone()).next() {
            let area_end = || self.areas.range(..=number * PAGE_BYTES).next_back().map_or(0, |(_, (end, _))| *end);
            range.start += part.len() as u64;
            match self.pages.get(number) {
                Some(page) if is_known(page, part) => {}
                None if self.backing(number) == Some(Backing::Zeros) => {
                    let whole_pages = range.start..area_end().min(range.end) / PAGE_BYTES * PAGE_BYTES;
                    if !self
                        .pages_in(&whole_pages)
                        .iter()
                        .flat_map(|&number| self.pages.get(number))
                        .all(|page| is_known(page, 0..PAGE))
                    {
                        return false;
                    }
                    range.start = range.start.max(whole_pages.end);
                }
                _ => return false,
            }
        }
        true
    }

    /// The last write of each byte of `range`.
    pub fn stamps(&self, range: Range<u64>) -> impl Iterator<Item = Stamp> + '_ {
        parts(range).flat_map(|(number, part)| {
            let page = self.pages.get(number);
            part.map(move |offset| page.map(|page| page.stamps.at(offset)).unwrap_or_default())
        })
    }

    #[inline(always)]
    pub fn step_at(&self, address: u64) -> u32 {
        let Some(page) = self.pages.get(address / PAGE_BYTES) else { return 0 };
        page.stamps.at((address % PAGE_BYTES) as usize).step
    }

    /// Of the last writes of the bytes of `range`: the earliest step and the latest.
    pub fn steps(&self, range: Range<u64>) -> (u32, u32) {
        let widened = |(first, last): (u32, u32), stamp: Stamp| (first.min(stamp.step), last.max(stamp.step));
        parts(range).fold((u32::MAX, 0), |steps, (number, part)| {
            match self.pages.get(number).map(|page| &page.stamps) {
                None => widened(steps, Stamp::default()),
                Some(Stamps::Bytes(stamps)) => stamps[part].iter().copied().fold(steps, widened),
                Some(Stamps::Runs(runs)) => {
                    let holding = |offset: usize| runs.partition_point(|run| usize::from(run.end) <= offset);
                    runs[holding(part.start)..=holding(part.end - 1)].iter().map(|run| run.stamp).fold(steps, widened)
                }
            }
        })
    }

    /// A page that can be written, with its stamps.
    fn page_mut(&mut self, number: u64) -> &mut Page {
        let stamps = self.pages.get(number).map(|page| &page.stamps);
        if !matches!(stamps, Some(Stamps::Bytes(_))) {
            self.reexpansions += usize::from(matches!(stamps, Some(Stamps::Runs(runs)) if runs.len() > 1));
            self.expanded.push_back(number);
            if self.expanded.len() > MIN_EXPANDED + self.reexpansions
                && let Some(oldest) = self.expanded.pop_front().and_then(|oldest| self.pages.get_mut(oldest))
            {
                Rc::make_mut(oldest).stamps.compress();
            }
        }
        if self.pages.get(number).is_none() {
            self.pages.insert(number, Rc::new(Page::backed_by(self.backing(number))));
        }
        let page = Rc::make_mut(self.pages.get_mut(number).expect("it is there by now"));
        page.stamps.expand();
        page
    }

    fn stamp(page: &mut Page, part: Range<usize>, stamp: Stamp) {
        if let Stamps::Bytes(stamps) = &mut page.stamps {
            stamps[part].fill(stamp);
        }
    }

    /// Writes `N` bytes in the usual case: within a page that has been written lately, over no stamp that `matters`.
    #[inline(always)]
    pub fn try_store<const N: usize>(
        &mut self,
        address: u64,
        value: [u8; N],
        stamp: Stamp,
        matters: impl Fn(Stamp) -> bool,
    ) -> Option<()> {
        let offset = (address % PAGE_BYTES) as usize;
        let page = Rc::get_mut(self.pages.get_mut(address / PAGE_BYTES)?)?;
        let Stamps::Bytes(stamps) = &mut page.stamps else { return None };
        let stamps: &mut [Stamp; N] = stamps[offset..].first_chunk_mut()?;
        // Whatever matters was written as a whole word, so it cannot lie between the two ends.
        if matters(stamps[0]) || matters(stamps[N - 1]) {
            return None;
        }
        *stamps = [stamp; N];
        page.bytes[offset..offset + N].copy_from_slice(&value);
        if let Some(unknown) = &mut page.unknown {
            unknown[offset..offset + N].fill(false);
        }
        Some(())
    }

    /// Writes any number of bytes.
    pub fn store(&mut self, address: u64, mut bytes: &[u8], stamp: Stamp) {
        for (number, part) in parts(span(address, bytes.len())) {
            let Some(these) = bytes.split_off(..part.len()) else { break };
            match these.first_chunk().filter(|_| self.backing(number) != Some(Backing::Shared)) {
                Some(&whole) => self.pages.insert(number, Rc::new(Page::known(whole, stamp))),
                None => {
                    let page = self.page_mut(number);
                    page.bytes[part.clone()].copy_from_slice(these);
                    if let Some(unknown) = &mut page.unknown {
                        unknown[part.clone()].fill(false);
                    }
                    Self::stamp(page, part, stamp);
                }
            }
        }
    }

    /// The numbers of the pages that lie wholly in `range`, as far as they exist.
    fn pages_in(&self, range: &Range<u64>) -> Vec<u64> {
        let numbers = range.start.div_ceil(PAGE_BYTES)..range.end / PAGE_BYTES;
        if numbers.end.saturating_sub(numbers.start) < self.pages.numbers().len() as u64 {
            numbers.filter(|&number| self.pages.get(number).is_some()).collect()
        } else {
            self.pages.numbers().filter(|number| numbers.contains(number)).collect()
        }
    }

    /// The parts of `range` that are less than a page.
    fn ragged_ends(range: &Range<u64>) -> impl Iterator<Item = (u64, Range<usize>)> + use<> {
        let first = parts(range.clone()).next();
        let last = parts(range.start.max(range.end / PAGE_BYTES * PAGE_BYTES)..range.end).next();
        first
            .clone()
            .into_iter()
            .chain(last.filter(|last| Some(last) != first.as_ref()))
            .filter(|(_, part)| part.len() < PAGE)
    }

    /// Makes the whole pages of `range` a new area, or no area.
    pub fn map(&mut self, range: Range<u64>, backing: Option<Backing>) {
        for number in self.pages_in(&range) {
            self.pages.remove(number);
        }
        let Range { start, end } =
            range.start.div_ceil(PAGE_BYTES).saturating_mul(PAGE_BYTES)..range.end / PAGE_BYTES * PAGE_BYTES;
        if start >= end {
            return;
        }
        let overlapping = self.areas.range(..end).rev().take_while(|(_, (old_end, _))| *old_end > start);
        for (old_start, (old_end, old)) in overlapping.map(|(start, area)| (*start, *area)).collect::<Vec<_>>() {
            self.areas.remove(&old_start);
            self.areas.extend((old_start < start).then_some((old_start, (start, old))));
            self.areas.extend((end < old_end).then_some((end, (old_end, old))));
        }
        self.areas.extend(backing.map(|backing| (start, (end, backing))));
    }

    /// Makes the bytes of `range` unknown.
    pub fn forget(&mut self, range: Range<u64>, stamp: Stamp) {
        for (number, part) in Self::ragged_ends(&range) {
            let page = self.page_mut(number);
            page.unknown.get_or_insert_with(|| Box::new([false; PAGE]))[part.clone()].fill(true);
            Self::stamp(page, part, stamp);
        }
        self.map(range, None);
    }

    /// Leaves the bytes of `range` as they are, but as if nothing had written them.
    pub fn unstamp(&mut self, range: Range<u64>) {
        for (number, part) in Self::ragged_ends(&range) {
            Self::stamp(self.page_mut(number), part, Stamp::default());
        }
        for number in self.pages_in(&range) {
            if let Some(page) = self.pages.get_mut(number) {
                Rc::make_mut(page).stamps = Stamps::uniform(Stamp::default());
            }
        }
    }

    /// Moves whole pages, as `mremap` does.
    pub fn relocate(&mut self, from: Range<u64>, to: u64) {
        let (backing, shift) =
            (self.backing(from.start / PAGE_BYTES), (to / PAGE_BYTES).wrapping_sub(from.start / PAGE_BYTES));
        let numbers = self.pages_in(&from).into_iter();
        let moved: Vec<_> =
            numbers.filter_map(|number| Some((number.wrapping_add(shift), self.pages.remove(number)?))).collect();
        self.map(from.clone(), None);
        self.map(to..to.saturating_add(from.end - from.start), backing);
        moved.into_iter().for_each(|(number, page)| self.pages.insert(number, page));
    }

    /// Forgets all but the blocks of a snapshot that `keeps` names by their addresses.
    pub fn retain(&mut self, keeps: impl Fn(Range<u64>) -> bool) {
        let blocks = |number: u64| {
            (0..PAGE).step_by(BLOCK).map(move |at| span(number.wrapping_mul(PAGE_BYTES) + at as u64, BLOCK))
        };
        self.pages.retain(|number| blocks(number).any(&keeps));
        let kept_in_part = self.pages.numbers().flat_map(blocks);
        for block in kept_in_part.filter(|block| !keeps(block.clone())).collect::<Vec<_>>() {
            self.forget(block, Stamp::default());
        }
    }

    /// Takes `bytes` as the truth. Those that were known to be something else get `stamp`.
    pub fn update(&mut self, address: u64, mut bytes: &[u8], stamp: Stamp) {
        for (number, part) in parts(span(address, bytes.len())) {
            let (Some(these), start) = (bytes.split_off(..part.len()), number * PAGE_BYTES + part.start as u64) else {
                break;
            };
            match self.pages.get(number).filter(|page| page.known_bytes(part.clone()) == part.len()) {
                // The last snapshot may have had one block of the page, and that keeps its stamps.
                None if part.len() == PAGE && self.pages.get(number).is_some() => {
                    for (index, block) in these.chunks(BLOCK).enumerate() {
                        self.update(start + (index * BLOCK) as u64, block, stamp);
                    }
                }
                None => self.store(start, these, Stamp::LOADED),
                Some(page) if page.bytes[part.clone()] == *these => {}
                Some(_) => {
                    let page = self.page_mut(number);
                    for (offset, &byte) in part.zip(these) {
                        if std::mem::replace(&mut page.bytes[offset], byte) != byte {
                            Self::stamp(page, offset..offset + 1, stamp);
                        }
                    }
                }
            }
        }
    }
}
