//! `check`: the laws, the departures from them, and the damage.

use super::{Address, LogEnded, findings};
use crate::{
    analysis::{
        crash::Crash,
        damage::{Content, EventRef, Incident},
        findings::Finding,
        laws::Checker,
    },
    report::{log_end::LogEnd, wording::Wording},
};
use serde_json::{Value, json};
use std::io::{self, Write};

fn cited(event: &EventRef) -> Value {
    json!({"seq": event.seq, "event": event.what.as_ref().map(|what| Wording::FULL.event(what))})
}

fn incident(incident: &Incident) -> Value {
    let slots = incident.slots.iter().map(|slot| {
        let (role, name) = match slot.content {
            Content::ReturnAddress => ("return_address", None),
            Content::Saved(register) => ("saved_register", Some(register.to_string())),
            Content::Canary => ("canary", None),
        };
        json!({
            "address": Address(slot.address), "role": role, "name": name, "function": slot.function,
            "before": Address(slot.before), "after": Address(slot.after),
        })
    });
    json!({
        "thread": incident.thread,
        "slots": Value::from_iter(slots),
        "intact_at": incident.intact_at.as_ref().map(cited),
        "found_at": cited(&incident.found_at),
        "line": incident.line.as_ref().map(|(line, _)| line.to_string()),
        "library_call": incident.library_call,
        "above": incident.neighbour.as_ref().map(|neighbour| &neighbour.declaration),
        "returned_to": incident.hijack.as_ref().map(|(_, to)| Address(*to)),
        "callers": findings::callers(&incident.callers),
        "older_callers": incident.callers.older,
    })
}

/// Writes the whole report as one object. `ending` says how the program ended.
pub fn write(
    out: &mut impl Write,
    ending: Option<String>,
    (checker, found, crash): (&Checker, &[Finding], Option<&Crash>),
    log_end: Option<LogEnd>,
) -> io::Result<()> {
    let (results, incidents) = (&checker.results, &checker.damage.incidents);
    let laws = results.laws().map(|(law, tally)| {
        // Part of a run can break a law, but cannot show that it holds.
        let is_open = log_end.is_some() && tally.failed == 0 && tally.explained == 0;
        json!({
            "name": law.name(), "holds": (!is_open).then(|| tally.holds()), "checked": tally.checked,
            "explained": tally.explained, "failed": tally.failed,
        })
    });
    let departures = results.departures.iter().map(|departure| {
        json!({
            "kind": departure.reason.name(), "function": departure.function, "seq": departure.seq,
            "thread": departure.thread, "events": departure.events, "evidence": departure.evidence,
            "laws": Value::from_iter(departure.laws.iter().map(|law| law.name())),
        })
    });
    let report = json!({
        "ending": ending,
        "findings": Value::from_iter(found.iter().map(findings::finding)),
        "crash": crash.map(findings::crash),
        "log_ended": log_end.map(LogEnded::from),
        "laws": Value::from_iter(laws),
        "departures": Value::from_iter(departures),
        "damage": Value::from_iter(incidents.iter().map(incident)),
    });
    writeln!(out, "{report}")
}
