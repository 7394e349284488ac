//! Sets of frame offsets.

use std::{ops::Range, rc::Rc};

/// Sorted ranges with gaps between them. Neighbouring instructions mostly share one set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spans(Rc<[Range<i64>]>);

impl Spans {
    /// The parts of the set that lie in `range`.
    pub fn within(&self, range: Range<i64>) -> impl Iterator<Item = Range<i64>> {
        let spans = self.0[self.0.partition_point(|span| span.end <= range.start)..].iter();
        spans.take_while(move |s| s.start < range.end).map(move |s| s.start.max(range.start)..s.end.min(range.end))
    }

    /// Whether all of `range` is in the set.
    pub fn covers(&self, range: Range<i64>) -> bool {
        self.within(range.clone()).next() == Some(range)
    }

    /// Whether any of `range` is in the set.
    pub fn meets(&self, range: Range<i64>) -> bool {
        self.within(range).next().is_some()
    }

    pub(super) fn insert(&mut self, range: Range<i64>) {
        if !range.is_empty() {
            self.unite(&Self([range].into()));
        }
    }

    pub(super) fn unite(&mut self, other: &Self) {
        if Rc::ptr_eq(&self.0, &other.0) || other.0.iter().all(|span| self.covers(span.clone())) {
            return;
        }
        let mut all = [&self.0[..], &other.0].concat();
        all.sort_by_key(|span| span.start);
        all.dedup_by(|next, kept| {
            let joins = next.start <= kept.end;
            kept.end = if joins { kept.end.max(next.end) } else { kept.end };
            joins
        });
        self.0 = all.into();
    }

    pub(super) fn intersect(&mut self, other: &Self) {
        if self != other {
            self.0 = self.0.iter().flat_map(|span| other.within(span.clone())).collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Spans;

    #[test]
    fn spans_agree_with_bit_sets() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut random_set = || {
            let (mut spans, mut bits) = (Spans::default(), 0_u64);
            for _ in 0..5 {
                let (start, length) = (random.u64(..56), random.u64(..8));
                spans.insert(start as i64..(start + length) as i64);
                bits |= ((1 << length) - 1) << start;
            }
            (spans, bits)
        };
        let bits_of = |spans: &Spans| spans.within(0..64).flatten().fold(0, |bits, bit| bits | 1_u64 << bit);
        for _ in 0..500 {
            let ((mut either, a), (other, b)) = (random_set(), random_set());
            let mut both = either.clone();
            either.unite(&other);
            both.intersect(&other);
            assert_eq!([bits_of(&either), bits_of(&both)], [a | b, a & b]);
            assert_eq!(either.covers(8..16), (a | b) >> 8 & 0xff == 0xff);
        }
    }
}
