//! The code that stops a thread at the system calls that matter, and at no others.
//!
//! A `syscall` instruction that always makes such a call becomes an `int3`. Where that one stop is enough, the thread goes
//! on in a *detour*: a copy of the `syscall`, which then jumps back. Other instructions get a *filter*: the instruction
//! before moves to a stub, which does some [`Test`].

use super::{
    buffer::{RESULT, TRAP_MASK, TrapMask},
    patch,
    x86::{Assembly, INT3, JRCXZ, Place},
};
use crate::{
    binary::register::{R10, R11, RAX, RCX, RDI, RDX, RSI, Register},
    code::{self, JUMP},
    process::SYSCALL,
    run::Operand,
};
use nix::libc;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// A filter's table has a byte for each number of 16 bits.
pub const TABLE_BYTES: u64 = 1 << 16;
pub const FILTER_BYTES: u64 = 128;

/// Those of one address space.
#[derive(Clone, Default)]
pub struct CallTraps {
    pub stops: Stops,
    /// The `syscall` instructions that start with an `int3`.
    pub traps: FxHashSet<u64>,
    pub detours: Vec<Detour>,
    pub filters: Vec<Filter>,
    pub tables: FxHashMap<Test, u64>,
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

/// What a filter finds out.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Test {
    /// Whether the call must stop, for an instruction that makes any that it is given, as in libc's `syscall`.
    Number,
    /// What a call of `sigprocmask` does to SIGTRAP, which it notes in the thread's buffer. libc makes four for each
    /// thread, and one for each switch of contexts.
    Mask,
}

#[derive(Clone)]
pub struct Filter {
    pub test: Test,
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

    /// Whether a filter may have noted a change of mask that a thread at `pc` has not made yet.
    pub fn has_noted_early(&self, pc: u64) -> bool {
        self.filters.iter().any(|it| it.test == Test::Mask && [it.moved.end, it.stub.end - JUMP].contains(&pc))
    }

    /// The `syscall` of the filter whose own code, and not the program's, has a fault at `pc`.
    pub fn after_fault(&self, pc: u64) -> Option<u64> {
        self.leave_filter(pc).filter(|&next| self.covers(next))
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

    /// Its stub, which notes the result in the thread's buffer, and leaves in rcx what the trapped `syscall` would.
    pub fn code(&self) -> Vec<u8> {
        let mut code = Assembly { bytes: SYSCALL.into(), start: self.stub.start };
        code.store(Place::gs(None, RESULT), 8, RAX);
        code.set(RCX, self.next());
        code.jump(self.next());
        code.bytes
    }
}

impl Test {
    /// The start of its table, whose other bytes are 0. A call `passes` if it need not stop.
    pub fn table(self, passes: impl Fn(i64) -> bool) -> Vec<u8> {
        const NUMBERS: i64 = 512;
        let change = |how, set: u8| match (how, set >> (libc::SIGTRAP - 1) & 1 == 1) {
            (libc::SIG_BLOCK | libc::SIG_SETMASK, true) => TrapMask::Blocked,
            (libc::SIG_UNBLOCK, true) | (libc::SIG_SETMASK, false) => TrapMask::Unblocked,
            _ => TrapMask::Unchanged,
        };
        match self {
            Self::Number => (0..NUMBERS).map(|number| passes(number).into()).collect(),
            Self::Mask => {
                (0..=libc::SIG_SETMASK).flat_map(|how| (0..=u8::MAX).map(move |set| change(how, set) as u8)).collect()
            }
        }
    }
}

fn at(register: Register, offset: i32) -> Place {
    Place::Operand(Operand::at(register, offset))
}

impl Assembly {
    /// Sets rcx to the byte of `table` at rcx.
    fn look_up(&mut self, table: u64) {
        self.set(R11, table);
        self.load(RCX, 1, Place::Operand(Operand { index: Some((RCX, 0)), ..Operand::at(R11, 0) }));
    }

    /// Appends what `write` does, to be skipped if rcx is 0.
    fn unless_rcx_is_zero(&mut self, write: impl FnOnce(&mut Self)) {
        self.raw(&[JRCXZ, 0]);
        let start = self.bytes.len();
        write(self);
        self.bytes[start - 1] = (self.bytes.len() - start) as u8;
    }

    fn test_number(&mut self, table: u64) {
        const MOVZX_AX_ECX: [u8; 3] = [0x0f, 0xb7, 0xc8];
        /// rcx becomes 0 if the call passes.
        const PASSES: i32 = 1;
        self.raw(&MOVZX_AX_ECX);
        self.look_up(table);
        self.add(RCX, 4, -PASSES);
        self.unless_rcx_is_zero(|code| code.raw(&[INT3]));
    }

    /// It stops at arguments that the table cannot judge, and faults at a pointer that the kernel would refuse.
    fn test_mask(&mut self, table: u64) {
        const SET_BYTES: i32 = 8;
        const CLEAR_CL: [u8; 2] = [0xb1, 0];
        const MOV_CL_CH: [u8; 2] = [0x88, 0xcd];
        const LOAD_CL_FROM_RSI: [u8; 2] = [0x8a, 0x0e];
        self.address(RCX, 8, at(R10, -SET_BYTES));
        self.unless_rcx_is_zero(|code| code.raw(&[INT3]));
        self.address(RCX, 4, at(RDI, 0));
        self.raw(&CLEAR_CL);
        self.unless_rcx_is_zero(|code| code.raw(&[INT3]));
        // The kernel can write the old mask to a page of a watched stack only once the thread has touched that.
        self.address(RCX, 8, at(RDX, 0));
        self.unless_rcx_is_zero(|code| code.load(RCX, 8, at(RDX, 0)));
        self.address(RCX, 8, at(RSI, 0));
        self.unless_rcx_is_zero(|code| {
            code.address(RCX, 4, at(RDI, 0));
            code.raw(&[MOV_CL_CH, LOAD_CL_FROM_RSI].concat());
            code.look_up(table);
            code.unless_rcx_is_zero(|code| code.store(Place::gs(None, TRAP_MASK), 8, RCX));
        });
    }
}

impl Filter {
    /// A filter at `start`, and its code, for the instruction that has these `bytes` at `moved`. It changes rcx and r11,
    /// as the `syscall` will.
    pub fn new(test: Test, table: u64, start: u64, moved: Range<u64>, bytes: &[u8]) -> (Self, Vec<u8>) {
        let mut code = Assembly { bytes: Vec::new(), start };
        for instruction in code::decode(bytes, moved.start) {
            patch::copy(&mut code.bytes, start, &instruction, bytes);
        }
        match test {
            Test::Number => code.test_number(table),
            Test::Mask => code.test_mask(table),
        }
        code.jump(moved.end);
        (Self { test, moved, stub: start..code.here() }, code.bytes)
    }

    /// The jump that replaces the moved instruction.
    pub fn springboard(&self) -> Vec<u8> {
        let mut code = Assembly { bytes: Vec::new(), start: self.moved.start };
        code.jump(self.stub.start);
        code.bytes
    }
}
