//! Pins what `check` found to a timeline's steps.

use super::{Mark, Timeline};
use crate::analysis::{
    damage::{Incident, Slot},
    laws::{Checker, Departure, Reason},
};
use crate::report::words::{counted, listed};

fn departure(departure: &Departure) -> String {
    let Departure { reason, function, evidence, events, .. } = departure;
    let repeats = if *events > 1 { format!(" (the first of {})", counted(*events, "event")) } else { String::new() };
    let mut reason = reason.name().replace('_', " ");
    reason[..1].make_ascii_uppercase();
    format!("{reason}, {function}: {evidence}{repeats}.")
}

fn damage(incident: &Incident) -> String {
    const MAX_FRAMES: usize = 2;
    let frames = incident.slots.chunk_by(|a, b| a.function == b.function);
    let of_frame = |slots: &[Slot]| {
        format!("the {} of {}", listed(slots.iter().map(|slot| slot.content.to_string()).collect()), slots[0].function)
    };
    let mut parts: Vec<_> = frames.clone().take(MAX_FRAMES).map(of_frame).collect();
    let more = frames.skip(MAX_FRAMES).flatten().count() as u64;
    parts.extend((more > 0).then(|| counted(more, "more slot")));
    let culprit = incident.line.as_ref().map_or("Something".to_owned(), |(line, _)| format!("Line {}", line.number));
    let overrun = incident.neighbour.as_ref().map(|array| format!(" wrote past the end of {}, and", array.declaration));
    format!("{culprit}{} overwrote {}.", overrun.unwrap_or_default(), parts.join(", and "))
}

pub(super) fn marks(timeline: &Timeline, checker: &Checker) -> Vec<Mark> {
    let mark = |seq: u64, thread: u32, damage, text: String| {
        let later = (timeline.step_of(seq)..timeline.steps.len()).find(|&at| timeline.steps[at].thread == thread);
        let step = later.unwrap_or(timeline.step_of(seq));
        // Outside the timeline, the nearest step has to do.
        let is_far = timeline.steps[step].seq.abs_diff(seq) > 2;
        Mark { step, damage, text: if is_far { format!("At event {seq}: {text}") } else { text } }
    };
    let incidents = checker.watch.incidents.iter().map(|it| mark(it.found_at.seq, it.thread, true, damage(it)));
    // Damage has an account of its own, and a crash a step.
    let departures =
        checker.ledger.departures.iter().filter(|it| !matches!(it.reason, Reason::Overwritten | Reason::Killed));
    let mut marks: Vec<_> =
        incidents.chain(departures.map(|it| mark(it.seq, it.thread, it.reason.is_failure(), departure(it)))).collect();
    marks.sort_by_key(|mark| mark.step);
    marks
}
