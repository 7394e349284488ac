//! `html`.

use super::{
    Exit, note,
    report::{Place, Report},
    timeline::TimelineArgs,
};
use crate::view::html;
use std::{path::PathBuf, process::ExitCode};

/// Write a page that steps through the run, forwards and backwards
#[derive(clap::Args)]
#[command(
    after_help = "The page is one file that works offline. It has lines and instructions, unless --detail says less.

Example:\n  stacklens html sample:fib -o fib.html -- 4"
)]
pub struct Html {
    /// Write the page to FILE
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    timeline: TimelineArgs,
}

impl Html {
    pub fn run(self) -> Exit {
        let mut report = Report::open_as(self.output.as_deref(), &["html", "htm"])?;
        anyhow::ensure!(!report.is_terminal, "a page is not for a terminal; name a file with -o, such as -o run.html");
        let (timeline, folders) =
            self.timeline.timeline(Place { path: self.output.as_deref(), is_text: false }, true)?;
        let written = html::write(&mut report, timeline, &folders);
        report.finish(written)?;
        if let Some(gap) = timeline.gaps.iter().find(|gap| gap.step > timeline.start) {
            note(&timeline.sentence(gap.step));
        }
        Ok(ExitCode::SUCCESS)
    }
}
