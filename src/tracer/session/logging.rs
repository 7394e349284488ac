//! Threads in the code cache: how they enter it, stop in it and leave it, and how the log begins and ends.

use super::{Result, Session, Task};
use crate::{
    binary::register::Register,
    code::writes,
    process::{self, RawRegisters, Tracee, restart},
    run::{Cutoff, Op, Operand, Record, Role, header},
    tracer::{
        Summary,
        log::{Exit, Log, Numbering, Phase, Point, Position, Run, Skip, Step, operand_of},
        snapshot::{Words, address_of},
    },
    unwind::Memory,
};
use iced_x86::{InstructionInfoFactory, Mnemonic, UsedMemory};
use std::{cell::RefMut, ops::Range};

/// Each of these costs a stop, so a program that runs more of them is compiling code as it goes.
const MAX_VOLATILE_RUNS: u32 = 50_000;
/// The most that an instruction of no fixed size writes: `xsave`, with every register.
const MAX_INSTRUCTION_BYTES: u64 = 16 << 10;

/// What a thread that has left the cache does next.
enum Next {
    Point(Point),
    /// It has made an indirect branch, from traced code or else from elsewhere.
    Target(Point, bool),
    /// It runs the program's own instruction at this address, which enters the kernel or faults.
    Native(u64),
}

impl Task {
    /// Whether the log of its address space is being written.
    pub(super) fn is_logged(&self) -> bool {
        self.space.borrow().log.as_ref().is_some_and(Log::has_begun)
    }

    fn log(&self) -> Option<RefMut<'_, Log>> {
        RefMut::filter_map(self.space.borrow_mut(), |space| space.log.as_mut()).ok()
    }

    /// How far it has got in its run, if `pc` is in the cache.
    pub(super) fn phase(&self, pc: u64) -> Option<Phase> {
        self.log()?.cache.phase(pc)
    }

    /// Gives it the program's address for `next`, and remembers how it must begin there.
    fn wait_at(&mut self, registers: &mut RawRegisters, next: &Next) {
        let Point { address, skip, .. } = match *next {
            Next::Point(point) | Next::Target(point, _) => point,
            Next::Native(address) => Point { skip: Skip::Probes, ..Point::at(address) },
        };
        registers.rip = address;
        self.skips.retain(|(place, _)| *place != (address, registers.rsp));
        self.skips.extend((skip != Skip::Nothing).then_some(((address, registers.rsp), skip)));
    }

    fn take_skip(&mut self, registers: &RawRegisters) -> Skip {
        let known = self.skips.iter().rposition(|(place, _)| *place == (registers.rip, registers.rsp));
        known.map_or(Skip::Nothing, |index| self.skips.remove(index).1)
    }

    /// The words of `step` from the nth on, up to the `end`th.
    fn capture(&self, registers: &RawRegisters, step: &Step, words: Range<usize>) -> Vec<Option<u64>> {
        let memory = self.memory();
        let reader = Words::new(self.tracee, &memory, registers);
        step.words[words].iter().map(|&word| reader.logged(word)).collect()
    }

    /// Where the run at `position` leads.
    fn next_after(&self, Position { run, target, .. }: &Position, registers: &mut RawRegisters) -> Next {
        match (run.exit, run.steps.last()) {
            (Exit::Jump(point), _) => Next::Point(point),
            (Exit::Branch { condition, taken, otherwise }, _) => {
                Next::Point(if condition.holds(registers) { taken } else { otherwise })
            }
            (Exit::Native(address), _) => Next::Native(address),
            // A branch to no address at all faults before it has changed anything.
            (Exit::Indirect, Some(last)) if (*target as i64) << 16 >> 16 != *target as i64 => {
                registers.rsp = registers.rsp.wrapping_add_signed((-last.instruction.stack_pointer_increment()).into());
                Next::Native(last.point.address)
            }
            (Exit::Indirect, _) => {
                let from_own = run.ends_in_own_code();
                Next::Target(self.log().map_or(Point::at(*target), |log| log.point(*target, from_own)), from_own)
            }
            (Exit::Unsupported(address), _) => Next::Point(Point::at(address)),
        }
    }
}

