//! When a byte was last written, and by whom.

use crate::run::StoreKind;

/// Who made a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Writer {
    /// Nobody has, since the bytes were mapped or became part of a frame.
    Nobody,
    /// The traced instruction of this number.
    Instruction(u32),
    /// Untraced code or the kernel, on behalf of the traced instruction of this number if there is one.
    Library(Option<u32>),
    /// Two snapshots differ, and nothing tells why.
    Unseen,
}

/// The last write of a byte.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// The [`crate::run::Machine::step`] that it belongs to, or 0 if there was none.
    pub step: u32,
    /// The kind of store in two bits, the kind of writer in two more, and then an instruction's number plus one.
    tag: u32,
}

impl Stamp {
    /// Of bytes that were there when the log began. They may be anything, a return address too.
    pub(in crate::run) const LOADED: Self = Self { step: 0, tag: 3 };

    pub(in crate::run) fn new(step: u32, writer: Writer) -> Self {
        let (kind, instruction) = match writer {
            Writer::Nobody => (0, None),
            Writer::Instruction(number) => (1, Some(number)),
            Writer::Library(number) => (2, number),
            Writer::Unseen => (3, None),
        };
        Self { step, tag: instruction.map_or(0, |number| number.wrapping_add(1)) << 4 | kind << 2 }
    }

    #[inline(always)]
    pub(in crate::run) fn of_kind(self, kind: StoreKind) -> Self {
        let bits = match kind {
            StoreKind::Other => 0,
            StoreKind::FrameWord => 1,
            StoreKind::Push => 2,
        };
        Self { tag: self.tag | bits, ..self }
    }

    /// Who made it.
    pub fn writer(self) -> Writer {
        match (self.tag >> 2 & 3, (self.tag >> 4).checked_sub(1)) {
            (1, Some(number)) => Writer::Instruction(number),
            (2, number) => Writer::Library(number),
            (3, _) => Writer::Unseen,
            _ => Writer::Nobody,
        }
    }

    /// How it was made, unless that is not known.
    #[inline(always)]
    pub fn kind(self) -> Option<StoreKind> {
        const KINDS: &[Option<StoreKind>; 4] =
            &[Some(StoreKind::Other), Some(StoreKind::FrameWord), Some(StoreKind::Push), None];
        KINDS[self.tag as usize & 3]
    }
}
