//! `check`.

use super::{
    Exit,
    marking::MarkingArgs,
    report::ReportArgs,
    target::{Needs, Target, TargetArgs},
    verdict,
};
use crate::{
    analysis::{
        crash::Crash,
        findings::{Finding, Inspector},
        landmarks::Landmarks,
        laws::Checker,
    },
    report::{events, laws::Verdict, marks::Standing},
    run::{Detail, Observer},
    subject::{Ending, Outcome},
    view::{
        csv, json,
        text::{self, Look},
    },
};
use anyhow::Result;
use std::io::{self, Write};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Csv,
}

/// Name the line of each stack and calling-convention mistake, and test the textbook's laws
///
/// Each mistake comes with its rule and its cure, in assembly, C and C++. Given a folder of submissions as TARGET, it
/// marks them, with a row for each.
#[derive(clap::Args)]
#[command(
    after_help = "Exits with 1 if it finds a mistake, damage or a departure that nothing explains, if the program crashes or is stopped, or if the write log ends early.\n\n\
                        Examples:\n  stacklens check sample:overrun\n  \
                        stacklens check submissions/ --driver driver.c -o marks.csv"
)]
pub struct Check {
    #[command(flatten)]
    report: ReportArgs<Format>,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    marking: MarkingArgs,
}

/// What the check of one run has found.
pub struct Checked {
    checker: Checker,
    pub findings: Vec<Finding>,
    pub crash: Option<Crash>,
    pub verdict: Verdict,
    pub outcome: Outcome,
}

impl Checked {
    /// Checks the run, which the observer `beside` sees too.
    pub fn of<O: Observer>(target: &mut Target<'_>, beside: O) -> Result<(Self, O)> {
        let mut observers =
            ((Checker::default(), Inspector::default()), (Landmarks::without_history(Detail::Calls), beside));
        let outcome = target.observe(&mut observers)?;
        let ((checker, inspector), (landmarks, beside)) = observers;
        let crash =
            Crash::found(&landmarks, &outcome.totals.program).filter(|_| !matches!(outcome.ending, Ending::Exited(_)));
        let mut findings = inspector.finish();
        Finding::add_damage(&mut findings, &checker.damage.incidents);
        let verdict = Verdict::new(&checker, &findings, verdict::unfinished(outcome.ending), target.log_end);
        Ok((Self { checker, findings, crash, verdict, outcome }, beside))
    }

    pub fn ending(&self) -> Option<String> {
        self.outcome.status.map(events::status)
    }

    fn found(&self) -> (&Checker, &[Finding], Option<&Crash>) {
        (&self.checker, &self.findings, self.crash.as_ref())
    }

    pub fn write_text(&self, out: &mut impl Write, look: Look, target: &Target<'_>) -> io::Result<()> {
        text::laws::write(out, look, target.about(), self.ending(), self.found(), target.log_end, &self.verdict)
    }
}

impl Check {
    pub fn run(self) -> Exit {
        if let Some(done) = self.marking.work(&self.target) {
            return verdict::exit(done, false, None);
        }
        let format = self.report.format();
        if format == Format::Csv || self.marking.is_wanted(&self.target.targets) {
            return self.mark();
        }
        let (mut report, place) = (self.report.open()?, self.report.place());
        let mut target = self.target.open(Needs { detail: Detail::Frames, place, ..Needs::default() })?;
        target.note_warnings();
        let (checked, look) = (Checked::of(&mut target, ())?.0, report.look);
        let written = match format {
            Format::Json => json::laws::write(&mut report, checked.ending(), checked.found(), target.log_end),
            _ => checked.write_text(&mut report, look, &target),
        };
        // Text ends with the reason.
        let Verdict { passes, doubt, .. } = checked.verdict;
        let doubt = doubt.filter(|_| !place.is_text || place.path.is_some());
        verdict::exit(report.finish(written), !passes, doubt.map(|why| format!("the check fails: {why}")))
    }

    fn mark(&self) -> Exit {
        let mut report = self.report.open()?;
        let (marks, look) = (self.marking.mark(&self.target, self.report.place().path)?, report.look);
        let written = match self.report.format() {
            Format::Text => text::marks::write(&mut report, look, &marks),
            Format::Json => json::marks::write(&mut report, &marks),
            Format::Csv => csv::write_marks(&mut report, &marks),
        };
        verdict::exit(report.finish(written), marks.iter().any(|mark| mark.result != Standing::Pass), None)
    }
}
