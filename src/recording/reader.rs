//! Plays a recording into a [`Sink`], in memory that does not grow with its length.

use super::{Item, MAGIC, RecordingError, blocks, hits, limits::Tally};
use crate::{
    binary::{Bytes, Files},
    run::{About, Sink, Status},
};
use std::{
    collections::TryReserveError,
    ffi::OsStr,
    ops::{ControlFlow, Range},
    os::unix::ffi::OsStrExt,
};

/// A recording whose checksums hold.
pub struct Recording {
    /// What was recorded.
    pub about: About,
    file: Bytes,
    blocks: Vec<Range<usize>>,
}

impl Recording {
    /// Checks the whole of `file`, so that no report is begun from a corrupt one or, unless it `is_trusted`, from
    /// one that asks for too much.
    pub fn open(file: Bytes, is_trusted: bool) -> Result<Self, RecordingError> {
        if !file.starts_with(MAGIC) {
            return Err(if MAGIC.starts_with(&file) { RecordingError::Empty } else { RecordingError::BadMagic });
        }
        let mut recording = Self { about: About::default(), blocks: blocks::index(&file)?, file };
        if !is_trusted {
            recording.check_limits()?;
        }
        let first = recording
            .items(|item| ControlFlow::Break(if let Item::About(about) = item { Some(about) } else { None }))?;
        recording.about = first.ok_or(RecordingError::Empty)?;
        Ok(recording)
    }

    /// Whether it is of format 1, whose lines and instructions are only those of a window.
    pub fn has_window(&self) -> bool {
        self.version() == 1
    }

    fn version(&self) -> u8 {
        self.file.bytes()[MAGIC.len()]
    }

    pub(super) fn stored_bytes(&self) -> u64 {
        self.file.len() as u64
    }

    fn check_limits(&self) -> Result<(), RecordingError> {
        let mut tally = Tally::new(self);
        let excess = self.encoded_items(tally.max_item_bytes(), |item| {
            let Ok((head, rest)) = postcard::take_from_bytes(item) else { return ControlFlow::Break(None) };
            tally
                .add(head, rest, item.len() as u64)
                .err()
                .map_or(ControlFlow::Continue(()), |it| ControlFlow::Break(Some(it)))
        });
        excess?.map_or(Ok(()), Err)
    }

    /// Visits each whole item, until `visit` breaks with a result, or with None for an item that makes no sense.
    fn items<T>(&self, mut visit: impl FnMut(Item<'_>) -> ControlFlow<Option<T>>) -> Result<Option<T>, RecordingError> {
        self.encoded_items(u64::MAX, |item| postcard::from_bytes(item).map_or(ControlFlow::Break(None), &mut visit))
    }

    /// Like [`Recording::items`], without decoding them. An item of more than `max_bytes` is an error.
    fn encoded_items<T>(
        &self,
        max_bytes: u64,
        mut visit: impl FnMut(&[u8]) -> ControlFlow<Option<T>>,
    ) -> Result<Option<T>, RecordingError> {
        let mut stream = Vec::new();
        let mut block = Vec::with_capacity(blocks::MAX_BYTES);
        let mut decompressor = zstd::bulk::Decompressor::default();
        for (index, stored) in self.blocks.iter().enumerate() {
            let corrupt = || RecordingError::Corrupt(stored.start);
            decompressor.decompress_to_buffer(&self.file.bytes()[stored.clone()], &mut block).map_err(|_| corrupt())?;
            stream.extend(&block);
            let mut rest = &stream[..];
            while let Some((length, after)) = rest.split_first_chunk()
                && let Some((item, after)) = after.split_at_checked(u32::from_le_bytes(*length) as usize)
            {
                rest = after;
                if let ControlFlow::Break(result) = visit(item) {
                    return result.map(Some).ok_or_else(corrupt);
                }
            }
            let is_new = rest.len() < 4 + block.len();
            stream.drain(..stream.len() - rest.len());
            // A few stored bytes can stand for gigabytes, so an item is weighed before it is gathered.
            if let Some(length) = stream.first_chunk().filter(|_| is_new).map(|at| u32::from_le_bytes(*at) as usize) {
                if length > stream.len() + (self.blocks.len() - index - 1) * blocks::MAX_BYTES {
                    break;
                }
                if length as u64 > max_bytes {
                    return Err(RecordingError::OverLimit { limit: max_bytes >> 20, what: "MiB in one item" });
                }
                make_room(&mut stream, length).map_err(|_| RecordingError::TooLarge(length.div_ceil(1 << 20)))?;
            }
        }
        Ok(None)
    }

    /// Puts the saved files into `files` and the run into `sink`, until it ends or `is_stopped`. Gives how the
    /// first process ended, or None if the file is cut off before that.
    pub fn play(
        &self,
        files: &Files,
        sink: &mut dyn Sink,
        is_stopped: impl Fn() -> bool,
    ) -> Result<Option<Status>, RecordingError> {
        let mut buffer = Vec::new();
        let unpack = if self.version() < 3 { hits::bytewise::unpack } else { hits::unpack };
        let end = self.items(|item| {
            match item {
                Item::About(_) => {}
                Item::File { path, bytes } => files.insert(OsStr::from_bytes(path).into(), bytes.to_vec()),
                Item::Record(record) => sink.record(record),
                Item::Hits { thread, words, packed } => {
                    buffer.resize(buffer.len().max(hits::MAX_WORDS.min(words as usize)), 0);
                    let Some(words) = buffer.get_mut(..words as usize) else { return ControlFlow::Break(None) };
                    let Some(()) = unpack(packed, words) else { return ControlFlow::Break(None) };
                    sink.hits(thread, words);
                }
                Item::End(status) => return ControlFlow::Break(Some(status)),
            }
            if is_stopped() || sink.is_done() {
                return ControlFlow::Break(Some(Some(Status::Stopped)));
            }
            ControlFlow::Continue(())
        });
        Ok(end?.flatten())
    }
}

/// Reserves room for an item of `length` bytes, if there is room for its decoded copy too.
fn make_room(stream: &mut Vec<u8>, length: usize) -> Result<(), TryReserveError> {
    stream.try_reserve_exact(length + blocks::MAX_BYTES)?;
    std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(length)
}
