//! Samples a thread's stack each time that it grows past its deepest point, to show a peak in code without probes.

use super::{Result, Session, Task};
use crate::{
    binary::RuntimeAddr,
    code::RED_ZONE,
    process::{self, PAGE, RawRegisters, Userfault},
    run::{Detail, Snapshot, StackNote},
    tracer::stack_copy::StackCopy,
    unwind::{CfiWalk, Registers},
};
use nix::libc;
use std::{ops::Range, rc::Rc};

/// A thread's first pages hold nothing worth a stop.
const UNWATCHED_BYTES: u64 = 8 << 10;
/// From one sample to the next the stack grows by one part in so many, or by a page.
const SAMPLED_SHARE: u64 = 64;
/// The same where probes tell all, and no sample is taken.
const TRACED_SHARE: u64 = 8;
/// With every vector and tile register saved.
const SIGNAL_FRAME_BYTES: u64 = 12 << 10;

/// Each takes a thread and three descriptors, which tracing itself must not run out of.
const MAX_WATCHED_PROCESSES: usize = 32;

/// A stack that is being watched.
pub(super) struct Watch {
    userfault: Rc<Userfault>,
    /// No page is missing from here up.
    filled: u64,
    /// The last sample.
    registers: Option<Registers>,
    copy: StackCopy,
}

impl Task {
    fn is_first_thread(&self) -> bool {
        self.tracee.0 == self.process.borrow().pid
    }

    /// A main thread's stack is mapped only as far as it has grown.
    pub(super) fn mapped_stack(&self) -> Range<u64> {
        let start = self.is_first_thread().then(|| process::area_around(&self.memory(), self.bounds.end).start);
        start.unwrap_or(0).max(self.bounds.start)..self.bounds.end
    }

    /// Fills the missing pages from `address` up, and says whether it could.
    fn fill_stack(&mut self, address: u64) -> bool {
        let (memory, lowest) = (self.memory(), (address / PAGE * PAGE).max(self.bounds.start));
        let grows = self.is_first_thread();
        let Some(watch) = self.watch.as_mut().filter(|watch| lowest < watch.filled) else { return true };
        if grows {
            process::grow_stack(&memory, lowest);
        }
        watch.userfault.fill(lowest..std::mem::replace(&mut watch.filled, lowest)).is_ok()
    }
}

