//! Measures one thread. A call or a return costs a few comparisons; all else waits until something is a record.

use super::{Below, Estimate, Fault, FrameClass, PAGE, ThreadUse, fault, path::Path};
use crate::{
    binary::Modules,
    code::Footprint,
    run::{Activation, Cause, ControlStack, CountedCall, Event, Kind, Machine, Program, RoutineId, Signal, StackNote},
};
use std::ops::Range;

/// When the plot has this many points, each two become one.
const MAX_POINTS: usize = 128;

/// One routine in one thread.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub calls: u64,
    pub max_alive: u32,
    pub greatest_frame: u64,
    pub footprint: Footprint,
    alive: u32,
}

/// A moment that may turn out to be the one to show. Its stack is copied only when that is about to shrink,
/// so a long descent costs nothing, and an overflow no copy at all.
#[derive(Default)]
struct Candidate {
    stack: ControlStack,
    modules: Modules,
    /// The number of the stack that has yet to be copied, or 0.
    due: u32,
    depth: usize,
    /// Where the newest frame ends, and where the red zone or a signal's frame below it does.
    rsp: u64,
    lowest: u64,
    signalled: bool,
}

impl Candidate {
    #[inline]
    fn set(&mut self, stack: &ControlStack, rsp: u64, lowest: u64) {
        (self.due, self.depth, self.rsp, self.lowest, self.signalled) =
            (stack.number, stack.depth(), rsp, lowest, false);
    }

    fn save(&mut self, event: &Event<'_>) {
        if self.due == event.stack.number {
            self.stack.follow(event.stack);
            (self.modules, self.due) = (event.modules.clone(), 0);
        }
    }
}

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
    tallies: Vec<Tally>,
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
    /// The last signal found no room for its handler.
    undelivered: bool,
    fault: Option<Fault>,
    killed: bool,
    overflow: Option<Box<ThreadUse>>,
}

impl ThreadMeter {
    pub fn new(event: &Event<'_>) -> Self {
        let top = event.bounds.end;
        let peak = Candidate { rsp: top, lowest: top, ..Candidate::default() };
        let (thread, process, bounds) = (event.thread, event.process, event.bounds.clone());
        Self { thread, process, bounds, peak, point: top, stride: 1, calls_left: 1, ..Self::default() }
    }

    pub fn tallies(&self) -> &[Tally] {
        &self.tallies
    }

    #[inline(always)]
    pub fn knows(&self, routine: RoutineId) -> bool {
        self.tallies.get(routine.0 as usize).is_some_and(|tally| tally.max_alive > 0)
    }

    pub fn introduce(&mut self, routine: usize, footprint: Footprint) {
        self.tallies.resize(self.tallies.len().max(routine + 1), Tally::default());
        self.tallies[routine] = Tally { footprint, greatest_frame: footprint.frame, ..Tally::default() };
    }

    #[inline(always)]
    pub fn call(&mut self, event: &Event<'_>, top: &Activation) {
        let tally = &mut self.tallies[top.routine.0 as usize];
        tally.calls += u64::from(!top.inherited);
        tally.alive += 1;
        tally.max_alive = tally.max_alive.max(tally.alive);
        let rsp = top.cfa().saturating_sub(tally.footprint.frame);
        let lowest = rsp.saturating_sub(tally.footprint.red_zone);
        if self.calls_left == 0 {
            self.next_point();
        }
        self.calls_left = self.calls_left.wrapping_sub(1);
        if !event.bounds.contains(&top.rsp) {
            self.used_other_stacks |= !self.has_crossed(event.stack);
        }
        if lowest < self.point || event.stack.depth() > self.max_depth {
            self.reach(event.stack, event.bounds, rsp, lowest);
        }
    }

    /// Counts a call that sets no record of any kind, and says whether it was one.
    #[inline(always)]
    pub fn count_if_unremarkable(&mut self, call: CountedCall) -> bool {
        let Some(tally) = self.tallies.get_mut(call.routine.0 as usize) else { return false };
        let lowest =
            call.rsp.wrapping_add(8).wrapping_sub(tally.footprint.frame).wrapping_sub(tally.footprint.red_zone);
        if tally.alive >= tally.max_alive || lowest < self.point || call.depth > self.max_depth || self.calls_left == 0
        {
            return false;
        }
        tally.calls += 1;
        tally.alive += 1;
        self.calls_left -= 1;
        true
    }

