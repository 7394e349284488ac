//! What a marker is told of each submission.

use super::words::{counted, grouped};
use serde::{Deserialize, Serialize};

/// How a submission fared. Where several apply, it gets the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Pass,
    /// It has no mistake that a check finds, but its driver exits with another code than 0.
    Wrong,
    /// It ran to its end, and failed the check.
    Fail,
    Crash,
    Timeout,
    NotBuilt,
    /// It could not be checked, which may be no fault of its own.
    Error,
}

impl Standing {
    /// As JSON and CSV have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Wrong => "wrong",
            Self::Fail => "fail",
            Self::Crash => "crash",
            Self::Timeout => "timeout",
            Self::NotBuilt => "not_built",
            Self::Error => "error",
        }
    }
}

/// One submission's row.
#[derive(Serialize, Deserialize)]
pub struct Mark {
    pub submission: String,
    pub result: Standing,
    /// How the program ended, if it ran.
    pub ending: Option<String>,
    pub exit_code: Option<i32>,
    /// Why it did not pass, in one line.
    pub reason: Option<String>,
    /// As `check` gives them in JSON.
    pub findings: Vec<serde_json::Value>,
    /// The start of the program's standard output.
    pub output: String,
    /// What `check` says of it alone, as text.
    pub feedback: String,
}

impl Mark {
    /// The row of a submission that did not run. `error` may go on to quote a compiler.
    pub fn unchecked(result: Standing, error: &str) -> Self {
        Self {
            submission: String::new(),
            result,
            ending: None,
            exit_code: None,
            reason: Some(gist(error).to_owned()),
            findings: Vec::new(),
            output: String::new(),
            feedback: format!("{error}\n"),
        }
    }
}

/// The line of an error that says most: its first, unless that only introduces a tool's complaints.
fn gist(error: &str) -> &str {
    const SIGNS: [&str; 4] = ["error", "Error", "undefined reference", "multiple definition"];
    let first = error.lines().next().unwrap_or_default();
    let complaint = error.lines().skip(1).find(|line| SIGNS.iter().any(|sign| line.contains(sign)));
    complaint.filter(|_| first.ends_with(':')).unwrap_or(first)
}

/// Such as `3 submissions: 2 pass, 1 not built`.
pub fn summary(marks: &[Mark]) -> String {
    let mut results: Vec<_> = marks.iter().map(|mark| mark.result).collect();
    results.sort();
    let count = |same: &[Standing]| format!("{} {}", grouped(same.len() as u64), same[0].name().replace('_', " "));
    let counts: Vec<_> = results.chunk_by(PartialEq::eq).map(count).collect();
    format!("{}: {}", counted(marks.len() as u64, "submission"), counts.join(", "))
}
