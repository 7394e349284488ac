//! The exit status of the commands that pass or fail a run.

use super::{Exit, is_closed_pipe, note};
use crate::{report::events, subject::Ending};
use std::process::ExitCode;

/// Why a run that ended so cannot pass, if it cannot.
pub fn unfinished(ending: Ending) -> Option<String> {
    Some(match ending {
        Ending::Exited(_) => return None,
        Ending::Killed { signal, first } => {
            let who = if first { "the program" } else { "one of the program's processes" };
            format!("{who} was {}", events::status(crate::run::Status::Signal(signal)))
        }
        Ending::Stopped if super::interrupt::received().is_some() => "the run was interrupted".to_owned(),
        Ending::Stopped => "the program was stopped before its end".to_owned(),
        Ending::CutOff => "the recording is cut off".to_owned(),
    })
}

/// The status of a command whose report has been `finished`. A reader that left early hides no failure.
pub fn exit(finished: anyhow::Result<()>, has_failed: bool, reasons: impl IntoIterator<Item = String>) -> Exit {
    finished.or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })?;
    let reasons = Vec::from_iter(reasons);
    reasons.iter().for_each(|why| note(why));
    Ok(ExitCode::from(u8::from(has_failed || !reasons.is_empty())))
}
