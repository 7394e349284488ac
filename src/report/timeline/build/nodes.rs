//! The part of the activation tree that a timeline's steps show. Calls that are left out are counted where they belong.

use super::draft::{Draft, Now};
use crate::{
    analysis::{objects::Locator, tree::End},
    report::{
        timeline::{Id, Node},
        tree,
    },
    run::{Activation, Event, Kind},
};
use rustc_hash::FxHashMap;

/// Of callers that no earlier step has shown, so many at each end get nodes, and the rest are folded into one.
const UNFOLDED: usize = 4;
/// A fold of fewer is not worth having.
const MIN_FOLD: usize = 8;

/// A live activation that has a node.
#[derive(Clone, Copy)]
struct Live {
    activation: u64,
    depth: usize,
    node: Id,
    /// How many calls under it have been left out since its last child.
    missed: u64,
}

/// The nodes of one machine stack that are live, after one that stands for the stack itself.
struct Path {
    thread: u32,
    live: Vec<Live>,
}

#[derive(Default)]
pub(super) struct Nodes {
    paths: FxHashMap<u32, Path>,
    /// The step of the last gap.
    pub gap: usize,
}

fn add(draft: &mut Draft, parent: Id, thread: u32, depth: usize, label: &str, call: usize) -> Id {
    let (label, nodes) = (draft.text(label), &mut draft.timeline.nodes);
    let level = if parent == 0 { 0 } else { nodes[parent as usize].level + 1 };
    nodes.push(Node { label, thread, depth: depth as u32, level, parent, call, end: None, ending: 0 });
    nodes.len() as Id - 1
}

impl Path {
    fn new(thread: u32) -> Self {
        Self { thread, live: vec![Live { activation: 0, depth: 0, node: 0, missed: 0 }] }
    }

    fn newest(&mut self) -> &mut Live {
        self.live.last_mut().expect("the stack itself never ends")
    }

    /// Gives a node to the calls that the newest live one has missed.
    fn fold_missed(&mut self, draft: &mut Draft, gap: usize) {
        let (thread, Live { node, missed, .. }) = (self.thread, self.newest());
        if let calls @ 1.. = std::mem::take(missed) {
            add(draft, *node, thread, 0, &format!("{} left out", tree::folded_calls(calls, false)), gap);
        }
    }
}

impl Nodes {
    fn path(&mut self, stack: u32, thread: u32) -> &mut Path {
        self.paths.entry(stack).or_insert_with(|| Path::new(thread))
    }

    /// The label of one of the scene's activations, which is at `depth`.
    pub fn label(&self, draft: &mut Draft, now: Now<'_>, activation: &Activation, depth: usize) -> Id {
        let live = self.paths.get(&now.scene.stack.number).map_or(&[][..], |path| &path.live);
        let found = live.get(live.partition_point(|it| it.depth < depth)).filter(|it| it.activation == activation.id);
        match found.map(|live| &draft.timeline.nodes[live.node as usize]).filter(|node| node.depth > 0) {
            Some(node) => node.label,
            None => draft.text(&now.wording.label(&now.scene.call(now.program, activation))),
        }
    }

    /// Counts a call that gets no step.
    #[inline]
    pub fn miss(&mut self, event: &Event<'_>) {
        self.path(event.stack.number, event.thread).newest().missed += 1;
    }

    /// The node of the running activation, which is added if need be, with its callers. With `is_call`, the next step
    /// is its first.
    pub fn reach(&mut self, draft: &mut Draft, now: Now<'_>, is_call: bool) -> Id {
        let (frames, thread, gap) = (now.scene.stack.frames(), now.scene.thread, self.gap);
        let path = self.path(now.scene.stack.number, thread);
        let is_dead =
            |it: &mut Live| it.depth > 0 && frames.get(it.depth - 1).is_none_or(|live| live.id != it.activation);
        while path.live.pop_if(is_dead).is_some() {}
        let mut depth = path.newest().depth;
        let (first, count) = (depth, frames.len() - depth);
        // These were counted as missed, and are found again.
        let newest = path.newest();
        newest.missed = newest.missed.saturating_sub((count as u64).saturating_sub(is_call.into()));
        path.fold_missed(draft, gap);
        while depth < frames.len() {
            let is_fold = depth == first + UNFOLDED && count >= 2 * UNFOLDED + MIN_FOLD;
            depth += if is_fold { count - 2 * UNFOLDED } else { 1 };
            let (activation, parent) = (frames.at(depth - 1), path.newest().node);
            let node = if is_fold {
                add(draft, parent, thread, 0, &tree::folded_calls((count - 2 * UNFOLDED) as u64, false), gap)
            } else {
                let call = if is_call && depth == frames.len() { draft.step() } else { gap };
                add(draft, parent, thread, depth, &now.wording.label(&now.scene.call(now.program, &activation)), call)
            };
            path.live.push(Live { activation: activation.id, depth, node, missed: 0 });
        }
        path.newest().node
    }

    /// Notes how the top activation ends, if it has a node, and gives that. The next step is to show it.
    #[inline]
    pub fn end(&mut self, draft: &mut Draft, event: &Event<'_>, gap: usize) -> Option<Id> {
        let path = self.paths.get_mut(&event.stack.number)?;
        (path.newest().depth == event.stack.depth() && path.live.len() > 1).then_some(())?;
        path.fold_missed(draft, gap);
        let Live { node, depth, .. } = path.live.pop()?;
        if draft.timeline.nodes[node as usize].depth == 0 {
            // A fold goes on standing for its older calls.
            let older = event.stack.frames().get(depth - 2).filter(|_| depth - 1 > path.newest().depth);
            path.live.extend(older.map(|it| Live { activation: it.id, depth: depth - 1, node, missed: 0 }));
            return Some(node);
        }
        let end = if let Kind::Unwind(cause) = event.kind {
            End::Unwound(cause)
        } else {
            End::Returned(Locator::result(event))
        };
        let how = tree::result(&end, event.routine()?.result_register()).or_else(|| tree::ending(&end));
        let (ending, step) = (draft.text(how.as_deref().unwrap_or("returned")), draft.step());
        let ended = &mut draft.timeline.nodes[node as usize];
        (ended.end, ended.ending) = (Some(step), ending);
        Some(node)
    }

    /// Puts the nodes in the order of an outline.
    pub fn finish(mut self, draft: &mut Draft) {
        let mut paths: Vec<_> = self.paths.drain().collect();
        paths.sort_by_key(|(stack, _)| *stack);
        paths.iter_mut().for_each(|(_, path)| path.fold_missed(draft, self.gap));
        let nodes = &draft.timeline.nodes;
        let mut sizes = vec![1; nodes.len()];
        (1..nodes.len()).rev().for_each(|id| sizes[nodes[id].parent as usize] += sizes[id]);
        let mut order: Vec<_> = (1..nodes.len()).collect();
        order.sort_by_key(|&id| nodes[id].thread);
        // The next free row under each node.
        let (mut free, mut outline) = (vec![0; nodes.len()], vec![0; nodes.len() - 1]);
        for id in order {
            let row = free[nodes[id].parent as usize];
            free[nodes[id].parent as usize] += sizes[id];
            (free[id], outline[row]) = (row + 1, id as Id);
        }
        draft.timeline.outline = outline;
    }
}
