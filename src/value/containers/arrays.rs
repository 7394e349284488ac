//! Strings, vectors, slices and deques.

use super::{Header, Opened, Run, check_room, load, require};
use crate::{
    binary::{Extent, Layout},
    value::{Storage, Why},
};

pub(super) fn open<'a>(header: &Header<'a, '_>, layout: &Layout) -> Result<Opened<'a>, Why> {
    let run = match *layout {
        Layout::Vector { data, length, capacity } => vector(header, data, length, capacity)?,
        Layout::Slice { data, length, skip } => {
            let count = header.word(length)?;
            let start = header.follow(data, header.bytes_of(count))?.wrapping_add(skip);
            Run { block: None, ..header.run(start, count)? }
        }
        Layout::GnuString => gnu_string(header)?,
        Layout::LlvmString => llvm_string(header)?,
        Layout::Bits { data, end, rest } => bits(header, data, end, rest)?,
        Layout::Ring { data, capacity, head, length } => return ring(header, data, capacity, head, length),
        Layout::GnuDeque { table, start, finish } => return gnu_deque(header, table, start, finish),
        Layout::LlvmDeque { table, chunks, start, length } => return llvm_deque(header, table, chunks, start, length),
        _ => return Err(Why::UnknownType),
    };
    Ok(Opened::new(run.count, [Ok(run)]))
}

impl<'a> Header<'a, '_> {
    fn bytes_of(&self, count: u64) -> u64 {
        count.saturating_mul(self.element.size)
    }

    /// How many elements lie between two pointers.
    fn distance(&self, start: u64, end: u64) -> Result<u64, Why> {
        let (bytes, size) = (end.checked_sub(start).ok_or(Why::Inconsistent)?, self.element.size);
        require(size == 0 || bytes % size == 0)?;
        bytes.checked_div(size).ok_or(Why::UnknownType)
    }

    /// So many elements at the start of a block.
    fn run(&self, block: u64, count: u64) -> Result<Run<'a>, Why> {
        let first = Storage::at(block);
        if let Some(last) = self.bytes_of(count).checked_sub(1) {
            require(block.is_multiple_of(self.element.align))?;
            first.skip(last).bits(self.space, 0, 8).or(first.bits(self.space, 0, 8)).ok_or(Why::NotRecorded)?;
        }
        Ok(Run { block: Some(block), first, count, key: None })
    }

    /// A string whose text lies in its own bytes, from `offset` on.
    fn short_string(&self, offset: u64, count: u64, size: u64) -> Result<Run<'a>, Why> {
        require(self.bytes_of(count) < size.saturating_sub(offset))?;
        self.terminated(Run { block: None, first: self.storage.skip(offset), count, key: None })
    }

    /// A string whose text lies behind the pointer at `data`.
    fn long_string(&self, data: u64, count: u64, capacity: u64) -> Result<Run<'a>, Why> {
        require(count <= capacity)?;
        self.terminated(self.run(self.follow(data, self.bytes_of(capacity))?, count)?)
    }

    fn terminated(&self, text: Run<'a>) -> Result<Run<'a>, Why> {
        require(text.first.skip(self.bytes_of(text.count)).bits(self.space, 0, 8).is_none_or(|byte| byte == 0))?;
        Ok(text)
    }
}

fn vector<'a>(header: &Header<'a, '_>, data: u64, length: Extent, capacity: Extent) -> Result<Run<'a>, Why> {
    let count = |extent| match extent {
        Extent::Count(offset) => header.word(offset),
        Extent::End(offset) => header.distance(header.word(data)?, header.word(offset)?),
    };
    let (length, room) = (count(length)?, header.bytes_of(count(capacity)?));
    require(header.bytes_of(length) <= room)?;
    let run = header.run(header.follow(data, room)?, length)?;
    Ok(Run { block: run.block.filter(|_| room > 0), ..run })
}

/// A pointer, a length, and then a short text itself or else the capacity.
fn gnu_string<'a>(header: &Header<'a, '_>) -> Result<Run<'a>, Why> {
    const BUFFER: u64 = 16;
    let (data, length) = (header.word(0)?, header.word(8)?);
    match header.storage.skip(BUFFER).address {
        Some(buffer) if buffer == data => header.short_string(BUFFER, length, 32),
        Some(_) => header.long_string(0, length, header.word(BUFFER)?),
        // Without its own address, nothing tells a capacity from a short text.
        None => header.long_string(0, length, length),
    }
}

/// A short one has its length, doubled, in its first byte. A long one has its capacity, its length and a pointer.
fn llvm_string<'a>(header: &Header<'a, '_>) -> Result<Run<'a>, Why> {
    let first = header.storage.bits(header.space, 0, 8).ok_or(header.missing)? as u64;
    if first & 1 == 0 {
        return header.short_string(header.element.size, first >> 1, 24);
    }
    header.long_string(16, header.word(8)?, header.word(0)? & !1)
}

