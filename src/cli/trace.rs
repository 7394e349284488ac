//! `trace`.

mod lister;

use super::{
    Exit,
    excerpt::ExcerptArgs,
    note,
    report::{Report, ReportArgs},
    target::{Needs, Output, TargetArgs},
};
use crate::{
    analysis::{
        register_table::RegisterTable,
        steps::{Listings, SourceLines, Watch},
    },
    binary::register::{RIP, Register},
    code::Syntax,
    report::register_table::Cells,
    run::Detail,
    view::text::{self, events::Table},
};
use anyhow::ensure;
use lister::Lister;
use rustc_hash::FxHashMap;
use std::process::ExitCode;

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
