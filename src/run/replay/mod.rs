//! Rebuilds control stacks, registers and memory from records and hits. A live run and a recording both come through here.

mod allocator;
mod counting;
mod exceptions;
mod hits;
mod log;
mod others;
mod placement;
mod pointers;
mod records;
mod writes;

pub use others::{OtherThreads, ThreadStack};

use super::{
    ControlStack, Cutoff, Detail, Escape, Event, Kind, Machine, Observer, Program, Record, Sink, Stores,
    shadow::ShadowMemory,
};
use crate::{
    binary::{Catalog, Modules, RuntimeAddr},
    unwind::Environment,
};
use std::{cell::Cell, collections::BTreeMap, ops::Range, rc::Rc};

/// A [`Sink`] that shows an [`Observer`] the run's events.
pub struct Replay<'o, O> {
    catalog: Rc<Catalog>,
    detail: Detail,
    program: Program,
    processes: Vec<Process>,
    threads: Vec<Thread>,
    counts: Counts,
    /// The start of a character that the next write to each stream should complete.
    unfinished: [Vec<u8>; 2],
    cutoff: Option<(Cutoff, u64)>,
    observer: &'o mut O,
}

/// A whole run in numbers, with its routines.
pub struct Totals {
    /// Its routines.
    pub program: Program,
    /// How many numbered events it had.
    pub events: u64,
    /// How many threads it had.
    pub threads: u32,
    /// Why the write log ended before the run did, and after which event.
    pub cutoff: Option<(Cutoff, u64)>,
}

#[derive(Default)]
struct Counts {
    events: u64,
    /// How many of those are lines and instructions.
    step_events: u64,
    /// The last [`Machine::step`] of any thread.
    steps: u32,
    activations: u64,
    stacks: u32,
    cursors: u64,
}

#[derive(Default)]
struct Process {
    modules: Modules,
    /// Stacks with live activations that no thread is running on, by their root's rsp.
    parked: BTreeMap<u64, ControlStack>,
    has_program: bool,
    /// The memory of a process that is logged. A [`Cursor`] lends it to its thread's machine.
    memory: Rc<Cell<Option<Rc<ShadowMemory>>>>,
    environment: Rc<Environment>,
}

impl Process {
    fn forked(&self) -> Self {
        let memory = self.memory.take();
        self.memory.set(memory.clone());
        let (modules, environment) = (self.modules.clone(), self.environment.clone());
        Self { modules, parked: BTreeMap::new(), has_program: true, memory: Rc::new(memory.into()), environment }
    }
}

#[derive(Clone, Default)]
struct Thread {
    number: u32,
    process: u32,
    stack: ControlStack,
    /// The thread's own machine stack, its number, and its key while it is parked.
    bounds: Range<u64>,
    native: u32,
    native_parked: Option<u64>,
    /// A jump or a switch is under way, so rsp alone does not say where the next hit belongs.
    escape: Option<Escape>,
    /// rsp at the call that began it, or 0 if none did.
    escaped_at: u64,
    exiting: bool,
    throwing: exceptions::Throwing,
    handlers: Vec<Interruption>,
    machine: Machine,
    /// The machine shows the stop that is being reported.
    fresh: bool,
    /// It is reading standard input, so what the kernel writes next is that.
    awaits_input: bool,
    logged: log::Logged,
    stores: Stores,
    /// For each depth: the activation, and the line and address of its last line step.
    lines: Vec<(u64, u32, RuntimeAddr)>,
}

/// A signal handler that has started and not ended.
#[derive(Clone, Copy)]
struct Interruption {
    number: u8,
    stack: u32,
    depth: usize,
    handler_rsp: u64,
    interrupted_rsp: u64,
}

/// One thread of a replay, borrowed for a while.
struct Cursor<'a, O: ?Sized> {
    detail: Detail,
    program: &'a Program,
    process: &'a mut Process,
    thread: &'a mut Thread,
    others: OtherThreads<'a>,
    checks_accesses: bool,
    approvals: pointers::Approvals,
    /// How many traced instructions of the run under way the machine has caught up with.
    caught_up: u32,
    counts: &'a mut Counts,
    observer: &'a mut O,
}

impl<'o, O: Observer> Replay<'o, O> {
    /// A replay that reads the program's files through `catalog`, and shows no more than `detail`.
    pub fn new(catalog: &Rc<Catalog>, detail: Detail, observer: &'o mut O) -> Self {
        Self {
            catalog: catalog.clone(),
            detail,
            program: Program::default(),
            processes: Vec::new(),
            threads: Vec::new(),
            counts: Counts::default(),
            unfinished: Default::default(),
            cutoff: None,
            observer,
        }
    }

    /// How many activations have begun.
    pub fn activations(&self) -> u64 {
        self.counts.activations
    }

    /// How many stacks have live activations, how many those are, and how many words of arguments they hold.
    pub fn live(&self) -> [usize; 3] {
        let parked = self.processes.iter().flat_map(|process| process.parked.values());
        let stacks = self.threads.iter().map(|thread| &thread.stack).chain(parked).filter(|stack| stack.depth() > 0);
        stacks
            .fold([0; 3], |[count, calls, words], stack| [count + 1, calls + stack.depth(), words + stack.words.len()])
    }

