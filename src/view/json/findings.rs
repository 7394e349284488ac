//! A finding and a crash, for autograders.

use crate::{
    analysis::{crash::Crash, damage::Callers, findings::Finding},
    report::{crash, findings::Account},
    run::signal_name,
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

/// Where the program died or was stopped.
pub fn crash(crash: &Crash) -> Value {
    let line = crash.place.as_ref().and_then(|place| place.line.as_ref());
    let values = crash
        .values
        .iter()
        .map(|(name, value)| json!({"name": name, "value": value.is_known().then(|| value.to_string())}));
    json!({
        "kind": crash::kind(&crash.cause),
        "signal": crash.signal.map(signal_name),
        "file": line.map(|line| line.file_name()),
        "line": line.map(|line| line.number),
        "function": crash.place.as_ref().map(|place| &place.function),
        "library_call": crash.library_call,
        "message": crash::message(crash),
        "values": Value::from_iter(values),
        "thread": crash.thread,
        "callers": callers(&crash.callers),
    })
}
