//! What an analysis implements in order to see a run, and how it says what it can do without.

use super::{Access, Detail, Event, RoutineId};
use crate::binary::{Modules, RuntimeAddr};
use std::ops::Range;

/// Consumes a run as it comes, live or from a recording.
pub trait Observer {
    /// Sees one event.
    fn event(&mut self, event: &Event<'_>);

    /// The most that it still has a use for, if anything. The replay saves the work of the rest, and for good.
    fn needs(&self) -> Option<Detail> {
        Some(Detail::Instructions)
    }

    /// Whether it reads [`Event::stores`]. It is asked at each line, for the stores up to the next, and at each event
    /// of code that has no lines.
    fn wants_stores(&self) -> bool {
        false
    }

    /// Whether it is worth offering [`Observer::count_call`], which costs a third of an event.
    fn counts_calls(&self) -> bool {
        false
    }

    /// Is offered a plain call in place of its event. If it declines, it must change nothing, and gets the event.
    fn count_call(&mut self, _call: CountedCall) -> bool {
        false
    }

    /// Sees the return of a call that it has counted. It may get the event instead.
    fn count_return(&mut self, _routine: RoutineId) {}

    /// Whether it wants to see the traced instruction at `pc` each time that it runs, at any detail above calls.
    /// It is asked before the instruction first runs, so the others cost nothing.
    fn watches(&mut self, _modules: &Modules, _pc: RuntimeAddr) -> bool {
        false
    }

    /// Sees a [`Kind::Instruction`](super::Kind::Instruction) that it, or an observer beside it, watches. That takes no number of its own.
    fn watched(&mut self, _event: &Event<'_>) {}

    /// Whether it wants to see each [`Access`], at any detail above calls.
    fn checks_accesses(&self) -> bool {
        false
    }

    /// Sees one, with the [`Kind::Instruction`](super::Kind::Instruction) that is about to make it. That takes no number of its own.
    /// Gives the bytes in which the same pointer is fine, and need not be shown again unless they are unset.
    fn accessed(&mut self, _event: &Event<'_>, _access: &Access) -> Range<u64> {
        0..u64::MAX
    }
}

/// A call without its arguments, for analyses that only count.
#[derive(Clone, Copy, Debug)]
pub struct CountedCall {
    /// The thread, from 1.
    pub thread: u32,
    /// The function.
    pub routine: RoutineId,
    /// At its first instruction.
    pub rsp: u64,
    /// How many activations are live with it.
    pub depth: usize,
}

/// No observer.
impl Observer for () {
    fn event(&mut self, _event: &Event<'_>) {}

    fn needs(&self) -> Option<Detail> {
        None
    }
}

/// Two observers of one run, which gets whatever either wants.
impl<A: Observer, B: Observer> Observer for (A, B) {
    #[inline(always)]
    fn event(&mut self, event: &Event<'_>) {
        self.0.event(event);
        self.1.event(event);
    }

    fn needs(&self) -> Option<Detail> {
        self.0.needs().max(self.1.needs())
    }

    fn watches(&mut self, modules: &Modules, pc: RuntimeAddr) -> bool {
        self.0.watches(modules, pc) | self.1.watches(modules, pc)
    }

    fn watched(&mut self, event: &Event<'_>) {
        self.0.watched(event);
        self.1.watched(event);
    }

    fn checks_accesses(&self) -> bool {
        self.0.checks_accesses() || self.1.checks_accesses()
    }

    #[inline]
    fn accessed(&mut self, event: &Event<'_>, access: &Access) -> Range<u64> {
        let (first, second) = (self.0.accessed(event, access), self.1.accessed(event, access));
        first.start.max(second.start)..first.end.min(second.end)
    }

    fn wants_stores(&self) -> bool {
        self.0.wants_stores() || self.1.wants_stores()
    }
}
