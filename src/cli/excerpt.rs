//! The options that choose which lines and instructions a report has.

use super::target::Target;
use crate::{
    analysis::{moment::Moment, steps::Excerpt},
    run::Detail,
};
use anyhow::Result;

#[derive(clap::Args)]
pub struct ExcerptArgs {
    /// Start at this moment: deepest, crash, a number at this --detail, event:4 (by plain trace's numbers), call:fib,
    /// call:fib(1), return:fib(1)#5 or line:fib.c:4
    #[arg(long, value_name = "MOMENT")]
    pub from: Option<Moment>,
    /// At a --detail that has lines or instructions, take at most N of them [default: all; for html and tui, 500,000 instructions with their lines]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub steps: Option<u64>,
}

impl ExcerptArgs {
    /// The least detail at which the excerpt can begin.
    pub fn detail(&self) -> Detail {
        if self.from.as_ref().is_some_and(Moment::needs_lines) { Detail::Lines } else { Detail::Calls }
    }

    /// The excerpt of a listing. Finding its start may take a pass over the run.
    pub fn excerpt(&self, target: &mut Target<'_>) -> Result<Excerpt> {
        let from = self.from.as_ref().map(|moment| target.resolve(moment)).transpose()?;
        Ok(Excerpt::new(from, self.steps.unwrap_or(u64::MAX)))
    }
}
