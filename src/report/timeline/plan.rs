//! Which parts of a run a timeline keeps, and what the first pass has learnt of the rest.

use super::Channel;
use crate::{
    analysis::scene::Scene,
    binary::Line,
    report::log_end::LogEnd,
    run::{Detail, Event, Kind, Program, Status},
};
use std::ops::Range;

/// So many instructions are kept unless the user says otherwise, with their lines and calls.
const USUAL_INSTRUCTIONS: u64 = 500_000;
/// Without instructions, a step stands for about so many.
const INSTRUCTIONS_PER_STEP: u64 = 5;

/// What a [`Survey`](super::Survey) has found.
pub struct Plan {
    pub(super) windows: Windows,
    /// The number of the event that the timeline opens at, unless that is its first.
    pub(super) start: Option<u64>,
    /// It opens at the crash, which may have no number of its own.
    pub(super) opens_at_crash: bool,
    /// Where the program crashed or was stopped, with whether it crashed.
    pub(super) ending: Option<(Scene, bool)>,
    /// The routines that `ending` names.
    pub(super) program: Program,
    /// The first process's end: the event's number, its thread and the status.
    pub(super) exit: Option<(u64, u32, Status)>,
    /// How many numbered events the run had.
    pub(super) events: u64,
    pub(super) marks: Vec<Mark>,
    /// Each after the number of the first event that shows it.
    pub(super) output: Vec<(u64, Channel, String)>,
    /// Each line that ran, with the number of its first run.
    pub(super) first_runs: Vec<(Line, u64)>,
    pub(super) notices: Vec<String>,
    pub(super) log_end: Option<LogEnd>,
}

/// A [`Marker`](super::Marker) that has no step yet.
pub(super) struct Mark {
    pub seq: u64,
    pub thread: u32,
    pub is_mistake: bool,
    pub text: String,
}

/// The events that become steps: so many from a start on, and those that lead to each landmark.
pub(super) struct Windows {
    start: u64,
    /// What is left for the steps from `start` on.
    budget: u64,
    /// What an instruction, a line, and any other event take of that.
    costs: [u64; 3],
    /// By their starts, the last first.
    landmarks: Vec<Range<u64>>,
    /// Fewer events than this are not worth a gap.
    min_gap: u64,
}

impl Windows {
    /// `steps` is the user's count of lines and instructions, or of calls and returns if there are none.
    pub fn new(start: u64, steps: Option<u64>, detail: Detail, mut landmarks: Vec<Range<u64>>) -> Self {
        let costs = match (steps, detail) {
            (None, Detail::Instructions) => [1, 0, 0],
            (None, _) => [INSTRUCTIONS_PER_STEP; 3],
            (Some(_), Detail::Instructions | Detail::Lines) => [1, 1, 0],
            (Some(_), _) => [1; 3],
        };
        landmarks.sort_by_key(|events| std::cmp::Reverse(events.start));
        let budget = steps.unwrap_or(USUAL_INSTRUCTIONS);
        Self { start, budget, costs, landmarks, min_gap: (budget / 10).min(100) }
    }

    /// The number of the next event that is certain to be kept, from `seq` on.
    #[inline]
    pub fn first_from(&self, seq: u64) -> Option<u64> {
        let own = (self.budget > 0).then_some(self.start);
        let starts = own.into_iter().chain(self.landmarks.last().map(|events| events.start));
        starts.min().map(|start| start.max(seq))
    }

    /// Whether a numbered event is kept. `follows` says that the one before was.
    #[inline]
    pub fn admit(&mut self, event: &Event<'_>, follows: bool) -> bool {
        let reach = if follows { self.min_gap } else { 0 };
        while self.landmarks.pop_if(|events| events.end <= event.seq).is_some() {}
        let is_kept = self.first_from(event.seq).is_some_and(|next| next - event.seq <= reach);
        let [instruction, line, other] = self.costs;
        let cost = match event.kind {
            _ if event.seq < self.start => 0,
            Kind::Instruction { .. } => instruction,
            Kind::Line { .. } => line,
            _ => other,
        };
        self.budget = self.budget.saturating_sub(cost);
        is_kept
    }
}
