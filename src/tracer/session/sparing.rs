//! Spares a program that makes many plain system calls its two stops at each.
//!
//! Each `syscall` instruction that may make any other call gets a trap, and the threads then run without stops at
//! system calls. At such a trap a thread enters the kernel from our own page, and is given back its own pc at the stop
//! there, so the call is served as usual. The traps stay for good: only the way of resuming threads changes.

use super::{Result, Session, Task};
use crate::{
    binary::{Module, RuntimeAddr},
    code::{self, SystemCall},
    process::{
        self, RawRegisters, SYSCALL, Stop,
        calls::{self, PlainCall},
        outputs,
    },
    run::Detail,
    tracer::{
        space::{Space, SystemCallStops},
        x86::INT3,
    },
    unwind::Memory,
};
use nix::libc;
use std::{rc::Rc, time::Instant};

/// Setting the traps takes as long as so many stops, and one more for each stretch of code that is searched.
const SETUP_STOPS: u64 = 200;
const CODE_BYTES_PER_STOP: u64 = 32 << 10;

impl Task {
    /// Whether no other thread shares its memory.
    pub(super) fn is_alone(&self) -> bool {
        Rc::strong_count(&self.space) == 1
    }

    /// Whether it can go on without stopping at its next system call. A handler's `sigreturn` has no trap, because
    /// unwinders know it by its bytes.
    pub(super) fn is_spared(&self) -> bool {
        let is_busy = self.syscall.is_some() || self.retry.is_some() || self.handlers > 0;
        !is_busy && self.space.borrow().stops == SystemCallStops::AtTraps
    }
}

