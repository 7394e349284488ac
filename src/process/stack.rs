//! The addresses that a thread's stack may use.

use super::{PAGE, ProcessMemory, above_guard};
use crate::unwind::Memory;
use nix::{
    sys::resource::{Resource, getrlimit, setrlimit},
    unistd::Pid,
};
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

/// The mapping that holds a stack which is in use from `rsp` up.
pub fn area_around(memory: &ProcessMemory, rsp: u64) -> Range<u64> {
    let mut areas = memory.areas().into_iter().map(|area| area.range);
    areas.find(|range| range.contains(&rsp.wrapping_sub(1))).unwrap_or(rsp..rsp)
}

/// Makes the mapping of a main thread's stack reach down to `address`, which its limit must allow.
///
/// A read below a stack does that, but the kernel then applies the reader's limit.
pub fn grow_stack(memory: &ProcessMemory, address: u64) {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_STACK) else { return };
    setrlimit(Resource::RLIMIT_STACK, hard, hard).ok();
    memory.word(address);
    setrlimit(Resource::RLIMIT_STACK, soft, hard).ok();
}

/// The stack of any other thread, which lies in `room` and is in use from `rsp` up.
///
/// libc takes the thread's descriptor and its thread-local data from the top of the size that was asked for. A bare
/// `clone` may be given any piece of the heap, as Go's is. Unless the room `is_given` for it, its stack is then empty.
pub fn thread_stack(
    memory: &dyn Memory,
    room: Range<u64>,
    rsp: u64,
    thread_pointer: u64,
    is_given: bool,
) -> Range<u64> {
    if !(rsp..room.end).contains(&thread_pointer) || !may_be_descriptor(memory, thread_pointer) {
        let top = rsp.saturating_add(16).min(room.end);
        let fills_room = is_given || room.end - top <= 2 * PAGE;
        return if fills_room { room.start..top } else { top..top };
    }
    let start = glibc_guard(memory, thread_pointer).map_or(room.start, |guard| guard.end.max(room.start));
    let top = if start.is_multiple_of(PAGE) { (thread_pointer | (PAGE - 1)).saturating_add(1) } else { thread_pointer };
    start..top.min(room.end)
}

/// libc starts a thread's descriptor with its own address. A core file may have zeros in its place.
pub(super) fn may_be_descriptor(memory: &dyn Memory, thread_pointer: u64) -> bool {
    let start = memory.bytes(thread_pointer, 256);
    start.starts_with(&thread_pointer.to_le_bytes()) || start.iter().all(|&byte| byte == 0)
}

/// The stack of a thread that has just begun. `given` is its lowest address, if `clone3` has been told that.
///
/// Reading the process's map for each thread would take quadratic time, so that is left for the stacks that glibc has not
/// made.
pub fn new_thread_stack(memory: &ProcessMemory, rsp: u64, thread_pointer: u64, given: Option<u64>) -> Range<u64> {
    let guard = glibc_guard(memory, thread_pointer);
    if let Some(guard) = guard.filter(|it| !it.is_empty() && (it.end..thread_pointer).contains(&rsp)) {
        return guard.end..(thread_pointer | (PAGE - 1)) + 1;
    }
    // A stack may be only part of its mapping, as one from the heap is.
    let mapping = area_around(memory, rsp);
    let room = mapping.start.max(given.unwrap_or(0))..mapping.end;
    above_guard(memory, thread_stack(memory, room, rsp, thread_pointer, given.is_some()))
}

/// Whether glibc vouches for the bounds of a thread's stack. Those of any other may take in memory that is no stack.
pub fn is_glibc_thread(memory: &dyn Memory, thread_pointer: u64) -> bool {
    glibc_guard(memory, thread_pointer).is_some()
}

/// The guard below the stack, as glibc's descriptor at `thread_pointer` has it. Nothing else in a core file tells, if
/// the guard was made by `madvise`.
///
/// The descriptor has the block's start, its size and the guard's size in a row. Where depends on the version, so
/// they are known by describing a block that ends just above the descriptor.
fn glibc_guard(memory: &dyn Memory, thread_pointer: u64) -> Option<Range<u64>> {
    const DESCRIPTOR_BYTES: Range<u64> = 2048..PAGE;
    const MIN_STACK_BYTES: u64 = 16 << 10;
    let descriptor = memory.bytes(thread_pointer, DESCRIPTOR_BYTES.start as usize);
    let words: Vec<u64> = descriptor.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
    words.array_windows().find_map(|&[block, size, guard]| {
        let above = block.checked_add(size)?.checked_sub(thread_pointer)?;
        let is_stack = guard.is_multiple_of(PAGE) && size.checked_sub(guard)? >= MIN_STACK_BYTES;
        (is_stack && DESCRIPTOR_BYTES.contains(&above)).then(|| block..block + guard)
    })
}
