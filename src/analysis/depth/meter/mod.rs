//! Measures one thread. A call or a return costs a few comparisons; all else waits until something is a record.

mod peak;
mod signals;
mod tallies;

use super::{
    ThreadUse,
    candidate::Candidate,
    other_stacks::{Call, OtherStacks},
};
use crate::{
    code::Footprint,
    run::{Activation, ControlStack, CountedCall, Event, Kind, Machine, RoutineId, Snapshot, StackNote},
};
use signals::LastFault;
use std::ops::Range;
use tallies::Tallies;

/// When the plot has this many points, each two become one.
const MAX_POINTS: usize = 128;

#[derive(Default)]
pub(super) struct ThreadMeter {
    pub thread: u32,
    pub process: u32,
    pub ended: bool,
    /// An exec has given the thread a new program.
    pub replaced: bool,
    name: Option<String>,
    executable: Option<String>,
    environment_bytes: Option<u64>,
    bounds: Range<u64>,
    pub tallies: Tallies,
    max_depth: usize,
    peak: Candidate,
    deepest: Candidate,
    /// The plot so far, as addresses; the point being gathered; the calls in a point, and those left in this one.
    points: Vec<u64>,
    point: u64,
    stride: u64,
    calls_left: u64,
    /// The index and the id of an activation whose frame reaches past the end of the stack.
    crossing: Option<(usize, u64)>,
    used_other_stacks: bool,
    /// The lowest byte that the thread has written, and the lowest that it found written.
    written: Option<u64>,
    stale: Option<u64>,
    /// The former, since its libraries were loaded.
    written_since_loading: Option<u64>,
    /// The last signal found no room for its handler.
    undelivered: bool,
    fault: Option<LastFault>,
    overflow: Option<Box<ThreadUse>>,
    /// The last sample of the growing stack, or else a crash below it: its activations, and its memory.
    sample: Candidate,
    sampled: Option<Machine>,
    /// The number of the control stack that it began with.
    native: u32,
    /// A call that starts below this, within the bounds, is on its own stack. A local array may be another stack.
    own_below: u64,
}

impl ThreadMeter {
    pub fn new(event: &Event<'_>) -> Self {
        let top = event.bounds.end;
        let (peak, native) = (Candidate::empty(top), event.stack.number);
        let (thread, process, bounds) = (event.thread, event.process, event.bounds.clone());
        Self {
            thread,
            process,
            bounds,
            peak,
            native,
            own_below: top,
            point: top,
            stride: 1,
            calls_left: 1,
            ..Self::default()
        }
    }

    #[inline(always)]
    pub fn knows(&self, routine: RoutineId) -> bool {
        self.tallies.get(routine).is_some_and(|tally| tally.max_alive > 0)
    }

    #[inline(always)]
    pub fn call(&mut self, event: &Event<'_>, top: &Activation, others: &mut OtherStacks) {
        let Some(tally) = self.tallies.get_mut(top.routine) else { return };
        tally.calls += u64::from(!top.inherited);
        tally.alive += 1;
        tally.max_alive = tally.max_alive.max(tally.alive);
        let rsp = top.cfa().saturating_sub(tally.footprint.frame);
        let lowest = rsp.saturating_sub(tally.footprint.red_zone);
        if self.calls_left == 0 {
            self.next_point();
        }
        self.calls_left = self.calls_left.wrapping_sub(1);
        if !(event.bounds.start..self.own_below).contains(&top.rsp) && self.call_elsewhere(event, top, others) {
            self.max_depth = self.max_depth.max(event.stack.depth());
        } else if lowest < self.point || event.stack.depth() > self.max_depth {
            self.reach(event.stack, event.bounds, rsp, lowest);
        }
    }

    /// Whether a call is on another stack, which then counts it.
    #[inline(never)]
    fn call_elsewhere(&mut self, event: &Event<'_>, top: &Activation, others: &mut OtherStacks) -> bool {
        let tally = |activation: &Activation| self.tallies.get(activation.routine).copied().unwrap_or_default();
        let caller = event.stack.depth().checked_sub(2).map(|index| tally(&event.stack.frames().at(index)));
        let call = Call {
            top,
            footprint: tally(top).footprint,
            caller: caller.map(|caller| Footprint { frame: caller.greatest_frame, ..caller.footprint }),
            is_native: event.stack.number == self.native,
        };
        let is_elsewhere = others.call(event, &call);
        self.used_other_stacks |= is_elsewhere;
        is_elsewhere
    }

    /// Counts a call that sets no record of any kind, and says whether it was one.
    #[inline(always)]
    pub fn count_if_unremarkable(&mut self, call: CountedCall) -> bool {
        let Some(tally) = self.tallies.get_mut(call.routine) else { return false };
        let lowest =
            call.rsp.wrapping_add(8).wrapping_sub(tally.footprint.frame).wrapping_sub(tally.footprint.red_zone);
        let sets_record = tally.alive >= tally.max_alive || lowest < self.point || call.depth > self.max_depth;
        if sets_record || self.calls_left == 0 || call.rsp >= self.own_below {
            return false;
        }
        tally.calls += 1;
        tally.alive += 1;
        self.calls_left -= 1;
        true
    }