impl Session<'_> {
    /// Whether the tracer need not see a call of this number.
    pub(super) fn can_miss(&self, task: &Task, number: i64) -> bool {
        match PlainCall::of(number) {
            Some(PlainCall::Brief) => true,
            _ if self.options.streaming => false,
            Some(PlainCall::Waits) => true,
            // With another thread to take the signal, a call that was broken off would make no stop at all.
            Some(PlainCall::Reads) => task.is_alone(),
            Some(PlainCall::Writes) => task.is_alone() && self.captures.is_empty(),
            None => false,
        }
    }

    /// At the entry of a call, counts the stops that traps would have saved, or notes that they will not do.
    pub(super) fn weigh_call(&mut self, task: &Task, number: i64, arguments: [u64; 6], rsp: u64) {
        let shows_other_stack = self.options.sampling && !task.bounds.contains(&rsp) && task.handlers == 0;
        if calls::makes_code(number, arguments) || calls::sets_timeout(number, arguments) || shows_other_stack {
            self.stop_at_calls(task, SystemCallStops::Always);
        } else if let SystemCallStops::Weighing { saved } = &mut task.space.borrow_mut().stops {
            // A trap adds one stop to a call's two.
            *saved = if self.can_miss(task, number) { *saved + 2 } else { saved.saturating_sub(1) };
        }
    }

    /// Stops at every call again until new traps have paid, since the code or the threads have changed.
    pub(super) fn weigh_again(&mut self, task: &Task) {
        if task.space.borrow().stops == SystemCallStops::AtTraps {
            self.stop_at_calls(task, SystemCallStops::default());
        }
    }

    fn stop_at_calls(&mut self, task: &Task, stops: SystemCallStops) {
        if std::mem::replace(&mut task.space.borrow_mut().stops, stops) == SystemCallStops::AtTraps {
            let running = self.tasks.values().filter(|it| Rc::ptr_eq(&it.space, &task.space) && it.syscall.is_none());
            // One that has ended will report that.
            running.for_each(|other| _ = other.tracee.interrupt());
        }
    }

    /// At the exit of a call, sets the traps if they would have paid by now.
    pub(super) fn spare_if_due(&mut self, task: &Task) -> Result {
        let mut space = task.space.borrow_mut();
        let SystemCallStops::Weighing { saved: saved @ SETUP_STOPS.. } = space.stops else { return Ok(()) };
        let code_bytes: u64 = space.modules.iter().filter_map(|it| Some(it.image()?.code_bytes())).sum();
        if saved < SETUP_STOPS + code_bytes / CODE_BYTES_PER_STOP {
            return Ok(());
        }
        space.stops = SystemCallStops::Always;
        // A filter of the program's own may kill it for the call that maps our page.
        if self.options.detail != Detail::Calls || process::has_own_seccomp_filter(task.tracee.0) {
            return Ok(());
        }
        let Some(traps) = self.needed_traps(task, &space) else { return Ok(()) };
        let near = space.modules.iter().next().map(|module| module.mapping.range.clone()).unwrap_or_default();
        if space.prepare(&mut self.patch_context(task), &near, false).is_ok() {
            for address in traps {
                space.system_call_traps.insert(address);
                space.memory.write(address, &[INT3])?;
            }
            space.stops = SystemCallStops::AtTraps;
        }
        Ok(())
    }

    /// The `syscall` instructions that need a trap and have none. None if some cannot be found, or be given one.
    fn needed_traps(&self, task: &Task, space: &Space) -> Option<Vec<u64>> {
        // The kernel cannot write to a page of a watched stack that the thread has not touched.
        let may_meet_watch =
            |call: &SystemCall, number| space.userfault.is_some() && call.may_pass_frame && outputs::may_write(number);
        let needs_trap = |call: &SystemCall| match call.number {
            Some(libc::SYS_rt_sigreturn) => false,
            Some(number) => !self.can_miss(task, number) || may_meet_watch(call, number),
            None => true,
        };
        let in_module = |module: &Rc<Module>| {
            let calls = code::system_calls(module.image()?)?.into_iter().filter(needs_trap);
            Some(calls.map(|call| module.to_runtime(call.address)).collect::<Vec<_>>())
        };
        let addresses = space.modules.iter().map(in_module).collect::<Option<Vec<_>>>()?.into_iter().flatten();
        let new = addresses.map(|RuntimeAddr(address)| address).filter(|it| !space.system_call_traps.contains(it));
        let is_in_place = |&address: &u64| {
            let has_moved = space.patches(address).any(|patch| patch.moved_to(address).is_some());
            !has_moved && space.memory.bytes(address, SYSCALL.len()) == SYSCALL
        };
        new.map(|address| Some(address).filter(is_in_place)).collect()
    }

    /// Serves the trap on the `syscall` at `registers.rip`.
    pub(super) fn trapped_call(&mut self, task: &mut Task, registers: RawRegisters) -> Result {
        let (tracee, next) = (task.tracee, registers.rip + SYSCALL.len() as u64);
        let ours = task.space.borrow().system_call_address().ok_or(nix::Error::ESRCH)?;
        tracee.set_registers(&RawRegisters { rip: ours, ..registers })?;
        tracee.resume(0)?;
        let stop = self.waiter.only(tracee)?;
        if stop != Stop::Syscall {
            // It meets the trap again once this stop has been served.
            self.waiter.put_back(tracee, stop);
            return Ok(tracee.set_registers(&registers)?);
        }
        let entered = RawRegisters { rip: next, rcx: next, ..tracee.registers()? };
        tracee.set_registers(&entered)?;
        self.syscall(task, entered)
    }

    /// At a signal that no handler will get, goes on with any call that it has broken off unseen.
    pub(super) fn retry_missed_call(&mut self, task: &mut Task, registers: RawRegisters) -> Result<RawRegisters> {
        let number = registers.orig_rax as i64;
        if !task.is_spared() || !matches!(PlainCall::of(number), Some(PlainCall::Reads | PlainCall::Writes)) {
            return Ok(registers);
        }
        task.entered_at = Instant::now();
        if self.conclude(task, number, registers, true)?.is_none() {
            self.stop_at_calls(task, SystemCallStops::Always);
        }
        Ok(task.tracee.registers()?)
    }
}
