//! `depth`.

pub mod gate;

use super::{
    Exit,
    frozen::FrozenArgs,
    note,
    report::ReportArgs,
    runner::Form,
    target::{Needs, Output, TargetArgs},
    verdict,
};
use crate::{
    analysis::{
        depth::{self, DepthObserver},
        gate::{Budget, Growth},
    },
    report::depth::{blocks, gate::growth_blocks},
    subject::Ending,
    view::{figure, folded, json, text},
};
use gate::{GateArgs, note_idle_budgets};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// A plot of the bytes in use, along the run
    Svg,
    /// The frames at the peak with their bytes, for flame-graph tools
    Folded,
}

/// Measure how much stack is used and by whom, or explain why it overflowed
///
/// It needs no rebuild and no symbols, and reads a core file or a running process too. The exit status is 1 after an
/// overflow, or if a budget is broken.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  stacklens depth sample:endless
  stacklens depth sample:fib -o fib.svg -- 8
  stacklens depth ./parser --budget 48K -- input.txt
  stacklens depth --budget 1M --budget 'worker-*=64K' -- ./tests --all
  stacklens depth ./parser --baseline old.json --max-growth 5%
  stacklens depth ./parser --core core")]
pub struct Depth {
    #[command(flatten)]
    report: ReportArgs<Format>,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    gate: GateArgs,
    #[command(flatten)]
    frozen: FrozenArgs,
}

impl Depth {
    pub fn run(self, form: Form) -> Exit {
        let (mut report, place) = (self.report.open()?, self.report.place());
        let baseline = self.gate.read_baseline(place)?;
        let (about, mut depth, ending, log_end) = match self.frozen.open(&self.target, place, false)? {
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
                    sampling: true,
                    output: Output::Unused,
                    place,
                    shares_stdout: true,
                    ..Needs::default()
                };
                let mut target = self.target.open(needs)?;
                let mut observer = DepthObserver::default();
                let outcome = target.observe(&mut observer)?;
                (target.about().clone(), observer.finish(&outcome.totals.program), Some(outcome.ending), target.log_end)
            }
        };
        // A build tool takes its runner's status for that of the test.
        let (budgets, is_gate) = (&self.gate.budgets, self.gate.is_set() || form == Form::Runner);
        let mishap = ending.and_then(|ending| match ending {
            Ending::Exited(code) if code != 0 => Some(format!("the program exited with {code}")),
            _ => verdict::unfinished(ending),
        });
        if ending == Some(Ending::Stopped) {
            note("the program was stopped, so this is its peak so far");
        }
        let doubt = mishap.clone().filter(|_| is_gate);
        depth.set_budgets(budgets);
        note_idle_budgets(budgets, "thread", |names| depth.threads.iter().any(|thread| thread.goes_by(names)));
        // A run that went wrong can break a budget, but the text must not say that it kept one.
        if doubt.is_some() && place.is_text && !depth.stacks().any(|thread| thread.is_over_budget()) {
            depth.set_budgets(&[]);
        }
        let growth = baseline.map(|baseline| Growth::of(&depth, &baseline, self.gate.max_growth));
        let look = report.look;
        let written = match self.report.format() {
            Format::Text => {
                let compared = growth.as_ref().zip(self.gate.baseline.as_ref());
                let mut blocks = blocks(&depth, mishap.as_deref());
                blocks.extend(
                    compared.into_iter().flat_map(|(growth, path)| growth_blocks(growth, &path.to_string_lossy())),
                );
                text::blocks::write(&mut report, look, Some(&about), &blocks)
                    .and_then(|()| text::write_log_end(&mut report, look, log_end))
            }
            Format::Svg => report.draw(figure::depth::figure(&about, &depth, log_end)),
            Format::Folded => folded::write_depth(&mut report, &depth),
            Format::Json => {
                let general = Budget::general(budgets);
                json::depth::write(&mut report, &depth, general, growth.as_ref(), doubt.as_deref(), log_end)
            }
        };
        let doubt = doubt.map(|why| if self.gate.is_set() { format!("the budget check fails: {why}") } else { why });
        let failures = self.gate.failures(&depth, growth.as_ref()).into_iter().chain(doubt);
        verdict::exit(report.finish(written), depth.overflowed(), failures)
    }
}
