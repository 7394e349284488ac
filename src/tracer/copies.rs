//! Snapshots that jump probes take themselves. They have no flags, vector registers or strings.
//!
//! A copy stands in the buffer before its hit: its length, the registers in DWARF's order, and that many bytes
//! of stack from [`BELOW_RSP`] below rsp. No length looks like a hit's header.

use crate::{
    run::{MIRROR_PAGE, Record, Region, Sink, Snapshot, header},
    unwind::Registers,
};
use std::ops::Range;

const REGISTERS: usize = 17;
pub const HEAD_BYTES: usize = 8 + 8 * REGISTERS;
/// Enough to cut whole pages from.
pub const BELOW_RSP: u64 = Snapshot::BELOW_RSP + MIRROR_PAGE as u64;
/// A probe tests a length by its bits above the low 16.
const MOST_BYTES: u64 = 1 << 16;
/// It rounds a length up to a multiple of this.
const GRAIN: u64 = 256;

/// For a stack with these `bounds`, that is in use from `base` down: where copies end, and how much shorter than
/// the longest they must be to stay inside it.
pub fn limits(bounds: &Range<u64>, base: u64) -> (u64, u64) {
    let top = base.next_multiple_of(MIRROR_PAGE as u64);
    let top = if top + GRAIN <= bounds.end { top } else { 0 };
    (top, MOST_BYTES.saturating_sub(top.saturating_sub(bounds.start)))
}

/// Hands a thread's hits and copies to `sink`. Gives the rsp of the last copy.
pub fn deliver(sink: &mut dyn Sink, thread: u32, mut words: &[u64]) -> Option<u64> {
    let mut last_rsp = None;
    while let Some(&first) = words.first() {
        let length =
            if header::is_one(first) { 2 + header::sources(first) } else { 1 + REGISTERS + first as usize / 8 };
        let Some(whole) = words.split_off(..length) else { break };
        match whole[1..].split_first_chunk().filter(|_| !header::is_one(first)) {
            Some((&registers, stack)) => {
                let snapshot = snapshot(Registers::new(registers), stack);
                last_rsp = Some(snapshot.registers.rsp());
                sink.record(Record::Snapshot { thread, snapshot });
            }
            None => sink.hits(thread, whole),
        }
    }
    last_rsp
}

fn snapshot(registers: Registers, stack: &[u64]) -> Snapshot {
    let low = registers.rsp().wrapping_sub(BELOW_RSP);
    let skipped = low.wrapping_neg() % MIRROR_PAGE as u64;
    let mut bytes = stack.iter().map(|word| word.to_le_bytes()).collect::<Vec<_>>().into_flattened();
    bytes.drain(..bytes.len().min(skipped as usize));
    bytes.truncate(bytes.len() / MIRROR_PAGE * MIRROR_PAGE);
    Snapshot { registers, stack: vec![Region { start: low.wrapping_add(skipped), bytes }], ..Snapshot::default() }
}
