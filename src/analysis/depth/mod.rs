//! How much stack each thread used, who used it, and why it overflowed.
//!
//! `observer` measures a run and `frozen` a stopped process. Both make a `path` of frames, which `folded_path` shortens
//! with the cycles that `fold` finds. `costs` looks inside the frames, and `fault` tells overflows from other crashes.

mod costs;
mod fault;
mod fold;
mod folded_path;
mod frozen;
mod meter;
mod observer;
mod path;

pub use crate::process::PAGE;
pub use costs::{Cost, Hoisting, Local};
pub use fault::{Fault, ran_off};
pub use folded_path::{FoldedPath, Part, PathFrame, Recursion};
pub use observer::DepthObserver;
pub use path::FrameClass;

use crate::process::UNLIMITED;
use std::ops::Range;

/// The stack use of a program.
pub struct Depth {
    /// In the order of their numbers.
    pub threads: Vec<ThreadUse>,
    /// Those that were called, the one that can hold the most stack first.
    pub functions: Vec<FunctionUse>,
    /// It is of one moment, so a peak is only what was in use then.
    pub frozen: bool,
}

/// The stack use of one thread.
pub struct ThreadUse {
    /// The thread's number.
    pub thread: u32,
    /// Its process's number.
    pub process: u32,
    /// What it was last named, unless it kept the program's name.
    pub name: Option<String>,
    /// The file that its process ran. Older recordings and stopped processes do not say.
    pub executable: Option<String>,
    /// What the kernel put at the top of its stack, if that is known: the environment and the arguments.
    pub environment_bytes: Option<u64>,
    /// From the top of the stack to the lowest byte that it was seen to change.
    pub written_bytes: Option<u64>,
    /// What it was allowed to use.
    pub budget: Option<u64>,
    /// The addresses that its stack may use.
    pub bounds: Range<u64>,
    /// How large that is, unless it is unlimited or not known.
    pub limit: Option<u64>,
    /// From the top of the stack to the lowest byte of any frame that was seen.
    pub traced_bytes: u64,
    /// What untraced code used below that.
    pub below: Below,
    /// It has also run on a coroutine's or a signal handler's stack, whose use is not counted.
    pub used_other_stacks: bool,
    /// The most activations that were alive at once.
    pub max_depth: usize,
    /// The frames at the peak, or at the overflow.
    pub path: FoldedPath,
    /// Set if it ran out of stack.
    pub overflow: Option<Overflow>,
    /// A fault that is no overflow, and that the process died of.
    pub crash: Option<Fault>,
    /// What more of its recursion would do.
    pub estimate: Option<Estimate>,
    /// The most bytes in use in each of some equal runs of calls.
    pub plot: Vec<u64>,
}

/// The bytes that untraced code used below the traced peak, to the page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Below {
    /// It wrote in the page that ends this far down.
    Measured(u64),
    /// It was seen to write as far as the first figure. The pages down to the second had been written before the
    /// thread began, so the same bytes written again would not show.
    Between(u64, u64),
    /// A walk of a stopped thread has found its untraced frames too.
    Walked,
    /// Nothing was measured.
    Unknown,
}

/// A stack that ran out.
pub struct Overflow {
    /// None if a frame jumped the guard page and no signal came.
    pub fault: Option<Fault>,
    /// What took most of the stack.
    pub culprit: Culprit,
    /// The stack was a coroutine's or a signal's, so the thread's figures are those of that stack's frames.
    pub foreign: bool,
}

/// What took most of a stack.
pub enum Culprit {
    /// The path's [`FoldedPath::recursion`].
    Recursion,
    /// One frame.
    Frame(Cost),
    /// Neither: these are the largest of many frames.
    Chain(Vec<Cost>),
    /// Most of the stack could not be walked.
    Unknown,
}

/// Where a recursion would overflow if each further turn cost what those seen did.
pub struct Estimate {
    /// The recursion, as it was seen.
    pub recursion: Recursion,
    /// The turn in which the recursion itself would reach the limit.
    pub overflow_turn: u64,
    /// How many activations would be alive then.
    pub overflow_depth: u64,
    /// The most turns that leave room for what was used below the last one.
    pub safe_turns: u64,
}

