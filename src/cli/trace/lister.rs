//! Lists the events of `trace` while the run goes on.

use crate::{
    analysis::steps::{Changes, Excerpt, Listings, SourceLines, Watch},
    cli::{filter, report::Report},
    process::Stopper,
    report::log_end::LogEnd,
    run::{CountedCall, Detail, Event, Kind, Observer, RoutineId},
    view::{
        json,
        text::{self, events::Table},
    },
};
use rustc_hash::FxHashMap;
use std::io::{self, Write};

/// Writes the events as they come.
pub struct Lister {
    pub report: Report,
    /// None for JSON lines.
    pub table: Option<Table>,
    pub excerpt: Excerpt,
    /// Ends the program once the report cannot be written.
    pub stopper: Stopper,
    /// Output that is not listed must reach the user in another way.
    pub owes_output: bool,
    /// It lists lines or instructions, and so what they store.
    pub has_steps: bool,
    /// `--from` moves only the steps, and the whole run's calls are listed.
    pub lists_earlier_calls: bool,
    pub listings: Listings,
    pub lines: SourceLines,
    pub watch: Watch,
    /// By thread: the changes that wait for its next line, which is where JSON has them.
    pub untold: FxHashMap<u32, Changes>,
    /// How many more events may be listed, and how many came after those.
    pub room: u64,
    pub left_out: u64,
    /// Where a next listing would start.
    pub next: u64,
    pub has_told_log_end: bool,
    pub written: io::Result<()>,
}

impl Lister {
    fn write(&mut self, event: &Event<'_>) -> io::Result<()> {
        self.room -= 1;
        self.next = event.seq + 1;
        let (out, fills_window) = (&mut self.report, self.excerpt.is_full());
        if matches!(event.kind, Kind::Call | Kind::Return(_) | Kind::Output { .. }) && !event.stores.is_empty() {
            let changes = self.watch.stores(event);
            match &mut self.table {
                Some(table) => table.changes(out, event, &changes)?,
                None => self.untold.entry(event.thread).or_default().append(changes),
            }
        }
        match (event.kind, &mut self.table) {
            (Kind::Line { pc, .. }, table) => {
                let Some(source) = self.lines.at(event, pc) else { return Ok(()) };
                if let Some(table) = table {
                    table.changes(out, event, &self.watch.changes(event))?;
                    table.line(out, event, source)?;
                } else {
                    let (locals, latest) = self.watch.update(event);
                    let mut changes = self.untold.remove(&event.thread).unwrap_or_default();
                    changes.append(latest);
                    json::steps::Writer { event, pc, fills_window }.line(out, source, locals, &changes)?;
                }
            }
            (Kind::Instruction { pc }, table) => {
                let Some((listing, index)) = self.listings.at(event.modules, pc) else { return Ok(()) };
                match table {
                    Some(table) => table.instruction(out, event, &listing[index])?,
                    None => json::steps::Writer { event, pc, fills_window }.instruction(
                        out,
                        self.lines.at(event, pc),
                        &listing[index],
                    )?,
                }
            }
            (_, Some(table)) => table.row(out, event)?,
            (_, None) => json::events::write(out, event)?,
        }
        if out.is_terminal || matches!(event.kind, Kind::Output { .. }) { out.flush() } else { Ok(()) }
    }

    /// Says once that the write log has ended.
    pub fn log_end(&mut self, log_end: LogEnd) -> io::Result<()> {
        if std::mem::replace(&mut self.has_told_log_end, true) {
            return Ok(());
        }
        match &mut self.table {
            Some(table) => table.log_end(&mut self.report, log_end),
            None => json::events::write_log_end(&mut self.report, log_end),
        }
    }

    fn remark(&mut self, text: &str) -> io::Result<()> {
        self.table.as_mut().map_or(Ok(()), |table| table.remark(&mut self.report, text))
    }
}

impl Observer for Lister {
    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        let had_overflowed = self.excerpt.has_overflowed();
        let is_admitted = self.excerpt.admits(event);
        let is_in_range = self.excerpt.has_begun() || self.lists_earlier_calls;
        if let Kind::Output { text, .. } = event.kind
            && self.owes_output
            && !(is_in_range && self.room > 0)
        {
            filter::show_aside(text);
        }
        if self.written.is_err() || !is_in_range {
            return;
        }
        self.written = match event.kind {
            Kind::LogEnds(cutoff) if self.room > 0 => self.log_end(LogEnd { cutoff, seq: Some(event.seq) }),
            kind if !kind.is_numbered() => return,
            _ if self.room == 0 => return self.left_out += u64::from(is_admitted),
            _ if is_admitted => self.write(event),
            _ if self.excerpt.has_overflowed() && !had_overflowed => {
                self.remark(&format!("after {} only calls are listed", text::counted(self.excerpt.taken(), "step")))
            }
            _ => return,
        };
        if self.written.is_err() {
            self.stopper.stop();
        }
    }

    /// Once the listing is full, the rest of the run is only counted.
    fn counts_calls(&self) -> bool {
        self.left_out > 0
    }

    fn count_call(&mut self, _call: CountedCall) -> bool {
        self.left_out += 1;
        true
    }

    fn count_return(&mut self, _routine: RoutineId) {
        self.left_out += 1;
    }

    fn wants_stores(&self) -> bool {
        self.has_steps && self.excerpt.has_begun() && !self.excerpt.is_full() && self.room > 0
    }

    fn needs(&self) -> Option<Detail> {
        Some(if self.left_out > 0 { Detail::Calls } else { Detail::Instructions })
    }
}
