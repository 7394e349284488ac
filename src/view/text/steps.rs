//! The rows of `trace` for lines and instructions, after their numbers.

use super::{FAINT, Look, NOTE, STRONG, clipped, push_spaces};
use crate::{
    analysis::steps::{Changes, Listed, SourceLine},
    report::{addresses::ShortAddresses, columns::Measured, steps},
    run::Event,
};
use anstyle::Style;
use std::io::{self, Write};

/// The columns that a row's number takes.
pub const MARGIN: usize = 6;
/// The columns of an instruction with its offset.
pub const INSTRUCTION: usize = 26;
const WORD: usize = 9;

/// Writes cells at their columns where it can. One that would pass the edge starts a new line.
pub struct Row {
    look: Look,
    column: usize,
    /// Room for making a cell.
    text: String,
}

/// Adds the number that a row starts with, and one space.
pub fn push_number(line: &mut String, seq: &str) {
    push_spaces(line, (MARGIN - 2).saturating_sub(seq.len()));
    line.extend([seq, " "]);
}

impl Row {
    /// Starts the row of the event with this number.
    pub fn start(out: &mut impl Write, look: Look, seq: &str) -> io::Result<Self> {
        let mut text = String::with_capacity(look.width);
        push_number(&mut text, seq);
        out.write_all(text.as_bytes()).map(|()| Self { look, column: text.len(), text })
    }

    fn cell(&mut self, out: &mut impl Write, column: usize, style: Style, text: &str) -> io::Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        let text = Measured::new(text);
        let (text, mut start) = (text.cut(self.look.width - MARGIN), column.max(self.column + 1));
        self.text.clear();
        if start + text.width > self.look.width {
            start = column.min(self.look.width - text.width);
            if start <= self.column {
                self.text.push('\n');
                self.column = 0;
            }
        }
        push_spaces(&mut self.text, start - self.column);
        self.look.push(&mut self.text, style, &text.text, 0);
        self.column = start + text.width;
        out.write_all(self.text.as_bytes())
    }

    /// A source line.
    pub fn line(&mut self, out: &mut impl Write, source: &SourceLine) -> io::Result<()> {
        let place = format!("{}:{:<2}", source.line.file_name(), source.line.number);
        self.cell(out, MARGIN, FAINT, &place)?;
        let (style, text) = match steps::source(source) {
            Ok(text) => (STRONG, text),
            Err(why) => (FAINT, why),
        };
        let room = self.look.width.saturating_sub(self.column + 2).max(20);
        self.cell(out, self.column + 2, style, &clipped(&text, room))
    }

    /// What has become of variables.
    pub fn changes(&mut self, out: &mut impl Write, changes: &Changes, blank: bool) -> io::Result<()> {
        let column = self.look.width * 5 / 8;
        steps::changes(changes, blank)
            .try_for_each(|change| self.cell(out, column.max(self.column + 2).min(self.look.width), NOTE, &change))
    }

    fn machine(&mut self, out: &mut impl Write, digits: usize, cells: [(Style, &str); 5]) -> io::Result<()> {
        let mut column = MARGIN;
        for ((style, text), width) in cells.into_iter().zip([INSTRUCTION, digits + 1, digits, WORD, 0]) {
            self.cell(out, column, style, text)?;
            column += width + 1;
        }
        Ok(())
    }

    /// The heading of instructions' rows.
    pub fn heading(&mut self, out: &mut impl Write, addresses: ShortAddresses) -> io::Result<()> {
        self.machine(out, addresses.width(), steps::INSTRUCTION_HEADINGS.map(|cell| (FAINT, cell)))
    }

    /// An instruction, with the machine from before it.
    pub fn instruction(
        &mut self,
        out: &mut impl Write,
        event: &Event<'_>,
        listed: &Listed,
        addresses: ShortAddresses,
        blank: bool,
    ) -> io::Result<()> {
        let [text, rsp, rbp, moved, phase] = steps::instruction(event, listed, addresses, blank);
        let plain = Style::new();
        let cells = [(plain, &*text), (plain, &rsp), (plain, &rbp), (NOTE, &moved), (FAINT, &phase)];
        self.machine(out, addresses.width(), cells)
    }
}
