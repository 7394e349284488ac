//! Packs a batch of hits, several times as fast as a general compressor and smaller.
//!
//! A program repeats itself, so each word is predicted to equal the word a *distance* before it. Only the misses are
//! stored: a mask of them for each *stretch* of words, and their differences. A miss in a hit's header or rsp means that
//! the program has taken another path. At such a *turn* the distance moves to the last time that it took that path, at
//! that depth if it can.
//!
//! Masks, differences and turns are kept apart, so that no branch waits for a single miss. `docs/recordings.md` has the
//! bytes.

pub mod bytewise;
mod lanes;
mod pack;
mod unpack;
mod wide;

pub use pack::Packer;
pub use unpack::unpack;

/// No batch is longer.
pub const MAX_WORDS: usize = 1 << 19;

const STRETCH: usize = u32::BITS as usize;
/// A difference's code is its length in bytes, or this much more than how many differences ago it came before.
const REPEATED: u8 = 8;
/// The most differences ago that a code can name.
const MAX_AGO: usize = 7;
/// A turn is the index of a word in so many bits, and a distance in as many.
const TURN_BITS: usize = 20;
const TURN_BYTES: usize = 2 * TURN_BITS / 8;

#[cfg(test)]
mod tests {
    use super::{lanes::Narrow, *};
    use crate::run::header;

    /// Loops of hits whose values drift, with a change of path now and then.
    fn batch(random: &mut fastrand::Rng) -> Vec<u64> {
        let mut words = Vec::new();
        while words.len() < random.usize(..30_000) {
            let mut turn: Vec<u64> = (0..random.usize(1..80))
                .map(|i| if i % 4 == 0 { header::of(random.u32(..5), 2) } else { random.u64(..) >> random.u32(..64) })
                .collect();
            for _ in 0..random.usize(1..9) {
                words.extend(&turn);
                let drift = random.i64(..) >> random.u32(..64);
                for drifting in random.choose_multiple(0..turn.len(), 3) {
                    turn[drifting] = turn[drifting].wrapping_add_signed(drift);
                }
            }
        }
        words
    }

    #[test]
    fn any_batch_unpacks_to_itself_whichever_instructions_pack_it() {
        let (mut random, mut packer) = (fastrand::Rng::with_seed(1), Packer::default());
        for _ in 0..500 {
            let words = batch(&mut random);
            for packed in [packer.pack(&words).to_vec(), packer.pack_with(Narrow, &words).to_vec()] {
                let mut unpacked = vec![1; words.len()];
                assert_eq!(unpack(&packed, &mut unpacked), Some(()));
                assert_eq!(unpacked, words);
            }
        }
    }

    #[test]
    fn damage_is_refused_or_gives_other_words_but_never_panics() {
        let (mut random, mut packer, mut refused) = (fastrand::Rng::with_seed(2), Packer::default(), 0);
        for _ in 0..2000 {
            let mut words = batch(&mut random);
            let mut packed = packer.pack(&words).to_vec();
            let at = packed.len() - 1 - (random.usize(..packed.len()) >> random.u8(..4));
            packed[at] = random.u8(..);
            refused += usize::from(unpack(&packed, &mut words).is_none());
            bytewise::unpack(&packed, &mut words);
        }
        assert!(refused > 100, "{refused}");
    }
}
