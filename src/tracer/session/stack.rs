//! What the kernel knows of a thread's stack: its limit, and the pages that untraced code has written.

use super::{Session, Task};
use crate::{process, run::Record};

const PAGE_MASK: u64 = !(process::PAGE - 1);

impl Session<'_> {
    fn lowest_written(&self, task: &Task) -> Option<u64> {
        self.options.growth.then(|| process::lowest_written(&task.memory(), &task.bounds))?
    }

    /// Notes what a new thread finds written below it: libc reuses stacks, and a fork copies them.
    pub(super) fn note_stale_pages(&self, task: &mut Task) {
        let first_page = task.tracee.registers().map_or(0, |registers| registers.rsp & PAGE_MASK);
        task.stale_from = self.lowest_written(task).filter(|&lowest| lowest < first_page);
    }

    /// Reports how far down the stack has been written, before its pages are given back.
    pub(super) fn report_written(&mut self, task: &Task) {
        if let Some(lowest) = self.lowest_written(task) {
            let stale = task.stale_from.is_some_and(|from| from & PAGE_MASK <= lowest);
            self.sink.record(Record::Written { thread: task.number, lowest, stale });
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
