//! Where a function's arguments are at its first instruction, and its result at `ret`.
//!
//! DWARF's locations are wrong there in unoptimised code, and the ABI is wrong for a function whose compiler saw
//! all its callers. gcc does not even say which convention a function has. So each convention that may apply is
//! tested against DWARF and the function's own code, and what neither settles is unavailable.

use super::{
    Function, Image, Kind, Language, Type,
    abi::{self, Assignment, Convention, WideIntegers},
    dwarf::Prototype,
    entry::{Entry, forget_reassigned},
    register::{ARGUMENTS, RAX, RCX, RDI, RDX, RSI, Register},
    value::Why,
};
use serde::{Deserialize, Serialize};
use std::rc::Rc;

/// A larger value is captured up to here, and printed with `...` for the rest.
pub(super) const MOST_BYTES: u64 = 128;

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

    /// Each byte's word and its index there, in one spelling for each byte of the stack.
    fn bytes(&self) -> impl Iterator<Item = Option<(Source, i32)>> {
        let pieces = if let Self::Pieces(pieces) = self { &pieces[..] } else { &[] };
        pieces.iter().flat_map(|&(source, length)| {
            (0..i32::from(length)).map(move |index| match source? {
                Source::Stack(offset) => Some((Source::Stack(0), offset.wrapping_add(index))),
                other => Some((other, index)),
            })
        })
    }

    pub(super) fn contradicts(&self, other: &Self) -> bool {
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
    /// The compiler may have stopped computing the result, if no caller reads it.
    pub may_drop_result: bool,
}

impl Signature {
    pub(super) fn of(function: &Function, image: &Image) -> Self {
        let prototype = image.debug().zip(function.die).and_then(|(debug, die)| debug.prototype(die, function.entry));
        let Some(prototype) = prototype.filter(|_| function.typed) else {
            return Self::default();
        };
        let (llvm, rust) = (function.compiler.is_llvm(), function.compiler.language == Language::Rust);
        let entry = Entry::new(function, image, &prototype);
        let types: Vec<_> = prototype.parameters.iter().map(|parameter| &*parameter.ty).collect();
        let (conventions, foreign_order) = conventions(function, &prototype);
        let assign = |convention: &Convention| convention.assign(&types, prototype.result.as_deref());
        let candidates: Vec<_> = conventions.iter().map(assign).collect();
        let plausible = entry.plausible(&candidates);
        let likeliest = plausible.first().copied().unwrap_or(&candidates[0]);

        let is_rewritten = function.private_abi || prototype.convention == Some(gimli::DW_CC_nocall);
        let promoted = prototype.unprototyped && types.iter().any(|ty| matches!(ty.kind, Kind::Float) && ty.size == 4);
        let is_foreign = rust || foreign_order.is_some();
        let is_private = is_foreign || is_rewritten || promoted;
        let is_refuted = !is_private && plausible.is_empty();
        let follows_abi = !is_private && !is_refuted;

        let parameter = |(index, variable): (usize, &super::Variable)| {
            let by_abi = &likeliest.arguments[index];
            let is_agreed = follows_abi && plausible.iter().all(|other| other.arguments[index] == *by_abi);
            let place = if is_agreed { by_abi.clone() } else { entry.place(index, by_abi, is_refuted) };
            let place = if is_private { place } else { entry.filled_part(index, place) };
            Parameter { name: variable.name.clone(), ty: variable.ty.clone(), place }
        };
        let mut parameters: Vec<_> = prototype.parameters.iter().enumerate().map(parameter).collect();
        if !follows_abi && function.optimised && llvm {
            forget_reassigned(&mut parameters, foreign_order.unwrap_or(likeliest.convention.registers()));
        }
        let result = prototype.result.clone().zip(likeliest.result.clone()).map(|(ty, by_abi)| {
            // Every convention returns a word in rax or xmm0.
            let is_word = ty.is_scalar() && ty.size <= 8;
            let is_doubted = is_foreign
                || is_refuted && !(by_abi.is_indirect() && ty.size > 16)
                || abi::may_hide_bit_field(&ty)
                || plausible.iter().any(|other: &&Assignment| other.result != likeliest.result);
            let place = match by_abi {
                _ if is_word => by_abi,
                _ if rust => Place::Unavailable(Why::RustAbi),
                _ if is_doubted || !entry.can_return_in(&by_abi, likeliest) => Place::Unavailable(Why::UnknownPlace),
                _ => by_abi,
            };
            Parameter { name: String::new(), ty, place }
        });
        // Link-time optimisation drops results even from code that was compiled without optimisation.
        let is_linked_whole = llvm
            && !rust
            && !prototype.shares_section
            && image.symbol_at(function.entry).is_none_or(|symbol| symbol.local);
        let may_drop_result = is_rewritten
            || is_linked_whole && result.as_ref().is_some_and(|result| !entry.computes_only_to_return(&result.place));
        Self { known: true, parameters, variadic: prototype.variadic, result, may_drop_result }
    }
}

/// The conventions that a function may have, the likeliest first. If it has one whose rules are not modelled here,
/// also the order in which that one hands out general registers.
fn conventions(function: &Function, prototype: &Prototype) -> (Vec<Convention>, Option<&'static [Register]>) {
    use WideIntegers::{Aligned, Packed, SkipsRegister, Split};
    const FIRST_VENDOR_VALUE: u8 = gimli::DW_CC_lo_user.0;
    // LLVM's values of `DW_AT_calling_convention`.
    const VECTORCALL: u8 = 0xc0;
    const WIN64: u8 = 0xc1;
    const SYSTEM_V: u8 = 0xc2;
    const PRESERVE_MOST: u8 = 0xc9;
    const PRESERVE_ALL: u8 = 0xca;
    const REGCALL: u8 = 0xcb;
    const REGCALL_ARGUMENTS: [Register; 5] = [RAX, RCX, RDX, RDI, RSI];

    let llvm = function.compiler.is_llvm();
    let variants: &[_] = match prototype.parameters.iter().any(|parameter| abi::is_wide_integer(&parameter.ty)) {
        true if llvm => &[Aligned, Packed, Split, SkipsRegister],
        true => &[Aligned, Packed],
        false => &[Aligned],
    };
    let system_v = variants.iter().copied().map(Convention::SystemV);
    let microsoft = Convention::Microsoft { llvm };
    match prototype.convention.map(|convention| convention.0) {
        None if !llvm => (system_v.chain([microsoft]).collect(), None),
        None | Some(..FIRST_VENDOR_VALUE | SYSTEM_V | PRESERVE_MOST | PRESERVE_ALL) => (system_v.collect(), None),
        Some(WIN64) => (vec![microsoft], None),
        Some(VECTORCALL) => (vec![microsoft], Some(&abi::MICROSOFT_ARGUMENTS)),
        Some(REGCALL) => (system_v.collect(), Some(&REGCALL_ARGUMENTS)),
        Some(_) => (system_v.collect(), Some(&ARGUMENTS)),
    }
}
