//! `trace`.

use super::{
    Exit,
    excerpt::ExcerptArgs,
    filter, note,
    report::{Report, ReportArgs},
    target::{Needs, Output, TargetArgs},
};
use crate::{
    analysis::{
        register_table::RegisterTable,
        steps::{Changes, Excerpt, Listings, SourceLines, Watch},
    },
    binary::register::{RIP, Register},
    code::Syntax,
    process::Stopper,
    report::{log_end::LogEnd, register_table::Cells},
    run::{Detail, Event, Kind, Observer},
    view::{
        json,
        text::{self, events::Table},
    },
};
use anyhow::ensure;
use rustc_hash::FxHashMap;
use std::{
    io::{self, Write},
    process::ExitCode,
};

/// More rows than this scroll out of any terminal.
const TERMINAL_ROWS: u64 = 2000;
/// A table of registers fills about a page.
const REGISTER_ROWS: u64 = 60;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Jsonl,
}

/// List each call and return, with the control stack after it
///
/// --detail lines adds each source line with what it stores, and --detail instructions each instruction with its phase
/// of the call.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  stacklens trace sample:fib --from 'call:fib(2)' --limit 10 -- 5
  stacklens trace sample:abacus --detail lines
  stacklens trace sample:fib --detail instructions --from 'call:fib(1)' --steps 20
  stacklens trace sample:assembly --registers --blank")]
pub struct Trace {
    #[command(flatten)]
    report: ReportArgs<Format>,
    #[command(flatten)]
    excerpt: ExcerptArgs,
    /// List at most N events, from the moment of --from [default: 2000 on a terminal, else all]
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// How instructions are spelled
    #[arg(long, default_value = "att")]
    syntax: Syntax,
    /// Make a table of the registers before each instruction [default: those that are used, for 60 instructions]
    #[arg(long, value_name = "LIST", num_args = 0.., require_equals = true, value_delimiter = ',', help_heading = "Handouts")]
    #[arg(value_parser = register)]
    registers: Option<Vec<(Register, u64)>>,
    /// Leave the values blank, for a worksheet; its key is the same command without --blank
    #[arg(long, help_heading = "Handouts")]
    blank: bool,
    #[command(flatten)]
    target: TargetArgs,
}

