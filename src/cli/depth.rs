//! `depth`.

use super::{
    Exit,
    frozen::FrozenArgs,
    note,
    report::ReportArgs,
    runner::Form,
    target::{Needs, Output, TargetArgs, size},
    verdict,
};
use crate::{
    analysis::depth::{self, DepthObserver},
    subject::Ending,
    view::{figure, json, text},
};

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
    /// Exit with 1 if any thread uses more stack than this, such as 48K, or if the program does not exit with 0
    #[arg(long, value_name = "SIZE", value_parser = size)]
    budget: Option<u64>,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    frozen: FrozenArgs,
}

impl Depth {
    pub fn run(self, form: Form) -> Exit {
        let (mut report, place) = (self.report.open()?, self.report.place());
        let (about, depth, ending, log_end) = match self.frozen.open(&self.target, place)? {
            Some(_) if self.report.format() == Format::Svg => {
                anyhow::bail!(
                    "--core and --pid read one moment, which makes no plot; `stacklens frames` draws that as SVG"
                )
            }
            Some(frozen) => {
                let crash = frozen.threads.iter().find_map(|thread| thread.signal.as_ref());
                let ending = crash.map(|signal| Ending::Killed { signal: signal.number, first: true });
                (frozen.about, depth::Depth::of_frozen(&frozen.threads), ending, None)
            }
            None => {
                let needs = Needs {
                    growth: true,
                    calls_are_optional: true,
                    output: Output::Unused,
                    place,
                    shares_stdout: true,
                    ..Needs::default()
                };
                let mut target = self.target.open(needs)?;
                let mut gauge = DepthObserver::default();
                let outcome = target.observe(&mut gauge)?;
                if outcome.ending == Ending::Stopped {
                    note("the program was stopped, so this is its peak so far");
                }
                (target.about().clone(), gauge.finish(&outcome.totals.program), Some(outcome.ending), target.log_end)
            }
        };
        let is_over = depth.threads.iter().any(|thread| thread.breaks(self.budget));
        // A build tool takes its runner's status for that of the test.
        let is_gate = self.budget.is_some() || form == Form::Runner;
        let doubt = ending.filter(|_| is_gate).and_then(|ending| match ending {
            Ending::Exited(code) if code != 0 => Some(format!("the program exited with {code}")),
            _ => verdict::unfinished(ending),
        });
        // A run that went wrong can break a budget, but the text must not say that it kept one.
        let (look, judged) = (report.look, self.budget.filter(|_| is_over || doubt.is_none()));
        let written = match self.report.format() {
            Format::Text => text::depth::write(&mut report, look, &about, &depth, judged)
                .and_then(|()| text::write_log_end(&mut report, look, log_end)),
            Format::Svg => figure::depth::write(&mut report, &about, &depth, self.budget, log_end),
            Format::Json => json::depth::write(&mut report, &depth, self.budget, doubt.as_deref(), log_end),
        };
        let why = doubt.map(|why| if self.budget.is_some() { format!("the budget check fails: {why}") } else { why });
        verdict::exit(report.finish(written), depth.overflowed() || is_over, why)
    }
}
