//! What took most of a stack that ran out.

use super::{Cost, FoldedPath, ThreadLocals, path::Path};
use std::cmp::Reverse;

/// What took most of a stack.
pub enum Culprit {
    /// The path's [`FoldedPath::recursion`].
    Recursion,
    /// One frame.
    Frame(Cost),
    /// The variables that libc keeps at the top of each thread's stack.
    ThreadLocal(ThreadLocals),
    /// None of those alone: these are the functions that take the most.
    Chain(Vec<Cost>),
    /// So many bytes of code without probes, whose frames are gone.
    Untraced(u64),
    /// Most of the stack could not be walked.
    Unknown,
}

impl Path<'_> {
    /// What is to blame if this path, whose folded form is given, overflowed a stack of `limit` bytes.
    pub(super) fn culprit(&self, folded: &FoldedPath, limit: u64) -> Culprit {
        const LISTED: usize = 5;
        let thread_locals = folded.thread_locals.as_ref().filter(|it| it.bytes >= limit / 2);
        if let Some(thread_locals) = thread_locals {
            return Culprit::ThreadLocal(thread_locals.clone());
        }
        let unwalked = if folded.broken.is_some() { folded.base_bytes } else { 0 };
        let room = limit.saturating_sub(folded.base_bytes - unwalked);
        let recursive = folded.recursion().map_or(0, |recursion| recursion.bytes);
        let frames = (0..self.entries.len()).filter(|&index| !self.kind(index).is_run);
        let largest = frames.map(|index| (self.bytes(index), index)).max().filter(|(bytes, _)| *bytes > 0);
        let largest_bytes = largest.map_or(0, |(bytes, _)| bytes);
        match largest {
            Some((bytes, index)) if bytes >= (limit / 2).max(recursive) => {
                Culprit::Frame(self.cost_of(&self.shares(index..index + 1)[0], 1))
            }
            _ if recursive > 0 && recursive >= (room / 4).max(largest_bytes) => Culprit::Recursion,
            _ if self.bytes_in_runs() > limit / 2 => Culprit::Untraced(self.bytes_in_runs()),
            _ if unwalked.saturating_add(self.bytes_in_runs()) > limit / 2 => Culprit::Unknown,
            _ => {
                let mut costs = self.shares(0..self.entries.len());
                costs.sort_by_key(|share| Reverse(share.bytes));
                Culprit::Chain(costs.iter().take(LISTED).map(|share| self.cost_of(share, 1)).collect())
            }
        }
    }
}
