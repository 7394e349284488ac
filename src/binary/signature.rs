//! Where a function's arguments are at its first instruction, and its result at `ret`.
//!
//! DWARF's locations are wrong there in unoptimised code, and the ABI is wrong for a function whose
//! compiler saw all its callers. This module chooses between them, and says so when neither holds.

use super::{
    Expression, Function, Image, Kind, Language, Location, Type, Variable, abi,
    code::{Flow, Prologue},
    dwarf::Prototype,
    register::{RBP, RSP, Register},
    value::Why,
};
use gimli::Operation;
use serde::{Deserialize, Serialize};
use std::rc::Rc;

/// A larger value is captured up to here, and printed with `...` for the rest.
const MOST_BYTES: u64 = 128;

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
    pub(super) fn words(size: u64, sources: impl IntoIterator<Item = Source>) -> Self {
        let lengths = (0..size.min(MOST_BYTES)).step_by(8).map(|start| (size - start).min(8) as u8);
        Self::Pieces(sources.into_iter().map(Some).zip(lengths).collect())
    }

    pub(super) fn on_stack(offset: i32, size: u64) -> Self {
        Self::words(size, (0..).map(|word| Source::Stack(offset.wrapping_add(8 * word))))
    }

    pub(super) fn behind(pointer: Source, offset: i32, size: u64) -> Self {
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

    /// The words that hold it.
    pub fn sources(&self) -> impl Iterator<Item = Source> {
        let pieces = if let Self::Pieces(pieces) = self { &pieces[..] } else { &[] };
        pieces.iter().filter_map(|(source, _)| *source)
    }

    /// Whether it travels behind a hidden pointer.
    pub fn is_indirect(&self) -> bool {
        matches!(self.sources().next(), Some(Source::BehindRegister(..) | Source::BehindStack(..)))
    }
}

/// An argument or a result.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Empty for a result.
    pub name: String,
    /// Its type.
    pub ty: Rc<Type>,
    /// Where it is.
    pub place: Place,
}

/// What a function takes and gives.
#[derive(Clone, Debug, Default)]
pub struct Signature {
    /// DWARF describes the function; without it, the other fields say nothing.
    pub known: bool,
    /// The named arguments.
    pub parameters: Vec<Parameter>,
    /// It takes more, of types that only its caller knows.
    pub variadic: bool,
    /// None for `void`.
    pub result: Option<Parameter>,
}

impl Signature {
    pub(super) fn of(function: &Function, image: &Image) -> Self {
        let prototype = image.debug().zip(function.die).and_then(|(debug, die)| debug.prototype(die));
        // An assembler's DWARF names a function but knows nothing of its types.
        let Some(prototype) = prototype.filter(|_| !function.compiler.producer.starts_with("GNU AS")) else {
            return Self::default();
        };
        let rust = function.compiler.language == Language::Rust;
        let (by_abi, stack_bytes) =
            abi::arguments(prototype.parameters.iter().map(|p| &*p.ty), prototype.result.as_deref());
        let promoted = prototype.unprototyped
            && prototype.parameters.iter().any(|p| matches!(p.ty.kind, Kind::Float) && p.ty.size == 4);
        let follows_abi = !(rust || function.private_abi || promoted);
        let prologue = (!follows_abi).then(|| Prologue::of(function, image));

        // LLVM's callers leave the slot of an unread argument unfilled, though DWARF still names it.
        let flow =
            (function.optimised && function.compiler.is_llvm() && stack_bytes > 0).then(|| Flow::of(function, image));
        let is_unread = |variable: &Variable, by_abi: &Place| match (&flow, by_abi.sources().next()) {
            (Some(flow), Some(Source::Stack(offset))) => {
                let start = i64::from(offset) - 8;
                !flow.uses(start..start.saturating_add_unsigned(variable.ty.size))
            }
            _ => false,
        };
        let place = |variable: &Variable, by_abi: Place| match &prologue {
            // LLVM's callers do not pass an argument that the callee never reads.
            None if function.optimised
                && function.compiler.is_llvm()
                && variable.location.at(function.entry).is_none()
                && !matches!(variable.location, Location::List(_)) =>
            {
                Place::Unavailable(Why::OptimisedOut)
            }
            None if is_unread(variable, &by_abi) => Place::Unavailable(Why::OptimisedOut),
            None => by_abi,
            Some(prologue) => Entry { function, prototype: &prototype, prologue }.place(variable, &by_abi),
        };
        let parameters = prototype.parameters.iter().zip(by_abi);
        let parameters = parameters
            .map(|(v, by_abi)| Parameter { name: v.name.clone(), ty: v.ty.clone(), place: place(v, by_abi) })
            .collect();
        let result = prototype.result.clone().map(|ty| {
            let place = if rust && !(ty.is_scalar() && ty.size <= 8) {
                Place::Unavailable(Why::RustAbi)
            } else {
                abi::result(&ty)
            };
            Parameter { name: String::new(), ty, place }
        });
        Self { known: true, parameters, variadic: prototype.variadic, result }
    }
}

/// Reads DWARF locations as they stand at a function's first instruction.
struct Entry<'a> {
    function: &'a Function,
    prototype: &'a Prototype,
    prologue: &'a Prologue,
}