/// The memory that an opaque step may write.
fn reach_of(step: &Step, tracee: Tracee, registers: &RawRegisters) -> Vec<Range<u64>> {
    let (instruction, values) = (&step.instruction, process::registers_of(registers));
    let names_bit = matches!(instruction.mnemonic(), Mnemonic::Bts | Mnemonic::Btr | Mnemonic::Btc);
    let bit = Register::from_operand(instruction.op1_register()).filter(|_| names_bit);
    let unused_bits = 64 - 8 * instruction.op1_register().size().clamp(1, 8) as u32;
    let beyond =
        bit.and_then(|bit| values.get(bit)).map_or(0, |number| (number as i64) << unused_bits >> unused_bits >> 3);
    let mut factory = InstructionInfoFactory::new();
    let written = factory.info(instruction).used_memory().iter().filter(|memory| writes(memory.access()));
    let mut ranges = Vec::new();
    for memory in written {
        let bytes = Some(memory.memory_size().size() as u64).filter(|&bytes| bytes > 0);
        let (operand, offsets) = match memory.vsib_size() {
            0 => (operand_of(memory), vec![beyond]),
            _ => (Operand { index: None, ..operand_of(memory) }, scatter_offsets(memory, tracee)),
        };
        let starts = offsets.into_iter().filter_map(|offset| address_of(&operand.plus(offset), registers));
        ranges.extend(starts.map(|start| start..start.saturating_add(bytes.unwrap_or(MAX_INSTRUCTION_BYTES))));
    }
    ranges
}

/// What each element of a scatter's index register adds to its address.
fn scatter_offsets(memory: &UsedMemory, tracee: Tracee) -> Vec<i64> {
    let vector = tracee.vector_register(memory.index().number()).unwrap_or_default();
    let words = vector.into_iter().take(memory.index().size() / 8);
    let indices: Vec<i64> = match memory.vsib_size() {
        4 => words.flat_map(|word| [word as i32, (word >> 32) as i32]).map(i64::from).collect(),
        _ => words.map(|word| word as i64).collect(),
    };
    indices.into_iter().map(|index| index.wrapping_mul(memory.scale().into())).collect()
}

