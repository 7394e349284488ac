//! The part of the activation tree that a timeline's steps show.

use super::{Id, Node, addresses::shortener};
use crate::{
    analysis::{scene::Scene, tree::End},
    report::{tree, wording::Wording},
    run::{Event, Kind, Program},
};
use rustc_hash::FxHashMap;

/// Of callers that no earlier step has shown, so many get nodes, and the rest are folded into one.
const UNFOLDED: usize = 4;
/// A fold of fewer is not worth having.
const MIN_FOLD: usize = 8;

#[derive(Default)]
pub(super) struct Nodes {
    pub all: Vec<Node>,
    /// By activation.
    index: FxHashMap<u64, Id>,
}

impl Nodes {
    /// The label of the activation `up` levels from the top of `scene`.
    pub fn label(&self, scene: &Scene, up: usize) -> Option<&str> {
        let id = self.index.get(&scene.stack.frames().iter().nth_back(up)?.id)?;
        Some(&self.all[*id as usize].label)
    }

    /// The node of the running activation, which is added if need be, with its callers.
    pub fn reach(&mut self, scene: &Scene, program: &Program) -> Option<Id> {
        let frames = scene.stack.frames();
        let known = frames.iter().rposition(|frame| self.index.contains_key(&frame.id));
        let mut parent = known.map(|known| self.index[&frames.at(known).id]);
        let mut next = known.map_or(0, |known| known + 1);
        let mut add = |label, depth: usize| {
            self.all.push(Node {
                label,
                thread: scene.thread,
                depth: depth as u32,
                parent,
                first: scene.seq,
                end: None,
            });
            *parent.insert(self.all.len() as Id - 1)
        };
        if frames.len() - next >= UNFOLDED + MIN_FOLD {
            let folded = frames.len() - next - UNFOLDED;
            next += folded;
            self.index.insert(frames.at(next - 1).id, add(tree::folded_calls(folded as u64, false), next));
        }
        for (index, frame) in frames.iter().enumerate().skip(next) {
            let label = Wording::new(&shortener(scene)).label(&scene.call(program, &frame));
            self.index.insert(frame.id, add(label, index + 1));
        }
        parent
    }

    /// Notes how the top activation ends, if it has a node, and gives that.
    pub fn end(&mut self, event: &Event<'_>) -> Option<Id> {
        let id = *self.index.get(&event.stack.top()?.id)?;
        let end = if let Kind::Unwind(cause) = event.kind {
            End::Unwound(cause)
        } else {
            End::Returned(crate::analysis::objects::Locator::result(event))
        };
        let register = event.routine()?.result_register();
        let how = tree::result(&end, register).or_else(|| tree::ending(&end)).unwrap_or_else(|| "returned".to_owned());
        self.all[id as usize].end = Some((event.seq, how));
        Some(id)
    }
}
