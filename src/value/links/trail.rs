//! Short cuts through long arrays and containers, so that naming a store does not cost their length.

use std::ops::Range;

/// What a line has written, as a sign of the way that it took there.
pub trait Trail {
    /// The starts of the heap blocks that it has written or freed.
    fn blocks(&self) -> &[u64];

    /// The addresses in `range` that it has written, and then those that hold the start of one of its blocks.
    fn signs(&self, range: Range<u64>) -> Box<dyn Iterator<Item = u64> + '_>;

    /// The addresses in `range` whose words point to something that seems to hold such a start.
    fn signs_behind(&self, range: Range<u64>) -> Box<dyn Iterator<Item = u64> + '_>;
}

/// Which of a value's links are wanted.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// Every one.
    All,
    /// The first pointers that the source sees.
    First,
    /// The same, but of many elements only those on a trail, if any is.
    Along(&'a dyn Trail),
    /// The same, even if none is.
    OnlyAlong(&'a dyn Trail),
}
