//! What the text and the figure of `depth` both say: which threads, in which order, under which names.

pub mod gate;

use super::{
    columns::Width,
    words::{counted, grouped},
};
use crate::analysis::depth::{Below, Depth, ThreadUse};
use std::cmp::Reverse;

/// How many threads are drawn in full. JSON has them all.
pub const MAX_DRAWN: usize = 3;
/// A longer name is cut where it shares a line.
pub const MAX_NAME: usize = 40;

/// The threads, those that failed first, and then by how little room they had left.
pub fn tightest_first(depth: &Depth) -> Vec<&ThreadUse> {
    let mut threads: Vec<_> = depth.threads.iter().collect();
    // Margins are compared in steps, so that threads with about as much room stay in their order.
    let room = |thread: &ThreadUse| thread.margin().unwrap_or(u64::MAX).checked_ilog2();
    threads.sort_by_key(|it| {
        (it.overflow.is_none(), !it.is_over_budget(), it.crash.is_none(), room(it), Reverse(it.peak_bytes()))
    });
    threads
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
    let is_named = thread.process > 1 || thread.is_over_budget();
    let program = thread.program().filter(|_| is_named).map(|program| format!(" in {program}")).unwrap_or_default();
    format!("{verdict} {}{program}", thread_name(thread))
}

/// Such as `thread 2 "worker" (started at run)`.
fn thread_name(thread: &ThreadUse) -> String {
    let process = if thread.process > 1 { format!(" of process {}", thread.process) } else { String::new() };
    let root = thread.path.root().map(|root| format!(" (started at {})", short(root))).unwrap_or_default();
    let name = thread.name.as_ref().map(|name| format!(" {name:?}")).unwrap_or_default();
    format!("thread {}{name}{process}{root}", thread.thread)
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
    let without = |levels: usize| {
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
    [2, 1].into_iter().map(without).find(|name| name.width() <= MAX_NAME).unwrap_or_else(|| without(0))
}

#[cfg(test)]
mod tests {
    use super::short;

    #[test]
    fn long_names_lose_their_innermost_arguments_first() {
        assert_eq!(short("max<std::pair<int, int> >"), "max<std::pair<int, int> >");
        assert_eq!(short("walk<std::map<std::string, std::vector<Node> > >"), "walk<std::map<…> >");
        assert_eq!(short("std::unique_ptr<Node, std::default_delete<Node> >::reset"), "std::unique_ptr<…>::reset");
    }
}
