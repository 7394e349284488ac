//! Ranges of addresses. The traced program chooses them, so none may overflow.

use std::ops::Range;

/// The addresses of the word at `address`.
pub fn word_at(address: u64) -> Range<u64> {
    address..address.saturating_add(8)
}

/// Whether each starts before the other ends.
pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}
