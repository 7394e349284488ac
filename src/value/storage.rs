//! Where a value's bytes come from.

use super::{Destination, MAX_TEXT, Pointer};
use crate::binary::Modules;
use std::{ops::Range, rc::Rc};

/// The traced program's memory, as far as it is known. Values read through it what their pointers lead to.
pub trait AddressSpace {
    /// Sets each of the bytes from `address` on that is known. The others come as `None`, and are left so.
    fn fill(&self, address: u64, into: &mut [Option<u8>]);

    /// The bytes that a `char` pointer leads to: at most `MAX_TEXT`, and none if they are not known.
    fn text_at(&self, address: u64) -> Vec<u8> {
        let mut bytes = [None; MAX_TEXT];
        self.fill(address, &mut bytes);
        bytes.into_iter().map_while(|byte| byte).collect()
    }

    /// The heap block that a pointer to `address`, kept at `home`, leads into. It is empty if it has been freed.
    fn block_at(&self, _address: u64, _home: Option<u64>) -> Option<Range<u64>> {
        None
    }

    /// The loaded files, which tell whose a vtable is.
    fn modules(&self) -> Option<&Modules> {
        None
    }

    /// A name for where `pointer` leads, which its value keeps.
    fn target(&self, _pointer: &Pointer<'_>) -> Option<Rc<Destination>> {
        None
    }
}

/// Sets the start of `into` to the `known` bytes.
pub fn fill_from(known: &[u8], into: &mut [Option<u8>]) {
    into.iter_mut().zip(known).for_each(|(byte, known)| *byte = Some(*known));
}

/// The constants of the traced files, which read the same at any time.
impl AddressSpace for Modules {
    fn fill(&self, address: u64, into: &mut [Option<u8>]) {
        fill_from(self.traced_constant_at(address), into);
    }
}

/// The bytes of one value, from its first on.
#[derive(Clone, Copy, Debug)]
pub struct Storage<'a> {
    /// Where it is, unless that is a register or is not known.
    pub address: Option<u64>,
    /// None if they are to be read at the address.
    bytes: Option<&'a [Option<u8>]>,
}

impl<'a> Storage<'a> {
    /// Memory from `address` on, which is read only as far as it is needed.
    pub fn at(address: u64) -> Self {
        Self { address: Some(address), bytes: None }
    }

    /// Bytes that are at hand. An aggregate is cut where they end.
    pub fn of(bytes: &'a [Option<u8>], address: Option<u64>) -> Self {
        Self { address, bytes: Some(bytes) }
    }

    /// The part from `offset` on.
    pub fn skip(self, offset: u64) -> Self {
        Self {
            address: self.address.map(|address| address.wrapping_add(offset)),
            bytes: self.bytes.map(|bytes| bytes.get(offset as usize..).unwrap_or_default()),
        }
    }

    /// Whether the bytes at hand have ended.
    pub(super) fn is_exhausted(self) -> bool {
        self.bytes.is_some_and(<[_]>::is_empty)
    }

    /// As [`AddressSpace::fill`], for its first bytes.
    pub(super) fn fill(self, space: &dyn AddressSpace, into: &mut [Option<u8>]) {
        match (self.bytes, self.address) {
            (Some(bytes), _) => into.iter_mut().zip(bytes).for_each(|(byte, known)| *byte = *known),
            (None, Some(address)) => space.fill(address, into),
            (None, None) => {}
        }
    }

    /// Its first bytes, up to `length` or the first unknown one.
    pub(super) fn prefix(self, space: &dyn AddressSpace, length: usize) -> Vec<u8> {
        let mut bytes = vec![None; length];
        self.fill(space, &mut bytes);
        bytes.into_iter().map_while(|byte| byte).collect()
    }

    /// The little-endian field of 1 to 128 bits from bit `start` on, if each of its bytes is known.
    pub(super) fn bits(self, space: &dyn AddressSpace, start: u64, width: u64) -> Option<u128> {
        let (mut buffer, shift) = ([None; 16], start % 8);
        let covering = buffer.get_mut(..shift.checked_add(width)?.div_ceil(8) as usize).filter(|_| width > 0)?;
        self.skip(start / 8).fill(space, covering);
        let whole = covering.iter().rev().try_fold(0_u128, |sum, byte| Some(sum << 8 | u128::from((*byte)?)))?;
        let mask = u128::MAX >> (128 - width);
        Some(whole >> shift & mask)
    }

    /// The eight bytes at `offset`.
    pub fn word(self, space: &dyn AddressSpace, offset: u64) -> Option<u64> {
        self.skip(offset).bits(space, 0, 64).map(|word| word as u64)
    }
}
