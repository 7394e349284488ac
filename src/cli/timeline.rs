//! The options of the commands that step through a run.

use super::{
    excerpt::ExcerptArgs,
    report::Place,
    target::{Needs, TargetArgs},
};
use crate::{
    code::Syntax,
    report::timeline::{Builder, Timeline},
    run::Detail,
    view::privacy::PrivateFolders,
};
use anyhow::Result;

/// How many steps a timeline has, unless the user says otherwise.
const USUAL_STEPS: u64 = 10_000;

#[derive(clap::Args)]
pub struct TimelineArgs {
    #[command(flatten)]
    excerpt: ExcerptArgs,
    /// How instructions are spelled
    #[arg(long, default_value = "att")]
    syntax: Syntax,
    #[command(flatten)]
    target: TargetArgs,
}

impl TimelineArgs {
    /// Runs the program, with instructions unless `--detail` or a recording has less.
    /// The timeline is left for the process's end to free, which is far quicker.
    pub fn timeline(&self, place: Place<'_>) -> Result<(&'static Timeline, PrivateFolders)> {
        let mut target =
            self.target.open(Needs { detail: self.excerpt.detail().max(Detail::Frames), place, ..Needs::default() })?;
        if self.target.detail.is_none() {
            target.subject.use_finest_detail();
        }
        let excerpt = self.excerpt.excerpt(&mut target, USUAL_STEPS)?;
        let mut builder = Builder::new(target.about(), excerpt, self.syntax);
        let program = target.observe_and_keep(&mut builder)?.totals.program;
        let deepest = builder.missing_deepest().map(|moment| target.visit(moment)).transpose()?.map(|(scene, _)| scene);
        Ok((Box::leak(builder.finish(&program, deepest, target.log_end)?.into()), target.private_folders()))
    }
}
