//! `check`.

use super::{
    Exit,
    report::ReportArgs,
    target::{Needs, TargetArgs},
    verdict,
};
use crate::{
    analysis::{label, laws::Checker},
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
    after_help = "Exits with 1 if it finds damage or a departure that nothing explains, or if the program crashes or is stopped.\n\n\
                        Example:\n  stacklens check sample:overrun --detail lines"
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
        let mut checker = Checker::default();
        let outcome = target.observe(&mut checker)?;
        let (look, ledger, incidents) = (report.look, &checker.ledger, &checker.watch.incidents);
        let is_untested = ledger.laws().all(|(_, tally)| tally.checked == 0);
        let doubt = verdict::unfinished(outcome.ending).or(is_untested.then(|| "no law could be tested".to_owned()));
        let (ending, format) = (outcome.status.map(label::status), self.report.format());
        let written = match format {
            Format::Text => {
                text::laws::write(&mut report, look, target.about(), ending, doubt.as_deref(), ledger, incidents)
            }
            Format::Json => json::laws::write(&mut report, ending, ledger, incidents),
        };
        let has_failed = ledger.has_failure() || doubt.is_some();
        // Text ends with the reason.
        let why = doubt.filter(|_| !place.is_text || place.path.is_some()).map(|why| format!("the check fails: {why}"));
        verdict::exit(report.finish(written), has_failed, why)
    }
}
