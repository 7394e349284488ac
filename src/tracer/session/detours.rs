//! Lets a trapped system call make one stop instead of three.
//!
//! The tracer does at the trap what it would at the call's entry, and the thread goes on in a [`Detour`]. A result that
//! may tell of a stack is collected at the next stop of any thread, which is before any hit on that stack is read.

use super::{Result, Session, Task, syscalls::arguments_in};
use crate::{
    process::{
        RawRegisters, Tracee,
        calls::{self, PlainCall},
    },
    tracer::{buffer::Buffer, call_traps::Detour, space::STUB_BYTES},
};
use nix::libc;

impl Session<'_> {
    /// Serves the trap at `registers.rip` if its call needs no other stop. Gives the detour to go on in.
    pub(super) fn foresee(&mut self, task: &mut Task, registers: &RawRegisters) -> Result<Option<u64>> {
        let (number, arguments @ [start, length, third, ..]) = (registers.rax as i64, arguments_in(registers));
        let is_foreseen = match number {
            _ if !task.is_spared() || task.buffer.is_none() || task.space.borrow().limit_changed => false,
            libc::SYS_mmap => third as i32 & libc::PROT_EXEC == 0,
            libc::SYS_munmap => !task.space.borrow().overlaps_module(&(start..start.saturating_add(length))),
            _ => calls::FORESEEABLE.contains(&number) || PlainCall::of(number) == Some(PlainCall::Brief),
        };
        // A program may have no room for more of our code, under a limit of its own.
        let Some(Ok(detour)) = is_foreseen.then(|| self.detour(task, registers.rip)) else { return Ok(None) };
        self.note_call(task, (number, arguments), registers.rsp);
        self.syscall_entry(task, number, arguments)?;
        task.syscall = None;
        if calls::shapes_stack(number, arguments) {
            task.buffer.iter().for_each(Buffer::await_result);
            self.awaited.push((task.tracee, number, arguments));
        }
        Ok(Some(detour))
    }

    /// Where the detour of the trap at this address starts.
    fn detour(&mut self, task: &Task, trap: u64) -> nix::Result<u64> {
        let mut space = task.space.borrow_mut();
        if let Some(known) = space.call_traps.detours.iter().find(|detour| detour.trap == trap) {
            return Ok(known.stub.start);
        }
        let stub = space.reserve_stub(&mut self.patch_context(task), trap, STUB_BYTES)?;
        let detour = Detour { trap, stub: stub..stub + STUB_BYTES };
        space.memory.write(stub, &detour.code())?;
        space.call_traps.detours.push(detour);
        Ok(stub)
    }

    /// Reports the awaited calls that have returned, now that a thread has `stopped`.
    pub(super) fn collect_results(&mut self, stopped: Tracee) {
        for call @ (tracee, number, arguments) in std::mem::take(&mut self.awaited) {
            let Some(mut task) = self.tasks.remove(&tracee) else { continue };
            let progress = match task.buffer.as_ref().and_then(Buffer::result) {
                Some(result) => Progress::Returned(result),
                None if tracee == stopped => task.progress_in_detour(),
                None => Progress::Coming,
            };
            match progress {
                Progress::Coming => self.awaited.push(call),
                Progress::Returned(result) if result as i64 >= 0 => {
                    self.report_stack_areas(&mut task, number, arguments, result)
                }
                Progress::Returned(_) | Progress::Abandoned => {}
            }
            self.tasks.insert(tracee, task);
        }
    }
}

/// How far a call in a detour has come.
enum Progress {
    Coming,
    Returned(u64),
    /// A signal has sent the thread back to the trap.
    Abandoned,
}

impl Task {
    /// That of a stopped thread whose detour has noted no result.
    fn progress_in_detour(&self) -> Progress {
        let Ok(RawRegisters { rip, rax, .. }) = self.tracee.registers() else { return Progress::Abandoned };
        let traps = &self.space.borrow().call_traps;
        match traps.leave_detour(rip) {
            None => Progress::Abandoned,
            Some(next) if traps.traps.contains(&next) => Progress::Coming,
            Some(_) => Progress::Returned(rax),
        }
    }
}
