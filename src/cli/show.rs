//! `show`.

use super::{
    Exit, frames,
    report::{Report, ReportArgs},
    target::{Needs, TargetArgs},
};
use crate::{
    analysis::{
        climax::{Climax, Reason},
        damage::{Incident, Watch},
        depth::{Depth, Gauge},
        layout::{Layout, Layouter},
        opening::Opening,
        scene::Scene,
        tree::{Limits, Tree},
    },
    run::Detail,
    subject::About,
    view::text::{
        self, FAINT, STRONG,
        frames::{Drawing, sheet::Handout},
        outline::Outline,
    },
};
use std::{
    io::{self, Write},
    process::ExitCode,
};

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

/// All that the page draws.
struct Page<'a> {
    about: &'a About,
    opening: Opening,
    events: u64,
    deepest_seq: u64,
    tree: Tree,
    /// None if no traced function was ever called.
    climax: Option<(Scene, Reason)>,
    layout: Layout,
    damage: Vec<Incident>,
    depth: Depth,
}

impl Show {
    pub fn run(self) -> Exit {
        let target = self.target.open(Needs { detail: Detail::Frames, sparse: true, ..Needs::default() })?;
        let mut report = self.report.open()?;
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
        let written = page.write(&mut report);
        report.finish(written)?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Page<'_> {
    fn write(&self, out: &mut Report) -> io::Result<()> {
        let (look, handout) = (out.look, Handout::default());
        let drawing = Drawing::new(&self.layout, look, handout);
        writeln!(out, "{}\n", text::heading(self.about, drawing.sheet.addresses, look))?;
        text::opening::Table::new(&self.opening, look, drawing.sheet.addresses).write(
            out,
            self.events,
            self.deepest_seq,
        )?;

        if !self.tree.nodes.is_empty() {
            writeln!(out, "\n{}", look.paint(STRONG, "Activation tree"))?;
            text::tree::write(out, look, &Outline::of_tree(&self.tree, usize::MAX))?;
        }
        if self.tree.folded() > 0 {
            let folded = text::counted(self.tree.folded(), "call");
            writeln!(out, "{}", look.paint(FAINT, format!("{folded} folded; `tree --merge` counts them all")))?;
        }

        if self.depth.overflowed() {
            text::depth::write_overflows(out, look, None, &self.depth)?;
        } else if let Some((scene, reason)) = &self.climax {
            writeln!(out, "\n{}", text::frames::caption(scene, Some(*reason), handout, look))?;
            drawing.write(out)?;
        }
        text::damage::write(out, look, self.about.detail, &self.damage)
    }
}
