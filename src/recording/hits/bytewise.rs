//! Unpacks the hits of formats 1 and 2, which have an operation for each miss.
//!
//! Each starts with a byte: a count of correct words in its high five bits, and a code in its low three.

/// Codes 0 to 5 and 7 are a difference in one byte more than that. This one is a new distance in 3 bytes.
const DISTANCE: u8 = 6;
/// A count that stands for one in the next 3 bytes, with no miss after it.
const LONG_RUN: usize = 31;

/// Fills `words`. Gives None if the bytes do not stand for that many.
pub fn unpack(mut bytes: &[u8], words: &mut [u64]) -> Option<()> {
    let (mut at, mut distance) = (0_usize, 1);
    while let Some((&operation, rest)) = bytes.split_first() {
        let (count, code) = (usize::from(operation >> 3), operation & 7);
        let length = if count == LONG_RUN || code == DISTANCE { 3 } else { usize::from(code) + 1 };
        let padded =
            rest.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|i| rest.get(i).copied().unwrap_or(0)));
        let number = u64::from_le_bytes(padded) & u64::MAX >> (64 - 8 * length);
        bytes = rest.get(length..)?;

        let run = if count == LONG_RUN { number as usize } else { count };
        repeat(words, at, distance, run)?;
        at += run;
        if count != LONG_RUN {
            distance = if code == DISTANCE { number as usize } else { distance };
            let predicted = if at == 0 { 0 } else { *words.get(at.checked_sub(distance)?)? };
            let difference = if code == DISTANCE { 0 } else { number >> 1 ^ (number & 1).wrapping_neg() };
            *words.get_mut(at)? = predicted.wrapping_add(difference);
            at += 1;
        }
    }
    (at == words.len()).then_some(())
}

/// Copies `count` words to `at` from `distance` before it. The two stretches may overlap.
#[inline(always)]
fn repeat(words: &mut [u64], at: usize, distance: usize, count: usize) -> Option<()> {
    /// Copying a fixed number of words is quicker than copying fewer. The rest are overwritten later.
    const STRIDE: usize = 8;
    if distance >= STRIDE && at + count + STRIDE <= words.len() {
        let from = at.checked_sub(distance)?;
        (0..count.max(1))
            .step_by(STRIDE)
            .for_each(|done| words.copy_within(from + done..from + done + STRIDE, at + done));
        return Some(());
    }
    (at..at + count).try_for_each(|to| {
        *words.get_mut(to)? = *words.get(to.checked_sub(distance)?)?;
        Some(())
    })
}
