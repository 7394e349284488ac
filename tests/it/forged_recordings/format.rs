//! Reads and writes recordings as `docs/recordings.md` describes them, apart from the product's own code.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use stacklens::run::{About, Record, Status};

pub const BLOCK_BYTES: usize = 1 << 20;
pub const PREAMBLE: &[u8] = b"\x89STKLNS\n\x02\0\0\0";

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

/// The items of a file of either format: the second only adds variants.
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

pub fn unpack(mut packed: &[u8]) -> Vec<u64> {
    let (mut words, mut distance) = (Vec::new(), 1);
    let predict = |words: &[u64], distance| words.len().checked_sub(distance).map_or(0, |at| words[at]);
    while let Some(operation) = packed.split_off_first() {
        let (count, code) = (operation >> 3, operation & 7);
        let operand = number(packed.split_off(..if count == 31 || code == 6 { 3 } else { code as usize + 1 }).unwrap());
        for _ in 0..if count == 31 { operand } else { count.into() } {
            words.push(predict(&words, distance));
        }
        if count < 31 {
            distance = if code == 6 { operand as usize } else { distance };
            let difference = if code == 6 { 0 } else { operand >> 1 ^ (operand & 1).wrapping_neg() };
            words.push(predict(&words, distance).wrapping_add(difference));
        }
    }
    words
}

/// Stores each word as a whole difference.
pub fn pack(words: &[u64]) -> Vec<u8> {
    let differences = [0].iter().chain(words).zip(words).map(|(before, word)| word.wrapping_sub(*before) as i64);
    differences.flat_map(|by| [7].into_iter().chain((by << 1 ^ by >> 63).to_le_bytes())).collect()
}
