//! Lays out the activation trees that are small enough for the page to draw as the textbook does.

use crate::{
    report::{
        timeline::{Id, Timeline, WORDS},
        tree::{Entry, Outline},
    },
    view::{
        figure::tidy,
        text::{Width, clipped},
    },
};
use serde::Serialize;
use std::collections::BTreeMap;

const MAX_NODES: usize = 64;
/// The most characters of a label.
const MAX_LABEL: usize = 28;

/// A node's box, in pixels at the diagram's own size of text.
#[derive(Serialize)]
pub struct NodeBox {
    node: Id,
    middle: i64,
    width: i64,
    label: String,
    ending: String,
}

fn boxes(timeline: &Timeline, nodes: &[Id]) -> Vec<NodeBox> {
    let mut outline = Outline { entries: nodes.iter().map(|_| Entry::default()).collect(), ..Outline::default() };
    let mut boxes = Vec::new();
    for (index, &id) in nodes.iter().enumerate() {
        let node = &timeline.nodes[id as usize];
        let parent = nodes.iter().position(|&other| other == node.parent);
        parent.map_or(&mut outline.roots, |parent| &mut outline.entries[parent].children).push(index);
        let [label, ending] = [node.label, node.ending].map(|text| clipped(&timeline.texts[text as usize], MAX_LABEL));
        // The state of a live node is in a narrower font.
        let columns = label.width().max(ending.width()).max(WORDS.running.len() - 1) as i64;
        boxes.push(NodeBox { node: id, middle: 0, width: (columns * 17 / 4 + 6) * 2, label, ending });
    }
    let middles = tidy::middles(&outline, &Vec::from_iter(boxes.iter().map(|it| it.width)));
    boxes.into_iter().zip(middles).map(|(it, middle)| NodeBox { middle, ..it }).collect()
}

/// By thread.
pub fn all(timeline: &Timeline) -> BTreeMap<u32, Vec<NodeBox>> {
    let thread_of = |id: &Id| timeline.nodes[*id as usize].thread;
    let trees = timeline.outline.chunk_by(|a, b| thread_of(a) == thread_of(b)).filter(|nodes| nodes.len() <= MAX_NODES);
    trees.map(|nodes| (thread_of(&nodes[0]), boxes(timeline, nodes))).collect()
}