    #[inline(always)]
    pub fn count_end(&mut self, routine: RoutineId) {
        if let Some(tally) = self.tallies.get_mut(routine.0 as usize) {
            // A coroutine can end in another thread than it began in.
            tally.alive = tally.alive.saturating_sub(1);
        }
    }

    #[inline(always)]
    pub fn leave(&mut self, event: &Event<'_>, top: &Activation) {
        self.count_end(top.routine);
        if self.peak.due | self.deepest.due != 0 {
            self.save(event);
        }
    }

    #[inline]
    pub fn grow(&mut self, event: &Event<'_>, top: &Activation, rsp: u64) {
        if let Some(tally) = self.tallies.get_mut(top.routine.0 as usize).filter(|tally| !tally.footprint.switches) {
            tally.greatest_frame = tally.greatest_frame.max(top.cfa().saturating_sub(rsp));
            let lowest = rsp.saturating_sub(tally.footprint.red_zone);
            if lowest < self.point {
                self.reach(event.stack, event.bounds, rsp, lowest);
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn save(&mut self, event: &Event<'_>) {
        self.peak.save(event);
        self.deepest.save(event);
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
                self.peak.set(stack, rsp, lowest);
            }
            if is_deepest {
                self.deepest.set(stack, rsp, lowest);
            }
        }
    }

    /// Whether the frames outside the thread's bounds have grown there, rather than being on another stack.
    fn has_crossed(&self, stack: &ControlStack) -> bool {
        self.crossing.is_some_and(|(index, id)| stack.frames().get(index).is_some_and(|frame| frame.id == id))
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
    pub fn other(&mut self, event: &Event<'_>) {
        self.bounds.start = event.bounds.start;
        match event.kind {
            Kind::Signal(signal) => self.signal(event, signal),
            Kind::Written { lowest, stale } => {
                let known = if stale { &mut self.stale } else { &mut self.written };
                *known = Some(known.map_or(lowest, |known| known.min(lowest)));
            }
            Kind::Stack(StackNote::Named(name)) => self.name = Some(name.clone()),
            Kind::Stack(StackNote::Began { executable, environment_bytes }) => {
                (self.executable, self.environment_bytes) = (Some(executable.clone()), Some(*environment_bytes));
            }
            Kind::ThreadEnd(cause) => (self.ended, self.killed) = (true, cause == Cause::Signal),
            _ => {}
        }
    }

    fn signal(&mut self, event: &Event<'_>, signal: &Signal) {
        let undelivered = std::mem::replace(&mut self.undelivered, signal.handler.is_none());
        if self.overflow.is_some() {
            return;
        }
        if let Some(machine) = event.machine.filter(|_| signal.is_crash()) {
            let guarded = fault::without_guard(signal, &self.bounds);
            let ran_off = fault::ran_off(signal, &guarded, machine);
            if ran_off {
                self.bounds = guarded;
            }
            let own =
                ran_off || self.has_crossed(event.stack) || undelivered && fault::left_no_room(signal, &self.bounds);
            let in_frame = |top: &Activation| fault::hit_own_frame(signal, top.cfa(), self.frame_bytes(top.routine));
            if own || event.stack.top().is_some_and(in_frame) || fault::hit_walked_frame(signal, machine) {
                self.overflow = Some(Box::new(self.explain(event, signal, machine, own)));
                (self.peak, self.deepest) = Default::default();
                return;
            }
        }
        // The first fault says more than the signal that its handler ends the program with.
        let in_handler = self.fault.as_ref().is_some_and(|fault| fault.handled) && signal.code <= 0;
        if signal.is_crash() && !in_handler {
            self.fault = Some(Fault::of(signal, event.modules));
        }
        let on_own_stack = |rsp: &u64| self.bounds.contains(rsp) && *rsp < self.peak.lowest;
        if let Some(lowest) = signal.handler.map(|handler| handler.rsp).filter(on_own_stack) {
            self.peak.set(event.stack, signal.rsp, lowest);
            (self.peak.signalled, self.point) = (true, lowest);
        }
    }

    fn frame_bytes(&self, routine: RoutineId) -> u64 {
        self.tallies.get(routine.0 as usize).map_or(0, |tally| tally.greatest_frame)
    }

    /// The report of an overflow, made now so that the stack need not be copied. `own` is unset if the stack
    /// ended elsewhere than the thread's bounds say.
    fn explain(&self, event: &Event<'_>, signal: &Signal, machine: &Machine, own: bool) -> ThreadUse {
        let (code, stack) = ((event.program, event.modules), (event.stack, event.stack.depth()));
        let mut path = Path::traced(code, stack, Some(machine), signal.rsp, |routine| self.frame_bytes(routine));
        path.complete_newest_frame();
        let (fault, end) = (Fault::of(signal, event.modules), fault::end_above(signal));
        if !own && !self.bounds.contains(&signal.rsp) {
            return ThreadUse::overflowed_elsewhere(self.thread, self.process, end, &path, fault);
        }
        let bounds = if own { self.bounds.clone() } else { end..self.bounds.end };
        ThreadUse::overflowed(self.thread, self.process, bounds, &path, Some(fault))
    }

    fn path<'a>(&self, mark: &'a Candidate, program: &'a Program) -> Path<'a> {
        Path::traced((program, &mark.modules), (&mark.stack, mark.depth), None, mark.lowest, |it| self.frame_bytes(it))
    }

    pub fn finish(mut self, program: &Program) -> ThreadUse {
        let mut usage = self.overflow.take().map_or_else(|| self.at_peak(program), |usage| *usage);
        // Calls on other stacks leave a point where it began.
        let points = self.points.iter().chain([&self.point]).filter(|&&lowest| lowest != self.bounds.end);
        usage.plot = points.map(|&lowest| self.bounds.end.saturating_sub(lowest)).collect();
        usage.max_depth = self.max_depth;
        usage.used_other_stacks |= self.used_other_stacks;
        usage.written_bytes = self.written.map(|lowest| self.bounds.end.saturating_sub(lowest));
        ThreadUse { name: self.name, executable: self.executable, environment_bytes: self.environment_bytes, ..usage }
    }

    fn at_peak(&self, program: &Program) -> ThreadUse {
        let (mut path, bounds, lowest) = (self.path(&self.peak, program), self.bounds.clone(), self.peak.lowest);
        if self.peak.rsp < bounds.start {
            return ThreadUse::overflowed(self.thread, self.process, bounds, &path, None);
        }
        if lowest < self.peak.rsp {
            path.end_with(if self.peak.signalled { FrameClass::Signal } else { FrameClass::RedZone }, self.peak.rsp);
        }
        let mut usage = ThreadUse::new(self.thread, self.process, bounds, lowest, path.folded(self.bounds.end));
        usage.crash = self.fault.clone().filter(|_| self.killed);
        let down_to = |written: u64| match written < lowest {
            true => lowest.saturating_sub((written / PAGE * PAGE).max(self.bounds.start)),
            false => 0,
        };
        usage.below = match (self.written.map(down_to), self.stale.map(down_to)) {
            (None, None) => Below::Unknown,
            (seen, Some(at_most)) if at_most > seen.unwrap_or(0) => Below::Between(seen.unwrap_or(0), at_most),
            (seen, _) => Below::Measured(seen.unwrap_or(0)),
        };
        // The peak may be one large frame, and the recursion elsewhere.
        let deepest = (usage.path.recursion().is_none() && self.deepest.depth > 1)
            .then(|| self.path(&self.deepest, program).folded(self.bounds.end));
        let recursion = deepest.as_ref().unwrap_or(&usage.path).recursion();
        let estimate = recursion.zip(usage.limit).and_then(|(it, limit)| Estimate::of(it, usage.peak_bytes(), limit));
        ThreadUse { estimate, ..usage }
    }
}
