//! The source, with the line that runs next and the call sites that wait; and the disassembly.

use super::{
    pane::{FAINT, PLAIN, Pane, hue, span, spread, untabbed},
    player::Player,
};
use crate::report::timeline::{FrameKind, Id, StepKind};
use ratatui::prelude::*;

pub fn source(player: Player<'_>, width: usize) -> Pane<'_> {
    let (timeline, step) = (player.timeline, player.step());
    let Some((id, current)) = player.place().and_then(|place| place.line) else {
        let why = if timeline.tables.files.is_empty() {
            "No source. Build with -g to see lines."
        } else {
            "No source at this step."
        };
        return Pane::empty("Source", why, width);
    };
    let file = &timeline.tables.files[id as usize];
    if let Some(why) = &file.missing {
        return Pane::empty("Source", &format!("{}:{current}: {why}.", file.name), width);
    }
    let is_at = move |place: Option<Id>, row: usize| {
        place.is_some_and(|place| timeline.tables.places[place as usize].line == Some((id, row as u32 + 1)))
    };
    let stack = move || timeline.tables.stack(step.state.stack);
    let (digits, current_row) = (file.lines.len().to_string().len(), (current as usize).saturating_sub(1));
    let row = move |row: usize| {
        let waiting: Vec<_> = stack().filter(|(link, _)| is_at(link.place, row)).collect();
        let (sign, style) = match waiting.first() {
            _ if row == current_row => ('▶', hue(step.depth).bold()),
            Some((link, _)) => ('▷', hue(link.depth)),
            None => (' ', PLAIN),
        };
        let gutter = span(format!("{sign}{:digits$} ", row + 1), if sign == ' ' { FAINT } else { style });
        let line = Line::from(vec![gutter, span(untabbed(&file.lines[row], 4), style)]);
        let tag = match waiting[..] {
            [] => String::new(),
            [(_, frame)] => format!(" {} waits", frame.label),
            _ if stack().any(|(_, frame)| frame.kind == FrameKind::Folded) => " many waiting".to_owned(),
            _ => format!(" {} waiting", waiting.len()),
        };
        // The code matters more than its tag.
        let tag = span(tag, FAINT);
        if line.width() + tag.width() <= width { spread(line, span(" ", PLAIN), tag, width) } else { line }
    };
    let next_visit = move |row| {
        let mut later_first = (player.at + 1..timeline.steps.len()).chain(0..=player.at);
        later_first.find(|&at| timeline.steps[at].kind == StepKind::Line && is_at(timeline.steps[at].state.place, row))
    };
    let pane = Pane::new(format!("Source {}:{current}", file.name), file.lines.len(), vec![current_row], row);
    Pane { step_of: Box::new(next_visit), ..pane }
}

pub fn assembly(player: Player<'_>, width: usize) -> Pane<'_> {
    let Some((id, current)) = player.place().and_then(|place| place.instruction) else {
        return Pane::empty("Assembly", "No traced code is running.", width);
    };
    let (listing, current) = (&player.timeline.tables.listings[id as usize], current as usize);
    let all = &listing.instructions;
    let row = move |row: usize| {
        let (sign, style) = if row == current { ('▶', hue(player.step().depth).bold()) } else { (' ', PLAIN) };
        let gutter = span(format!("{sign}{:+4} ", all[row].offset), if row == current { style } else { FAINT });
        let (line, phase) = (Line::from(vec![gutter, span(&all[row].text, style)]), all[row].phase);
        let is_news = row == 0 || all[row - 1].phase != phase;
        if is_news && line.width() + phase.len() < width {
            spread(line, span(" ", PLAIN), span(phase, FAINT), width)
        } else {
            line
        }
    };
    Pane::new(format!("Assembly {}", listing.function), all.len(), vec![current], row)
}
