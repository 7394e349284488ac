//! The buffers that jump probes write their hits to, in memory that the program shares with the tracer.
//!
//! Each thread has two. It fills one while the tracer reads the other, and stops for a swap when its own is
//! full, so neither side ever reads what the other is writing. A thread finds its buffer through `gs`:
//!
//! ```text
//! gs:0        (not mapped)
//!     ...
//! gs:FULL     hits end here, but the last may run on into the slack
//! gs:HEADER   cursor, saved registers, a detour's result, change of mask, fxsave area
//! ```
//!
//! The cursor is an offset from `gs`. Its top byte is 0 until the buffer is full, which a probe can test
//! without changing a flag.

use super::TraceError;
use crate::{
    binary::register::Register,
    process::{PAGE, SharedMemory},
    run::header,
};
use nix::sys::resource::{Resource, getrlimit};
use std::{cell::RefCell, collections::BTreeSet, ops::Range, rc::Rc};

const FULL: usize = 1 << 24;
const SLACK: usize = (8 * (2 + header::MAX_SOURCES)).next_multiple_of(64);
const HEADER: u32 = (FULL + SLACK) as u32;
pub const CURSOR: u32 = HEADER;
pub const RESULT: u32 = HEADER + 48;
pub const TRAP_MASK: u32 = HEADER + 56;
pub const FXSAVE: u32 = HEADER + 64;
const TAIL: usize = 4096;
/// No system call gives this.
const NO_RESULT: u64 = 1 << 63;

/// What a thread's calls of `sigprocmask` have done to SIGTRAP since its last stop.
#[derive(Clone, Copy)]
pub enum TrapMask {
    Unchanged,
    Unblocked,
    Blocked,
}

/// Where a probe keeps rax or rcx.
pub fn saved(register: Register) -> u32 {
    HEADER + 8 + 8 * u32::from(register.0)
}

/// A swap costs about as much as 5,000 hits, so a few threads get large buffers; the rest keep memory small.
const LARGE: usize = 2 << 20;
const LARGE_COUNT: usize = 6;
const FIRST: usize = 256 << 10;
const SWAPS_TO_DOUBLE: usize = 12;
const SMALL: usize = 60 << 10;
const SMALL_START: usize = LARGE_COUNT * pair_bytes(LARGE);

/// The size of the shared mapping, unless limits on file size or address space leave no room for a useful one.
pub fn pool_bytes() -> Option<usize> {
    /// Enough for as many threads as the kernel's usual limit on mappings allows. Only touched pages take memory.
    const MAX_BYTES: u64 = 4 << 30;
    const MIN_BYTES: u64 = 32 << 20;
    let limit = |resource| getrlimit(resource).map_or(u64::MAX, |(soft, _)| soft);
    let bytes = MAX_BYTES.min(limit(Resource::RLIMIT_FSIZE)).min(limit(Resource::RLIMIT_AS) / 16);
    (bytes >= MIN_BYTES).then_some((bytes / PAGE * PAGE) as usize)
}

/// The start and the size of a pair of buffers. The large ones run down from [`SMALL_START`] and the small ones up,
/// so the first few of each kind can be mapped as one range.
fn pair(index: usize) -> (usize, usize) {
    match index.checked_sub(LARGE_COUNT) {
        None => (SMALL_START - (index + 1) * pair_bytes(LARGE), LARGE),
        Some(small) => (SMALL_START + small * pair_bytes(SMALL), SMALL),
    }
}

const fn pair_bytes(size: usize) -> usize {
    2 * (size + TAIL)
}

fn pair_count() -> usize {
    LARGE_COUNT + pool_bytes().unwrap_or(0).saturating_sub(SMALL_START) / pair_bytes(SMALL)
}

/// The part of the pool that a program is given at first, under this limit on its address space.
pub fn affordable(limit: Option<u64>) -> Range<usize> {
    /// Large buffers may take one part in so many of the limit.
    const SHARE: usize = 200;
    let Some(limit) = limit else { return 0..pool_bytes().unwrap_or(0) };
    let large = LARGE_COUNT.min(limit as usize / SHARE / pair_bytes(LARGE));
    SMALL_START - large * pair_bytes(LARGE)..SMALL_START + pair_bytes(SMALL)
}

/// The shared memory of one program and its forks.
pub struct Pool {
    memory: SharedMemory,
    /// Where the program has its first byte, or would.
    pub address: u64,
    /// The index of each free pair of buffers.
    free: RefCell<BTreeSet<usize>>,
}

