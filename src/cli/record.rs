//! `record`.

use super::{
    Exit,
    report::Report,
    target::{Needs, TargetArgs},
    window::WindowArgs,
};
use crate::{
    analysis::steps::Window,
    run::{ControlStack, Demand, Detail, Event, Observer, Status},
};
use anyhow::ensure;
use std::{path::PathBuf, process::ExitCode};

/// Save a run; every other command then takes the file as its TARGET
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  stacklens record sample:fib -o fib.stacklens -- 25\n  stacklens tree fib.stacklens --merge"
)]
pub struct Record {
    /// Write the recording to FILE
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    window: WindowArgs,
    #[command(flatten)]
    target: TargetArgs,
}

impl Record {
    pub fn run(self) -> Exit {
        /// What shells add to the number of the signal that killed a command.
        const KILLED: i32 = 128;
        let detail = self.target.detail.unwrap_or_default().max(self.window.detail());
        ensure!(
            self.window.from.is_none() || detail >= Detail::Lines,
            "--from places lines and instructions; add --detail lines"
        );
        let mut steering = Steering(self.window.window()?);
        let target =
            self.target.open(Needs { detail, growth: true, inherits: detail == Detail::Calls, ..Needs::default() })?;
        let mut report = Report::open(Some(&self.output))?;
        let (status, written) = target.record(&mut report, (detail >= Detail::Lines).then_some(&mut steering))?;
        report.finish(written)?;
        steering.0.opened()?;
        Ok(match status {
            Some(Status::Code(code)) => ExitCode::from(code as u8),
            Some(Status::Signal(signal)) => ExitCode::from((KILLED + signal) as u8),
            Some(Status::Stopped) | None => ExitCode::SUCCESS,
        })
    }
}

/// Saves the steps inside the window, and stack memory throughout.
struct Steering(Window);

impl Observer for Steering {
    fn event(&mut self, event: &Event<'_>) {
        self.0.admit(event);
    }

    fn demand(&self, _: &ControlStack) -> Demand {
        Demand { no_steps: !self.0.wants_steps(), ..Demand::default() }
    }
}