    /// Ends the replay, and gives what it has learnt of the run as a whole.
    pub fn finish(self) -> Totals {
        Totals {
            program: self.program,
            events: self.counts.events,
            threads: self.threads.len() as u32,
            cutoff: self.cutoff,
        }
    }

    /// All but the hits of `--detail calls` go through this, so that their code is compiled once for all observers.
    fn cursor(&mut self, thread: u32) -> Option<Cursor<'_, dyn Observer + 'o>> {
        self.cursor_with(thread, |observer| observer as &mut dyn Observer)
    }

    fn cursor_with<P: ?Sized>(&mut self, thread: u32, view: fn(&mut O) -> &mut P) -> Option<Cursor<'_, P>> {
        let (earlier, rest) = self.threads.split_at_mut_checked(index(thread))?;
        let (thread, later) = rest.split_first_mut()?;
        let process = self.processes.get_mut(index(thread.process))?;
        self.detail = self.detail.min(self.observer.needs().unwrap_or_default());
        self.counts.cursors += 1;
        thread.machine.step = self.counts.steps;
        if let Some(memory) = process.memory.take().filter(|_| self.detail > Detail::Calls) {
            thread.machine.attach(memory, &process.modules, &process.environment);
        }
        Some(Cursor {
            detail: self.detail,
            program: &self.program,
            process,
            others: OtherThreads { version: self.counts.cursors, process: thread.process, threads: [earlier, later] },
            thread,
            checks_accesses: self.observer.checks_accesses(),
            approvals: Default::default(),
            caught_up: 0,
            counts: &mut self.counts,
            observer: view(self.observer),
        })
    }
}

fn index(number: u32) -> usize {
    number.wrapping_sub(1) as usize
}

impl<O: Observer> Sink for Replay<'_, O> {
    fn record(&mut self, record: Record) {
        self.apply(record);
    }

    fn hits(&mut self, thread: u32, words: &[u64]) {
        if self.detail > Detail::Calls
            && let Some(mut cursor) = self.cursor(thread).filter(|cursor| cursor.thread.machine.is_logged)
        {
            cursor.entries(words);
            cursor.thread.fresh = false;
            return;
        }
        if let Some(mut cursor) = self.cursor_with(thread, |observer| observer) {
            cursor.thread.fresh &= cursor.detail > Detail::Calls;
            cursor.thread.awaits_input &= words.is_empty();
            cursor.hits(words);
            cursor.thread.fresh = false;
        }
    }

    fn is_done(&self) -> bool {
        self.observer.needs().is_none()
    }
}

impl<O: ?Sized> Cursor<'_, O> {
    fn return_memory(&mut self) {
        self.counts.steps = self.counts.steps.max(self.thread.machine.step);
        if let Some(memory) = self.thread.machine.detach() {
            self.process.memory.set(Some(memory));
        }
    }

    /// Lets go of the process's memory, which a parent may still have.
    fn drop_memory(&mut self) {
        self.return_memory();
        self.process.memory = Rc::default();
    }
}

impl<O: ?Sized> Drop for Cursor<'_, O> {
    fn drop(&mut self) {
        self.return_memory();
    }
}

impl<O: Observer + ?Sized> Cursor<'_, O> {
    #[inline(always)]
    fn emit(&mut self, kind: Kind<'_>) {
        self.counts.events += u64::from(kind.is_numbered());
        self.counts.step_events += u64::from(kind.is_step());
        self.show(kind, O::event);
        if self.observer.wants_stores() && kind.is_numbered() && !self.thread.stores.is_whole() {
            self.restart_stores_without_lines();
        }
    }

    /// A line starts the list of stores again. Where there are none, this does when it must.
    #[cold]
    fn restart_stores_without_lines(&mut self) {
        let Thread { stack, lines, stores, machine, .. } = &mut *self.thread;
        let last_line = stack.depth().checked_sub(1).and_then(|index| lines.get(index));
        if last_line.zip(stack.top()).is_none_or(|((id, ..), top)| *id != top.id) {
            stores.restart(machine.step, true);
        }
    }

    /// Hands an event to one of the observer's methods.
    #[inline(always)]
    fn show(&mut self, kind: Kind<'_>, method: impl FnOnce(&mut O, &Event<'_>)) {
        let thread = &*self.thread;
        method(
            self.observer,
            &Event {
                seq: self.counts.events,
                plain_seq: self.counts.events - self.counts.step_events,
                kind,
                process: thread.process,
                thread: thread.number,
                bounds: &thread.bounds,
                stack: &thread.stack,
                program: self.program,
                modules: &self.process.modules,
                machine: thread.fresh.then_some(&thread.machine),
                stores: &thread.stores,
                other_threads: self.others,
                parked: &self.process.parked,
            },
        );
    }

    /// Emits the last event that the current snapshot shows.
    fn emit_last(&mut self, kind: Kind<'_>) {
        self.emit(kind);
        self.thread.fresh = false;
    }
}
