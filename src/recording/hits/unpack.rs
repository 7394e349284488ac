//! Turns the bytes of [`super::Packer`] back into words.

use super::{MAX_AGO, REPEATED, STRETCH, TURN_BITS, TURN_BYTES, lanes::GROUP};

/// So many differences are decoded at a time.
const DECODED: usize = 512;
/// The differences that are kept from before those: the ones that are not used yet, and so all that a code can name.
const KEPT: usize = STRETCH;

/// Fills `words` from what [`super::Packer::pack`] gave for that many. Gives None if the bytes are not that.
pub fn unpack(packed: &[u8], words: &mut [u64]) -> Option<()> {
    let mut bytes = packed;
    let mut last = |count: usize, size: usize| bytes.split_off(bytes.len().checked_sub(count.checked_mul(size)?)?..);
    let ones = |bytes: &[u8]| bytes.chunks(8).map(|word| number(word).count_ones() as usize).sum::<usize>();
    let turn_count = number(last(1, 4)?) as usize;
    let (turns, has_misses) = (last(turn_count, TURN_BYTES)?, last(words.len().div_ceil(8 * STRETCH), 1)?);
    let masks = last(ones(has_misses), 4)?;
    let codes = last(ones(masks).div_ceil(GROUP), GROUP / 2)?;

    let mut differences = Differences { codes, bytes: packed, taken: 0, decoded: [0; _], next: KEPT + DECODED };
    let mut masks = masks.as_chunks().0.iter().map(|mask| u32::from_le_bytes(*mask));
    let turns = turns.as_chunks::<TURN_BYTES>().0.iter().map(|turn| number(turn) as usize);
    let mut turns = turns.map(|turn| (turn % (1 << TURN_BITS), turn >> TURN_BITS));
    let (mut distance, mut turn) = (1, turns.next().unwrap_or((usize::MAX, 0)));
    for (index, mut start) in (0..words.len()).step_by(STRETCH).enumerate() {
        let end = words.len().min(start + STRETCH);
        let (mut missed, mut differences) = if has_misses[index / 8] >> (index % 8) & 1 == 1 {
            masks.next().map(|mask| (mask, differences.take(mask.count_ones() as usize)))?
        } else {
            (0, &[][..])
        };
        while turn.0 < end {
            let length = turn.0.checked_sub(start)?;
            fill(words, start, length, distance, missed & !(u32::MAX << length), &mut differences);
            (start, distance, missed) = (turn.0, turn.1, missed >> length);
            turn = turns.next().unwrap_or((usize::MAX, 0));
        }
        fill(words, start, end - start, distance, missed & u32::MAX >> (STRETCH - (end - start)), &mut differences);
    }
    while !differences.codes.is_empty() {
        differences.decode();
    }
    (differences.taken == bytes.len() && turn.0 == usize::MAX).then_some(())
}

/// The number in at most 8 bytes.
#[inline(always)]
fn number(bytes: &[u8]) -> u64 {
    let padded = || std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0));
    u64::from_le_bytes(bytes.first_chunk().copied().unwrap_or_else(padded))
}

/// Predicts `length` words from `start` on, and adds the next `differences` to those that were `missed`.
#[inline(always)]
fn fill(words: &mut [u64], start: usize, length: usize, distance: usize, mut missed: u32, differences: &mut &[u64]) {
    let mut next = || differences.split_off_first().copied().unwrap_or(0);
    let (before, after) = words.split_at_mut(start);
    // Copying a whole stretch is quicker than copying less. The rest is overwritten later.
    if let Some(these) = after.first_chunk_mut::<STRETCH>()
        && let Some(those) = before.get(start.wrapping_sub(distance)..).and_then(<[u64]>::first_chunk)
    {
        *these = *those;
        while missed != 0 {
            let word = &mut these[missed.trailing_zeros() as usize];
            (*word, missed) = (word.wrapping_add(next()), missed & (missed - 1));
        }
        return;
    }
    for at in start..start + length {
        let predicted = words.get(at.wrapping_sub(distance)).copied().unwrap_or(0);
        words[at] = if missed & 1 == 1 { predicted.wrapping_add(next()) } else { predicted };
        missed >>= 1;
    }
}

/// Decodes differences ahead of their use, in a loop without branches.
struct Differences<'a> {
    codes: &'a [u8],
    /// From the first difference's on.
    bytes: &'a [u8],
    taken: usize,
    decoded: [u64; KEPT + DECODED],
    next: usize,
}

impl Differences<'_> {
    /// The next `count`, which are no more than a stretch has.
    #[inline(always)]
    fn take(&mut self, count: usize) -> &[u64] {
        if self.next + count > self.decoded.len() {
            self.decode();
            self.next -= DECODED;
        }
        self.next += count;
        &self.decoded[self.next - count..self.next]
    }

    fn decode(&mut self) {
        /// For each code: the bits of a number that it takes, how many bytes those are, and how many differences ago the
        /// one came that it adds, if any.
        const CODES: [(u64, u64, u8, u8); 16] = {
            let (mut all, mut code) = ([(0, 0, 0, 0); 16], 1);
            while code < 16 {
                all[code as usize] = match code {
                    ..=REPEATED => (u64::MAX >> (64 - 8 * code), 0, code, 0),
                    _ => (0, u64::MAX, 0, code - REPEATED),
                };
                code += 1;
            }
            all
        };
        self.decoded.copy_within(DECODED.., 0);
        let codes = self.codes.split_off(..self.codes.len().min(DECODED / 2)).unwrap_or_default();
        let (rest, mut padded) = (self.bytes.get(self.taken..).unwrap_or_default(), None);
        let bytes: &[u8; 8 * DECODED + 8] = rest.first_chunk().unwrap_or_else(|| {
            let padded = padded.insert([0; _]);
            padded[..rest.len()].copy_from_slice(rest);
            padded
        });
        let mut taken = 0;
        for (at, &pair) in (0..DECODED / 2).map(|pair| KEPT + 2 * pair).zip(codes) {
            for (at, code) in [(at, pair & 15), (at + 1, pair >> 4)] {
                let (bits, repeated, length, ago) = CODES[usize::from(code)];
                let zigzag = number(&bytes[taken % (8 * DECODED)..]) & bits;
                let own = zigzag >> 1 ^ (zigzag & 1).wrapping_neg();
                self.decoded[at] = own | self.decoded[at - (usize::from(ago) & MAX_AGO)] & repeated;
                taken += usize::from(length);
            }
        }
        self.taken += taken;
    }
}
