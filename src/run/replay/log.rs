//! Applies the write log to a thread's machine. This is the inner loop above `--detail calls`.

use super::{Cursor, Thread, allocator::PendingCall};
use crate::{
    binary::{
        RuntimeAddr,
        register::{RIP, RSP},
    },
    run::{
        Computation, Detail, Flags, Kind, LOGGED_FLAGS, Observer, Op, Operation, Provenance, Role, Stamp, Writer,
        header::{self, UNREADABLE},
        program::{Site, Usual},
        script::{Position, Script},
    },
};
use std::ops::BitOr;

/// What the log needs to know of a thread, beside its machine.
#[derive(Clone, Default)]
pub(super) struct Logged {
    /// The stamp of its next write, but for the step.
    pub stamp: Stamp,
    /// The address of the last traced `ret`.
    returned_at: RuntimeAddr,
    /// The traced instructions whose calls of untraced code are under way, each with rsp as it left.
    departures: Vec<(u64, u32)>,
    pub allocator_calls: Vec<PendingCall>,
    /// Of the last computation's result.
    pub computed: Provenance,
}

impl<O: Observer + ?Sized> Cursor<'_, O> {
    /// Replays whole entries of the log, and any hits among them.
    pub(super) fn entries(&mut self, mut words: &[u64]) {
        let sites = &self.program.sites[..];
        while let [header, rest @ ..] = words
            && let Some(site) = sites.get(header::probe(*header) as usize)
            && let Some((taken, after)) = rest.split_at_checked(1 + header::sources(*header))
        {
            words = after;
            match site.role {
                Role::Run(_) => _ = self.apply(&site.script, taken),
                _ => self.lone_hit(*header, site, rest),
            }
        }
    }

    #[inline(never)]
    fn lone_hit(&mut self, header: u64, site: &Site, words: &[u64]) {
        self.hit(header, site, words);
    }

    /// Replays an entry that the tracer has made.
    pub(super) fn run(&mut self, script: &Script, words: &[u64]) {
        if self.thread.machine.is_logged {
            self.apply(script, words);
        } else {
            self.hits_of_run(script, words);
        }
    }

    /// Replays an entry for its hits alone.
    #[inline(never)]
    pub(super) fn hits_of_run(&mut self, script: &Script, words: &[u64]) {
        script.hits.iter().for_each(|(offset, hit)| self.hit_in_run(hit, words.get(*offset..).unwrap_or_default()));
    }

    /// Gives the machine the step and the pc of `at`.
    #[inline(always)]
    pub(super) fn catch_up(&mut self, at: &Position) {
        if at.count != self.caught_up {
            let machine = &mut self.thread.machine;
            machine.step = machine.step.wrapping_add(at.count.wrapping_sub(self.caught_up));
            machine.registers.set(RIP, Some(at.pc));
            self.thread.logged.stamp = Stamp::new(0, Writer::Instruction(at.number));
            self.caught_up = at.count;
        }
    }

    #[inline(never)]
    fn hit_in_run(&mut self, op: &Op, words: &[u64]) {
        if let &Op::Hit { probe, sources, unreadable } = op
            && let Some(site) = self.program.sites.get(probe as usize).filter(|site| !matches!(site.role, Role::Run(_)))
        {
            self.thread.machine.registers.set(RIP, Some(site.address.0));
            if let Usual::Return = site.usual {
                self.thread.logged.returned_at = site.address;
            }
            let header = header::of(probe, usize::from(sources) & header::MAX_SOURCES);
            self.lone_hit(header | if unreadable { UNREADABLE } else { 0 }, site, words);
        }
    }

    /// Gives None if the words run out, which they do only in a forged recording.
    #[inline(always)]
    fn apply(&mut self, script: &Script, mut words: &[u64]) -> Option<()> {
        (self.thread.fresh, self.caught_up) = (true, 0);
        for (op, at) in &script.ops {
            match *op {
                Op::Move(ref it) => {
                    let (input, provenance) = self.fetch(it.from, it.bytes, at);
                    self.thread.machine.set_register(it.to, input.map(|input| it.result(input)), provenance);
                }
                Op::Compute(ref computation) => self.compute(computation, at),
                Op::Address { to, ref operand } => {
                    let (value, provenance) = self.address(operand, at);
                    self.thread.machine.set_register(to, value, provenance);
                }
                Op::Set(register) if !register.is_xmm() => {
                    let value = *words.split_off_first()?;
                    let provenance = self.provenance_of_logged(register, value, at);
                    self.thread.machine.set_register(register, Some(value), provenance);
                }
                Op::Load { to, ref operand } => {
                    let (value, address) = (*words.split_off_first()?, self.address(operand, at));
                    self.check_access(operand, address, 8, [true, false], at);
                    let machine = &mut self.thread.machine;
                    let home = machine.in_segment(operand.segment, address.0.unwrap_or(0));
                    machine.set_register(to, Some(value), machine.stored_provenance(home, value));
                }
                Op::Access { ref operand, bytes, reads, writes } => {
                    if self.checks_accesses {
                        let address = self.address(operand, at);
                        self.check_access(operand, address, bytes, [reads, writes], at);
                    }
                }
                Op::MoveRsp(change) => {
                    let registers = &mut self.thread.machine.registers;
                    registers.set(RSP, Some(registers.rsp().wrapping_add_signed(change.into())));
                }
                Op::Flags => {
                    let bytes = words.split_off_first()?.to_le_bytes();
                    let bits = LOGGED_FLAGS.iter().zip(bytes).map(|((bit, _), byte)| u64::from(byte) << bit);
                    self.thread.machine.flags = Flags::Known(bits.fold(0, BitOr::bitor));
                }
                Op::Store(ref store) => {
                    self.catch_up(at);
                    self.store(store, &mut words)?;
                }
                Op::Depart => {
                    self.catch_up(at);
                    self.thread.machine.step = self.thread.machine.step.wrapping_add(1);
                    self.depart();
                }
                _ => {
                    self.catch_up(at);
                    words = self.apply_rare(op, words)?;
                }
            }
        }
        self.catch_up(&script.end);
        Some(())
    }

    #[inline(always)]
    fn compute(&mut self, &Computation { operation, bytes, inputs: [left, right], to }: &Computation, at: &Position) {
        let ((left, of_left), (right, of_right)) = (self.fetch(left, bytes, at), self.fetch(right, bytes, at));
        let Thread { machine, logged, .. } = &mut *self.thread;
        let (Some(left), Some(right)) = (left, right) else {
            machine.flags = Flags::Unknown;
            if let Some(to) = to {
                machine.registers.set(to, None);
            }
            return;
        };
        machine.flags = Flags::Of(operation, bytes, [left, right]);
        // Of the terms of a sum, the pointer is the larger.
        let provenance = if operation == Operation::Add && right as i64 > left as i64 { of_right } else { of_left };
        match to {
            Some(to) => machine.set_register(to, Some(operation.result(bytes, [left, right])), provenance),
            None => logged.computed = provenance,
        }
    }

    /// Applies any other operation, and gives the words that it leaves.
    #[inline(never)]
    fn apply_rare<'w>(&mut self, op: &Op, words: &'w [u64]) -> Option<&'w [u64]> {
        let (machine, (taken, rest)) = (&mut self.thread.machine, words.split_at_checked(op.words())?);
        match (*op, taken) {
            (Op::Instruction { address, is_watched }, _) => {
                machine.registers.set(RIP, Some(address));
                self.show_instruction(RuntimeAddr(address), is_watched);
            }
            (Op::Set(register), &[low, high]) => {
                *machine.xmm.get_mut(usize::from(register.encoding()))? =
                    Some(u128::from(high) << 64 | u128::from(low));
            }
            (Op::Hit { .. }, _) => self.hit_in_run(op, words),
            (Op::Mark { probe }, _) => {
                let site = self.program.sites.get(probe as usize).filter(|site| site.role.is_mark())?;
                machine.registers.set(RIP, Some(site.address.0));
                let rsp = machine.registers.rsp();
                self.rare_hit(0, site, rsp, &[]);
            }
            (Op::Arrive, _) => {
                machine.xmm = [None; 16];
                self.depart();
            }
            (Op::Allocate, &[new]) => {
                let old = machine.registers.rsp();
                machine.memory_mut().unstamp(new..old.max(new));
                machine.registers.set(RSP, Some(new));
            }
            (Op::AllocatorCall(function), _) => self.enter_allocator(function, taken.try_into().ok()?, self.stamp()),
            (Op::AllocatorReturn, _) => _ = self.leave_allocator(taken.try_into().ok()?),
            (Op::Fill(element) | Op::Copy(element), _) => self.string(op, element, taken.try_into().ok()?)?,
            _ => {}
        }
        Some(rest)
    }

    fn show_instruction(&mut self, pc: RuntimeAddr, is_watched: bool) {
        if self.detail == Detail::Instructions {
            self.emit(Kind::Instruction { pc });
        }
        if is_watched {
            self.show(Kind::Instruction { pc }, O::watched);
        }
    }

    /// Notes that untraced code is running, and for which traced instruction.
    #[inline(always)]
    pub(super) fn depart(&mut self) {
        let (logged, machine) = (&mut self.thread.logged, &self.thread.machine);
        let Writer::Instruction(number) = logged.stamp.writer() else { return };
        let rsp = machine.registers.rsp();
        // A callback returns to the code that called it, and an older departure still stands for that.
        let has_returned = logged.returned_at == machine.registers.pc();
        while logged.departures.pop_if(|(older, _)| *older < rsp || *older == rsp && !has_returned).is_some() {}
        logged.departures.extend((!has_returned).then_some((rsp, number)));
        logged.stamp = Stamp::new(0, Writer::Library(logged.departures.last().map(|(_, number)| *number)));
    }

    #[inline(always)]
    pub(super) fn stamp(&self) -> Stamp {
        let mut stamp = self.thread.logged.stamp;
        stamp.step = self.thread.machine.step;
        stamp
    }
}
