//! `tree`.

use super::{
    Exit, note,
    report::{Report, ReportArgs},
    target::{Needs, Output, Target, TargetArgs},
};
use crate::{
    analysis::{
        merged::Merged,
        tree::{self, Limits},
    },
    report::tree::{Kind, Outline},
    view::{
        figure, folded, json, markdown,
        text::{self, FAINT},
    },
};
use anyhow::ensure;
use std::{
    io::{self, Write},
    process::ExitCode,
};

/// What stays readable as an outline.
const READABLE: Limits = Limits { nodes: 500, depth: 24 };
/// What a figure starts from. It is then folded until it is narrow enough for a slide.
const DRAWABLE: Limits = Limits { nodes: 5000, depth: 12 };
const DRAWABLE_CHILDREN: usize = 8;
const DRAWABLE_STACKS: usize = 4;
const DRAWABLE_PATHS: usize = 60;
/// A folded line repeats its whole path, so all those of an overflow would take hundreds of gigabytes.
const FOLDED: Limits = Limits { depth: 2000, ..Limits::NONE };

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// A line for each path, for flame-graph tools
    Folded,
    Svg,
    /// For Graphviz
    #[value(alias = "gv")]
    Dot,
    #[value(alias = "mmd")]
    Mermaid,
    #[value(alias = "markdown")]
    Md,
}

/// Draw the activation tree
///
/// Each call is under its caller, with its arguments and its result. For a long run, --merge counts the calls instead.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  stacklens tree sample:fib --merge -- 20
  stacklens tree sample:fib -o fib.svg -- 5")]
pub struct Tree {
    #[command(flatten)]
    report: ReportArgs<Format>,
    /// Join the calls that share a path, and count them
    #[arg(long)]
    merge: bool,
    /// Fold the calls deeper than N [default: 24 in text, what fits in a figure, 2000 in folded, else none]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_depth: Option<u32>,
    /// Fold what comes after about N calls or paths [default: 500 in text, what fits in a figure, else none]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Leave the values blank, for a worksheet; its key is the same command without --blank
    #[arg(long, help_heading = "Handouts")]
    blank: bool,
    #[command(flatten)]
    target: TargetArgs,
}

impl Tree {
    pub fn run(self) -> Exit {
        let format = self.report.format();
        let lists_every_path = format == Format::Folded || self.merge && format == Format::Json;
        ensure!(
            !lists_every_path || self.limit.is_none(),
            "this format lists every path, so --limit cannot apply; use --max-depth"
        );
        ensure!(
            !self.blank || ![Format::Json, Format::Folded].contains(&format),
            "this format is for programs, so --blank cannot apply; use --format text, or a figure"
        );
        let (mut report, place) = (self.report.open()?, self.report.place());
        let counts_only = self.merge || format == Format::Folded;
        let mut target = self.target.open(Needs {
            output: Output::Unused,
            names_targets: !counts_only,
            place,
            ..Needs::default()
        })?;
        let usual = match format {
            Format::Json => Limits::NONE,
            Format::Folded => FOLDED,
            _ if self.fits_itself() => DRAWABLE,
            _ => READABLE,
        };
        let limits = Limits {
            nodes: self.limit.unwrap_or(usual.nodes),
            depth: self.max_depth.map_or(usual.depth, |depth| depth as usize),
        };
        let written = if counts_only {
            self.merged(&mut target, &mut report, limits)?
        } else {
            self.whole(&mut target, &mut report, limits)?
        };
        report.finish(written)?;
        Ok(ExitCode::SUCCESS)
    }

    /// Whether it is a figure whose size the user has left open.
    fn fits_itself(&self) -> bool {
        matches!(self.report.format(), Format::Svg | Format::Dot | Format::Mermaid)
            && self.limit.is_none()
            && self.max_depth.is_none()
    }

    fn whole(&self, target: &mut Target<'_>, report: &mut Report, limits: Limits) -> anyhow::Result<io::Result<()>> {
        if self.report.format() == Format::Json {
            let mut activations = json::tree::Activations::new(limits);
            target.observe(&mut activations)?;
            target.note_unnamed_targets(activations.last_seq);
            return Ok(activations.write(report, target.log_end));
        }
        let (children, stacks) =
            if self.fits_itself() { (DRAWABLE_CHILDREN, DRAWABLE_STACKS) } else { (usize::MAX, usize::MAX) };
        let mut tree = tree::Tree::narrow(limits, children);
        let calls = target.observe(&mut tree).map(|_| tree.nodes.len() as u64 + tree.folded())?;
        target.note_unnamed_targets(tree.nodes.last().map_or(0, |node| node.seq));
        let (mut outline, mut levels) = (Outline::of_tree(&tree, stacks), limits.depth);
        while self.fits_itself() && levels > 2 && !figure::tree::fits(&outline) {
            levels = tree.fold_deepest();
            outline = Outline::of_tree(&tree, stacks);
        }
        let shown = outline.entries.iter().filter(|entry| matches!(entry.kind, Kind::Call | Kind::Unwound)).count();
        let advice = format!(
            "{} of {} are folded; see --merge, --limit and --max-depth",
            text::grouped(calls - shown as u64),
            text::counted(calls, "call")
        );
        Ok(self.draw(target, report, outline, &advice))
    }

    fn merged(&self, target: &mut Target<'_>, report: &mut Report, limits: Limits) -> anyhow::Result<io::Result<()>> {
        let mut merged = Merged::new(limits.depth);
        target.observe(&mut merged)?;
        let is_cut = self.max_depth.is_none() && merged.branches.iter().any(|branch| branch.folded_calls > 0);
        if is_cut && self.report.format() == Format::Folded {
            let depth = text::grouped(limits.depth as u64);
            note(&format!("calls deeper than {depth} are counted at that depth; see --max-depth"));
        }
        Ok(match self.report.format() {
            Format::Json => json::tree::write_merged(report, &merged, target.log_end),
            Format::Folded => folded::write_calls(report, &merged),
            _ => {
                let mut paths = if self.fits_itself() { DRAWABLE_PATHS } else { limits.nodes };
                let mut outline = Outline::of_merged(&merged, paths);
                while self.fits_itself() && paths > 8 && !figure::tree::fits(&outline) {
                    paths -= paths / 4;
                    outline = Outline::of_merged(&merged, paths);
                }
                let advice = "The deepest and the rarest paths are folded; see --limit and --max-depth";
                self.draw(target, report, outline, advice)
            }
        })
    }

    /// The `advice` is given if anything is folded. It has no place on a slide.
    fn draw(&self, target: &Target<'_>, report: &mut Report, mut outline: Outline, advice: &str) -> io::Result<()> {
        let (format, look) = (self.report.format(), report.look);
        outline.log_end = target.log_end;
        if self.blank {
            outline.blank();
        }
        if format != Format::Text {
            let texts = outline.entries.iter_mut().flat_map(|entry| entry.value.iter_mut().chain([&mut entry.label]));
            target.private_folders().hide_in(texts);
        }
        match format {
            Format::Svg => report.draw(figure::tree::figure(target.about(), &outline)),
            Format::Md => markdown::write_tree(report, &outline),
            Format::Dot => figure::graph::write_dot(report, &outline),
            Format::Mermaid => figure::graph::write_mermaid(report, &outline),
            _ => text::tree::write(report, look, &outline),
        }?;
        match (outline.is_folded(), format) {
            (true, Format::Text) => writeln!(report, "\n{}", look.paint(FAINT, advice))?,
            (true, _) => note(advice),
            (false, _) => {}
        }
        Ok(())
    }
}
