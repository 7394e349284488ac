//! The registers, and what the program has written so far.

use super::{
    pane::{CHANGED, FAINT, PLAIN, Pane, span, untabbed},
    player::Player,
};
use crate::{
    report::timeline::{Channel, REGISTERS, WORDS},
    view::text::lines,
};
use ratatui::prelude::*;

/// A register with a short address takes so many columns, and one with a longer value a multiple.
const CELL: usize = 12;

pub fn registers(player: Player<'_>, width: usize) -> Pane<'_> {
    let timeline = player.timeline;
    let values = |at| Vec::from_iter(timeline.parts.iter().take(REGISTERS.len()).map(|track| timeline.text(track, at)));
    let (now, before) = (values(player.at), player.before().map(values).unwrap_or_default());
    if now.first().is_none_or(|rsp| rsp.is_empty()) {
        return Pane::empty("Registers", WORDS.no_registers, width);
    }
    let mut rows: Vec<Line<'_>> = Vec::new();
    for (index, (name, value)) in REGISTERS.iter().zip(now).enumerate() {
        let changed = before.get(index).is_some_and(|old| !old.is_empty() && *old != value);
        let (sign, style) = if changed { ('●', CHANGED) } else { (' ', PLAIN) };
        let cell = Line::from(vec![span(format!("{name:3}"), FAINT), span(format!("{sign}{value}"), style)]);
        let start = |row: &Line<'_>| (row.width() + 1).next_multiple_of(CELL);
        match rows.last_mut().filter(|row| start(row) + cell.width() <= width) {
            Some(row) => row.extend([span(" ".repeat(start(row) - row.width()), PLAIN)].into_iter().chain(cell)),
            None => rows.push(cell),
        }
    }
    Pane::of_rows("Registers", rows, vec![0])
}

pub fn output(player: Player<'_>, width: usize) -> Pane<'_> {
    let writes = &player.timeline.output[..player.timeline.output.partition_point(|write| write.step <= player.at)];
    if writes.is_empty() {
        return Pane::empty("Output", WORDS.no_output, width);
    }
    let mut rows = Vec::new();
    for writes in writes.chunk_by(|a, b| a.channel == b.channel) {
        let text: String = writes.iter().map(|write| write.text.as_str()).collect();
        let style = match writes[0].channel {
            Channel::Stdin => PLAIN.underlined(),
            Channel::Stdout => PLAIN,
            Channel::Stderr => PLAIN.red().italic(),
        };
        rows.extend(text.lines().flat_map(|line| lines(&untabbed(line, 8), width)).map(|line| (line, style)));
    }
    let wanted = vec![rows.len().saturating_sub(1)];
    Pane::new("Output", rows.len(), wanted, move |row| span(&rows[row].0, rows[row].1).into())
}
