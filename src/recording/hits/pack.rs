//! Finds the misses and the turns of a batch.

use super::{
    STRETCH, TURN_BITS, TURN_BYTES,
    lanes::{GROUP, Lanes, Narrow, Stretch},
    wide::Wide,
};
use crate::run::header;
use safe_arch::prefetch_t0;

const TABLE_BITS: u32 = 14;
/// How many stretches ahead words are fetched. The program's core has written them, and may share no cache with this one.
const PREFETCHED: usize = 8;
/// So many differences are gathered before they are encoded.
const GATHERED: usize = 512;

/// Packs batches. Each unpacks by itself.
pub struct Packer {
    /// Where a header, or a header and rsp, were last seen after a miss. An entry from an earlier batch is just a bad guess.
    seen: Box<[u32; 1 << TABLE_BITS]>,
    /// A bit for each stretch, and the masks of those that have misses.
    has_misses: Vec<u8>,
    masks: Vec<[u8; 4]>,
    turns: Vec<[u8; TURN_BYTES]>,
    /// The last group that has been encoded, and the differences since.
    differences: Box<[u64; GROUP + GATHERED + 2 * STRETCH]>,
    codes: Vec<u8>,
    bytes: Vec<u8>,
}

impl Default for Packer {
    fn default() -> Self {
        let (has_misses, masks, turns, codes, bytes) = Default::default();
        Self { seen: Box::new([0; _]), has_misses, masks, turns, differences: Box::new([0; _]), codes, bytes }
    }
}

/// How far a batch has been packed.
struct Progress {
    distance: usize,
    /// How many differences are not encoded yet.
    gathered: usize,
    /// Room for predictions from before the batch's start.
    spare: Stretch,
}

/// The stretch that starts at `start`, which may have wrapped around. Outside the batch all words are 0.
#[inline(always)]
fn stretch<'a>(words: &'a [u64], start: usize, spare: &'a mut Stretch) -> &'a Stretch {
    #[cold]
    fn pad(words: &[u64], start: usize, spare: &mut Stretch) {
        *spare = std::array::from_fn(|index| words.get(start.wrapping_add(index)).copied().unwrap_or(0));
    }
    words.get(start..).and_then(<[u64]>::first_chunk).unwrap_or_else(|| {
        pad(words, start, spare);
        spare
    })
}

impl Packer {
    /// Packs at most [`super::MAX_WORDS`] words.
    pub fn pack(&mut self, words: &[u64]) -> &[u8] {
        match Wide::detect() {
            Some(wide) => wide.pack(self, words),
            None => self.pack_with(Narrow, words),
        }
    }

    #[inline(always)]
    pub(super) fn pack_with(&mut self, lanes: impl Lanes, words: &[u64]) -> &[u8] {
        self.has_misses.resize(words.len().div_ceil(8 * STRETCH), 0);
        self.bytes.clear();
        self.differences[..GROUP].fill(0);
        let (whole, rest) = words.as_chunks::<STRETCH>();
        let mut progress = Progress { distance: 1, gathered: 0, spare: [0; STRETCH] };
        for (index, these) in whole.iter().enumerate() {
            if let Some(ahead) = whole.get(index + PREFETCHED) {
                for line in ahead.as_chunks::<8>().0 {
                    prefetch_t0(line);
                }
            }
            self.pack_stretch(lanes, words, index, these, u32::MAX, &mut progress);
        }
        let last = *stretch(words, STRETCH * whole.len(), &mut [0; STRETCH]);
        self.pack_stretch(lanes, words, whole.len(), &last, !(u32::MAX << rest.len()), &mut progress);
        self.differences[GROUP + progress.gathered..][..GROUP].fill(0);
        self.encode(lanes, progress.gathered);

        let turn_count = self.turns.len() as u32;
        self.bytes.append(&mut self.codes);
        self.bytes.extend(self.masks.as_flattened());
        self.bytes.append(&mut self.has_misses);
        self.bytes.extend(self.turns.as_flattened());
        self.bytes.extend(turn_count.to_le_bytes());
        self.masks.clear();
        self.turns.clear();
        &self.bytes
    }

