//! The other threads of a [`Scene`](crate::analysis::scene::Scene)'s process.

use crate::{
    run::{ControlStack, OtherThreads, ThreadStack},
    unwind::Registers,
};
use std::ops::Range;

/// A copy of some [`OtherThreads`].
#[derive(Clone, Default)]
pub struct KeptThreads {
    version: u64,
    threads: Vec<KeptThread>,
}

#[derive(Clone, Default)]
struct KeptThread {
    number: u32,
    bounds: Range<u64>,
    stack: ControlStack,
    registers: Option<Registers>,
}

impl KeptThreads {
    /// Becomes a copy of `others`, which are of the same run as before, in time that follows what differs.
    pub fn follow(&mut self, others: OtherThreads<'_>) {
        if std::mem::replace(&mut self.version, others.version) == others.version {
            return;
        }
        let mut count = 0;
        for ThreadStack { thread, bounds, stack, registers } in others.iter() {
            self.threads.resize_with(self.threads.len().max(count + 1), KeptThread::default);
            let copy = &mut self.threads[count];
            (copy.number, copy.bounds, copy.registers) = (thread, bounds.clone(), registers.copied());
            copy.stack.follow(stack);
            count += 1;
        }
        self.threads.truncate(count);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = ThreadStack<'_>> {
        self.threads.iter().map(|KeptThread { number, bounds, stack, registers }| ThreadStack {
            thread: *number,
            bounds,
            stack,
            registers: registers.as_ref(),
        })
    }
}
