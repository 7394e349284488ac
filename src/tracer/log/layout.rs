//! The parts of the memory that the code cache has in the program.

use crate::{binary::register::Register, process::PAGE, tracer::x86::RETURN_TABLE_BYTES};
use std::ops::Range;

/// The size of a table that finds the translations of indirect branches' targets.
pub const LOOKUP_BYTES: u64 = 1 << 16;

/// A writable page, two lookup tables, a table of return addresses, and code.
///
/// Only one thread at a time runs in the cache, and none waits there, so they all share the one page.
#[derive(Clone, Debug)]
pub struct Layout(pub Range<u64>);

impl Layout {
    /// The words at the start of the writable page: the sixteen registers, the target and the origin.
    pub const WORDS: usize = 18;
    /// All that is not code.
    pub const FIXED_BYTES: u64 = PAGE + 2 * LOOKUP_BYTES + RETURN_TABLE_BYTES;

    pub fn writable(&self) -> Range<u64> {
        self.0.start..self.0.start + PAGE
    }

    /// Where the program's value of a borrowed register is.
    pub fn saved(&self, register: Register) -> u64 {
        self.0.start + 8 * u64::from(register.0)
    }

    /// The target of the indirect branch that is under way.
    pub fn target(&self) -> u64 {
        self.0.start + 8 * 16
    }

    /// The number of the run that it ends.
    pub fn origin(&self) -> u64 {
        self.0.start + 8 * 17
    }

    pub fn fxsave(&self) -> u64 {
        self.0.start + 512
    }

    /// The table for branches from traced code, or else for those from elsewhere. Each entry is the offset in
    /// [`Layout::code`] of a chain of comparisons, and a chain ends at the trap that is the code's first byte.
    pub fn lookup(&self, from_own: bool) -> u64 {
        self.0.start + PAGE + u64::from(from_own) * LOOKUP_BYTES
    }

    /// The entry that a branch to `target` uses.
    pub fn bucket(&self, from_own: bool, target: u64) -> u64 {
        self.lookup(from_own) + target.wrapping_mul(4) % LOOKUP_BYTES
    }

    /// The table of the return addresses that have probes.
    pub fn returns(&self) -> u64 {
        self.0.start + PAGE + 2 * LOOKUP_BYTES
    }

    pub fn code(&self) -> Range<u64> {
        self.0.start + Self::FIXED_BYTES..self.0.end
    }
}
