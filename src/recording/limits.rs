//! What a recording may ask of its reader. A few bytes can stand for any amount of work, and checksums do not
//! tell a forged file from a real one.

use super::{
    Recording, RecordingError,
    log_cost::{Cost, RunShape, Shapes},
};
use crate::run::{Observer, Op, Probe, Record, Replay, Role, Sink, header};
use serde::Deserialize;
use std::{fs::File, os::unix::fs::FileExt};

/// A recording gets each of these amounts once for every so many of its bytes.
const SHARE_BYTES: u64 = 8 << 20;
const MAX_UNPACKED_BYTES: u64 = 8 << 30;
const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_ITEM_BYTES: u64 = 256 << 20;
const MAX_ITEMS: u64 = 20_000_000;
const MAX_HIT_WORDS: u64 = 16_000_000_000;
const MAX_THREADS: u64 = 200_000;
/// More than a stack of 256 MiB can hold.
const MAX_LIVE_CALLS: u64 = 20_000_000;
const MAX_LIVE_WORDS: u64 = 60_000_000;
/// Several times what the default `--max-steps` allows.
const MAX_OPERATIONS: u64 = 16_000_000_000;
/// What the replay of a write log, and the analysis of it, may add to the process's resident memory. `show` of an
/// overflow of 256 MiB takes two thirds of it.
const MAX_LOG_MEMORY_BYTES: u64 = 1536 << 20;
/// Holding a file costs something even if it is empty.
const MIN_FILE_BYTES: u64 = 4096;

/// These do not grow with the recording.
const MAX_LOADED_FILES: u64 = 10_000;
const MAX_LIVE_STACKS: u64 = 250_000;
/// An operation that takes one byte in an item takes dozens when it is decoded.
const MAX_ITEM_OPERATIONS: u64 = 1 << 20;
/// Memory is measured again after so many operations, and no run of code has more.
const MAX_RUN_OPERATIONS: u64 = 1 << 15;

/// The start of an `Item`, which tells its cost without decoding the rest.
#[derive(Deserialize)]
pub enum ItemHead {
    About,
    File,
    Record(RecordHead),
    Hits { _thread: u32, words: u32 },
    End,
}

/// The start of a [`Record`]. The variants are in its order, since their tags are their positions.
#[derive(Deserialize)]
pub enum RecordHead {
    Thread,
    Exec,
    Modules {
        _process: u32,
        count: u64,
    },
    Probes {
        _process: u32,
        count: u64,
    },
    Snapshot,
    Registers,
    Signal,
    SignalReturn,
    Output,
    AwaitsInput,
    ThreadEnd,
    Exit,
    Written,
    Bounds,
    LogBegins,
    LogEnds,
    SharesMemory,
    Memory,
    Fragment {
        _thread: u32,
        count: u64,
    },
    #[serde(other)]
    Other,
}

fn shares(recording: &Recording) -> u64 {
    recording.stored_bytes().div_ceil(SHARE_BYTES)
}

fn at_most(amount: u64, limit: u64, what: &'static str) -> Result<(), RecordingError> {
    if amount <= limit { Ok(()) } else { Err(RecordingError::OverLimit { limit, what }) }
}

/// At least as many as the operations in a list of encoded probes, found without decoding much at once.
fn operations_in(mut probes: &[u8]) -> u64 {
    const MAX_BYTES: usize = MAX_ITEM_OPERATIONS as usize;
    let mut operations = 0;
    while probes.len() > MAX_BYTES / 16 {
        let window = &probes[..probes.len().min(MAX_BYTES)];
        let Ok((Probe { role, .. }, unread)) = postcard::take_from_bytes(window) else { break };
        operations += if let Role::Run(ops) = role { ops.len() } else { 0 };
        probes = &probes[window.len() - unread.len()..];
    }
    // Each takes a byte at least.
    (operations + probes.len()) as u64
}

/// Adds up a recording's items before any is played.
#[derive(Default)]
pub struct Tally {
    shares: u64,
    bytes: u64,
    file_bytes: u64,
    items: u64,
    words: u64,
    threads: u64,
    probes: u64,
}

impl Tally {
    /// An empty tally, with the limits of `recording`.
    pub fn new(recording: &Recording) -> Self {
        Self { shares: shares(recording), ..Self::default() }
    }

    /// The length of the longest item that may be gathered.
    pub fn max_item_bytes(&self) -> u64 {
        self.shares * MAX_ITEM_BYTES
    }

    /// Counts an item of `length` bytes, which has `rest` after its `head`.
    pub fn add(&mut self, head: ItemHead, rest: &[u8], length: u64) -> Result<(), RecordingError> {
        self.items += 1;
        self.bytes += length;
        match head {
            ItemHead::File => self.file_bytes += MIN_FILE_BYTES.max(length),
            ItemHead::Hits { words, .. } => self.words += u64::from(words),
            ItemHead::Record(RecordHead::Thread) => self.threads += 1,
            ItemHead::Record(RecordHead::Modules { count, .. }) => {
                at_most(count, MAX_LOADED_FILES, "files loaded at once")?
            }
            ItemHead::Record(RecordHead::Probes { count, .. }) => {
                self.probes = self.probes.saturating_add(count);
                at_most(operations_in(rest), MAX_ITEM_OPERATIONS, "operations in one item")?;
            }
            ItemHead::Record(RecordHead::Fragment { count, .. }) => {
                at_most(count, MAX_ITEM_OPERATIONS, "operations in one item")?
            }
            _ => {}
        }
        at_most(self.bytes >> 20, (self.shares * MAX_UNPACKED_BYTES) >> 20, "MiB when unpacked")?;
        at_most(self.file_bytes >> 20, (self.shares * MAX_FILE_BYTES) >> 20, "MiB of embedded files")?;
        at_most(self.items, self.shares * MAX_ITEMS, "items")?;
        at_most(self.words, self.shares * MAX_HIT_WORDS, "words of calls and returns")?;
        at_most(self.threads, self.shares * MAX_THREADS, "threads")?;
        at_most(self.probes, header::MAX_PROBES.into(), "probes")
    }
}

