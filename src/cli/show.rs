//! `show`.

use super::{
    Exit, frames,
    handout::OrientationArgs,
    report::ReportArgs,
    target::{Needs, Output, TargetArgs},
};
use crate::{
    analysis::{
        crash::Crash,
        damage::DamageDetector,
        depth::DepthObserver,
        findings::{Finding, Inspector},
        first_events::FirstEvents,
        landmarks::Landmarks,
        layout::Layouter,
        tree::{Limits, Tree},
    },
    report::sheet::Handout,
    run::Detail,
    view::text::{self, show::Page},
};
use std::process::ExitCode;

/// What fits a page.
const TREE: Limits = Limits { nodes: 20, depth: 9 };
const FRAMES: usize = 6;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
}

/// One page: the events, the activation tree, and the frames at the deepest point or the crash
///
/// Start here. It also names any mistake that `check` would, and explains a crash or an overflow.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stacklens show sample:fib -- 4")]
pub struct Show {
    #[command(flatten)]
    report: ReportArgs<Format>,
    /// List the first N events, and fold the rest
    #[arg(long, value_name = "N", default_value_t = 40, value_parser = clap::value_parser!(u16).range(..=2000))]
    limit: u16,
    #[command(flatten)]
    orientation: OrientationArgs,
    /// Leave the values blank, for a worksheet; its key is the same command without --blank
    #[arg(long, help_heading = "Handouts")]
    blank: bool,
    #[command(flatten)]
    target: TargetArgs,
}

impl Show {
    pub fn run(self) -> Exit {
        let (mut report, place) = (self.report.open()?, self.report.place());
        let needs = Needs { detail: Detail::Frames, output: Output::Listed, place, ..Needs::default() };
        let mut target = self.target.open(needs)?;
        target.note_warnings();
        // It lists no steps, so it counts none.
        target.subject.about.detail = Detail::Frames;
        let mut observers = (
            (FirstEvents::new(self.limit.into()), (DamageDetector::default(), Inspector::default())),
            (Tree::new(TREE), (Landmarks::new(Detail::Frames), DepthObserver::default())),
        );
        let totals = target.observe_and_keep(&mut observers)?.totals;
        let ((first_events, (detector, inspector)), (tree, (landmarks, depth_observer))) = observers;

        let (deepest_seq, depth) = (landmarks.deepest_seq(), depth_observer.finish(&totals.program));
        let crash = Crash::found(&landmarks, &totals.program).filter(|_| !depth.overflowed());
        let (mut drawn, mut layout) = Default::default();
        // An overflow is explained instead of drawn.
        if let Some((found, reason)) = landmarks.default_moment().ok().filter(|_| !depth.overflowed()) {
            let (scene, program) = target.scene_of(found, totals.program)?;
            layout = Layouter::default().layout(&scene, &program, frames::selection(FRAMES));
            drawn = Some((scene, reason));
        }
        let (about, events, damage) = (target.about(), totals.events, detector.incidents);
        let mut findings = inspector.finish();
        Finding::add_damage(&mut findings, &damage);
        let handout = Handout { orientation: self.orientation.orientation(), blank: self.blank, ..Handout::default() };
        let page = Page {
            about,
            handout,
            first_events,
            events,
            deepest_seq,
            tree,
            drawn,
            layout,
            findings,
            crash,
            damage,
            depth,
        };
        let look = report.look;
        let written =
            page.write(&mut report, look).and_then(|()| text::write_log_end(&mut report, look, target.log_end));
        report.finish(written)?;
        Ok(ExitCode::SUCCESS)
    }
}
