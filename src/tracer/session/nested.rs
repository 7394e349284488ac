//! Programs that use ptrace on themselves. A thread can have only one tracer.
//!
//! LeakSanitizer and crash reporters attach to each thread, read its registers and detach. For so long the thread is
//! handed over to them. A debugger, which would let it run, is refused.

use super::{Result, Session, Task};
use crate::{
    process::{RawRegisters, Stop, Tracee},
    tracer::TraceError,
};
use nix::{errno::Errno, libc, unistd::Pid};

/// A thread that another one of the run has attached to.
pub(super) struct Handover {
    other_tracer: Tracee,
    /// Its registers and signal mask, if it has been put in a loop so that it meets no probe while it is untraced.
    parked: Option<(RawRegisters, u64)>,
}

fn request_and_target([request, pid, ..]: [u64; 6]) -> (u32, Tracee) {
    (request as u32, Tracee(Pid::from_raw(pid as i32)))
}

impl Session<'_> {
    pub(super) fn ptrace_entry(&mut self, task: &Task, arguments: [u64; 6]) -> Result {
        let (request, target) = request_and_target(arguments);
        let is_handed_over = self.tasks.get(&target).map(|other| other.handover.is_some());
        match (request as _, is_handed_over) {
            (libc::PTRACE_ATTACH, Some(false)) => self.hand_over(target, task.tracee),
            (libc::PTRACE_TRACEME, _)
            | (libc::PTRACE_SEIZE, Some(_))
            | (libc::PTRACE_CONT | libc::PTRACE_SYSCALL | libc::PTRACE_SINGLESTEP, Some(true))
            | (libc::PTRACE_SETREGS | libc::PTRACE_SETREGSET | libc::PTRACE_POKEUSER, Some(true)) => {
                Err(TraceError::UsesPtrace)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn ptrace_exit(&mut self, task: &Task, arguments: [u64; 6], result: i64) {
        let (request, target) = request_and_target(arguments);
        if matches!((request as _, result), (libc::PTRACE_DETACH, 0) | (libc::PTRACE_ATTACH, ..0)) {
            self.take_back(task.tracee, |thread| thread == target);
        }
    }

    fn hand_over(&mut self, target: Tracee, other_tracer: Tracee) -> Result {
        let halted = self.halt(target);
        // The other tracer would take the stop for a sample as its own.
        if let Some(mut task) = self.tasks.remove(&target) {
            self.release_stack(&mut task);
            self.tasks.insert(target, task);
        }
        match halted.and_then(|()| self.detach(target, other_tracer)) {
            // It has ended, as the other tracer will find.
            Err(TraceError::System(Errno::ESRCH)) => Ok(()),
            result => result,
        }
    }

    /// Serves a running thread's stops until it is between two instructions.
    fn halt(&mut self, target: Tracee) -> Result {
        while self.tasks.get(&target).is_some_and(|task| !task.ended) {
            // Any other stop cancels the request.
            let waiting = self.turns.withdraw(target);
            match waiting.map_or_else(|| target.interrupt().and_then(|()| self.waiter.only(target)), Ok)? {
                Stop::Paused | Stop::Suspended => return self.take_out_of_turn(target),
                stop => {
                    target.interrupt().ok();
                    self.serve(target, stop)?;
                }
            }
        }
        Err(Errno::ESRCH.into())
    }

    fn take_out_of_turn(&mut self, target: Tracee) -> Result {
        let mut task = self.tasks.remove(&target).ok_or(Errno::ESRCH)?;
        let parked = self.park(&mut task);
        self.turns.release(target, &mut self.waiter);
        self.tasks.insert(target, task);
        parked
    }

    fn detach(&mut self, target: Tracee, other_tracer: Tracee) -> Result {
        let task = self.tasks.get_mut(&target).ok_or(Errno::ESRCH)?;
        let (idle_loop, mut parked) = (task.space.borrow().idle_loop(), None);
        if let Some(rip) = idle_loop {
            let mut registers = target.registers()?;
            parked = Some((registers, target.blocked()?));
            // The other tracer may look for pointers in the registers that a probe has put aside.
            task.settle(&mut registers, true);
            target.set_registers(&RawRegisters { rip, orig_rax: u64::MAX, ..registers })?;
            target.set_blocked(u64::MAX)?;
        }
        target.detach(0)?;
        task.handover = Some(Handover { other_tracer, parked });
        self.has_handed_over = true;
        Ok(())
    }

    /// Traces again the `chosen` threads among those that `other_tracer` has had.
    pub(super) fn take_back(&mut self, other_tracer: Tracee, chosen: impl Fn(Tracee) -> bool) {
        if !self.has_handed_over {
            return;
        }
        let is_due = |task: &Task| {
            chosen(task.tracee) && task.handover.as_ref().is_some_and(|handover| handover.other_tracer == other_tracer)
        };
        let due: Vec<_> = self.tasks.extract_if(|_, task| is_due(task)).collect();
        for (tracee, mut task) in due {
            let Ok(stop) = tracee.seize().and_then(|()| tracee.interrupt()).and_then(|()| self.waiter.only(tracee))
            else {
                // It has been killed meanwhile, or can no longer be got out of its loop.
                tracee.raise(libc::SIGKILL).ok();
                self.reap(&mut task, Stop::Killed(libc::SIGKILL));
                continue;
            };
            if let Some((registers, blocked)) = task.handover.take().and_then(|handover| handover.parked) {
                // These fail only if it is ending, which its stop tells.
                tracee.set_registers(&registers).and_then(|()| tracee.set_blocked(blocked)).ok();
            }
            self.tasks.insert(tracee, task);
            self.waiter.put_back(tracee, stop);
        }
    }
}
