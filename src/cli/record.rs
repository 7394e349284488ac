//! `record`.

use super::{
    Exit,
    excerpt::ExcerptArgs,
    interrupt::{self, KILLED},
    note,
    report::{Place, Report},
    target::{Needs, Output, TargetArgs},
};
use crate::{
    report::log_end::LogEnd,
    run::{Detail, Status},
    subject::Ending,
};
use std::{path::PathBuf, process::ExitCode};

/// Save a run; every other command then takes the file as its TARGET
///
/// The file holds the executable and its source. trace, tree, depth and compare need only the calls, which is the
/// default; the others need --detail frames or more, which also saves all that the program wrote to memory. The exit
/// status is the program's.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  stacklens record sample:fib -o fib.stacklens -- 25\n  stacklens tree fib.stacklens --merge"
)]
// Older scripts give these two, which have no effect any more.
#[command(mut_arg("from", |from| from.hide(true)), mut_arg("steps", |steps| steps.hide(true)))]
pub struct Record {
    /// Write the recording to FILE
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    excerpt: ExcerptArgs,
    #[command(flatten)]
    target: TargetArgs,
}

impl Record {
    pub fn run(self) -> Exit {
        /// The status of `timeout`.
        const TIMED_OUT: i32 = 124;
        let detail = self.target.detail.unwrap_or_default().max(self.excerpt.detail());
        if self.excerpt.from.is_some() || self.excerpt.steps.is_some() {
            note("a recording has every step, so give --from and --steps to the command that reads it");
        }
        let mut report = Report::open_as(Some(&self.output), &["stacklens"])?;
        let output = if detail == Detail::Calls { Output::Unused } else { Output::Used };
        let place = Place { path: Some(&self.output), is_text: false };
        let mut target = self.target.open(Needs { detail, growth: true, output, place, ..Needs::default() })?;
        let (summary, ending, written) = target.record(&mut report)?;
        report.finish(written)?;
        if let Some(cutoff) = summary.cutoff {
            note(&LogEnd { cutoff, seq: None }.clause());
        }
        let code = match summary.status {
            Some(Status::Code(code)) if ending != Ending::Stopped => code,
            Some(Status::Signal(signal)) => KILLED + signal,
            _ => {
                note(&format!("the program was stopped, so {} holds its run so far", self.output.display()));
                interrupt::received().map_or(TIMED_OUT, |signal| KILLED + signal)
            }
        };
        Ok(ExitCode::from(code as u8))
    }
}
