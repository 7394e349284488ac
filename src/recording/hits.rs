//! Packs a batch of hits, several times as fast as a general compressor and smaller.
//!
//! A program repeats itself, so each word is predicted to equal the word a fixed *distance* before it. Only
//! the misses are stored, as small differences. A miss in a hit's header or rsp means that the program has
//! taken another path, and the distance then moves to the last time that it took that path, at that depth if it can.
//!
//! Each operation starts with a byte: a count of correct words in its high five bits, and a code in its low three.

use crate::run::header;
use safe_arch::{
    cmp_eq_mask_i16_m128i, cmp_eq_mask_i32_m128i, m128i, move_mask_i8_m128i, pack_i16_to_i8_m128i,
    pack_i32_to_i16_m128i, prefetch_t0,
};

/// No batch is longer.
pub const MAX_WORDS: usize = 1 << 19;

/// Codes 0 to 5 are a difference in 1 to 6 bytes.
const WHOLE_DIFFERENCE: u8 = 7;
/// A new distance in 3 bytes.
const DISTANCE: u8 = 6;
/// A count that stands for one in the next 3 bytes, with no miss after it.
const LONG_RUN: usize = 31;
const TABLE_BITS: u32 = 14;
/// So many words are compared at once. Only the run before the first miss among them can be a long one.
const STRETCH: usize = LONG_RUN + 1;
/// How far ahead words are fetched. The program's core has written them, and may share no cache with this one.
const PREFETCH_WORDS: usize = 256;
const CACHE_LINE_WORDS: usize = 8;
/// The most bytes that one miss takes, with a long run before it.
const LONGEST_OPERATION: usize = 16;
const STRETCH_BYTES: usize = STRETCH * LONGEST_OPERATION;
/// An operation is written as a byte and a whole word, of which the next one overwrites what is not needed.
const WRITTEN_BYTES: usize = 9;

/// Packs batches. Each unpacks by itself.
pub struct Packer {
    /// Where a header, or a header and rsp, were last seen after a miss. An entry from an earlier batch is just a bad guess.
    seen: Box<[u32; 1 << TABLE_BITS]>,
    bytes: Vec<u8>,
}

impl Default for Packer {
    fn default() -> Self {
        let bytes = vec![0; MAX_WORDS * LONGEST_OPERATION + 2 * STRETCH_BYTES];
        Self { seen: Box::new([0; 1 << TABLE_BITS]), bytes }
    }
}

/// The operations of one stretch. Its fixed size spares each of them a check of bounds.
struct Operations<'a> {
    bytes: &'a mut [u8; STRETCH_BYTES + WRITTEN_BYTES],
    length: usize,
}

impl<'a> Operations<'a> {
    fn at(bytes: &'a mut [u8]) -> Self {
        Self { bytes: bytes.first_chunk_mut().expect("there is room for the longest batch"), length: 0 }
    }

    #[inline(always)]
    fn put(&mut self, count: usize, code: u8, number: u64, bytes: usize) {
        let slot = &mut self.bytes[self.length % STRETCH_BYTES..][..WRITTEN_BYTES];
        slot[0] = (count as u8) << 3 | code;
        slot[1..].copy_from_slice(&number.to_le_bytes());
        self.length += 1 + bytes;
    }

    #[inline(always)]
    fn put_run(&mut self, count: usize) {
        self.put(LONG_RUN, 0, count as u64, 3);
    }

    #[inline(always)]
    fn put_difference(&mut self, count: usize, word: u64, predicted: u64) {
        let difference = zigzag(word.wrapping_sub(predicted));
        let code = (difference | 1).ilog2() as u8 / 8;
        let code = code | u8::from(code == DISTANCE);
        self.put(count, code, difference, usize::from(code) + 1);
    }
}

/// A bit for each of the words that differ. Searching for each miss by itself would have to wait for the search
/// before it.
#[inline(always)]
fn misses(these: &[u64; STRETCH], those: &[u64; STRETCH]) -> u32 {
    // SSE2 compares halves of words. The answers are narrowed, joined in pairs, and narrowed again to a byte each.
    let two = |at: usize| cmp_eq_mask_i32_m128i([these[at], these[at + 1]].into(), [those[at], those[at + 1]].into());
    let four = |at| pack_i32_to_i16_m128i(two(at), two(at + 2));
    let eight = |at| cmp_eq_mask_i16_m128i(pack_i16_to_i8_m128i(four(at), four(at + 4)), m128i::from(u128::MAX));
    let sixteen = |at| (move_mask_i8_m128i(pack_i16_to_i8_m128i(eight(at), eight(at + 8))) as u32) << at;
    !(sixteen(0) | sixteen(16))
}

/// How far back a hit lies that is like the one whose header or rsp was missed `at`.
#[inline(never)]
fn recall(seen: &mut [u32; 1 << TABLE_BITS], words: &[u64], at: usize) -> Option<usize> {
    let start = at - usize::from(header::is_one(words[at - 1]));
    let &[first, rsp] = words[start..].first_chunk()?;
    let guesses = [first ^ rsp << 20, first].map(|key| {
        let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - TABLE_BITS);
        std::mem::replace(&mut seen[hash as usize], start as u32) as usize
    });
    let is_like = |&hit: &usize| hit < start && words[hit] == first && words[hit + at - start] == words[at];
    guesses.into_iter().find(is_like).map(|hit| start - hit)
}

