//! Laws 2 and 3 over one *segment* of the stack: from some registers to the end of the next activation's frame.
//!
//! Untraced frames, and the kernel's frame for a signal, can lie before that one. This file walks any segment;
//! [`super::shortcut`] gives the same answer faster for the usual ones.

use super::{
    Law, Reason,
    chain::{self, CfiFrame, Chained, Unlinked},
    evidence,
    results::{Results, Verdict},
};
use crate::{
    analysis::label,
    binary::register::RBP,
    run::{Activation, Event, Frames, Machine, Origin},
    unwind::{CfiWalk, Frame, Registers, WalkEnd},
};

/// What the tests of one event read, and where their breaches go.
pub(super) struct Context<'a> {
    pub event: &'a Event<'a>,
    pub machine: &'a Machine,
    pub results: &'a mut Results,
    /// The stack is the thread's own, so no traced frame can lie beyond its activations.
    pub is_native: bool,
    /// Something on the stack has been overwritten.
    pub is_damaged: bool,
}

/// Where a segment starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    /// At the thread's next instruction.
    Running,
    /// At a return address.
    Waiting,
}

/// What the walk of a segment found.
#[derive(Clone, Copy, Default)]
pub(super) struct Segment {
    /// Law 2.
    pub path: Verdict,
    /// Law 3.
    pub chain: Verdict,
    /// It has the kernel's frame for a signal.
    pub has_signal: bool,
    /// None if the walk reached no activation's frame.
    pub end: Option<End>,
}

/// The activation's frame that ends a segment.
#[derive(Clone, Copy)]
pub(super) struct End {
    /// The activation's index in the control stack.
    pub index: usize,
    /// The rbp that each of the two walks goes on with, if it does go on.
    pub cfi_rbp: Option<u64>,
    pub chain_rbp: Option<u64>,
}

