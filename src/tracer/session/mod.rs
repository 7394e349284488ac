//! Serves the stops of every thread of a run, one at a time, until the last process ends.

mod hits;
mod lifecycle;
mod nested;
mod pool;
mod retry;
mod signals;
mod stack;
mod syscalls;

use super::{
    Options, Summary, TraceError,
    buffer::{self, Buffer},
    copies,
    space::{Space, Workshop},
};
use crate::{
    binary::Catalog,
    process::{Capture, InitialStack, Launch, ProcessMemory, Stop, Tracee, Waiter},
    run::{Detail, Signal, Sink},
};
use nix::{errno::Errno, unistd::Pid};
use rustc_hash::FxHashMap;
use std::{cell::RefCell, ops::Range, rc::Rc, time::Instant};

type Result<T = ()> = std::result::Result<T, TraceError>;

/// So many stops take less than a tenth of a second, and let a short run's report show the strings of its arguments.
const FULL_SNAPSHOTS: u64 = 2000;

struct Session<'a> {
    options: &'a Options,
    catalog: &'a Rc<Catalog>,
    sink: &'a mut dyn Sink,
    waiter: Waiter,
    /// Standard output and standard error, if they are captured.
    captures: Vec<Capture>,
    /// Every thread but the one being served.
    tasks: FxHashMap<Tracee, Box<Task>>,
    /// New threads that stopped before their parent reported them.
    unclaimed: Vec<(Tracee, Stop)>,
    threads: u32,
    processes: u32,
    next_probe: u32,
    summary: Summary,
    /// The last stop's hits.
    words: Vec<u64>,
}

/// A traced thread.
struct Task {
    tracee: Tracee,
    number: u32,
    process: Rc<RefCell<Process>>,
    space: Rc<RefCell<Space>>,
    buffer: Option<Buffer>,
    /// What its own stack may use, where that started, and the last rsp seen on it.
    bounds: Range<u64>,
    base: u64,
    floor: u64,
    initial_stack: InitialStack,
    /// The system call that it is in, with its arguments.
    syscall: Option<(i64, [u64; 6])>,
    entered_at: Instant,
    retry: Option<retry::Retry>,
    loan: Option<nested::Loan>,
    trap_blocked: bool,
    /// The signal whose handler it is about to enter.
    entering: Option<Signal>,
    /// For each handler that was shown the program's pc: that pc and rsp, and where the thread really was.
    detours: Vec<((u64, u64), u64)>,
    /// A fault that it does not handle has been reported, with its snapshot.
    crashed: bool,
    ended: bool,
}

impl Task {
    fn memory(&self) -> ProcessMemory {
        self.space.borrow().memory.clone()
    }
}

/// What the threads of a process share.
#[derive(Clone)]
struct Process {
    pid: Pid,
    number: u32,
    has_had_threads: bool,
    /// What the program has asked for SIGTRAP: handler, flags, restorer and mask.
    trap_action: [u64; 4],
}

pub(super) fn run(launch: &Launch, options: &Options, catalog: &Rc<Catalog>, sink: &mut dyn Sink) -> Result<Summary> {
    let mut waiter = Waiter::default();
    let (first, captures) = launch.start(&mut waiter)?;
    let (tasks, unclaimed, summary, words) = Default::default();
    let mut session = Session {
        options,
        catalog,
        sink,
        waiter,
        captures,
        tasks,
        unclaimed,
        threads: 0,
        processes: 0,
        next_probe: 0,
        summary,
        words,
    };
    session.adopt_first(first);

    let mut failure = None;
    while !session.tasks.is_empty() {
        let (tracee, stop) = session.waiter.any()?;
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
    fn serve(&mut self, tracee: Tracee, stop: Stop) -> Result {
        if stop == Stop::Exec {
            self.take_over_leader(tracee)?;
        }
        let Some(mut task) = self.tasks.remove(&tracee) else {
            self.unclaimed.retain(|(other, _)| *other != tracee);
            // Its parent was killed too and may never claim it, but cannot end before it does.
            if stop == Stop::Exiting {
                return Ok(tracee.resume(0)?);
            }
            self.unclaimed.push((tracee, stop));
            return Ok(());
        };
        let served = match stop {
            Stop::Exited(_) | Stop::Killed(_) => {
                self.reap(&mut task, stop);
                return Ok(());
            }
            Stop::Signal(signal) => self.signal(&mut task, signal),
            Stop::Syscall => self.syscall(&mut task),
            Stop::Spawned => self.spawn(&mut task),
            Stop::Exec => self.exec(&mut task),
            Stop::Exiting => self.exiting(&mut task),
            Stop::Suspended => task.abandon_retry().and_then(|()| Ok(tracee.listen()?)),
            Stop::Paused => Ok(tracee.resume(0)?),
        };
        self.tasks.insert(tracee, task);
        served
    }

    /// Hands over the hits that a stopped thread has recorded.
    fn drain(&mut self, task: &mut Task) {
        let Some(buffer) = &task.buffer else { return };
        buffer.drain(|words| match self.options.bare {
            true => task.floor = copies::deliver(self.sink, task.number, words).unwrap_or(task.floor),
            false => self.sink.hits(task.number, words),
        });
    }

    /// Passes the sink's demand on to a stopped thread, and lets it run.
    fn resume(&mut self, task: &Task, signal: i32) -> Result {
        self.steer(task)?;
        Ok(self.release(task.tracee, signal)?)
    }

    /// A thread that the stopper has killed has gone on to its last stop by itself. Resuming it would skip that
    /// stop, and with it the snapshot of where the thread was.
    fn release(&self, tracee: Tracee, signal: i32) -> nix::Result<()> {
        self.options.stopper.unless_stopped(|| tracee.resume(signal)).unwrap_or(Ok(()))
    }

    fn steer(&mut self, task: &Task) -> Result {
        let demand = self.sink.demand(task.number);
        if demand.done {
            self.options.stopper.stop();
        }
        if let Some(buffer) = &task.buffer {
            let wants_each = self.options.detail >= Detail::Frames && demand.calm == 0;
            let may_copy = self.options.bare && wants_each && self.summary.traps >= FULL_SNAPSHOTS;
            let (top, shortfall) = if may_copy { copies::limits(&task.bounds, task.base) } else { (0, 0) };
            buffer.set(buffer::COPY_TOP, top);
            buffer.set(buffer::COPY_SHORTFALL, shortfall);
            buffer.set(buffer::ROOM, if top == 0 { demand.calm } else { u32::MAX }.min(i32::MAX as u32).into());
            buffer.set(buffer::COUNTDOWN, demand.countdown.unwrap_or(u32::MAX).into());
        }
        if self.options.detail >= Detail::Lines {
            task.space.borrow_mut().arm_steps(!demand.no_steps)?;
        }
        Ok(())
    }

    fn workshop(&mut self, task: &Task) -> Workshop<'_> {
        Workshop {
            tracee: task.tracee,
            waiter: &mut self.waiter,
            next_probe: &mut self.next_probe,
            summary: &mut self.summary,
        }
    }
}
