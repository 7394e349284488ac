//! What is said of a finding: where it is, what happened, the rule, and the usual cure.

mod assembly;
mod locals;

use super::{damage, words::counted};
use crate::analysis::{
    damage::Content,
    findings::{Finding, Mistake, Place},
};

/// A finding in words.
pub struct Account {
    /// The register or the variable.
    pub subject: Option<String>,
    /// What happened, as a clause that starts with the function's name.
    pub message: String,
    /// The rule, in one sentence.
    pub rule: &'static str,
    /// The usual cure, in one sentence.
    pub cure: String,
}

impl Account {
    pub fn of(finding: &Finding) -> Self {
        let function = &finding.place.function;
        match &finding.mistake {
            Mistake::Local(mistake) => locals::account(function, mistake),
            Mistake::Damage { content, owner, callee } => Self {
                subject: Some(match content {
                    Content::Saved(register) => register.to_string(),
                    other => other.to_string(),
                }),
                message: match callee {
                    Some(callee) => format!("{function} calls {callee}, which overwrites the {content} of {owner}"),
                    None => format!("{function} overwrites the {content} of {owner}"),
                },
                rule: "A frame needs its return address, its saved registers and its canary intact in order to return.",
                cure: "Check the index or the length against the size of the array that lies below.".to_owned(),
            },
            Mistake::Assembly(mistake) => assembly::account(function, mistake),
        }
    }
}

/// Such as `sum.s:5`, or `sum+12` without line information.
pub fn place(place: &Place) -> String {
    place.line.as_ref().map_or_else(|| format!("{}{:+}", place.function, place.offset), ToString::to_string)
}

/// A finding in one line, as a compiler would start it.
pub fn headline(finding: &Finding) -> String {
    format!("{}: error: {}", place(&finding.place), Account::of(finding).message)
}

/// What follows the headline: rows of a heading, which may be empty, and a text.
pub fn details(finding: &Finding) -> Vec<(&'static str, String)> {
    let Account { rule, cure, .. } = Account::of(finding);
    let mut rows = vec![("Rule", rule.to_owned())];
    rows.extend(assembly::moves(&finding.mistake).map(|moves| ("rsp", moves)));
    rows.extend(damage::callers("Calls", &finding.callers));
    rows.extend((finding.count > 1).then(|| ("Count", counted(finding.count, "time"))));
    rows.push(("Cure", cure));
    rows
}
