//! What a signal tells of a thread's stack: a handler's frame, a crash, or an overflow.

use super::ThreadMeter;
use crate::{
    analysis::depth::{
        Fault, StackKind, ThreadUse, fault,
        other_stacks::{Extent, OtherStacks},
        path::{Activations, Path},
    },
    analysis::scene::Scene,
    run::{Activation, Cause, Event, Machine, Origin, Signal},
};

/// The last signal of a kind that crashes a program. One may handle those by the million, so none is explained yet.
pub(super) struct LastFault {
    pub signal: Signal,
    pub scene: Scene,
    /// The id of the newest activation then, and how many calls the thread had made.
    progress: Option<(u64, u64)>,
    /// Its handler has raised another such signal.
    is_raised_again: bool,
}

impl LastFault {
    /// Whether `signal` is how this one's handler ends the program.
    fn is_ended_by(&self, signal: &Signal, machine: Option<&Machine>) -> bool {
        if self.signal.handler.is_none() || signal.code > 0 {
            return false;
        }
        // A signal that is blocked in the handler comes once that has returned.
        let is_at_same_place = (signal.pc, signal.rsp) == (self.signal.pc, self.signal.rsp);
        let may_be_in_handler = |machine: &Machine| {
            let mut walk = machine.walk();
            walk.any(|frame| frame.signal && frame.cfa == self.signal.rsp) || walk.failure().is_some()
        };
        is_at_same_place || machine.is_none_or(may_be_in_handler)
    }
}

impl ThreadMeter {
    pub(super) fn signal(&mut self, event: &Event<'_>, signal: &Signal, others: &mut OtherStacks) {
        let undelivered = std::mem::replace(&mut self.undelivered, signal.handler.is_none());
        if self.overflow.is_some() {
            return;
        }
        if let Some(machine) = event.machine.filter(|_| signal.is_crash()) {
            self.overflow = self.overflow_at(event, signal, machine, undelivered, others).map(Box::new);
            if self.overflow.is_some() {
                (self.peak, self.deepest, self.sample, self.sampled, self.fault) = Default::default();
                return;
            }
        }
        if signal.is_crash() {
            // The first fault says more than the signal that its handler ends the program with.
            match self.fault.as_mut().filter(|fault| fault.is_ended_by(signal, event.machine)) {
                Some(first) => first.is_raised_again = true,
                None => self.note_fault(event, signal),
            }
        }
        let Some(handler) = signal.handler else { return };
        others.handle_signal(event, handler.rsp);
        if self.bounds.contains(&handler.rsp) && handler.rsp < self.peak.lowest {
            self.peak.set(event.stack, 0, signal.rsp, handler.rsp);
            (self.peak.signalled, self.point) = (true, handler.rsp);
        }
    }

    /// At the thread's end, keeps its last fault only if it never went on from there.
    pub(super) fn forget_survived_fault(&mut self, event: &Event<'_>, cause: Cause) {
        let progress = self.progress(event);
        self.fault.take_if(|fault| {
            let Some(handler) = fault.signal.handler else { return cause != Cause::Signal };
            let is_handler = |it: Activation| matches!(it.origin, Origin::Signal(_)) && it.rsp == handler.rsp;
            let is_in_traced_handler = event.stack.frames().iter().rev().any(is_handler);
            // A handler without probes, as a sanitizer's is, shows only by the traced code's standing still.
            let stands_still = progress.is_some() && progress == fault.progress && cause == Cause::Exit;
            !(fault.is_raised_again || is_in_traced_handler || stands_still)
        });
    }

    fn progress(&self, event: &Event<'_>) -> Option<(u64, u64)> {
        event.stack.top().map(|top| (top.id, self.calls()))
    }

    fn note_fault(&mut self, event: &Event<'_>, signal: &Signal) {
        // The last one's copy of the stack is brought up to date, which costs only what differs.
        let mut scene = self.fault.take().map(|last| last.scene).unwrap_or_default();
        if scene.follow(event, u32::MAX) {
            self.fault =
                Some(LastFault { signal: *signal, scene, progress: self.progress(event), is_raised_again: false });
        }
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
