//! Applies the log's writes to shadow memory, and announces those that may do damage.

use super::{Cursor, Thread};
use crate::{
    binary::register::RBP,
    run::{
        Address, Content, Kind, Observer, Op, Region, Snapshot, Stamp, Store, StoreKind, Stored, Writer,
        machine::find_environment,
        provenance::may_be_address,
        shadow::{Backing, span},
    },
    unwind::Memory,
};
use std::ops::Range;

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
    #[inline(always)]
    pub(super) fn store(&mut self, &Store { address, bytes, value, kind }: &Store, words: &mut &[u64]) -> Option<()> {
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
    pub(super) fn string(&mut self, op: &Op, element: u8, words: [u64; 3]) -> Option<()> {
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
