//! What replaying a write log will cost, worked out before it is replayed.
//!
//! An entry of two words can stand for thousands of operations, and one operation for a copy of gigabytes.

use crate::run::{Op, Probe, Role, header};

/// A fill or a copy of so many bytes takes about as long as one other operation.
const BYTES_PER_OPERATION: u64 = 32;

/// The cost of some entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Cost {
    /// The time, in plain operations.
    pub operations: u64,
    /// The most memory that its copies and fills can take.
    pub bytes: u64,
}

/// A run of code, reduced to what its cost depends on.
#[derive(Default)]
pub(super) struct RunShape {
    operations: u64,
    /// Each fill and copy, after the offset of its words.
    strings: Box<[(usize, Op)]>,
}

/// The shapes of all probes, by their numbers.
#[derive(Default)]
pub(super) struct Shapes(Vec<RunShape>);

impl Cost {
    fn add(&mut self, other: Self) {
        self.operations = self.operations.saturating_add(other.operations);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }

    /// Of an [`Op::Fill`] or an [`Op::Copy`] that takes these words.
    fn of_string(op: Op, [first, second, third]: [u64; 3]) -> Self {
        /// The replay makes the whole pages of a fill share one copy, and needs only an entry for each.
        const FILLED_BYTES_PER_BYTE: u64 = 16;
        /// The time that a copy takes for each piece, in plain operations.
        const OPERATIONS_PER_PIECE: u64 = 16;
        if let Op::Fill(_) = op {
            let length = first.abs_diff(second);
            return Self { operations: length / BYTES_PER_OPERATION, bytes: length / FILLED_BYTES_PER_BYTE };
        }
        // A copy that reads what it has written goes in pieces no longer than its distance.
        let (length, distance) = (first.abs_diff(third), first.abs_diff(second).max(1));
        let is_piecewise = first > second || first > third;
        let pieces = if is_piecewise { length / distance } else { 0 };
        let operations = pieces.saturating_mul(OPERATIONS_PER_PIECE).saturating_add(length / BYTES_PER_OPERATION);
        Self { operations, bytes: length }
    }
}

impl RunShape {
    pub fn of(ops: &[Op]) -> Self {
        let (mut strings, mut offset) = (Vec::new(), 0);
        for op in ops {
            if let Op::Fill(_) | Op::Copy(_) = op {
                strings.push((offset, *op));
            }
            offset += op.words();
        }
        Self { operations: ops.len() as u64, strings: strings.into() }
    }

    /// The cost of one entry, whose operations take `words`.
    #[inline]
    pub fn cost(&self, words: &[u64]) -> Cost {
        let mut cost = Cost { operations: self.operations, bytes: 0 };
        for &(offset, op) in &self.strings {
            if let Some(&taken) = words.get(offset..).and_then(<[u64]>::first_chunk) {
                cost.add(Cost::of_string(op, taken));
            }
        }
        cost
    }
}

impl Shapes {
    pub fn add(&mut self, probes: &[Probe]) {
        let shape =
            |probe: &Probe| if let Role::Run(ops) = &probe.role { RunShape::of(ops) } else { RunShape::default() };
        self.0.extend(probes.iter().map(shape));
    }

    /// Splits whole entries off `words` until they cost `enough` operations, and gives them with their cost.
    pub fn split_off<'w>(&self, words: &mut &'w [u64], enough: u64) -> (&'w [u64], Cost) {
        let (mut length, mut cost) = (0, Cost::default());
        while cost.operations < enough
            && let Some(&first) = words.get(length)
        {
            let end = words.len().min(length + 2 + header::sources(first));
            if let Some(shape) = self.0.get(header::probe(first) as usize) {
                cost.add(shape.cost(&words[length + 1..end]));
            }
            length = end;
        }
        let taken;
        (taken, *words) = words.split_at(length);
        (taken, cost)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn a_copy_costs_its_length_and_far_more_if_it_overlaps_its_source() {
        let shape = RunShape::of(&[Op::Flags, Op::Copy(1)]);
        let copy_from = |source| shape.cost(&[0, 8 * MIB, source, 9 * MIB]);
        assert_eq!(copy_from(16 * MIB), Cost { operations: 2 + MIB / 32, bytes: MIB });
        assert_eq!(copy_from(8 * MIB - 1).operations, 2 + MIB / 32 + 16 * MIB);
        assert_eq!(shape.cost(&[0, 8 * MIB]), Cost { operations: 2, bytes: 0 });
    }

    #[test]
    fn a_batch_is_split_between_entries() {
        let shapes = Shapes(vec![RunShape::of(&[Op::Depart; 10]), RunShape::default()]);
        let batch = [header::of(0, 1), 5, 6, header::of(1, 0), 7, header::of(0, 0), 8, header::of(0, 9)];
        let mut rest = &batch[..];
        let mut next = || {
            let (words, cost) = shapes.split_off(&mut rest, 15);
            (words.len(), cost.operations)
        };
        assert_eq!([next(), next(), next()], [(7, 20), (1, 10), (0, 0)]);
    }
}
