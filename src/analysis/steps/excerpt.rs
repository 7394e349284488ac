//! The part of a run whose lines and instructions a report lists or keeps. Every step has its number either way.

use crate::{
    analysis::moment::{Matcher, Moment, NeverCame},
    run::Event,
};

/// Chooses steps by `--from` and `--steps`.
pub struct Excerpt {
    /// Until it begins.
    start: Option<Matcher>,
    size: u64,
    taken: u64,
    /// The number of the first step that did not fit.
    next: Option<u64>,
}

impl Excerpt {
    /// At most `size` steps, from a moment that is known when it comes, or else from the start.
    pub fn new(from: Option<Moment>, size: u64) -> Self {
        Self { start: from.map(Matcher::new), size, taken: 0, next: None }
    }

    /// Whether `event` is in it, or is no step. Show it every event, in order.
    #[inline]
    pub fn admits(&mut self, event: &Event<'_>) -> bool {
        self.start.take_if(|start| start.is_now(event));
        if !event.kind.is_step() {
            return true;
        }
        let fits = self.has_begun() && !self.is_full();
        self.taken += u64::from(fits);
        self.next = self.next.or((self.has_begun() && !fits).then_some(event.seq));
        fits
    }

    /// Whether its moment has come.
    pub fn has_begun(&self) -> bool {
        self.start.is_none()
    }

    /// Whether it has all the steps that it has room for.
    pub fn is_full(&self) -> bool {
        self.taken == self.size
    }

    /// How many steps it has.
    pub fn taken(&self) -> u64 {
        self.taken
    }

    /// The number of the first step that did not fit, if one has come.
    pub fn first_left_out(&self) -> Option<u64> {
        self.next
    }

    /// Whether a step has come that did not fit.
    pub fn has_overflowed(&self) -> bool {
        self.next.is_some()
    }

    /// After the run: fails if it never began.
    pub fn begun(&self) -> Result<(), NeverCame> {
        self.start.as_ref().map_or(Ok(()), |start| Err(start.never_came()))
    }
}
