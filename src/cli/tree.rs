//! `tree`.

use super::{
    Exit,
    report::{Report, ReportArgs},
    target::{Needs, Target, TargetArgs},
};
use crate::{
    analysis::{
        merged::Merged,
        tree::{self, Limits},
    },
    view::{
        json,
        text::{self, FAINT},
    },
};
use std::{
    io::{self, Write},
    process::ExitCode,
};

/// What stays readable as an outline.
const READABLE: Limits = Limits { nodes: 500, depth: 24 };

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// A line for each path, for flame-graph tools
    Folded,
}

/// Draw the activation tree
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stacklens tree sample:fib --merge -- 20")]
pub struct Tree {
    #[command(flatten)]
    report: ReportArgs<Format>,
    /// Join the calls that share a path, and count them
    #[arg(long)]
    merge: bool,
    /// Fold the calls deeper than N [default: 24 in text, else none]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_depth: Option<u32>,
    /// Fold what comes after about N calls or paths [default: 500 in text, else none]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    target: TargetArgs,
}

impl Tree {
    pub fn run(self) -> Exit {
        let format = self.report.format();
        let target =
            self.target.open(Needs { sparse: true, claims_stdout: self.report.claims_stdout(), ..Needs::default() })?;
        let mut report = self.report.open()?;
        let usual = if format == Format::Text { READABLE } else { Limits::NONE };
        let limits = Limits {
            nodes: self.limit.unwrap_or(usual.nodes),
            depth: self.max_depth.map_or(usual.depth, |depth| depth as usize),
        };
        let written = if self.merge || format == Format::Folded {
            merged(&target, &mut report, format, limits)?
        } else {
            whole(&target, &mut report, format, limits)?
        };
        report.finish(written)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn whole(target: &Target<'_>, report: &mut Report, format: Format, limits: Limits) -> anyhow::Result<io::Result<()>> {
    let mut tree = tree::Tree::new(limits);
    let calls = target.observe(&mut tree).map(|_| tree.nodes.len() as u64 + tree.folded())?;
    if format == Format::Json {
        return Ok(json::tree::write(report, &tree));
    }
    let advice = format!(
        "{} of {} are folded; see --merge, --limit and --max-depth",
        text::grouped(tree.folded()),
        text::counted(calls, "call")
    );
    Ok(text::tree::write(report, report.look, &tree).and_then(|()| advise(report, tree.folded() > 0, &advice)))
}

fn merged(target: &Target<'_>, report: &mut Report, format: Format, limits: Limits) -> anyhow::Result<io::Result<()>> {
    let mut merged = Merged::new(limits.depth);
    target.observe(&mut merged)?;
    Ok(match format {
        Format::Text => text::tree::write_merged(report, report.look, &merged, limits.nodes).and_then(|folded| {
            advise(report, folded, "The deepest and the rarest paths are folded; see --limit and --max-depth")
        }),
        Format::Json => json::tree::write_merged(report, &merged),
        Format::Folded => text::tree::write_folded(report, &merged),
    })
}

fn advise(report: &mut Report, folded: bool, advice: &str) -> io::Result<()> {
    if folded { writeln!(report, "\n{}", report.look.paint(FAINT, advice)) } else { Ok(()) }
}
