//! Where a function's arguments are at its first instruction, and its result at `ret`.

use super::{FileAddr, Type, Why, register::Register};
use serde::{Deserialize, Serialize};
use std::rc::Rc;

/// A larger value is captured up to here, and printed with `...` for the rest.
pub(crate) const MAX_VALUE_BYTES: u64 = 128;

/// One word that a probe can capture. Recordings store these, so variants are only ever appended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Source {
    /// A general register, or the low half of an xmm register.
    Register(Register),
    /// The high half of an xmm register.
    XmmHigh(Register),
    /// The nth word of the x87 stack, with two words for each register.
    X87(u8),
    /// The word at this offset from rsp.
    Stack(i32),
    /// The word at an offset from the address in a register.
    BehindRegister(Register, i32),
    /// The word at an offset (the second number) from the address in a stack word.
    BehindStack(i32, i32),
    /// Whether the x86 condition with this code holds, in the low byte.
    Condition(u8),
}

impl Source {
    /// The register that holds the word or its address.
    pub fn register(self) -> Option<Register> {
        match self {
            Self::Register(register) | Self::XmmHigh(register) | Self::BehindRegister(register, _) => Some(register),
            _ => None,
        }
    }
}

/// Where a value is.
#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    /// In pieces, in order: so many low bytes of a word, or so many bytes that are nowhere.
    Pieces(Vec<(Option<Source>, u8)>),
    /// Nowhere, but the compiler knew it.
    Constant(Vec<u8>),
    /// Nowhere that can be trusted.
    Unavailable(Why),
}

impl Place {
    /// A value of `size` bytes in these words.
    pub(crate) fn words(size: u64, sources: impl IntoIterator<Item = Source>) -> Self {
        let lengths = (0..size.min(MAX_VALUE_BYTES)).step_by(8).map(|start| (size - start).min(8) as u8);
        Self::Pieces(sources.into_iter().map(Some).zip(lengths).collect())
    }

    /// A value of `size` bytes at `offset` from rsp.
    pub(crate) fn on_stack(offset: i32, size: u64) -> Self {
        Self::words(size, (0..).map(|word| Source::Stack(offset.wrapping_add(8 * word))))
    }

    /// A value of `size` bytes at `offset` from the address that `pointer` holds.
    pub(crate) fn behind(pointer: Source, offset: i32, size: u64) -> Self {
        let offsets = (0..).map(|word| offset.wrapping_add(8 * word));
        // A value of unknown size still counts as indirect.
        let size = size.max(1);
        match pointer {
            Source::Register(register) if !register.is_xmm() => {
                Self::words(size, offsets.map(|at| Source::BehindRegister(register, at)))
            }
            Source::Stack(slot) => Self::words(size, offsets.map(|at| Source::BehindStack(slot, at))),
            _ => Self::Unavailable(Why::NotRecorded),
        }
    }

    /// The words that hold it, and then any that holds its address.
    pub fn sources(&self) -> impl Iterator<Item = Source> {
        let pieces = if let Self::Pieces(pieces) = self { &pieces[..] } else { &[] };
        pieces.iter().filter_map(|(source, _)| *source).chain(self.hidden_pointer())
    }

    /// The word that holds its address, if it travels by that.
    pub fn hidden_pointer(&self) -> Option<Source> {
        let Self::Pieces(pieces) = self else { return None };
        match pieces.first()?.0? {
            Source::BehindRegister(register, 0) => Some(Source::Register(register)),
            Source::BehindStack(slot, 0) => Some(Source::Stack(slot)),
            _ => None,
        }
    }

    /// Each byte's word and its index there, with stack words rebased to offset 0 so that equal bytes compare equal.
    fn bytes(&self) -> impl Iterator<Item = Option<(Source, i32)>> {
        let pieces = if let Self::Pieces(pieces) = self { &pieces[..] } else { &[] };
        pieces.iter().flat_map(|&(source, length)| {
            (0..i32::from(length)).map(move |index| match source? {
                Source::Stack(offset) => Some((Source::Stack(0), offset.wrapping_add(index))),
                other => Some((other, index)),
            })
        })
    }

    /// Whether both know where some byte is, and disagree.
    pub(crate) fn contradicts(&self, other: &Self) -> bool {
        self.bytes().zip(other.bytes()).any(|pair| matches!(pair, (Some(ours), Some(theirs)) if ours != theirs))
    }

    /// Whether it travels behind a hidden pointer.
    pub fn is_indirect(&self) -> bool {
        matches!(self.sources().next(), Some(Source::BehindRegister(..) | Source::BehindStack(..)))
    }
}

/// An argument or a result.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Empty for a typed result.
    pub name: String,
    /// Its type.
    pub ty: Rc<Type>,
    /// Where it is.
    pub place: Place,
}

/// A function's arguments and result, with the place of each.
#[derive(Clone, Debug, Default)]
pub struct Signature {
    /// DWARF describes the function. Else its arguments and result are words, each named after its register.
    pub known: bool,
    /// The named arguments.
    pub parameters: Vec<Parameter>,
    /// It takes more, of types that only its caller knows.
    pub variadic: bool,
    /// None for `void`.
    pub result: Option<Parameter>,
    /// The compiler may have stopped computing the result, if no caller reads it.
    pub may_drop_result: bool,
}

/// What a function's own code does with the values that its argument registers have at its entry.
#[derive(Debug, Default)]
pub(crate) struct RegisterUse {
    /// Each read, with how many bytes it takes, or 0 if it does not tell.
    pub reads: Vec<(Register, u8)>,
    /// Those that it hands on to a library or the kernel.
    pub given_away: Vec<Register>,
    /// The entries of the program's own functions that it calls, each with the registers that get there unchanged.
    pub passes: Vec<(FileAddr, Vec<Register>)>,
    /// It saves them for `va_arg`.
    pub is_variadic: bool,
}
