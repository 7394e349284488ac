//! The stretch of a run in which lines and instructions are captured.
//!
//! A step outside the window takes no number, even if it was captured. So up to the window's start, events have
//! the numbers that they have at `--detail calls`, whether the run is live or recorded.

use crate::{
    analysis::moment::{Matcher, Moment, NeverCame},
    run::{ControlStack, Demand, Event},
};

/// How many steps a window has, unless the user says otherwise.
pub const USUAL_STEPS: u64 = 10_000;

/// Decides which steps are seen. An observer shows it each event, and asks it before each demand.
pub struct Window {
    /// Until it opens.
    start: Option<Matcher>,
    size: u64,
    taken: u64,
    dropped: u64,
    /// The number at `--detail calls` of the last event that has one.
    last_call_number: u64,
    /// The same at its first step, and at the first step that did not fit.
    opened_after: u64,
    closed_after: Option<u64>,
}

impl Window {
    /// At most `size` steps, from a moment or else from the start.
    pub fn new(from: Option<Moment>, size: u64) -> Self {
        Self {
            start: from.map(Matcher::new),
            size,
            taken: 0,
            dropped: 0,
            last_call_number: 0,
            opened_after: 0,
            closed_after: None,
        }
    }

    /// `event` with its final number, unless it is a step outside the window. Show it every event, in order.
    #[inline]
    pub fn admit<'a>(&mut self, event: &Event<'a>) -> Option<Event<'a>> {
        let (event, is_step) = (Event { seq: event.seq - self.dropped, ..*event }, event.kind.is_step());
        self.start.take_if(|start| (!is_step || start.moment().needs_lines()) && start.is_now(&event));
        if !is_step {
            self.last_call_number = event.seq - self.taken;
        } else if self.has_begun() && !self.is_full() {
            self.opened_after = if self.taken == 0 { self.last_call_number } else { self.opened_after };
            self.taken += 1;
        } else {
            self.dropped += 1;
            self.closed_after = self.closed_after.or(self.has_begun().then_some(self.last_call_number));
            return None;
        }
        Some(event)
    }

    /// Whether its moment has come.
    pub fn has_begun(&self) -> bool {
        self.start.is_none()
    }

    /// Whether it has all the steps that it has room for.
    pub fn is_full(&self) -> bool {
        self.taken == self.size
    }

    /// How many steps it has room for.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// How many steps it has.
    pub fn taken(&self) -> u64 {
        self.taken
    }

    /// The moment that names the last event other than a step.
    pub fn last_call_number(&self) -> u64 {
        self.last_call_number
    }

    /// If the run had more steps than fitted, the moment at which a next window would miss none of them.
    pub fn closed_after(&self) -> Option<u64> {
        self.closed_after
    }

    /// If the run had more steps than fitted, how to see them.
    pub fn advice(&self) -> Option<String> {
        self.closed_after.map(|next| match next > self.opened_after {
            true => format!("go on with --from {next}, or raise --steps"),
            // No call came in between to go on from, as in a long loop.
            false => "raise --steps, or start later with --from line:FILE:LINE#N".to_owned(),
        })
    }

    /// Whether a live run must capture steps now. It takes one too many, to learn that there were more.
    pub fn wants_steps(&self) -> bool {
        self.start.as_ref().map_or(self.closed_after.is_none(), |start| start.moment().needs_lines())
    }

    /// What a live run must capture for the window's sake: its steps, and before them the event that opens it.
    pub fn demand(&self, stack: &ControlStack) -> Demand {
        match &self.start {
            _ if self.wants_steps() => Demand::default(),
            Some(start) => Demand { no_steps: true, ..start.demand(stack) },
            None => Demand::CALLS,
        }
    }

    /// After the run: fails if the window never opened.
    pub fn opened(&self) -> Result<(), NeverCame> {
        self.start.as_ref().map_or(Ok(()), |start| Err(start.never_came()))
    }
}
