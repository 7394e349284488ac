//! The short spelling of stack addresses, on a page that gives their first digits once.

use crate::value::{push_address, push_hex};

/// Spells stack addresses by their last digits, where they share the rest with one address that a heading gives.
#[derive(Clone, Copy, Debug)]
pub struct ShortAddresses {
    prefix: u64,
    /// The address that the legend spells both ways.
    example: u64,
    digits: usize,
}

impl ShortAddresses {
    /// The shortest spelling, of four digits or more, that tells apart all addresses from `low` to `high`.
    pub fn between(low: u64, high: u64) -> Self {
        let digits = (64 - (low ^ high).leading_zeros()).div_ceil(4).clamp(4, 15) as usize;
        Self { prefix: high >> (4 * digits), example: high, digits }
    }

    /// How many columns a short address takes.
    pub fn width(self) -> usize {
        self.digits
    }

    /// The short spelling, or the full one with `0x` for an address elsewhere.
    pub fn spell(self, address: u64) -> String {
        let mut text = String::with_capacity(32);
        match address >> (4 * self.digits) == self.prefix {
            true => push_hex(&mut text, (address & ((1 << (4 * self.digits)) - 1)).into(), self.digits),
            false => push_address(&mut text, address.into()),
        }
        text
    }

    /// The same for a word that may be no address at all. A small one keeps its `0x`.
    pub fn shorten(self, word: u64) -> Option<String> {
        (word > 0xffff).then(|| self.spell(word))
    }

    /// The same spelling, with `address` in its legend if that is one of the short ones.
    pub fn explained_by(self, address: u64) -> Self {
        if address >> (4 * self.digits) == self.prefix { Self { example: address, ..self } } else { self }
    }

    /// Such as `cd48 is short for 0x7fffffffcd48`.
    pub fn legend(self) -> String {
        format!("{} is short for {:#x}", self.spell(self.example), self.example)
    }
}
