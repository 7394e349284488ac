//! What the kernel knows of a thread's stack: its limit, and the pages that untraced code has written.

use super::{Session, Task};
use crate::{
    process::{self, InitialStack, Written},
    run::{Record, StackNote},
};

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

    /// The dynamic linker copies `LD_LIBRARY_PATH` to the stack, so what it writes is told from what comes after. It has
    /// done with that when it first sets the thread pointer.
    pub(super) fn report_loaded(&mut self, task: &mut Task) {
        if self.options.growth && task.tracee.registers().is_ok_and(|registers| registers.fs_base == 0) {
            self.report_written(task);
            self.note_stack(task, StackNote::Loaded);
            self.note_initial_stack(task);
        }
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
