//! The pages under a stack: which are guards, and how far down a thread has written.

use super::{PAGE, ProcessMemory};
use crate::unwind::Memory;
use nix::unistd::Pid;
use std::{collections::BTreeMap, fs, ops::Range, os::unix::fs::FileExt};

// Bits of an entry in `/proc/PID/pagemap`.
const PRESENT: u64 = 1 << 63;
const SWAPPED: u64 = 1 << 62;
const GUARD: u64 = 1 << 58;
const EXCLUSIVE: u64 = 1 << 56;

/// The largest page that the kernel gives a stack unasked.
const HUGE_PAGE: u64 = 2 << 20;

/// The pages in `range` whose entry has one of `flags`, lowest first: each one's address and its entry.
fn pages_with(flags: u64, memory: &ProcessMemory, range: &Range<u64>) -> Option<Vec<(u64, u64)>> {
    let numbers = range.start / PAGE..range.end.div_ceil(PAGE);
    let mut entries = vec![0; 8 * numbers.end.checked_sub(numbers.start)? as usize];
    memory.pagemap()?.read_exact_at(&mut entries, 8 * numbers.start).ok()?;
    let entries = entries.as_chunks().0.iter().map(|entry| u64::from_le_bytes(*entry));
    Some(numbers.map(|number| number * PAGE).zip(entries).filter(|(_, entry)| entry & flags != 0).collect())
}

/// The parts of some anonymous memory that may hold anything but zeros.
pub fn touched(memory: &ProcessMemory, range: &Range<u64>) -> Vec<Range<u64>> {
    let Some(pages) = pages_with(PRESENT | SWAPPED, memory, range) else { return vec![range.clone()] };
    let runs = pages.chunk_by(|(page, _), (next, _)| page + PAGE == *next);
    runs.map(|run| run[0].0..run[0].0 + PAGE * run.len() as u64).collect()
}

/// The part of `stack` above its highest guard page.
///
/// glibc 2.42 and later make guards with `MADV_GUARD_INSTALL`. The map of the process does not show those, and
/// may show the stacks of all threads as one area.
pub fn above_guard(memory: &ProcessMemory, stack: Range<u64>) -> Range<u64> {
    let highest_guard = |end: u64| {
        // Before Linux 6.15 a guard looks swapped out, and only a read tells them apart.
        let pages = pages_with(SWAPPED | GUARD, memory, &(end.saturating_sub(HUGE_PAGE).max(stack.start)..end))?;
        pages.into_iter().map(|(page, _)| page).rfind(|&page| memory.word(page).is_none())
    };
    let mut ends = (0..stack.end.saturating_sub(stack.start)).step_by(HUGE_PAGE as usize).map(|done| stack.end - done);
    ends.find_map(highest_guard).map_or(stack.start, |guard| stack.end.min(guard + PAGE))..stack.end
}

/// What a stack held when its thread began: libc reuses stacks, a fork copies them, and a program may fill them.
#[derive(Default)]
pub struct InitialStack {
    /// By address, each page that was in memory. One of zeros is kept as no bytes.
    pages: BTreeMap<u64, Vec<u8>>,
}

/// How far down a stack has been written.
pub struct Written {
    /// The lowest byte that its thread has changed, or the start of a page that it has filled with zeros.
    pub lowest: u64,
    /// A lower byte that was not zero before the thread began. The thread may have written the same there again.
    pub stale: Option<u64>,
}

impl InitialStack {
    /// Copies `stack`, which is all mapped, from the page of `rsp` down.
    pub fn read(memory: &ProcessMemory, stack: &Range<u64>, rsp: u64) -> Self {
        let used = stack.start..rsp.min(stack.end);
        let pages = pages_with(PRESENT | SWAPPED, memory, &used).unwrap_or_default().into_iter().map(|(page, _)| {
            let bytes = bytes_in(memory, page, stack);
            (page, if is_zero(&bytes) { Vec::new() } else { bytes })
        });
        Self { pages: pages.collect() }
    }

    /// Compares `stack`, of the process `pid`, with what it was. It is mapped from `mapped_start` up. None if its
    /// pages cannot be examined.
    pub fn written_since(
        &self,
        pid: Pid,
        memory: &ProcessMemory,
        stack: &Range<u64>,
        mapped_start: u64,
    ) -> Option<Written> {
        let pages = pages_with(PRESENT | SWAPPED, memory, &(mapped_start..stack.end)).filter(|it| !it.is_empty())?;
        let (mut lowest, mut stale, mut cleared) = (stack.end, None, Vec::new());
        for (page, entry) in pages {
            let (start, now, before) = (page.max(stack.start), bytes_in(memory, page, stack), self.pages.get(&page));
            let old_bytes = before.map_or(&[][..], Vec::as_slice);
            stale = stale.or_else(|| first_difference(old_bytes, &[]).map(|offset| start + offset));
            if let Some(offset) = first_difference(&now, old_bytes) {
                lowest = start + offset;
                break;
            }
            // Reading alone, as a snapshot does, maps the zero page, which is never a process's own.
            let is_own = entry & (EXCLUSIVE | SWAPPED) != 0 && !now.is_empty();
            cleared.extend((is_own && before.is_none()).then_some(page));
        }
        let lowest = lowest_cleared(pid, &cleared, stack).unwrap_or(lowest);
        Some(Written { lowest, stale: stale.filter(|&stale| stale < lowest) })
    }
}

