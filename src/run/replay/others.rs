//! The threads that an event is not about.

use super::Thread;
use crate::{run::ControlStack, unwind::Registers};
use std::ops::Range;

/// The other threads of an event's process.
#[derive(Clone, Copy, Default)]
pub struct OtherThreads<'a> {
    /// Two events of a replay that have the same one have the same other threads, in the same state.
    pub version: u64,
    pub(super) process: u32,
    /// Those of any process, with lower numbers and with higher ones.
    pub(super) threads: [&'a [Thread]; 2],
}

/// A thread's frames, as far as naming a place in them takes.
#[derive(Clone, Copy)]
pub struct ThreadStack<'a> {
    /// The thread's number.
    pub thread: u32,
    /// The addresses that its own stack may use.
    pub bounds: &'a Range<u64>,
    /// Its activations.
    pub stack: &'a ControlStack,
    /// Its registers, as traced code last had them.
    pub registers: Option<&'a Registers>,
}

impl<'a> OtherThreads<'a> {
    /// Those that have live activations.
    pub fn iter(self) -> impl Iterator<Item = ThreadStack<'a>> {
        let live =
            self.threads.into_iter().flatten().filter(move |it| it.process == self.process && it.stack.depth() > 0);
        live.map(|Thread { number, bounds, stack, machine, .. }| ThreadStack {
            thread: *number,
            bounds,
            stack,
            registers: Some(&machine.registers),
        })
    }
}