impl Entry<'_> {
    fn place(&self, variable: &Variable, by_abi: &Place) -> Place {
        let size = variable.ty.size;
        let missing = Place::Unavailable(if self.function.optimised { Why::OptimisedOut } else { Why::RustAbi });
        let found = match &variable.location {
            _ if size == 0 && !matches!(variable.ty.kind, Kind::Opaque) => Some(Place::Constant(Vec::new())),
            Location::Constant(bytes) => Some(Place::Constant(bytes.clone())),
            Location::Fixed(at) if matches!(at.operations()[..], [Operation::FrameOffset { .. }, ..]) => {
                // An optimised prologue may already have stored a new value, so the ABI must agree.
                self.spilled(at, size).filter(|place| !self.function.optimised || place == by_abi)
            }
            Location::Fixed(_) if !self.function.optimised && self.function.compiler.language != Language::Rust => None,
            location => location.at(self.function.entry).and_then(|at| self.direct(at, size)),
        };
        found.unwrap_or(missing)
    }

    /// The frame base's offset from the CFA: at the first instruction, or once the frame is `built`.
    fn frame_base(&self, built: bool) -> Option<i64> {
        match self.prototype.frame_base.at(self.function.entry)?.operations()[..] {
            [Operation::CallFrameCFA] => Some(0),
            [Operation::Register { register }] => match (Register::from_dwarf(register)?, built) {
                (RSP, false) => Some(-8),
                (RSP, true) => self.prologue.rsp,
                (RBP, true) => self.prologue.rbp,
                _ => None,
            },
            _ => None,
        }
    }

    /// Traces a variable's slot back to the registers that the prologue fills it from.
    fn spilled(&self, at: &Expression, size: u64) -> Option<Place> {
        let operations = at.operations();
        let [Operation::FrameOffset { offset }, rest @ ..] = &operations[..] else { return None };
        let slot = self.frame_base(true)?.checked_add(*offset)?;
        match rest {
            [] if slot >= 0 => Some(Place::on_stack(i32::try_from(slot).ok()?.checked_add(8)?, size)),
            [] => Some(Place::Pieces(self.prologue.origin(slot, size.min(MOST_BYTES))?)),
            [Operation::Deref { .. }] => Some(Place::behind(self.prologue.origin(slot, 8)?[0].0?, 0, size)),
            _ => None,
        }
    }

    fn direct(&self, at: &Expression, size: u64) -> Option<Place> {
        let operations = at.operations();
        if !operations.iter().any(|operation| matches!(operation, Operation::Piece { .. })) {
            return self.whole(&operations, size, at.encoding);
        }
        let mut pieces = Vec::new();
        for piece in operations.split_inclusive(|operation| matches!(operation, Operation::Piece { .. })) {
            let [location @ .., Operation::Piece { size_in_bits, bit_offset: None }] = piece else { return None };
            let size = Some(size_in_bits / 8).filter(|&size| size <= MOST_BYTES && size_in_bits % 8 == 0)?;
            match self.whole(location, size, at.encoding) {
                Some(Place::Pieces(known)) => pieces.extend(known),
                _ => pieces.push((None, size as u8)),
            }
        }
        pieces.iter().any(|(source, _)| source.is_some()).then_some(Place::Pieces(pieces))
    }

    fn whole(&self, operations: &[Operation<super::Bytes>], size: u64, encoding: gimli::Encoding) -> Option<Place> {
        let caller_slot = |offset: i64| {
            i32::try_from(offset).ok().filter(|&offset| offset >= 8).map(|offset| Place::on_stack(offset, size))
        };
        match operations {
            [Operation::Register { register }] => match Register::from_dwarf(*register)? {
                xmm if xmm.is_xmm() => Some(Place::words(size, [Source::Register(xmm), Source::XmmHigh(xmm)])),
                general => (general.0 < 16).then(|| Place::words(size, [Source::Register(general)])),
            },
            [Operation::EntryValue { expression }, Operation::StackValue] => {
                let inner = Expression { code: gimli::Expression(expression.clone()), encoding }.operations();
                self.whole(inner.get(..1).filter(|only| matches!(only, [Operation::Register { .. }]))?, size, encoding)
            }
            [Operation::FrameOffset { offset }] => {
                caller_slot(self.frame_base(false)?.checked_add(*offset)?.checked_add(8)?)
            }
            [Operation::RegisterOffset { register, offset, .. }] => {
                match Register::from_dwarf(*register).filter(|r| r.0 < 16)? {
                    RSP => caller_slot(*offset),
                    pointer => Some(Place::behind(Source::Register(pointer), i32::try_from(*offset).ok()?, size)),
                }
            }
            [Operation::UnsignedConstant { value }, Operation::StackValue] => {
                Some(Place::Constant(value.to_le_bytes().into()))
            }
            [Operation::SignedConstant { value }, Operation::StackValue] => {
                Some(Place::Constant(value.to_le_bytes().into()))
            }
            [Operation::ImplicitValue { data }] => Some(Place::Constant(data.to_vec())),
            _ => None,
        }
    }
}
