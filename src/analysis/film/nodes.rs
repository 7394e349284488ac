//! The part of the activation tree that a film's steps show.

use super::{Id, Node, spelling::shortened};
use crate::{
    analysis::{
        label,
        scene::{Phase, Scene},
        words::counted,
    },
    run::{Event, Kind, Program},
};
use rustc_hash::FxHashMap;

/// Of callers that no earlier step has shown, so many get nodes, and the rest are folded into one.
const UNFOLDED: usize = 4;
/// A fold of fewer is not worth having.
const LEAST_FOLD: usize = 8;

#[derive(Default)]
pub(super) struct Nodes {
    pub all: Vec<Node>,
    /// By activation.
    index: FxHashMap<u64, Id>,
}

impl Nodes {
    /// The node of the activation `up` levels from the top of `scene`.
    pub fn label(&self, scene: &Scene, up: usize) -> Option<&str> {
        let id = self.index.get(&scene.stack.frames().iter().nth_back(up)?.id)?;
        Some(&self.all[*id as usize].label)
    }

    /// The node of the running activation, which is added if need be, with its callers.
    pub fn reach(&mut self, scene: &Scene, program: &Program) -> Option<Id> {
        let frames = scene.stack.frames();
        let known = frames.iter().rposition(|frame| self.index.contains_key(&frame.id));
        let mut parent = known.map(|known| self.index[&frames[known].id]);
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
        if frames.len() - next >= UNFOLDED + LEAST_FOLD {
            let folded = frames.len() - next - UNFOLDED;
            next += folded;
            self.index.insert(frames[next - 1].id, add(format!("… {}", counted(folded as u64, "call")), next));
        }
        for (index, frame) in frames.iter().enumerate().skip(next) {
            // A string that can change is the argument's only at the call itself.
            let at_its_call = scene.phase == Phase::Called && index + 1 == frames.len();
            let peek = |at| if at_its_call { scene.machine.text_at(at) } else { scene.machine.modules.text_at(at) };
            let label = label::call(&program[frame.routine], &program.arguments(&scene.stack, frame, &peek));
            self.index.insert(frame.id, add(shortened(scene, &label), index + 1));
        }
        parent
    }

    /// Notes how the top activation ends, if it has a node, and gives that.
    pub fn end(&mut self, event: &Event<'_>) -> Option<Id> {
        let id = *self.index.get(&event.stack.top()?.id)?;
        let how = match (event.kind, event.result()) {
            (Kind::Unwind(cause), _) => format!("ended: {}", cause.name()),
            (_, Some(result)) => format!("= {}", label::brief(&result)),
            (_, None) => "returned".to_owned(),
        };
        self.all[id as usize].end = Some((event.seq, how));
        Some(id)
    }
}