impl<'a> Context<'a> {
    pub fn name(&self, activation: &Activation) -> &'a str {
        &self.event.program[activation.routine].name
    }

    /// Law 2 for a frame that matches `newest`, the last of `path`: a tail call leaves activations without a frame.
    #[inline(always)]
    pub fn path_verdict(&mut self, path: Frames<'_>, newest: &Activation) -> Verdict {
        match newest.origin {
            Origin::TailCall if path.len() > 1 => self.tail_call(path, newest),
            _ => Verdict::HOLDS,
        }
    }

    #[inline(never)]
    fn tail_call(&mut self, path: Frames<'_>, callee: &Activation) -> Verdict {
        let jumper = path.at(path.len() - 2);
        tail_call(self.results, self.name(&jumper), self.name(callee))
    }

    /// Law 3 for one frame, and the rbp that the chain goes on with.
    fn chain_verdict(&mut self, frame: &Frame, caller_rbp: Option<u64>) -> (Verdict, Option<u64>) {
        let Some(return_address) = frame.return_address else { return (Verdict::UNTESTED, None) };
        let (modules, registers) = (self.event.modules, &frame.registers);
        let (rsp, rbp, rbp_slot) = (registers.rsp(), registers.get(RBP), frame.slot_of(RBP));
        let described = CfiFrame { rsp, rbp, cfa: frame.cfa, return_address, rbp_slot, caller_rbp };
        let unlinked = frame.interrupted.then(|| Unlinked::default().depth(modules, registers.pc())).flatten();
        match chain::compare(self.machine, &described, unlinked) {
            Chained::Found { next_rbp } => (Verdict::HOLDS, next_rbp),
            Chained::Unknown => (Verdict::UNTESTED, None),
            Chained::NoFramePointer => (no_frame_pointer(self.results, &label::frame(modules, frame)), None),
            Chained::Missed { slot } => {
                let evidence = || format!("it saved rbp at {slot:#x}, but the chain of saved rbps does not lead there");
                (self.results.unexplained(Law::Chain, &label::frame(modules, frame), evidence), None)
            }
        }
    }

    /// Walks from `registers` to the frame of the newest activation of `path`, or to the outermost if there is none.
    #[inline(never)]
    pub fn walk(&mut self, registers: Registers, start: Start, mut path: Frames<'_>) -> Segment {
        let (program, modules) = (self.event.program, self.event.modules);
        let mut cfi = CfiWalk::new(modules, self.machine, registers);
        if start == Start::Waiting {
            cfi.restart_at(registers);
        }
        let mut segment = Segment::default();
        // Law 3 so far. It counts only if an activation's frame follows.
        let mut chain = Verdict::UNTESTED;
        let mut previous: Option<Frame> = None;
        // A library that a signal interrupts may be halfway through a longjmp or a switch of stacks.
        let mut is_unsure = false;

        while let Some(frame) = cfi.next() {
            let routine = program.routine_at(modules, frame.lookup_address());
            is_unsure |= segment.has_signal && frame.interrupted && routine.is_none();
            segment.has_signal |= frame.signal;
            // An activation that jumped to untraced code may have ended with no probe passed yet.
            let has_ended = |top: Activation| program.has_left(&top) && top.cfa() != frame.cfa;
            while routine.is_some() && path.last().is_some_and(has_ended) {
                path = path.without_newest_frame();
            }
            let cfi_rbp = cfi.caller().and_then(|caller| caller.get(RBP));
            let (verdict, chain_rbp) = if frame.signal {
                (self.signal_verdict(previous.as_ref(), path.len()), None)
            } else {
                self.chain_verdict(&frame, cfi_rbp)
            };
            // Once the chain has missed a frame, it says nothing about the older ones of the segment.
            if matches!(chain, Verdict::UNTESTED | Verdict::HOLDS) {
                chain = chain.or_worse(verdict);
            }

            // A signal can come between a call or a jump and the probe at the callee's first instruction.
            let is_entering =
                frame.interrupted && routine.is_some_and(|id| program[id].entry() == Some(frame.registers.pc()));
            if let Some(top) = path.last().filter(|top| top.cfa() == frame.cfa && !frame.signal) {
                let is_its_code = routine == Some(top.routine)
                    || program.has_left(&top)
                    || is_entering
                    || evidence::jumps_into(&program[top.routine], frame.lookup_address());
                let mismatch = if !is_its_code {
                    Some(format!("its frame at {:#x} is running {}", frame.cfa, label::frame(modules, &frame)))
                } else if !top.return_address.is_null() && frame.return_address != Some(top.return_address) {
                    Some(format!("its frame no longer returns to {:#x}", top.return_address))
                } else {
                    None
                };
                let path_verdict = match mismatch {
                    Some(_) if is_unsure => return segment,
                    Some(evidence) => self.results.unexplained(Law::Path, self.name(&top), || evidence),
                    None => self.path_verdict(path, &top),
                };
                let [cfi_rbp, chain_rbp] = [cfi_rbp, chain_rbp].map(|rbp| rbp.filter(|_| !is_unsure));
                let end = Some(End { index: path.len() - 1, cfi_rbp, chain_rbp });
                return Segment { path: path_verdict, chain, end, ..segment };
            }
            if routine.is_some() && !is_entering {
                if !is_unsure && (self.is_native || !path.is_empty()) {
                    let evidence = || format!("memory has a frame of it at {:#x}, which is not on the path", frame.cfa);
                    segment.path = self.results.unexplained(Law::Path, &label::frame(modules, &frame), evidence);
                }
                return segment;
            }
            previous = Some(frame);
        }

        if let Some(lost) = path.iter().rfind(|activation| !program.has_left(activation)).filter(|_| !is_unsure) {
            // Unknown memory ends a walk too, and a handler's stack says nothing of what is known beyond it.
            let rsp = registers.rsp();
            let is_all_known = !segment.has_signal && lost.rsp >= rsp && self.machine.knows(rsp..lost.cfa());
            if cfi.ending() == Some(WalkEnd::Outermost) || cfi.ending() == Some(WalkEnd::Unreadable) && is_all_known {
                let evidence = || format!("the stack in memory does not lead to its frame at {:#x}", lost.cfa());
                segment.path = self.results.unexplained(Law::Path, self.name(&lost), evidence);
            }
        }
        segment
    }

    /// Law 3 for the kernel's frame. The handler is the `previous` frame, or else the activation at `index`.
    fn signal_verdict(&mut self, previous: Option<&Frame>, index: usize) -> Verdict {
        let frames = self.event.stack.frames();
        let handler = match (previous, frames.get(index)) {
            (Some(frame), _) => label::frame(self.event.modules, frame),
            (None, Some(activation)) => self.name(&activation).to_owned(),
            (None, None) => return Verdict::UNTESTED,
        };
        let evidence = || "the kernel's frame under it is not on the rbp chain".to_owned();
        self.results.breach(Reason::Signal, &handler, evidence)
    }
}

/// The departure that every law gives for a tail call.
pub(super) fn tail_call(results: &mut Results, jumper: &str, callee: &str) -> Verdict {
    let evidence = || format!("it jumped to {callee}, which took over its frame and its return address");
    results.breach(Reason::TailCall, jumper, evidence)
}

pub(super) fn no_frame_pointer(results: &mut Results, function: &str) -> Verdict {
    results.breach(Reason::NoFramePointer, function, || "it does not keep the address of its frame in rbp".to_owned())
}
