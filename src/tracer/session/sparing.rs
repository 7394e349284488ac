//! Spares a program that makes many plain system calls its two stops at each.
//!
//! Its code is given [`call_traps`](crate::tracer::call_traps), and its threads then run without stops at system calls.
//! From a trap a thread goes on to the call's usual stops, or in a [detour](super::detours). The traps stay for good,
//! whichever way threads are resumed.

use super::{Result, Session, Task};
use crate::{
    binary::{FileAddr, Module},
    code::{self, SystemCall},
    process::{
        self, RawRegisters, SYSCALL, SignalInfo, Stop,
        calls::{self, PlainCall},
        outputs,
    },
    run::Detail,
    tracer::{
        call_traps::{FILTER_BYTES, Filter, Stops, TABLE_BYTES, Test},
        space::Space,
        x86::INT3,
    },
    unwind::Memory,
};
use nix::libc;
use std::{ops::Range, rc::Rc, time::Instant};

/// Setting the traps takes as long as so many stops, and one more for each stretch of code that is searched.
const SETUP_STOPS: u64 = 200;
const CODE_BYTES_PER_STOP: u64 = 32 << 10;

/// A `syscall` instruction of a process.
struct Site {
    address: u64,
    /// What its filter would test, and the instruction that would move there. Without one it gets a trap.
    filter: Option<(Test, u64)>,
}

impl Task {
    /// Whether no other thread shares its memory, or is expected to.
    fn is_alone(&self) -> bool {
        Rc::strong_count(&self.space) == 1 && !self.process.borrow().expects_threads
    }

