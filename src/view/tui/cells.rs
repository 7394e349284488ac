//! Lines that show cells, with the bytes that can be chosen in them.

use super::pane::{ALARM, CHANGED, Choice, FAINT, PLAIN, Pane, span};
use crate::report::timeline::{CardAt, Field, Stored};
use ratatui::prelude::*;

/// The sign and the style of a cell.
pub fn look_of(card: CardAt<'_>, field: &Field, stored: &Stored) -> (&'static str, Style) {
    if card.arrows(field).iter().any(|arrow| arrow.dangles) {
        ("✖", ALARM)
    } else if !card.is_known(field) {
        (" ", FAINT)
    } else if stored.touches(&card.range(field.offset, field.size)) {
        ("●", CHANGED)
    } else {
        (" ", PLAIN)
    }
}

#[derive(Default)]
pub struct Rows {
    pub lines: Vec<Line<'static>>,
    pub headings: Vec<usize>,
    choices: Vec<Choice>,
    /// The last line with a cell that has just been stored to.
    pub last_change: Option<usize>,
}

impl Rows {
    /// Notes that the next line shows `field`, a part of `owner`.
    pub fn note(&mut self, card: CardAt<'_>, field: &Field, owner: &str, stored: &Stored) {
        let (row, bytes) = (self.lines.len(), card.range(field.offset, field.size));
        if card.is_known(field) && stored.touches(&bytes) {
            self.last_change = Some(row);
        }
        let name = [owner, &field.name].join(" ").trim().to_owned();
        self.choices.extend((!bytes.is_empty()).then_some(Choice { row, bytes, name }));
    }

    /// Adds `fields` side by side after `lead`, in as many lines of `width` as they need.
    pub fn flow(
        &mut self,
        card: CardAt<'_>,
        fields: &[Field],
        owner: &str,
        stored: &Stored,
        lead: Line<'static>,
        width: usize,
    ) {
        let indent = lead.width().min(width / 3);
        let mut line = lead;
        for (index, field) in fields.iter().enumerate() {
            let (sign, style) = look_of(card, field, stored);
            // A name says where a pointer leads, in place of the dot that the page's arrow starts at.
            let value = match card.pointee(field) {
                "" => card.value(field).to_owned(),
                pointee => [card.value(field).trim_start_matches(['●', '✖']), pointee].concat().trim_start().to_owned(),
            };
            let name = if field.name.is_empty() { " ".to_owned() } else { format!(" {}", field.name) };
            let cell = Line::from(vec![span(name, FAINT), span(format!("{sign}{value} "), style)]);
            if line.width() + cell.width() > width + 1 && (index > 0 || line.width() > indent) {
                self.lines.push(std::mem::replace(&mut line, Line::from(" ".repeat(indent))));
            }
            self.note(card, field, owner, stored);
            line.extend(cell);
        }
        self.lines.push(line);
    }

    /// Their pane, which brings the lines that are `wanted` into sight, and then the last change.
    pub fn pane<'a>(self, title: String, wanted: impl IntoIterator<Item = usize>) -> Pane<'a> {
        let wanted = wanted.into_iter().chain(self.last_change).collect();
        Pane { headings: self.headings, choices: self.choices, ..Pane::of_rows(title, self.lines, wanted) }
    }
}
