//! Carries each pointer's provenance through the operations of the log, and reports the uses of those into frames.

use super::Cursor;
use crate::{
    binary::register::{CALLEE_SAVED, RAX, RBP, RDI, RSP, Register},
    run::{
        Access, Derivation, Input, Kind, Observer, Operand, Provenance, StoreKind, Writer, floor_since,
        script::Position, shadow::span,
    },
};
use std::ops::Range;

/// Bytes that the observer has found in order for a pointer. No frame ends while one activation stays on top.
#[derive(Clone, Default)]
pub(super) struct Approval {
    top: u64,
    provenance: Provenance,
    range: Range<u64>,
}

/// A loop seldom goes over more arrays than this.
pub(super) type Approvals = [Approval; 8];

impl<O: Observer + ?Sized> Cursor<'_, O> {
    /// The value of so many bytes of `input`, with anything above them. Only eight bytes have a provenance.
    #[inline(always)]
    pub(super) fn fetch(&mut self, input: Input, bytes: u8, at: &Position) -> (Option<u64>, Provenance) {
        let machine = &self.thread.machine;
        match input {
            Input::Register(register) => match machine.registers.get(register) {
                Some(value) if bytes == 8 => (Some(value), self.derived_from(register, value, at)),
                value => (value, Provenance::default()),
            },
            Input::Constant(number) => {
                let value = i64::from(number) as u64;
                (Some(value), Provenance::constant(value, at.number))
            }
            Input::Frame(base, distance) => {
                let Some(frame) = machine.registers.get(base) else { return Default::default() };
                let address = frame.wrapping_add_signed(distance.into());
                let (value, written_at, provenance) = machine.load(address, bytes);
                if self.thread.stack.top().is_some_and(|top| written_at <= top.entered_at && address < top.rsp) {
                    self.check_frame_read(Operand::at(base, distance), bytes, at);
                }
                (value, provenance)
            }
        }
    }

    /// The provenance of `value`, which has been worked out from `register`.
    #[inline(always)]
    fn derived_from(&self, register: Register, value: u64, at: &Position) -> Provenance {
        match register {
            RSP | RBP => self.made_in_frame(register, value, at),
            _ => self.thread.machine.carried_by(register),
        }
    }

    /// A new pointer to `address`, if `register` points into the top activation's frame.
    #[inline(never)]
    fn made_in_frame(&self, register: Register, address: u64, at: &Position) -> Provenance {
        let (machine, registers) = (&self.thread.machine, &self.thread.machine.registers);
        let value = registers.get(register).unwrap_or(0);
        // Optimised code may keep any pointer in rbp. A frame pointer leads to the rbp that was pushed.
        let leads_to_push = || machine.writes(span(value, 1)).all(|write| write.kind() == Some(StoreKind::Push));
        let is_base = |entry_rsp| register == RSP || value.wrapping_add(8) == entry_rsp || leads_to_push();
        match self.thread.stack.top() {
            Some(top) if (registers.rsp()..=top.rsp).contains(&value) && is_base(top.rsp) => {
                Provenance::of_frame(address, top.entered_at, at.number)
            }
            _ => machine.carried_by(register),
        }
    }

    /// The provenance of a register's new `value`, which the log has given. A library gives callee-saved registers
    /// back as they were, and many of its functions return their first argument.
    #[inline(always)]
    pub(super) fn provenance_of_logged(&self, register: Register, value: u64, at: &Position) -> Provenance {
        let (machine, seen) = (&self.thread.machine, Provenance::seen(value, self.thread.machine.step));
        if at.count > 0 || !matches!(self.thread.logged.stamp.writer(), Writer::Library(_)) {
            return seen;
        }
        let source = if register == RAX { Some(RDI) } else { CALLEE_SAVED.contains(&register).then_some(register) };
        let kept = source.filter(|&source| machine.registers.get(source) == Some(value));
        // `malloc` may give out the very address that a stale rdi has.
        let is_certain = |kept: &Provenance| register != RAX || matches!(kept.derivation(), Derivation::Frame { .. });
        kept.map(|source| machine.carried_by(source)).filter(is_certain).unwrap_or(seen)
    }

    /// The offset that `operand` names, and its provenance. Of the terms of a sum, the pointer is the largest, and
    /// its base leaves out any index.
    #[inline(always)]
    pub(super) fn address(&self, operand: &Operand, at: &Position) -> (Option<u64>, Provenance) {
        let machine = &self.thread.machine;
        let offset = operand.offset(|register| machine.registers.get(register));
        let term = |register| Some((machine.registers.get(register)? as i64, register));
        let pointer = match (operand.base.and_then(term), operand.index) {
            (base, Some((index, 0))) => base.max(term(index)),
            (base, _) => base,
        };
        let provenance = match pointer {
            Some((value, register)) if value > operand.displacement => {
                self.derived_from(register, value.wrapping_add(operand.displacement) as u64, at)
            }
            _ => Provenance::constant(operand.displacement as u64, at.number),
        };
        (offset, provenance)
    }

    #[cold]
    #[inline(never)]
    fn check_frame_read(&mut self, operand: Operand, bytes: u8, at: &Position) {
        let address = self.address(&operand, at);
        self.check_access(&operand, address, bytes, [true, false], at);
    }

    /// Shows the observer an access at `operand`, if it wants that and the address leads into a frame.
    #[inline(always)]
    pub(super) fn check_access(
        &mut self,
        operand: &Operand,
        (address, provenance): (Option<u64>, Provenance),
        bytes: u8,
        [reads, writes]: [bool; 2],
        at: &Position,
    ) {
        if let (Derivation::Frame { entered_at, .. }, Some(address)) = (provenance.derivation(), address)
            && self.checks_accesses
        {
            let (machine, range) = (&self.thread.machine, span(address, bytes.into()));
            let is_unset =
                reads && machine.step_at(address) <= entered_at && machine.written_at(range.clone()) <= entered_at;
            let is_direct = matches!(operand, Operand { base: Some(RSP | RBP), index: None, .. });
            if is_unset || !is_direct && !self.is_approved(provenance, &range, at) {
                self.show_access(Access { range, provenance, writes, is_unset }, at);
            }
        } else if self.thread.bounds.contains(&provenance.base) && self.checks_accesses {
            self.check_copied_pointer((address, provenance), bytes, writes, at);
        }
    }

    /// A library's copy of a pointer into the stack keeps no frame, but its age tells whether that frame can be live.
    #[inline(never)]
    fn check_copied_pointer(&mut self, pointer: (Option<u64>, Provenance), bytes: u8, writes: bool, at: &Position) {
        let (address, provenance) = pointer;
        if let (Derivation::Seen(step), Some(address)) = (provenance.derivation(), address)
            && address < floor_since(step, &self.thread.stack, self.program, &self.thread.machine)
        {
            self.show_access(Access { range: span(address, bytes.into()), provenance, writes, is_unset: false }, at);
        }
    }

    #[inline(always)]
    fn is_approved(&self, provenance: Provenance, range: &Range<u64>, at: &Position) -> bool {
        let approval = &self.approvals[at.number as usize % self.approvals.len()];
        approval.provenance == provenance
            && (approval.range.start <= range.start && range.end <= approval.range.end)
            && self.thread.stack.top().is_some_and(|top| top.id == approval.top)
    }

    #[inline(never)]
    fn show_access(&mut self, access: Access, at: &Position) {
        self.catch_up(at);
        let (pc, mut range) = (self.thread.machine.registers.pc(), 0..0);
        self.show(Kind::Instruction { pc }, |observer, event| range = observer.accessed(event, &access));
        let (top, index) = (self.thread.stack.top().map_or(0, |top| top.id), at.number as usize % self.approvals.len());
        self.approvals[index] = Approval { top, provenance: access.provenance, range };
    }
}
