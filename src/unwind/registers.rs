//! A frame's registers, some of which may be lost.

use crate::binary::{
    RuntimeAddr,
    register::{RIP, RSP, Register},
};
use serde::{Deserialize, Serialize};

/// The general registers and rip. One that a walk could not recover is absent, never zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registers {
    values: [u64; 17],
    /// A bit for each of `values` that is known.
    known: u32,
}

impl Registers {
    /// All seventeen, in DWARF's order.
    pub fn new(values: [u64; 17]) -> Self {
        Self { values, known: (1 << 17) - 1 }
    }

    /// A register's value.
    pub fn get(&self, register: Register) -> Option<u64> {
        let value = *self.values.get(register.index())?;
        (self.known & 1 << register.0 != 0).then_some(value)
    }

    /// Sets or forgets a register.
    #[inline(always)]
    pub fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(register.index()) {
            *slot = value.unwrap_or(0);
            // A store to one byte of the mask would stall the replay's next load of all four, so it is seldom made.
            let bit = 1 << register.0;
            if (self.known & bit != 0) != value.is_some() {
                std::hint::cold_path();
                self.known ^= bit;
            }
        }
    }

    /// The program counter, which every frame has.
    pub fn pc(&self) -> RuntimeAddr {
        RuntimeAddr(self.values[RIP.index()])
    }

    /// The stack pointer, which every frame has.
    pub fn rsp(&self) -> u64 {
        self.values[RSP.index()]
    }
}
