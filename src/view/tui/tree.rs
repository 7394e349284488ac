//! The activation tree as an outline, with the path from the root to the running activation lit.

use super::{
    pane::{FAINT, PLAIN, Pane, hue, span},
    player::Player,
};
use crate::report::timeline::Timeline;
use ratatui::prelude::*;

/// A timeline's nodes in the order of an outline, thread by thread.
pub struct Rows {
    nodes: Vec<usize>,
    /// By node.
    places: Vec<Place>,
}

#[derive(Clone, Copy, Default)]
struct Place {
    row: usize,
    level: usize,
    /// How many rows it and its descendants take.
    rows: usize,
}

impl Rows {
    pub fn new(timeline: &Timeline) -> Self {
        let count = timeline.nodes.len();
        let parent = |node: usize| timeline.nodes[node].parent.map(|parent| parent as usize);
        let mut places = vec![Place { rows: 1, ..Place::default() }; count];
        for (node, parent) in (0..count).rev().filter_map(|node| Some((node, parent(node)?))) {
            places[parent].rows += places[node].rows;
        }
        let mut order: Vec<_> = (0..count).collect();
        order.sort_by_key(|&node| timeline.nodes[node].thread);
        // The next free row under each node, and last that for a root.
        let (mut free, mut nodes) = (vec![0; count + 1], vec![0; count]);
        for node in order {
            let row = free[parent(node).unwrap_or(count)];
            free[parent(node).unwrap_or(count)] += places[node].rows;
            (free[node], nodes[row]) = (row + 1, node);
            places[node] =
                Place { row, level: parent(node).map_or(0, |parent| places[parent].level + 1), ..places[node] };
        }
        Self { nodes, places }
    }

    pub fn pane<'a>(&'a self, player: Player<'a>, width: usize) -> Pane<'a> {
        const TITLE: &str = "Activation tree";
        let (timeline, step) = (player.timeline, player.step());
        let [start, end] = [step.thread, step.thread + 1]
            .map(|thread| self.nodes.partition_point(|&node| timeline.nodes[node].thread < thread));
        if start == end {
            return Pane::empty(TITLE, "This thread made no traced call.", width);
        }
        let current = step.node.map(|node| self.places[node as usize]);
        // The levels nearest the root scroll out of sight, so that a deep call keeps room for its name.
        let hidden = current.map_or(0, |place| place.level.saturating_sub(width / 5));
        let parent = |&node: &usize| timeline.nodes[node].parent.map(|parent| parent as usize);
        let end_of = |node: usize| self.places[node].row + self.places[node].rows;
        let row = move |row: usize| {
            let (id, row) = (self.nodes[start + row], start + row);
            let (node, level) = (&timeline.nodes[id], self.places[id].level);
            let guide = |of: usize| match (of == id, parent(&of).is_some_and(|parent| end_of(of) < end_of(parent))) {
                (true, true) => "├ ",
                (true, false) => "└ ",
                (false, true) => "│ ",
                (false, false) => "  ",
            };
            let ancestors = std::iter::successors(Some(id), parent).take(level.saturating_sub(hidden).min(width));
            let mut guides: Vec<_> = ancestors.map(guide).collect();
            guides.extend((level < hidden).then_some("‹ "));
            let (sign, style) = match current {
                Some(place) if place.row == row => ("▶", hue(node.depth).bold()),
                Some(place) if (row..end_of(id)).contains(&place.row) => ("▷", hue(node.depth)),
                _ => (" ", if node.first > step.seq { FAINT } else { PLAIN }),
            };
            let ending = node.end.as_ref().filter(|(seq, _)| *seq <= step.seq).map(|(_, how)| format!(" {how}"));
            let guides = span(guides.into_iter().rev().collect::<String>(), FAINT);
            Line::from(vec![
                span(sign, style),
                guides,
                span(&node.label, style),
                span(ending.unwrap_or_default(), PLAIN),
            ])
        };
        let wanted = current.iter().map(|place| place.row.saturating_sub(start)).collect();
        let step_of = move |row: usize| Some(timeline.step_of(timeline.nodes[self.nodes[start + row]].first));
        Pane { step_of: Box::new(step_of), ..Pane::new(TITLE, end - start, wanted, row) }
    }
}
