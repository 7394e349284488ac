//! Keeps copies of the environment's values out of the write log.
//!
//! A read of the process never gives a value where the kernel put it. But the log has every store, and runtimes such
//! as Python's and Go's copy all the values as they start. A copy is known by its content, so it must be long and
//! varied enough that no other data is taken for one.

use crate::unwind::Environment;
use rustc_hash::{FxHashMap, FxHashSet};
use std::{borrow::Cow, cell::RefCell};

const WORD: usize = 8;
/// Fewer bytes of a word than this may go on with a copy by chance.
const MIN_PARTIAL_BYTES: usize = 3;

/// The pieces of one program's environment that must not be logged.
#[derive(Default)]
pub(super) struct Secrets {
    /// The first stack as it was, and with the values masked.
    original: Vec<u8>,
    masked: Vec<u8>,
    /// The offset of each pair of words that reaches into a value.
    pairs: FxHashMap<[u64; 2], usize>,
    /// Each word that lies inside a value, and those of them that libc has spilled from a vector register. One word
    /// is too little to go by, unless it is known to lie around in memory that may be copied without being set.
    words: FxHashSet<u64>,
    spilled: RefCell<FxHashSet<u64>>,
}

/// Rules out addresses and most numbers at once.
#[inline(always)]
fn may_be_text(word: u64) -> bool {
    // ASCII throughout, and no control character at the top. Tests on halves of a word vectorise.
    let high = (word >> 32) as u32;
    (high & 0x8080_8080 == 0) & (high & 0x6000_0000 != 0) & (word as u32 & 0x8080_8080 == 0)
}

/// The index of the first word that may be text. Whole stretches are ruled out without a branch.
fn first_text(words: &[u64]) -> Option<usize> {
    const STRETCH: usize = 16;
    let has_no_text = |stretch: &&[u64; STRETCH]| !stretch.iter().fold(false, |any, &word| any | may_be_text(word));
    let skipped = STRETCH * words.as_chunks().0.iter().take_while(has_no_text).count();
    words[skipped..].iter().position(|&word| may_be_text(word)).map(|index| skipped + index)
}

fn distinct(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0_u128, |seen, byte| seen | 1 << (byte & 127)).count_ones()
}

