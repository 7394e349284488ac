//! The options of the commands that step through a run.

use super::{
    report::Place,
    target::{Needs, TargetArgs},
    window::WindowArgs,
};
use crate::{
    analysis::film::{Camera, Film},
    code::Syntax,
    run::Detail,
    view::privacy::PrivateFolders,
};
use anyhow::Result;

#[derive(clap::Args)]
pub struct FilmArgs {
    #[command(flatten)]
    window: WindowArgs,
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
        let (window, detail) = (self.window.window()?, self.window.detail().max(Detail::Frames));
        let mut target =
            self.target.open(Needs { detail, sparse: true, focus: self.window.focus(), place, ..Needs::default() })?;
        if self.target.detail.is_none() {
            target.subject.use_finest_detail();
        }
        let mut camera = Camera::new(target.about(), window, self.syntax);
        let outcome = target.observe(&mut camera)?;
        Ok((Box::leak(camera.finish(&outcome.totals.program)?.into()), target.private_folders()))
    }
}
