//! Measures the stack use of a run, with one [`ThreadMeter`] for each live thread.

use super::{Depth, FunctionUse, ThreadUse, meter::ThreadMeter, other_stacks::OtherStacks};
use crate::{
    code::{Code, Footprint},
    run::{CountedCall, Detail, Event, Kind, Observer, Program, RoutineId, StackNote, Status},
};
use rustc_hash::{FxHashMap, FxHashSet};

/// Ordinary tools use less stack than this.
const MIN_HELPER_BYTES: u64 = 512 << 10;

/// The observer that finds a run's [`Depth`]. Unless the run reports growth, it misses `alloca` and libraries.
#[derive(Default)]
pub struct DepthObserver {
    /// That of the last event's thread.
    current: Box<ThreadMeter>,
    others: FxHashMap<u32, Box<ThreadMeter>>,
    other_stacks: OtherStacks,
    /// By routine, once it has been called.
    footprints: Vec<Option<Footprint>>,
    functions: Vec<Option<FunctionUse>>,
    threads: Vec<ThreadUse>,
    /// Processes whose program has run traced code.
    traced: Vec<u32>,
    /// Processes that have exited with 0.
    succeeded: FxHashSet<u32>,
    /// The file that the run began with.
    target: Option<String>,
}

impl DepthObserver {
    /// What was measured. `program` is the run's.
    pub fn finish(mut self, program: &Program) -> Depth {
        let current = std::mem::take(&mut self.current);
        for meter in std::mem::take(&mut self.others).into_values().chain([current]) {
            self.close(meter, program);
        }
        let function = |routine: RoutineId| self.functions.get(routine.0 as usize)?.as_ref();
        let has_goroutines = self.other_stacks.has_goroutines();
        let mut by_thread = FxHashMap::<u32, Vec<_>>::default();
        for stack in self.other_stacks.finish(program, |routine| function(routine).map_or(0, |it| it.frame_bytes)) {
            by_thread.entry(stack.thread).or_default().push(stack);
        }
        for thread in &mut self.threads {
            thread.runs_target &= thread.executable == self.target;
            thread.crash.take_if(|_| self.succeeded.contains(&thread.process));
            thread.add_other_stacks(by_thread.remove(&thread.thread).unwrap_or_default());
        }
        forget_echoed_crashes(&mut self.threads);
        // A shell or a helper that the program runs is not what is being measured, unless it fails or goes deeper.
        self.traced.sort_unstable();
        let matters = |process| self.traced.is_empty() || self.traced.binary_search(&process).is_ok();
        let measured = self.threads.iter().filter(|thread| matters(thread.process));
        let highest = measured.map(ThreadUse::peak_bytes).max().unwrap_or(0).max(MIN_HELPER_BYTES);
        let has_failed = |thread: &ThreadUse| thread.overflow.is_some() || thread.crash.is_some();
        self.threads.retain(|it| has_failed(it) || matters(it.process) || it.peak_bytes() > highest);
        Depth { has_goroutines, ..Depth::new(self.threads, self.functions.into_iter().flatten().collect(), false) }
    }

    fn close(&mut self, meter: Box<ThreadMeter>, program: &Program) {
        let mut called = false;
        for (index, tally) in meter.tallies.iter() {
            self.functions.resize(self.functions.len().max(index + 1), None);
            let function = self.functions[index].get_or_insert_with(|| FunctionUse {
                name: program.routines()[index].name.clone(),
                calls: Some(0),
                frame_bytes: 0,
                red_zone_bytes: tally.footprint.red_zone,
                max_alive: 0,
            });
            function.calls = function.calls.map(|calls| calls + tally.calls);
            function.frame_bytes = function.frame_bytes.max(tally.greatest_frame);
            function.max_alive = function.max_alive.max(tally.max_alive.into());
            called |= tally.calls > 0;
        }
        self.traced.extend(called.then_some(meter.process));
        if meter.thread != 0 && (called || !meter.replaced) {
            self.threads.push(meter.finish(program));
        }
    }

    #[cold]
    fn switch_to(&mut self, event: &Event<'_>) {
        let next = self.others.remove(&event.thread).unwrap_or_default();
        let previous = std::mem::replace(&mut self.current, next);
        // A thread's unwinds follow its end at once, so nothing more can concern its stack.
        if previous.ended {
            self.close(previous, event.program);
        } else {
            self.others.insert(previous.thread, previous);
        }
    }

    #[cold]
    #[inline(never)]
    fn first_call(&mut self, event: &Event<'_>, routine: usize) {
        self.footprints.resize(self.footprints.len().max(routine + 1), None);
        let code = &event.program.routines()[routine].code;
        let read = || code.as_ref().map(|(image, function)| Code::of(function, image).footprint()).unwrap_or_default();
        self.current.tallies.begin(RoutineId(routine as u32), *self.footprints[routine].get_or_insert_with(read));
    }

    #[cold]
    #[inline(never)]
    fn other(&mut self, event: &Event<'_>) {
        match event.kind {
            Kind::Exit(Status::Code(0)) => _ = self.succeeded.insert(event.process),
            Kind::Stack(StackNote::Began { executable, .. }) if self.target.is_none() => {
                self.target = Some(executable.clone());
            }
            _ => {}
        }
        self.current.other(event, &mut self.other_stacks);
    }

    #[cold]
    #[inline(never)]
    fn start_thread(&mut self, event: &Event<'_>) {
        let mut replaced = std::mem::replace(&mut self.current, ThreadMeter::new(event).into());
        replaced.replaced = true;
        self.close(replaced, event.program);
    }
}

/// A wrapper such as `timeout` sends itself the signal that its child has died of, which is no second crash.
fn forget_echoed_crashes(threads: &mut [ThreadUse]) {
    let crashes =
        threads.iter().filter_map(|it| it.crash.as_ref().map(|crash| (crash.seq, crash.fault.signal, it.process)));
    let Some((_, signal, child)) = crashes.min() else { return };
    for older in threads.iter_mut().filter(|thread| thread.process < child) {
        older.crash.take_if(|crash| crash.is_sent && crash.fault.signal == signal && crash.fault.own_line.is_none());
    }
}

impl Observer for DepthObserver {
    #[inline(always)]
    fn event(&mut self, event: &Event<'_>) {
        if event.thread != self.current.thread {
            self.switch_to(event);
        }
        match (event.kind, event.stack.top()) {
            (Kind::Call, Some(top)) => {
                if !self.current.knows(top.routine) {
                    self.first_call(event, top.routine.0 as usize);
                }
                self.current.call(event, top, &mut self.other_stacks);
            }
            (Kind::Return(_) | Kind::Unwind(_), Some(top)) => {
                self.current.leave(event, top);
                if self.other_stacks.are_in_use() {
                    self.other_stacks.leave(event);
                }
            }
            (Kind::Grown { rsp }, Some(top)) => self.current.grow(event, top, rsp, &mut self.other_stacks),
            (Kind::ThreadStart, _) => self.start_thread(event),
            _ => self.other(event),
        }
    }

    fn needs(&self) -> Option<Detail> {
        Some(Detail::Calls)
    }

    fn counts_calls(&self) -> bool {
        true
    }

    #[inline(always)]
    fn count_call(&mut self, call: CountedCall) -> bool {
        call.thread == self.current.thread && self.current.count_if_unremarkable(call)
    }

    #[inline(always)]
    fn count_return(&mut self, routine: RoutineId) {
        self.current.count_end(routine);
    }
}
