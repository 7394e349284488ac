//! A finding, for autograders.

use crate::{
    analysis::{damage::Callers, findings::Finding},
    report::findings::Account,
};
use serde_json::{Value, json};

pub(super) fn callers(callers: &Callers) -> Value {
    let each = callers.newest.iter().map(
        |caller| json!({"function": caller.function, "called_at": caller.called_at.as_ref().map(ToString::to_string)}),
    );
    Value::from_iter(each)
}

/// One element of `findings`.
pub fn finding(finding: &Finding) -> Value {
    let (Account { subject, message, rule, cure }, place) = (Account::of(finding), &finding.place);
    json!({
        "kind": finding.rule.name(),
        "file": place.line.as_ref().map(|line| line.file_name()),
        "line": place.line.as_ref().map(|line| line.number),
        "function": place.function,
        "subject": subject,
        "message": message,
        "seq": finding.seq,
        "count": finding.count,
        "offset": place.offset,
        "text": place.text,
        "rule": rule,
        "cure": cure,
        "thread": finding.thread,
        "callers": callers(&finding.callers),
    })
}
