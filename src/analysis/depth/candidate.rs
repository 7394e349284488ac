//! A moment that may turn out to be the one to show.

use super::path::{Activations, Path};
use crate::{
    binary::Modules,
    run::{ControlStack, Event, Machine, Program, RoutineId},
};

/// Its stack is copied only when that is about to shrink, so a long descent costs nothing, and an overflow no copy.
#[derive(Default)]
pub(super) struct Candidate {
    stack: ControlStack,
    modules: Modules,
    /// The number of the stack that has yet to be copied, or 0.
    pub due: u32,
    /// How many of the oldest activations lie on another stack.
    first: usize,
    pub depth: usize,
    /// Where the newest frame ends, and where the red zone or a signal's frame below it does.
    pub rsp: u64,
    pub lowest: u64,
    pub signalled: bool,
}

impl Candidate {
    /// The start of a stack whose top is given.
    pub fn empty(top: u64) -> Self {
        Self { rsp: top, lowest: top, ..Self::default() }
    }

    /// Takes the present moment, with the activations of `stack` from the index `first` on.
    #[inline]
    pub fn set(&mut self, stack: &ControlStack, first: usize, rsp: u64, lowest: u64) {
        (self.due, self.first, self.depth) = (stack.number, first, stack.depth() - first);
        (self.rsp, self.lowest, self.signalled) = (rsp, lowest, false);
    }

    pub fn save(&mut self, event: &Event<'_>) {
        if self.due == event.stack.number {
            self.stack.follow_from(event.stack, self.first);
            (self.modules, self.due) = (event.modules.clone(), 0);
        }
    }

    /// Keeps the files that are loaded now, whether or not its stack is ever copied.
    pub fn keep_modules(&mut self, event: &Event<'_>) {
        self.modules = event.modules.clone();
    }

    pub fn modules(&self) -> &Modules {
        &self.modules
    }

    /// Its frames. A `machine` of the same moment gives the untraced ones too.
    pub fn path<'a>(
        &'a self,
        program: &'a Program,
        machine: Option<&'a Machine>,
        frame_bytes: impl Fn(RoutineId) -> u64,
    ) -> Path<'a> {
        let activations = Activations { program, stack: &self.stack, range: 0..self.depth };
        let modules = machine.map_or(&self.modules, |machine| &machine.modules);
        Path::traced(activations, modules, machine, self.lowest, frame_bytes)
    }
}