    /// Whether it can go on without stopping at its next system call. A handler's `sigreturn` has no trap, because
    /// unwinders know it by its bytes.
    pub(super) fn is_spared(&self) -> bool {
        let is_busy = self.syscall.is_some() || self.retry.is_some() || self.handlers > 0 || self.may_pass_filter;
        !is_busy && self.space.borrow().call_traps.stops == Stops::AtTraps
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
            Some(PlainCall::Reads) => task.is_alone() || !task.process.borrow().inherits_socket,
            Some(PlainCall::Receives) => task.is_alone(),
            Some(PlainCall::Writes) => task.is_alone() && self.captures.is_empty(),
            None => false,
        }
    }

    /// Whether a call of this number makes no stop once the traps are set.
    pub(super) fn would_pass(&self, task: &Task, number: i64) -> bool {
        self.can_miss(task, number) || number == libc::SYS_rt_sigprocmask
    }

    /// At the entry of a call, counts the stops that traps would have saved, or notes that they will not do.
    pub(super) fn weigh_call(&mut self, task: &Task, number: i64, arguments: [u64; 6], rsp: u64) {
        let shows_other_stack = self.options.sampling && !task.bounds.contains(&rsp) && task.handlers == 0;
        if calls::makes_code(number, arguments) || calls::sets_timeout(number, arguments) || shows_other_stack {
            self.stop_at_calls(task, Stops::Always);
        } else if let Stops::Weighing { saved } = &mut task.space.borrow_mut().call_traps.stops {
            // A trap takes the place of a call's two stops, or else adds one to them.
            *saved = match number {
                _ if self.would_pass(task, number) => *saved + 2,
                _ if calls::FORESEEABLE.contains(&number) => *saved + 1,
                _ => saved.saturating_sub(1),
            };
        }
    }

    /// Stops at every call again until new traps have paid, since the code or the threads have changed.
    pub(super) fn weigh_again(&mut self, task: &Task) {
        if task.space.borrow().call_traps.stops == Stops::AtTraps {
            self.stop_at_calls(task, Stops::default());
        }
    }

    /// At the start of a thread: the calls that one by itself could make unseen need traps too. That is seen to only
    /// once, since a program may start its threads one after the other.
    pub(super) fn expect_threads(&mut self, task: &Task) {
        if task.is_alone() && task.space.borrow().call_traps.stops == Stops::AtTraps {
            task.process.borrow_mut().expects_threads = true;
            self.weigh_again(task);
        }
    }

    fn stop_at_calls(&mut self, task: &Task, stops: Stops) {
        if std::mem::replace(&mut task.space.borrow_mut().call_traps.stops, stops) == Stops::AtTraps {
            let running = self.tasks.values().filter(|it| Rc::ptr_eq(&it.space, &task.space) && it.syscall.is_none());
            // One that has ended will report that.
            running.for_each(|other| _ = other.tracee.interrupt());
        }
    }

    /// At the exit of a call, sets the traps if they would have paid by now.
    pub(super) fn spare_if_due(&mut self, task: &Task) -> Result {
        let mut space = task.space.borrow_mut();
        let Stops::Weighing { saved: saved @ SETUP_STOPS.. } = space.call_traps.stops else { return Ok(()) };
        let code_bytes: u64 = space.modules.iter().filter_map(|it| Some(it.image()?.code_bytes())).sum();
        if saved < SETUP_STOPS + code_bytes / CODE_BYTES_PER_STOP {
            return Ok(());
        }
        space.call_traps.stops = Stops::Always;
        // A filter of the program's own may kill it for the call that maps our page.
        if self.options.detail != Detail::Calls || process::has_own_seccomp_filter(task.tracee.0) {
            return Ok(());
        }
        let Some(sites) = self.sites(task, &space) else { return Ok(()) };
        // A program that has no room for our code, under a limit of its own, keeps its stops.
        if self.set_traps(task, &mut space, sites).is_ok() {
            space.call_traps.stops = Stops::AtTraps;
        }
        Ok(())
    }

    /// The `syscall` instructions that need a trap or a filter and have none. None if some cannot be found, or be changed.
    fn sites(&self, task: &Task, space: &Space) -> Option<Vec<Site>> {
        // A switch of contexts must stop, so that the calls that follow it show how far its stack is used.
        let makes_contexts = |module: &Rc<Module>| module.image().is_some_and(|image| image.refers_to("makecontext"));
        let shows_contexts =
            self.options.sampling && space.modules.iter().filter(|it| it.mapping.traced).any(makes_contexts);
        let mut sites = Vec::new();
        for module in space.modules.iter() {
            let loaded = |address| module.to_runtime(address).0;
            for SystemCall { address, number, movable, may_pass_frame } in code::system_calls(module.image()?)? {
                let may_meet_watch = space.userfault.is_some() && may_pass_frame && number.is_none_or(may_write_first);
                let is_free =
                    |number| number == libc::SYS_rt_sigreturn || self.can_miss(task, number) && !may_meet_watch;
                if number.is_some_and(is_free) || space.call_traps.covers(loaded(address)) {
                    continue;
                }
                let test = match number {
                    None if !may_meet_watch => Some(Test::Number),
                    Some(libc::SYS_rt_sigprocmask) if space.pool.is_some() && !shows_contexts => Some(Test::Mask),
                    _ => None,
                };
                let is_as_in_file = |start| is_unchanged(space, module, start..address + SYSCALL.len() as u64);
                let filter = test.zip(movable.filter(|&start| is_as_in_file(start)).map(loaded));
                is_as_in_file(address).then(|| sites.push(Site { address: loaded(address), filter }))?;
            }
        }
        Some(sites)
    }

    fn set_traps(&mut self, task: &Task, space: &mut Space, sites: Vec<Site>) -> nix::Result<()> {
        let (memory, pc) = (space.memory.clone(), task.tracee.registers()?.rip);
        for test in [Test::Number, Test::Mask] {
            let known = space.call_traps.tables.get(&test).copied();
            let table = known.map_or_else(|| space.reserve_stub(&mut self.patch_context(task), pc, TABLE_BYTES), Ok)?;
            space.call_traps.tables.insert(test, table);
            memory.write(table, &test.table(|number| self.can_miss(task, number)))?;
        }
        for Site { address, filter } in sites {
            let Some((test, start)) = filter else {
                space.call_traps.traps.insert(address);
                memory.write(address, &[INT3])?;
                continue;
            };
            let stub = space.reserve_stub(&mut self.patch_context(task), address, FILTER_BYTES)?;
            let moved = memory.bytes(start, (address - start) as usize);
            let (filter, code) = Filter::new(test, space.call_traps.tables[&test], stub, start..address, &moved);
            memory.write(stub, &code)?;
            let jump = filter.springboard();
            space.call_traps.filters.push(filter);
            // Another thread may come by, and must not meet half a jump.
            for (offset, bytes) in [(0, &[INT3][..]), (1, &jump[1..]), (0, &jump[..1])] {
                memory.write(start + offset, bytes)?;
            }
        }
        Ok(())
    }

    /// Lets a thread go on from a filter, and stops it at its next call.
    pub(super) fn pass_filter(&mut self, task: &mut Task, registers: &RawRegisters) -> Result {
        task.may_pass_filter = true;
        self.go_on(task, registers)
    }

    /// Serves an `int3` at `registers.rip` if it is one of these, and says whether it is.
    pub(super) fn serve_call_trap(
        &mut self,
        task: &mut Task,
        registers: RawRegisters,
        info: SignalInfo,
    ) -> Result<bool> {
        let space = task.space.borrow();
        let (is_trap, next) =
            (space.call_traps.traps.contains(&registers.rip), space.call_traps.leave_filter(registers.rip));
        drop(space);
        if !is_trap && next.is_none() {
            return Ok(false);
        }
        self.repair_trap(task, info)?;
        match next {
            Some(rip) => self.pass_filter(task, &RawRegisters { rip, ..registers })?,
            None => match self.foresee(task, &registers)? {
                Some(rip) => self.go_on(task, &RawRegisters { rip, ..registers })?,
                None => self.enter_call(task, registers)?,
            },
        }
        Ok(true)
    }

    /// Makes the call of the trapped `syscall` at `registers.rip`. The thread enters the kernel from our own page, and is
    /// given back its own pc at the stop there.
    fn enter_call(&mut self, task: &mut Task, registers: RawRegisters) -> Result {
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
        if !task.is_spared()
            || !matches!(PlainCall::of(number), Some(PlainCall::Reads | PlainCall::Receives | PlainCall::Writes))
        {
            return Ok(registers);
        }
        task.entered_at = Instant::now();
        if self.conclude(task, number, registers, true)?.is_none() {
            self.stop_at_calls(task, Stops::Always);
        }
        Ok(task.tracee.registers()?)
    }
}

/// Whether the call may write to a page that the thread has not touched, which fails on a watched stack.
fn may_write_first(number: i64) -> bool {
    outputs::may_write(number) && ![libc::SYS_futex, libc::SYS_rseq].contains(&number)
}

/// Whether these instructions of `module` still run where they are, as its file has them.
fn is_unchanged(space: &Space, module: &Module, code: Range<FileAddr>) -> bool {
    let (start, length) = (module.to_runtime(code.start).0, (code.end - code.start) as usize);
    let in_file = module.image().and_then(|image| image.bytes_at(code.start).get(..length));
    let has_moved = space.patches(start).any(|patch| patch.moved_to(start).is_some());
    !has_moved && in_file == Some(&space.memory.bytes(start, length))
}
