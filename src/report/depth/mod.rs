//! What `depth` says: an overflow explained, or else each stack's peak and margin.

pub mod gate;
mod overflow;
mod page;
mod path;
mod peak;
mod tables;

pub use page::{Block, FrameRow};

use super::{
    columns::Width,
    words::{counted, grouped},
};
use crate::analysis::depth::{Below, Depth, StackKind, ThreadUse};
use page::Page;
use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

/// How many stacks are drawn in full. JSON has them all.
pub const MAX_DRAWN: usize = 3;
/// How many rows a table has.
const MAX_ROWS: usize = 12;
/// A longer name is cut where it shares a line.
pub const MAX_NAME: usize = 40;

/// The whole report. A stack that is over its budget comes first.
pub fn blocks(depth: &Depth) -> Vec<Block> {
    let mut blocks = if depth.overflowed() { overflows(depth) } else { peaks(depth) };
    let footnote = || Block::Footnote("Arguments are as they are now, not as they were passed.".to_owned());
    blocks.extend(depth.frozen.then(footnote));
    let goroutines = "Goroutines are left out: Go moves each one's stack to a larger place as it fills.";
    blocks.extend(depth.has_goroutines.then(|| Block::Footnote(goroutines.to_owned())));
    blocks
}

/// The account of each stack that ran out.
pub fn overflows(depth: &Depth) -> Vec<Block> {
    let (mut page, stacks) = (Page::default(), depth.stacks());
    let all: Vec<_> = stacks.filter_map(|stack| Some((stack, stack.overflow.as_ref()?))).collect();
    all.iter().take(MAX_DRAWN).for_each(|(stack, overflow)| page.overflow(stack, overflow));
    page.more(all.len().saturating_sub(MAX_DRAWN), "overflow");
    page.0
}

fn peaks(depth: &Depth) -> Vec<Block> {
    let (mut page, threads) = (Page::default(), tightest_first(depth.threads.iter()));
    let others = tightest_first(depth.threads.iter().flat_map(|thread| &thread.other_stacks));
    for stack in drawn(depth, &threads, others.first().copied()) {
        page.peak(stack, depth.frozen);
    }
    if threads.len() > 1 {
        page.threads(&threads);
    }
    let groups = depth.groups();
    if !depth.crashed() && (groups.len() < threads.len() || depth.frozen && threads.len() > 1) {
        page.groups(&groups);
    }
    if others.len() > 1 {
        page.other_stacks(&others);
    }
    if !depth.functions.is_empty() && !depth.crashed() {
        page.functions(depth);
    }
    page.0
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

/// A name with its template or generic arguments left out, the innermost first, until it is short.
pub fn short(name: &str) -> String {
    let without = |name: &str, levels: usize| {
        let mut depth = 0_usize;
        let keep = |c: char| {
            let before = depth;
            depth = (depth + usize::from(c == '<')).saturating_sub(usize::from(c == '>'));
            match (before.min(depth) > levels, c == '<' && before == levels) {
                (true, _) => String::new(),
                (_, true) => "<…".to_owned(),
                _ => c.to_string(),
            }
        };
        name.chars().map(keep).collect::<String>()
    };
    // An operator's name has brackets that do not pair up.
    if name.width() <= MAX_NAME || name.contains("operator<") || name.contains("operator>") {
        return name.to_owned();
    }
    let unqualified = with_bare_arguments(name);
    let tries = [(name, 2), (name, 1), (&unqualified, 2), (&unqualified, 1)];
    let mut shortened = tries.into_iter().map(|(name, levels)| without(name, levels));
    shortened.find(|name| name.width() <= MAX_NAME).unwrap_or_else(|| without(name, 0))
}

/// A name without the modules and namespaces of what is in its brackets.
fn with_bare_arguments(name: &str) -> String {
    let mut bare = String::new();
    for piece in name.split_inclusive("::") {
        bare += piece;
        if piece.ends_with("::") && bare.matches('<').count() > bare.matches('>').count() {
            bare.truncate(bare[..bare.len() - 2].trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len());
        }
    }
    bare
}

#[cfg(test)]
mod tests {
    use super::short;

    #[test]
    fn long_names_lose_their_innermost_arguments_first() {
        assert_eq!(short("max<std::pair<int, int> >"), "max<std::pair<int, int> >");
        assert_eq!(short("walk<std::map<std::string, std::vector<Node> > >"), "walk<std::map<…> >");
        assert_eq!(short("std::unique_ptr<Node, std::default_delete<Node> >::reset"), "std::unique_ptr<…>::reset");
        assert_eq!(short("<app::list::Node as core::ops::drop::Drop>::drop"), "<Node as Drop>::drop");
    }
}
