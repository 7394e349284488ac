//! How much stack each thread used, who used it, and why it overflowed.
//!
//! `observer` measures a run, with a `meter` for each thread and `other_stacks` for the rest, and `frozen` a stopped
//! process. All make a `path` of frames, which `folded_path` shortens with the cycles that `fold` finds. `fault` tells
//! overflows from other crashes, `culprit` finds their cause, and `costs` looks inside the frames.

mod areas;
mod candidate;
mod costs;
mod culprit;
mod fault;
mod fold;
mod folded_path;
mod frozen;
mod groups;
mod labels;
mod meter;
mod observer;
mod other_stacks;
mod own_line;
mod path;
mod thread_locals;

pub use crate::process::PAGE;
pub use costs::{Cost, Hoisting, Local};
pub use culprit::Culprit;
pub use fault::{CrashSite, Fault, ran_off};
pub use folded_path::{FoldedPath, Part, PathFrame, Recursion};
pub use groups::ThreadGroup;
pub use observer::DepthObserver;
pub use own_line::OwnLine;
pub use path::FrameClass;
pub use thread_locals::ThreadLocals;

use crate::process::UNLIMITED;
use rustc_hash::FxHashSet;
use std::ops::Range;

/// The stack use of a program.
pub struct Depth {
    /// In the order of their numbers.
    pub threads: Vec<ThreadUse>,
    /// Those that were called, the one that can hold the most stack first.
    pub functions: Vec<FunctionUse>,
    /// It is of one moment, so a path is of the frames that were in use then.
    pub frozen: bool,
    /// It ran goroutines, whose stacks are left out. Go moves each to a larger place as it fills.
    pub has_goroutines: bool,
}

/// One thread's use of one stack.
pub struct ThreadUse {
    /// The thread's number.
    pub thread: u32,
    /// Its process's number.
    pub process: u32,
    /// What it was last named, unless it kept the program's name.
    pub name: Option<String>,
    /// The file that its process ran. Older recordings and stopped processes do not say.
    pub executable: Option<String>,
    /// That is the file that the run began with.
    pub runs_target: bool,
    /// What the kernel put at the top of its stack, if that is known: the environment and the arguments.
    pub environment_bytes: Option<u64>,
    /// From the top of the stack to the lowest byte that it was seen to change.
    pub written_bytes: Option<u64>,
    /// Which stack it is.
    pub stack: StackKind,
    /// The other stacks that it was the first to run on.
    pub other_stacks: Vec<ThreadUse>,
    /// The most that it should use.
    pub budget: Option<u64>,
    /// The addresses that its stack may use. They are none if nothing tells where it ends.
    pub bounds: Range<u64>,
    /// How large that is, unless it is unlimited or not known.
    pub limit: Option<u64>,
    /// From the top of the stack to the lowest byte of any frame that was seen.
    pub traced_bytes: u64,
    /// What untraced code used below that.
    pub below: Below,
    /// It has run on more stacks than one.
    pub used_other_stacks: bool,
    /// The most activations that were alive at once.
    pub max_depth: usize,
    /// The frames at the peak, or at the overflow.
    pub path: FoldedPath,
    /// The path is that of a sample near the peak, and goes on into untraced code.
    pub is_sampled: bool,
    /// Set if it ran out of stack.
    pub overflow: Option<Overflow>,
    /// Set if it crashed in another way.
    pub crash: Option<CrashSite>,
    /// What more of its recursion would do.
    pub estimate: Option<Estimate>,
    /// The most bytes in use in each of some equal runs of calls.
    pub plot: Vec<u64>,
}

/// Where a stack comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StackKind {
    /// The thread began on it.
    Own,
    /// `sigaltstack` was given it.
    Signal,
    /// `makecontext` was given it.
    Coroutine,
    /// The program mapped it, and switched to it by itself.
    Mapped,
    /// Nothing tells, nor how large it is.
    Unknown,
}

/// The bytes that untraced code used below the traced peak, to the page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Below {
    /// It wrote in the page that ends this far down.
    Measured(u64),
    /// It was seen to write as far as the first figure. The pages down to the second had been written before the
    /// thread began, so the same bytes written again would not show.
    Between(u64, u64),
    /// A walk of a stopped thread has found all its frames. Earlier ones wrote in the page that ends this far down.
    Resident(u64),
    /// Nothing was measured.
    Unknown,
}

