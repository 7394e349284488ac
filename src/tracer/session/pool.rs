//! Gives threads their buffers, and keeps the pool from using up a program's limits on memory.

use super::{Result, Session, Task};
use crate::{
    process::RawRegisters,
    tracer::buffer::{self, Buffer},
};
use std::{ops::Range, rc::Rc};

impl Session<'_> {
    /// Gives the thread a buffer, if its space has jump probes.
    pub(super) fn ensure_buffer(&mut self, task: &mut Task) -> Result {
        let mut space = task.space.borrow_mut();
        let (None, Some(pool)) = (&task.buffer, &space.pool) else { return Ok(()) };
        let buffer = pool.take(space.mapped.start)?;
        space.grow_pool(&mut self.patch_context(task), buffer.extent().end)?;
        task.tracee.set_registers(&RawRegisters { gs_base: buffer.gs_base(), ..task.tracee.registers()? })?;
        task.buffer = Some(buffer);
        Ok(())
    }

    /// What should stay mapped of the pool under this limit on address space, if that is less than is now.
    pub(super) fn smaller_pool(&self, task: &Task, limit: u64) -> Option<Range<usize>> {
        let mapped = task.space.borrow().mapped.clone();
        // The other threads are running, so they keep their buffers. This one can change a large for a small.
        let others = self.tasks.values().filter(|other| Rc::ptr_eq(&other.space, &task.space));
        let held = others.filter_map(|other| other.buffer.as_ref().map(Buffer::extent));
        let mut kept =
            held.fold(buffer::affordable(Some(limit)), |all, one| all.start.min(one.start)..all.end.max(one.end));
        kept.end = kept.end.max(task.buffer.as_ref()?.extent().end);
        Some(kept.start.max(mapped.start)..kept.end.min(mapped.end)).filter(|kept| *kept != mapped)
    }

    /// Unmaps all of the pool but `kept`.
    pub(super) fn shrink_pool(&mut self, task: &mut Task, kept: Range<usize>) -> Result {
        self.drain(task);
        task.buffer = None;
        task.space.borrow_mut().shrink_pool(&mut self.patch_context(task), kept)?;
        self.ensure_buffer(task)
    }
}
