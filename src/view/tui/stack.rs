//! The stack: its frames, or the textbook's records of them.

use super::{
    cells::{Rows, look_of},
    pane::{ALARM, FAINT, PLAIN, Pane, STRONG, hue, span, spread},
    player::Player,
};
use crate::{
    report::timeline::{CardAt, CardKind, Row, Stored, WORDS},
    view::text::{Width, lines, padded, printable},
};
use ratatui::prelude::*;

/// A short address fills the column of values, with the space after it.
const VALUE: usize = 8;
const FIELD: usize = 20;

/// What the rows of all frames have in common.
struct Columns<'a> {
    player: Player<'a>,
    stored: Stored,
    /// How wide the pane is without a frame's edge, and its column of offsets.
    width: usize,
    offset: usize,
}

impl Columns<'_> {
    /// The lines of a slot. A long value pushes the meaning along or down, and members and elements go under it.
    fn slot(&self, card: CardAt<'_>, row: &Row, rows: &mut Rows) {
        let (timeline, range) = (self.player.timeline, card.range(row.offset, row.size));
        let registers = [("rbp", &timeline.rbp), ("rsp", &timeline.rsp)].into_iter();
        let here: Vec<_> = registers.filter(|(_, at)| range.contains(&at.at(self.player.at))).map(|it| it.0).collect();
        let marker = if here.is_empty() { String::new() } else { format!(" ◄ {}", here.join(" ")) };
        let whole = row.fields.first().filter(|field| field.name.is_empty());
        let (sign, style) = match whole {
            _ if row.is_damaged => ("✖", ALARM),
            Some(field) => look_of(card, field, &self.stored),
            None => (" ", PLAIN),
        };
        let lead = match row.size {
            0 => format!("{} ", padded(&row.position, self.offset + 5)),
            _ => format!("{:04x} {} ", range.start & 0xffff, padded(&row.position, self.offset)),
        };
        let value = padded(whole.map_or("", |field| card.value(field)), VALUE - 1);
        let text = printable(&format!("{value} {}{}", row.declaration, card.fill(&row.meaning))).into_owned();
        let room = self.width.saturating_sub(1 + lead.width()).max(2 * VALUE + marker.width());
        let first = lines(&text, room - marker.width()).swap_remove(0);
        let rest = Some(text[first.len()..].trim_start()).filter(|rest| !rest.is_empty());
        let indent = 1 + lead.width() + VALUE;
        let line = Line::from(vec![span(sign, style), span(lead, FAINT), span(&first, style)]);
        if let Some(field) = whole {
            rows.note(card, field, &row.declaration, &self.stored);
        }
        rows.lines.push(spread(line, span(" ", PLAIN), span(marker, STRONG), self.width));
        let rest = rest.into_iter().flat_map(|rest| lines(rest, room - VALUE));
        rows.lines.extend(rest.map(|text| span(format!("{:indent$}{text}", ""), style).into()));
        if whole.is_none() {
            rows.flow(card, &row.fields, &row.declaration, &self.stored, Line::from("     "), self.width);
        }
    }

    fn record(&self, card: CardAt<'_>, rows: &mut Rows) {
        for (field, phrase) in &card.shape.record {
            let entries = card.fill(phrase);
            let texts =
                entries.lines().flat_map(|entry| lines(entry.trim_start(), self.width.saturating_sub(FIELD + 1)));
            rows.lines.extend(texts.enumerate().map(|(index, text)| {
                let name = format!(" {:FIELD$}", if index == 0 { field } else { "" });
                Line::from(vec![span(name, FAINT), span(text, PLAIN)])
            }));
        }
    }

    /// Adds a frame, with the rows that its `callee` has given up to it.
    fn frame(&self, card: Option<CardAt<'_>>, callee: Option<CardAt<'_>>, rows: &mut Rows) {
        let colour = card.filter(|card| card.shape.kind == CardKind::Own).map_or(FAINT, |card| hue(card.depth()));
        if let Some(card) = card {
            let label = Line::from(vec![span("┌ ", colour), span(format!("{} ", card.label()), colour.bold())]);
            rows.headings.push(rows.lines.len());
            rows.lines.push(spread(
                label,
                span("─", colour),
                span(format!(" {}", card.summary()), colour),
                self.width + 1,
            ));
        }
        let first = rows.lines.len();
        if self.player.textbook {
            if let Some(card) = card {
                self.record(card, rows);
            }
        } else {
            let own =
                card.into_iter().flat_map(|it| it.shape.rows[it.shape.given_up..].iter().map(move |row| (it, row)));
            let gained =
                callee.into_iter().flat_map(|it| it.shape.rows[..it.shape.given_up].iter().map(move |row| (it, row)));
            let mut slots: Vec<_> = own.chain(gained).collect();
            if self.player.timeline.upwards {
                slots.reverse();
            }
            slots.into_iter().for_each(|(card, row)| self.slot(card, row, rows));
            let remarks = card.iter().flat_map(|card| &card.shape.remarks).flat_map(|text| lines(text, self.width - 1));
            rows.lines.extend(remarks.map(|text| Line::from(span(format!(" {text}"), PLAIN.italic()))));
        }
        rows.lines[first..].iter_mut().for_each(|line| line.spans.insert(0, span("│", colour)));
    }
}

pub fn stack(player: Player<'_>, width: usize) -> Pane<'_> {
    let timeline = player.timeline;
    let cards = timeline.listed(&timeline.stack, player.at);
    if cards.is_empty() {
        return Pane::empty("Stack", WORDS.no_stack, width);
    }
    let in_memory = cards.iter().flat_map(|card| &card.shape.rows).filter(|row| row.size > 0);
    let offset = in_memory.map(|row| row.position.len()).fold("rbp-16".len(), usize::max);
    let columns = Columns { player, stored: player.stored(), width: width - 1, offset };
    // The oldest frame's caller has no box, but may have a row.
    let mut pairs: Vec<_> =
        (0..=cards.len()).map(|at| (at.checked_sub(1).map(|it| cards[it]), cards.get(at).copied())).collect();
    if timeline.upwards {
        pairs.reverse();
    }
    let mut rows = Rows::default();
    pairs.into_iter().for_each(|(card, callee)| columns.frame(card, callee, &mut rows));
    // Starting from the oldest frame each time shows as many callers as there is room for.
    let ends = if timeline.upwards { [rows.lines.len() - 1, 0] } else { [0, rows.lines.len() - 1] };
    let record = rows.headings.last().copied().filter(|_| player.textbook && !timeline.upwards);
    let title = match (player.textbook, timeline.upwards) {
        (true, _) => "as the textbook's records",
        (_, true) => WORDS.upwards,
        (_, false) => WORDS.downwards,
    };
    rows.pane(format!("Stack, {title}"), ends.into_iter().chain(record))
}
