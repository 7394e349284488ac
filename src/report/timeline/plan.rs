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
/// Where optimised code keeps values in no plain place, its frame is laid out anew at each step, which can take a
/// hundred times as long as a usual step. So can a frame of hundreds of variables. The usual steps end after so many
/// cells of such layouts, and so do those around notes.
const MAX_FRESH_CELLS: u64 = 600_000;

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

/// The events around something that a timeline should show.
pub(super) struct Window {
    pub events: Range<u64>,
    /// It is only a departure from the textbook that has an explanation. A large program has thousands.
    pub is_note: bool,
}

/// The events that become steps: so many from a start on, and those that lead to each landmark.
pub(super) struct Windows {
    start: u64,
    /// What is left for the steps from `start` on.
    budget: u64,
    /// What an instruction, a line, and any other event take of that.
    costs: [u64; 3],
    /// By their starts, the last first.
    landmarks: Vec<Window>,
    /// What is left of [`MAX_FRESH_CELLS`] for the steps from `start` on, and for the others.
    fresh_cells: [u64; 2],
    /// Fewer events than this are not worth a gap.
    min_gap: u64,
}

impl Windows {
    /// `steps` is the user's count of lines and instructions, or of calls and returns if there are none.
    pub fn new(start: u64, steps: Option<u64>, detail: Detail, mut landmarks: Vec<Window>) -> Self {
        let costs = match (steps, detail) {
            (None, Detail::Instructions) => [1, 0, 0],
            (None, _) => [INSTRUCTIONS_PER_STEP; 3],
            (Some(_), Detail::Instructions | Detail::Lines) => [1, 1, 0],
            (Some(_), _) => [1; 3],
        };
        landmarks.sort_by_key(|window| std::cmp::Reverse(window.events.start));
        let budget = steps.unwrap_or(USUAL_INSTRUCTIONS);
        let fresh_cells = [if steps.is_some() { u64::MAX } else { MAX_FRESH_CELLS }, MAX_FRESH_CELLS];
        Self { start, budget, costs, landmarks, fresh_cells, min_gap: (budget / 10).min(100) }
    }

    /// Notes that the step of the event `seq` took a fresh layout of so many `cells`.
    pub fn charge(&mut self, seq: u64, cells: u64) {
        let is_own = seq >= self.start && self.budget > 0;
        let left = &mut self.fresh_cells[usize::from(!is_own)];
        *left = left.saturating_sub(cells);
        match (*left, is_own) {
            (0, true) => self.budget = 0,
            (0, false) => self.landmarks.retain(|window| !window.is_note),
            _ => {}
        }
    }

    /// The number of the next event that is certain to be kept, from `seq` on.
    #[inline]
    pub fn first_from(&self, seq: u64) -> Option<u64> {
        let own = (self.budget > 0).then_some(self.start);
        let starts = own.into_iter().chain(self.landmarks.last().map(|window| window.events.start));
        starts.min().map(|start| start.max(seq))
    }

    /// Whether a numbered event is kept. `follows` says that the one before was.
    #[inline]
    pub fn admit(&mut self, event: &Event<'_>, follows: bool) -> bool {
        let reach = if follows { self.min_gap } else { 0 };
        while self.landmarks.pop_if(|window| window.events.end <= event.seq).is_some() {}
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

#[cfg(test)]
mod tests {
    use super::{Detail, MAX_FRESH_CELLS, Window, Windows};

    fn windows(steps: Option<u64>) -> Windows {
        let landmarks = [(500..700, true), (800..900, false)].map(|(events, is_note)| Window { events, is_note });
        Windows::new(100, steps, Detail::Instructions, landmarks.into())
    }

    #[test]
    fn costly_layouts_end_the_usual_steps_and_then_the_notes_but_no_other_landmark() {
        let mut windows = windows(None);
        windows.charge(200, MAX_FRESH_CELLS - 1);
        assert_eq!(windows.first_from(201), Some(201));
        windows.charge(201, 1);
        assert_eq!(windows.first_from(202), Some(500));
        windows.charge(500, MAX_FRESH_CELLS);
        assert_eq!(windows.first_from(501), Some(800));
    }

    #[test]
    fn the_steps_that_are_asked_for_are_kept_at_any_cost() {
        let mut windows = windows(Some(1000));
        windows.charge(200, 10 * MAX_FRESH_CELLS);
        assert_eq!(windows.first_from(201), Some(201));
    }
}
