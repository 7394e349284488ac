//! The source, with the line that runs next and the call sites that wait; and the disassembly.

use super::{
    pane::{FAINT, PLAIN, Pane, hue, span, spread, untabbed},
    player::Player,
};
use crate::report::timeline::{CardKind, WORDS, filled};
use ratatui::prelude::*;

pub fn source(player: Player<'_>, width: usize) -> Pane<'_> {
    let (timeline, step) = (player.timeline, player.step());
    let Some((id, current)) = step.place.line else {
        let why = if timeline.files.is_empty() { WORDS.no_source_at_all } else { WORDS.no_source };
        return Pane::empty("Source", why, width);
    };
    let file = &timeline.files[id as usize];
    if let Some(why) = &file.missing {
        return Pane::empty("Source", &format!("{}:{current}: {why}.", file.name), width);
    }
    let stack = timeline.listed(&timeline.stack, player.at);
    let (digits, current_row) = (file.lines.len().to_string().len(), (current as usize).saturating_sub(1));
    let row = move |row: usize| {
        let waiting: Vec<_> =
            stack.iter().rev().filter(|card| card.place().line == Some((id, row as u32 + 1))).collect();
        let (sign, style) = match waiting.first() {
            _ if row == current_row => ('▶', hue(step.depth).bold()),
            Some(card) => ('▷', hue(card.depth())),
            None => (' ', PLAIN),
        };
        let gutter = span(format!("{sign}{:digits$} ", row + 1), if sign == ' ' { FAINT } else { style });
        let line = Line::from(vec![gutter, span(untabbed(&file.lines[row], 4), style)]);
        let tag = match waiting[..] {
            [] => String::new(),
            [card] => filled(WORDS.waits, &[card.label()]),
            _ if stack.iter().any(|card| card.shape.kind == CardKind::Folded) => WORDS.many_waiting.to_owned(),
            _ => filled(WORDS.waiting, &[&waiting.len().to_string()]),
        };
        // The code matters more than its tag.
        let tag = span(tag, FAINT);
        if line.width() + tag.width() < width { spread(line, span(" ", PLAIN), tag, width) } else { line }
    };
    let next_visit = move |row: usize| Some(timeline.visit(id, row as u32 + 1, player.at));
    let pane = Pane::new(format!("Source {}:{current}", file.name), file.lines.len(), vec![current_row], row);
    Pane { step_of: Box::new(next_visit), ..pane }
}

pub fn assembly(player: Player<'_>, width: usize) -> Pane<'_> {
    let Some((id, current)) = player.step().place.instruction else {
        return Pane::empty("Assembly", WORDS.no_code, width);
    };
    let (listing, current) = (&player.timeline.listings[id as usize], current as usize);
    let all = &listing.instructions;
    let row = move |row: usize| {
        let (sign, style) = if row == current { ('▶', hue(player.step().depth).bold()) } else { (' ', PLAIN) };
        let gutter = span(format!("{sign}{:>4} ", all[row].offset), if row == current { style } else { FAINT });
        let (line, phase) = (Line::from(vec![gutter, span(&all[row].text, style)]), &all[row].phase);
        let is_news = row == 0 || all[row - 1].phase != *phase;
        if is_news && line.width() + phase.len() < width {
            spread(line, span(" ", PLAIN), span(phase, FAINT), width)
        } else {
            line
        }
    };
    Pane::new(format!("Assembly {}", listing.function), all.len(), vec![current], row)
}
