//! A process at one moment, as a core file or a short stop gives it.

use super::{Area, SignalInfo, stack::may_be_descriptor, thread_stack};
use crate::unwind::{Memory, Registers};
use std::ops::Range;

/// All but its memory.
#[derive(Default)]
pub struct Halted {
    /// The id of its main thread.
    pub pid: i32,
    /// The main one must be the first by the time that stacks are looked for.
    pub threads: Vec<HaltedThread>,
    /// The areas that map files, lowest first.
    pub files: Vec<Area>,
    /// The areas that can hold a stack, lowest first.
    pub writable: Vec<Range<u64>>,
    /// An address in its executable.
    pub entry: u64,
    /// An address in its main thread's stack.
    pub in_main_stack: u64,
}

/// One of its threads.
#[derive(Default)]
pub struct HaltedThread {
    /// The kernel's id.
    pub id: i32,
    /// A core file does not record it.
    pub name: Option<String>,
    pub registers: Registers,
    pub flags: u64,
    pub xmm: Vec<u128>,
    /// `fs_base`, which libc points at the top of a thread's stack.
    pub thread_pointer: u64,
    /// The signal that it was given, with its number.
    pub signal: Option<(i32, SignalInfo)>,
}

impl Halted {
    /// The area that holds `address`.
    pub fn area_around(&self, address: u64) -> Option<Range<u64>> {
        let before = &self.writable[..self.writable.partition_point(|area| area.start <= address)];
        before.last().filter(|area| area.contains(&address)).cloned()
    }

    /// The area that holds `address`, or else the next one above it.
    pub fn area_from(&self, address: u64) -> Option<Range<u64>> {
        self.writable[self.writable.partition_point(|area| area.end <= address)..].first().cloned()
    }

    /// What is mapped of a thread's own stack. rsp is the last resort, as it is elsewhere after an overflow.
    pub fn stack_of(&self, thread: &HaltedThread, memory: &dyn Memory) -> Option<Range<u64>> {
        if thread.id == self.pid {
            return self.area_around(self.in_main_stack);
        }
        // A bare `clone` leaves a thread its parent's descriptor, and nothing then tells where its stack ends.
        let is_shared = |it: &HaltedThread| it.id == self.pid && it.thread_pointer == thread.thread_pointer;
        if self.threads.first().is_some_and(is_shared) || !may_be_descriptor(memory, thread.thread_pointer) {
            return None;
        }
        let from_libc = |area: Range<u64>| thread_stack(memory, area.clone(), area.start, thread.thread_pointer, false);
        self.area_around(thread.thread_pointer).map(from_libc).or_else(|| self.area_around(thread.registers.rsp()))
    }
}

/// The value of `key` in an auxiliary vector.
pub(super) fn auxiliary(vector: &[u8], key: u64) -> Option<u64> {
    let mut pairs = vector.as_chunks().0.iter().map(|pair| u128::from_le_bytes(*pair));
    pairs.find(|pair| *pair as u64 == key).map(|pair| (pair >> 64) as u64)
}
