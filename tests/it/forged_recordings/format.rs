//! Reads and writes recordings as `docs/recordings.md` describes them, apart from the product's own code.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use stacklens::run::{About, Record, Status};

pub const BLOCK_BYTES: usize = 1 << 20;
pub const PREAMBLE: &[u8] = b"\x89STKLNS\n\x03\0\0\0";

#[derive(Clone, Serialize, Deserialize)]
pub enum Item {
    About(About),
    File { path: ByteBuf, bytes: ByteBuf },
    Record(Record),
    Hits { thread: u32, words: u32, packed: ByteBuf },
    End(Option<Status>),
}

impl Item {
    /// With its length before it.
    pub fn encode(&self) -> Vec<u8> {
        let bytes = postcard::to_stdvec(self).unwrap();
        [&(bytes.len() as u32).to_le_bytes(), &bytes[..]].concat()
    }
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// The items of a file of any format, with hits packed as the latest has them.
pub fn read(file: &[u8]) -> Vec<Item> {
    assert_eq!(file[..8], PREAMBLE[..8]);
    let (mut blocks, mut stream) = (&file[PREAMBLE.len()..], Vec::new());
    while let Some(head) = blocks.split_off(..12) {
        let stored = blocks.split_off(..number(&head[..4]) as usize).unwrap();
        stream.extend(zstd::bulk::decompress(stored, BLOCK_BYTES).unwrap());
    }
    let (mut rest, mut items) = (&stream[..], Vec::new());
    while let Some(length) = rest.split_off(..4) {
        items.push(postcard::from_bytes(rest.split_off(..number(length) as usize).unwrap()).unwrap());
    }
    for item in items.iter_mut().filter(|_| file[8] < 3) {
        if let Item::Hits { packed, .. } = item {
            **packed = pack(&unpack_bytewise(packed));
        }
    }
    items
}

/// One block of any size, with valid checksums.
pub fn block(bytes: &[u8]) -> Vec<u8> {
    let stored = zstd::bulk::compress(bytes, -50).unwrap();
    let head = [stored.len() as u32, crc32fast::hash(&stored)].map(u32::to_le_bytes).concat();
    [&head[..], &crc32fast::hash(&head).to_le_bytes(), &stored].concat()
}

pub fn stream(items: &[Item]) -> Vec<u8> {
    items.iter().map(Item::encode).collect::<Vec<_>>().concat()
}

pub fn file(stream: &[u8]) -> Vec<u8> {
    [PREAMBLE.to_vec()].into_iter().chain(stream.chunks(BLOCK_BYTES).map(block)).collect::<Vec<_>>().concat()
}

fn predict(words: &[u64], distance: usize) -> u64 {
    words.len().checked_sub(distance).map_or(0, |at| words[at])
}

fn unzigzag(number: u64) -> u64 {
    number >> 1 ^ (number & 1).wrapping_neg()
}

fn bits(bytes: &[u8]) -> impl Iterator<Item = bool> {
    bytes.iter().flat_map(|byte| (0..8).map(move |bit| byte >> bit & 1 == 1))
}

pub fn unpack(mut packed: &[u8], count: u32) -> Vec<u64> {
    let mut last = |length: usize| packed.split_off(packed.len() - length..).unwrap();
    let ones = |bytes| bits(bytes).filter(|&bit| bit).count();
    let turn_count = number(last(4)) as usize;
    let mut turns = last(5 * turn_count).chunks(5).map(number).peekable();
    let has_misses = last(count.div_ceil(256) as usize);
    let masks = last(4 * ones(has_misses));
    let mut codes = last(4 * ones(masks).div_ceil(8)).iter().flat_map(|pair| [pair & 15, pair >> 4]).map(usize::from);

    let (mut words, mut differences, mut distance, mut masks) = (Vec::new(), Vec::new(), 1, masks.chunks(4));
    let missed = bits(has_misses).flat_map(|has| bits(if has { masks.next().unwrap() } else { &[0; 4] }));
    for (index, is_missed) in (0..count.into()).zip(missed) {
        distance = turns.next_if(|turn| turn % (1 << 20) == index).map_or(distance, |turn| turn as usize >> 20);
        let mut word = predict(&words, distance);
        if is_missed {
            differences.push(match codes.next().unwrap() {
                length @ ..=8 => unzigzag(number(packed.split_off(..length).unwrap())),
                code => predict(&differences, code - 8),
            });
            word = word.wrapping_add(predict(&differences, 1));
        }
        words.push(word);
    }
    words
}

fn unpack_bytewise(mut packed: &[u8]) -> Vec<u64> {
    let (mut words, mut distance) = (Vec::new(), 1);
    while let Some(operation) = packed.split_off_first() {
        let (count, code) = (operation >> 3, operation & 7);
        let operand = number(packed.split_off(..if count == 31 || code == 6 { 3 } else { code as usize + 1 }).unwrap());
        for _ in 0..if count == 31 { operand } else { count.into() } {
            words.push(predict(&words, distance));
        }
        if count < 31 {
            distance = if code == 6 { operand as usize } else { distance };
            let difference = if code == 6 { 0 } else { unzigzag(operand) };
            words.push(predict(&words, distance).wrapping_add(difference));
        }
    }
    words
}

fn whole_differences(words: &[u64]) -> impl Iterator<Item = [u8; 8]> {
    let differences = [0].iter().chain(words).zip(words).map(|(before, word)| word.wrapping_sub(*before) as i64);
    differences.map(|by| (by << 1 ^ by >> 63).to_le_bytes())
}

/// As versions 1 and 2 have it, with each word a miss.
pub fn pack_bytewise(words: &[u64]) -> Vec<u8> {
    whole_differences(words).flat_map(|bytes| [7].into_iter().chain(bytes)).collect()
}

/// Each word is a miss.
pub fn pack(words: &[u64]) -> Vec<u8> {
    let mut bytes: Vec<u8> = whole_differences(words).flatten().collect();
    // So many bits of this pattern, and zeros up to the length in bytes.
    let mut append = |pattern: u8, bits: usize, length: usize| {
        bytes.extend((0..length).map(|at| pattern & !(u16::MAX << bits.saturating_sub(8 * at).min(8)) as u8));
    };
    let stretches = words.len().div_ceil(32);
    append(0x88, 4 * words.len(), 4 * words.len().div_ceil(8));
    append(0xff, words.len(), 4 * stretches);
    append(0xff, stretches, stretches.div_ceil(8));
    append(0, 0, 4);
    bytes
}