/// A replay that is done once it passes one of the limits that only playing can test.
pub struct LimitedReplay<'r, 'o, O> {
    replay: &'r mut Replay<'o, O>,
    shares: u64,
    next_count: u64,
    shapes: Shapes,
    operations: u64,
    /// It starts with the write log.
    memory: Option<MemoryGrowth>,
    /// The limit that was passed, if one was.
    pub verdict: Result<(), RecordingError>,
}

impl<'r, 'o, O: Observer> LimitedReplay<'r, 'o, O> {
    /// Watches the `replay` of `recording`.
    pub fn new(replay: &'r mut Replay<'o, O>, recording: &Recording) -> Self {
        Self {
            replay,
            shares: shares(recording),
            next_count: 0,
            shapes: Shapes::default(),
            operations: 0,
            memory: None,
            verdict: Ok(()),
        }
    }

    fn count_live_calls(&mut self) -> Result<(), RecordingError> {
        /// Counting visits every stack, so it is done only after so many new calls.
        const INTERVAL: u64 = 1 << 16;
        if self.replay.activations() < self.next_count {
            return Ok(());
        }
        self.next_count = self.replay.activations() + INTERVAL;
        let [stacks, calls, words] = self.replay.live().map(|count| count as u64);
        at_most(stacks, MAX_LIVE_STACKS, "stacks live at once")?;
        at_most(calls, self.shares * MAX_LIVE_CALLS, "calls live at once")?;
        at_most(words, self.shares * MAX_LIVE_WORDS, "words of arguments in live calls")
    }

    /// Allows for a part of the write log that is about to be replayed.
    fn spend(&mut self, cost: Cost) -> Result<(), RecordingError> {
        // Shadow memory shares and compresses its pages, so its size is measured, not counted.
        let used = self.memory.get_or_insert_with(MemoryGrowth::start).bytes();
        let limit = self.shares * MAX_LOG_MEMORY_BYTES;
        at_most(used.saturating_add(cost.bytes) >> 20, limit >> 20, "MiB of memory for its write log")?;
        self.operations = self.operations.saturating_add(cost.operations);
        at_most(self.operations, self.shares * MAX_OPERATIONS, "operations in its write log")
    }

    fn try_record(&mut self, record: Record) -> Result<(), RecordingError> {
        let check_length = |ops: &[Op]| at_most(ops.len() as u64, MAX_RUN_OPERATIONS, "operations in one run of code");
        match &record {
            Record::Probes { probes, .. } => {
                for probe in probes {
                    if let Role::Run(ops) = &probe.role {
                        check_length(ops)?;
                        self.memory.get_or_insert_with(MemoryGrowth::start);
                    }
                }
                self.shapes.add(probes);
            }
            Record::Fragment { ops, words, .. } => {
                check_length(ops)?;
                self.spend(RunShape::of(ops).cost(words))?;
            }
            Record::LogBegins { .. } => self.spend(Cost::default())?,
            _ => {}
        }
        if self.memory.is_some() {
            self.spend(Cost::default())?;
        }
        self.replay.record(record);
        self.count_live_calls()
    }

    fn try_hits(&mut self, thread: u32, mut words: &[u64]) -> Result<(), RecordingError> {
        if self.memory.is_none() {
            self.replay.hits(thread, words);
            return self.count_live_calls();
        }
        while !words.is_empty() {
            let (part, cost) = self.shapes.split_off(&mut words, MAX_RUN_OPERATIONS);
            self.spend(cost)?;
            self.replay.hits(thread, part);
        }
        self.count_live_calls()
    }
}

/// Measures how much this process's resident memory has grown.
struct MemoryGrowth {
    statm: Option<File>,
    bytes_at_start: u64,
}

impl MemoryGrowth {
    fn start() -> Self {
        let unstarted = Self { statm: File::open("/proc/self/statm").ok(), bytes_at_start: 0 };
        Self { bytes_at_start: unstarted.bytes(), ..unstarted }
    }

    fn bytes(&self) -> u64 {
        const PAGE_BYTES: u64 = 4096;
        let resident_pages = || {
            let mut text = [0; 64];
            let length = self.statm.as_ref()?.read_at(&mut text, 0).ok()?;
            str::from_utf8(&text[..length]).ok()?.split(' ').nth(1)?.parse::<u64>().ok()
        };
        (resident_pages().unwrap_or(0) * PAGE_BYTES).saturating_sub(self.bytes_at_start)
    }
}

impl<O: Observer> Sink for LimitedReplay<'_, '_, O> {
    fn record(&mut self, record: Record) {
        if self.verdict.is_ok() {
            self.verdict = self.try_record(record);
        }
    }

    fn hits(&mut self, thread: u32, words: &[u64]) {
        if self.verdict.is_ok() {
            self.verdict = self.try_hits(thread, words);
        }
    }

    fn is_done(&self) -> bool {
        self.replay.is_done() || self.verdict.is_err()
    }
}
