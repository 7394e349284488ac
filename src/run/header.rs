//! The first word of a hit: which probe fired.
//!
//! Its high bits are a mark that real values seldom have, so a recording can find hits without parsing them.
//! A probe stores it as one sign-extended 32-bit number.

const MARK: u64 = 0xffff_ffff_8000_0000;
const MARK_BITS: u32 = 34;
/// Set if a source could not be read, so that the hit's values cannot be trusted.
pub const UNREADABLE: u64 = 1 << 29;

/// The header of a probe's hits.
pub fn of(probe: u32) -> u64 {
    MARK | u64::from(probe)
}

/// The probe that a header names.
#[inline(always)]
pub fn probe(header: u64) -> u32 {
    (header & (UNREADABLE - 1)) as u32
}

/// Whether a word looks like a header. A value can too.
#[inline(always)]
pub fn is_one(word: u64) -> bool {
    (word ^ MARK) >> (64 - MARK_BITS) == 0
}
