//! The machine code of a jump probe.
//!
//! It uses only instructions that change no flag, such as `mov`, `lea` and `jrcxz`, and it keeps its scratch
//! registers in the thread's buffer, so the stack is not written. One store of the cursor commits the hit: a signal
//! before it rolls the probe back, and one after it rolls the probe forward.

use crate::{
    binary::{
        Source,
        register::{RAX, RCX, RDX, RSI, RSP, Register},
    },
    run::{Probe, Role, header},
    tracer::buffer::{AFTER_COPY, COUNTDOWN, CURSOR, FXSAVE, ROOM, saved},
};

/// The registers that a probe saves, in order. Only one that copies the stack needs the last two.
pub const SAVED: [Register; 4] = [RCX, RAX, RDX, RSI];
/// The length of the instruction that saves one.
pub const SAVE_BYTES: u64 = 9;
pub const INT3: u8 = 0xcc;

const GS: u8 = 0x65;
pub(super) const REX_W: u8 = 0x48;
pub(super) const STORE: u8 = 0x89;
pub(super) const LOAD: u8 = 0x8b;
pub(super) const LEA: u8 = 0x8d;
/// `jrcxz` over an `int3`.
pub(super) const STOP_UNLESS_ZERO: [u8; 3] = [0xe3, 0x01, INT3];
/// `jrcxz` to an `int3` that is otherwise jumped over.
const STOP_IF_ZERO: [u8; 5] = [0xe3, 0x02, 0xeb, 0x01, INT3];

/// The registers that a probe saves, by whether it `copies` the stack.
pub fn saved_by(copies: bool) -> &'static [Register] {
    &SAVED[..if copies { 4 } else { 2 }]
}

/// Appends probes to some code.
pub struct Writer<'a> {
    pub code: &'a mut Vec<u8>,
    /// Where the table of probed return addresses is, from the start of `code`.
    pub table: i64,
    /// Probes count depth, and stop when a snapshot is due.
    pub watches_depth: bool,
    /// They count their own hits too.
    pub in_focus: bool,
    /// They can take a snapshot without a stop.
    pub copies: bool,
}

