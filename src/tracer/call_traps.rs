//! The code that stops a thread at the system calls that matter, and at no others.
//!
//! A `syscall` instruction that always makes such a call becomes an `int3`. One that makes any call it is given, as in
//! libc's `syscall` function, gets a *filter*: the instruction before it moves to a stub, which looks the number up.
//! Where its one stop is enough, a trap gets a *detour*: a copy of the `syscall`, which then jumps back.

use super::x86::{Assembly, INT3, JRCXZ, Place};
use crate::{
    binary::register::{R11, RCX},
    code::JUMP,
    process::SYSCALL,
    run::Operand,
};
use rustc_hash::FxHashSet;
use std::ops::Range;

/// The filters' table has a byte for each number of 16 bits, which is 0 if the call must stop.
pub const TABLE_BYTES: u64 = 1 << 16;

/// Those of one address space.
#[derive(Clone, Default)]
pub struct CallTraps {
    pub stops: Stops,
    /// The `syscall` instructions that start with an `int3`.
    pub traps: FxHashSet<u64>,
    pub detours: Vec<Detour>,
    pub filters: Vec<Filter>,
    pub table: Option<u64>,
}

/// At which system calls the threads stop.
#[derive(Clone, Copy, PartialEq)]
pub enum Stops {
    /// At all, so far. Traps would have saved so many stops.
    Weighing {
        saved: u64,
    },
    AtTraps,
    Always,
}

impl Default for Stops {
    fn default() -> Self {
        Self::Weighing { saved: 0 }
    }
}

#[derive(Clone)]
pub struct Filter {
    /// The instruction that has moved. The `syscall` is at its end.
    pub moved: Range<u64>,
    pub stub: Range<u64>,
}

#[derive(Clone)]
pub struct Detour {
    pub trap: u64,
    pub stub: Range<u64>,
}

impl CallTraps {
    /// Whether the `syscall` at `address` has a trap or a filter.
    pub fn covers(&self, address: u64) -> bool {
        self.traps.contains(&address) || self.filters.iter().any(|filter| filter.moved.end == address)
    }

    /// The program's next instruction, if `pc` is in a filter.
    pub fn leave_filter(&self, pc: u64) -> Option<u64> {
        let filter = self.filters.iter().find(|filter| filter.stub.contains(&pc) || filter.moved.start == pc)?;
        Some(if pc == filter.stub.start || pc == filter.moved.start { filter.moved.start } else { filter.moved.end })
    }

    /// The program's next instruction, if `pc` is in a detour.
    pub fn leave_detour(&self, pc: u64) -> Option<u64> {
        let detour = self.detours.iter().find(|detour| detour.stub.contains(&pc))?;
        Some(if pc == detour.stub.start { detour.trap } else { detour.next() })
    }

    /// Forgets those in code that `is_loaded` no more.
    pub fn retain(&mut self, is_loaded: impl Fn(u64) -> bool) {
        self.traps.retain(|&address| is_loaded(address));
        self.detours.retain(|detour| is_loaded(detour.trap));
        self.filters.retain(|filter| is_loaded(filter.moved.start));
    }
}

impl Detour {
    fn next(&self) -> u64 {
        self.trap + SYSCALL.len() as u64
    }

    /// Its stub, which leaves in rcx what the trapped `syscall` would.
    pub fn code(&self) -> Vec<u8> {
        let mut code = Assembly { bytes: SYSCALL.into(), start: self.stub.start };
        code.set(RCX, self.next());
        code.jump(self.next());
        code.bytes
    }
}

impl Filter {
    /// Its stub, given the bytes of the moved instruction. It changes rcx and r11, as the `syscall` will.
    pub fn code(&self, moved: &[u8], table: u64) -> Vec<u8> {
        const MOVZX_AX_ECX: [u8; 3] = [0x0f, 0xb7, 0xc8];
        let mut code = Assembly { bytes: moved.to_vec(), start: self.stub.start };
        code.set(R11, table);
        code.raw(&MOVZX_AX_ECX);
        code.load(RCX, 1, Place::Operand(Operand { index: Some((RCX, 0)), ..Operand::at(R11, 0) }));
        code.raw(&[JRCXZ, JUMP as u8]);
        code.jump(self.moved.end);
        code.raw(&[INT3]);
        code.bytes
    }

    /// The jump that replaces the moved instruction.
    pub fn springboard(&self) -> Vec<u8> {
        let mut code = Assembly { bytes: Vec::new(), start: self.moved.start };
        code.jump(self.stub.start);
        code.bytes
    }
}
