//! A laid-out stack as a table: a box for each frame, and a row for each slot.

use super::{ALARM, FAINT, Look, NOTE, RETURN, STRONG, Width, clipped, padded, wrapped};
use crate::{
    analysis::{
        landmarks::Reason,
        layout::{Layout, Role},
        scene::Scene,
    },
    report::{
        card::OffStack,
        sheet::{self, Block, Handout, Kind, Notes, Row, Sheet},
        wording::Wording,
    },
    run::About,
};
use anstyle::Style;
use std::io::{self, Write};

/// A code address fills the column of values.
const VALUE: usize = 14;
/// The first two columns of an activation record.
const FIELD: usize = 20;
const ENTRY: usize = 28;

/// Draws one layout.
pub struct Drawing {
    /// What it says.
    pub sheet: Sheet,
    look: Look,
    /// The widths of the first three columns.
    address: usize,
    offset: usize,
    size: usize,
}

/// Says which moment a scene is of, and why it was chosen.
pub fn caption(scene: &Scene, about: &About, reason: Option<Reason>, handout: Handout, look: Look) -> String {
    let text = sheet::caption(scene, about.detail, reason, Wording { blank: handout.blank, ..Wording::FULL });
    look.paint(STRONG, wrapped("", &text, look.width)).to_string()
}

impl Drawing {
    /// Measures the columns.
    pub fn new(layout: &Layout, look: Look, handout: Handout) -> Self {
        let sheet = Sheet::new(layout, handout, look.width / 2);
        Self {
            look,
            address: sheet.rows().map(|row| row.address.len()).fold(sheet.addresses.width(), usize::max),
            offset: sheet.rows().map(|row| row.offset.len()).fold("offset".len(), usize::max),
            size: sheet.rows().map(|row| row.size.len()).fold("size".len(), usize::max),
            sheet,
        }
    }

    /// Writes the table, and the sums under it.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { sheet, look, .. } = self;
        let heading = format!("{}{:VALUE$}  meaning", self.lead("addr", ' ', "offset", "size"), "value");
        writeln!(out, "{}", look.paint(FAINT, heading))?;
        for (index, block) in sheet.blocks.iter().enumerate() {
            writeln!(out, "{}", self.rule(if index == 0 { ['┌', '┐'] } else { ['├', '┤'] }, block))?;
            let mut lines = block.rows.iter().flat_map(|row| self.row(row)).chain(self.notes(&block.notes));
            lines.try_for_each(|line| writeln!(out, "{line}"))?;
        }
        writeln!(out, "{}", self.rule(['└', '┘'], &Block::default()))?;
        if let Some(warning) = &sheet.warning {
            writeln!(out, "{}", look.paint(ALARM, wrapped("", warning, look.width)))?;
        }
        let mut footnotes = sheet.footnotes.iter().map(|(lead, text)| wrapped(lead, text, look.width));
        footnotes.try_for_each(|note| writeln!(out, "{}", look.paint(FAINT, note)))
    }

    fn margin(&self) -> usize {
        self.address + 2
    }

    fn rule(&self, [left, right]: [char; 2], Block { kind, title, size, .. }: &Block) -> String {
        let spaced = |text: &str| if text.is_empty() { String::new() } else { format!(" {text} ") };
        let (room, size) = (self.look.width.min(100) - self.margin() - 4, spaced(size));
        let title = format!("{title}{}", if *kind == Kind::Fold { "; see --limit" } else { "" });
        let title = spaced(&clipped(&title, room.saturating_sub(size.width() + 3)));
        let line = "─".repeat(room.saturating_sub(title.width() + size.width()));
        let [start, end] =
            [format!("{left}─"), format!("{line}{size}─{right}")].map(|part| self.look.paint(FAINT, part));
        format!("{:1$}{start}{2}{end}", "", self.margin(), self.look.paint(STRONG, title))
    }

    fn lead(&self, address: &str, mark: char, offset: &str, size: &str) -> String {
        let (address, offset) = (padded(address, self.address), padded(offset, self.offset));
        format!("{address}{mark} {offset}  {size:>0$}  ", self.size)
    }

    fn row(&self, row: &Row) -> Vec<String> {
        let lead = self.lead(&row.address, if row.marked { '*' } else { ' ' }, &row.offset, &row.size);
        let marker = if row.registers.is_empty() { String::new() } else { format!(" ◄ {}", row.registers) };
        let style = match row.role {
            _ if row.damaged => ALARM,
            _ if row.is_gap => FAINT,
            Role::ReturnAddress => RETURN,
            _ => Style::new(),
        };
        let (mut lines, indent) = (self.lines(&lead, &row.value, &row.meaning, &marker, style), lead.width());
        let raw = row.raw(if indent + 47 <= self.look.width { 16 } else { 8 });
        lines.extend(raw.map(|line| format!("{:indent$}{}", "", self.look.paint(FAINT, line))));
        lines
    }

    fn notes(&self, Notes { variables, remarks, record }: &Notes) -> Vec<String> {
        let (look, margin) = (self.look, " ".repeat(self.margin()));
        let columns = self.lead("", ' ', "", "").width() - margin.len() - 1;
        let variables = variables.iter().flat_map(|OffStack { place, value, meaning }| {
            self.lines(&format!("{margin}{} ", padded(place, columns)), value, meaning, "", Style::new())
        });
        let remarks = remarks.iter().map(|text| look.paint(FAINT, wrapped(&margin, text, look.width)).to_string());
        let record = record.iter().enumerate().map(|(index, [field, what, place])| {
            let line = format!("{margin}│ {field:FIELD$}{}{place}", padded(&clipped(what, ENTRY - 1), ENTRY));
            look.paint(if index == 0 { FAINT } else { Style::new() }, clipped(line.trim_end(), look.width)).to_string()
        });
        variables.chain(remarks).chain(record).collect()
    }

    /// A long value runs on, and pushes the meaning along or down.
    fn lines(&self, lead: &str, value: &str, meaning: &str, marker: &str, style: Style) -> Vec<String> {
        let width = self.look.width.min(100);
        let (room, start) = (width - marker.width(), format!("{lead}{}  ", padded(value, VALUE)));
        let text = if value.width() <= VALUE || start.width() + meaning.width() <= room {
            wrapped(&start, meaning, room)
        } else {
            let indent = " ".repeat(lead.width() + VALUE + 2);
            format!("{}\n{}", wrapped(lead, value, room), wrapped(&indent, meaning, room))
        };
        let painted = text.lines().enumerate().map(|(index, line)| match index {
            0 if !marker.is_empty() => {
                format!("{}{}", self.look.paint(style, padded(line, room)), self.look.paint(NOTE, marker))
            }
            _ => self.look.paint(style, line).to_string(),
        });
        painted.collect()
    }
}