impl Trace {
    pub fn run(self) -> Exit {
        ensure!(
            self.report.format() == Format::Text || !self.blank && self.registers.is_none(),
            "--blank and --registers make text; leave them out, or use --format text"
        );
        let report = self.report.open()?;
        if let Some(chosen) = &self.registers {
            return self.tabulate(report, chosen);
        }
        let mut target = self.target.open(Needs {
            detail: self.excerpt.detail(),
            streaming: true,
            names_targets: true,
            output: Output::Listed,
            place: self.report.place(),
            ..Needs::default()
        })?;
        let excerpt = self.excerpt.excerpt(&mut target)?;
        let table = (self.report.format() == Format::Text).then(|| Table::new(report.look, target.about(), self.blank));
        let limit = self.limit.or((report.is_terminal && table.is_some()).then_some(TERMINAL_ROWS));
        let has_steps = target.about().detail >= Detail::Lines;
        let mut lister = Lister {
            report,
            table,
            excerpt,
            stopper: target.subject.stopper().clone(),
            owes_output: target.lists_output(),
            has_steps,
            lists_earlier_calls: has_steps && limit.is_none(),
            listings: Listings::new(self.syntax),
            lines: SourceLines::default(),
            watch: Watch::default(),
            untold: FxHashMap::default(),
            room: limit.unwrap_or(u64::MAX),
            left_out: 0,
            next: 0,
            has_told_log_end: target.logs_for_pointers,
            written: Ok(()),
        };

        let outcome = target.observe(&mut lister);
        // The log may have ended outside the listed events, or in another thread.
        if let Some(log_end) = target.log_end.filter(|_| lister.written.is_ok()) {
            lister.written = lister.log_end(log_end);
        }
        let Lister { mut report, table, excerpt, left_out, next, written, .. } = lister;
        let written = written.and_then(|()| table.map_or(Ok(()), |mut table| table.end_row(&mut report)));
        if written.is_ok() {
            outcome?;
            excerpt.begun()?;
        }
        report.finish(written)?;
        target.note_unnamed_targets(next.saturating_sub(1));
        // A `line:` moment has chosen the detail, and with it the numbers, which a plain number does not.
        let is_implied = self.excerpt.detail() > self.target.detail.unwrap_or_default();
        let go_on = if is_implied { "go on with --detail lines --from" } else { "go on with --from" };
        if left_out > 0 {
            let more = text::counted(left_out, "more event");
            let bound = if has_steps { "at least " } else { "" };
            note(&format!("{bound}{more} not listed; {go_on} {next}, or raise --limit"));
        } else if let Some(next) = excerpt.first_left_out() {
            let steps = text::counted(excerpt.taken(), "step");
            note(&format!("after {steps} only calls are listed; {go_on} {next}, or raise --steps"));
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Writes the table of the `chosen` registers by instruction.
    fn tabulate(&self, mut report: Report, chosen: &[(Register, u64)]) -> Exit {
        let needs = Needs {
            detail: Detail::Instructions,
            output: Output::Unused,
            place: self.report.place(),
            ..Needs::default()
        };
        let mut target = self.target.open(needs)?;
        let rows = self.limit.or(self.excerpt.steps).unwrap_or(REGISTER_ROWS);
        let mut table = RegisterTable::new(self.excerpt.excerpt(&mut target)?, rows as usize, self.syntax);
        target.observe(&mut table)?;
        table.excerpt.begun()?;
        ensure!(
            rows == 0 || !table.rows.is_empty(),
            "no instruction of the program is known from that moment on; choose an earlier --from"
        );
        let (cells, look) = (Cells::new(&table, chosen, self.blank), report.look);
        let written = text::register_table::write(&mut report, look, target.about(), &cells);
        let cut_short = target.log_end.filter(|_| table.next.is_none());
        let written = written.and_then(|()| text::write_log_end(&mut report, look, cut_short));
        report.finish(written)?;
        if let Some(next) = table.next {
            note(&format!("more instructions follow; go on with --from {next}, or raise --limit"));
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// A general register and its size, from a name such as `edi` or `%rax`.
fn register(name: &str) -> Result<(Register, u64), &'static str> {
    let name = name.trim().trim_start_matches('%').to_ascii_lowercase();
    let mut all = (0..RIP.0).flat_map(|number| [8, 4, 2, 1].map(|bytes| (Register(number), bytes)));
    all.find(|(register, bytes)| register.part(*bytes) == name).ok_or("give general registers, such as rdi,eax,rsp")
}

/// Writes the events as they come.
struct Lister {
    report: Report,
    /// None for JSON lines.
    table: Option<Table>,
    excerpt: Excerpt,
    /// Ends the program once the report cannot be written.
    stopper: Stopper,
    /// Output that is not listed must reach the user in another way.
    owes_output: bool,
    /// It lists lines or instructions, and so what they store.
    has_steps: bool,
    /// `--from` moves only the steps, and the whole run's calls are listed.
    lists_earlier_calls: bool,
    listings: Listings,
    lines: SourceLines,
    watch: Watch,
    /// By thread: the changes that wait for its next line, which is where JSON has them.
    untold: FxHashMap<u32, Changes>,
    /// How many more events may be listed, and how many came after those.
    room: u64,
    left_out: u64,
    /// Where a next listing would start.
    next: u64,
    has_told_log_end: bool,
    written: io::Result<()>,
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
    fn log_end(&mut self, log_end: LogEnd) -> io::Result<()> {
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

    fn wants_stores(&self) -> bool {
        self.has_steps && self.excerpt.has_begun() && !self.excerpt.is_full() && self.room > 0
    }

    fn needs(&self) -> Option<Detail> {
        Some(if self.left_out > 0 { Detail::Calls } else { Detail::Instructions })
    }
}
