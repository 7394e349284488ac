//! `trace`.

use super::{
    Exit, note,
    report::{Report, ReportArgs},
    target::{Needs, TargetArgs},
};
use crate::{
    analysis::moment::{Matcher, Moment},
    run::{ControlStack, Demand, Detail, Event, Kind, Observer},
    view::{
        json,
        text::{self, events::Table},
    },
};
use anyhow::ensure;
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
#[command(after_help = "Example:\n  stacklens trace sample:fib --from 'call:fib(2)' --limit 10 -- 5")]
pub struct Trace {
    #[command(flatten)]
    report: ReportArgs<Format>,
    /// Start at this moment: an event number, call:fib, call:fib(1), return:fib(1)#5 or line:fib.c:4
    #[arg(long, value_name = "MOMENT")]
    from: Option<Moment>,
    /// List at most N events [default: 2000 on a terminal, else all]
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    #[command(flatten)]
    target: TargetArgs,
}

impl Trace {
    pub fn run(self) -> Exit {
        ensure!(
            !self.from.as_ref().is_some_and(Moment::needs_hindsight),
            "--from needs a moment that is known when it comes; `stacklens show` gives the event number of the deepest point and of a crash"
        );
        let detail = if self.from.as_ref().is_some_and(Moment::needs_lines) { Detail::Lines } else { Detail::Calls };
        let target = self.target.open(Needs {
            detail,
            streaming: true,
            claims_stdout: self.report.claims_stdout(),
            ..Needs::default()
        })?;
        let report = self.report.open()?;
        let table = (self.report.format() == Format::Text).then(|| Table::new(report.look, target.about()));
        let room = self.limit.unwrap_or(if report.is_terminal && table.is_some() { TERMINAL_ROWS } else { u64::MAX });
        let mut lister =
            Lister { report, table, start: self.from.map(Matcher::new), room, left_out: 0, next: 0, written: Ok(()) };

        let outcome = target.observe(&mut lister);
        let Lister { report, start, left_out, next, written, .. } = lister;
        if written.is_ok() {
            outcome?;
            start.map_or(Ok(()), |start| Err(start.never_came()))?;
        }
        report.finish(written)?;
        if left_out > 0 {
            note(&format!(
                "{} not listed; go on with --from {next}, or raise --limit",
                text::counted(left_out, "more event")
            ));
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Writes the events of a window as they come.
struct Lister {
    report: Report,
    /// None for JSON lines.
    table: Option<Table>,
    /// Until the window opens.
    start: Option<Matcher>,
    room: u64,
    left_out: u64,
    /// The first event after the window.
    next: u64,
    written: io::Result<()>,
}

impl Lister {
    fn write(&mut self, event: &Event<'_>) -> io::Result<()> {
        self.room -= 1;
        self.next = event.seq + 1;
        match &mut self.table {
            Some(table) => table.row(&mut self.report, event)?,
            None => json::events::write(&mut self.report, event)?,
        }
        if self.report.is_terminal || matches!(event.kind, Kind::Output { .. }) { self.report.flush() } else { Ok(()) }
    }
}

impl Observer for Lister {
    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        self.start.take_if(|start| start.is_now(event));
        if self.start.is_some() || !event.kind.is_numbered() || self.written.is_err() {
            return;
        }
        if self.room == 0 {
            self.left_out += 1;
        } else {
            self.written = self.write(event);
        }
    }

    fn demand(&self, _: &ControlStack) -> Demand {
        Demand { done: self.written.is_err(), ..if self.room == 0 { Demand::CALLS } else { Demand::default() } }
    }
}
