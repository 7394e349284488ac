//! What changes from step to step is kept as its changes alone, so a timeline grows with what the program does and
//! not with what is on screen.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Rows of numbers. It is written column by column, each number as its difference from the one before, which makes
/// a loop's rows alike and so lets them compress.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series<const COLUMNS: usize>(pub Vec<[u64; COLUMNS]>);

/// A number that changes: each step at which it does, with its new value. It is 0 until then.
pub type Track = Series<2>;

impl Track {
    /// Its value at a step.
    pub fn at(&self, step: usize) -> u64 {
        let changes = self.0.partition_point(|[from, _]| *from <= step as u64);
        changes.checked_sub(1).map_or(0, |last| self.0[last][1])
    }

    /// The same for a track of [`super::Id`]s, ready to index their table.
    pub fn index_at(&self, step: usize) -> usize {
        self.at(step) as usize
    }

    /// Its newest value.
    pub fn last(&self) -> u64 {
        self.0.last().map_or(0, |[_, value]| *value)
    }

    /// Gives it a value from `step` on, which is no earlier than any before.
    #[inline]
    pub(super) fn set(&mut self, step: usize, value: impl Into<u64>) {
        let value = value.into();
        self.0.pop_if(|[from, _]| *from == step as u64);
        if self.last() != value {
            self.0.push([step as u64, value]);
        }
    }

    /// Each value that it takes, with the steps that have it, in a timeline of `length` steps.
    pub fn spans(&self, length: usize) -> impl DoubleEndedIterator<Item = (std::ops::Range<usize>, u64)> {
        self.0.iter().enumerate().map(move |(index, &[from, value])| {
            let end = self.0.get(index + 1).map_or(length, |[next, _]| *next as usize);
            (from as usize..end, value)
        })
    }
}

impl<const COLUMNS: usize> Serialize for Series<COLUMNS> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let differences = |column: usize| {
            let values = self.0.iter().map(move |row| row[column]);
            values.scan(0, |before, value| Some(value.wrapping_sub(std::mem::replace(before, value)) as i64))
        };
        serializer.collect_seq((0..COLUMNS).flat_map(differences))
    }
}

impl<'de, const COLUMNS: usize> Deserialize<'de> for Series<COLUMNS> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let differences = Vec::<i64>::deserialize(deserializer)?;
        let (length, mut row) = (differences.len() / COLUMNS, [0_u64; COLUMNS]);
        let rows = (0..length).map(|index| {
            row = std::array::from_fn(|column| row[column].wrapping_add_signed(differences[column * length + index]));
            row
        });
        Ok(Self(rows.collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::Track;

    #[test]
    fn a_track_gives_back_the_last_value_set_at_or_before_each_step() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut track, mut plain) = (Track::default(), vec![0]);
        for _ in 0..2000 {
            let value = *random.choice(&[0, 1, 2, u64::MAX, 1 << 47]).unwrap();
            plain.resize(plain.len() + random.usize(..3), *plain.last().unwrap());
            *plain.last_mut().unwrap() = value;
            track.set(plain.len() - 1, value);
        }
        assert!(track.0.windows(2).all(|pair| pair[0][0] < pair[1][0] && pair[0][1] != pair[1][1]));
        let read: Track = serde_json::from_str(&serde_json::to_string(&track).unwrap()).unwrap();
        assert_eq!((0..plain.len()).map(|step| read.at(step)).collect::<Vec<_>>(), plain);
    }
}
