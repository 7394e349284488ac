//! Stops at an `int3` of ours.

use super::{Result, Session, Task};
use crate::{
    binary::register::{RAX, RCX, RDX, RSI},
    process::RawRegisters,
    run::{
        Detail, Probe, Record, Role, Snapshot,
        header::{self, UNREADABLE},
    },
    tracer::{
        buffer::saved,
        patch::{Fire, Patch, Position},
        snapshot::{self, Extent, Words},
    },
    unwind::Memory,
};
use std::ops::Range;

impl Task {
    /// Gives the program its registers back, with rip at its own instruction.
    pub(super) fn restore(&self, registers: &mut RawRegisters, position: &Position) {
        if let Some(buffer) = &self.buffer {
            let RawRegisters { rcx, rax, rdx, rsi, .. } = registers;
            for (register, value) in [(RCX, rcx), (RAX, rax), (RDX, rdx), (RSI, rsi)] {
                if position.saved.contains(&register) {
                    *value = buffer.get(saved(register));
                }
            }
        }
        registers.rsp += if position.pushed { 8 } else { 0 };
        registers.rip = position.original;
    }

    pub(super) fn snapshot(
        &mut self,
        registers: &RawRegisters,
        rebuilt_below: Option<u64>,
        hits: &[(&Probe, &[u64])],
    ) -> Snapshot {
        let floor = self.floor;
        let extent = rebuilt_below.map_or(Extent::Whole, |below| Extent::Step {
            base: self.base,
            floor,
            rebuilt_below: below.max(floor),
        });
        self.note_rsp(registers.rsp);
        snapshot::take(
            self.tracee,
            &self.memory(),
            registers,
            &self.space.borrow().modules,
            &self.bounds,
            &extent,
            hits,
        )
    }

    pub(super) fn note_rsp(&mut self, rsp: u64) {
        if self.bounds.contains(&rsp) {
            self.floor = rsp;
        }
    }
}

impl Session<'_> {
    pub(super) fn fire(&mut self, task: &mut Task, mut registers: RawRegisters, patch: &Patch, fire: Fire) -> Result {
        let (Fire::Hit { then, .. } | Fire::Full(then) | Fire::Enter(then)) = fire;
        task.restore(&mut registers, &then);
        let go_on = RawRegisters { rip: then.resume, ..registers };
        match (fire, &mut task.buffer) {
            // The thread fills its other buffer while this one is read. One that counts depth needs the answer first.
            (Fire::Full(_), Some(buffer)) if self.options.detail == Detail::Calls => {
                buffer.swap();
                let resumed = task
                    .tracee
                    .set_registers(&RawRegisters { gs_base: buffer.gs_base(), ..go_on })
                    .and_then(|()| self.release(task.tracee, 0));
                buffer.drain_swapped(|words| self.sink.hits(task.number, words));
                return self.steer(task).and(Ok(resumed?));
            }
            (Fire::Full(_), _) => self.drain(task),
            (Fire::Enter(_), _) => {
                self.summary.traps += 1;
                self.drain(task);
            }
            (Fire::Hit { probes, .. }, _) => {
                self.summary.traps += 1;
                self.drain(task);
                self.hit(task, &registers, patch, probes)?;
            }
        }
        task.tracee.set_registers(&go_on)?;
        self.resume(task, 0)
    }

    /// Does what jump probes would have done, and takes a snapshot if one is due.
    fn hit(&mut self, task: &mut Task, registers: &RawRegisters, patch: &Patch, probes: Range<usize>) -> Result {
        let demand = self.sink.demand(task.number);
        let thread = task.number;
        // A call can make the sink want steps, and then it wants the one at this very instruction too.
        let first_step = || probes.clone().find(|&index| patch.probes[index].role.is_step());
        if let Some(split) = demand.no_steps.then(first_step).flatten().filter(|&split| split > probes.start) {
            self.hit(task, registers, patch, probes.start..split)?;
            return self.hit(task, registers, patch, split..probes.end);
        }
        let numbered = probes.map(|index| (patch.first_probe + index as u32, &patch.probes[index]));
        let probes = numbered.filter(|(_, probe)| !(demand.no_steps && probe.role.is_step()));

        let memory = task.memory();
        let (reader, mut words) = (Words::new(task.tracee, &memory, registers), std::mem::take(&mut self.words));
        words.clear();
        for (number, probe) in probes.clone() {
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

        let pushes =
            probes.clone().any(|(_, probe)| matches!(probe.role, Role::Entry { .. } | Role::LibraryCall { .. }));
        let has_memory = self.options.detail >= Detail::Frames && !words.is_empty();
        let mut rest = &words[..];
        let hits = || {
            probes
                .filter_map(|(_, probe)| Some((probe, &rest.split_off(..2 + probe.sources.len())?[2..])))
                .collect::<Vec<_>>()
        };
        let hits = has_memory.then(hits).unwrap_or_default();
        if has_memory && (demand.calm <= pushes.into() || demand.countdown == Some(0)) {
            let snapshot = task.snapshot(registers, Some(demand.rebuilt_below), &hits);
            self.sink.record(Record::Snapshot { thread, snapshot });
        }
        self.sink.hits(thread, &words);
        if has_memory {
            self.reread_if_asked(task, registers, &hits);
        }
        self.words = words;
        Ok(())
    }

    pub(super) fn reread_if_asked(&mut self, task: &mut Task, registers: &RawRegisters, hits: &[(&Probe, &[u64])]) {
        if self.sink.demand(task.number).whole {
            let snapshot = task.snapshot(registers, None, hits);
            self.sink.record(Record::Reread { thread: task.number, snapshot });
        }
    }

    /// A jump into untraced code ends at the return address under `rsp`, so that needs a probe.
    fn watch_return(&mut self, task: &Task, rsp: u64, patch: &Patch) -> Result {
        let memory = task.memory();
        let Some(address) = memory.word(rsp) else { return Ok(()) };
        if let Some(probe) = task.space.borrow_mut().probe_return(&mut self.workshop(task), address)? {
            self.sink.record(Record::Probes { process: task.process.borrow().number, probes: vec![probe] });
        }
        if task.buffer.is_some() {
            memory.write(patch.table + 8 * (address & 0xffff), &address.wrapping_neg().to_le_bytes())?;
        }
        Ok(())
    }
}
