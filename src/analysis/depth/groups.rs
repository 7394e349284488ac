//! Threads that do the same job, and the stack that each such thread should have.

use super::{Depth, StackKind, ThreadUse};
use indexmap::IndexMap;
use std::cmp::Reverse;

/// The threads that have one name, but for its numbers, and one first function.
pub struct ThreadGroup {
    /// With `*` for the numbers, if those differ.
    pub name: Option<String>,
    /// Their first function.
    pub started_at: Option<String>,
    /// How many they are.
    pub count: u64,
    /// The highest of their peaks.
    pub max_peak: u64,
    /// The smallest of their stacks.
    pub limit: Option<u64>,
    /// Twice that peak, rounded up. None if one overflowed, since its need is then not known.
    pub suggested_bytes: Option<u64>,
}

fn without_numbers(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let runs = letters.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    runs.map(|run| if run[0].is_ascii_digit() { '*' } else { run[0] }).collect()
}

impl ThreadGroup {
    fn of(threads: &[&ThreadUse]) -> Self {
        /// The least stack that glibc gives a thread.
        const STEP: u64 = 16 << 10;
        let first = threads[0];
        let share_name = threads.iter().all(|thread| thread.name == first.name);
        let max_peak = threads.iter().map(|thread| thread.peak_bytes()).max().unwrap_or(0);
        let is_known = threads.iter().all(|thread| thread.overflow.is_none() && thread.known_peak().is_some());
        Self {
            name: if share_name { first.name.clone() } else { first.name.as_deref().map(without_numbers) },
            started_at: first.path.root().map(str::to_owned),
            count: threads.len() as u64,
            max_peak,
            limit: threads.iter().filter_map(|thread| thread.limit).min(),
            suggested_bytes: max_peak.saturating_mul(2).checked_next_multiple_of(STEP).filter(|_| is_known),
        }
    }
}

impl Depth {
    /// The groups of its threads, the one with the highest peak first.
    pub fn groups(&self) -> Vec<ThreadGroup> {
        let mut members = IndexMap::<_, Vec<_>>::new();
        for thread in self.stacks().filter(|it| it.stack == StackKind::Own) {
            let key = (&thread.executable, thread.name.as_deref().map(without_numbers), thread.path.root());
            members.entry(key).or_default().push(thread);
        }
        let mut groups: Vec<_> = members.values().map(|threads| ThreadGroup::of(threads)).collect();
        groups.sort_by_key(|group| Reverse(group.max_peak));
        groups
    }
}