/// How far a batch has been packed.
struct Progress {
    /// The first word of the next stretch.
    from: usize,
    /// The first word that no operation stands for yet.
    packed: usize,
    distance: usize,
    /// The bytes so far.
    length: usize,
}

impl Packer {
    /// Packs at most [`MAX_WORDS`] words.
    pub fn pack(&mut self, words: &[u64]) -> &[u8] {
        let Some(&first) = words.first() else { return &[] };
        Operations::at(&mut self.bytes).put(0, WHOLE_DIFFERENCE, zigzag(first), 8);
        let mut progress = Progress { from: 1, packed: 1, distance: 1, length: WRITTEN_BYTES };
        while let Some(these) = words[progress.from - 1..].first_chunk() {
            if let Some(ahead) = words.get(progress.from + PREFETCH_WORDS..).and_then(<[u64]>::first_chunk::<STRETCH>) {
                ahead.iter().step_by(CACHE_LINE_WORDS).for_each(prefetch_t0);
            }
            let those = words[progress.from - progress.distance..].first_chunk().expect("they lie before these");
            self.pack_stretch(words, these, those, &mut progress);
        }
        while let Some(left) = words.len().checked_sub(progress.from).filter(|&left| left > 0) {
            let (mut these, mut those) = ([0; 1 + STRETCH], [0; STRETCH]);
            these[..=left].copy_from_slice(&words[progress.from - 1..]);
            those[..left].copy_from_slice(&words[progress.from - progress.distance..][..left]);
            self.pack_stretch(words, &these, &those, &mut progress);
        }
        let mut last = Operations::at(&mut self.bytes[progress.length..]);
        last.put_run(words.len() - progress.packed);
        let length = progress.length + last.length;
        &self.bytes[..length]
    }

    /// Packs the misses of a stretch, until the distance changes. `these` begin with the word before it, and `those`
    /// are its predictions.
    #[inline(always)]
    fn pack_stretch(
        &mut self,
        words: &[u64],
        these: &[u64; 1 + STRETCH],
        those: &[u64; STRETCH],
        progress: &mut Progress,
    ) {
        let [_, stretch @ ..] = these;
        let (from, mut missed) = (progress.from, misses(stretch, those));
        progress.from += STRETCH;
        if missed == 0 {
            return;
        }
        let mut operations = Operations::at(&mut self.bytes[progress.length..]);
        let first_miss = from + missed.trailing_zeros() as usize;
        if first_miss - progress.packed >= LONG_RUN {
            operations.put_run(first_miss - std::mem::replace(&mut progress.packed, first_miss));
        }
        while missed != 0 {
            let index = missed.trailing_zeros() as usize;
            missed &= missed - 1;
            let run = from + index - std::mem::replace(&mut progress.packed, from + index + 1);
            let is_on_new_path = header::is_one(stretch[index]) || header::is_one(these[index]);
            if let Some(distance) = is_on_new_path.then(|| recall(&mut self.seen, words, from + index)).flatten() {
                operations.put(run, DISTANCE, distance as u64, 3);
                (progress.distance, progress.from) = (distance, progress.packed);
                break;
            }
            operations.put_difference(run, stretch[index], those[index]);
        }
        progress.length += operations.length;
    }
}

fn zigzag(difference: u64) -> u64 {
    difference << 1 ^ (difference as i64 >> 63) as u64
}

/// Fills `words` from what [`Packer::pack`] gave for that many. Gives None if the bytes are not that.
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Loops of hits whose values drift, with a change of path now and then.
    fn batch(random: &mut fastrand::Rng) -> Vec<u64> {
        let mut words = Vec::new();
        while words.len() < random.usize(..3000) {
            let mut turn: Vec<u64> = (0..random.usize(1..40))
                .map(|i| if i % 4 == 0 { header::of(random.u32(..5), 2) } else { random.u64(..) >> random.u32(..64) })
                .collect();
            for _ in 0..random.usize(1..9) {
                words.extend(&turn);
                let drifting = random.usize(..turn.len());
                turn[drifting] = turn[drifting].wrapping_add_signed(random.i64(..) >> random.u32(..64));
            }
        }
        words
    }

    #[test]
    fn any_batch_unpacks_to_itself() {
        let (mut random, mut packer) = (fastrand::Rng::with_seed(1), Packer::default());
        for _ in 0..500 {
            let words = batch(&mut random);
            let mut unpacked = vec![0; words.len()];
            assert_eq!(unpack(packer.pack(&words), &mut unpacked), Some(()));
            assert_eq!(unpacked, words);
        }
    }

    #[test]
    fn damage_is_refused_or_gives_other_words_but_never_panics() {
        let (mut random, mut packer, mut refused) = (fastrand::Rng::with_seed(2), Packer::default(), 0);
        for _ in 0..2000 {
            let words = batch(&mut random);
            let mut packed = packer.pack(&words).to_vec();
            if let Some(at) = random.choice(0..packed.len()) {
                packed[at] = random.u8(..);
            }
            refused += usize::from(unpack(&packed, &mut vec![0; words.len()]).is_none());
        }
        assert!(refused > 100, "{refused}");
    }
}