impl Session<'_> {
    /// Gives the address space of a process that has just begun a way to watch its stacks, where the system has one.
    pub(super) fn open_userfault(&mut self, task: &Task) {
        let mut space = task.space.borrow_mut();
        self.userfaults.retain(|userfault| userfault.strong_count() > 0);
        let has_room = self.userfaults.len() < MAX_WATCHED_PROCESSES;
        let is_wanted = self.options.sampling && self.options.detail == Detail::Calls && has_room;
        // A filter of the program's own may kill it for a call that it does not expect.
        space.userfault = (is_wanted && !process::has_own_seccomp_filter(task.tracee.0))
            .then(|| space.open_userfault(&mut self.patch_context(task)))
            .flatten();
        self.userfaults.extend(space.userfault.as_ref().map(Rc::downgrade));
    }

    /// Starts to watch the stack of a thread that `parent` has made by a `clone` with these `flags`.
    pub(super) fn watch_child(&mut self, parent: &mut Task, child: &mut Task, flags: i32) {
        let Some(registers) = self.options.sampling.then(|| child.tracee.registers().ok()).flatten() else { return };
        if flags & libc::CLONE_VM == 0 {
            if parent.watch.is_some() || parent.environment_bytes > 0 {
                self.open_userfault(child);
                self.watch_stack(child);
            }
        } else if parent.bounds.contains(&registers.rsp) {
            // After a vfork, the kernel may use the parent's stack for the child.
            self.release_stack(parent);
        } else if child.bounds.contains(&registers.fs_base)
            && process::is_glibc_thread(&child.memory(), registers.fs_base)
        {
            self.watch_stack(child);
        }
    }

    /// Starts to watch the stack of a new thread.
    pub(super) fn watch_stack(&mut self, task: &mut Task) {
        let Some(userfault) = task.space.borrow().userfault.clone() else { return };
        let Ok(RawRegisters { rsp, .. }) = task.tracee.registers() else { return };
        if task.bounds.contains(&rsp) && userfault.watch(&task.mapped_stack(), task.tracee).is_ok() {
            task.watch =
                Some(Watch { userfault, filled: task.bounds.end, registers: None, copy: StackCopy::default() });
            self.fill_or_release(task, rsp.saturating_sub(UNWATCHED_BYTES));
        }
    }

    /// Ends the watch, and reports its last sample.
    pub(super) fn release_stack(&mut self, task: &mut Task) {
        let Some(Watch { userfault, registers, copy, .. }) = task.watch.take() else { return };
        userfault.release(&task.mapped_stack());
        if let Some(registers) = registers {
            let snapshot = Snapshot { registers, stack: copy.pieces, ..Snapshot::default() };
            self.note_stack(task, StackNote::LastSample(Box::new(snapshot)));
        }
    }

    fn fill_or_release(&mut self, task: &mut Task, address: u64) {
        if !task.fill_stack(address) {
            self.release_stack(task);
        }
    }

    /// Lets the kernel use the stack of a thread that is about to make a system call.
    pub(super) fn clear_stack_for_call(&mut self, task: &mut Task, call: (i64, [u64; 6]), rsp: u64) {
        let changes_pages = match call {
            _ if task.watch.is_none() => return,
            (libc::SYS_madvise | libc::SYS_mlock | libc::SYS_mlock2, [start, length, ..]) => {
                start < task.bounds.end && task.bounds.start < start.saturating_add(length)
            }
            (libc::SYS_mlockall | libc::SYS_execve | libc::SYS_execveat, _) => true,
            _ => false,
        };
        if changes_pages {
            self.release_stack(task);
        } else if task.bounds.contains(&rsp) {
            // A call that is made again keeps its arguments just below the red zone.
            self.fill_or_release(task, rsp - 2 * RED_ZONE);
        }
    }

    /// The same for the frame of a signal handler that is about to run.
    pub(super) fn clear_stack_for_handler(&mut self, task: &mut Task, rsp: u64) {
        if task.bounds.contains(&rsp) {
            self.fill_or_release(task, rsp.saturating_sub(SIGNAL_FRAME_BYTES));
        }
    }

    /// The same for a signal stack, which may lie in the unused part of the thread's own.
    pub(super) fn clear_signal_stack(&mut self, task: &mut Task, stack: &Range<u64>) {
        if task.bounds.contains(&stack.start) {
            self.fill_or_release(task, stack.start);
        }
    }

    /// Ends the watch of a thread that has crashed with this rsp. The snapshot of the crash outdoes a higher sample.
    pub(super) fn release_crashed_stack(&mut self, task: &mut Task, rsp: u64) {
        task.watch.iter_mut().for_each(|watch| _ = watch.registers.take_if(|sampled| rsp <= sampled.rsp()));
        self.release_stack(task);
    }

    /// Serves a SIGSTOP if it comes of the thread's touching a new page, and says whether it does.
    pub(super) fn sample(&mut self, task: &mut Task) -> Result<bool> {
        let touched = task.space.borrow().userfault.as_ref().and_then(|it| it.take_touch(task.tracee));
        let Some(touched) = touched else { return Ok(false) };
        let mut registers = task.tracee.registers()?;
        let is_in_probe = task.space.borrow().patches(registers.rip).any(|patch| patch.is_in_probe(registers.rip));
        task.settle(&mut registers, true);
        let is_on_stack = task.bounds.contains(&registers.rsp);
        let lowest = if is_on_stack { touched.min(registers.rsp) } else { touched };
        let registers = process::registers_of(&registers);
        // The stop comes late if another signal has woken the thread first.
        let is_due = task.watch.as_ref().is_some_and(|watch| touched < watch.filled) && task.retry.is_none();
        self.fill_or_release(task, lowest);

        let is_wanted = is_due && is_on_stack && !is_in_probe && !self.runs_traced_code(task, registers);
        let step = task.bounds.end.saturating_sub(lowest) / if is_wanted { SAMPLED_SHARE } else { TRACED_SHARE };
        if is_due {
            self.fill_or_release(task, lowest.saturating_sub(step / PAGE * PAGE));
        }
        let (memory, used) = (task.memory(), registers.rsp() / PAGE * PAGE..task.bounds.end);
        if let Some(watch) = task.watch.as_mut().filter(|_| is_wanted) {
            watch.copy.update(&memory, &used);
            watch.registers = Some(registers);
            self.drain(task);
            self.note_stack(task, StackNote::Sampled);
        }
        self.resume(task, 0).map(|()| true)
    }

    /// Whether the newest frames are all of functions with probes.
    fn runs_traced_code(&self, task: &Task, registers: Registers) -> bool {
        const FRAMES: usize = 8;
        let space = task.space.borrow();
        let is_traced = |pc: RuntimeAddr| {
            space.is_patched(pc) && space.modules.function_at(pc).is_some_and(|it| self.options.selection.takes(it))
        };
        let walk = CfiWalk::new(&space.modules, &space.memory, registers);
        is_traced(registers.pc()) && walk.take(FRAMES).filter(|it| is_traced(it.lookup_address())).count() == FRAMES
    }
}
