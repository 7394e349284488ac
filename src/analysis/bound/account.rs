//! The account of one root: its path, what it leaves open, and what would shorten it.

use super::{
    Closure, FOREIGN, Gap, GapKind, PathFrame, Root, RootKind, Saving, Turn,
    cycles::Component,
    graph::{Choice, Graph, Key},
    longest::{Longest, Visit},
    observer::Observed,
    program::Program,
    value::Value,
};
use crate::binary::FileAddr;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;

/// How many savings a root lists, and for how many frames one is worked out. Each takes a pass over the graph.
const MAX_SAVINGS: usize = 5;
const MAX_TRIALS: usize = 24;
/// No frame is smaller than its return address.
const MIN_FRAME: u64 = 8;

pub(super) struct Accounts<'a> {
    program: &'a Program<'a>,
    graph: &'a Graph,
    components: &'a [Component],
    /// With the sizes that the user has given to libraries, and without.
    whole: Longest<'a>,
    own: Longest<'a>,
}

fn key(graph: &Graph, node: usize) -> Key {
    *graph.get_index(node).expect("edges lead to nodes").0
}

fn sizes(graph: &Graph, node: usize) -> (u64, u64) {
    (graph[node].frame, graph[node].red_zone)
}

fn is_library(key: Key) -> bool {
    matches!(key, Key::Library(..) | Key::Foreign)
}

impl<'a> Accounts<'a> {
    pub fn new(program: &'a Program<'a>, graph: &'a Graph, components: &'a [Component]) -> Self {
        let whole = Longest::find(graph, components, &|node| sizes(graph, node));
        let own_sizes = |node| if is_library(key(graph, node)) { (0, 0) } else { sizes(graph, node) };
        Self { program, graph, components, whole, own: Longest::find(graph, components, &own_sizes) }
    }

    pub fn bytes(&self, node: usize) -> u64 {
        self.whole.bytes(node)
    }

    fn entry(&self, node: usize) -> Option<FileAddr> {
        if let Key::Function(entry) = key(self.graph, node) { Some(entry) } else { None }
    }

    fn name(&self, node: usize) -> String {
        match key(self.graph, node) {
            Key::Function(entry) => self.program.name(Value::Address(entry)),
            Key::Library(function, _) => self.program.name(function),
            Key::Foreign => FOREIGN.to_owned(),
            Key::Given(_) | Key::OneOf(_) => "(through a pointer)".to_owned(),
        }
    }

    /// Of the root at `start`. It `suggests` savings only if asked to.
    pub fn root(&self, start: usize, kind: RootKind, observed: &Observed, suggests: bool) -> Root {
        let named =
            if matches!(kind, RootKind::Thread | RootKind::Constructor) { self.first_own(start) } else { start };
        let gaps = self.gaps(&self.reach(start, |_| true));
        let is_closed =
            |ignored: Option<GapKind>| gaps.iter().all(|it| it.closure.is_some() || Some(it.kind) == ignored);
        let path = self.whole.path(start);
        Root {
            function: self.name(named),
            kind,
            own_bytes: is_closed(Some(GapKind::Library)).then(|| self.own.bytes(start)),
            bytes: is_closed(None).then(|| self.bytes(start)),
            at_least: self.bytes(start),
            savings: if suggests { self.savings(start, &path) } else { Vec::new() },
            path: path.iter().map(|visit| self.frame(visit)).collect(),
            gaps,
            measured: self.entry(named).and_then(|entry| observed.peak(entry)),
            budget: None,
        }
    }

    /// The library's wrappers around a thread's closure count, but the nearest function of the program's names it.
    fn first_own(&self, start: usize) -> usize {
        let is_exact = |key| matches!(key, Key::Function(_) | Key::OneOf(Choice::Parameter(..)));
        let is_own = |&node: &usize| self.entry(node).is_some_and(|entry| self.program.is_own(entry));
        if is_own(&start) || self.entry(start).is_none() {
            return start;
        }
        self.reach(start, is_exact).into_iter().map(|(node, _)| node).find(is_own).unwrap_or(start)
    }

    fn frame(&self, visit: &Visit) -> PathFrame {
        let function = self.entry(visit.node).and_then(|entry| self.program.function(entry));
        PathFrame {
            function: self.name(visit.node),
            bytes: visit.bytes,
            times: visit.times,
            is_indirect: visit.is_chosen,
            is_library: is_library(key(self.graph, visit.node)),
            line: function.and_then(|function| function.declared.clone()).filter(|line| line.number > 0),
        }
    }

