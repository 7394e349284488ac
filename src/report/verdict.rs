//! What `check` concludes.

use super::log_end::LogEnd;
use crate::analysis::laws::Checker;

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
    pub fn new(checker: &Checker, unfinished: Option<String>, log_end: Option<LogEnd>) -> Self {
        let ledger = &checker.ledger;
        let is_untested = ledger.laws().all(|(_, tally)| tally.checked == 0);
        let failure = unfinished.or(is_untested.then(|| "no law could be tested".to_owned()));
        let (passes, sentence) = if !checker.watch.incidents.is_empty() {
            (false, "The stack was damaged.".to_owned())
        } else if ledger.has_failure() {
            (false, "The machine departed from the textbook, and nothing explains it.".to_owned())
        } else if let Some(failure) = &failure {
            (false, format!("The check fails: {failure}."))
        } else if log_end.is_some() {
            (false, "No verdict: nothing was wrong until then, but the rest was not checked.".to_owned())
        } else if ledger.departures.is_empty() {
            (true, "The machine did as the textbook says.".to_owned())
        } else {
            (true, "Every departure from the textbook is explained, and no damage was found.".to_owned())
        };
        let doubt = failure.or(log_end.map(|_| "only the start of the run was checked".to_owned()));
        Self { passes, sentence, doubt }
    }
}
