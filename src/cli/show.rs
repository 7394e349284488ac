//! `show`.

use super::{
    Exit, frames,
    report::ReportArgs,
    target::{Needs, Output, TargetArgs},
};
use crate::{
    analysis::{
        climax::Climax,
        damage::Watch,
        depth::Gauge,
        layout::Layouter,
        opening::Opening,
        tree::{Limits, Tree},
    },
    run::Detail,
    view::text::show::Page,
};
use std::process::ExitCode;

/// What fits a page.
const TREE: Limits = Limits { nodes: 20, depth: 9 };
const FRAMES: usize = 6;
/// So many events are searched for damage. After them, only a crash is.
const WATCHED: u64 = 5000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
}

/// One page: the events, the activation tree, and the frames at the deepest point or the crash
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stacklens show sample:fib -- 4")]
pub struct Show {
    #[command(flatten)]
    report: ReportArgs<Format>,
    /// List the first N events, and fold the rest
    #[arg(long, value_name = "N", default_value_t = 40, value_parser = clap::value_parser!(u16).range(..=2000))]
    limit: u16,
    #[command(flatten)]
    target: TargetArgs,
}

impl Show {
    pub fn run(self) -> Exit {
        let (mut report, place) = (self.report.open()?, self.report.place());
        let needs = Needs { detail: Detail::Frames, sparse: true, output: Output::Listed, place, ..Needs::default() };
        let target = self.target.open(needs)?;
        let mut observers = (
            (Opening::new(self.limit.into()), Watch::new(WATCHED)),
            (Tree::new(TREE), (Climax::default(), Gauge::default())),
        );
        let totals = target.observe(&mut observers)?.totals;
        let ((opening, watch), (tree, (climax, gauge))) = observers;

        let (deepest_seq, climax) = (climax.deepest_seq(), climax.finish().ok());
        let lay_out = |(scene, _): &_| Layouter::default().layout(scene, &totals.program, frames::window(FRAMES));
        let layout = climax.as_ref().map(lay_out).unwrap_or_default();
        let (about, events, damage) = (target.about(), totals.events, watch.incidents);
        let depth = gauge.finish(&totals.program);
        let page = Page { about, opening, events, deepest_seq, tree, climax, layout, damage, depth };
        let look = report.look;
        let written = page.write(&mut report, look);
        report.finish(written)?;
        Ok(ExitCode::SUCCESS)
    }
}
