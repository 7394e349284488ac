//! The layer under the items: a stream of bytes, cut into compressed, checksummed blocks.

use super::{MAGIC, RecordingError, VERSION};
use crate::binary::Contents;
use std::io::{self, Write};

/// No block holds more.
pub const MAX_BYTES: usize = 1 << 20;
/// zstd's faster levels save little time over this one, until they hardly search at all.
const LEVEL: i32 = 1;
const HARDLY: i32 = -1000;
const PREAMBLE: usize = MAGIC.len() + 4;

/// Some of the stream.
#[derive(Default)]
pub struct Piece {
    pub bytes: Vec<u8>,
    /// A file whose bytes follow them.
    pub file: Option<Contents>,
    /// The tracer is at its busiest: with a program at full speed, or with planning a very large one.
    pub is_urgent: bool,
}

/// Writes a recording's preamble, then each piece of the stream as one or more blocks, and says when each is `written`.
pub fn write(mut out: impl Write, pieces: impl Iterator<Item = Piece>, written: impl Fn()) -> io::Result<()> {
    out.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
    let mut compressor = zstd::bulk::Compressor::new(LEVEL)?;
    let mut stored = Vec::with_capacity(zstd::zstd_safe::compress_bound(MAX_BYTES));
    // The program and the tracer keep two cores busy, and compressing must not slow either.
    let has_own_core = std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 2);
    for piece in pieces {
        compressor.set_compression_level(if piece.is_urgent && !has_own_core { HARDLY } else { LEVEL })?;
        let file = piece.file.as_deref().map_or(&[][..], |file| file);
        for bytes in piece.bytes.chunks(MAX_BYTES).chain(file.chunks(MAX_BYTES)) {
            compressor.compress_to_buffer(bytes, &mut stored)?;
            // The length has its own checksum, or damage to it would read as a cut-off file.
            let head = [stored.len() as u32, crc32fast::hash(&stored)].map(u32::to_le_bytes).concat();
            out.write_all(&[&head[..], &crc32fast::hash(&head).to_le_bytes()].concat())?;
            out.write_all(&stored)?;
        }
        written();
    }
    out.flush()
}

/// Where each whole block's compressed bytes are in `file`, with every checksum verified.
pub fn index(file: &[u8]) -> Result<Vec<std::ops::Range<usize>>, RecordingError> {
    let number = |at: usize| Some(u32::from_le_bytes(*file.get(at..)?.first_chunk()?));
    match number(MAGIC.len()).ok_or(RecordingError::Empty)? {
        1..=VERSION => {}
        other => return Err(RecordingError::Version(other)),
    }
    let (mut blocks, mut at) = (Vec::new(), PREAMBLE);
    while let (Some(length), Some(checksum), Some(head_checksum)) = (number(at), number(at + 4), number(at + 8)) {
        let stored = at + 12..at + 12 + length as usize;
        match file.get(stored.clone()) {
            _ if crc32fast::hash(&file[at..at + 8]) != head_checksum => return Err(RecordingError::Corrupt(at)),
            Some(bytes) if crc32fast::hash(bytes) != checksum => return Err(RecordingError::Corrupt(at)),
            Some(_) => at = stored.end,
            None => break,
        }
        blocks.push(stored);
    }
    Ok(blocks)
}
