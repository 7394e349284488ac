//! All threads, stacks and functions of a report, a row each.

use super::stack_name;
use crate::{
    analysis::depth::{Depth, FunctionUse, ThreadGroup, ThreadUse},
    report::{
        blocks::Blocks,
        names::short,
        words::{counted, grouped},
    },
};

/// A row of `numbers`, some of them unknown, and a `name`.
fn row(numbers: &[Option<u64>], name: String) -> Vec<String> {
    numbers.iter().map(|number| number.map_or("-".to_owned(), grouped)).chain([name]).collect()
}

/// Such as `work, named "worker-1"`.
fn started_at(function: Option<&str>, name: Option<&str>) -> String {
    let name = name.map(|name| format!("named {name:?}"));
    function.map(short).into_iter().chain(name).collect::<Vec<_>>().join(", ")
}

impl Blocks {
    pub(super) fn threads(&mut self, threads: &[&ThreadUse]) {
        self.section("Threads, the tightest first");
        let rows = threads.iter().map(|it| {
            let numbers = [Some(it.thread.into()), it.known_peak(), it.limit, it.margin(), Some(it.max_depth as u64)];
            row(&numbers, started_at(it.path.root(), it.name.as_deref()))
        });
        self.table(&["thread", "peak", "limit", "margin", "depth", "started at"], rows, "thread");
    }

    pub(super) fn groups(&mut self, groups: &[ThreadGroup]) {
        self.section("Threads by kind, with a size of twice the highest peak");
        let rows = groups.iter().map(|it| {
            let numbers = [Some(it.count), Some(it.max_peak), it.limit, it.suggested_bytes];
            row(&numbers, started_at(it.started_at.as_deref(), it.name.as_deref()))
        });
        self.table(&["count", "highest peak", "limit", "suggested", "started at"], rows, "kind");
    }

    pub(super) fn other_stacks(&mut self, stacks: &[&ThreadUse]) {
        let bytes = stacks.iter().fold(0_u64, |sum, stack| sum.saturating_add(stack.peak_bytes()));
        let count = counted(stacks.len() as u64, "other stack");
        self.section(format!("{count}, whose peaks add up to {}", counted(bytes, "byte")));
        let rows = stacks.iter().map(|it| {
            let root = it.path.root().map(|root| format!(", from {}", short(root))).unwrap_or_default();
            let numbers = [Some(it.thread.into()), it.known_peak(), it.limit, it.margin(), Some(it.max_depth as u64)];
            row(&numbers, format!("{}{root}", stack_name(it.stack)))
        });
        self.table(&["thread", "peak", "limit", "margin", "depth", "stack"], rows, "stack");
    }

    pub(super) fn functions(&mut self, depth: &Depth) {
        self.section("Functions, the heaviest first");
        let heading = ["calls", "frame bytes", if depth.frozen { "alive" } else { "most alive" }, "function"];
        // A stopped process does not tell of calls.
        let first = usize::from(depth.frozen);
        let function = |it: &FunctionUse| {
            let name = match it.red_zone_bytes {
                0 => short(&it.name),
                bytes => format!("{} (and {bytes} bytes of red zone)", short(&it.name)),
            };
            row(&[it.calls, Some(it.frame_bytes), Some(it.max_alive)][first..], name)
        };
        self.table(&heading[first..], depth.functions.iter().map(function), "function");
    }
}
