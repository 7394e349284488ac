//! What `depth` says: an overflow explained, or else each stack's peak and margin.

pub mod gate;
mod overflow;
mod path;
mod peak;
mod tables;

use super::{
    blocks::{Block, Blocks, MAX_ROWS},
    names::short,
    words::{counted, grouped},
};
use crate::analysis::depth::{Below, Depth, StackKind, ThreadUse};
use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

/// How many stacks are drawn in full. JSON has them all.
pub const MAX_DRAWN: usize = 3;

/// The whole report. A stack that is over its budget comes first.
/// `mishap` says how the run went wrong, if it did.
pub fn blocks(depth: &Depth, mishap: Option<&str>) -> Vec<Block> {
    let mut blocks = if depth.overflowed() { overflows(depth) } else { peaks(depth) };
    let untold = mishap.filter(|_| !depth.overflowed() && !depth.crashed());
    blocks.extend(untold.map(|why| Block::Footnote(format!("In this run, {why}."))));
    let footnote = || Block::Footnote("Arguments are as they are now, not as they were passed.".to_owned());
    blocks.extend(depth.frozen.then(footnote));
    let goroutines = "Goroutines are left out: Go moves each one's stack to a larger place as it fills.";
    blocks.extend(depth.has_goroutines.then(|| Block::Footnote(goroutines.to_owned())));
    blocks
}

/// The account of each stack that ran out.
pub fn overflows(depth: &Depth) -> Vec<Block> {
    let (mut blocks, stacks) = (Blocks::default(), depth.stacks());
    let all: Vec<_> = stacks.filter_map(|stack| Some((stack, stack.overflow.as_ref()?))).collect();
    all.iter().take(MAX_DRAWN).for_each(|(stack, overflow)| blocks.overflow(stack, overflow));
    blocks.more(all.len().saturating_sub(MAX_DRAWN), "overflow");
    blocks.0
}

fn peaks(depth: &Depth) -> Vec<Block> {
    let (mut blocks, threads) = (Blocks::default(), tightest_first(depth.threads.iter()));
    let others = tightest_first(depth.threads.iter().flat_map(|thread| &thread.other_stacks));
    for stack in drawn(depth, &threads, others.first().copied()) {
        blocks.peak(stack, depth.frozen);
    }
    if threads.len() > 1 {
        blocks.threads(&threads);
    }
    let groups = depth.groups();
    if !depth.crashed() && (groups.len() < threads.len() || depth.frozen && threads.len() > 1) {
        blocks.groups(&groups);
    }
    if others.len() > 1 {
        blocks.other_stacks(&others);
    }
    if !depth.functions.is_empty() && !depth.crashed() {
        blocks.functions(depth);
    }
    blocks.0
}

/// The stacks that get an account of their own. After a crash, those are only the ones that failed.
fn drawn<'a>(depth: &Depth, threads: &[&'a ThreadUse], other: Option<&'a ThreadUse>) -> Vec<&'a ThreadUse> {
    // A pool of like threads must not crowd out the rest, and most of one that is idle have the same frames.
    let (mut by_root, mut paths) = (HashMap::<_, usize>::new(), HashSet::new());
    let is_among_first = |thread: &&ThreadUse| {
        if depth.frozen && !thread.is_over_budget() && !paths.insert(path::outline(&thread.path)) {
            return false;
        }
        let count = by_root.entry(thread.path.root().map(str::to_owned)).or_default();
        *count += 1;
        *count <= MAX_DRAWN
    };
    let first = threads.iter().copied().filter(is_among_first).take(if depth.frozen { MAX_ROWS } else { MAX_DRAWN });
    let mut drawn = tightest_first(first.chain(other));
    if drawn.iter().any(|stack| stack.known_peak().is_some()) {
        drawn.retain(|stack| stack.known_peak().is_some() || stack.crash.is_some());
    }
    if depth.crashed() {
        drawn.retain(|stack| stack.crash.is_some() || stack.is_over_budget());
    }
    // A small stack for signals is always tight, and is seldom what is asked about.
    drawn.sort_by_key(|it| (!it.is_over_budget(), it.stack != StackKind::Own));
    drawn
}

