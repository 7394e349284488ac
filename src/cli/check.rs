//! `check`.

use super::{
    Exit,
    report::ReportArgs,
    target::{Needs, TargetArgs},
    verdict,
};
use crate::{
    analysis::{findings::Inspector, laws::Checker},
    report::{events, laws::Verdict},
    run::Detail,
    view::{json, text},
};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Test the textbook's laws of the stack against the machine, and find damage
#[derive(clap::Args)]
#[command(
    after_help = "Exits with 1 if it finds damage or a departure that nothing explains, if the program crashes or is stopped, or if the write log ends early.\n\n\
                        Example:\n  stacklens check sample:overrun"
)]
pub struct Check {
    #[command(flatten)]
    report: ReportArgs<Format>,
    #[command(flatten)]
    target: TargetArgs,
}

impl Check {
    pub fn run(self) -> Exit {
        let (mut report, place) = (self.report.open()?, self.report.place());
        let mut target = self.target.open(Needs { detail: Detail::Frames, place, ..Needs::default() })?;
        let mut observers = (Checker::default(), Inspector::default());
        let outcome = target.observe(&mut observers)?;
        let (checker, findings) = (observers.0, observers.1.finish());
        let (look, log_end) = (report.look, target.log_end);
        let verdict = Verdict::new(&checker, &findings, verdict::unfinished(outcome.ending), log_end);
        let ending = outcome.status.map(events::status);
        let written = match self.report.format() {
            Format::Text => {
                text::laws::write(&mut report, look, target.about(), ending, (&checker, &findings), log_end, &verdict)
            }
            Format::Json => json::laws::write(&mut report, ending, &checker, &findings, log_end),
        };
        // Text ends with the reason.
        let doubt = verdict.doubt.filter(|_| !place.is_text || place.path.is_some());
        verdict::exit(report.finish(written), !verdict.passes, doubt.map(|why| format!("the check fails: {why}")))
    }
}
