//! Stops at an `int3` of ours.

use super::{Result, Session, Task};
use crate::{
    binary::register::{RAX, RCX},
    process::RawRegisters,
    run::{
        Record, Role,
        header::{self, UNREADABLE},
    },
    tracer::{
        buffer::saved,
        patch::{Patch, Position, TrapAction},
        snapshot::{self, Words},
        x86,
    },
    unwind::Memory,
};
use std::ops::Range;

impl Task {
    /// Gives the program its registers back, with rip at its own instruction.
    pub(super) fn restore(&self, registers: &mut RawRegisters, position: &Position) {
        if let Some(buffer) = &self.buffer {
            let RawRegisters { rcx, rax, .. } = registers;
            for (register, value) in [(RCX, rcx), (RAX, rax)] {
                if position.saved.contains(&register) {
                    *value = buffer.get(saved(register));
                }
            }
        }
        registers.rsp += if position.pushed { 8 } else { 0 };
        registers.rip = position.original;
    }
}

impl Session<'_> {
    pub(super) fn fire(
        &mut self,
        task: &mut Task,
        mut registers: RawRegisters,
        patch: &Patch,
        fire: TrapAction,
    ) -> Result {
        let (TrapAction::Hit { then, .. } | TrapAction::Full(then) | TrapAction::Enter(then)) = fire;
        task.restore(&mut registers, &then);
        let go_on = RawRegisters { rip: then.resume, ..registers };
        if let TrapAction::Full(_) = fire {
            return self.swap_buffers(task, go_on);
        }
        self.summary.traps += 1;
        self.drain(task);
        if let TrapAction::Hit { probes, .. } = fire {
            self.hit(task, &registers, patch, probes)?;
        }
        self.go_on(task, &go_on)
    }

    /// Reports a thread's registers, and its stack unless the log has that.
    pub(super) fn report_snapshot(&mut self, task: &Task, registers: &RawRegisters) {
        let (thread, memory) = (task.number, task.memory());
        let mut snapshot = snapshot::of_registers(task.tracee, &memory, registers);
        for register in &mut snapshot.xmm {
            let mut bytes = register.to_le_bytes();
            task.secrets().mask_bytes(&mut bytes);
            *register = u128::from_le_bytes(bytes);
        }
        if task.is_logged() {
            return self.sink.record(Record::Registers { thread, snapshot });
        }
        snapshot::add_stack(&mut snapshot, &memory, &task.space.borrow().modules, &task.bounds);
        self.sink.record(Record::Snapshot { thread, snapshot });
    }

    /// Does what jump probes would have done.
    fn hit(&mut self, task: &mut Task, registers: &RawRegisters, patch: &Patch, probes: Range<usize>) -> Result {
        let memory = task.memory();
        let (reader, mut words) = (Words::new(task.tracee, &memory, registers), std::mem::take(&mut self.words));
        words.clear();
        for (number, probe) in probes.map(|index| (patch.first_probe + index as u32, &patch.probes[index])) {
            let start = words.len();
            words.extend([header::of(number, probe.sources.len()), registers.rsp]);
            for &source in &probe.sources {
                let word = reader.get(source);
                words[start] |= if word.is_none() { UNREADABLE } else { 0 };
                words.push(word.unwrap_or(0));
            }
            if probe.role == Role::Tail {
                self.watch_return(task, registers.rsp, patch)?;
            }
        }
        // A thread that is killed while it is being read gives no words at all.
        if words.first().is_some_and(|header| header & UNREADABLE != 0) {
            task.tracee.registers()?;
        }
        self.sink.hits(task.number, &words);
        self.words = words;
        Ok(())
    }

    /// A jump into untraced code ends at the return address under `rsp`, so that needs a probe.
    fn watch_return(&mut self, task: &Task, rsp: u64, patch: &Patch) -> Result {
        let memory = task.memory();
        let Some(address) = memory.word(rsp) else { return Ok(()) };
        if let Some(probe) = task.space.borrow_mut().probe_return(&mut self.patch_context(task), address)? {
            self.sink.record(Record::Probes { process: task.process.borrow().number, probes: vec![probe] });
        }
        if task.buffer.is_some() {
            let (offset, entry) = x86::return_table_entry(address);
            memory.write(patch.table + offset, &entry)?;
        }
        Ok(())
    }
}
