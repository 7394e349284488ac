//! `depth`.

use super::{
    Exit,
    frozen::FrozenArgs,
    note,
    report::ReportArgs,
    target::{Needs, TargetArgs, size},
};
use crate::{
    analysis::depth::{self, Gauge},
    run::Status,
    view::{figure, json, text},
};
use std::process::ExitCode;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// A plot of the bytes in use, along the run
    Svg,
}

/// Measure how much stack is used and by whom, or explain why it overflowed
#[derive(clap::Args)]
#[command(after_help = "Examples:
  stacklens depth sample:endless
  stacklens depth sample:fib -o fib.svg -- 8
  stacklens depth ./parser --budget 48K -- input.txt
  stacklens depth ./parser --core core")]
pub struct Depth {
    #[command(flatten)]
    report: ReportArgs<Format>,
    /// Exit with 1 if any thread uses more stack than this, such as 48K
    #[arg(long, value_name = "SIZE", value_parser = size)]
    budget: Option<u64>,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    frozen: FrozenArgs,
}

impl Depth {
    pub fn run(self) -> Exit {
        let mut report = self.report.open()?;
        let (about, depth) = match self.frozen.open(&self.target)? {
            Some(_) if self.report.format() == Format::Svg => {
                anyhow::bail!(
                    "--core and --pid read one moment, which makes no plot; `stacklens frames` draws that as SVG"
                )
            }
            Some(frozen) => (frozen.about, depth::Depth::of_frozen(&frozen.threads)),
            None => {
                let claims_stdout = self.report.claims_stdout();
                let target =
                    self.target.open(Needs { growth: true, inherits: true, claims_stdout, ..Needs::default() })?;
                let mut gauge = Gauge::default();
                let outcome = target.observe(&mut gauge)?;
                if outcome.status == Some(Status::Stopped) {
                    note("the program was stopped, so this is its peak so far");
                }
                (target.about().clone(), gauge.finish(&outcome.totals.program))
            }
        };
        let look = report.look;
        let written = match self.report.format() {
            Format::Text => text::depth::write(&mut report, look, &about, &depth, self.budget),
            Format::Svg => figure::depth::write(&mut report, &about, &depth, self.budget),
            Format::Json => json::depth::write(&mut report, &depth, self.budget),
        };
        report.finish(written)?;
        let failed = depth.overflowed() || depth.threads.iter().any(|thread| thread.breaks(self.budget));
        Ok(ExitCode::from(u8::from(failed)))
    }
}
