//! The memory of one process that may be a stack, besides its threads' own.

use super::{PAGE, StackKind};
use crate::run::StackNote;
use std::{collections::BTreeMap, ops::Range};

/// Ranges that do not overlap, each with a kind. A new one takes the place of what it covers.
#[derive(Clone, Default)]
struct Ranges(BTreeMap<u64, (u64, StackKind)>);

impl Ranges {
    fn at(&self, address: u64) -> Option<(Range<u64>, StackKind)> {
        let (&start, &(end, kind)) = self.0.range(..=address).next_back()?;
        (address < end).then_some((start..end, kind))
    }

    fn remove(&mut self, range: &Range<u64>) {
        while let Some((&start, &(end, kind))) = self.0.range(..range.end).next_back()
            && end > range.start
        {
            self.0.remove(&start);
            self.0.extend((start < range.start).then_some((start, (range.start, kind))));
            self.0.extend((end > range.end).then_some((range.end, (end, kind))));
        }
    }

    fn insert(&mut self, range: &Range<u64>, kind: StackKind) {
        if !range.is_empty() {
            self.remove(range);
            self.0.insert(range.start, (range.end, kind));
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Areas {
    /// What the program has said is a stack.
    declared: Ranges,
    mapped: Ranges,
}

impl Areas {
    pub fn note(&mut self, note: &StackNote) {
        match note {
            StackNote::SignalStack(range) => self.declared.insert(range, StackKind::Signal),
            StackNote::CoroutineStack(range) => self.declared.insert(range, StackKind::Coroutine),
            StackNote::Mapped(range) if !range.is_empty() => {
                self.declared.remove(range);
                self.mapped.insert(range, StackKind::Mapped);
            }
            StackNote::Guard(range) if !range.is_empty() => self.mapped.remove(range),
            _ => {}
        }
    }

    /// The signal stack or coroutine's stack that holds `rsp`, less any guard pages at its end.
    pub fn declared_at(&self, rsp: u64) -> Option<(Range<u64>, StackKind)> {
        let (declared, kind) = self.declared.at(rsp)?;
        let usable_start = self.mapped.at(rsp).map_or(0, |(mapping, _)| mapping.start);
        Some((declared.start.max(usable_start)..declared.end, kind))
    }

    /// The mapping that a stack fills, if its first frame is at `rsp`. One that starts lower is only a part of it.
    pub fn mapping_topped_by(&self, rsp: u64) -> Option<(Range<u64>, StackKind)> {
        self.mapped.at(rsp).filter(|(mapping, _)| mapping.end - rsp <= 2 * PAGE)
    }
}

#[cfg(test)]
mod tests {
    use super::{Ranges, StackKind};

    #[test]
    fn each_address_is_in_the_last_range_that_covered_it() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut ranges, mut expected) = (Ranges::default(), [None; 40]);
            for _ in 0..12 {
                let start = random.u64(..39);
                let range = start..random.u64(start + 1..=40);
                let kind = random.choice([None, Some(StackKind::Signal), Some(StackKind::Mapped)]).unwrap();
                match kind {
                    Some(kind) => ranges.insert(&range, kind),
                    None => ranges.remove(&range),
                }
                range.for_each(|address| expected[address as usize] = kind);
            }
            assert_eq!(std::array::from_fn(|at| ranges.at(at as u64).map(|(_, kind)| kind)), expected, "seed {seed}");
        }
    }
}
