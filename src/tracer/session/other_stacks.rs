//! The stacks that are no thread's own: where they lie, and how far down code without probes has used them.

use super::{Session, Task};
use crate::{
    binary::RuntimeAddr,
    process::{PAGE, calls::MADV_GUARD_INSTALL},
    run::{Region, StackNote},
    unwind::Memory,
};
use nix::libc;
use std::ops::Range;

/// What the tracer knows of one thread's.
#[derive(Default)]
pub(super) struct OtherStacks {
    /// The anonymous memory that it mapped last, which may become a stack.
    last_mapping: Range<u64>,
    signal_stack: Range<u64>,
    /// What lay below a handler on that stack when it began.
    below_handler: Option<Region>,
}

impl Session<'_> {
    /// Reports what a system call that has succeeded tells of where they lie.
    pub(super) fn report_stack_areas(&mut self, task: &mut Task, number: i64, arguments: [u64; 6], result: u64) {
        const MIN_STACK_BYTES: u64 = 2 * PAGE;
        let [address, bytes, third, flags, ..] = arguments;
        let pages_from = |start: u64| start..start.saturating_add(bytes).next_multiple_of(PAGE);
        let (is_writable, last) = (third as i32 & libc::PROT_WRITE != 0, task.other_stacks.last_mapping.clone());
        let note = match number {
            libc::SYS_sigaltstack if address != 0 => {
                let [start, flags, bytes] = [0, 8, 16].map(|at| task.memory().word(address + at).unwrap_or(0));
                let is_disabled = flags as i32 & libc::SS_DISABLE != 0;
                let stack = if is_disabled { 0..0 } else { start..start.saturating_add(bytes) };
                task.other_stacks.signal_stack = stack.clone();
                self.clear_signal_stack(task, &stack);
                StackNote::SignalStack(stack)
            }
            libc::SYS_mmap if flags as i32 & libc::MAP_ANONYMOUS != 0 && bytes >= MIN_STACK_BYTES => {
                task.other_stacks.last_mapping = pages_from(result);
                StackNote::Mapped(pages_from(result))
            }
            libc::SYS_madvise if last.contains(&address) && third as i32 == MADV_GUARD_INSTALL => {
                StackNote::Guard(pages_from(address))
            }
            libc::SYS_mprotect if last.contains(&address) && !is_writable => StackNote::Guard(pages_from(address)),
            // An allocator opens what it has reserved bit by bit, and a stack is opened at once.
            libc::SYS_mprotect if last.contains(&address) && bytes >= (last.end - last.start) / 2 => {
                StackNote::Mapped(pages_from(address))
            }
            _ => return,
        };
        self.note_stack(task, note);
    }

    /// Copies what lies below a handler that begins at `rsp`, if that is on the signal stack.
    pub(super) fn copy_below_handler(&self, task: &mut Task, rsp: u64) {
        /// How far it is copied, and how far past the end of the stack.
        const MAX_BYTES: u64 = 256 << 10;
        const PAST_END_BYTES: u64 = 32 << 10;
        let (memory, stack) = (task.memory(), &task.other_stacks.signal_stack);
        if self.options.sampling && stack.contains(&rsp) {
            let lowest = stack.start.saturating_sub(PAST_END_BYTES).max(rsp.saturating_sub(MAX_BYTES));
            let starts = (lowest / PAGE..=rsp / PAGE).map(|page| page * PAGE);
            let mut copies = starts.map(|start| Region { start, bytes: memory.bytes(start, (rsp - start) as usize) });
            task.other_stacks.below_handler = copies.find(|copy| copy.start + copy.bytes.len() as u64 == rsp);
        }
    }

    /// Reports how far down the thread is at a system call, if that is on another stack.
    pub(super) fn report_use_elsewhere(&mut self, task: &mut Task, number: i64, rsp: u64) {
        let ends_handler = [libc::SYS_rt_sigreturn, libc::SYS_exit_group, libc::SYS_tgkill].contains(&number);
        let is_in_handler = task.other_stacks.signal_stack.contains(&rsp);
        if let Some(before) = task.other_stacks.below_handler.take_if(|_| ends_handler && is_in_handler) {
            self.drain(task);
            let (top, lowest) = (task.other_stacks.signal_stack.end, task.lowest_use_by_handler(&before));
            self.note_stack(task, StackNote::HandlerWrote { top, lowest });
        } else if self.options.sampling && !task.bounds.contains(&rsp) {
            self.drain(task);
            self.note_stack(task, StackNote::Reached(rsp));
        }
    }
}

impl Task {
    /// The lowest word that a handler has used, given what was there `before`.
    ///
    /// Past the end of the stack lie variables that it may well write, and perhaps stacks that other threads use. So
    /// only a trail of return addresses counts there, which goes on from the stack without a gap.
    fn lowest_use_by_handler(&self, before: &Region) -> u64 {
        /// `printf` leaves a buffer of 8 KiB mostly unwritten.
        const MAX_GAP: u64 = 10 << 10;
        let (space, memory, mut now) = (self.space.borrow(), self.memory(), before.bytes.clone());
        // The handler may have unmapped some pages past the end, which then count as unchanged.
        for (page, bytes) in (before.start..).step_by(PAGE as usize).zip(now.chunks_mut(PAGE as usize)) {
            memory.read(page, bytes);
        }
        let (old, new) = (before.bytes.as_chunks::<8>().0, now.as_chunks::<8>().0);
        let address = |index: usize| before.start + 8 * index as u64;
        let is_return_address = |index: usize| {
            let place = new.get(index).and_then(|&word| space.modules.locate(RuntimeAddr(u64::from_le_bytes(word))));
            place.is_some_and(|(image, to)| image.follows_call(to) && image.cfi().start_of(to) != Some(to))
        };
        // Return addresses side by side are a saved backtrace.
        let is_in_frame = |index: usize| {
            index % 2 == 1 && is_return_address(index) && !is_return_address(index - 1) && !is_return_address(index + 1)
        };

        let changed = (0..new.len()).rev().filter(|&index| old[index] != new[index]);
        let (on_stack, past_end): (Vec<_>, Vec<_>) =
            changed.partition(|&it| address(it) >= self.other_stacks.signal_stack.start);
        let lowest_on_stack = on_stack.last().map_or(address(new.len()), |&index| address(index));
        let mut trail = vec![lowest_on_stack];
        for slot in past_end.into_iter().filter(|&index| is_in_frame(index)).map(address) {
            trail.extend((trail[trail.len() - 1] - slot <= MAX_GAP).then_some(slot));
        }
        // One alone may be a variable.
        if trail.len() > 2 { trail[trail.len() - 1] } else { lowest_on_stack }
    }
}
