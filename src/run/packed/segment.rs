//! Items that are packed together.

use super::{Packable, SEGMENT};

/// [`SEGMENT`] items. A field of item `i` is `base + i * step`, plus a remainder of as few bytes as will do.
pub(super) struct Segment<T: Packable> {
    base: T::Fields,
    step: T::Fields,
    /// The bytes in each field's remainder.
    pub width: T::Fields,
    /// One row of remainders for each item.
    rows: Box<[u8]>,
}

impl<T: Packable> Segment<T> {
    pub fn pack(items: &[T; SEGMENT]) -> Self {
        let (first, last) = (items[0].to_fields(), items[SEGMENT - 1].to_fields());
        let mut segment = Self { base: first, step: first, width: T::Fields::default(), rows: Box::default() };
        for (step, last) in segment.step.as_mut().iter_mut().zip(last.as_ref()) {
            *step = (last.wrapping_sub(*step).cast_signed() / (SEGMENT as i64 - 1)).cast_unsigned();
        }
        let (mut least, mut greatest) = (T::Fields::default(), T::Fields::default());
        for (index, item) in items.iter().enumerate() {
            let remainders = segment.remainders(index, *item);
            if remainders.as_ref().iter().fold(0, |any, remainder| any | remainder) == 0 {
                continue;
            }
            for ((least, greatest), remainder) in
                least.as_mut().iter_mut().zip(greatest.as_mut()).zip(remainders.as_ref())
            {
                *least = least.cast_signed().min(remainder.cast_signed()).cast_unsigned();
                *greatest = greatest.cast_signed().max(remainder.cast_signed()).cast_unsigned();
            }
        }
        for (field, (least, greatest)) in least.as_ref().iter().zip(greatest.as_ref()).enumerate() {
            let bits = u64::BITS - greatest.wrapping_sub(*least).leading_zeros();
            segment.width.as_mut()[field] = bits.div_ceil(8).into();
            segment.base.as_mut()[field] = first.as_ref()[field].wrapping_add(*least);
        }
        segment.rows = segment.rows_of(items);
        segment
    }

    fn rows_of(&self, items: &[T; SEGMENT]) -> Box<[u8]> {
        let row_bytes = self.width.as_ref().iter().sum::<u64>() as usize;
        if row_bytes == 0 {
            return Box::default();
        }
        // Each remainder is written as a whole word, whose unused bytes the next one overwrites.
        let (mut rows, mut end) = (vec![0; SEGMENT * row_bytes + 8], 0);
        for (index, item) in items.iter().enumerate() {
            for (remainder, width) in self.remainders(index, *item).as_ref().iter().zip(self.width.as_ref()) {
                rows[end..end + 8].copy_from_slice(&remainder.to_le_bytes());
                end += *width as usize;
            }
        }
        rows.into()
    }

    /// The fields of the item at `index`, but for their remainders.
    #[inline(always)]
    fn predicted(&self, index: usize) -> T::Fields {
        let mut fields = self.base;
        for (field, step) in fields.as_mut().iter_mut().zip(self.step.as_ref()) {
            *field = field.wrapping_add(step.wrapping_mul(index as u64));
        }
        fields
    }

    #[inline(always)]
    fn remainders(&self, index: usize, item: T) -> T::Fields {
        let mut fields = item.to_fields();
        for (field, predicted) in fields.as_mut().iter_mut().zip(self.predicted(index).as_ref()) {
            *field = field.wrapping_sub(*predicted);
        }
        fields
    }

    pub fn get(&self, index: usize) -> T {
        let mut fields = self.predicted(index);
        if !self.rows.is_empty() {
            let mut row = &self.rows[self.rows.len() / SEGMENT * index..];
            for (field, &width) in fields.as_mut().iter_mut().zip(self.width.as_ref()).filter(|(_, width)| **width > 0)
            {
                let word = row.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
                *field = field.wrapping_add(word & (u64::MAX >> (64 - 8 * width)));
                row = &row[width as usize..];
            }
        }
        T::from_fields(fields)
    }
}