/// A stack that ran out.
pub struct Overflow {
    /// None if a frame jumped the guard page and no signal came.
    pub fault: Option<Fault>,
    /// What took most of the stack.
    pub culprit: Culprit,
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
        Self { threads, functions, frozen, has_goroutines: false }
    }

    /// Each thread's use of each of its stacks.
    pub fn stacks(&self) -> impl Iterator<Item = &ThreadUse> {
        self.threads.iter().flat_map(ThreadUse::stacks)
    }

    /// Whether any thread crashed without an overflow.
    pub fn crashed(&self) -> bool {
        self.stacks().any(|stack| stack.crash.is_some())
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
            runs_target: process == 1,
            environment_bytes: None,
            written_bytes: None,
            stack: StackKind::Own,
            other_stacks: Vec::new(),
            budget: None,
            is_sampled: false,
            limit: Some(bounds.end.saturating_sub(bounds.start)).filter(|bytes| (1..UNLIMITED).contains(bytes)),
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

    /// A thread whose stack ran out under `path`.
    fn overflowed(thread: u32, process: u32, bounds: Range<u64>, path: &path::Path<'_>, fault: Option<Fault>) -> Self {
        let folded = path.folded(bounds.end);
        let culprit = path.culprit(&folded, bounds.end.saturating_sub(bounds.start));
        let overflow = Some(Overflow { fault, culprit });
        Self { overflow, ..Self::new(thread, process, bounds, path.bottom, folded) }
    }

    /// The most stack that it is known to have used.
    pub fn peak_bytes(&self) -> u64 {
        match self.below {
            Below::Measured(bytes) | Below::Between(bytes, _) | Below::Resident(bytes) => self.traced_bytes + bytes,
            Below::Unknown => self.traced_bytes,
        }
    }

    /// The peak, unless the thread was seen only on another stack than its own.
    pub fn known_peak(&self) -> Option<u64> {
        Some(self.peak_bytes()).filter(|&bytes| bytes > 0 || !self.used_other_stacks && !self.bounds.is_empty())
    }

    /// Whether its stack may grow without end, as opposed to having a limit that is not known.
    pub fn is_unlimited(&self) -> bool {
        self.bounds.end.saturating_sub(self.bounds.start) >= UNLIMITED
    }

    /// What was left at the peak.
    pub fn margin(&self) -> Option<u64> {
        let (limit, peak) = self.limit.zip(self.known_peak())?;
        Some(if self.overflow.is_some() { 0 } else { limit.saturating_sub(peak) })
    }

    /// Its use of this stack, and of each other.
    pub fn stacks(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.other_stacks)
    }

    /// Adds its use of `others`. One that has overflowed takes the place of a stack that has not.
    fn add_other_stacks(&mut self, mut others: Vec<Self>) {
        for other in &mut others {
            (other.name, other.executable) = (self.name.clone(), self.executable.clone());
            other.runs_target = self.runs_target;
        }
        // A thread whose bounds are not known seems to begin on another stack.
        if self.bounds.is_empty() && others.first().is_some_and(|first| first.stack == StackKind::Unknown) {
            *self = Self { stack: StackKind::Own, crash: self.crash.take(), ..others.remove(0) };
        }
        // A recursion that moves on to stacks which the program maps does not fill the one that it began on.
        let is_segment = |it: &&Self| matches!(it.stack, StackKind::Mapped | StackKind::Unknown);
        let turns = others.iter().filter(is_segment).filter_map(|it| it.path.recursion()).flat_map(|it| &it.turn);
        let moving: FxHashSet<_> = turns.map(|frame| frame.function.clone()).collect();
        let moves = |estimate: &mut Estimate| moving.contains(&estimate.recursion.first.function);
        if self.estimate.take_if(moves).is_some() {
            others.iter_mut().for_each(|other| _ = other.estimate.take_if(moves));
        }
        if let Some(overflowed) = others.iter_mut().find(|it| it.overflow.is_some() && self.overflow.is_none()) {
            std::mem::swap(self, overflowed);
        }
        self.used_other_stacks |= !others.is_empty();
        self.other_stacks = others;
    }

    /// How many bytes its frames reach past the end of its stack.
    pub fn excess(&self) -> u64 {
        self.limit.map_or(0, |limit| self.traced_bytes.saturating_sub(limit))
    }
}

/// How far below `lowest` the page of `written` starts, on a stack that ends at `start`.
fn bytes_below(lowest: u64, written: u64, start: u64) -> u64 {
    if written < lowest { lowest.saturating_sub((written / PAGE * PAGE).max(start)) } else { 0 }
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
