//! `depth` as text: an overflow explained, or else each thread's peak and margin.

mod folded;
mod growth;
mod overflow;
mod path;
mod peak;

pub use folded::write_folded;
pub use growth::write_growth;

use super::{FAINT, Look, STRONG, Width, clipped, counted, flowed, grouped, padded, title};
use crate::{
    analysis::depth::{Depth, Fault, ThreadUse},
    report::depth::{MAX_DRAWN, short, tightest_first},
    run::{About, signal_name},
};
use anstyle::Style;
use std::io::{self, Write};

/// How many threads or functions a table lists. JSON has them all.
const MAX_ROWS: usize = 12;
/// Where the text after a field's name starts.
const FIELD: usize = 7;

/// Writes the whole report. A thread that used more than its budget is marked, and drawn first.
pub fn write(out: &mut impl Write, look: Look, about: &About, depth: &Depth) -> io::Result<()> {
    match depth.overflowed() {
        true => write_overflows(out, look, Some(about), depth)?,
        false => write_peaks(out, look, about, depth)?,
    }
    if depth.frozen {
        writeln!(out, "\n{}", look.paint(FAINT, "Arguments are as they are now, not as they were passed."))?;
    }
    Ok(())
}

fn write_peaks(out: &mut impl Write, look: Look, about: &About, depth: &Depth) -> io::Result<()> {
    let mut page = Page { out, look, title: Some(title(about)) };
    let threads = tightest_first(depth);
    let mut drawn: Vec<_> = threads.iter().take(if depth.frozen { MAX_ROWS } else { MAX_DRAWN }).collect();
    drawn.sort_by_key(|thread| (!thread.is_over_budget(), thread.crash.is_none(), thread.thread));
    for thread in drawn {
        page.peak(thread, depth.frozen)?;
    }
    if threads.len() > 1 {
        page.threads(&threads, depth.frozen)?;
    }
    page.functions(depth)
}

/// Explains each thread that ran out of stack. Without `about`, it goes on from a page that has a title.
pub fn write_overflows(out: &mut impl Write, look: Look, about: Option<&About>, depth: &Depth) -> io::Result<()> {
    let mut page = Page { out, look, title: about.map(title) };
    let all: Vec<_> = depth.threads.iter().filter_map(|thread| Some((thread, thread.overflow.as_ref()?))).collect();
    for (thread, overflow) in all.iter().take(MAX_DRAWN) {
        page.overflow(thread, overflow)?;
    }
    page.more(all.len().saturating_sub(MAX_DRAWN), "more overflow")
}

struct Page<'a> {
    out: &'a mut dyn Write,
    look: Look,
    /// Until the first heading has shown it.
    title: Option<String>,
}

impl Page<'_> {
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

    fn section(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.out, "\n{}", self.look.paint(STRONG, text))
    }

    /// Writes `lead`, then `words`, which go on below themselves where the page ends.
    fn flow<'w>(&mut self, lead: &str, words: impl IntoIterator<Item = &'w str>) -> io::Result<()> {
        let room = self.look.width.saturating_sub(lead.width());
        let words = words.into_iter().map(|word| clipped(word, room));
        writeln!(self.out, "{}", flowed(lead, words, self.look.width))
    }

    fn field(&mut self, name: &str, text: &str) -> io::Result<()> {
        self.flow(&padded(name, FIELD), text.split(' '))
    }

    /// The signal and its address, of which `whereabouts` says more, and below them the code that it interrupted.
    fn fault(&mut self, name: &str, fault: &Fault, whereabouts: &str) -> io::Result<()> {
        let address = fault.address.map(|address| format!(" at {address:#x}{whereabouts}")).unwrap_or_default();
        self.field(name, &format!("{}{address}", signal_name(fault.signal)))?;
        let function = fault.function.as_deref().map_or("no known code".to_owned(), short);
        let line = fault.line.as_ref().map(|line| format!(", {line}")).unwrap_or_default();
        let handled = if fault.handled { "; the program's handler ran" } else { "" };
        self.field("", &format!("in {function}{line}{handled}"))
    }

    fn sentence(&mut self, text: &str) -> io::Result<()> {
        self.flow("", text.split(' '))
    }

    fn more(&mut self, count: usize, noun: &str) -> io::Result<()> {
        if count == 0 {
            return Ok(());
        }
        let text = format!("{}; --format json lists all", counted(count as u64, noun));
        writeln!(self.out, "  {}", self.look.paint(FAINT, text))
    }

    /// Columns of numbers, and last a name. The first row is the heading.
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

    fn threads(&mut self, threads: &[&ThreadUse], frozen: bool) -> io::Result<()> {
        self.section("Threads, the tightest first")?;
        let heading = ["thread", if frozen { "in use" } else { "peak" }, "limit", "margin", "depth", "started at"];
        let known = |bytes: Option<u64>| bytes.map_or("-".to_owned(), grouped);
        let row = |it: &&ThreadUse| {
            let numbers = [Some(it.thread.into()), it.known_peak(), it.limit, it.margin(), Some(it.max_depth as u64)];
            numbers.map(known).into_iter().chain([it.path.root().unwrap_or_default().to_owned()]).collect()
        };
        let rows = [heading.map(String::from).into()].into_iter().chain(threads.iter().take(MAX_ROWS).map(row));
        self.table(&rows.collect::<Vec<_>>())?;
        self.more(threads.len().saturating_sub(MAX_ROWS), "more thread")
    }

    fn functions(&mut self, depth: &Depth) -> io::Result<()> {
        if depth.functions.is_empty() {
            return Ok(());
        }
        self.section("Functions, the heaviest first")?;
        let heading = ["calls", "frame bytes", if depth.frozen { "alive" } else { "most alive" }, "function"];
        let mut rows = vec![Vec::from(heading.map(String::from))];
        for it in depth.functions.iter().take(MAX_ROWS) {
            let name = match it.red_zone_bytes {
                0 => short(&it.name),
                bytes => format!("{} (and {bytes} bytes of red zone)", short(&it.name)),
            };
            rows.push(vec![grouped(it.calls.unwrap_or(0)), grouped(it.frame_bytes), grouped(it.max_alive), name]);
        }
        rows.iter_mut().for_each(|row| drop(row.drain(..usize::from(depth.frozen))));
        self.table(&rows)?;
        self.more(depth.functions.len().saturating_sub(MAX_ROWS), "more function")
    }
}
