//! Laws 2 and 3: the stack as the two walkers find it in memory. Neither walker sees the recorded activations.

use super::{
    evidence,
    ledger::{Reason, Verdict, breach},
};
use crate::{
    analysis::label,
    binary::register::RBP,
    run::{Activation, Event, Frames, Machine, Origin},
    unwind::{CfiWalk, Ending, Frame, RbpWalk},
};

/// Older activations were tested while they were among the newest, and their slots are watched for damage.
const MOST_ACTIVATIONS: usize = 24;

/// The newest frames by CFI, and how they compare with the path from the root.
pub(super) struct Walked {
    /// Down to the oldest one that is an activation's.
    frames: Vec<Frame>,
    /// Law 2, unless the walk reached nothing to compare.
    pub path: Option<Verdict>,
    /// A signal's frame lies between the top activation and its parent.
    pub under_signal: bool,
}

/// Matches frames with activations. `path` is the live activations that should have a frame, and `is_whole`
/// says that no traced frame can lie beyond them.
pub(super) fn walk(event: &Event<'_>, machine: &Machine, mut path: Frames<'_>, is_whole: bool) -> Walked {
    let (program, depth) = (event.program, path.len());
    let mut cfi = CfiWalk::new(event.modules, machine, machine.registers);
    let mut walked = Walked { frames: Vec::new(), path: None, under_signal: false };
    let (mut matched, mut kept) = (0, 0);
    // Code that a signal interrupts in a library may be halfway through a longjmp or a switch of stacks.
    let mut unsure = false;

    let mismatch = loop {
        if matched == MOST_ACTIVATIONS || path.is_empty() && !is_whole {
            break None;
        }
        let Some(frame) = cfi.next() else {
            let Some(lost) = path.iter().rfind(|activation| !program.has_left(activation)) else { break None };
            // Memory that was not read ends a walk too, and a handler's stack says nothing of what was read beyond.
            let is_all_read = !walked.frames.iter().any(|frame| frame.signal)
                && lost.rsp >= machine.registers.rsp()
                && machine.knows(machine.registers.rsp()..lost.cfa());
            let is_lost =
                cfi.ending() == Some(Ending::Outermost) || cfi.ending() == Some(Ending::Unreadable) && is_all_read;
            let found = || format!("the walk ends before its frame at {:#x}", lost.cfa());
            break is_lost.then(|| (program[lost.routine].name.clone(), found()));
        };
        let routine = program.routine_at(event.modules, frame.inside());
        walked.under_signal |= frame.signal && path.len() + 1 == depth;
        unsure |= frame.interrupted && routine.is_none() && !walked.frames.is_empty();
        // An activation that jumped to untraced code may have ended with no probe passed yet.
        while routine.is_some() && path.last().is_some_and(|top| program.has_left(&top) && top.cfa() != frame.cfa) {
            path = path.without_newest_frame();
        }
        // A signal can come between a call or a jump and the probe at the callee's first instruction.
        let is_entering =
            frame.interrupted && routine.is_some_and(|id| program[id].entry() == Some(frame.registers.pc()));
        match (path.last().filter(|top| top.cfa() == frame.cfa && !frame.signal), routine) {
            (Some(top), _)
                if routine != Some(top.routine)
                    && !program.has_left(&top)
                    && !is_entering
                    && !evidence::jumps_into(&program[top.routine], frame.inside()) =>
            {
                let found = format!("its frame at {:#x} is running {}", frame.cfa, label::frame(event.modules, &frame));
                break Some((program[top.routine].name.clone(), found));
            }
            (Some(top), _) if !top.return_address.is_null() && frame.return_address != Some(top.return_address) => {
                let found = format!("its frame no longer returns to {:#x}", top.return_address);
                break Some((program[top.routine].name.clone(), found));
            }
            (Some(top), _) => {
                let verdict = walked.path.get_or_insert(Ok(()));
                if let (Ok(()), Origin::TailCall, Some(jumper)) = (&verdict, top.origin, path.iter().nth_back(1)) {
                    *verdict = tail_call(event, &jumper, &top);
                }
                (path, matched, kept, unsure) =
                    (path.without_newest_frame(), matched + 1, walked.frames.len() + 1, false);
            }
            (None, Some(_)) if !is_entering => {
                break Some((
                    label::frame(event.modules, &frame),
                    format!("memory has a frame of it at {:#x}, which is not on the path", frame.cfa),
                ));
            }
            _ => {}
        }
        walked.frames.push(frame);
    };
    walked.frames.truncate(kept);
    if let Some((function, evidence)) = mismatch.filter(|_| !unsure) {
        walked.path = Some(breach(Reason::Unexplained, &function, evidence));
    }
    walked
}

/// The departure that every law gives for a tail call.
pub(super) fn tail_call(event: &Event<'_>, jumper: &Activation, callee: &Activation) -> Verdict {
    let callee = &event.program[callee.routine].name;
    let evidence = format!("it jumped to {callee}, which took over its frame and its return address");
    breach(Reason::TailCall, &event.program[jumper.routine].name, evidence)
}

impl Walked {
    /// Law 3, up to the first frame that the chain misses.
    pub fn chain(&self, event: &Event<'_>, machine: &Machine) -> Option<Verdict> {
        let mut links = RbpWalk::new(event.modules, machine, &machine.registers);
        let mut verdict = None;
        for (index, frame) in self.frames.iter().enumerate().filter(|(_, frame)| frame.return_address.is_some()) {
            if frame.signal {
                let handler = label::frame(event.modules, &self.frames[index.saturating_sub(1)]);
                return Some(breach(Reason::Signal, &handler, "the kernel's frame under it is not on the rbp chain"));
            }
            // A realigned frame keeps a copy of its return address above its saved rbp.
            let record = frame.slot_of(RBP).filter(|&slot| Some(slot) == frame.registers.get(RBP));
            let top = record.map_or(frame.cfa, |slot| slot + 16);
            let link = links.next();
            if link.is_some_and(|link| link.top == top && Some(link.return_address) == frame.return_address) {
                verdict = Some(Ok(()));
                continue;
            }
            return match record {
                // CFI has found the caller without the saved rbp, which lies in memory that was not read.
                Some(slot) if !machine.knows(slot..top) => verdict,
                Some(slot) if frame.cfa == top => {
                    let evidence = format!("CFI puts its saved rbp at {slot:#x}, but the chain does not lead there");
                    Some(breach(Reason::Unexplained, &label::frame(event.modules, frame), evidence))
                }
                _ => Some(breach(
                    Reason::NoFramePointer,
                    &label::frame(event.modules, frame),
                    "by its CFI, rbp does not point at its frame",
                )),
            };
        }
        verdict
    }
}