    /// Each node that `start` leads to through those that it `follows`, the nearest first, with the last function on the way there.
    fn reach(&self, start: usize, follows: impl Fn(Key) -> bool) -> Vec<(usize, usize)> {
        let (mut reached, mut seen) = (vec![(start, start)], FxHashSet::from_iter([start]));
        for next in 0.. {
            let Some(&(node, before)) = reached.get(next) else { break };
            let caller = if self.entry(node).is_some() { node } else { before };
            let new =
                self.graph[node].edges.iter().filter(|edge| follows(key(self.graph, edge.to)) && seen.insert(edge.to));
            reached.extend(new.map(|edge| (edge.to, caller)));
        }
        reached
    }

    fn gaps(&self, reached: &[(usize, usize)]) -> Vec<Gap> {
        let (mut gaps, mut libraries) = (Vec::new(), FxHashSet::default());
        for &(index, caller) in reached {
            let (node, key) = (&self.graph[index], key(self.graph, index));
            let gap = |kind, closure| Gap {
                kind,
                function: self.name(index),
                closure,
                turn: None,
                doubt: None,
                caller: None,
            };
            if let Some(turn) = &node.recursion {
                let named = |turn: &Turn| {
                    let cycle = turn.nodes.iter().take(super::MAX_CYCLE).map(|&node| self.name(node)).collect();
                    Turn { cycle, ..turn.clone() }
                };
                gaps.push(Gap { turn: turn.as_ref().map(named), ..gap(GapKind::Recursion, None) });
            } else if node.is_limited && !is_library(key) {
                gaps.push(gap(GapKind::Recursion, node.limit.map(Closure::Depth)));
            }
            gaps.extend(node.dynamic.map(|bytes| gap(GapKind::Dynamic, bytes.map(Closure::Bytes))));
            if node.doubt.is_some() && (!matches!(key, Key::OneOf(_)) || index == reached[0].0) {
                gaps.push(Gap { doubt: node.doubt, ..gap(GapKind::Indirect, None) });
            } else if node.closure.is_some() && !is_library(key) {
                gaps.push(gap(GapKind::Indirect, node.closure));
            }
            if is_library(key) && libraries.insert(self.name(index)) {
                gaps.push(Gap { caller: Some(self.name(caller)), ..gap(GapKind::Library, node.closure) });
            }
        }
        gaps.sort_by_key(|gap| gap.kind);
        gaps
    }

    /// Tries the frames of `path` as empty, the largest first, until no other can save more than those found.
    fn savings(&self, start: usize, path: &[Visit]) -> Vec<Saving> {
        let mut shares: FxHashMap<usize, u64> = FxHashMap::default();
        for visit in path.iter().filter(|visit| visit.bytes > 2 * MIN_FRAME && self.entry(visit.node).is_some()) {
            let share = shares.entry(visit.node).or_default();
            *share = share.saturating_add(visit.bytes.saturating_mul(visit.times));
        }
        let mut shares = Vec::from_iter(shares);
        shares.sort_unstable_by_key(|&(node, share)| (Reverse(share), node));
        let mut savings: Vec<Saving> = Vec::new();
        for (node, share) in shares.into_iter().take(MAX_TRIALS) {
            if savings.get(MAX_SAVINGS - 1).is_some_and(|last| last.saves >= share) {
                break;
            }
            savings.push(self.saving(start, node, path));
            savings.sort_by_key(|saving| Reverse(saving.saves));
        }
        savings.truncate(MAX_SAVINGS);
        savings
    }

    fn saving(&self, start: usize, shrunk: usize, path: &[Visit]) -> Saving {
        let trial_sizes = |node| if node == shrunk { (MIN_FRAME, 0) } else { sizes(self.graph, node) };
        let trial = Longest::find(self.graph, self.components, &trial_sizes);
        let old: FxHashSet<_> = path.iter().map(|visit| visit.node).collect();
        let new_path = trial.path(start);
        let is_avoided = new_path.iter().all(|visit| visit.node != shrunk);
        let rival = new_path.iter().filter(|visit| !old.contains(&visit.node)).max_by_key(|visit| visit.bytes);
        let (frame, red_zone) = sizes(self.graph, shrunk);
        Saving {
            function: self.name(shrunk),
            frame_bytes: frame.saturating_add(red_zone),
            saves: self.bytes(start).saturating_sub(trial.bytes(start)),
            rival: rival.filter(|_| is_avoided).map(|visit| self.name(visit.node)),
            variable: self.entry(shrunk).and_then(|entry| self.largest_variable(entry, frame.saturating_add(red_zone))),
        }
    }

    /// The declaration of the largest variable of a function, if it is a good part of its `frame`.
    fn largest_variable(&self, entry: FileAddr, frame: u64) -> Option<String> {
        let variables = &self.program.function(entry)?.body(self.program.file.image).variables;
        let fitting = variables.iter().filter(|it| !it.parameter && (frame / 4..frame).contains(&it.ty.size));
        let largest = fitting.filter(|it| !it.ty.is_scalar()).max_by_key(|it| it.ty.size)?;
        Some(largest.ty.declare(&largest.name))
    }
}
