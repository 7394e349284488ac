//! `compare`.

use super::{
    Exit, build,
    input::Input,
    interrupt, note,
    report::ReportArgs,
    target::{Needs, TargetArgs},
};
use crate::{
    analysis::{
        compare::{BuildObserver, Comparison},
        tree::Limits,
    },
    view::{json, text},
};
use anyhow::{Context, Result, ensure};
use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

const USUAL_BUILDS: [&str; 3] = ["-O0", "-Og", "-O2"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Line up several builds of one source, or several executables
///
/// It shows which calls the optimiser has inlined or made into loops, and what has become of each frame and variable.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stacklens compare sample:fib --build -O0 --build 'clang -O2'")]
pub struct Compare {
    #[command(flatten)]
    report: ReportArgs<Format>,
    /// A compiler, its flags or both, for one column; repeat it [default: -O0, -Og and -O2]
    #[arg(long = "build", value_name = "COMMAND", allow_hyphen_values = true)]
    builds: Vec<String>,
    /// Show at most N activations [default: 24 in text, else 2000]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    target: TargetArgs,
}

impl Compare {
    /// A TARGET for each column.
    fn columns(&self) -> Result<Vec<TargetArgs>> {
        let targets = &self.target.targets;
        if !build::is_source(&targets[0]) {
            let first = targets[0].display();
            ensure!(self.builds.is_empty(), "{first} is built already; --build needs source files or a sample");
            ensure!(
                targets.len() > 1,
                "{first} has nothing to be compared with; give a second executable, or its source"
            );
            let alone = |target: &std::path::PathBuf| {
                let mut column = self.target.clone();
                column.targets = vec![target.clone()];
                column
            };
            return Ok(targets.iter().map(alone).collect());
        }
        // One build alone is compared with the textbook's.
        let usual = match self.builds.len() {
            0 => &USUAL_BUILDS[..],
            1 => &USUAL_BUILDS[..1],
            _ => &[],
        };
        let builds = usual.iter().copied().chain(self.builds.iter().map(|build| build.trim()));
        let column = |build: &str| {
            let mut column = self.target.clone();
            let toolchain = &mut column.toolchain;
            let (compiler, flags) =
                if build.starts_with('-') { ("", build) } else { build.split_once(' ').unwrap_or((build, "")) };
            toolchain.cc = Some(compiler.to_owned()).filter(|compiler| !compiler.is_empty()).or(toolchain.cc.take());
            toolchain.column_flags = flags.to_owned();
            column
        };
        Ok(builds.map(column).collect())
    }

    pub fn run(self) -> Exit {
        let (mut report, place) = (self.report.open()?, self.report.place());
        let needs = Needs { place, growth: true, ..Needs::default() };
        let columns = self.columns()?;
        // A build that fails should do so before any program has run.
        let mut targets = columns.iter().map(|column| column.open(needs)).collect::<Result<Vec<_>>>()?;
        let format = self.report.format();
        let mut builds = Vec::new();
        let no_input = "cannot share standard input between the builds; redirect it from a file";
        let mut input = Input::new().context(no_input)?;
        let mut patience = None;
        for target in &mut targets {
            target.timeout = target.timeout.or(patience);
            let start = Instant::now();
            input.rewind().context(no_input)?;
            let mut observer = BuildObserver::default();
            let outcome = target.observe(&mut observer)?;
            let build = observer.finish(target.about().clone(), outcome);
            // An optimiser can turn a crash, such as that of an endless recursion, into an endless loop.
            patience = patience.or(build.crashed().then(|| 3 * start.elapsed() + Duration::from_secs(2)));
            builds.push(build);
            if interrupt::received().is_some() && builds.len() < columns.len() {
                note(&format!("interrupted, so only {} of {} builds ran", builds.len(), columns.len()));
                break;
            }
        }
        let log_ends: Vec<_> = targets.iter().map(|target| target.log_end).collect();
        let look = report.look;
        let usual = match format {
            Format::Text => text::compare::limits(look, builds.len()),
            Format::Json => Limits { nodes: 2000, ..Limits::NONE },
        };
        let comparison = Comparison::of(&builds, Limits { nodes: self.limit.unwrap_or(usual.nodes), ..usual });
        let written = match format {
            Format::Text => text::compare::write(&mut report, look, &comparison, &log_ends),
            Format::Json => json::compare::write(&mut report, &comparison, &log_ends),
        };
        report.finish(written)?;
        Ok(ExitCode::SUCCESS)
    }
}
