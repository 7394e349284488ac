//! What a signal tells of a thread's stack: a handler's frame, a crash, or an overflow.

use super::ThreadMeter;
use crate::{
    analysis::depth::{
        Fault, StackKind, ThreadUse, fault,
        other_stacks::{Extent, OtherStacks},
        path::{Activations, Path},
    },
    run::{Activation, Event, Machine, Signal},
};

impl ThreadMeter {
    pub(super) fn signal(&mut self, event: &Event<'_>, signal: &Signal, others: &mut OtherStacks) {
        let undelivered = std::mem::replace(&mut self.undelivered, signal.handler.is_none());
        if self.overflow.is_some() {
            return;
        }
        if let Some(machine) = event.machine.filter(|_| signal.is_crash()) {
            self.overflow = self.overflow_at(event, signal, machine, undelivered, others).map(Box::new);
            if self.overflow.is_some() {
                (self.peak, self.deepest, self.sample, self.sampled) = Default::default();
                return;
            }
        }
        // The first fault says more than the signal that its handler ends the program with.
        let in_handler = self.fault.as_ref().is_some_and(|fault| fault.handled) && signal.code <= 0;
        if signal.is_crash() && !in_handler {
            self.crash(event, signal);
        }
        let Some(handler) = signal.handler else { return };
        others.handle_signal(event, handler.rsp);
        if self.bounds.contains(&handler.rsp) && handler.rsp < self.peak.lowest {
            self.peak.set(event.stack, 0, signal.rsp, handler.rsp);
            (self.peak.signalled, self.point) = (true, handler.rsp);
        }
    }

    fn crash(&mut self, event: &Event<'_>, signal: &Signal) {
        /// A program may handle faults by the million, so only the newest activations are looked at.
        const NEWEST: usize = 64;
        let first = event.stack.depth().saturating_sub(NEWEST);
        self.fault = Some(Fault::of(signal, &self.path_at(event, signal, first)));
        let is_lowest = self.sampled.is_none() || signal.rsp <= self.sample.lowest;
        if let Some(machine) = event.machine.filter(|_| is_lowest && self.bounds.contains(&signal.rsp)) {
            self.sample.set(event.stack, 0, signal.rsp, signal.rsp);
            self.sampled = Some(machine.clone());
        }
    }

    /// The frames at a signal, from the activation at the index `first` on.
    fn path_at<'a>(&self, event: &Event<'a>, signal: &Signal, first: usize) -> Path<'a> {
        let activations = Activations { program: event.program, stack: event.stack, range: first..event.stack.depth() };
        Path::traced(activations, event.modules, event.machine, signal.rsp, |routine| self.frame_bytes(routine))
    }

    /// The report of a crash that is an overflow, made now so that the stack need not be copied. `undelivered` is set
    /// if the signal before it found no room for its handler.
    fn overflow_at(
        &mut self,
        event: &Event<'_>,
        signal: &Signal,
        machine: &Machine,
        undelivered: bool,
        others: &mut OtherStacks,
    ) -> Option<ThreadUse> {
        let other = others.in_use(event);
        let known = other.as_ref().map_or(Some(self.bounds.clone()), |(extent, _)| extent.bounds());
        let ends_there = |bounds: &_| {
            let is_past_end = other.is_none() && self.has_crossed(event.stack);
            is_past_end || fault::ran_off(signal, bounds, machine) || undelivered && fault::left_no_room(signal, bounds)
        };
        let bounds = known.map(|bounds| fault::without_guard(signal, &bounds)).filter(ends_there);
        let in_frame = |top: &Activation| fault::hit_own_frame(signal, top.cfa(), self.frame_bytes(top.routine));
        if bounds.is_none() && !event.stack.top().is_some_and(in_frame) && !fault::hit_walked_frame(signal, machine) {
            return None;
        }

        let mut path = self.path_at(event, signal, other.as_ref().map_or(0, |(_, first)| *first));
        path.complete_newest_frame();
        let (stack, top) = match other {
            Some((Extent { kind, top, .. }, _)) => (kind, top),
            None if bounds.is_some() || self.bounds.contains(&signal.rsp) => (StackKind::Own, self.bounds.end),
            None => (StackKind::Unknown, path.top(0)),
        };
        others.forget_current(event);
        path.has_thread_locals = stack == StackKind::Own && self.has_thread_locals();
        let (bounds, fault) = (bounds.unwrap_or(fault::end_above(signal)..top), Fault::of(signal, &path));
        let usage = ThreadUse::overflowed(self.thread, self.process, bounds, &path, Some(fault));
        Some(ThreadUse { stack, used_other_stacks: stack != StackKind::Own, ..usage })
    }
}
