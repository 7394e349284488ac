//! Serves the stops of every thread of a run, one at a time, until the last process ends.

mod cut_short;
mod detours;
mod forwarding;
mod hits;
mod kernel;
mod lifecycle;
mod logging;
mod nested;
mod other_stacks;
mod pool;
mod retry;
mod sampling;
mod signals;
mod sparing;
mod stack;
mod syscalls;
mod turns;

use super::{
    Options, Summary, TraceError,
    buffer::Buffer,
    log::Skip,
    secrets::Secrets,
    space::{PatchContext, Space},
};
use crate::{
    binary::Catalog,
    process::{
        Capture, InitialStack, Launch, ProcessMemory, RawRegisters, RawSignalInfo, Registrations, Stop, Tracee,
        Userfault, Waiter,
    },
    run::{Detail, Signal, Sink},
};
use nix::{errno::Errno, unistd::Pid};
use rustc_hash::FxHashMap;
use std::{
    cell::RefCell,
    ops::Range,
    path::PathBuf,
    rc::{Rc, Weak},
    time::Instant,
};

type Result<T = ()> = std::result::Result<T, TraceError>;

struct Session<'a> {
    options: &'a Options,
    catalog: &'a Rc<Catalog>,
    /// The file that was launched.
    program: PathBuf,
    sink: &'a mut dyn Sink,
    waiter: Waiter,
    /// Standard output and standard error, if they are captured.
    captures: Vec<Capture>,
    /// Every thread but the one being served.
    tasks: FxHashMap<Tracee, Box<Task>>,
    /// New threads that stopped before their parent reported them.
    unclaimed: Vec<(Tracee, Stop)>,
    /// The calls that threads have gone on to make in detours, and whose results are wanted.
    awaited: Vec<(Tracee, i64, [u64; 6])>,
    threads: u32,
    processes: u32,
    next_probe: u32,
    summary: Summary,
    /// The last stop's hits.
    words: Vec<u64>,
    turns: turns::Turns,
    /// The steps that have been logged, and those of one entry for each probe.
    steps: u64,
    steps_of_probe: Vec<u8>,
    /// One for each address space whose stacks are sampled.
    userfaults: Vec<Weak<Userfault>>,
    /// Some thread has had another tracer. Else none need be looked for as each thread ends.
    has_handed_over: bool,
}

/// A traced thread.
struct Task {
    tracee: Tracee,
    number: u32,
    process: Rc<RefCell<Process>>,
    space: Rc<RefCell<Space>>,
    buffer: Option<Buffer>,
    /// What its own stack may use.
    bounds: Range<u64>,
    initial_stack: InitialStack,
    /// What the kernel put at the top of that.
    environment_bytes: u64,
    watch: Option<sampling::Watch>,
    other_stacks: other_stacks::OtherStacks,
    /// The system call that it is in, with its arguments.
    syscall: Option<(i64, [u64; 6])>,
    entered_at: Instant,
    retry: Option<retry::Retry>,
    /// How it left a call that the kernel is starting again. A handler that comes before that must still break it off.
    restarting: Option<RawRegisters>,
    handover: Option<nested::Handover>,
    trap_blocked: bool,
    /// It was taken out of the cache between an `int3` and its SIGTRAP, which is still to come.
    has_stale_trap: bool,
    /// The signal whose handler it is about to enter.
    entering: Option<Signal>,
    /// The signals that other threads have taken in its place, and that are on their way to it.
    forwarded: Vec<RawSignalInfo>,
    has_forked: bool,
    /// How many handlers it has entered and not returned from.
    handlers: u32,
    /// It may go on at a `syscall` without coming through the filter before it.
    may_pass_filter: bool,
    /// For each handler that was shown the program's pc: that pc and rsp, and where the thread really was.
    resume_points: Vec<((u64, u64), u64)>,
    /// The same for the log: the probes that must not fire when it goes on at that pc and rsp.
    skips: Vec<((u64, u64), Skip)>,
    /// What the tracer has captured for the step that it is about to run.
    early_words: Vec<Option<u64>>,
    /// What that step, or the system call that it is in, may write.
    before: kernel::Before,
    /// fs and gs, as last reported.
    segment_bases: [u64; 2],
    registrations: Registrations,
    /// A fault that it does not handle has been reported, with its snapshot.
    crashed: bool,
    ended: bool,
}

