//! What `check` says of each law and departure, and what it concludes.

use super::{
    log_end::LogEnd,
    words::{counted, grouped, sentence},
};
use crate::analysis::{
    findings::Finding,
    laws::{Checker, Departure, Reason, Tally},
};

/// How a law fared. Unless the run `is_whole`, none is known to hold for all of it.
pub fn result(tally: &Tally, is_whole: bool) -> String {
    match (tally.checked, tally.failed, tally.explained) {
        (0, ..) => "not tested".to_owned(),
        (_, 0, 0) if is_whole => "holds".to_owned(),
        (_, 0, 0) => "held while logged".to_owned(),
        (_, 0, explained) => format!("{} explained", grouped(explained)),
        (_, 1, _) => "broken once".to_owned(),
        (_, failed, _) => format!("broken {} times", grouped(failed)),
    }
}

/// Such as `tail call`.
pub fn reason(reason: Reason) -> String {
    reason.name().replace('_', " ")
}

/// What a departure is listed under. Once a mistake has been made, it needs no other explanation.
pub fn heading(departure: &Departure, findings: &[Finding]) -> String {
    let follows_mistake = findings.first().is_some_and(|first| first.seq <= departure.seq);
    match departure.reason {
        Reason::Unexplained if follows_mistake => "after the mistake".to_owned(),
        other => reason(other),
    }
}

/// The function of a departure, and what it did.
pub fn evidence(departure: &Departure) -> String {
    format!("{}: {}", departure.function, departure.evidence)
}

/// A departure in one sentence.
pub fn summary(departure: &Departure) -> String {
    let repeats = match departure.events {
        0 | 1 => String::new(),
        events => format!(" (the first of {})", counted(events, "event")),
    };
    sentence(&format!("{}, {}{repeats}", reason(departure.reason), evidence(departure)))
}

/// The conclusion of a check.
pub struct Verdict {
    /// The whole run was checked, and nothing is wrong with it.
    pub passes: bool,
    /// What the report ends with.
    pub sentence: String,
    /// Why the run proves nothing, whatever was found.
    pub doubt: Option<String>,
}

impl Verdict {
    /// `unfinished` says why the way that the run ended keeps it from passing, if it does.
    pub fn new(checker: &Checker, findings: &[Finding], unfinished: Option<String>, log_end: Option<LogEnd>) -> Self {
        let results = &checker.results;
        let is_untested = results.laws().all(|(_, tally)| tally.checked == 0);
        let failure = unfinished.or(is_untested.then(|| "no law could be tested".to_owned()));
        let (passes, sentence) = if !findings.is_empty() {
            (false, format!("{} found.", counted(findings.len() as u64, "mistake")))
        } else if !checker.damage.incidents.is_empty() {
            (false, "The stack was damaged.".to_owned())
        } else if results.has_failure() {
            (false, "The machine departed from the textbook, and nothing explains it.".to_owned())
        } else if let Some(failure) = &failure {
            (false, format!("The check fails: {failure}."))
        } else if log_end.is_some() {
            (false, "No verdict: nothing was wrong until then, but the rest was not checked.".to_owned())
        } else if results.departures.is_empty() {
            (true, "The machine did as the textbook says.".to_owned())
        } else {
            (true, "Every departure from the textbook is explained, and no damage was found.".to_owned())
        };
        let doubt = failure.or(log_end.map(|_| "only the start of the run was checked".to_owned()));
        Self { passes, sentence, doubt }
    }
}
