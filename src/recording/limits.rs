//! What a recording may ask of its reader. A few bytes can stand for any amount of work, and checksums do not
//! tell a forged file from a real one.

use super::{Recording, RecordingError};
use crate::run::{Observer, Record, Replay, Sink, header};
use serde::Deserialize;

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
/// Holding a file costs something even if it is empty.
const MIN_FILE_BYTES: u64 = 4096;

/// These do not grow with the recording.
const MAX_LOADED_FILES: u64 = 10_000;
const MAX_LIVE_STACKS: u64 = 250_000;

/// The start of an `Item`, which tells its cost without decoding the rest.
#[derive(Deserialize)]
pub enum ItemHead {
    About,
    File,
    Record(RecordHead),
    Hits { _thread: u32, words: u32 },
    End,
}

/// The start of a [`Record`].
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
    #[serde(other)]
    Other,
}

fn shares(recording: &Recording) -> u64 {
    recording.stored_bytes().div_ceil(SHARE_BYTES)
}

fn at_most(amount: u64, limit: u64, what: &'static str) -> Result<(), RecordingError> {
    if amount <= limit { Ok(()) } else { Err(RecordingError::OverLimit { limit, what }) }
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

    /// Counts an item of `length` bytes.
    pub fn add(&mut self, head: ItemHead, length: u64) -> Result<(), RecordingError> {
        self.items += 1;
        self.bytes += length;
        match head {
            ItemHead::File => self.file_bytes += MIN_FILE_BYTES.max(length),
            ItemHead::Hits { words, .. } => self.words += u64::from(words),
            ItemHead::Record(RecordHead::Thread) => self.threads += 1,
            ItemHead::Record(RecordHead::Modules { count, .. }) => {
                at_most(count, MAX_LOADED_FILES, "files loaded at once")?
            }
            ItemHead::Record(RecordHead::Probes { count, .. }) => self.probes = self.probes.saturating_add(count),
            _ => {}
        }
        at_most(self.bytes >> 20, (self.shares * MAX_UNPACKED_BYTES) >> 20, "MiB when unpacked")?;
        at_most(self.file_bytes >> 20, (self.shares * MAX_FILE_BYTES) >> 20, "MiB of embedded files")?;
        at_most(self.items, self.shares * MAX_ITEMS, "items")?;
        at_most(self.words, self.shares * MAX_HIT_WORDS, "words of calls and returns")?;
        at_most(self.threads, self.shares * MAX_THREADS, "threads")?;
        at_most(self.probes, header::MOST_PROBES.into(), "probes")
    }
}

/// A replay that is done once too many calls are live, which only playing can tell.
pub struct LimitedReplay<'r, 'o, O: ?Sized> {
    replay: &'r mut Replay<'o, O>,
    shares: u64,
    next_count: u64,
    /// The limit that was passed, if one was.
    pub verdict: Result<(), RecordingError>,
}

impl<'r, 'o, O: Observer + ?Sized> LimitedReplay<'r, 'o, O> {
    /// Watches the `replay` of `recording`.
    pub fn new(replay: &'r mut Replay<'o, O>, recording: &Recording) -> Self {
        Self { replay, shares: shares(recording), next_count: 0, verdict: Ok(()) }
    }

    fn count(&mut self) {
        /// Counting visits every stack, so it is done only after so many new calls.
        const INTERVAL: u64 = 1 << 16;
        if self.replay.activations() >= self.next_count {
            self.next_count = self.replay.activations() + INTERVAL;
            let [stacks, calls, words] = self.replay.live().map(|count| count as u64);
            self.verdict = at_most(stacks, MAX_LIVE_STACKS, "stacks live at once")
                .and(at_most(calls, self.shares * MAX_LIVE_CALLS, "calls live at once"))
                .and(at_most(words, self.shares * MAX_LIVE_WORDS, "words of arguments in live calls"));
        }
    }
}

impl<O: Observer + ?Sized> Sink for LimitedReplay<'_, '_, O> {
    fn record(&mut self, record: Record) {
        self.replay.record(record);
        self.count();
    }

    fn hits(&mut self, thread: u32, words: &[u64]) {
        self.replay.hits(thread, words);
        self.count();
    }

    fn is_done(&self) -> bool {
        self.replay.is_done() || self.verdict.is_err()
    }
}
