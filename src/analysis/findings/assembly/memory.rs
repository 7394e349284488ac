//! Loads and stores at addresses that a frame has worked out from its own rsp.

use super::{
    AssemblyMistake, Slot,
    caller::Above,
    dataflow::{Access, AccessKind, Operand, Operation},
    instruction::Flow,
    shadow::{Cause, Origin, Undefined, Value},
    step::Step,
    values::sum,
};
use crate::{
    analysis::findings::{At, Rule},
    binary::register::{CALLEE_SAVED, RBP, RCX, RSP, Register},
    code::{Mnemonic, RED_ZONE},
    run::{overlap, word_at},
};
use std::ops::Range;

/// An address further than this from the stack pointer has had more added to it than an offset.
const MAX_REACH: u64 = 8 << 20;

fn overlaps(range: &Range<u64>, word: u64) -> bool {
    overlap(range, &word_at(word))
}

impl Step<'_> {
    /// The bytes that `access` touches, if they are known.
    pub fn range_of(&self, access: &Access) -> Option<Range<u64>> {
        let value_in = |register| self.machine.registers.get(register);
        let base = access.base.map_or(Some(0), value_in)?;
        let index = access.index.map_or(Some(0), |(index, scale)| Some(value_in(index)?.wrapping_mul(scale.into())))?;
        let start = base.wrapping_add(index).wrapping_add_signed(access.displacement);
        let is_fill = self.decoded.dataflow.outputs.contains(&Operand::Memory(*access));
        let count = match access.kind {
            AccessKind::Hidden => return None,
            // A comparison or a search may stop at any element.
            AccessKind::Repeated if is_fill && self.frames.registers.direction.is_none() => value_in(RCX)?,
            AccessKind::Repeated => return None,
            _ => 1,
        };
        Some(start..start.checked_add(count.checked_mul(access.bytes.into())?)?).filter(|range| !range.is_empty())
    }

    /// The index of the frame whose rsp the address of `access` comes from.
    pub fn frame_of(&self, access: &Access) -> Option<usize> {
        // A compiler reaches one array from another, and nothing shows which is meant.
        let is_plain = access.index.is_none() && matches!(access.base, Some(RSP | RBP));
        let index = access.index.filter(|(_, scale)| *scale == 1).map(|(index, _)| index);
        match sum([access.base, index].map(|it| it.map_or(Origin::Unknown, |it| self.origin_in(it)))) {
            Origin::Pointer(frame) if is_plain || self.is_by_hand() => self.frames.index_of(frame),
            _ => None,
        }
    }

    /// The frame that `access` is made through, if `range` is anywhere near that.
    fn owner_of(&self, access: &Access, range: &Range<u64>) -> Option<usize> {
        self.frame_of(access).filter(|_| range.start.abs_diff(self.rsp) < MAX_REACH)
    }

    /// `address`, as the instruction that makes `access` would have to spell it.
    fn spelling(&self, access: &Access, address: u64) -> (Register, i32) {
        let base = access.base.filter(|base| *base == RBP).unwrap_or(RSP);
        (base, address.wrapping_sub(self.machine.registers.get(base).unwrap_or(self.rsp)) as i32)
    }

    /// Whether the instruction only touches a page, so that the stack grows.
    fn is_probe(&self) -> bool {
        let instruction = &self.decoded.instruction;
        let is_idle =
            instruction.mnemonic() == Mnemonic::Or && instruction.try_immediate(1).is_ok_and(|bits| bits == 0);
        is_idle || instruction.mnemonic() == Mnemonic::Test
    }

    pub fn load(&mut self, access: Access) -> Value {
        let Some(range) = self.range_of(&access) else { return Value::default() };
        let stored = self.frames.stored.get(self.machine, range.start, (range.end - range.start).min(8));
        let stored = stored.filter(|value| access.bytes <= 8 || value.undefined.is_none()).unwrap_or_default();
        let Some(owner) = self.owner_of(&access, &range) else { return stored };
        let (frame, is_own) = (&self.frames.all[owner], owner + 1 == self.frames.all.len());
        let (id, frame_rsp, is_pop) = (frame.id, frame.rsp, access.kind == AccessKind::Stack);
        if range.end > frame_rsp {
            return if is_own && !is_pop && frame.return_address.is_some() {
                self.load_above(&access, range)
            } else {
                stored
            };
        }
        if self.check_below_rsp(owner, &range) {
            return stored;
        }
        let written_at = self.machine.written_at(range.clone());
        let exposed = self.frames.all[owner].call.as_ref().filter(|call| range.start < call.rsp);
        let is_exposed = exposed.is_some_and(|call| call.returned.is_some_and(|step| written_at <= step));
        if is_own && is_exposed && self.check_kept_across_call(&range) {
            return Value::default();
        }
        if is_own {
            self.check_saved_slot(&access, range.start, stored);
        }
        if (written_at <= id || is_exposed) && self.machine.knows(range.clone()) {
            // A callee has filled it, and that is the mistake.
            if self.knowledge.first_breaches.contains_key(&(Rule::BelowRsp, self.frames.all[owner].entry, 0)) {
                return Value::default();
            }
            let (base, offset) = self.spelling(&access, range.start);
            let undefined = Undefined { cause: Cause::Unset(base, offset), read_at: Some(self.at) };
            return Value { undefined: Some(undefined), ..Value::default() };
        }
        stored
    }

    /// Reports an access that lies further below rsp than is safe, and says whether it does.
    fn check_below_rsp(&mut self, owner: usize, range: &Range<u64>) -> bool {
        let frame = &self.frames.all[owner];
        match frame.call.clone().filter(|call| call.returned.is_none()) {
            Some(call) if range.start < call.rsp => {
                let bytes = call.rsp - range.start;
                self.report_in(frame.entry, 0, (call.at, Rule::BelowRsp), |_| AssemblyMistake::PassesBelowRsp {
                    bytes,
                    callee: call.callee.name.clone(),
                });
            }
            None if range.start.saturating_add(RED_ZONE) < self.rsp && !self.is_probe() => {
                let bytes = self.rsp - range.start;
                self.report_in(frame.entry, 0, (self.at, Rule::RedZone), |_| AssemblyMistake::BeyondRedZone(bytes));
            }
            _ => return false,
        }
        true
    }

    /// Reports the load of `range`, which was below rsp during the last call, if the frame had stored something there.
    fn check_kept_across_call(&mut self, range: &Range<u64>) -> bool {
        let store = self.frames.red_zone().iter().rfind(|store| store.range.contains(&range.start));
        let Some((at, call)) = store.map(|store| store.at).zip(self.frames.top().call.clone()) else { return false };
        let (top, bytes) = (self.frames.all.len() - 1, call.rsp - range.start);
        for save in self.frames.saves_of(top) {
            save.is_excused |= save.slot == Some(range.start);
        }
        self.report_in(self.frames.top().entry, 0, (at, Rule::BelowRsp), |step| AssemblyMistake::BelowRsp {
            bytes,
            callee: call.callee.name.clone(),
            call: step.place(call.at),
            read_at: step.place(step.at),
        });
        true
    }

    /// Notes that a saved register has been overwritten, or reports that it is read in place of an argument.
    fn check_saved_slot(&mut self, access: &Access, address: u64, stored: Value) {
        let Some(register) = self.frames.saves().iter().find(|it| it.slot == Some(address)).map(|it| it.register)
        else {
            return;
        };
        let destination = self.decoded.dataflow.outputs.last().and_then(|output| output.whole());
        let is_restoring = access.kind == AccessKind::Stack
            || self.decoded.dataflow.operation == Operation::Copy
                && destination.is_some_and(|it| CALLEE_SAVED.contains(&it));
        let is_intact =
            self.frames.stored.get(self.machine, address, 8).is_some_and(|it| self.entry_register(it).is_some());
        if !is_intact && stored.origin == Origin::Unknown {
            let writer = self.writer_of(word_at(address));
            let save = self.frames.save(register);
            save.overwritten_at = save.overwritten_at.or(writer);
        } else if !is_restoring && self.is_by_hand() && self.takes_stack_arguments() {
            self.report_misread(access, Slot::Saved(register), None);
        }
    }

    /// The traced instruction that last wrote `range`, or called the library that did.
    pub fn writer_of(&self, range: Range<u64>) -> Option<At> {
        let pc = self.event.program.address_of(self.machine.last_write(range)?.writer())?;
        Some(At { pc, ..self.at })
    }

    fn report_misread(&mut self, access: &Access, slot: Slot, owner: Option<String>) {
        let (top, at) = (self.frames.top(), self.at);
        let (base, offset) = self.spelling(access, top.rsp.wrapping_add(8));
        self.report_in(top.entry, 0, (at, Rule::StackArgument), |_| AssemblyMistake::StackArgument {
            slot,
            owner,
            first: (base, offset.into()),
        });
    }

    /// The newest frame reads its return address, or what lies above it.
    fn load_above(&mut self, access: &Access, range: Range<u64>) -> Value {
        let (frame_rsp, dataflow) = (self.frames.top().rsp, &self.decoded.dataflow);
        if overlaps(&range, frame_rsp) {
            // Code may copy its return address, and changing it is reported as a store.
            let is_copy = dataflow.operation == Operation::Copy && access.bytes == 8;
            let is_misread = !is_copy || self.is_by_hand() && self.takes_stack_arguments();
            let is_returning = matches!(self.decoded.flow, Flow::Jump(..));
            if is_misread && !is_returning && !dataflow.outputs.contains(&Operand::Memory(*access)) {
                self.report_misread(access, Slot::ReturnAddress, None);
            }
            return Value::default();
        }
        self.frames.top_mut().read_words |= word_bit(frame_rsp, range.start);
        if self.machine.written_at(range.clone()) > self.frames.top().id {
            return Value::default();
        }
        match self.above(self.frames.all.len() - 1, range.start) {
            Above::Taken(slot, owner) if self.is_by_hand() || slot != Slot::Unnamed => {
                self.report_misread(access, slot, Some(owner));
                Value::default()
            }
            // It may be the padding of a struct that was passed.
            Above::Unwritten(_) if self.is_by_hand() => {
                let (base, offset) = self.spelling(access, frame_rsp.wrapping_add(8));
                let undefined = Undefined { cause: Cause::NoArgument(base, offset), read_at: Some(self.at) };
                Value { undefined: Some(undefined), ..Value::default() }
            }
            _ => Value::default(),
        }
    }

    pub fn store(&mut self, access: Access, value: Value) {
        let Some(range) = self.range_of(&access) else { return self.excuse(value) };
        if let Some(register) = self.entry_register(value) {
            let (at, save) = (self.at, self.frames.save(register));
            save.saved_at.get_or_insert(at);
            (save.slot, save.overwritten_at) = (Some(range.start), None);
        }
        let is_on_stack = range.start.abs_diff(self.rsp) < MAX_REACH;
        let owner = self.owner_of(&access, &range);
        // What is handed to other code is as good as used.
        let is_handed_over = owner.is_none() && !self.frames.top().is_lost && self.is_by_hand();
        let used = value.undefined.filter(|it| is_handed_over && matches!(it.cause, Cause::Call(..)));
        self.rely_on(used);
        if is_on_stack || value.origin != Origin::Unknown {
            let undefined = value.undefined.filter(|_| used.is_none());
            self.frames.stored.set(self.machine, range.start, Value { undefined, ..value });
        }
        if let Some(owner) = owner.filter(|_| access.kind != AccessKind::Stack && !self.is_probe()) {
            self.check_store(owner, range, value);
        }
    }

    fn check_store(&mut self, owner: usize, range: Range<u64>, value: Value) {
        let at = self.at;
        if self.check_below_rsp(owner, &range) {
            return;
        }
        if range.start < self.rsp && owner + 1 == self.frames.all.len() {
            self.frames.note_red_zone_store(at, range.clone());
        }
        let id = self.frames.all[owner].id;
        for save in self.frames.saves_of(owner) {
            if save.slot.is_some_and(|slot| overlaps(&range, slot)) && value.origin != Origin::Entry(id, save.register)
            {
                save.overwritten_at.get_or_insert(at);
            }
        }
        let frame = &self.frames.all[owner];
        let (frame_rsp, entry) = (frame.rsp, frame.entry);
        if range.end <= frame_rsp || frame.return_address.is_none() || frame.raised_at.is_some() || frame.is_damaged {
            return;
        }
        let (slot, name) = if overlaps(&range, frame_rsp) {
            self.frames.all[owner].is_damaged = true;
            (Slot::ReturnAddress, self.event.modules.name_at(entry).unwrap_or_default())
        } else {
            let was_read = frame.read_words & word_bit(frame_rsp, range.start) != 0;
            match self.above(owner, range.start) {
                Above::Taken(slot, name) if self.is_by_hand() || slot != Slot::Unnamed => (slot, name),
                Above::Unwritten(name) if self.is_by_hand() => (Slot::Unnamed, name),
                Above::Doubtful(name) if self.is_by_hand() && !was_read && !self.takes_stack_arguments() => {
                    (Slot::Unnamed, name)
                }
                _ => return,
            }
        };
        // A loop that runs past the end of a local goes over the saved registers first.
        self.frames.saves_of(owner).iter_mut().for_each(|save| save.is_excused |= save.overwritten_at.is_some());
        let reason = (range.start - range.start.min(frame_rsp)) / 8;
        self.report_in(entry, reason, (at, Rule::Overwrite), |_| AssemblyMistake::Overwrite {
            slot,
            owner: name,
            callee: None,
        });
    }
}

/// The bit for the word at `address` among those above the return address at `frame_rsp`. The last stands for the rest.
fn word_bit(frame_rsp: u64, address: u64) -> u64 {
    1 << (address.wrapping_sub(frame_rsp) / 8).min(63)
}
