//! What is kept of one build's run.

use crate::{
    analysis::{
        depth::{Depth, DepthObserver},
        tree::{Limits, Tree},
    },
    run::{About, Event, Kind, Observer, Routine, Status},
    subject::Outcome,
};
use std::cmp::Reverse;

/// A long run keeps the activations nearest its roots, since those are the ones that are compared.
const MAX_NODES: usize = 20_000;
const MAX_CHILDREN: usize = 256;
const MAX_LEVELS: usize = 64;

/// Observes a run that reports growth.
pub struct BuildObserver {
    tree: Tree,
    levels: usize,
    depth: DepthObserver,
    /// For each routine.
    calls: Vec<u64>,
    /// The length and the checksum of what it wrote to each stream.
    output: [(usize, crc32fast::Hasher); 2],
}

/// One build, and its run.
pub struct Build {
    pub(super) about: About,
    pub(super) outcome: Outcome,
    pub(super) tree: Tree,
    pub(super) depth: Depth,
    pub(super) output: [(usize, u32); 2],
    calls: Vec<u64>,
}

impl Default for BuildObserver {
    fn default() -> Self {
        let tree = Tree::narrow(Limits { nodes: 2 * MAX_NODES, depth: MAX_LEVELS }, MAX_CHILDREN);
        Self {
            tree,
            levels: MAX_LEVELS,
            depth: DepthObserver::default(),
            calls: Vec::new(),
            output: Default::default(),
        }
    }
}

impl BuildObserver {
    /// The build, once its run is over.
    pub fn finish(self, about: About, outcome: Outcome) -> Build {
        let (depth, output) =
            (self.depth.finish(&outcome.totals.program), self.output.map(|(length, sum)| (length, sum.finalize())));
        Build { about, outcome, tree: self.tree, depth, output, calls: self.calls }
    }
}

impl Observer for BuildObserver {
    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        self.depth.event(event);
        self.tree.event(event);
        if self.tree.nodes.len() > MAX_NODES && self.levels > 1 {
            self.levels = self.tree.fold_deepest();
        }
        match (event.kind, event.stack.top()) {
            (Kind::Call, Some(top)) if !top.inherited => {
                self.calls.resize(event.program.routines().len(), 0);
                self.calls[top.routine.0 as usize] += 1;
            }
            (Kind::Output { stream, text }, _) => {
                let (length, sum) = &mut self.output[stream as usize];
                *length += text.len();
                sum.update(text.as_bytes());
            }
            _ => {}
        }
    }
}

impl Build {
    /// Whether a signal killed it.
    pub fn crashed(&self) -> bool {
        matches!(self.outcome.status, Some(Status::Signal(_)))
    }

    pub(super) fn calls(&self) -> u64 {
        self.calls.iter().sum()
    }

    /// The routines that were called, the one called most first.
    pub(super) fn called(&self) -> impl Iterator<Item = &Routine> {
        let mut routines: Vec<_> = self.outcome.totals.program.routines().iter().zip(&self.calls).collect();
        routines.sort_by_key(|&(_, calls)| Reverse(calls));
        routines.into_iter().filter(|&(_, &calls)| calls > 0).map(|(routine, _)| routine)
    }

    /// Leaves out what lies above a thread's first activations, which no build has a say in.
    pub(super) fn peak_bytes(&self) -> u64 {
        let peaks = self.depth.threads.iter().filter_map(|usage| {
            let roots = self
                .tree
                .forests
                .iter()
                .filter(|forest| forest.thread == usage.thread)
                .flat_map(|forest| &forest.roots.children);
            let top = roots
                .map(|&root| self.tree.nodes[root].activation.cfa())
                .filter(|cfa| usage.bounds.contains(cfa))
                .max()?;
            usage.traced_bytes.checked_sub(usage.bounds.end - top)
        });
        peaks.max().unwrap_or(0)
    }
}
