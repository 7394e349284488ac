//! `record`.

use super::{
    Exit,
    interrupt::{self, KILLED},
    note,
    report::{Place, Report},
    target::{Needs, Output, TargetArgs},
    window::WindowArgs,
};
use crate::{
    analysis::steps::Window,
    run::{ControlStack, Demand, Detail, Event, Observer, Status},
    subject::Ending,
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
        /// The status of `timeout`.
        const TIMED_OUT: i32 = 124;
        let detail = self.target.detail.unwrap_or_default().max(self.window.detail());
        ensure!(
            self.window.from.is_none() || detail >= Detail::Lines,
            "--from places lines and instructions; add --detail lines"
        );
        let mut steering = Steering(self.window.window()?);
        let mut report = Report::open_as(Some(&self.output), &["stacklens"])?;
        let output = if detail == Detail::Calls { Output::Unused } else { Output::Used };
        let place = Place { path: Some(&self.output), is_text: false };
        let target = self.target.open(Needs { detail, growth: true, output, place, ..Needs::default() })?;
        let (status, ending, written) =
            target.record(&mut report, (detail >= Detail::Lines).then_some(&mut steering))?;
        report.finish(written)?;
        steering.0.opened()?;
        let code = match status {
            Some(Status::Code(code)) if ending != Ending::Stopped => code,
            Some(Status::Signal(signal)) => KILLED + signal,
            _ => {
                note(&format!("the program was stopped, so {} holds its run so far", self.output.display()));
                interrupt::received().map_or(TIMED_OUT, |signal| KILLED + signal)
            }
        };
        Ok(ExitCode::from(code as u8))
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
