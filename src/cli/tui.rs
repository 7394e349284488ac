//! `tui`.

use super::{
    Exit, interrupt,
    report::{Place, Report},
    timeline::TimelineArgs,
};
use crate::view::tui;
use anyhow::{Context, ensure};
use std::{
    fs::File,
    io::{self, IsTerminal},
    process::ExitCode,
};

/// Step through the run in the terminal, forwards and backwards
#[derive(clap::Args)]
#[command(after_help = "The program runs to its end first. Then ? lists the keys, and q quits.

Example:\n  stacklens tui sample:fib -- 4")]
pub struct Tui {
    #[command(flatten)]
    timeline: TimelineArgs,
}

impl Tui {
    pub fn run(self) -> Exit {
        let screen = Report::open(None)?;
        let has_keys = io::stdin().is_terminal() || File::open("/dev/tty").is_ok();
        ensure!(
            screen.is_terminal && has_keys && std::env::var_os("TERM").is_none_or(|name| name != "dumb"),
            "tui needs a terminal that it can draw on; over ssh use `ssh -t`, or write a page with `stacklens html`"
        );
        let (timeline, _) = self.timeline.timeline(Place { path: None, is_text: true }, false)?;
        interrupt::begin_interaction(tui::abandon);
        tui::run(timeline, screen.look.colour).context("cannot use the terminal; `stacklens html` needs none")?;
        Ok(ExitCode::SUCCESS)
    }
}