impl Session<'_> {
    /// Does `work`, which may make probes, and reports those.
    pub(super) fn with_log<T: Default>(
        &mut self,
        task: &Task,
        work: impl FnOnce(&mut Log, &mut Numbering<'_>) -> nix::Result<T>,
    ) -> Result<T> {
        let mut numbering = Numbering { next: &mut self.next_probe, new: Vec::new() };
        let result = task.log().map_or(Ok(T::default()), |mut log| work(&mut log, &mut numbering));
        let probes = numbering.new;
        if !probes.is_empty() {
            let steps =
                |role: &Role| if let Role::Run(ops) = role { ops.iter().filter(|op| op.is_step()).count() } else { 0 };
            self.steps_of_probe.resize(self.next_probe as usize - probes.len(), 0);
            self.steps_of_probe.extend(probes.iter().map(|probe| steps(&probe.role) as u8));
            self.sink.record(Record::Probes { process: task.process.borrow().number, probes });
        }
        Ok(result?)
    }

    /// Counts the steps of some entries of the log.
    pub(super) fn count_steps(&mut self, mut words: &[u64]) {
        while let Some(&first) = words.first().filter(|_| !self.steps_of_probe.is_empty()) {
            self.steps += self.steps_of_probe.get(header::probe(first) as usize).map_or(0, |&steps| u64::from(steps));
            words = words.get(2 + header::sources(first)..).unwrap_or_default();
        }
    }

    /// Begins the log, unless it has begun or there is to be none. The process has only this thread so far.
    pub(super) fn begin_log(&mut self, task: &Task) -> Result {
        let memory = task.memory();
        if task.log().filter(|log| !log.has_begun()).map(|mut log| log.begin(&memory)).transpose()?.is_some() {
            self.sink.record(Record::LogBegins { thread: task.number });
            // The memory that a program starts with is none of its doing, and takes none of its steps.
            let steps = self.steps;
            self.report_first_memory(task);
            self.steps = steps;
        }
        Ok(())
    }

    /// Why the log must end now, if it must.
    fn cutoff(&self, task: &Task, registers: &RawRegisters, pc: u64) -> Option<Cutoff> {
        /// With this flag each instruction traps, and so a thread would never get through a probe.
        const TRAP_FLAG: u64 = 1 << 8;
        let unseen = task.log()?.has_unseen_writes.then_some(Cutoff::UnseenWrites);
        let stepped = (registers.eflags & TRAP_FLAG != 0).then_some(Cutoff::Instruction(pc));
        let is_generating = task.log()?.volatile_runs > MAX_VOLATILE_RUNS || self.next_probe > header::MAX_PROBES / 2;
        let limit = (self.steps >= self.options.max_steps).then_some(Cutoff::Limit(self.options.max_steps));
        limit.or(unseen).or(stepped).or(is_generating.then_some(Cutoff::GeneratedCode))
    }

    /// Goes on by calls alone. No thread of the process is running, and none is in the cache.
    fn end_log(&mut self, task: &mut Task, cutoff: Cutoff) -> Result {
        self.drain(task);
        self.sink.record(Record::LogEnds { thread: task.number, cutoff });
        let (shared, process) = (task.space.clone(), task.process.borrow().number);
        let mut space = shared.borrow_mut();
        let watched = space.end_log();
        // Each function has been counted once already.
        let summary = self.summary;
        for module in space.traced_modules(self.options) {
            self.install(task, &mut space, &module)?;
        }
        for address in watched {
            let probes = space.probe_return(&mut self.patch_context(task), address)?.into_iter().collect();
            self.sink.record(Record::Probes { process, probes });
        }
        self.summary = Summary { cutoff: summary.cutoff.or(Some(cutoff)), ..summary };
        Ok(())
    }

    /// Reports operations that no entry of the log has.
    fn report_fragment(&mut self, task: &mut Task, mut ops: Vec<Op>, words: &[Option<u64>]) {
        if ops.is_empty() {
            return;
        }
        let mut rest = words;
        for op in &mut ops {
            let own_words = rest.split_off(..op.words()).unwrap_or_default();
            if let Op::Hit { unreadable, .. } = op {
                *unreadable = own_words.contains(&None);
            }
        }
        self.steps += ops.iter().filter(|op| op.is_step()).count() as u64;
        self.drain(task);
        let words = words[..words.len() - rest.len()].iter().map(|word| word.unwrap_or(0));
        let words = task.secrets().mask_words(&words.collect::<Vec<_>>()).into_owned();
        self.sink.record(Record::Fragment { thread: task.number, ops, words });
    }

    /// Takes a thread out of the cache, between two of the program's instructions, and logs what it has done so far.
    /// An instruction that has `faulted` is logged as begun.
    fn leave(&mut self, task: &mut Task, registers: &mut RawRegisters, faulted: bool) -> Option<Next> {
        let memory = task.memory();
        let position = task.log()?.cache.position(registers, &memory)?;
        let (early, run) = (std::mem::take(&mut task.early_words), &position.run);
        let (Phase::Before(index) | Phase::At(index) | Phase::After(index)) = position.phase else {
            return Some(task.next_after(&position, registers));
        };
        let (done, [step, later @ ..]) = run.steps.split_at(usize::from(index).min(run.steps.len())) else {
            return Some(task.next_after(&position, registers));
        };
        let first = done.iter().map(|step| step.words.len()).sum::<usize>();
        let mut words = match task.buffer.as_ref().filter(|_| run.has_entry()) {
            Some(buffer) => buffer.uncommitted(first + step.early).into_iter().map(Some).collect(),
            None => early,
        };
        let is_at = position.phase == Phase::At(index);
        let is_halfway =
            is_at && step.string_start().is_some_and(|at| words.get(first + at) != Some(&Some(registers.rdi)));
        let has_run = position.phase == Phase::After(index);
        let begun = match () {
            () if has_run || is_halfway => step.ops.len(),
            () if is_at && faulted => step.announced,
            () => 0,
        };
        if has_run || is_halfway {
            words.extend(task.capture(registers, step, step.early..step.words.len()));
        }
        let ops = done.iter().flat_map(|step| &step.ops).chain(&step.ops[..begun]).copied().collect();
        self.report_fragment(task, ops, &words);
        // A scatter that is interrupted may have done some of its writes.
        if step.opaque {
            self.drain(task);
            self.report_differences(task);
        }
        Some(match later.first() {
            Some(following) if has_run => Next::Point(following.point),
            None if has_run => task.next_after(&position, registers),
            _ if begun > 0 => Next::Point(Point { skip: Skip::Probes, ..step.point }),
            // Only a probe can fault before the instruction has begun.
            _ => Next::Point(Point { trapped: step.point.trapped || faulted, ..step.point }),
        })
    }

    /// Puts an interrupted thread at an instruction of the program's own, if it is in the cache.
    pub(super) fn leave_cache(&mut self, task: &mut Task, registers: &mut RawRegisters, faulted: bool) -> bool {
        self.leave(task, registers, faulted).map(|next| task.wait_at(registers, &next)).is_some()
    }

    /// The same for a thread that is to stay stopped while others run.
    pub(super) fn park(&mut self, task: &mut Task) -> Result {
        let mut registers = task.tracee.registers()?;
        let has_trapped = task.has_undelivered_trap(&registers);
        if self.leave_cache(task, &mut registers, false) {
            task.has_stale_trap |= has_trapped;
            self.drain(task);
            task.tracee.set_registers(&registers)?;
        }
        Ok(())
    }

    /// Serves a trap of the cache's, or a fault of a probe there, at `registers.rip`.
    pub(super) fn serve_cache(&mut self, task: &mut Task, mut registers: RawRegisters, faulted: bool) -> Result {
        let is_full = task.phase(registers.rip) == Some(Phase::Checking);
        let next = self.leave(task, &mut registers, faulted).ok_or(nix::Error::ESRCH)?;
        if is_full && self.turns.is_contended() {
            task.wait_at(&mut registers, &next);
            task.tracee.set_registers(&registers)?;
            self.drain(task);
            self.turns.pass(task.tracee, &mut self.waiter);
            return Ok(());
        }
        self.send(task, &mut registers, next, true)?;
        if is_full { self.swap_buffers(task, registers) } else { self.go_on(task, &registers) }
    }

    /// Sends a thread that is about to run the program's own code to where that runs now.
    /// Unless it `may_end` the log, it injects nothing.
    pub(super) fn redirect(&mut self, task: &mut Task, may_end: bool) -> Result {
        if !task.space.borrow().has_been_logged() {
            return Ok(());
        }
        let mut registers = task.tracee.registers()?;
        let pc = registers.rip;
        if restart::is_pending(&registers) || task.log().is_some_and(|log| log.cache.holds(pc)) {
            return Ok(());
        }
        let point =
            Point { skip: task.take_skip(&registers), ..task.log().map_or(Point::at(pc), |log| log.point(pc, false)) };
        self.send(task, &mut registers, Next::Point(point), may_end)?;
        if registers.rip != pc {
            task.tracee.set_registers(&registers)?;
        }
        Ok(())
    }

    /// Sets `registers.rip` to where `next` runs.
    fn send(&mut self, task: &mut Task, registers: &mut RawRegisters, next: Next, may_end: bool) -> Result {
        let (point, branch) = match next {
            Next::Point(point) => (point, None),
            Next::Target(point, from_own) => (point, Some(from_own)),
            Next::Native(address) => {
                registers.rip = address;
                return Ok(());
            }
        };
        let (memory, mut cutoff) = (task.memory(), self.cutoff(task, registers, point.address).filter(|_| may_end));
        let run = self.with_log(task, |log, numbering| {
            let run = if cutoff.is_none() { log.translate(&memory, point, numbering)? } else { None };
            branch.into_iter().for_each(|from_own| log.cache.publish(from_own, point));
            let leaves = run.as_ref().and_then(|run| run.steps.first()).is_some_and(|first| first.is_tail);
            if let Some(return_address) = leaves.then(|| memory.word(registers.rsp)).flatten() {
                log.watch_return(&memory, return_address, numbering)?;
            }
            log.cache.install(&memory).map(|()| run)
        })?;
        if let Some(Exit::Unsupported(address)) = run.as_ref().map(|run| run.exit).filter(|_| may_end) {
            cutoff = Some(Cutoff::Instruction(address));
        }
        if let Some(cutoff) = cutoff {
            // Calls are injected with the thread at the program's own instruction.
            task.tracee.set_registers(&RawRegisters { rip: point.address, ..*registers })?;
            self.end_log(task, cutoff)?;
        }
        registers.rip = match run.filter(|_| cutoff.is_none()) {
            Some(run) => self.admit(task, registers, &run),
            None => task.space.borrow().resume_address(point),
        };
        Ok(())
    }

    /// Does what the first step of `run` needs of the tracer, and gives where the thread goes on.
    fn admit(&mut self, task: &mut Task, registers: &RawRegisters, run: &Run) -> u64 {
        let bases = [registers.fs_base, if task.buffer.is_some() { 0 } else { registers.gs_base }];
        if std::mem::replace(&mut task.segment_bases, bases) != bases {
            self.drain(task);
            self.sink.record(Record::Segments { thread: task.number, bases });
        }
        if let Some(step) = run.steps.first().filter(|_| run.trapped) {
            self.summary.traps += 1;
            task.early_words = task.capture(registers, step, 0..step.early);
            if step.opaque {
                task.read_before(reach_of(step, task.tracee, registers).into_iter());
            }
        }
        run.ready
    }
}
