//! The first word of a hit: which probe fired, and how many words it captured.
//!
//! Its high bits are a mark that real values seldom have, so a recording can find hits without parsing them.
//! A probe stores it as one sign-extended 32-bit number.

const MARK: u64 = 0xffff_ffff_8000_0000;
const COUNT_BITS: u32 = 7;
/// The bits from this one up are the same in the headers of all hits that could be read.
pub const MARK_SHIFT: u32 = UNREADABLE.ilog2();
/// Set if a source could not be read, so that the hit's values cannot be trusted.
pub const UNREADABLE: u64 = 1 << 30;
/// The most words that one probe captures.
pub const MAX_SOURCES: usize = (1 << COUNT_BITS) - 1;
/// The most probes that one run has.
pub const MAX_PROBES: u32 = UNREADABLE as u32 >> COUNT_BITS;

/// The header of a probe's hits.
pub fn of(probe: u32, sources: usize) -> u64 {
    MARK | u64::from(probe) << COUNT_BITS | sources as u64
}

/// The probe that a header names.
#[inline(always)]
pub fn probe(header: u64) -> u32 {
    (header as u32 >> COUNT_BITS) % MAX_PROBES
}

/// How many words follow the header and rsp.
#[inline(always)]
pub fn sources(header: u64) -> usize {
    header as usize & MAX_SOURCES
}

/// Whether a word looks like a header. A value can too.
#[inline(always)]
pub fn is_one(word: u64) -> bool {
    word ^ MARK < UNREADABLE
}
