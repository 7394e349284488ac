//! The options that pass or fail a run by its stack use.

use crate::cli::{destination::OldFile, note, report::Place, target::size};
use crate::{
    analysis::{
        depth::Depth,
        gate::{Baseline, Budget, Growth, MaxGrowth},
    },
    report::depth::gate::{over_budget, over_growth},
    view::text::counted,
};
use anyhow::{Context, Result, ensure};
use globset::{Glob, GlobMatcher};
use std::{fs, path::PathBuf};

#[derive(clap::Args)]
#[command(next_help_heading = "A gate for CI")]
pub struct GateArgs {
    /// Exit with 1 if a thread uses more stack than this, such as 48K, or if the program does not exit with 0. With a
    /// glob, as in 'worker-*=64K', it is for the threads of that name or first function; repeat it
    #[arg(long = "budget", value_name = "[GLOB=]SIZE", value_parser = budget)]
    pub budgets: Vec<Budget>,
    /// List what has grown since this report of `depth --format json`
    #[arg(long, value_name = "OLD.json")]
    pub baseline: Option<PathBuf>,
    /// Exit with 1 if a thread's peak has grown by more than this, such as 5% or 2K
    #[arg(long, value_name = "LIMIT", value_parser = max_growth, requires = "baseline")]
    pub max_growth: Option<MaxGrowth>,
}

/// Splits `GLOB=VALUE` at its last `=`, since the name of an operator may have one too.
pub fn glob_and_value(text: &str) -> Result<Option<(GlobMatcher, &str)>> {
    let Some((names, value)) = text.rsplit_once('=') else { return Ok(None) };
    Ok(Some((glob(names)?, value)))
}

/// Parses a pattern. What is none, as Rust's `main::{{closure}}` may not be, is a name.
pub fn glob(text: &str) -> Result<GlobMatcher> {
    ensure!(!text.is_empty(), "give a name or a pattern, such as 'worker-*'");
    Ok(Glob::new(text).or_else(|_| Glob::new(&globset::escape(text)))?.compile_matcher())
}

/// Parses `SIZE` or `GLOB=SIZE`.
pub fn budget(text: &str) -> Result<Budget> {
    let (names, bytes) = glob_and_value(text)?.map_or((None, text), |(names, bytes)| (Some(names), bytes));
    Ok(Budget { names, bytes: size(bytes)? })
}

fn max_growth(text: &str) -> Result<MaxGrowth> {
    let limit = match text.trim().strip_suffix('%') {
        Some(number) => number.trim().parse().ok().filter(|it| (0.0..f64::MAX).contains(it)).map(MaxGrowth::Percent),
        None => size(text).ok().map(MaxGrowth::Bytes),
    };
    limit.context("give a percentage or a size, such as 5% or 2K")
}

/// Says which patterns of `budgets` no `noun` fits. A runner gives the same options to every program, so it is no error.
pub fn note_idle_budgets(budgets: &[Budget], noun: &str, is_used: impl Fn(&GlobMatcher) -> bool) {
    for names in budgets.iter().filter_map(|budget| budget.names.as_ref()).filter(|names| !is_used(names)) {
        note(&format!("no {noun} is named {}, so that budget has no effect", names.glob()));
    }
}

impl GateArgs {
    /// Whether the run can fail by them.
    pub fn is_set(&self) -> bool {
        !self.budgets.is_empty() || self.max_growth.is_some()
    }

    /// Reads the baseline, which a report for `place` must not replace.
    pub fn read_baseline(&self, place: Place<'_>) -> Result<Option<Baseline>> {
        let Some(path) = &self.baseline else { return Ok(None) };
        OldFile::at(place.path).map_or(Ok(()), |old| old.spare([path]))?;
        let remedy = "make one with `stacklens depth -o FILE.json`";
        let failure = |what: &str, cause: String| anyhow::anyhow!("{} {what}: {cause}; {remedy}", path.display());
        let text = fs::read(path).map_err(|error| failure("cannot be read", error.to_string()))?;
        let json = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        serde_json::from_slice(json).map(Some).map_err(|error| failure("is no report of depth", error.to_string()))
    }

    /// Each reason why the stack use fails the gate.
    pub fn failures(&self, depth: &Depth, growth: Option<&Growth<'_>>) -> Vec<String> {
        const MAX_LISTED: usize = 10;
        let broken = depth.stacks().filter(|thread| thread.is_over_budget());
        let mut failures: Vec<_> = broken.filter_map(|thread| Some(over_budget(thread, thread.budget?))).collect();
        if let Some(((growth, limit), baseline)) = growth.zip(self.max_growth).zip(self.baseline.as_ref()) {
            failures.extend(growth.threads.iter().filter(|it| it.is_excessive).map(|it| over_growth(it, limit)));
            if !growth.is_comparable() {
                failures.push(format!("{} has none of this run's threads; make it again", baseline.display()));
            }
        }
        if let more @ 1.. = failures.len().saturating_sub(MAX_LISTED) {
            failures.truncate(MAX_LISTED);
            failures.push(format!("and {}", counted(more as u64, "more thread")));
        }
        failures
    }
}