    #[inline(always)]
    pub fn count_end(&mut self, routine: RoutineId) {
        if let Some(tally) = self.tallies.get_mut(routine) {
            // A coroutine can end in another thread than it began in.
            tally.alive = tally.alive.saturating_sub(1);
        }
    }

    #[inline(always)]
    pub fn leave(&mut self, event: &Event<'_>, top: &Activation) {
        self.count_end(top.routine);
        if self.peak.due | self.deepest.due | self.sample.due != 0 {
            self.save(event);
        }
    }

    #[inline]
    pub fn grow(&mut self, event: &Event<'_>, top: &Activation, rsp: u64, others: &mut OtherStacks) {
        if let Some(tally) = self.tallies.get_mut(top.routine).filter(|tally| !tally.footprint.switches) {
            tally.greatest_frame = tally.greatest_frame.max(top.cfa().saturating_sub(rsp));
            let lowest = rsp.saturating_sub(tally.footprint.red_zone);
            let is_elsewhere = others.are_in_use() && others.reach(event, rsp, lowest);
            if lowest < self.point && !is_elsewhere {
                self.reach(event.stack, event.bounds, rsp, lowest);
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn save(&mut self, event: &Event<'_>) {
        self.peak.save(event);
        self.deepest.save(event);
        self.sample.save(event);
    }

    /// The top activation has gone deeper, or lower, than any for a while.
    #[cold]
    #[inline(never)]
    fn reach(&mut self, stack: &ControlStack, bounds: &Range<u64>, rsp: u64, lowest: u64) {
        let Some(top) = stack.top() else { return };
        let is_deepest = stack.depth() > self.max_depth;
        self.max_depth = self.max_depth.max(stack.depth());
        if !self.has_crossed(stack) {
            if !bounds.contains(&top.rsp) {
                return;
            }
            self.crossing = (rsp < bounds.start).then_some((stack.depth() - 1, top.id));
        }
        self.point = self.point.min(lowest);
        if self.overflow.is_none() {
            if lowest < self.peak.lowest {
                self.peak.set(stack, 0, rsp, lowest);
            }
            if is_deepest {
                self.deepest.set(stack, 0, rsp, lowest);
            }
        }
    }

    /// Whether the frames outside the thread's bounds have grown there, rather than being on another stack.
    fn has_crossed(&self, stack: &ControlStack) -> bool {
        self.crossing.is_some_and(|(index, id)| stack.frames().get(index).is_some_and(|frame| frame.id == id))
    }

    /// How many calls it has made.
    fn calls(&self) -> u64 {
        (self.points.len() as u64 + 1).wrapping_mul(self.stride).wrapping_sub(self.calls_left)
    }

    #[cold]
    #[inline(never)]
    fn next_point(&mut self) {
        self.points.push(std::mem::replace(&mut self.point, self.bounds.end));
        if self.points.len() == MAX_POINTS {
            self.points = self.points.as_chunks().0.iter().map(|&[a, b]| a.min(b)).collect();
            self.stride *= 2;
        }
        self.calls_left = self.stride;
    }

    #[cold]
    #[inline(never)]
    pub fn other(&mut self, event: &Event<'_>, others: &mut OtherStacks) {
        self.bounds.start = event.bounds.start;
        match event.kind {
            Kind::Signal(signal) => self.signal(event, signal, others),
            Kind::Written { lowest, stale } => {
                let known = if stale { &mut self.stale } else { &mut self.written };
                *known = Some(known.map_or(lowest, |known| known.min(lowest)));
                let since = &mut self.written_since_loading;
                *since = since.iter().copied().chain((!stale).then_some(lowest)).min();
            }
            Kind::Stack(StackNote::Loaded) => self.written_since_loading = None,
            Kind::Stack(StackNote::Named(name)) => self.name = Some(name.clone()),
            Kind::Stack(StackNote::Began { executable, environment_bytes }) => {
                (self.executable, self.environment_bytes) = (Some(executable.clone()), Some(*environment_bytes));
            }
            Kind::Stack(StackNote::Sampled) => {
                self.sample.set(event.stack, 0, 0, 0);
                self.sample.keep_modules(event);
                self.sampled = None;
            }
            Kind::Stack(StackNote::LastSample(snapshot)) => {
                let mut machine = Machine::default();
                machine.advance(Snapshot::clone(snapshot), self.sample.modules());
                (self.sample.lowest, self.sampled) = (snapshot.registers.rsp(), Some(machine));
            }
            Kind::Stack(&StackNote::Reached(rsp)) => {
                let frame_end = event.stack.top().map(|top| top.cfa().saturating_sub(self.frame_bytes(top.routine)));
                if let Some(frame_end) = frame_end {
                    others.reach_in_library(event, frame_end, rsp);
                }
            }
            Kind::Stack(&StackNote::HandlerWrote { top, lowest }) => others.end_handler(event, top, lowest),
            Kind::Stack(note) => {
                if let StackNote::SignalStack(stack) | StackNote::CoroutineStack(stack) = note
                    && self.bounds.contains(&stack.start)
                {
                    self.own_below = 0;
                }
                others.note(event.process, note);
            }
            Kind::Fork { parent } => others.start_process(event.process, Some(parent)),
            Kind::Exec { .. } => others.start_process(event.process, None),
            Kind::ThreadEnd(cause) => {
                self.ended = true;
                self.forget_survived_fault(event, cause);
            }
            _ => {}
        }
    }
}