/// Its count is of bits.
fn bits<'a>(header: &Header<'a, '_>, data: u64, end: Option<u64>, rest: u64) -> Result<Run<'a>, Why> {
    let count = match end {
        Some(end) => {
            let bytes = header.distance(header.word(data)?, header.word(end)?)?;
            let rest = header.storage.skip(rest).bits(header.space, 0, 32).ok_or(header.missing)? as u64;
            require(rest < 64 && bytes % 8 == 0)?;
            bytes.saturating_mul(8).saturating_add(rest)
        }
        None => header.word(rest)?,
    };
    let bytes = count.div_ceil(8);
    let run = header.run(header.follow(data, bytes)?, bytes)?;
    Ok(Run { count, block: run.block.filter(|&block| block != 0), ..run })
}

fn ring<'a>(header: &Header<'a, '_>, data: u64, capacity: u64, head: u64, length: u64) -> Result<Opened<'a>, Why> {
    let (capacity, head, length) = (header.word(capacity)?, header.word(head)?, header.word(length)?);
    require(length <= capacity && head <= capacity)?;
    let block = header.follow(data, header.bytes_of(capacity))?;
    let before_wrap = length.min(capacity - head);
    let front = header.run(block.wrapping_add(header.bytes_of(head)), before_wrap)?;
    let runs = [front, header.run(block, length - before_wrap)?];
    let owned = runs.map(|run| Ok(Run { block: (capacity > 0).then_some(block), ..run }));
    Ok(Opened::new(length, owned))
}

fn gnu_deque<'a>(header: &Header<'a, '_>, table: u64, start: u64, finish: u64) -> Result<Opened<'a>, Why> {
    const CHUNK_BYTES: u64 = 512;
    let per_chunk = CHUNK_BYTES.checked_div(header.element.size).ok_or(Why::UnknownType)?.max(1);
    // An iterator has its element, the two ends of its chunk, and that chunk's place in the table.
    let position = |iterator: u64| {
        let index = header.distance(header.word(iterator + 8)?, header.word(iterator)?)?;
        require(index < per_chunk)?;
        Ok((header.word(iterator + 24)?, index))
    };
    let ((chunks, skipped), (last_chunk, in_last)) = (position(start)?, position(finish)?);
    let whole_chunks = last_chunk.checked_sub(chunks).ok_or(Why::Inconsistent)? / 8;
    let length = whole_chunks.saturating_mul(per_chunk).saturating_add(in_last).checked_sub(skipped);
    let table = header.follow(table, 8)?;
    require(table <= chunks && load(header.space, chunks, 0)? == header.word(start + 8)?)?;
    Ok(chunked(header, table, chunks, per_chunk, skipped, length.ok_or(Why::Inconsistent)?))
}

fn llvm_deque<'a>(
    header: &Header<'a, '_>,
    table: u64,
    chunks: u64,
    start: u64,
    length: u64,
) -> Result<Opened<'a>, Why> {
    const CHUNK_BYTES: u64 = 4096;
    const MIN_PER_CHUNK: u64 = 16;
    let per_chunk = CHUNK_BYTES.checked_div(header.element.size).ok_or(Why::UnknownType)?.max(MIN_PER_CHUNK);
    let (chunks, skipped, length) = (header.word(chunks)?, header.word(start)?, header.word(length)?);
    let table = header.follow(table, length.min(8))?;
    require(table <= chunks && skipped <= 2 * per_chunk)?;
    Ok(chunked(header, table, chunks, per_chunk, skipped, length))
}

/// The `length` elements after the first `skipped`, in the chunks that the words from `chunks` on point to.
fn chunked<'a>(
    header: &Header<'a, '_>,
    table: u64,
    chunks: u64,
    per_chunk: u64,
    skipped: u64,
    length: u64,
) -> Opened<'a> {
    let (space, size, end) = (header.space, header.element.size, skipped.saturating_add(length));
    let run = move |number: u64| {
        let (home, first) = (chunks.wrapping_add(8 * number), number * per_chunk);
        let (block, used) = (load(space, home, 0)?, skipped.max(first) - first..(end - first).min(per_chunk));
        check_room(space, block, Some(home), per_chunk.saturating_mul(size))?;
        let first = Storage::at(block).skip(used.start.saturating_mul(size));
        Ok(Run { block: Some(block), first, count: used.end - used.start, key: None })
    };
    let numbers = skipped / per_chunk..end.div_ceil(per_chunk);
    Opened { table: (table != 0).then_some(table), ..Opened::new(length, numbers.map(run)) }
}