/// The `stacks`, those that failed first, and then by how little room they had left.
pub fn tightest_first<'a>(stacks: impl Iterator<Item = &'a ThreadUse>) -> Vec<&'a ThreadUse> {
    let mut stacks: Vec<_> = stacks.collect();
    // Margins are compared in steps, so that stacks with about as much room stay in their order.
    let room = |stack: &ThreadUse| stack.margin().unwrap_or(u64::MAX).checked_ilog2();
    stacks.sort_by_key(|it| {
        let crashed_at = it.crash.as_ref().map_or(u64::MAX, |crash| crash.seq);
        (it.overflow.is_none(), !it.is_over_budget(), crashed_at, room(it), Reverse(it.peak_bytes()))
    });
    stacks
}

/// Such as `Stack use of thread 2 (started at run)`.
pub fn headline(thread: &ThreadUse) -> String {
    let verdict = match (&thread.overflow, &thread.crash) {
        (Some(_), _) => "Stack overflow in",
        _ if thread.is_over_budget() => "Over budget:",
        (_, Some(_)) => "No overflow, but a crash in",
        _ => "Stack use of",
    };
    // The title names only the first program.
    let is_named = !thread.runs_target || thread.is_over_budget();
    let program = thread.program().filter(|_| is_named).map(|program| format!(" in {program}")).unwrap_or_default();
    format!("{verdict} {}{program}", thread_name(thread))
}

/// Such as `thread 2 "worker" (started at run)`.
fn thread_name(thread: &ThreadUse) -> String {
    let name = thread.name.as_ref().map(|name| format!(" {name:?}")).unwrap_or_default();
    let process = if thread.process > 1 { format!(" of process {}", thread.process) } else { String::new() };
    let stack =
        if thread.stack == StackKind::Own { String::new() } else { format!(", on {}", stack_name(thread.stack)) };
    let root = thread.path.root().map(|root| format!(" (started at {})", short(root))).unwrap_or_default();
    format!("thread {}{name}{process}{stack}{root}", thread.thread)
}

fn stack_name(kind: StackKind) -> &'static str {
    match kind {
        StackKind::Own => "its own stack",
        StackKind::Signal => "a signal stack",
        StackKind::Coroutine => "a coroutine's stack",
        StackKind::Mapped => "a mapped stack",
        StackKind::Unknown => "another stack",
    }
}

/// What lies above the first frame of a stack.
fn base(thread: &ThreadUse) -> String {
    // Only a process's first stack holds its environment.
    let is_main =
        thread.environment_bytes.map_or(thread.path.root() == Some("main") || thread.thread == 1, |it| it > 0);
    let largest = thread.path.thread_locals.as_ref().and_then(|data| data.variables.first());
    match (thread.stack, largest) {
        (StackKind::Own, _) if is_main => "environment and arguments, and start-up code".to_owned(),
        (StackKind::Own, None) => "thread-local data, and start-up code".to_owned(),
        (StackKind::Own, Some(variable)) => {
            format!("thread-local data ({} for {}), and start-up code", grouped(variable.bytes), variable.declaration)
        }
        (StackKind::Signal, _) => "the kernel's signal frame".to_owned(),
        _ => "what lies above the first frame".to_owned(),
    }
}

/// The peak, the depth and any recursion, for a caption.
pub fn summary(thread: &ThreadUse) -> String {
    let limit = thread.limit.map(|limit| format!(" of {}", grouped(limit))).unwrap_or_default();
    let below = match thread.below {
        Below::Measured(bytes @ 1..) | Below::Between(bytes @ 1.., _) => {
            format!(", {} of them in pages that library code wrote", grouped(bytes))
        }
        Below::Between(..) | Below::Unknown => " in traced code".to_owned(),
        _ => String::new(),
    };
    let recursion = thread.path.recursion().map(|recursion| {
        let (name, bytes) = (short(&recursion.first.function), counted(recursion.bytes_per_repeat, "byte"));
        let about = if recursion.steady { "" } else { "about " };
        format!(" The recursion of {name} makes {} of {about}{bytes}.", counted(recursion.repeats, "turn"))
    });
    let (peak, depth) = (counted(thread.peak_bytes(), "byte"), counted(thread.max_depth as u64, "activation"));
    format!("Peak {peak}{limit}{below}; {depth} at most.{}", recursion.unwrap_or_default())
}
