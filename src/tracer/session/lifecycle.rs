//! Threads and processes as they start, exec and end.

use super::{
    Process, Result, Session, Task,
    signals::{DEFAULT_ACTION, IGNORE_ACTION},
};
use crate::{
    process::{self, ProcessMemory, Stop, Tracee},
    run::{Cause, Detail, Record, Status},
    tracer::{
        TraceError,
        secrets::Secrets,
        space::{PatchContext, Space},
    },
    unwind::{Environment, Memory},
};
use nix::{libc, unistd::Pid};
use std::{cell::RefCell, fs, ops::Range, rc::Rc, time::Instant};

fn shared<T>(value: T) -> Rc<RefCell<T>> {
    Rc::new(RefCell::new(value))
}

impl Session<'_> {
    fn new_process(&mut self, pid: Pid, parent: Option<&Process>) -> Rc<RefCell<Process>> {
        self.processes += 1;
        self.options.stopper.watch(pid);
        shared(Process {
            pid,
            number: self.processes,
            has_had_threads: false,
            expects_threads: false,
            inherits_socket: parent.is_some_and(|it| it.inherits_socket),
            disturbed_at: Instant::now(),
            trap_action: parent.map_or(DEFAULT_ACTION, |it| it.trap_action),
        })
    }

    fn new_task(
        &mut self,
        tracee: Tracee,
        process: Rc<RefCell<Process>>,
        space: Rc<RefCell<Space>>,
        bounds: Range<u64>,
        forked_from: Option<u32>,
    ) -> Box<Task> {
        self.threads += 1;
        self.sink.record(Record::Thread { process: process.borrow().number, stack: bounds.clone(), forked_from });
        let (buffer, syscall, entering, resume_points, skips, early_words, before) = Default::default();
        Box::new(Task {
            tracee,
            number: self.threads,
            process,
            space,
            buffer,
            bounds,
            initial_stack: Default::default(),
            environment_bytes: 0,
            watch: None,
            other_stacks: Default::default(),
            syscall,
            entered_at: Instant::now(),
            retry: None,
            restarting: None,
            handover: None,
            trap_blocked: false,
            has_stale_trap: false,
            entering,
            forwarded: Vec::new(),
            has_forked: false,
            handlers: 0,
            may_pass_filter: false,
            resume_points,
            skips,
            early_words,
            before,
            segment_bases: [0; 2],
            registrations: Default::default(),
            crashed: false,
            ended: false,
        })
    }

    pub(super) fn adopt_first(&mut self, tracee: Tracee) {
        let process = self.new_process(tracee.0, None);
        let task = self.new_task(tracee, process, Rc::default(), 0..0, None);
        self.tasks.insert(tracee, task);
    }

    pub(super) fn spawn(&mut self, parent: &mut Task) -> Result {
        let call = parent.syscall.map_or_else(|| parent.tracee.registers().map(|it| parent.entered_call(&it)), Ok)?;
        let tracee = parent.tracee.other_thread()?;
        self.drain(parent);
        let stop = match self.unclaimed.iter().position(|(early, _)| *early == tracee) {
            Some(early) => self.unclaimed.swap_remove(early).1,
            None => self.waiter.only(tracee)?,
        };
        let clone_argument = |arguments: u64, index: u64| parent.memory().word(arguments + 8 * index).unwrap_or(0);
        let (flags, given_stack) = match call {
            (libc::SYS_clone, [flags, ..]) => (flags as i32, None),
            (libc::SYS_clone3, [at, ..]) => {
                (clone_argument(at, 0) as i32, Some(clone_argument(at, 5)).filter(|&low| low != 0))
            }
            (libc::SYS_vfork, _) => (libc::CLONE_VM, None),
            _ => (0, None),
        };
        if flags & libc::CLONE_THREAD != 0 {
            self.expect_threads(parent);
            self.begin_log(parent)?;
        }
        let (mut space, mut opened) = (parent.space.clone(), Ok(()));
        if flags & libc::CLONE_VM == 0 {
            let mut copy = parent.space.borrow().clone();
            let environment = std::mem::take(&mut copy.memory).environment;
            copy.userfault = None;
            if stop == Stop::Paused {
                opened = self.open_fork(parent, tracee, environment).map(|memory| copy.memory = memory);
            }
            space = shared(copy);
        }
        let mut child = if flags & libc::CLONE_THREAD != 0 {
            parent.process.borrow_mut().has_had_threads = true;
            let (rsp, thread_pointer) =
                tracee.registers().map_or((0, 0), |registers| (registers.rsp, registers.fs_base));
            let bounds = process::new_thread_stack(&parent.memory(), rsp, thread_pointer, given_stack);
            self.new_task(tracee, parent.process.clone(), space, bounds, None)
        } else {
            parent.has_forked = true;
            let process = self.new_process(tracee.0, Some(&parent.process.borrow()));
            let mut child = self.new_task(tracee, process, space, parent.bounds.clone(), Some(parent.number));
            (child.environment_bytes, child.handlers) = (parent.environment_bytes, parent.handlers);
            (child.resume_points, child.skips) = (parent.resume_points.clone(), parent.skips.clone());
            if flags & libc::CLONE_VM != 0 && child.space.borrow().log.is_some() {
                self.sink.record(Record::SharesMemory { thread: child.number, with: parent.number });
            }
            child
        };
        self.report_beginning(&child);
        self.note_initial_stack(&mut child);
        if stop == Stop::Paused {
            self.watch_child(parent, &mut child, flags);
        }
        child.trap_blocked = parent.trap_blocked;
        child.restore_clone_flags(parent.syscall).ok();
        let started = self.ensure_buffer(&mut child).and(opened.map_err(Into::into));
        if child.is_logged() {
            self.report_clone(parent, &mut child);
        }
        self.tasks.insert(tracee, child);
        // After a vfork it waits for the child.
        self.turns.release(parent.tracee, &mut self.waiter);
        self.waiter.put_back(tracee, stop);
        // It will stop at the call's exit, though it may not have at the entry.
        if !parent.is_spared() {
            parent.syscall = Some(call);
        }
        self.resume(parent, 0).and(started)
    }

    /// Opens the memory of a child that has not run yet. If it is undumpable, that is lifted for so long.
    fn open_fork(&mut self, parent: &Task, child: Tracee, environment: Rc<Environment>) -> nix::Result<ProcessMemory> {
        let open = || ProcessMemory::open(child.0, environment.clone());
        let memory = open()?;
        if memory.is_open() {
            return Ok(memory);
        }
        let context = &mut PatchContext { tracee: child, ..self.patch_context(parent) };
        let reopened = parent.space.borrow().inject(context, |injector| {
            injector.syscall(libc::SYS_prctl, &[libc::PR_SET_DUMPABLE as u64, 1])?;
            let memory = open();
            injector.syscall(libc::SYS_prctl, &[libc::PR_SET_DUMPABLE as u64, 0]).and(memory)
        });
        Ok(reopened.unwrap_or(memory))
    }

    /// When any other thread execs, it takes the main thread's id, and the main thread ends unreported.
    pub(super) fn take_over_leader(&mut self, leader: Tracee) -> Result {
        let former = leader.other_thread()?;
        if former != leader
            && let Some(mut task) = self.tasks.remove(&former)
        {
            task.tracee = leader;
            if let Some(mut replaced) = self.tasks.insert(leader, task) {
                self.end_thread(&mut replaced, Cause::Exec);
            }
        }
        Ok(())
    }

    pub(super) fn exec(&mut self, task: &mut Task) -> Result {
        let (tracee, pid) = (task.tracee, task.tracee.0);
        (task.buffer, task.syscall, task.initial_stack, task.watch, task.handlers) = Default::default();
        task.resume_points.clear();
        task.skips.clear();
        (task.segment_bases, task.registrations, task.other_stacks) = Default::default();
        // Calls can be injected only once the exec has returned.
        tracee.resume(0)?;
        match self.waiter.only(tracee)? {
            Stop::Syscall => {}
            end => {
                self.waiter.put_back(tracee, end);
                return Ok(());
            }
        }
        let registers = tracee.registers()?;
        let executable = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
        if process::has_lost_privileges(pid) {
            return Err(TraceError::Privileged(executable));
        }
        let mut memory = ProcessMemory::open(pid, Rc::default())?;
        let top = process::area_around(&memory, registers.rsp).end;
        let stack = memory.bytes(registers.rsp, (top - registers.rsp) as usize);
        memory.environment = Environment::in_stack(registers.rsp, &stack).unwrap_or_default().into();
        task.bounds = process::main_stack(pid, top);
        self.sink.record(Record::Exec {
            thread: task.number,
            path: executable.to_string_lossy().into_owned(),
            stack: task.bounds.clone(),
        });

        let ignored = task.ignores_trap() || tracee.ignores(libc::SIGTRAP);
        let mut process = task.process.borrow_mut();
        process.trap_action = if ignored { IGNORE_ACTION } else { DEFAULT_ACTION };
        process.expects_threads = false;
        process.inherits_socket = self.options.detail == Detail::Calls && process::holds_socket(pid);
        drop(process);
        task.note_mask()?;
        let secrets = match self.options.detail {
            Detail::Calls => Secrets::default(),
            _ => Secrets::new(&memory.environment, registers.rsp, stack),
        };
        let mut space = Space::new(executable, memory, secrets);
        space.first_name = tracee.name();
        space.is_subject = space.executable == self.program;
        (task.space, task.environment_bytes) = (shared(space), top - registers.rsp);
        self.report_beginning(task);

        self.refresh_modules(task)?;
        self.open_userfault(task);
        self.watch_stack(task);
        self.resume(task, 0)
    }

    fn status(&self, end: Stop) -> Status {
        match end {
            Stop::Killed(libc::SIGKILL | libc::SIGINT | libc::SIGTERM | libc::SIGHUP)
                if self.options.stopper.is_stopped() =>
            {
                Status::Stopped
            }
            Stop::Killed(signal) => Status::Signal(signal),
            Stop::Exited(code) => Status::Code(code),
            _ => Status::Code(0),
        }
    }

    fn cause(&self, task: &Task, end: Stop) -> Cause {
        let execs = |other: &Task| {
            Rc::ptr_eq(&other.process, &task.process)
                && matches!(other.syscall, Some((libc::SYS_execve | libc::SYS_execveat, _)))
        };
        match self.status(end) {
            Status::Stopped => Cause::Stopped,
            Status::Signal(_) => Cause::Signal,
            _ if matches!(task.syscall, Some((libc::SYS_exit, _))) && task.process.borrow().has_had_threads => {
                Cause::PthreadExit
            }
            _ if self.tasks.values().any(|other| execs(other)) => Cause::Exec,
            Status::Code(_) => Cause::Exit,
        }
    }

    /// The thread is about to end. If it was killed, this is the last chance to see where it was.
    pub(super) fn exiting(&mut self, task: &mut Task) -> Result {
        let mut registers = task.tracee.registers()?;
        if registers.orig_rax as i64 == libc::SYS_exit {
            task.syscall = task.syscall.or_else(|| Some(task.entered_call(&registers)));
        }
        let cause = self.cause(task, task.tracee.coming_end()?);
        self.leave_cache(task, &mut registers, false);
        task.settle(&mut registers, true);
        self.drain(task);
        self.release_stack(task);
        self.report_written(task);
        self.report_name(task);
        // With its registers, a logged thread's last writes can still be found to have done damage.
        let exits_logged = cause == Cause::Exit && task.is_logged();
        if (exits_logged || matches!(cause, Cause::Signal | Cause::Stopped)) && !task.crashed {
            self.report_snapshot(task, &registers);
        }
        self.end_thread(task, cause);
        Ok(task.tracee.resume(0)?)
    }

    fn end_thread(&mut self, task: &mut Task, cause: Cause) {
        self.turns.withdraw(task.tracee);
        self.turns.release(task.tracee, &mut self.waiter);
        if !std::mem::replace(&mut task.ended, true) {
            self.drain(task);
            task.buffer = None;
            self.collect_output(task);
            self.sink.record(Record::ThreadEnd { thread: task.number, cause });
        }
    }

    pub(super) fn reap(&mut self, task: &mut Task, end: Stop) {
        self.take_back(task.tracee, |_| true);
        self.end_thread(task, self.cause(task, end));
        let process = task.process.borrow();
        if process.pid == task.tracee.0 {
            let status = self.status(end);
            self.options.stopper.forget(process.pid);
            self.summary.status = self.summary.status.or((process.number == 1).then_some(status));
            self.sink.record(Record::Exit { thread: task.number, status });
        }
    }

    /// A child whose parent was killed before it could report the fork would stay stopped for ever.
    pub(super) fn end_unclaimed(&mut self) {
        for (tracee, mut stop) in std::mem::take(&mut self.unclaimed) {
            while !matches!(stop, Stop::Exited(_) | Stop::Killed(_)) && tracee.raise(libc::SIGKILL).is_ok() {
                tracee.resume(0).ok();
                let Ok(next) = self.waiter.only(tracee) else { break };
                stop = next;
            }
        }
    }
}
