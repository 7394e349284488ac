//! The addresses that a thread's stack may use.

use super::PAGE;
use crate::unwind::Memory;
use nix::unistd::Pid;
use std::{fs, ops::Range};

/// The size that an unlimited stack is given. The heap, and so a coroutine's stack, starts further down.
pub const UNLIMITED: u64 = 1 << 45;

/// What the main thread's stack, which ends at `top`, may grow to under the process's present limit.
pub fn main_stack(pid: Pid, top: u64) -> Range<u64> {
    let limits = fs::read_to_string(format!("/proc/{pid}/limits")).unwrap_or_default();
    let limit = limits.lines().find_map(|line| line.strip_prefix("Max stack size")?.split_whitespace().next());
    let limit = limit.and_then(|bytes| bytes.parse().ok()).unwrap_or(u64::MAX);
    (top - limit.min(UNLIMITED).min(top)).next_multiple_of(PAGE)..top
}

/// The stack of any other thread, which lies in `room` and is in use from `rsp` up.
///
/// libc takes the thread's descriptor and its thread-local data from the top of the size that was asked for.
pub fn thread_stack(memory: &dyn Memory, room: Range<u64>, rsp: u64, thread_pointer: u64) -> Range<u64> {
    if !(rsp..room.end).contains(&thread_pointer) {
        return room.start..rsp.saturating_add(16).min(room.end);
    }
    let start = glibc_stack_start(memory, thread_pointer).map_or(room.start, |start| start.max(room.start));
    let top = if start.is_multiple_of(PAGE) { (thread_pointer | (PAGE - 1)).saturating_add(1) } else { thread_pointer };
    start..top.min(room.end)
}

/// Where glibc's descriptor at `thread_pointer` says that the stack starts, above its guard. Nothing else in a core
/// file tells, if the guard was made by `madvise`.
///
/// The descriptor has the block's start, its size and the guard's size in a row. Where depends on the version, so
/// they are known by describing a block that ends just above the descriptor.
fn glibc_stack_start(memory: &dyn Memory, thread_pointer: u64) -> Option<u64> {
    const DESCRIPTOR_BYTES: Range<u64> = 2048..PAGE;
    const MIN_STACK_BYTES: u64 = 16 << 10;
    let descriptor = memory.bytes(thread_pointer, DESCRIPTOR_BYTES.start as usize);
    let words: Vec<u64> = descriptor.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
    words.array_windows().find_map(|&[block, size, guard]| {
        let above = block.checked_add(size)?.checked_sub(thread_pointer)?;
        let is_stack = guard.is_multiple_of(PAGE) && size.checked_sub(guard)? >= MIN_STACK_BYTES;
        (is_stack && DESCRIPTOR_BYTES.contains(&above)).then(|| block + guard)
    })
}
