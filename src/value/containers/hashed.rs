//! Rust's hash table.

use super::{Header, Opened, Run, require};
use crate::{
    binary::Layout,
    value::{Storage, Why},
};

/// Control bytes are read in groups of this many, and the table is aligned for that.
const GROUP: u64 = 16;
/// This bit is set in the control byte of an empty or a deleted bucket.
const VACANT: u8 = 0x80;

pub(super) fn open<'a>(header: &Header<'a, '_>, layout: &Layout) -> Result<Opened<'a>, Why> {
    let Layout::Swiss { control, mask, length, ref entry } = *layout else { return Err(Why::UnknownType) };
    let (entry, space) = (entry.get().ok_or(Why::UnknownType)?, header.space);
    let [key, value] = entry.members() else { return Err(Why::UnknownType) };
    let (key, value, size) = (key.bit_offset / 8, value.bit_offset / 8, entry.size);
    let (mask, length) = (header.word(mask)?, header.word(length)?);
    require(mask < 1 << 32 && (mask + 1).is_power_of_two() && length <= mask)?;
    if mask == 0 {
        return Ok(Opened::new(0, []));
    }
    let (buckets, control) = (mask + 1, header.follow(control, mask + 1)?);
    let below = buckets.saturating_mul(size).checked_next_multiple_of(entry.align.max(GROUP));
    let block = below.and_then(|below| control.checked_sub(below)).ok_or(Why::Inconsistent)?;
    let run = move |bucket: u64| {
        let entry = Storage::at(control - (bucket + 1) * size);
        Ok(Run { block: Some(block), first: entry.skip(value), count: 1, key: Some(entry.skip(key)) })
    };
    let group = move |start: u64| {
        let bytes = Storage::at(control + start).prefix(space, GROUP.min(buckets) as usize);
        let unread = (bytes.len() < GROUP.min(buckets) as usize).then_some(Err(Why::NotRecorded));
        let full = (start..).zip(bytes).filter(|(_, byte)| byte & VACANT == 0);
        full.map(move |(bucket, _)| run(bucket)).chain(unread)
    };
    // A table that is nearly empty need not be searched to its end.
    let runs = (0..buckets).step_by(GROUP as usize).flat_map(group).take(length as usize);
    Ok(Opened { table: Some(block), ..Opened::new(length, runs) })
}