/// The last word is filled up with zeros.
fn to_words(bytes: &[u8]) -> Vec<u64> {
    let (whole, rest) = bytes.as_chunks::<WORD>();
    let last = (!rest.is_empty()).then(|| rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
    whole.iter().map(|word| u64::from_le_bytes(*word)).chain(last).collect()
}

fn word_at(bytes: &[u8], offset: usize) -> Option<u64> {
    bytes.get(offset..)?.first_chunk().map(|word| u64::from_le_bytes(*word))
}

impl Secrets {
    /// Those of a program whose first `stack`, from the address `start` on, has this `environment`.
    pub fn new(environment: &Environment, start: u64, stack: Vec<u8>) -> Self {
        let mut secrets = Self { masked: stack.clone(), ..Self::default() };
        environment.mask(start, &mut secrets.masked);
        let values = environment.values().map(|value| (value.start - start) as usize..(value.end - start) as usize);
        // A program comes by paths in many other ways, and a recording is full of them.
        for value in values.filter(|value| value.len() >= WORD && stack[value.start] != b'/') {
            for offset in value.start.saturating_sub(WORD)..=value.end - WORD {
                let (Some(first), Some(second)) = (word_at(&stack, offset), word_at(&stack, offset + WORD)) else {
                    break;
                };
                if distinct(&stack[offset..][..2 * WORD]) >= 7 {
                    secrets.pairs.insert([first, second], offset);
                }
                if offset >= value.start && distinct(&first.to_le_bytes()) >= 5 {
                    secrets.words.insert(first);
                }
            }
        }
        Self { original: stack, ..secrets }
    }

    /// Looks through aligned, unmasked `memory` in which vector registers may have been saved.
    pub fn note_spills(&self, memory: &[u8]) {
        let found = to_words(memory).into_iter().filter(|&word| may_be_text(word) && self.words.contains(&word));
        self.spilled.borrow_mut().extend(found);
    }

    /// `words`, with the values in every copy masked.
    pub fn mask_words<'a>(&self, words: &'a [u64]) -> Cow<'a, [u64]> {
        let (mut result, mut index) = (Cow::Borrowed(words), 0);
        while let Some(skipped) = first_text(&words[index..]) {
            index += skipped;
            if let Some(&offset) = words[index..].first_chunk().and_then(|pair| self.pairs.get(pair)) {
                // The copy before may have ended by masking a part of this word.
                result.to_mut()[index] = words[index];
                index += self.mask_copy(result.to_mut(), index, offset);
                continue;
            }
            if self.spilled.borrow().contains(&words[index]) {
                result.to_mut()[index] = u64::from_le_bytes([b'*'; WORD]);
            }
            index += 1;
        }
        result
    }

    /// The same for bytes.
    pub fn mask_bytes(&self, bytes: &mut [u8]) {
        if let Cow::Owned(words) = self.mask_words(&to_words(bytes)) {
            bytes.iter_mut().zip(words.into_iter().flat_map(u64::to_le_bytes)).for_each(|(to, from)| *to = from);
        }
    }

    /// Masks the copy in which `words[index]` comes from `offset`. Gives how many whole words it has from there on.
    fn mask_copy(&self, words: &mut [u64], index: usize, offset: usize) -> usize {
        // Says whether all of the word is part of the copy. `matching` counts from the end that is nearer to `index`.
        let mask = |word: &mut u64, offset: usize, is_before: bool| {
            let (original, masked) = (word_at(&self.original, offset)?, word_at(&self.masked, offset)?);
            let difference = *word ^ original;
            let matching = if is_before { difference.leading_zeros() } else { difference.trailing_zeros() } / 8;
            let other_bits = 64 - 8 * matching;
            let part = if is_before { u64::MAX.unbounded_shl(other_bits) } else { u64::MAX.unbounded_shr(other_bits) };
            if matching as usize >= MIN_PARTIAL_BYTES {
                *word = *word & !part | masked & part;
            }
            (difference == 0).then_some(())
        };
        let (before, after) = words.split_at_mut(index);
        let earlier_offsets = (1..=offset / WORD).map(|count| offset - count * WORD);
        before.iter_mut().rev().zip(earlier_offsets).try_for_each(|(word, offset)| mask(word, offset, true));
        after.iter_mut().zip((offset..).step_by(WORD)).map_while(|(word, offset)| mask(word, offset, false)).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets() -> Secrets {
        let strings =
            b"p\0KEY=0123456789abcdefghijklmnopqr\0DIR=/0123456789/abcdefghi\0PAD=AAAAAAAAAAAAAAAAAAAA\0./p\0";
        secrets_of(strings)
    }

    fn secrets_of(strings: &[u8]) -> Secrets {
        let mut stack = vec![0; 4096 - 8 - strings.len()];
        let vectors = [1, stack.len() as u64, 0].map(u64::to_le_bytes);
        stack[..24].copy_from_slice(vectors.as_flattened());
        let stack = [&stack, strings, &[0; 8]].concat();
        Secrets::new(&Environment::in_stack(0, &stack).unwrap(), 0, stack)
    }

    fn masked(secrets: &Secrets, text: &str) -> String {
        let mut bytes = text.as_bytes().to_vec();
        secrets.mask_bytes(&mut bytes);
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn a_copy_is_masked_and_what_lies_beside_it_is_not() {
        assert_eq!(masked(&secrets(), "see 0123456789abcdefghijklmnopqr now"), format!("see {} now", "*".repeat(28)));
        assert_eq!(masked(&secrets(), "KEY=0123456789abcx"), "KEY=************cx");
    }

    #[test]
    fn a_copy_may_start_with_what_would_continue_the_one_before() {
        let strings = b"p\0KEY=0123456789abcdefghijKLMNghijklmnopqrstuv\0./p\0";
        assert_eq!(masked(&secrets_of(strings), "0123456789abcdefghijklmnopqrstuv"), "*".repeat(32));
    }

    #[test]
    fn paths_dull_text_and_single_words_are_not_taken_for_copies() {
        for text in ["/0123456789/abcdefghi", "AAAAAAAAAAAAAAAAAAAA", "01234567 and so on"] {
            assert_eq!(masked(&secrets(), text), text);
        }
    }

    #[test]
    fn a_single_word_is_masked_once_it_has_been_spilled() {
        let secrets = secrets();
        secrets.note_spills(b"anything23456789");
        assert_eq!(masked(&secrets, "anything2345678901234567"), "anything********01234567");
    }
}