    /// Packs the words that are `left` of `these`, the stretch of this `number`.
    #[inline(always)]
    fn pack_stretch(
        &mut self,
        lanes: impl Lanes,
        words: &[u64],
        number: usize,
        these: &Stretch,
        mut left: u32,
        Progress { distance, gathered, spare }: &mut Progress,
    ) {
        let start = STRETCH * number;
        let mut those = stretch(words, start.wrapping_sub(*distance), spare);
        let mut missed = lanes.misses(these, those) & left;
        if missed == 0 {
            return;
        }
        let (headers, mut mask) = (lanes.headers(these), 0);
        // A missed rsp at the very start is let go, since the next hit's will miss too.
        let mut telling = headers | headers << 1;
        while missed & telling != 0 {
            let index = (missed & telling).trailing_zeros() as usize;
            let (before, after) = (missed & !(u32::MAX << index), !1 << index);
            let Some(new) = self.recall(words, start + index) else {
                // A depth that is new now is likely to stay so.
                telling &= after & headers;
                continue;
            };
            *gathered = self.gather(lanes, *gathered, [these, those], before);
            self.turns.extend(((new << TURN_BITS | (start + index)) as u64).to_le_bytes().first_chunk());
            (mask, left, *distance) = (mask | before, left & after, new);
            those = stretch(words, start.wrapping_sub(new), spare);
            missed = lanes.misses(these, those) & left;
        }
        *gathered = self.gather(lanes, *gathered, [these, those], missed);
        if mask | missed != 0 {
            self.masks.push((mask | missed).to_le_bytes());
            self.has_misses[number / 8] |= 1 << (number % 8);
        }
        if *gathered >= GATHERED {
            self.encode(lanes, GATHERED);
            self.differences.copy_within(GATHERED..GATHERED + GROUP + STRETCH, 0);
            *gathered -= GATHERED;
        }
    }

    /// How far back a hit lies that is like the one whose header or rsp was missed `at`.
    #[inline(always)]
    fn recall(&mut self, words: &[u64], at: usize) -> Option<usize> {
        let start = at - usize::from(header::is_one(words[at.checked_sub(1)?]));
        let &[first, rsp] = words[start..].first_chunk()?;
        let guesses = [first ^ rsp << 20, first].map(|key| {
            let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - TABLE_BITS);
            std::mem::replace(&mut self.seen[hash as usize], start as u32) as usize
        });
        let is_like = |&hit: &usize| hit < start && words[hit] == first && words[hit + at - start] == words[at];
        guesses.into_iter().find(is_like).map(|hit| start - hit)
    }

    /// Adds the differences of the `missed` words to so many, and gives how many there are then.
    #[inline(always)]
    fn gather(&mut self, lanes: impl Lanes, count: usize, [these, those]: [&Stretch; 2], missed: u32) -> usize {
        let out = self.differences[GROUP + count..].first_chunk_mut().expect("a stretch adds no more than its length");
        lanes.subtract(these, those, missed, out);
        count + missed.count_ones() as usize
    }

    /// Encodes the first `count` differences, and the rest of their last group.
    #[inline(always)]
    fn encode(&mut self, lanes: impl Lanes, count: usize) {
        let (start, groups) = (self.bytes.len(), count.div_ceil(GROUP).min(GATHERED / GROUP));
        self.bytes.resize(start + 8 * GROUP * groups, 0);
        let (bytes, mut codes, mut length) = (&mut self.bytes[start..], [[0; GROUP / 2]; GATHERED / GROUP], 0);
        for (group, codes) in codes[..groups].iter_mut().enumerate() {
            let differences = self.differences[GROUP * group..].first_chunk().expect("each group has one before it");
            let (own, taken) = lanes.encode(differences, bytes[length..].first_chunk_mut().expect("there is room"));
            (*codes, length) = (own.to_le_bytes(), length + taken);
        }
        self.codes.extend(codes[..groups].as_flattened());
        self.bytes.truncate(start + length);
    }
}
