//! The machine code of a jump probe.
//!
//! It keeps its scratch registers in the thread's buffer, so the stack is not written. One store of the cursor commits
//! the hit: a signal before it rolls the probe back, and one after it rolls the probe forward.

use crate::{
    binary::{
        Source,
        register::{RAX, RCX, RSP, Register},
    },
    run::{Probe, Role, header},
    tracer::{
        buffer::{CURSOR, FXSAVE, saved},
        x86::{Assembly, Place, Scratch},
    },
};

/// The registers that a probe saves, in order.
pub const SAVED: [Register; 2] = [RCX, RAX];
/// The length of the instruction that saves one.
pub const SAVE_BYTES: u64 = 9;
/// How far ahead of the cursor the buffer is fetched.
const PREFETCH_WORDS: u32 = 128;

fn slot(register: Register) -> Place {
    Place::gs(None, saved(register))
}

/// Appends one probe, and gives the length of `code` at its commit. `table` lists the probed return addresses.
pub fn write(code: &mut Assembly, table: u64, number: u32, probe: &Probe) -> usize {
    SAVED.iter().for_each(|&register| code.store(slot(register), 8, register));
    let is_tail = probe.role == Role::Tail;
    if is_tail {
        code.stop_unless_listed(table);
    }
    let word = |index: u32| Place::gs(Some(RCX), 8 * index);
    code.load(RCX, 4, Place::gs(None, CURSOR));
    // The tracer has read these lines last, and its core may share no cache with this one.
    code.prefetch_to_write(word(PREFETCH_WORDS));
    code.store_number(word(0), header::of(number, probe.sources.len()) as u32);
    code.store(word(1), 8, RSP);
    // Registers first, while rax is still the program's.
    for is_first in [true, false] {
        let saved = |register| (register == RCX || register == RAX && (is_tail || !is_first)).then(|| slot(register));
        let scratch = Scratch { temporary: RAX, saved: &saved, fxsave: Place::gs(None, FXSAVE) };
        for (index, &source) in (2..).zip(&probe.sources) {
            if is_first == matches!(source, Source::Register(register) if register != RCX) {
                code.capture(source, word(index), &scratch);
            }
        }
    }
    code.add(RCX, 4, 16 + 8 * probe.sources.len() as i32);
    code.store(Place::gs(None, CURSOR), 4, RCX);
    let commit = code.bytes.len();
    code.stop_if_full();
    SAVED.iter().for_each(|&register| code.load(register, 8, slot(register)));
    commit
}