impl Task {
    fn memory(&self) -> ProcessMemory {
        self.space.borrow().memory.clone()
    }

    fn secrets(&self) -> Rc<Secrets> {
        self.space.borrow().secrets.clone()
    }
}

/// What the threads of a process share.
#[derive(Clone)]
struct Process {
    pid: Pid,
    number: u32,
    has_had_threads: bool,
    /// Its traps on system calls are to suit several threads, even while it has one.
    expects_threads: bool,
    /// Its program began with a socket, whose timeout the tracer has not seen set.
    inherits_socket: bool,
    /// When a signal or the tracer last did what may have woken a thread in a system call.
    disturbed_at: Instant,
    /// What the program has asked for SIGTRAP: handler, flags, restorer and mask.
    trap_action: [u64; 4],
}

pub(super) fn run(launch: &Launch, options: &Options, catalog: &Rc<Catalog>, sink: &mut dyn Sink) -> Result<Summary> {
    let mut waiter = Waiter::default();
    let (first, captures) = launch.start(&mut waiter)?;
    let (tasks, unclaimed, summary, words, turns) = Default::default();
    let mut session = Session {
        options,
        catalog,
        program: launch.path.canonicalize().unwrap_or_default(),
        sink,
        waiter,
        captures,
        tasks,
        unclaimed,
        awaited: Vec::new(),
        threads: 0,
        processes: 0,
        next_probe: 0,
        summary,
        words,
        turns,
        steps: 0,
        steps_of_probe: Vec::new(),
        userfaults: Vec::new(),
        has_handed_over: false,
    };
    session.adopt_first(first);

    let mut failure = None;
    while !session.tasks.is_empty() {
        let (tracee, stop) = session.turns.next_stop(&mut session.waiter)?;
        if session.must_wait(tracee, stop) {
            continue;
        }
        match session.serve(tracee, stop) {
            // The thread was killed while it was stopped, and will report that next.
            Ok(()) | Err(TraceError::System(Errno::ESRCH)) => {}
            Err(error) => {
                failure.get_or_insert(error);
                options.stopper.stop();
            }
        }
    }
    session.end_unclaimed();
    failure.map_or(Ok(session.summary), Err)
}

