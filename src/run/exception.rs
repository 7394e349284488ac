//! A C++ exception, as the Itanium ABI lays it out: a header, the unwinder's part of that last, and then the object.

use super::Captured;
use crate::binary::{
    RuntimeAddr, Source,
    register::{RAX, RDI, RSI, Register},
};

/// Offsets from the unwinder's part, which starts with eight characters that say whose exception it is.
const TYPE_INFO: i32 = -80;
const OBJECT: i32 = 32;
/// Those characters in libstdc++ and libc++. The eighth is 1 if the exception only stands for another.
const CLASSES: [u64; 2] = [u64::from_be_bytes(*b"GNUCC++\0"), u64::from_be_bytes(*b"CLNGC++\0")];

/// A C++ exception that is being thrown or caught.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exception {
    /// The address of what was thrown.
    pub object: u64,
    /// That of its `std::type_info`. There is none for what `std::rethrow_exception` throws.
    pub type_info: Option<u64>,
    /// The object's first bytes.
    pub first_word: u64,
    /// The `throw` or the `catch`, unless that is in untraced code.
    pub pc: Option<RuntimeAddr>,
    /// A `throw;` has thrown it again.
    pub is_rethrown: bool,
    /// It is seen only at a landing pad, so any machine shows what came after the frames that it ends.
    pub is_seen_late: bool,
}

impl Exception {
    /// What a probe captures at a call of `__cxa_throw`.
    pub(crate) const THROWN: [Source; 3] =
        [Source::Register(RDI), Source::Register(RSI), Source::BehindRegister(RDI, 0)];
    /// The same at a landing pad.
    pub(crate) const LANDED: [Source; 4] = header_in(RAX);
    /// The same at a call of `__cxa_begin_catch`.
    pub(crate) const CAUGHT: [Source; 4] = header_in(RDI);

    pub(super) fn as_thrown(captured: Captured<'_>) -> Option<Self> {
        let [object, type_info, first_word] = Self::THROWN.map(|source| captured.word(source));
        Some(Self {
            object: object?,
            type_info,
            first_word: first_word?,
            pc: None,
            is_rethrown: false,
            is_seen_late: false,
        })
    }

    pub(super) fn at_landing_pad(captured: Captured<'_>) -> Option<Self> {
        Self::from_header(captured, Self::LANDED).map(|exception| Self { is_seen_late: true, ..exception })
    }

    pub(super) fn as_caught(captured: Captured<'_>) -> Option<Self> {
        Self::from_header(captured, Self::CAUGHT)
    }

    /// None for a thread's cancellation, and for another language's exception.
    fn from_header(captured: Captured<'_>, sources: [Source; 4]) -> Option<Self> {
        let [header, class, type_info, first_word] = sources.map(|source| captured.word(source));
        let (class, object) =
            (class.filter(|class| CLASSES.contains(&(class & !1)))?, header?.wrapping_add(OBJECT as u64));
        let type_info = type_info.filter(|_| class & 1 == 0);
        Some(Self { object, type_info, first_word: first_word?, pc: None, is_rethrown: false, is_seen_late: false })
    }
}

const fn header_in(register: Register) -> [Source; 4] {
    use Source::BehindRegister;
    [
        Source::Register(register),
        BehindRegister(register, 0),
        BehindRegister(register, TYPE_INFO),
        BehindRegister(register, OBJECT),
    ]
}
