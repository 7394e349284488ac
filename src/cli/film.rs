//! The options of the commands that step through a run.

use super::{
    excerpt::ExcerptArgs,
    report::Place,
    target::{Needs, TargetArgs},
};
use crate::{
    analysis::film::{Camera, Film},
    code::Syntax,
    run::Detail,
    view::privacy::PrivateFolders,
};
use anyhow::Result;

/// How many steps a film has, unless the user says otherwise.
const USUAL_STEPS: u64 = 10_000;

#[derive(clap::Args)]
pub struct FilmArgs {
    #[command(flatten)]
    excerpt: ExcerptArgs,
    /// How instructions are spelled
    #[arg(long, default_value = "att")]
    syntax: Syntax,
    #[command(flatten)]
    target: TargetArgs,
}

impl FilmArgs {
    /// Runs the program, with instructions unless `--detail` or a recording has less.
    /// The film is left for the process's end to free, which is far quicker.
    pub fn film(&self, place: Place<'_>) -> Result<(&'static Film, PrivateFolders)> {
        let mut target =
            self.target.open(Needs { detail: self.excerpt.detail().max(Detail::Frames), place, ..Needs::default() })?;
        if self.target.detail.is_none() {
            target.subject.use_finest_detail();
        }
        let excerpt = self.excerpt.excerpt(&mut target, USUAL_STEPS)?;
        let mut camera = Camera::new(target.about(), excerpt, self.syntax);
        let program = target.survey(&mut camera)?.totals.program;
        let deepest = camera.wanted_still().map(|moment| target.visit(moment)).transpose()?.map(|(scene, _)| scene);
        Ok((Box::leak(camera.finish(&program, deepest)?.into()), target.private_folders()))
    }
}
