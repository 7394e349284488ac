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
}

/// Boxes that share their columns.
struct Table<'a> {
    blocks: &'a [Block],
    look: Look,
    /// The heading of the second column.
    place: &'a str,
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
    /// Puts a layout into words.
    pub fn new(layout: &Layout, look: Look, handout: Handout) -> Self {
        Self { sheet: Sheet::new(layout, handout, look.width / 2), look }
    }

    /// Writes the stack, the sums under it, and the objects outside it.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { sheet, look } = self;
        Table::new(&sheet.blocks, *look, "offset", sheet.addresses.width()).write(out)?;
        if let Some(warning) = &sheet.warning {
            writeln!(out, "{}", look.paint(ALARM, wrapped("", warning, look.width)))?;
        }
        for (lead, text) in &sheet.footnotes {
            writeln!(out, "{}", look.paint(FAINT, wrapped(lead, text, look.width)))?;
        }
        if sheet.objects.is_empty() {
            return Ok(());
        }
        writeln!(out)?;
        Table::new(&sheet.objects, *look, "name", "addr".len()).write(out)
    }
}

impl<'a> Table<'a> {
    /// Measures the columns.
    fn new(blocks: &'a [Block], look: Look, place: &'a str, min_address: usize) -> Self {
        /// A longer name pushes its own row along.
        const MAX_PLACE: usize = 14;
        let widest = |cell: fn(&Row) -> &str, least| {
            blocks.iter().flat_map(|block| &block.rows).map(|row| cell(row).width()).fold(least, usize::max)
        };
        let (address, size) = (widest(|row| &row.address, min_address), widest(|row| &row.size, "size".len()));
        Self { blocks, look, place, address, offset: widest(|row| &row.offset, place.len()).min(MAX_PLACE), size }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let heading = format!("{}{:VALUE$}  meaning", self.lead("addr", ' ', self.place, "size"), "value");
        writeln!(out, "{}", self.look.paint(FAINT, heading))?;
        for (index, block) in self.blocks.iter().enumerate() {
            writeln!(out, "{}", self.rule(if index == 0 { ['┌', '┐'] } else { ['├', '┤'] }, block))?;
            let mut lines = block.rows.iter().flat_map(|row| self.row(row)).chain(self.notes(&block.notes));
            lines.try_for_each(|line| writeln!(out, "{line}"))?;
        }
        writeln!(out, "{}", self.rule(['└', '┘'], &Block::default()))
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
        let (address, offset) = (
            padded(address, self.address),
            padded(&clipped(offset, self.offset.max(self.look.width / 4)), self.offset),
        );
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
