//! The blocks of `depth` and `bound` as text.

use super::{ALARM, FAINT, Look, STRONG, Width, clipped, flowed, grouped, padded, title, wrapped};
use crate::{
    report::{
        blocks::{Block, FrameRow},
        names::MAX_NAME,
    },
    run::About,
};
use anstyle::Style;
use std::io::{self, Write};

/// Where the text after a field's name starts.
const FIELD: usize = 7;

/// Writes a report. Without `about`, it goes on from a page that has a title.
pub fn write(out: &mut impl Write, look: Look, about: Option<&About>, blocks: &[Block]) -> io::Result<()> {
    let mut page = Page { out, look, title: about.map(title) };
    blocks.iter().try_for_each(|block| page.block(block))
}

struct Page<'a> {
    out: &'a mut dyn Write,
    look: Look,
    /// Until the first heading has shown it.
    title: Option<String>,
}

impl Page<'_> {
    fn block(&mut self, block: &Block) -> io::Result<()> {
        match block {
            Block::Heading { text, is_alarm } => self.heading(if *is_alarm { ALARM.bold() } else { STRONG }, text),
            Block::Section(text) => {
                writeln!(self.out, "\n{}", self.look.paint(STRONG, wrapped("", text, self.look.width)))
            }
            Block::Item { text, is_alarm } => {
                let style = if *is_alarm { ALARM } else { Style::new() };
                writeln!(self.out, "{}", self.look.paint(style, wrapped("  ", text, self.look.width)))
            }
            Block::Field(name, text) => self.flow(&padded(name, FIELD), text.split(' ')),
            Block::Paragraph(text) => self.flow("", text.split(' ')),
            Block::Chain(pieces) => self.flow("", pieces.iter().map(String::as_str)),
            Block::Frames(rows) => self.frames(rows),
            Block::Costs(rows) => self.costs(rows),
            Block::Table(rows) => self.table(rows),
            Block::Plot(points) => self.plot(points),
            Block::More(text) => writeln!(self.out, "  {}", self.look.paint(FAINT, text)),
            Block::Footnote(text) => writeln!(self.out, "\n{}", self.look.paint(FAINT, text)),
            Block::Gap => writeln!(self.out),
        }
    }

    fn heading(&mut self, style: Style, text: &str) -> io::Result<()> {
        let (text, width) = (clipped(text, self.look.width), self.look.width);
        let heading = self.look.paint(style, &text);
        match self.title.take() {
            Some(title) if text.width() + 2 + title.width() <= width => {
                let gap = width - text.width() - title.width();
                writeln!(self.out, "{heading}{:gap$}{}\n", "", self.look.paint(FAINT, title))
            }
            Some(title) => writeln!(self.out, "{}\n{heading}\n", self.look.paint(FAINT, clipped(&title, width))),
            None => writeln!(self.out, "\n{heading}\n"),
        }
    }

    /// Writes `lead`, then `words`, which go on below themselves where the page ends.
    fn flow<'w>(&mut self, lead: &str, words: impl IntoIterator<Item = &'w str>) -> io::Result<()> {
        let room = self.look.width.saturating_sub(lead.width());
        let words = words.into_iter().map(|word| clipped(word, room));
        writeln!(self.out, "{}", flowed(lead, words, self.look.width))
    }

    fn table(&mut self, rows: &[Vec<String>]) -> io::Result<()> {
        let widths = (0..rows[0].len() - 1).map(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
        let widths: Vec<_> = widths.collect();
        for (index, row) in rows.iter().enumerate() {
            let numbers: String = row.iter().zip(&widths).map(|(cell, width)| format!("  {cell:>width$}")).collect();
            let line = clipped(format!("{numbers}  {}", row[widths.len()]).trim_end(), self.look.width);
            writeln!(self.out, "{}", self.look.paint(if index == 0 { FAINT } else { Style::new() }, line))?;
        }
        Ok(())
    }

    fn frames(&mut self, rows: &[FrameRow]) -> io::Result<()> {
        let digits = rows.iter().filter_map(|row| row.bytes).map(|bytes| grouped(bytes).len()).max().unwrap_or(0);
        rows.iter().try_for_each(|FrameRow { bytes, pieces, line }| {
            let lead = match bytes {
                Some(bytes) => format!("  {:>digits$}  ", grouped(*bytes)),
                None => " ".repeat(digits + 6),
            };
            let Some(line) = line else { return self.flow(&lead, pieces.iter().map(String::as_str)) };
            let room = self.look.width.saturating_sub(lead.len() + 2 + line.width());
            self.flow(&lead, [&*format!("{}  {line}", padded(&clipped(&pieces.join(" "), room), room.min(MAX_NAME)))])
        })
    }

    fn costs(&mut self, rows: &[[String; 5]]) -> io::Result<()> {
        let width = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
        let [names, digits, declarations, shares] = [0, 1, 2, 3].map(width);
        let third = self.look.width / 3;
        let (names, declarations) =
            (names.min(if declarations == 0 { 2 * third } else { third }), declarations.min(third));
        let cell = |text: &str, width| padded(&clipped(text, width), width);
        rows.iter().try_for_each(|[function, bytes, declaration, share, origin]| {
            let (function, declaration) = (cell(function, names), cell(declaration, declarations));
            let row = format!("{function}  {bytes:>digits$}  {declaration}  {share:>shares$}  {origin}");
            self.flow("  ", [row.trim_end()])
        })
    }

    fn plot(&mut self, points: &[u64]) -> io::Result<()> {
        const ROWS: u64 = 4;
        const COLUMNS: usize = 64;
        const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
        let (low, high) = (points.iter().copied().min().unwrap_or(0), points.iter().copied().max().unwrap_or(0));
        let digits = grouped(high).len();
        let columns = COLUMNS.min(self.look.width.saturating_sub(digits + 4)).min(4 * points.len());
        let column = |index: usize| {
            let first = index * points.len() / columns;
            let most =
                points[first..((index + 1) * points.len() / columns).max(first + 1)].iter().max().unwrap_or(&low);
            1 + ((most - low) as f64 / (high - low) as f64 * (8 * ROWS - 1) as f64) as u64
        };
        for row in (0..ROWS).rev() {
            let label =
                [(ROWS - 1, high), (0, low)].iter().find(|(at, _)| *at == row).map(|(_, bytes)| grouped(*bytes));
            let bars: String =
                (0..columns).map(|index| BARS[column(index).saturating_sub(8 * row).min(8) as usize]).collect();
            writeln!(self.out, "  {:>digits$} │{}", label.unwrap_or_default(), bars.trim_end())?;
        }
        Ok(())
    }
}
