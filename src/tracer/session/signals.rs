//! Signals: tells our traps from the program's, and hides the probes from its handlers.

use super::{Result, Session, Task};
use crate::{
    binary::RuntimeAddr,
    process::{RawRegisters, SignalInfo},
    run::{Handler, Record, Signal},
    tracer::{log::Phase, x86::INT3},
    unwind::Memory,
};
use nix::libc::{self, SIGTRAP};
use std::time::Instant;

pub(super) const DEFAULT_ACTION: [u64; 4] = [0; 4];
pub(super) const IGNORE_ACTION: [u64; 4] = [libc::SIG_IGN as u64, 0, 0, 0];
const TRAP_BIT: u64 = 1 << (SIGTRAP - 1);

impl Task {
    pub(super) fn note_mask(&mut self) -> Result {
        self.trap_blocked = self.tracee.blocked()? & TRAP_BIT != 0;
        Ok(())
    }

    /// Whether it has just run an `int3`. The kernel reports an interrupt or a group stop before the SIGTRAP.
    pub(super) fn has_undelivered_trap(&self, registers: &RawRegisters) -> bool {
        self.memory().bytes(registers.rip.wrapping_sub(1), 1) == [INT3] && self.tracee.will_receive(SIGTRAP)
    }

    pub(super) fn ignores_trap(&self) -> bool {
        self.process.borrow().trap_action[0] == IGNORE_ACTION[0]
    }

    fn handles_trap(&self) -> bool {
        self.process.borrow().trap_action[0] > IGNORE_ACTION[0]
    }

    /// Takes an interrupted thread out of any probe. Its rip becomes the program's; gives where it must go on.
    pub(super) fn settle(&self, registers: &mut RawRegisters, faulted: bool) -> u64 {
        let space = self.space.borrow();
        let traps = &space.call_traps;
        let pc =
            traps.leave_filter(registers.rip).or_else(|| traps.leave_detour(registers.rip)).unwrap_or(registers.rip);
        registers.rip = pc;
        let Some(position) = space.patches(pc).find_map(|patch| patch.position(pc)) else { return pc };
        self.restore(registers, &position);
        // The return has been reported, so the handler must not find the frame still there.
        match self.memory().word(registers.rsp).filter(|to| position.returning && !faulted && to >> 47 == 0) {
            Some(to) => {
                (registers.rip, registers.rsp) = (to, registers.rsp + 8);
                to
            }
            None => position.resume,
        }
    }

    /// Sends a thread that is coming back from a handler to where its next instruction really is. Gives its rsp.
    pub(super) fn leave_handler(&mut self) -> Result<u64> {
        let registers = self.tracee.registers()?;
        let (pc, space) = (registers.rip, self.space.borrow());
        let resume_point = self
            .resume_points
            .iter()
            .rposition(|(shown, _)| *shown == (pc, registers.rsp))
            .map(|last| self.resume_points.remove(last).1);
        // A handler that sends the thread elsewhere may keep the pc that it was shown, and jump or return there later.
        if let (None, Some(&((shown, _), _))) = (resume_point, self.resume_points.last()) {
            for address in space.patches(shown).flat_map(|patch| patch.uncover(shown)) {
                self.memory().write(address, &[INT3])?;
            }
        }
        // A handler may have moved the pc on, say past an instruction that faulted.
        let moved = || space.patches(pc).filter(|patch| patch.is_overwritten(pc)).find_map(|patch| patch.moved_to(pc));
        if let Some(rip) = resume_point.or_else(moved) {
            self.tracee.set_registers(&RawRegisters { rip, ..registers })?;
        }
        Ok(registers.rsp)
    }
}