/// The bytes of `page`, from the start of `stack` if that lies inside it.
fn bytes_in(memory: &ProcessMemory, page: u64, stack: &Range<u64>) -> Vec<u8> {
    let start = page.max(stack.start);
    memory.bytes(start, (page + PAGE - start) as usize)
}

fn is_zero(bytes: &[u8]) -> bool {
    *bytes == [0; PAGE as usize][..bytes.len()]
}

/// The first offset at which `bytes` differ from `others`, which go on as zeros.
fn first_difference(bytes: &[u8], others: &[u8]) -> Option<u64> {
    /// Whole lines compare much faster than their bytes.
    const LINE: usize = 256;
    let mut padded = others.to_vec();
    padded.resize(bytes.len(), 0);
    let start = LINE * bytes.chunks(LINE).zip(padded.chunks(LINE)).position(|(line, other)| line != other)?;
    (start..).find(|&offset| bytes[offset] != padded[offset]).map(|offset| offset as u64)
}

/// The lowest address that must have been written, given the `pages` of zeros that `stack` has gained.
///
/// A write of zeros leaves no other trace. But the kernel also brings in pages that nothing has touched.
fn lowest_cleared(pid: Pid, pages: &[u64], stack: &Range<u64>) -> Option<u64> {
    let &lowest = pages.first().filter(|&&lowest| lowest > stack.start)?;
    let smaps = fs::read(format!("/proc/{pid}/smaps")).ok()?;
    match Paging::at(&String::from_utf8_lossy(&smaps), lowest)? {
        Paging::Small => Some(lowest),
        Paging::Locked => None,
        Paging::MaybeHuge => top_of_huge_page(pages),
    }
}

/// If the lowest of `pages` came as part of a huge page of any size, the write may have been as high as this.
/// None if it may have been above all of them.
fn top_of_huge_page(pages: &[u64]) -> Option<u64> {
    let lowest = *pages.first()?;
    let is_filled = |size: u64| pages.get((size / PAGE) as usize - 1) == Some(&(lowest + size - PAGE));
    let largest = HUGE_PAGE.min(1 << lowest.trailing_zeros());
    let has_gap = !is_filled(PAGE * pages.len() as u64);
    let size = std::iter::successors(Some(largest), |size| Some(size / 2).filter(|_| has_gap))
        .take_while(|&size| size >= PAGE)
        .find(|&size| is_filled(size))?;
    Some(lowest + size - PAGE)
}

/// How the pages of an area come into memory.
#[derive(Debug, PartialEq)]
enum Paging {
    /// One at a time, as they are touched.
    Small,
    /// Perhaps in aligned blocks.
    MaybeHuge,
    /// All at once.
    Locked,
}

impl Paging {
    /// That of the area at `address`, from the text of `/proc/PID/smaps`.
    fn at(smaps: &str, address: u64) -> Option<Self> {
        let holds_address = |line: &str| {
            let (start, end) = line.split_once(' ')?.0.split_once('-')?;
            Some((u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?).contains(&address))
        };
        let area = smaps.lines().skip_while(|line| holds_address(line) != Some(true));
        let field = |name| area.clone().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let flags = field("VmFlags:")?;
        let has = |flag| flags.split(' ').any(|other| other == flag);
        Some(match field("THPeligible:") {
            _ if has("lo") => Self::Locked,
            Some("0") if !has("ht") => Self::Small,
            _ => Self::MaybeHuge,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{HUGE_PAGE, PAGE, Paging, top_of_huge_page};

    fn pages(start: u64, count: u64) -> Vec<u64> {
        (0..count).map(|index| start + index * PAGE).collect()
    }

    #[test]
    fn zeros_count_only_as_far_as_no_huge_page_explains_them() {
        let base = 7 * HUGE_PAGE;
        assert_eq!(top_of_huge_page(&pages(base, 500)), None);
        assert_eq!(top_of_huge_page(&pages(base, 600)), Some(base + HUGE_PAGE - PAGE));
        // A huge page of 64 KiB.
        assert_eq!(top_of_huge_page(&pages(base + 16 * PAGE, 15)), None);
        assert_eq!(top_of_huge_page(&pages(base + 16 * PAGE, 25)), Some(base + 31 * PAGE));
        // No huge page starts at an odd page, or has a gap.
        assert_eq!(top_of_huge_page(&pages(base + PAGE, 25)), Some(base + PAGE));
        assert_eq!(top_of_huge_page(&[base, base + 9 * PAGE]), Some(base));
    }

    #[test]
    fn each_area_has_its_own_paging() {
        let smaps = "1000-3000 rw-p 0 00:00 0\nTHPeligible:    1\nVmFlags: rd wr hg\n\
                     3000-5000 rw-p 0 00:00 0 [stack]\nTHPeligible:    0\nVmFlags: rd wr gd\n\
                     5000-6000 rw-p 0 00:00 0\nTHPeligible:    0\nVmFlags: rd wr lo\n";
        let found = [0x2000, 0x3000, 0x5000, 0x6000].map(|address| Paging::at(smaps, address));
        assert_eq!(found, [Some(Paging::MaybeHuge), Some(Paging::Small), Some(Paging::Locked), None]);
    }
}
