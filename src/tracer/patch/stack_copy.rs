//! The part of a jump probe that takes a snapshot without a stop: `tracer::copies` describes what it writes.
//!
//! Like the rest of a probe it changes no flag, and commits nothing itself. Whatever it cannot copy without
//! risking a fault, it leaves to a stop.

use super::probe::{LEA, LOAD, REX_W, SAVED, STOP_UNLESS_ZERO, STORE, Writer};
use crate::{
    binary::register::{RAX, RCX, RDX, RIP, RSI, Register},
    code::JMP,
    tracer::{
        buffer::{AFTER_COPY, COPY_SHORTFALL, COPY_TOP, CURSOR, saved},
        copies::{BELOW_RSP, HEAD_BYTES},
    },
};

/// `movzx eax, cx; not rax; lea rcx, [rcx + rax + 1]`
const CLEAR_LOW_16_BITS: [u8; 11] = [0x0f, 0xb7, 0xc1, REX_W, 0xf7, 0xd0, REX_W, LEA, 0x4c, 0x01, 0x01];
/// The words that one turn of the loop copies.
const TURN: i32 = 4;

impl Writer<'_> {
    /// Copies the thread as it is at `pc`, if that is wanted, and leaves the hit's own cursor in [`AFTER_COPY`].
    pub(super) fn copy_stack(&mut self, pc: u64) {
        self.header(&[LOAD], RDX, CURSOR);
        self.header(&[REX_W, LOAD], RCX, COPY_TOP);
        // jrcxz to a long jump that is otherwise jumped over
        self.code.extend([0xe3, 0x02, 0xeb, 0x05, JMP, 0, 0, 0, 0]);
        let unwanted = self.code.len();
        self.measure();
        self.copy_registers(pc);
        self.copy_words();
        let distance = (self.code.len() - unwanted) as u32;
        self.code[unwanted - 4..unwanted].copy_from_slice(&distance.to_le_bytes());
        self.header(&[STORE], RDX, AFTER_COPY);
        for register in [RAX, RDX, RSI] {
            self.header(&[REX_W, LOAD], register, saved(register));
        }
    }

    /// From the top in rcx, leaves the length in rsi. Stops unless the stack and the buffer both have that much.
    fn measure(&mut self) {
        // mov rax, rsp; not rax; lea rcx, [rcx + rax + the rest]; mov cl, 0; mov rsi, rcx
        self.code.extend([REX_W, STORE, 0xe0, REX_W, 0xf7, 0xd0, REX_W, LEA, 0x8c, 0x01]);
        self.code.extend((1 + BELOW_RSP as u32 + 0xff).to_le_bytes());
        self.code.extend([0xb1, 0x00, REX_W, STORE, 0xce]);
        self.code.extend(CLEAR_LOW_16_BITS.into_iter().chain(STOP_UNLESS_ZERO));
        // lea rcx, [rcx + rsi]
        self.header(&[LOAD], RCX, COPY_SHORTFALL);
        self.code.extend([REX_W, LEA, 0x0c, 0x31].into_iter().chain(CLEAR_LOW_16_BITS).chain(STOP_UNLESS_ZERO));
        // lea ecx, [rdx + rsi + HEAD_BYTES]
        self.code.extend([LEA, 0x8c, 0x32].into_iter().chain((HEAD_BYTES as u32).to_le_bytes()));
        self.stop_if_full();
    }

    fn copy_registers(&mut self, pc: u64) {
        // mov ecx, edx
        self.code.extend([STORE, 0xd1]);
        self.store(0, RSI);
        for register in (0..=RIP.0).map(Register) {
            let offset = 8 + 8 * i32::from(register.0);
            if register == RIP {
                // mov rax, pc
                self.code.extend([REX_W, 0xb8].into_iter().chain(pc.to_le_bytes()));
            } else if SAVED.contains(&register) {
                self.header(&[REX_W, LOAD], RAX, saved(register));
            }
            self.store(offset, if register == RIP || SAVED.contains(&register) { RAX } else { register });
        }
    }

    /// Copies rsi bytes, the highest first, and moves rdx past them.
    fn copy_words(&mut self) {
        // mov ecx, esi
        self.code.extend([STORE, 0xf1]);
        let turn = self.code.len();
        // jrcxz past the loop
        self.code.extend([0xe3, 0]);
        self.add_to_ecx(-8 * TURN);
        for offset in (0..TURN).map(|word| 8 * word) {
            // mov rax, [rsp + rcx + offset - BELOW_RSP]; mov gs:[rdx + rcx + offset + HEAD_BYTES], rax
            self.code.extend([REX_W, LOAD, 0x84, 0x0c].into_iter().chain((offset - BELOW_RSP as i32).to_le_bytes()));
            self.code
                .extend([0x65, REX_W, STORE, 0x84, 0x0a].into_iter().chain((offset + HEAD_BYTES as i32).to_le_bytes()));
        }
        let length = (self.code.len() + 2 - turn) as u8;
        self.code.extend([0xeb, length.wrapping_neg()]);
        self.code[turn + 1] = length - 2;
        // lea edx, [rdx + rsi + HEAD_BYTES]
        self.code.extend([LEA, 0x94, 0x32].into_iter().chain((HEAD_BYTES as u32).to_le_bytes()));
    }
}
