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
    pub fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(register.index()) {
            *slot = value.unwrap_or(0);
            let others = self.known & !(1 << register.0);
            self.known = others | u32::from(value.is_some()) << register.0;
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