/// One function's share, over all threads.
#[derive(Clone)]
pub struct FunctionUse {
    /// The source name.
    pub name: String,
    /// None for a stopped process, which does not tell.
    pub calls: Option<u64>,
    /// Its largest frame, with the return address.
    pub frame_bytes: u64,
    /// What it keeps below rsp besides.
    pub red_zone_bytes: u64,
    /// The most activations that it had at once in one thread.
    pub max_alive: u64,
}

impl Depth {
    fn new(mut threads: Vec<ThreadUse>, mut functions: Vec<FunctionUse>, frozen: bool) -> Self {
        threads.sort_by_key(|thread| thread.thread);
        let weight = |function: &FunctionUse| {
            function.frame_bytes.saturating_mul(function.max_alive).saturating_add(function.red_zone_bytes)
        };
        functions.sort_by(|a, b| weight(b).cmp(&weight(a)).then_with(|| a.name.cmp(&b.name)));
        Self { threads, functions, frozen }
    }

    /// Whether any thread ran out of stack.
    pub fn overflowed(&self) -> bool {
        self.threads.iter().any(|thread| thread.overflow.is_some())
    }
}

impl ThreadUse {
    /// A thread whose frames are `path`, and of which nothing else is known yet.
    fn new(thread: u32, process: u32, bounds: Range<u64>, lowest: u64, path: FoldedPath) -> Self {
        Self {
            thread,
            process,
            name: None,
            executable: None,
            environment_bytes: None,
            written_bytes: None,
            budget: None,
            limit: Some(bounds.end.saturating_sub(bounds.start)).filter(|&bytes| bytes < UNLIMITED),
            traced_bytes: bounds.end.saturating_sub(lowest),
            bounds,
            below: Below::Unknown,
            used_other_stacks: false,
            max_depth: 0,
            path,
            overflow: None,
            crash: None,
            estimate: None,
            plot: Vec::new(),
        }
    }

    /// A thread that ran out of a stack which is not its own, and whose size only the frames of `path` tell.
    fn overflowed_elsewhere(thread: u32, process: u32, end: u64, path: &path::Path<'_>, fault: Fault) -> Self {
        let mut usage = Self::overflowed(thread, process, end..path.top(0), path, Some(fault));
        usage.overflow.iter_mut().for_each(|overflow| overflow.foreign = true);
        Self { used_other_stacks: true, ..usage }
    }

    /// A thread whose stack ran out under `path`.
    fn overflowed(thread: u32, process: u32, bounds: Range<u64>, path: &path::Path<'_>, fault: Option<Fault>) -> Self {
        let folded = path.folded(bounds.end);
        let culprit = path.culprit(&folded, bounds.end.saturating_sub(bounds.start));
        let overflow = Some(Overflow { fault, culprit, foreign: false });
        Self { overflow, ..Self::new(thread, process, bounds, path.bottom, folded) }
    }

    /// The most stack that it is known to have used.
    pub fn peak_bytes(&self) -> u64 {
        self.traced_bytes + if let Below::Measured(bytes) | Below::Between(bytes, _) = self.below { bytes } else { 0 }
    }

    /// The peak, unless the thread was seen only on another stack than its own.
    pub fn known_peak(&self) -> Option<u64> {
        Some(self.peak_bytes()).filter(|&bytes| bytes > 0 || !self.used_other_stacks)
    }

    /// What was left at the peak.
    pub fn margin(&self) -> Option<u64> {
        let (limit, peak) = self.limit.zip(self.known_peak())?;
        Some(if self.overflow.is_some() { 0 } else { limit.saturating_sub(peak) })
    }

    /// How many bytes its frames reach past the end of its stack.
    pub fn excess(&self) -> u64 {
        self.limit.map_or(0, |limit| self.traced_bytes.saturating_sub(limit))
    }
}

impl Estimate {
    /// For a `recursion` that had `used` bytes of `limit` in use below its last turn.
    fn of(recursion: &Recursion, used: u64, limit: u64) -> Option<Self> {
        let (turns, per_turn) = (recursion.repeats, recursion.bytes_per_repeat);
        let overflow_turn = recursion.last_turn_in(limit, per_turn)?;
        let frames = (overflow_turn as f64 * recursion.frames_per_repeat) as u64;
        Some(Self {
            recursion: recursion.clone(),
            overflow_turn,
            overflow_depth: recursion.frames_before + frames,
            safe_turns: (turns + limit.saturating_sub(used) / per_turn).min(overflow_turn.saturating_sub(1)),
        })
    }
}
