//! Pins what `check` found to a timeline's steps.

use super::{Marker, Timeline};
use crate::{
    analysis::laws::{Checker, Reason},
    report::{damage, laws},
};

pub(super) fn marks(timeline: &Timeline, checker: &Checker) -> Vec<Marker> {
    let mark = |seq: u64, thread: u32, is_damage, text: String| {
        let later = (timeline.step_of(seq)..timeline.steps.len()).find(|&at| timeline.steps[at].thread == thread);
        let step = later.unwrap_or(timeline.step_of(seq));
        // Outside the timeline, the nearest step has to do.
        let is_far = timeline.steps[step].seq.abs_diff(seq) > 2;
        Marker { step, damage: is_damage, text: if is_far { format!("At event {seq}: {text}") } else { text } }
    };
    let incidents =
        checker.damage.incidents.iter().map(|it| mark(it.found_at.seq, it.thread, true, damage::summary(it)));
    // Damage has an account of its own, and a crash a step.
    let departures =
        checker.results.departures.iter().filter(|it| !matches!(it.reason, Reason::Overwritten | Reason::Killed));
    let mut marks: Vec<_> = incidents
        .chain(departures.map(|it| mark(it.seq, it.thread, it.reason.is_failure(), laws::summary(it))))
        .collect();
    marks.sort_by_key(|mark| mark.step);
    marks
}
