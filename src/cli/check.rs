//! `check`.

use super::{
    Exit,
    report::ReportArgs,
    target::{Needs, TargetArgs},
};
use crate::{
    analysis::{label, laws::Checker},
    run::Detail,
    view::{json, text},
};
use std::process::ExitCode;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Test the textbook's laws of the stack against the machine, and find damage
#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if it finds damage, or a departure that nothing explains.\n\n\
                        Example:\n  stacklens check sample:overrun --detail lines")]
pub struct Check {
    #[command(flatten)]
    report: ReportArgs<Format>,
    #[command(flatten)]
    target: TargetArgs,
}

impl Check {
    pub fn run(self) -> Exit {
        let needs = Needs {
            detail: Detail::Frames,
            bare: true,
            claims_stdout: self.report.claims_stdout(),
            ..Needs::default()
        };
        let target = self.target.open(needs)?;
        let (mut report, mut checker) = (self.report.open()?, Checker::default());
        let ending = target.observe(&mut checker)?.status.map(label::status);
        let (look, ledger, incidents) = (report.look, &checker.ledger, &checker.watch.incidents);
        let written = match self.report.format() {
            Format::Text => text::laws::write(&mut report, look, target.about(), ending, ledger, incidents),
            Format::Json => json::laws::write(&mut report, ledger, incidents),
        };
        report.finish(written)?;
        Ok(ExitCode::from(u8::from(ledger.has_failure())))
    }
}
