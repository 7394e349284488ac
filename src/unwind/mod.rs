//! Reads a stack out of memory: the CFI walk, and the variables of a walked frame.
//!
//! Nothing here knows whether the memory is a live process's, a core file's or a recording's.

mod cfi;
mod environment;
mod evaluate;
mod registers;
#[cfg(test)]
mod tests;
mod variables;

pub(crate) use cfi::{CfiWalk, Frame, WalkEnd};
pub(crate) use environment::Environment;
pub use registers::Registers;
pub(crate) use variables::{Home, Located, MAX_VARIABLE_BYTES, Scope};

/// The memory of a stopped program.
pub trait Memory {
    /// Fills the start of `into` from `address`, and says how many bytes could be read.
    fn read(&self, address: u64, into: &mut [u8]) -> usize;

    /// The eight bytes at `address`.
    fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        (self.read(address, &mut bytes) == 8).then(|| u64::from_le_bytes(bytes))
    }

    /// As many of `length` bytes at `address` as can be read.
    fn bytes(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let read = self.read(address, &mut bytes);
        bytes.truncate(read);
        bytes
    }
}
