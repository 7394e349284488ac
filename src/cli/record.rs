//! `record`.

use super::{
    Exit,
    report::Report,
    target::{Needs, TargetArgs},
};
use crate::run::{Detail, Status};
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
    target: TargetArgs,
}

impl Record {
    pub fn run(self) -> Exit {
        /// What shells add to the number of the signal that killed a command.
        const KILLED: i32 = 128;
        let inherits = self.target.detail.unwrap_or_default() == Detail::Calls;
        let target = self.target.open(Needs { growth: true, inherits, ..Needs::default() })?;
        let mut report = Report::open(Some(&self.output))?;
        let (status, written) = target.record(&mut report, None)?;
        report.finish(written)?;
        Ok(match status {
            Some(Status::Code(code)) => ExitCode::from(code as u8),
            Some(Status::Signal(signal)) => ExitCode::from((KILLED + signal) as u8),
            Some(Status::Stopped) | None => ExitCode::SUCCESS,
        })
    }
}
