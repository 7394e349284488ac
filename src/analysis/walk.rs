//! The stack as the CFI walk finds it in memory, with each frame matched to its activations.
//!
//! Memory leads. What was recorded at the calls is used only to get past a place where memory cannot: an
//! overwritten slot, or code without CFI. Each frame says which it rests on.

use crate::{
    binary::register::{RBP, RIP, RSP},
    run::{Activation, ControlStack, Frames, Machine},
    unwind::{CfiWalk, Frame, Registers, WalkEnd},
};
use std::ops::Range;

/// What a frame's place on the stack rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// Memory and CFI alone.
    Walked,
    /// Memory and CFI, from the return address and rbp that a newer activation was entered with.
    Bridged,
    /// The record of its call alone. Its pc is not known, and is 0.
    Recorded,
}

/// A frame and the activations that it serves.
#[derive(Clone, Debug)]
pub struct Matched {
    /// The frame, with its return address as memory has it now.
    pub frame: Frame,
    /// Indices in the control stack. An untraced frame has none, and one reached by tail calls has several.
    pub activations: Range<usize>,
    /// How it was found.
    pub evidence: Evidence,
}

/// A thread's frames, newest first.
pub struct Walk<'a> {
    cfi: CfiWalk<'a>,
    /// Those not yet matched.
    activations: Frames<'a>,
    evidence: Evidence,
    rsp: u64,
}

impl<'a> Walk<'a> {
    /// Walks from `registers`: the machine's own, or those from before an epilogue.
    pub fn new(machine: &'a Machine, registers: Registers, stack: &'a ControlStack) -> Self {
        // A call that left by a jump to untraced code is seen to return only after its `ret`.
        let returned = stack.frames().iter().rev().take_while(|a| a.cfa() == registers.rsp() && !a.hijacked).count();
        Self {
            cfi: CfiWalk::new(&machine.modules, machine, registers),
            activations: stack.frames().slice(..stack.depth() - returned),
            evidence: Evidence::Walked,
            rsp: registers.rsp(),
        }
    }

    /// Leaves out the activations that a jump has passed over.
    pub fn without_dead(mut self) -> Self {
        let dead = self.activations.iter().rev().take_while(|activation| activation.cfa() <= self.rsp).count();
        self.activations = self.activations.slice(..self.activations.len() - dead);
        self
    }

    /// Why the walk stopped short of the outermost frame, if it has.
    pub fn failure(&self) -> Option<WalkEnd> {
        self.cfi.failure()
    }

    fn bridge(&mut self, activation: &Activation) {
        self.cfi.restart_at(activation.caller());
        self.evidence = Evidence::Bridged;
    }

    fn recorded(&self, activation: &Activation) -> Frame {
        let mut registers = Registers::default();
        registers.set(RIP, Some(0));
        registers.set(RSP, Some(self.rsp.min(activation.rsp)));
        let return_address = Some(activation.return_address).filter(|address| !address.is_null());
        let saved = return_address.map(|_| (RIP, activation.rsp)).into_iter().collect();
        Frame { registers, interrupted: true, cfa: activation.cfa(), return_address, saved, signal: false }
    }
}

impl Iterator for Walk<'_> {
    type Item = Matched;

    fn next(&mut self) -> Option<Matched> {
        let newest = self.activations.last();
        let (frame, evidence) = match self.cfi.next() {
            Some(frame) => (frame, self.evidence),
            None => (self.recorded(&newest?), Evidence::Recorded),
        };
        let end = self.activations.len();
        let sharing = self
            .activations
            .iter()
            .rev()
            .take_while(|activation| activation.cfa() == frame.cfa && !frame.signal)
            .count();
        self.activations = self.activations.slice(..end - sharing);
        if let Some(activation) = newest.filter(|activation| sharing > 0 && !activation.return_address.is_null()) {
            let intact = frame.return_address == Some(activation.return_address)
                && self.cfi.caller().is_some_and(|caller| caller.get(RBP) == Some(activation.rbp));
            if !intact {
                self.bridge(&activation);
            }
        }
        self.rsp = frame.cfa;
        Some(Matched { frame, activations: end - sharing..end, evidence })
    }
}
