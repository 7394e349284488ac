//! `bound`.

use super::{
    Exit,
    depth::gate::{budget, glob, glob_and_value, note_idle_budgets},
    note,
    report::ReportArgs,
    target::{Needs, Output, TargetArgs, size},
    verdict,
};
use crate::{
    analysis::{
        bound::{self, Assumptions, Observed, Targets},
        gate::Budget,
    },
    report::bound::{blocks, caveat, failure, gap_kind},
    view::{folded, json, text},
};
use anyhow::{Context, Result, anyhow, ensure};
use globset::GlobMatcher;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// The frames of each deepest path with their bytes, for flame-graph tools
    Folded,
}

/// Work out the most stack that the program can use, without running it
///
/// What the code does not tell, such as the depth of a recursion, is listed as open, with the option that closes it.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  stacklens bound sample:parser
  stacklens bound ./parser --recursion expr=200 --library '*=8K' --budget 48K
  stacklens bound ./parser --run -- input.txt")]
pub struct Bound {
    #[command(flatten)]
    report: ReportArgs<Format>,
    /// Exit with 1 if a root can use more stack than this, or if its own code has no bound. With a glob, as in
    /// 'worker*=64K', it is for the roots of that name; repeat it
    #[arg(long = "budget", value_name = "[GLOB=]SIZE", value_parser = budget)]
    budgets: Vec<Budget>,
    /// Start at the functions that match [default: main, and each thread's first function, handler and callback]
    #[arg(long = "root", value_name = "GLOB", value_parser = glob)]
    roots: Vec<GlobMatcher>,
    /// Also run the program, for its peak and the targets of its pointers. A recording as TARGET gives the same
    #[arg(long)]
    run: bool,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    assumed: AssumptionArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Closing what is open")]
struct AssumptionArgs {
    /// One path enters each function that matches at most DEPTH times
    #[arg(long, value_name = "GLOB=DEPTH", value_parser = depth_by_name)]
    recursion: Vec<(GlobMatcher, u64)>,
    /// Its alloca and variable-length arrays take at most SIZE together
    #[arg(long, value_name = "GLOB=SIZE", value_parser = size_by_name)]
    dynamic: Vec<(GlobMatcher, u64)>,
    /// Its calls through pointers lead only to these functions, as in 'run=on_*,idle', or take at most a size
    #[arg(long, value_name = "GLOB=TARGETS", value_parser = targets_by_name)]
    indirect: Vec<(GlobMatcher, Targets)>,
    /// Each function of a library that matches takes at most SIZE, with all that it calls
    #[arg(long, value_name = "GLOB=SIZE", value_parser = size_by_name)]
    library: Vec<(GlobMatcher, u64)>,
}

fn by_name<T>(text: &str, example: &str, parse: impl Fn(&str) -> Result<T>) -> Result<(GlobMatcher, T)> {
    let (names, value) = glob_and_value(text)?.with_context(|| format!("name the function too, as in {example}"))?;
    Ok((names, parse(value)?))
}

fn depth_by_name(text: &str) -> Result<(GlobMatcher, u64)> {
    by_name(text, "expr=200", |depth| {
        depth.parse().ok().filter(|&depth| depth > 0).context("give a depth of 1 or more")
    })
}

fn size_by_name(text: &str) -> Result<(GlobMatcher, u64)> {
    by_name(text, "'*=4K'", size)
}

fn targets_by_name(text: &str) -> Result<(GlobMatcher, Targets)> {
    by_name(text, "'run=on_*,idle'", |targets| match targets.starts_with(|first: char| first.is_ascii_digit()) {
        true => size(targets).map(Targets::Bytes),
        false => targets.split(',').map(|names| glob(names.trim())).collect::<Result<_>>().map(Targets::Functions),
    })
}

impl Bound {
    pub fn run(self) -> Exit {
        let (mut report, place) = (self.report.open()?, self.report.place());
        let needs = Needs { growth: true, output: Output::Unused, place, shares_stdout: true, ..Needs::default() };
        let (mut target, name) = (self.target.open(needs)?, self.target.targets[0].display());
        let mut observed = Observed::default();
        let image = if self.run || target.subject.recorded_detail().is_some() {
            let outcome = target.observe(&mut observed)?;
            if let Some(why) = verdict::unfinished(outcome.ending) {
                note(&format!("{why}; it was measured so far"));
            }
            observed.image.clone().with_context(|| format!("{name} made no call; give its executable as TARGET"))?
        } else {
            if let Some(option) = self.target.live_option() {
                note(&format!("nothing is run without --run, so {option} cannot apply"));
            }
            target.subject.image().with_context(|| format!("{name} is a script; give the program that it runs"))?
        };
        let AssumptionArgs { recursion, dynamic, indirect, library } = self.assumed;
        let assumptions = Assumptions {
            recursion: recursion.into_iter().collect(),
            dynamic: dynamic.into_iter().collect(),
            indirect: indirect.into_iter().collect(),
            library: library.into_iter().collect(),
        };
        let mut roots = bound::bound(&image, &self.roots, &assumptions, &observed).map_err(|names| {
            anyhow!("{name} has no function named {names}; check the name, or whether it was inlined")
        })?;
        ensure!(!roots.is_empty(), "{name} has no main and exports no function; name one with --root");
        for (kind, names) in assumptions.unused() {
            let option = gap_kind(kind);
            note(&format!("--{option} {names} has no effect: no root leads to such a function with that to close"));
        }
        roots.iter_mut().for_each(|root| root.set_budget(&self.budgets));
        note_idle_budgets(&self.budgets, "root", |names| roots.iter().any(|root| root.goes_by(names)));
        let caveats = roots.iter().filter_map(|root| Some((caveat(&target.about().name, root)?, root)));
        if let Some((tightest, _)) = caveats.min_by_key(|(_, root)| root.budget.map(|budget| budget - root.at_least)) {
            note(&tightest);
        }
        let look = report.look;
        let written = match self.report.format() {
            Format::Text => text::blocks::write(&mut report, look, Some(target.about()), &blocks(&roots)),
            Format::Json => json::bound::write(&mut report, &roots),
            Format::Folded => folded::write_bound(&mut report, &roots),
        };
        let failures = roots.iter().filter_map(|root| failure(&target.about().name, root));
        verdict::exit(report.finish(written), false, failures)
    }
}
