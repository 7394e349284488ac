//! What has grown since an earlier run.

use crate::analysis::depth::{Depth, ThreadUse};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use std::cmp::Reverse;

/// As much of an earlier `depth --format json` as is compared.
#[derive(Deserialize)]
pub struct Baseline {
    threads: Vec<OldThread>,
    functions: Vec<OldFunction>,
}

#[derive(Deserialize)]
struct OldThread {
    name: Option<String>,
    executable: Option<String>,
    started_at: Option<String>,
    exact_bytes: u64,
}

#[derive(Deserialize)]
struct OldFunction {
    name: String,
    frame_bytes: u64,
    most_alive: u64,
}

/// How much a thread's peak may grow.
#[derive(Clone, Copy)]
pub enum MaxGrowth {
    /// Of its old peak.
    Percent(f64),
    /// Whatever that was.
    Bytes(u64),
}

/// How a run differs from its baseline.
pub struct Growth<'a> {
    /// The deepest thread of each kind, the one that grew most first.
    pub threads: Vec<ThreadGrowth<'a>>,
    /// The functions that hold more stack than they did, by how much more.
    pub frames: Vec<FrameGrowth<'a>>,
}

/// The threads of one executable that have the same name and first function.
pub struct ThreadGrowth<'a> {
    /// The deepest of them.
    pub thread: &'a ThreadUse,
    /// Their [`ThreadUse::exact_bytes`] in the baseline, if it has any like them.
    pub before: Option<u64>,
    /// They have grown by more than is allowed.
    pub is_excessive: bool,
}

/// One function.
pub struct FrameGrowth<'a> {
    /// Its name.
    pub function: &'a str,
    /// None if it was not called.
    pub before: Option<Frames>,
    /// What it takes now.
    pub after: Frames,
}

/// The frames of a function.
#[derive(Clone, Copy, Default)]
pub struct Frames {
    /// The largest.
    pub bytes: u64,
    /// The most that were alive at once.
    pub alive: u64,
}

impl Frames {
    fn total(self) -> u64 {
        self.bytes.saturating_mul(self.alive)
    }

    /// Static functions may share a name.
    fn widen(&mut self, bytes: u64, alive: u64) {
        *self = Self { bytes: self.bytes.max(bytes), alive: self.alive.max(alive) };
    }
}

impl FrameGrowth<'_> {
    /// How many more bytes its frames hold together.
    pub fn added(&self) -> u64 {
        self.after.total().saturating_sub(self.before.unwrap_or_default().total())
    }
}

impl ThreadGrowth<'_> {
    /// How much higher its peak is.
    pub fn added(&self) -> u64 {
        self.thread.exact_bytes().saturating_sub(self.before.unwrap_or(0))
    }
}

/// A thread's first function, its name and its executable's.
type Key<'a> = [Option<&'a str>; 3];

/// A key, and then others that match more threads. A build may rename an executable, and a name may hold a counter.
fn loosened([root, name, program]: Key<'_>) -> [(usize, Key<'_>); 4] {
    [(0, [root, name, program]), (1, [root, name, None]), (2, [root, None, program]), (3, [root, None, None])]
}

impl<'a> Growth<'a> {
    /// Of `depth` since `baseline`.
    pub fn of(depth: &'a Depth, baseline: &Baseline, limit: Option<MaxGrowth>) -> Self {
        Self { threads: threads(depth, baseline, limit), frames: frames(depth, baseline) }
    }

    /// Whether any thread could be compared.
    pub fn is_comparable(&self) -> bool {
        self.threads.iter().any(|thread| thread.before.is_some())
    }
}

fn threads<'a>(depth: &'a Depth, baseline: &Baseline, limit: Option<MaxGrowth>) -> Vec<ThreadGrowth<'a>> {
    let mut old_peaks: FxHashMap<_, u64> = FxHashMap::default();
    for old in &baseline.threads {
        let program = old.executable.as_deref().and_then(|path| path.rsplit('/').next());
        for key in loosened([old.started_at.as_deref(), old.name.as_deref(), program]) {
            let peak = old_peaks.entry(key).or_default();
            *peak = old.exact_bytes.max(*peak);
        }
    }
    let mut deepest: IndexMap<Key<'_>, &ThreadUse> = IndexMap::new();
    for thread in &depth.threads {
        let known = deepest.entry([thread.path.root(), thread.name.as_deref(), thread.program()]).or_insert(thread);
        if thread.exact_bytes() > known.exact_bytes() {
            *known = thread;
        }
    }
    let compare = |(key, thread): (Key<'_>, &'a ThreadUse)| {
        let before = loosened(key).iter().find_map(|key| old_peaks.get(key).copied());
        let is_excessive = before.zip(limit).is_some_and(|(before, limit)| {
            let added = thread.exact_bytes().saturating_sub(before);
            match limit {
                MaxGrowth::Percent(percent) => 100.0 * added as f64 > percent * before as f64,
                MaxGrowth::Bytes(bytes) => added > bytes,
            }
        });
        ThreadGrowth { thread, before, is_excessive }
    };
    let mut threads: Vec<_> = deepest.into_iter().map(compare).collect();
    threads.sort_by_key(|thread| (!thread.is_excessive, Reverse(thread.added())));
    threads
}

fn frames<'a>(depth: &'a Depth, baseline: &Baseline) -> Vec<FrameGrowth<'a>> {
    let mut before: FxHashMap<&str, Frames> = FxHashMap::default();
    baseline.functions.iter().for_each(|it| before.entry(&it.name).or_default().widen(it.frame_bytes, it.most_alive));
    let mut after: IndexMap<&str, Frames> = IndexMap::new();
    depth.functions.iter().for_each(|it| after.entry(&it.name).or_default().widen(it.frame_bytes, it.max_alive));
    let all = after.into_iter().map(|(function, after)| FrameGrowth {
        function,
        before: before.get(function).copied(),
        after,
    });
    let mut grown: Vec<_> = all.filter(|frame| frame.added() > 0).collect();
    grown.sort_by_key(|frame| Reverse(frame.added()));
    grown
}
