//! The stack: frames from high addresses down to rsp, or the textbook's records of them.

use super::{
    pane::{ALARM, CHANGED, FAINT, PLAIN, Pane, STRONG, hue, span, spread},
    player::Player,
};
use crate::{
    report::timeline::{Frame, FrameKind, Slot, State, Tables},
    view::text::{Width, lines, padded, printable},
};
use ratatui::prelude::*;

/// A short address fills the column of values, with the space after it.
const VALUE: usize = 8;
const FIELD: usize = 20;

/// How wide the pane is, and its column of offsets.
#[derive(Clone, Copy)]
struct Widths {
    pane: usize,
    offset: usize,
}

/// The rows of a slot, without the frame's edge. A long value pushes the meaning along or down.
fn slot_rows(slot: &Slot, state: &State, changed: bool, widths: Widths) -> Vec<Line<'static>> {
    let registers = [("rbp", state.rbp), ("rsp", state.rsp)];
    let here: Vec<_> = registers.iter().filter(|(_, at)| at.is_some_and(|at| slot.holds(at))).map(|it| it.0).collect();
    let marker = if here.is_empty() { String::new() } else { format!(" ◄ {}", here.join(" ")) };
    let (sign, style) = match () {
        () if slot.damaged => ("✖", ALARM),
        () if changed => ("●", CHANGED),
        () => (" ", if slot.known { PLAIN } else { FAINT }),
    };
    let (value, meaning) = (&slot.value, format!("{}{}", slot.declaration, slot.meaning));
    let lead = format!("{} {} ", slot.label, padded(&slot.offset, widths.offset));
    let room = widths.pane.saturating_sub(2 + lead.width()).max(2 * VALUE + marker.width());
    let text = printable(&format!("{} {meaning}", padded(value, VALUE - 1))).into_owned();
    let first = lines(&text, room - marker.width()).swap_remove(0);
    let rest = Some(text[first.len()..].trim_start()).filter(|rest| !rest.is_empty());
    let indent = 1 + lead.width() + VALUE;
    let rest = rest.into_iter().flat_map(|rest| lines(rest, room - VALUE));
    let rest = rest.map(|text| span(format!("{:indent$}{text}", ""), style).into());
    let line = Line::from(vec![span(sign, style), span(lead, FAINT), span(first, style)]);
    [spread(line, span(" ", PLAIN), span(marker, STRONG), widths.pane - 1)].into_iter().chain(rest).collect()
}

fn record_rows(tables: &Tables, frame: &Frame, width: usize) -> Vec<Line<'static>> {
    let fields = frame.record.iter().map(|&id| &tables.fields[id as usize]).flat_map(|(field, text)| {
        let texts = text.lines().flat_map(|entry| lines(entry, width.saturating_sub(FIELD + 2))).enumerate();
        texts.map(move |(index, text)| {
            Line::from(vec![span(format!(" {:FIELD$}", if index == 0 { field } else { "" }), FAINT), span(text, PLAIN)])
        })
    });
    fields.collect()
}

pub fn stack(player: Player<'_>, width: usize) -> Pane<'_> {
    let (tables, state) = (&player.timeline.tables, &player.step().state);
    if state.stack.is_none() {
        return Pane::empty("Stack", "There is no stack to show at this step.", width);
    }
    let before = player.step_before();
    let offset = tables.slots_of(state.stack).map(|slot| slot.offset.len()).fold("rbp-16".len(), usize::max);
    let (mut rows, mut headings, mut last_change) = (Vec::new(), Vec::new(), None);
    for (link, frame) in tables.stack(state.stack).collect::<Vec<_>>().into_iter().rev() {
        let colour = if frame.kind == FrameKind::Own { hue(link.depth) } else { FAINT };
        let label = Line::from(vec![span("┌ ", colour), span(format!("{} ", frame.label), colour.bold())]);
        headings.push(rows.len());
        rows.push(spread(label, span("─", colour), span(format!(" {}", frame.summary), colour), width));
        let mut body = Vec::new();
        if player.textbook {
            body = record_rows(tables, frame, width);
        } else {
            for slot in frame.slots.iter().map(|&id| &tables.slots[id as usize]) {
                let changed = tables.is_changed(slot, link.depth, player.step(), before);
                last_change = changed.then_some(rows.len() + body.len()).or(last_change);
                body.extend(slot_rows(slot, state, changed, Widths { pane: width, offset }));
            }
            let aside = frame.aside.iter().flat_map(|text| lines(text, width - 2));
            body.extend(aside.map(|text| Line::from(span(format!(" {text}"), PLAIN.italic()))));
        }
        rows.extend(body.into_iter().map(|line| Line::from_iter([span("│", colour)].into_iter().chain(line))));
    }
    // Starting from the oldest frame each time shows as many callers as there is room for.
    let record = headings.last().copied().filter(|_| player.textbook);
    let wanted = [0, rows.len() - 1].into_iter().chain(record).chain(last_change).collect();
    let title = if player.textbook { "Stack, as the textbook's records" } else { "Stack, high addresses first" };
    Pane { headings, ..Pane::of_rows(title, rows, wanted) }
}