/// A thread's pair of buffers. Its hits are read only while the thread is stopped, or after a swap.
pub struct Buffer {
    pool: Rc<Pool>,
    index: usize,
    start: usize,
    size: usize,
    /// How often they have changed places.
    swaps: usize,
}

impl Pool {
    pub fn new(memory: SharedMemory, address: u64) -> Rc<Self> {
        Rc::new(Self { memory, address, free: RefCell::new((0..pair_count()).collect()) })
    }

    /// The best free pair that does not start below `lowest`.
    pub fn take(self: &Rc<Self>, lowest: usize) -> Result<Buffer, TraceError> {
        let index = self.free.borrow().iter().copied().find(|&index| pair(index).0 >= lowest);
        let index = index.ok_or_else(|| TraceError::TooManyThreads(pair_count()))?;
        self.free.borrow_mut().remove(&index);
        let (start, size) = pair(index);
        let buffer = Buffer { pool: self.clone(), index, start, size, swaps: 0 };
        buffer.rewind();
        Ok(buffer)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.pool.free.borrow_mut().insert(self.index);
    }
}

impl Buffer {
    /// Its part of the pool.
    pub fn extent(&self) -> Range<usize> {
        self.start..self.start + pair_bytes(self.size)
    }

    /// Where `gs:from_gs` was in the pool after so many swaps.
    fn offset_of(&self, swaps: usize, from_gs: usize) -> usize {
        self.start + swaps % 2 * (self.size + TAIL) + self.size + from_gs - FULL
    }

    /// Where the hits start. A run must be long before it is worth the page faults of a large buffer.
    fn first_cursor(&self, swaps: usize) -> usize {
        FULL - self.size.min(FIRST << (swaps / SWAPS_TO_DOUBLE).min(8))
    }

    /// What the thread's `gs_base` must be.
    pub fn gs_base(&self) -> u64 {
        self.pool.address + self.offset_of(self.swaps, FULL) as u64 - FULL as u64
    }

    pub fn get(&self, field: u32) -> u64 {
        self.pool.memory.get(self.offset_of(self.swaps, field as usize))
    }

    fn set(&self, field: u32, value: u64) {
        self.pool.memory.set(self.offset_of(self.swaps, field as usize), value);
    }

    fn rewind(&self) {
        self.set(CURSOR, self.first_cursor(self.swaps) as u64);
        self.set(TRAP_MASK, TrapMask::Unchanged as u64);
    }

    /// Whether a stopped thread now blocks SIGTRAP, if it has said so since this was last asked.
    pub fn take_trap_mask(&self) -> Option<bool> {
        let noted = self.get(TRAP_MASK);
        self.set(TRAP_MASK, TrapMask::Unchanged as u64);
        (noted != TrapMask::Unchanged as u64).then_some(noted == TrapMask::Blocked as u64)
    }

    /// Readies it for the result of a call that its thread is about to make in a detour.
    pub fn await_result(&self) {
        self.set(RESULT, NO_RESULT);
    }

    /// That result, once it has come. The thread may be running.
    pub fn result(&self) -> Option<u64> {
        Some(self.get(RESULT)).filter(|&result| result != NO_RESULT)
    }

    fn read(&self, swaps: usize, read: impl FnOnce(&[u64])) {
        let (first, cursor) = (self.first_cursor(swaps), self.pool.memory.get(self.offset_of(swaps, CURSOR as usize)));
        let hits = self.offset_of(swaps, first)..self.offset_of(swaps, (cursor as usize).clamp(first, FULL + SLACK));
        if !hits.is_empty() {
            self.pool.memory.read(hits, read);
        }
    }

    /// The first words after the header of the entry that a stopped thread has not committed yet.
    pub fn uncommitted(&self, count: usize) -> Vec<u64> {
        let cursor = (self.get(CURSOR) as usize).clamp(self.first_cursor(self.swaps), FULL);
        let start = self.offset_of(self.swaps, cursor + 8);
        self.pool.memory.read(start..start + 8 * count, <[u64]>::to_vec)
    }

    /// Hands over the hits of a stopped thread, and empties its buffer.
    pub fn drain(&self, read: impl FnOnce(&[u64])) {
        self.read(self.swaps, read);
        self.rewind();
    }

    /// Gives the thread its empty buffer. Its `gs_base` must then be set.
    pub fn swap(&mut self) {
        self.swaps += 1;
        self.rewind();
    }

    /// Hands over the hits from before the last swap.
    pub fn drain_swapped(&self, read: impl FnOnce(&[u64])) {
        self.read(self.swaps - 1, read);
    }
}