impl Session<'_> {
    pub(super) fn signal(&mut self, task: &mut Task, number: i32) -> Result {
        if let Some(signal) = task.entering.take() {
            if number == SIGTRAP {
                return self.handler_entered(task, signal);
            }
            // The kernel had no room for the handler's frame, and raises SIGSEGV instead.
            self.sink.record(Record::Signal { thread: task.number, signal });
            task.leave_handler()?;
        }
        if number == libc::SIGSTOP && self.sample(task)? {
            return Ok(());
        }
        let (registers, info) = (task.tracee.registers()?, task.tracee.signal_info()?);
        if number == SIGTRAP && task.space.borrow().call_traps.has_noted_early(registers.rip) {
            task.note_mask()?;
        }
        let refused = info.address.and_then(|_| task.space.borrow().call_traps.after_fault(registers.rip));
        if let Some(rip) = refused {
            return self.pass_filter(task, &RawRegisters { rip, ..registers });
        }
        if number == SIGTRAP && std::mem::take(&mut task.has_stale_trap) {
            self.repair_trap(task, info)?;
            return self.let_run(task, 0);
        }
        // A real SIGTRAP that was already pending swallows ours. It gets through a mask only because of ours.
        let is_int3 = number == SIGTRAP && (info.code == libc::SI_KERNEL || task.trap_blocked);
        let at = registers.rip.wrapping_sub(u64::from(number == SIGTRAP));
        if is_int3 && self.serve_call_trap(task, RawRegisters { rip: at, ..registers }, info)? {
            return Ok(());
        }
        let begins_log = is_int3 && task.space.borrow().log.as_ref().is_some_and(|log| log.begins_at(at));
        let probe_faulted =
            info.address.is_some() && task.phase(at).is_some_and(|phase| !matches!(phase, Phase::At(_)));
        if begins_log || probe_faulted || is_int3 && task.phase(at).is_some() {
            if is_int3 {
                self.repair_trap(task, info)?;
            }
            let registers = RawRegisters { rip: at, ..registers };
            if !begins_log {
                return self.serve_cache(task, registers, probe_faulted);
            }
            self.begin_log(task)?;
            task.tracee.set_registers(&registers)?;
            return self.resume(task, 0);
        }
        let ours = task.space.borrow().patches(at).find_map(|patch| {
            let mid_instruction =
                number == SIGTRAP && patch.is_overwritten(registers.rip) && patch.moved_to(registers.rip).is_none();
            let probe_faulted = info.address.is_some() && patch.is_in_probe(at);
            (is_int3 || mid_instruction || probe_faulted).then(|| Some((patch.clone(), patch.fire(at)?)))?
        });
        let Some((patch, fire)) = ours else { return self.deliver(task, number, info, registers) };
        if number == SIGTRAP {
            self.repair_trap(task, info)?;
        }
        self.fire(task, registers, &patch, fire)
    }

    /// An `int3` under a mask that blocks SIGTRAP makes the kernel unblock it and drop its handler.
    pub(super) fn repair_trap(&mut self, task: &Task, info: SignalInfo) -> Result {
        if task.trap_blocked {
            task.tracee.set_blocked(task.tracee.blocked()? | TRAP_BIT)?;
            self.restore_trap_handler(task)?;
        }
        if info.code != libc::SI_KERNEL {
            task.tracee.raise(SIGTRAP)?;
        }
        Ok(())
    }

    /// The tracer itself drops an ignored SIGTRAP, because setting `SIG_IGN` would discard other threads' pending traps.
    fn restore_trap_handler(&mut self, task: &Task) -> Result {
        if task.handles_trap() {
            task.space.borrow().set_trap_action(&mut self.patch_context(task), &task.process.borrow().trap_action)?;
        }
        Ok(())
    }

    fn deliver(&mut self, task: &mut Task, number: i32, info: SignalInfo, mut registers: RawRegisters) -> Result {
        if info.may_be_shared {
            task.process.borrow_mut().disturbed_at = Instant::now();
        }
        let has_handler = task.tracee.catches(number);
        let is_forwarded = has_handler && self.forward(task, number, info)?;
        let (caught, info) = (has_handler && !is_forwarded, task.restore_sender(number, info)?);
        if caught {
            registers =
                task.retry.take().map(|retry| retry.interrupted).or(task.restarting.take()).unwrap_or(registers);
        } else {
            registers = self.retry_missed_call(task, registers)?;
        }
        task.may_pass_filter = true;
        let (tracee, thread, interrupted_at) = (task.tracee, task.number, registers.rip);
        self.leave_cache(task, &mut registers, info.address.is_some());
        let resume = task.settle(&mut registers, info.address.is_some());
        self.drain(task);
        let names_pc = info.address == Some(interrupted_at);
        let address = if names_pc { Some(registers.rip) } else { info.address };
        let signal = Signal {
            number,
            code: info.code,
            address,
            pc: RuntimeAddr(registers.rip),
            rsp: registers.rsp,
            handler: None,
        };

        if signal.is_crash() {
            self.release_crashed_stack(task, registers.rsp);
        } else if caught {
            self.clear_stack_for_handler(task, registers.rsp);
        }
        if signal.is_crash() || caught && task.is_logged() {
            self.report_snapshot(task, &registers);
        }
        if !caught {
            tracee.set_registers(&RawRegisters { rip: resume, ..registers })?;
            task.crashed = signal.is_crash();
            if task.crashed {
                self.sink.record(Record::Signal { thread, signal });
            }
            let sent_trap = number == SIGTRAP && info.code <= 0;
            if number == SIGTRAP && task.handles_trap() && !task.trap_blocked {
                // Another thread's trap has just dropped the handler.
                self.restore_trap_handler(task)?;
                tracee.raise(SIGTRAP)?;
                return self.resume(task, 0);
            }
            if info.address.is_some() {
                // It dies of its fault, and a core file should show where.
                return self.let_run(task, number);
            }
            return self.resume(task, if is_forwarded || sent_trap && task.ignores_trap() { 0 } else { number });
        }

        let shown = (registers.rip, registers.rsp);
        task.resume_points.retain(|(other, _)| *other != shown);
        task.resume_points.extend((resume != registers.rip).then_some((shown, resume)));
        tracee.set_registers(&registers)?;
        if names_pc {
            tracee.set_fault_address(registers.rip)?;
        }
        task.entering = Some(signal);
        Ok(tracee.enter_handler(number)?)
    }

    fn handler_entered(&mut self, task: &mut Task, signal: Signal) -> Result {
        let registers = task.tracee.registers()?;
        task.note_mask()?;
        task.handlers += 1;
        let mut process = task.process.borrow_mut();
        if signal.number == SIGTRAP && process.trap_action[1] & libc::SA_RESETHAND as u32 as u64 != 0 {
            process.trap_action = DEFAULT_ACTION;
        }
        drop(process);
        self.copy_below_handler(task, registers.rsp);
        let handler = Some(Handler { pc: RuntimeAddr(registers.rip), rsp: registers.rsp });
        self.sink.record(Record::Signal { thread: task.number, signal: Signal { handler, ..signal } });
        if task.is_logged() {
            self.report_signal_frame(task, registers.rsp, signal.rsp);
        }
        self.resume(task, 0)
    }
}
