//! What the kernel knows of a thread's stack: its limit, and the pages that untraced code has written.

use super::{Session, Task};
use crate::{
    process::{self, InitialStack, Written},
    run::{Record, StackNote},
    unwind::Memory,
};
use nix::libc;

impl Session<'_> {
    pub(super) fn note_stack(&mut self, task: &Task, note: StackNote) {
        if self.options.growth {
            self.sink.record(Record::Stack { thread: task.number, note });
        }
    }

    /// Reports the program of a thread that is new, or has just made an exec.
    pub(super) fn report_beginning(&mut self, task: &Task) {
        let executable = task.space.borrow().executable.to_string_lossy().into_owned();
        self.note_stack(task, StackNote::Began { executable, environment_bytes: task.environment_bytes });
    }

    /// Reports a thread's name, if it has been given one.
    pub(super) fn report_name(&mut self, task: &Task) {
        let name = self.options.growth.then(|| task.tracee.name()).flatten();
        if let Some(name) = name.filter(|name| Some(name) != task.space.borrow().first_name.as_ref()) {
            self.note_stack(task, StackNote::Named(name));
        }
    }

    /// Notes what a new thread finds on its stack, so that it is not blamed for that.
    pub(super) fn note_initial_stack(&self, task: &mut Task) {
        if self.options.growth
            && let Ok(registers) = task.tracee.registers()
        {
            task.initial_stack = InitialStack::read(&task.memory(), &task.mapped_stack(), registers.rsp);
        }
    }

    /// Reports how far down the stack has been written, before its pages are given back.
    pub(super) fn report_written(&mut self, task: &Task) {
        if self.options.growth
            && let Some(written) =
                task.initial_stack.written_since(task.tracee.0, &task.memory(), &task.bounds, task.mapped_stack().start)
        {
            let (thread, Written { lowest, stale }) = (task.number, written);
            self.sink.record(Record::Written { thread, lowest, stale: false });
            if let Some(lowest) = stale {
                self.sink.record(Record::Written { thread, lowest, stale: true });
            }
        }
    }

    /// Reports what a system call that has succeeded tells of stacks other than the thread's own.
    pub(super) fn report_other_stacks(&mut self, task: &mut Task, number: i64, arguments: [u64; 6], result: u64) {
        const MADV_GUARD_INSTALL: u64 = 102;
        const MIN_STACK_BYTES: u64 = 2 * process::PAGE;
        let [address, bytes, third, flags, ..] = arguments;
        let pages_from = |start: u64| start..start.saturating_add(bytes).next_multiple_of(process::PAGE);
        let (is_writable, last) = (third as i32 & libc::PROT_WRITE != 0, task.last_mapping.clone());
        let note = match number {
            libc::SYS_sigaltstack if address != 0 => {
                let [start, flags, bytes] = [0, 8, 16].map(|at| task.memory().word(address + at).unwrap_or(0));
                let stack = start..start.saturating_add(bytes);
                if flags as i32 & libc::SS_DISABLE != 0 {
                    return;
                }
                self.clear_signal_stack(task, &stack);
                StackNote::SignalStack(stack)
            }
            libc::SYS_mmap if flags as i32 & libc::MAP_ANONYMOUS != 0 && bytes >= MIN_STACK_BYTES => {
                task.last_mapping = pages_from(result);
                StackNote::Mapped(pages_from(result))
            }
            libc::SYS_madvise if last.contains(&address) && third == MADV_GUARD_INSTALL => {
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

    /// Follows a main thread that may have changed its own stack limit.
    pub(super) fn refresh_limit(&mut self, task: &mut Task) {
        if task.tracee.0 == task.process.borrow().pid {
            let stack = process::main_stack(task.tracee.0, task.bounds.end);
            if std::mem::replace(&mut task.bounds, stack.clone()) != stack {
                self.sink.record(Record::Bounds { thread: task.number, stack });
            }
        }
    }
}