impl Session<'_> {
    /// Whether a thread would run logged code after this stop, and it is another's turn.
    fn must_wait(&mut self, tracee: Tracee, stop: Stop) -> bool {
        let needs_turn = |task: &Task| {
            let goes_on =
                matches!(stop, Stop::Signal(_) | Stop::Paused) || stop == Stop::Syscall && task.syscall.is_some();
            goes_on && task.space.borrow().log.is_some()
        };
        self.tasks.get(&tracee).is_some_and(|task| needs_turn(task)) && !self.turns.take(tracee, stop)
    }

    fn serve(&mut self, tracee: Tracee, stop: Stop) -> Result {
        if stop == Stop::Exec {
            self.take_over_leader(tracee)?;
        }
        self.collect_results(tracee);
        let Some(mut task) = self.tasks.remove(&tracee) else {
            self.unclaimed.retain(|(other, _)| *other != tracee);
            // Its parent was killed too and may never claim it, but cannot end before it does.
            if stop == Stop::Exiting {
                return Ok(tracee.resume(0)?);
            }
            self.unclaimed.push((tracee, stop));
            return Ok(());
        };
        task.trap_blocked = task.buffer.as_ref().and_then(Buffer::take_trap_mask).unwrap_or(task.trap_blocked);
        let served = match stop {
            Stop::Exited(_) | Stop::Killed(_) => {
                self.reap(&mut task, stop);
                return Ok(());
            }
            Stop::Signal(signal) => self.signal(&mut task, signal),
            Stop::Syscall => tracee.registers().map_err(Into::into).and_then(|now| self.syscall(&mut task, now)),
            Stop::Spawned => self.spawn(&mut task),
            Stop::Exec => self.exec(&mut task),
            Stop::Exiting => self.exiting(&mut task),
            Stop::Suspended => self.suspended(&mut task),
            Stop::Paused => self.paused(&mut task),
        };
        self.tasks.insert(tracee, task);
        served
    }

    fn suspended(&mut self, task: &mut Task) -> Result {
        task.abandon_retry()?;
        self.park(task)?;
        self.turns.release(task.tracee, &mut self.waiter);
        Ok(task.tracee.listen()?)
    }

    fn paused(&mut self, task: &mut Task) -> Result {
        if task.is_logged() {
            let registers = task.tracee.registers()?;
            // The program's own trap must be delivered at its own address.
            if task.phase(registers.rip).is_none() && !task.has_stale_trap && task.has_undelivered_trap(&registers) {
                return self.let_run(task, 0);
            }
        } else {
            self.finish_missed_read(task)?;
        }
        if self.turns.is_overdue(task.tracee) {
            self.park(task)?;
        }
        self.resume_or_pass(task)
    }

    /// Lets a thread go on from outside the cache, unless it is time for another's turn.
    fn resume_or_pass(&mut self, task: &mut Task) -> Result {
        if task.syscall.is_none() && self.turns.is_overdue(task.tracee) {
            self.turns.pass(task.tracee, &mut self.waiter);
            return Ok(());
        }
        self.resume(task, 0)
    }

    fn report_hits(&mut self, task: &Task, words: &[u64]) {
        if self.options.detail == Detail::Calls {
            return self.sink.hits(task.number, words);
        }
        self.count_steps(words);
        self.sink.hits(task.number, &task.secrets().mask_words(words));
    }

    /// Hands over the hits that a stopped thread has recorded.
    fn drain(&mut self, task: &Task) {
        task.buffer.iter().for_each(|buffer| buffer.drain(|words| self.report_hits(task, words)));
    }

    /// Lets a thread whose buffer is full go on with these registers. It fills its other buffer while this is read.
    fn swap_buffers(&mut self, task: &mut Task, registers: RawRegisters) -> Result {
        let buffer = task.buffer.as_mut().ok_or(Errno::ESRCH)?;
        buffer.swap();
        let registers = RawRegisters { gs_base: buffer.gs_base(), ..registers };
        let resumed = self.go_on(task, &registers);
        task.buffer.iter().for_each(|buffer| buffer.drain_swapped(|words| self.report_hits(task, words)));
        if self.tasks.is_empty() && self.sink.is_idle() {
            self.waiter.stay_awake_for(task.tracee);
        }
        resumed
    }

    /// Lets a thread go on from a trap of ours.
    fn go_on(&mut self, task: &Task, registers: &RawRegisters) -> Result {
        task.tracee.set_registers(registers)?;
        self.let_run(task, 0)
    }

    /// Lets a thread go on from any other stop.
    fn resume(&mut self, task: &mut Task, signal: i32) -> Result {
        if task.syscall.is_none() {
            self.redirect(task, signal == 0)?;
        }
        self.let_run(task, signal)
    }

    fn let_run(&mut self, task: &Task, signal: i32) -> Result {
        let is_waiting = task.syscall.is_some_and(|(number, _)| !turns::keeps_turn(number));
        if is_waiting || task.space.borrow().log.is_none() {
            self.turns.release(task.tracee, &mut self.waiter);
        }
        let resume = if task.is_spared() { Tracee::resume_past_calls } else { Tracee::resume };
        // A thread that the stopper has killed has gone on to its last stop by itself. Resuming it would skip that
        // stop, and with it the snapshot of where the thread was.
        Ok(self.options.stopper.unless_stopped(|| resume(task.tracee, signal)).unwrap_or(Ok(()))?)
    }

    fn patch_context(&mut self, task: &Task) -> PatchContext<'_> {
        PatchContext {
            tracee: task.tracee,
            waiter: &mut self.waiter,
            next_probe: &mut self.next_probe,
            summary: &mut self.summary,
        }
    }
}
