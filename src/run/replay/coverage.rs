//! Notices that a recording lacks steps that an observer wants.
//!
//! A recording has one stretch of steps, and does not say whether the run had more. But some step comes between
//! a function's entry and its first call, and the last line before a `ret` starts before the `ret` runs. Outside
//! the stretch, neither is so.

use super::Cursor;
use crate::run::{Observer, Role, header};

/// Steps were wanted that the recording does not have.
#[derive(Clone, Copy, Debug)]
pub struct MissingSteps {
    /// The events, as numbered at `--detail calls`, that its first and its last step follow, if it has any.
    pub recorded: Option<(u64, u64)>,
}

#[derive(Default)]
pub(super) struct Coverage {
    /// For each step's probe, how many activations there had been at its last hit.
    fired: Vec<u64>,
    /// The greatest of those.
    newest: u64,
    /// How many of the events were steps.
    steps: u64,
    recorded: Option<(u64, u64)>,
    /// How many activations there had been when steps were first wanted.
    wanted_since: Option<u64>,
    /// Some came while they were.
    served: bool,
    gap_before: bool,
    gap_after: bool,
}

impl Coverage {
    pub fn missing(&self) -> Option<MissingSteps> {
        (self.gap_before || self.gap_after || self.wanted_since.is_some() && !self.served)
            .then_some(MissingSteps { recorded: self.recorded })
    }
}

impl<O: Observer + ?Sized> Cursor<'_, O> {
    /// Replays hits one at a time, and shows each to `coverage`.
    pub(super) fn covered_hits(&mut self, mut words: &[u64], coverage: &mut Coverage) {
        let sites = &self.program.sites;
        coverage.fired.resize(sites.len(), 0);
        while let Some(&first) = words.first()
            && let probe = header::probe(first) as usize
            && let Some(site) = sites.get(probe)
            && let Some(hit) = words.split_off(..2 + header::sources(first))
        {
            let wanted = !self.observer.demand(&self.thread.stack).no_steps;
            let top = self.thread.stack.top().filter(|top| !self.program.has_left(top) && !top.inherited).copied();
            let (events, is_step) = (self.counts.events, site.role.is_step());
            coverage.wanted_since = coverage.wanted_since.or(wanted.then_some(self.counts.activations));
            self.hits(hit);
            if is_step {
                let after = events - coverage.steps;
                coverage.steps += self.counts.events - events;
                coverage.fired[probe] = self.counts.activations;
                coverage.recorded = Some((coverage.recorded.map_or(after, |(first, _)| first), after));
                coverage.served |= wanted;
                coverage.gap_after = false;
                coverage.newest = self.counts.activations;
            } else if let Some(top) = top.filter(|_| wanted) {
                let is_gap = match site.role {
                    Role::Entry { .. } => coverage.newest < top.id && self.thread.handlers.is_empty(),
                    Role::Return => {
                        let mut earlier = (0..probe).rev().take_while(|&at| sites[at].routine == site.routine);
                        earlier.find(|&at| sites[at].role == Role::Line).is_some_and(|at| coverage.fired[at] < top.id)
                    }
                    _ => false,
                };
                match coverage.recorded {
                    Some(_) => coverage.gap_after |= is_gap,
                    // An older activation's steps may have come before they were wanted.
                    None => coverage.gap_before |= is_gap && Some(top.id) >= coverage.wanted_since,
                }
            }
        }
    }
}
