//! A thread's stack as the kernel knows it: how far it may grow, and how far it has been written.

use super::{PAGE, ProcessMemory};
use crate::unwind::Memory;
use nix::unistd::Pid;
use std::{fs, ops::Range, os::unix::fs::FileExt};

/// The size that an unlimited stack is given. The heap, and so a coroutine's stack, starts further down.
pub const UNLIMITED: u64 = 1 << 45;

/// What the main thread's stack, which ends at `top`, may grow to under the process's present limit.
pub fn main_stack(pid: Pid, top: u64) -> Range<u64> {
    let limits = fs::read_to_string(format!("/proc/{pid}/limits")).unwrap_or_default();
    let limit = limits.lines().find_map(|line| line.strip_prefix("Max stack size")?.split_whitespace().next());
    let limit = limit.and_then(|bytes| bytes.parse().ok()).unwrap_or(u64::MAX);
    (top - limit.min(UNLIMITED).min(top)).next_multiple_of(PAGE)..top
}

/// The stack of any other thread, which starts at the start of `room` and is in use from `rsp` up.
///
/// libc takes the thread's descriptor and its thread-local data from the top of the size that was asked for.
pub fn thread_stack(room: Range<u64>, rsp: u64, thread_pointer: u64) -> Range<u64> {
    let top = match (rsp..room.end).contains(&thread_pointer) {
        true if room.start.is_multiple_of(PAGE) => (thread_pointer | (PAGE - 1)).saturating_add(1),
        true => thread_pointer,
        false => rsp.saturating_add(16),
    };
    room.start..top.min(room.end)
}

/// The lowest page of `stack` that has been written: its first byte that is not zero, or else its start.
pub fn lowest_written(memory: &ProcessMemory, stack: &Range<u64>) -> Option<u64> {
    const PRESENT: u64 = 1 << 63;
    const SWAPPED: u64 = 1 << 62;
    const EXCLUSIVE: u64 = 1 << 56;
    let start = memory.areas().iter().find(|area| area.range.end >= stack.end)?.range.start.max(stack.start);
    let pages = start / PAGE..stack.end.div_ceil(PAGE);
    let mut entries = vec![0; 8 * pages.end.checked_sub(pages.start)? as usize];
    memory.pagemap()?.read_exact_at(&mut entries, 8 * pages.start).ok()?;
    let entries = entries.as_chunks().0.iter().map(|entry| u64::from_le_bytes(*entry));
    pages.zip(entries).filter(|(_, entry)| entry & (PRESENT | SWAPPED) != 0).find_map(|(page, entry)| {
        let from = start.max(page * PAGE);
        let bytes = memory.bytes(from, (PAGE - from % PAGE) as usize);
        // Reading alone, as a snapshot does, maps the zero page, which is never a process's own.
        let is_own = entry & (EXCLUSIVE | SWAPPED) != 0;
        bytes.iter().position(|&byte| byte != 0).or(is_own.then_some(0)).map(|offset| from + offset as u64)
    })
}
