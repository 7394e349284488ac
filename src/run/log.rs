//! The write log: what straight runs of code do to registers and memory, in a form that needs no decoder.
//!
//! A run of code is a list of [`Op`]s, reported once. Each time that it runs, the log gets one entry: a header, then
//! the words that those operations take, in order. Recordings store these types, so variants are only ever appended.

use super::{Allocator, Computation, Move};
use crate::binary::register::Register;
use serde::{Deserialize, Serialize};

/// One thing that the machine did. Each says how many words of the entry it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(u8)]
#[doc(hidden)]
pub enum Op {
    /// A probe fires. It takes rsp, and a word for each of its sources, which mean nothing if one was `unreadable`.
    Hit { probe: u32, sources: u8, unreadable: bool },
    /// A probe without sources fires, in traced code.
    Mark { probe: u32 },
    /// A traced instruction is about to run. What follows is its doing.
    Instruction {
        address: u64,
        /// See [`super::Observer::watches`].
        #[serde(skip)]
        is_watched: bool,
    },
    /// What follows is the doing of untraced code, whose registers are not logged.
    Depart,
    /// Control comes from where registers are not logged, and all that are known are set next.
    Arrive,
    /// A register has a new value: one word, or two for an xmm register.
    Set(Register),
    /// One word, with a byte for each of [`LOGGED_FLAGS`].
    Flags,
    /// rsp moves by so much.
    MoveRsp(i32),
    /// rsp has a new value, one word. Nothing has been written yet to any bytes that the frame has gained.
    Allocate,
    /// Memory is written.
    Store(Store),
    /// `stos` of so many bytes, perhaps repeated. It takes rdi before, rdi after and rax.
    Fill(u8),
    /// `movs` of so many bytes, perhaps repeated. It takes rdi before, rsi before and rdi after.
    Copy(u8),
    /// A register gets a value that the replay has.
    Move(Move),
    /// The same for a value that the replay works out. It sets the flags, too.
    Compute(Computation),
    /// `lea`.
    Address { to: Register, operand: Operand },
    /// A general register gets the eight bytes at an operand: one word.
    Load { to: Register, operand: Operand },
    /// The instruction uses so many bytes through a pointer, or reads them in the frame. Its effects follow.
    Access { operand: Operand, bytes: u8, reads: bool, writes: bool },
    /// A function of the allocator starts. It takes rsp and three arguments.
    AllocatorCall(Allocator),
    /// A `ret` that may be the allocator's. It takes rsp and rax.
    AllocatorReturn,
}

/// CF, ZF, SF and OF: each flag's bit in rflags, and the code of the condition that tests it.
pub const LOGGED_FLAGS: [(u8, u8); 4] = [(0, 0x2), (6, 0x4), (7, 0x8), (11, 0x0)];

/// A write of up to 64 bytes. It takes the words of its address, then those of its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Store {
    pub address: Address,
    pub bytes: u8,
    pub value: Stored,
    pub kind: StoreKind,
}

/// Where a store goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Address {
    /// One word: the offset in this segment.
    Logged(Option<Segment>),
    /// It is fixed, or rsp or rbp tells.
    Derived(Operand),
}

/// What a store writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stored {
    /// A word for each eight bytes.
    Logged,
    /// The low bytes of a general register.
    Register(Register),
    /// A number, sign-extended.
    Constant(i32),
    /// The address so many bytes after the instruction's own.
    ReturnAddress(u8),
    /// A mask, then a word for each eight bytes. Only the elements of this size that the mask names are written.
    Masked(u8),
    /// The result of the instruction's [`Op::Compute`].
    Computed,
}

/// How a store names its place. Return addresses, saved registers and canaries are written only in the first two ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub enum StoreKind {
    /// A `push`, a `call`, or the store of a canary.
    Push,
    /// Eight bytes at a fixed distance from rsp or rbp.
    FrameWord,
    Other,
}

/// The segments that have a base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub enum Segment {
    Fs,
    Gs,
}

/// A memory operand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Operand {
    pub segment: Option<Segment>,
    pub base: Option<Register>,
    /// With the base-2 logarithm of its scale.
    pub index: Option<(Register, u8)>,
    pub displacement: i64,
    /// The sum is cut to 32 bits.
    pub narrow: bool,
}

impl Operand {
    /// `[base + displacement]`.
    pub fn at(base: Register, displacement: i32) -> Self {
        Self { base: Some(base), displacement: displacement.into(), ..Self::default() }
    }

    /// The operand so many bytes further on.
    pub fn plus(self, bytes: i64) -> Self {
        Self { displacement: self.displacement.wrapping_add(bytes), ..self }
    }

    /// Its offset in its segment.
    #[inline(always)]
    pub fn offset(&self, value_of: impl Fn(Register) -> Option<u64>) -> Option<u64> {
        let base = self.base.map_or(Some(0), &value_of)?;
        let index = self.index.map_or(Some(0), |(index, shift)| Some(value_of(index)? << (shift & 3)))?;
        let sum = base.wrapping_add(index).wrapping_add_signed(self.displacement);
        Some(if self.narrow { sum & u64::from(u32::MAX) } else { sum })
    }
}

impl Op {
    /// How many words of the entry it takes.
    pub fn words(&self) -> usize {
        match *self {
            Self::Mark { .. } | Self::Instruction { .. } | Self::Depart | Self::Arrive | Self::MoveRsp(_) => 0,
            Self::Move(_) | Self::Compute(_) | Self::Address { .. } | Self::Access { .. } => 0,
            Self::Hit { sources, .. } => 1 + usize::from(sources),
            Self::Set(register) => 1 + usize::from(register.is_xmm()),
            Self::Flags | Self::Allocate | Self::Load { .. } => 1,
            Self::AllocatorReturn => 2,
            Self::AllocatorCall(_) => 4,
            Self::Fill(_) | Self::Copy(_) => 3,
            Self::Store(Store { address, bytes, value, .. }) => {
                let value_words = match value {
                    Stored::Logged => usize::from(bytes).div_ceil(8),
                    Stored::Masked(_) => 1 + usize::from(bytes).div_ceil(8),
                    _ => 0,
                };
                usize::from(matches!(address, Address::Logged(_))) + value_words
            }
        }
    }

    /// The register that it sets, if it is more than a [`Op::Set`].
    pub fn derived_register(&self) -> Option<Register> {
        match *self {
            Self::Move(Move { to, .. }) | Self::Address { to, .. } | Self::Load { to, .. } => Some(to),
            Self::Compute(computation) => computation.to,
            _ => None,
        }
    }

    /// Whether it begins a step: a traced instruction, or a write by untraced code.
    pub fn is_step(&self) -> bool {
        matches!(self, Self::Instruction { .. } | Self::Depart)
    }
}

/// What some memory has become, other than by a logged store.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[doc(hidden)]
pub enum Content {
    /// It held this when the log began, or when a file was mapped there.
    Loaded(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The kernel, or an instruction that the log has no operation for, has written this.
    Written(#[serde(with = "serde_bytes")] Vec<u8>),
    /// So many fresh zeros.
    Zeros(u64),
    /// So many bytes that are not known until they are written.
    Unknown(u64),
    /// So many bytes that another process can change at any time.
    Shared(u64),
    /// `mremap` has moved so many bytes here.
    Moved { from: u64, length: u64 },
}

/// Why the log ends before the run does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cutoff {
    /// It has this many steps.
    Limit(u64),
    /// It cannot follow the instruction at this address.
    Instruction(u64),
    /// The program keeps running code that it can rewrite.
    GeneratedCode,
    /// The program has made a system call after which memory can change unseen.
    UnseenWrites,
}
