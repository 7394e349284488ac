//! Applies the write log to a thread's machine. This is the inner loop above `--detail calls`.

use super::{Cursor, Thread, allocator::PendingCall};
use crate::{
    binary::{
        RuntimeAddr,
        register::{RBP, RIP, RSP},
    },
    run::{
        Address, Computation, Content, Detail, Flags, Kind, LOGGED_FLAGS, Observer, Op, Operation, Provenance, Region,
        Role, Snapshot, Stamp, Store, StoreKind, Stored, Writer,
        header::{self, UNREADABLE},
        machine::find_environment,
        program::{Site, Usual},
        provenance::may_be_address,
        script::{Position, Script},
        shadow::{Backing, span},
    },
    unwind::Memory,
};
use std::ops::{BitOr, Range};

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
    computed: Provenance,
}

/// Whether a store of `kind` may destroy what a frame needs, where the last write was `old`.
#[inline(always)]
fn may_damage(kind: StoreKind, old: Stamp) -> bool {
    match (kind, old.kind()) {
        (StoreKind::Push, _) | (_, Some(StoreKind::Other)) => false,
        // A variable is set again.
        (StoreKind::FrameWord, Some(StoreKind::FrameWord)) => false,
        _ => true,
    }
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
            return to.into_iter().for_each(|to| machine.registers.set(to, None));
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
    fn depart(&mut self) {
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
    fn stamp(&self) -> Stamp {
        let mut stamp = self.thread.logged.stamp;
        stamp.step = self.thread.machine.step;
        stamp
    }

    #[inline(always)]
    fn store(&mut self, &Store { address, bytes, value, kind }: &Store, words: &mut &[u64]) -> Option<()> {
        let (stamp, registers) = (self.stamp().of_kind(kind), &self.thread.machine.registers);
        let (offset, segment) = match address {
            Address::Logged(segment) => (*words.split_off_first()?, segment),
            Address::Derived(operand) => (operand.offset(|register| registers.get(register))?, operand.segment),
        };
        let address = self.thread.machine.in_segment(segment, offset);
        let word = match value {
            Stored::Register(register) => registers.get(register),
            Stored::Constant(number) => Some(i64::from(number) as u64),
            Stored::ReturnAddress(length) => Some(registers.pc().0.wrapping_add(length.into())),
            Stored::Computed => self.thread.machine.flags.result(),
            Stored::Logged if bytes <= 8 => Some(*words.split_off_first()?),
            Stored::Logged | Stored::Masked(_) => return self.store_vector(address, bytes.into(), value, stamp, words),
        };
        let Some(word) = word else {
            self.note(span(address, bytes.into()), stamp);
            self.thread.machine.memory_mut().forget(span(address, bytes.into()), stamp);
            return Some(());
        };
        let is_live = self.first_live(address) < address.wrapping_add(bytes.into());
        let (memory, matters) = (self.thread.machine.memory_mut(), |old| is_live && may_damage(kind, old));
        let is_stored = match bytes {
            _ if self.thread.stores.is_wanted => None,
            8 => memory.try_store(address, word.to_le_bytes(), stamp, matters),
            4 => memory.try_store(address, (word as u32).to_le_bytes(), stamp, matters),
            1 => memory.try_store(address, [word as u8], stamp, matters),
            _ => None,
        };
        if is_stored.is_none() {
            self.write(address, word.to_le_bytes().get(..bytes.into())?, stamp);
        }
        if bytes == 8 && may_be_address(word) {
            let provenance = match value {
                // A saved frame pointer is no pointer of the program's, and a deep stack has millions.
                Stored::Register(register) if register != RBP => self.thread.machine.carried_by(register),
                Stored::Computed => self.thread.logged.computed,
                _ => return Some(()),
            };
            self.thread.machine.memory_mut().set_provenance(address, stamp.step, provenance);
        }
        Some(())
    }

    #[inline(never)]
    fn store_vector(
        &mut self,
        address: u64,
        length: usize,
        value: Stored,
        stamp: Stamp,
        words: &mut &[u64],
    ) -> Option<()> {
        let (element, mut mask) = match value {
            Stored::Masked(element) => (usize::from(element), *words.split_off_first()?),
            _ => (length, 1),
        };
        let mut vector = [[0; 8]; 8];
        vector
            .iter_mut()
            .zip(words.split_off(..length.div_ceil(8))?)
            .for_each(|(lane, word)| *lane = word.to_le_bytes());
        let (bytes, mut done) = (vector.as_flattened().get(..length)?, 0);
        while mask != 0 {
            let skipped = mask.trailing_zeros();
            let taken = (mask >> skipped).trailing_ones();
            let start = done + skipped as usize * element;
            done = length.min(start + taken as usize * element);
            self.write(address.wrapping_add(start as u64), bytes.get(start..done).unwrap_or_default(), stamp);
            mask = mask.unbounded_shr(skipped + taken);
        }
        Some(())
    }

    /// The first address from `address` on that may be in a live frame. Most of a library's stores go below rsp, where
    /// nothing is live unless it is another stack.
    #[inline(always)]
    fn first_live(&self, address: u64) -> u64 {
        let (rsp, floor) = (self.thread.machine.registers.rsp(), self.thread.bounds.start);
        let may_be_other_stack = self.counts.stacks > 1 && address < floor && floor <= rsp;
        if may_be_other_stack { address } else { address.max(rsp) }
    }

    /// Tells the observer of a write to `range`, if that may do damage.
    fn announce(&mut self, range: Range<u64>, kind: StoreKind) {
        /// No frame lies further than this into one write without another lying nearer.
        const MAX_BYTES: u64 = 1 << 20;
        let machine = &self.thread.machine;
        let start = self.first_live(range.start);
        let live = start..range.end.min(start.saturating_add(MAX_BYTES));
        if machine.writes(live.clone()).any(|old| may_damage(kind, old)) {
            let was_fresh = std::mem::replace(&mut self.thread.fresh, true);
            self.emit(Kind::Overwrite { address: live.start, bytes: live.end - live.start });
            self.thread.fresh = was_fresh;
        }
    }

    /// Keeps a write that is about to be made, if the observer wants it.
    fn note(&mut self, range: Range<u64>, stamp: Stamp) {
        let Thread { stores, machine, bounds, .. } = &mut *self.thread;
        if !stores.is_wanted {
            return;
        }
        let is_below_rsp = bounds.contains(&range.start) && range.end <= machine.registers.rsp();
        if !is_below_rsp || matches!(stamp.writer(), Writer::Instruction(_)) {
            stores.note(machine, range, stamp);
        }
    }

    #[inline(never)]
    fn write(&mut self, address: u64, bytes: &[u8], stamp: Stamp) {
        self.note(span(address, bytes.len()), stamp);
        self.announce(span(address, bytes.len()), stamp.kind().unwrap_or(StoreKind::Other));
        self.thread.machine.memory_mut().store(address, bytes, stamp);
    }

    #[inline(never)]
    fn string(&mut self, op: &Op, element: u8, words: [u64; 3]) -> Option<()> {
        let is_fill = matches!(op, Op::Fill(_));
        let (first, next) = (words[0], if is_fill { words[1] } else { words[2] });
        // With the direction flag set, the first element is the highest.
        let backwards = first.checked_sub(next).filter(|&length| length > 0);
        let range = if backwards.is_some() {
            next.checked_add(element.into())?..first.checked_add(element.into())?
        } else {
            first..next
        };
        self.note(range.clone(), self.stamp());
        self.announce(range.clone(), StoreKind::Other);
        let (stamp, modules) = (self.stamp(), &self.process.modules);
        let memory = self.thread.machine.memory_mut();
        let constants = |address, into: &mut [u8]| {
            into.iter_mut().zip(modules.constant_at(address)).map(|(to, from)| *to = *from).count()
        };
        let distance = words[1].wrapping_sub(first);
        match backwards {
            _ if is_fill => memory.fill(
                range,
                words[2].to_le_bytes().get(..element.into()).filter(|_| element.is_power_of_two())?,
                stamp,
            ),
            Some(_) => memory.copy_down(range.clone(), range.start.wrapping_add(distance), stamp, constants),
            None => memory.copy(range, words[1], stamp, constants),
        }
        Some(())
    }

    pub(super) fn change_memory(&mut self, start: u64, content: Content) -> Option<()> {
        let machine = Some(&mut self.thread.machine).filter(|machine| machine.is_logged)?;
        let range = |length: u64| start..start.saturating_add(length);
        match content {
            Content::Zeros(length) => machine.memory_mut().map(range(length), Some(Backing::Zeros)),
            Content::Shared(length) => machine.memory_mut().map(range(length), Some(Backing::Shared)),
            Content::Unknown(length) => machine.memory_mut().forget(range(length), Stamp::default()),
            Content::Moved { from, length } if from != start => {
                machine.memory_mut().relocate(from..from.checked_add(length)?, start)
            }
            Content::Moved { .. } => {}
            Content::Loaded(bytes) => {
                let mut region = Region { start, bytes };
                let is_stack = self.thread.bounds.contains(&start);
                if let Some(environment) = is_stack.then(|| find_environment(&mut region)).flatten() {
                    self.process.environment = environment.into();
                }
                // Only a stack has return addresses that nothing is seen to push.
                machine.memory_mut().store(
                    start,
                    &region.bytes,
                    if is_stack { Stamp::LOADED } else { Stamp::default() },
                );
            }
            Content::Written(bytes) => {
                machine.step = machine.step.wrapping_add(1);
                self.depart();
                self.write(start, &bytes, self.stamp());
                // A signal that breaks off the read has its frame written below rsp.
                let is_signal_frame = (self.thread.bounds.start..self.thread.machine.registers.rsp()).contains(&start);
                if self.thread.awaits_input && !is_signal_frame {
                    self.emit(Kind::Input(&bytes));
                }
            }
        }
        Some(())
    }

    /// Takes a snapshot of a thread that is not logged. What differs from the one before has been written since.
    pub(super) fn snapshot(&mut self, snapshot: Snapshot) {
        self.return_memory();
        let old = &self.thread.machine;
        let regions = snapshot.stack.iter().filter(|_| old.knows(span(old.registers.rsp(), 1)));
        let words = regions.flat_map(|region| (region.start..).step_by(8).zip(region.bytes.as_chunks().0));
        let differs = |(at, now): &(u64, &[u8; 8])| {
            *at >= old.registers.rsp() && old.word(*at).is_some_and(|word| word.to_le_bytes() != **now)
        };
        let changed: Vec<u64> = words.filter(differs).map(|(at, _)| at).collect();
        self.thread.fresh = true;
        changed.into_iter().for_each(|address| self.emit(Kind::Overwrite { address, bytes: 8 }));
        self.thread.machine.advance(snapshot, &self.process.modules);
    }
}
