//! What is known of each value beside its bits: where it came from, and whether the program may rely on it.

use crate::{
    analysis::findings::At,
    binary::{
        RuntimeAddr,
        register::{self, Register},
    },
    run::Machine,
};
use rustc_hash::FxHashMap;

/// Names a frame by the [`Machine::step`] at its entry, so newer frames have greater numbers.
pub type FrameId = u32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Unknown,
    /// It is what a callee-saved register held when the frame began.
    Entry(FrameId, Register),
    /// It is an address that was worked out from the frame's rsp.
    Pointer(FrameId),
    /// Such an address has been subtracted from it, so adding it to one leads anywhere.
    Distance,
}

/// Why a value is undefined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The frame's call or system call at this address may have changed the register.
    Call(FrameId, Register, RuntimeAddr),
    /// It was loaded from a part of the frame that nothing had been stored in, at this offset from a register.
    Unset(Register, i32),
    /// It was loaded from the caller's frame, where no argument is. The first is at this offset from a register.
    NoArgument(Register, i32),
}

#[derive(Clone, Copy, Debug)]
pub struct Undefined {
    pub cause: Cause,
    /// The first instruction that read it. Copying it is harmless, so the mistake shows only later.
    pub read_at: Option<At>,
}

/// A value is undefined only if all of it is. Setting any part of a word is taken to set the part that is used.
#[derive(Clone, Copy, Debug, Default)]
pub struct Value {
    pub origin: Origin,
    pub undefined: Option<Undefined>,
}

impl Value {
    pub fn from(origin: Origin) -> Self {
        Self { origin, undefined: None }
    }

    /// So many of its low bytes.
    pub fn part(self, bytes: u64) -> Self {
        if bytes >= 8 { self } else { Self { origin: Origin::Unknown, ..self } }
    }
}

/// Whether al has been set for a variadic call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Al {
    /// It has served some other purpose.
    #[default]
    Leftover,
    /// It is as compiled code has handed it over.
    Inherited,
    /// It has been written, and not read since.
    Unread,
    /// The code knows its value.
    Known,
}

#[derive(Clone)]
pub struct Registers {
    values: [Value; register::COUNT],
    pub al: Al,
    /// The `std` that has set the direction flag.
    pub direction: Option<At>,
    /// r9, which takes the last argument that does not go on the stack, has been set since the last call.
    pub has_set_r9: bool,
    /// An instruction has named rdx as its destination since the last call, and none has read it since.
    pub is_rdx_unread: bool,
}

impl Default for Registers {
    fn default() -> Self {
        Self {
            values: [Value::default(); register::COUNT],
            al: Al::Leftover,
            direction: None,
            has_set_r9: false,
            is_rdx_unread: false,
        }
    }
}

impl std::ops::Index<Register> for Registers {
    type Output = Value;

    fn index(&self, register: Register) -> &Value {
        &self.values[register.index()]
    }
}

impl std::ops::IndexMut<Register> for Registers {
    fn index_mut(&mut self, register: Register) -> &mut Value {
        &mut self.values[register.index()]
    }
}

impl Registers {
    /// Takes the copies of a value as defined from now on, since its use has been reported.
    pub fn forgive(&mut self, cause: Cause) {
        for value in &mut self.values {
            value.undefined.take_if(|undefined| undefined.cause == cause);
        }
    }
}

/// The values in memory of which anything is known, by address.
///
/// Code that is not watched writes memory too. So nothing is ever removed: an entry holds only while the machine says
/// that its store was the last.
#[derive(Default)]
pub struct Stored(FxHashMap<u64, (Value, u32)>);

impl Stored {
    /// Notes the store that `machine` is about to make.
    pub fn set(&mut self, machine: &Machine, address: u64, value: Value) {
        if value.origin != Origin::Unknown || value.undefined.is_some() {
            self.0.insert(address, (value, machine.step.wrapping_add(1)));
        }
    }

    /// The value of so many bytes, unless they come from more than one store.
    pub fn get(&self, machine: &Machine, address: u64, bytes: u64) -> Option<Value> {
        let (value, step) = self.0.get(&address)?;
        (machine.written_between(address..address.saturating_add(bytes)) == (*step, *step)).then(|| value.part(bytes))
    }
}
