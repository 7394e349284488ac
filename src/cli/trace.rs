//! `trace`.

use super::{
    Exit, front, note,
    report::{Report, ReportArgs},
    target::{Needs, Output, TargetArgs},
    window::WindowArgs,
};
use crate::{
    analysis::steps::{Listings, SourceLine, Watch, Window},
    code::Syntax,
    run::{ControlStack, Demand, Detail, Event, Kind, Observer},
    view::{
        json,
        text::{self, events::Table},
    },
};
use std::{
    io::{self, Write},
    process::ExitCode,
};

/// More rows than this scroll out of any terminal.
const TERMINAL_ROWS: u64 = 2000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Jsonl,
}

/// List each call and return, with the control stack after it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  stacklens trace sample:fib --from 'call:fib(2)' --limit 10 -- 5
  stacklens trace sample:abacus --detail lines
  stacklens trace sample:fib --detail instructions --from 'call:fib(1)' --steps 20")]
pub struct Trace {
    #[command(flatten)]
    report: ReportArgs<Format>,
    #[command(flatten)]
    window: WindowArgs,
    /// List at most N events, from the moment of --from [default: 2000 on a terminal, else all]
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// How instructions are spelled
    #[arg(long, default_value = "att")]
    syntax: Syntax,
    #[command(flatten)]
    target: TargetArgs,
}

impl Trace {
    pub fn run(self) -> Exit {
        let (window, report) = (self.window.window()?, self.report.open()?);
        let target = self.target.open(Needs {
            detail: self.window.detail(),
            sparse: true,
            focus: self.window.focus(),
            streaming: true,
            output: Output::Listed,
            place: self.report.place(),
            ..Needs::default()
        })?;
        let table = (self.report.format() == Format::Text).then(|| Table::new(report.look, target.about()));
        let limit = self.limit.or((report.is_terminal && table.is_some()).then_some(TERMINAL_ROWS));
        let has_steps = target.about().detail >= Detail::Lines;
        let mut lister = Lister {
            report,
            table,
            window,
            has_steps,
            owes_output: target.lists_output(),
            lists_earlier_calls: has_steps && limit.is_none(),
            listings: Listings::new(self.syntax),
            watch: Watch::default(),
            room: limit.unwrap_or(u64::MAX),
            left_out: 0,
            next: 0,
            written: Ok(()),
        };

        let outcome = target.observe(&mut lister);
        let Lister { mut report, table, window, left_out, next, written, .. } = lister;
        let written = written.and_then(|()| table.map_or(Ok(()), |mut table| table.end_row(&mut report)));
        if written.is_ok() {
            outcome?;
            window.opened()?;
        }
        report.finish(written)?;
        if left_out > 0 {
            let more = text::counted(left_out, "more event");
            let bound = if has_steps { "at least " } else { "" };
            note(&format!("{bound}{more} not listed; go on with --from {next}, or raise --limit"));
        } else if let Some(advice) = window.advice() {
            let steps = text::counted(window.taken(), "step");
            note(&format!("after {steps} only calls were traced; {advice}"));
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Writes the events as they come.
struct Lister {
    report: Report,
    /// None for JSON lines.
    table: Option<Table>,
    window: Window,
    has_steps: bool,
    /// Output that is not listed must reach the user in another way.
    owes_output: bool,
    /// `--from` moves only the steps, and the whole run's calls are listed.
    lists_earlier_calls: bool,
    listings: Listings,
    watch: Watch,
    /// How many more events may be listed, and how many came after those.
    room: u64,
    left_out: u64,
    /// Where a next listing would start.
    next: u64,
    written: io::Result<()>,
}

impl Lister {
    fn write(&mut self, event: &Event<'_>) -> io::Result<()> {
        self.room -= 1;
        // Steps have no numbers that `--from` knows, so they go on from the event before them.
        self.next = self.window.last_call_number() + u64::from(!self.has_steps);
        let (out, fills_window) = (&mut self.report, self.window.is_full());
        match (event.kind, &mut self.table) {
            (Kind::Line { pc }, table) => {
                let Some(source) = SourceLine::at(event.modules, pc) else { return Ok(()) };
                let (locals, changes) = self.watch.update(event);
                match table {
                    Some(table) => {
                        table.changes(out, event, &changes).and_then(|()| table.line(out, event, &source))?
                    }
                    None => json::steps::Writer { event, pc, fills_window }.line(out, &source, locals, &changes)?,
                }
            }
            (Kind::Instruction { pc }, table) => {
                let Some((listing, index)) = self.listings.at(event.modules, pc) else { return Ok(()) };
                match table {
                    Some(table) => table.instruction(out, event, &listing[index])?,
                    None => json::steps::Writer { event, pc, fills_window }.instruction(out, &listing[index])?,
                }
            }
            (_, Some(table)) => table.row(out, event)?,
            (_, None) => json::events::write(out, event)?,
        }
        if out.is_terminal || matches!(event.kind, Kind::Output { .. }) { out.flush() } else { Ok(()) }
    }

    fn remark_on_window(&mut self) -> io::Result<()> {
        let text = format!("the window of {} ends; only calls follow", text::counted(self.window.taken(), "step"));
        self.table.as_mut().map_or(Ok(()), |table| table.remark(&mut self.report, &text))
    }
}

impl Observer for Lister {
    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        let was_open = self.window.closed_after().is_none();
        let admitted = self.window.admit(event);
        let is_in_range = self.window.has_begun() || self.lists_earlier_calls;
        if let Kind::Output { text, .. } = event.kind
            && self.owes_output
            && !(is_in_range && self.room > 0)
        {
            front::show_aside(text);
        }
        if self.written.is_err() || !event.kind.is_numbered() || !is_in_range {
            return;
        }
        match admitted {
            Some(_) if self.room == 0 => self.left_out += 1,
            Some(event) => self.written = self.write(&event),
            None if was_open && self.window.closed_after().is_some() && self.room > 0 => {
                self.written = self.remark_on_window()
            }
            None => {}
        }
    }

    fn demand(&self, stack: &ControlStack) -> Demand {
        let follows_window = self.has_steps || !self.window.has_begun();
        let demand = match self.room {
            0 => Demand::CALLS,
            _ if follows_window => self.window.demand(stack),
            _ => Demand::default(),
        };
        Demand { done: self.written.is_err(), ..demand }
    }
}
