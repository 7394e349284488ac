//! The activation tree as an outline, with the path from the root to the running activation lit.

use super::{
    pane::{CHANGED, FAINT, PLAIN, Pane, fitted, hue, span},
    player::Player,
};
use crate::report::timeline::{Timeline, WORDS};
use ratatui::prelude::*;

/// For each node, whether a sibling follows it.
pub struct Siblings(Vec<bool>);

impl Siblings {
    pub fn new(timeline: &Timeline) -> Self {
        let mut has_child = vec![false; timeline.nodes.len()];
        let is_followed =
            timeline.nodes.iter().rev().map(|node| std::mem::replace(&mut has_child[node.parent as usize], true));
        let mut is_followed: Vec<_> = is_followed.collect();
        is_followed.reverse();
        Self(is_followed)
    }

    pub fn pane<'a>(&'a self, player: Player<'a>, width: usize) -> Pane<'a> {
        const TITLE: &str = "Activation tree";
        let (timeline, running) = (player.timeline, player.step().node);
        let [start, end] = [player.thread, player.thread + 1]
            .map(|thread| timeline.outline.partition_point(|&node| timeline.nodes[node as usize].thread < thread));
        let outline = &timeline.outline[start..end];
        if outline.is_empty() {
            return Pane::empty(TITLE, WORDS.no_calls, width);
        }
        // The levels nearest the root scroll out of sight, so that a deep call keeps room for its name.
        let hidden = (timeline.nodes[running].level as usize).saturating_sub(width / 5);
        let row = move |row: usize| {
            let id = outline[row] as usize;
            let (node, level) = (&timeline.nodes[id], timeline.nodes[id].level as usize);
            let guide = |of: usize| match (of == id, self.0[of]) {
                (true, true) => "├ ",
                (true, false) => "└ ",
                (false, true) => "│ ",
                (false, false) => "  ",
            };
            let ancestors = std::iter::successors(Some(id), |&id| Some(timeline.nodes[id].parent as usize));
            let mut guides: Vec<_> = ancestors.take(level.saturating_sub(hidden).min(width)).map(guide).collect();
            guides.extend((level < hidden).then_some("‹ "));
            let has_ended = node.end.is_some_and(|end| end <= player.at);
            let (sign, style) = if id == running {
                ("▶", hue(node.depth).bold())
            } else if node.depth == 0 {
                (" ", CHANGED)
            } else if id > running && node.call > player.at {
                (" ", FAINT)
            } else if has_ended {
                (" ", PLAIN)
            } else {
                ("▷", hue(node.depth))
            };
            let guides = span(guides.into_iter().rev().collect::<String>(), FAINT);
            let label = Line::from(vec![span(sign, style), guides, span(&timeline.texts[node.label as usize], style)]);
            // A result keeps its room, and the label gives way.
            let ending = span(
                if has_ended { format!(" {}", timeline.texts[node.ending as usize]) } else { String::new() },
                PLAIN,
            );
            let mut line = fitted(label, width.saturating_sub(ending.width()).max(width / 2));
            line.push_span(ending);
            line
        };
        let wanted = outline.iter().position(|&id| id as usize == running).or(Some(0)).into_iter().collect();
        let step_of = move |row: usize| Some(Ok(timeline.nodes[outline[row] as usize].call));
        Pane { step_of: Box::new(step_of), ..Pane::new(TITLE, outline.len(), wanted, row) }
    }
}