impl Writer<'_> {
    /// Writes one probe, and gives the length of `code` at its commit.
    pub fn probe(&mut self, number: u32, probe: &Probe) -> usize {
        for &register in saved_by(self.copies) {
            self.header(&[REX_W, STORE], register, saved(register));
        }
        if self.watches_depth {
            self.watch_depth(&probe.role);
        }
        if self.watches_depth && self.in_focus {
            self.header(&[LOAD], RCX, COUNTDOWN);
            self.code.extend(STOP_IF_ZERO);
            self.add_to_ecx(-1);
            self.header(&[STORE], RCX, COUNTDOWN);
        }
        if probe.role == Role::Tail {
            self.check_return_address();
        }
        if self.copies {
            self.copy_stack(probe.address);
        }
        self.header(&[LOAD], RCX, if self.copies { AFTER_COPY } else { CURSOR });
        self.store_number(0, header::of(number, probe.sources.len()) as u32);
        self.store(8, RSP);
        // Registers first, while rax is still the program's.
        let slots = || probe.sources.iter().copied().zip((16..).step_by(8));
        let is_direct = |source: &Source| matches!(source, Source::Register(register) if *register != RCX);
        for (source, offset) in
            slots().filter(|(source, _)| is_direct(source)).chain(slots().filter(|(source, _)| !is_direct(source)))
        {
            self.capture(source, offset);
        }
        self.add_to_ecx(16 + 8 * probe.sources.len() as i32);
        self.header(&[STORE], RCX, CURSOR);
        let commit = self.code.len();
        self.stop_if_full();
        self.header(&[REX_W, LOAD], RAX, saved(RAX));
        self.header(&[REX_W, LOAD], RCX, saved(RCX));
        commit
    }

    /// Stops if the cursor in ecx is past the buffer's end.
    pub(super) fn stop_if_full(&mut self) {
        // bswap ecx; movzx ecx, cl
        self.code.extend([0x0f, 0xc9, 0x0f, 0xb6, 0xc9]);
        self.code.extend(STOP_UNLESS_ZERO);
    }

    fn watch_depth(&mut self, role: &Role) {
        // A landing changes the depth by an amount that only the tracer can work out.
        if matches!(role, Role::Landing(_)) {
            return self.code.push(INT3);
        }
        self.header(&[LOAD], RCX, ROOM);
        self.code.extend(STOP_IF_ZERO);
        let change = match role {
            Role::Entry { .. } | Role::LibraryCall { .. } => -1,
            Role::Return => 1,
            _ => return,
        };
        self.add_to_ecx(change);
        self.header(&[STORE], RCX, ROOM);
        self.code.extend(STOP_IF_ZERO);
    }

    /// Stops unless the table holds the negated return address at the index of its low 16 bits.
    fn check_return_address(&mut self) {
        // lea rax, [rip + table]
        self.code.extend([REX_W, LEA, 0x05]);
        self.code.extend(((self.table - self.code.len() as i64 - 4) as i32).to_le_bytes());
        // movzx ecx, word [rsp]; mov rcx, [rax + 8 * rcx]
        self.code.extend([0x0f, 0xb7, 0x0c, 0x24, REX_W, LOAD, 0x0c, 0xc8]);
        self.load_rax(RSP, 0);
        // lea rcx, [rcx + rax]
        self.code.extend([REX_W, LEA, 0x0c, 0x01]);
        self.code.extend(STOP_UNLESS_ZERO);
    }

    fn capture(&mut self, source: Source, offset: i32) {
        let high = |register: Register| (register.encoding() >= 8).then_some(0x44);
        match source {
            Source::Register(RCX) => self.header(&[REX_W, LOAD], RAX, saved(RCX)),
            // movq and movhps
            Source::Register(xmm) if xmm.is_xmm() => {
                return self.at_cursor([0x66].into_iter().chain(high(xmm)).chain([0x0f, 0xd6]), xmm.encoding(), offset);
            }
            Source::XmmHigh(xmm) => {
                return self.at_cursor(high(xmm).into_iter().chain([0x0f, 0x17]), xmm.encoding(), offset);
            }
            Source::Register(register) => return self.store(offset, register),
            Source::Condition(code) => {
                self.store_number(offset, 0);
                // setcc
                return self.at_cursor([0x0f, 0x90 | code], 0, offset);
            }
            Source::X87(word) => {
                // fxsave64 is the one way to read the x87 stack that changes nothing.
                self.header(&[REX_W, 0x0f, 0xae], RAX, FXSAVE);
                self.header(&[REX_W, LOAD], RAX, FXSAVE + 32 + 8 * u32::from(word));
            }
            Source::Stack(slot) => self.load_rax(RSP, slot),
            Source::BehindStack(slot, field) => {
                self.load_rax(RSP, slot);
                self.load_rax(RAX, field);
            }
            Source::BehindRegister(pointer @ (RAX | RCX), field) => {
                self.header(&[REX_W, LOAD], RAX, saved(pointer));
                self.load_rax(RAX, field);
            }
            Source::BehindRegister(pointer, field) => self.load_rax(pointer, field),
        }
        self.store(offset, RAX);
    }

    /// An instruction between `register` and `gs:[field]`.
    pub(super) fn header(&mut self, opcode: &[u8], register: Register, field: u32) {
        self.code.push(GS);
        self.code.extend(opcode);
        self.code.extend([register.encoding() << 3 | 0b100, 0x25]);
        self.code.extend(field.to_le_bytes());
    }

    /// An instruction between a register and `gs:[rcx + offset]`.
    fn at_cursor(&mut self, opcode: impl IntoIterator<Item = u8>, register: u8, offset: i32) {
        self.code.push(GS);
        self.code.extend(opcode);
        self.operand(register, RCX, offset);
    }

    fn operand(&mut self, register: u8, base: Register, offset: i32) {
        let (short, base) = (i8::try_from(offset).is_ok(), base.encoding() & 7);
        self.code.push(if short { 0x40 } else { 0x80 } | (register & 7) << 3 | base);
        self.code.extend((base == RSP.encoding()).then_some(0x24));
        self.code.extend(&offset.to_le_bytes()[..if short { 1 } else { 4 }]);
    }

    pub(super) fn store(&mut self, offset: i32, register: Register) {
        self.at_cursor([REX_W | (register.encoding() >> 3) << 2, STORE], register.encoding(), offset);
    }

    fn store_number(&mut self, offset: i32, number: u32) {
        self.at_cursor([REX_W, 0xc7], 0, offset);
        self.code.extend(number.to_le_bytes());
    }

    fn load_rax(&mut self, base: Register, offset: i32) {
        self.code.extend([REX_W | base.encoding() >> 3, LOAD]);
        self.operand(RAX.encoding(), base, offset);
    }

    pub(super) fn add_to_ecx(&mut self, amount: i32) {
        self.code.push(LEA);
        self.operand(RCX.encoding(), RCX, amount);
    }
}
