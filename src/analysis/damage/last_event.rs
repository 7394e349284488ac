//! Remembers each thread's last event, so that an account can say when a slot was still intact.

use super::EventRef;
use crate::{
    analysis::{
        label::Call,
        summary::{Action, Summary},
    },
    binary::RuntimeAddr,
    run::{Event, Kind, Machine, Origin, RoutineId},
};

/// An event, kept in a form that costs next to nothing. Nearly all are forgotten without being cited.
#[derive(Default)]
enum Kept {
    #[default]
    Nothing,
    /// The call of the activation at this depth.
    Call {
        depth: usize,
        id: u64,
        routine: RoutineId,
        origin: Origin,
    },
    Return(RoutineId),
    /// A line or an instruction.
    Step(Kind<'static>),
    /// Any event of a run of snapshots, whose arguments will be gone, and any rare event.
    Whole(Box<EventRef>),
}

/// A thread's last event.
#[derive(Default)]
pub(super) struct LastEvent {
    seq: u64,
    kept: Kept,
    /// Where the thread went on from there.
    pub pc: RuntimeAddr,
}

impl LastEvent {
    #[inline(always)]
    pub fn set(&mut self, event: &Event<'_>, machine: &Machine) {
        (self.seq, self.pc) = (event.seq, machine.registers.pc());
        self.kept = match (event.kind, event.stack.top()) {
            (Kind::Return(_), Some(top)) => {
                self.pc = top.call_site();
                if machine.is_logged { Kept::Return(top.routine) } else { Kept::Whole(EventRef::of(event).into()) }
            }
            (Kind::Call | Kind::Built { .. }, Some(top)) if machine.is_logged => {
                Kept::Call { depth: event.stack.depth(), id: top.id, routine: top.routine, origin: top.origin }
            }
            (Kind::Line { pc, number }, _) => Kept::Step(Kind::Line { pc, number }),
            (Kind::Instruction { pc }, _) => Kept::Step(Kind::Instruction { pc }),
            _ => Kept::Whole(EventRef::of(event).into()),
        };
    }

    /// The event, as an account cites it. `now` is a later event of its thread.
    pub fn cite(&self, now: &Event<'_>) -> Option<EventRef> {
        let named = |routine: &RoutineId| Call::named(&now.program[*routine].name);
        let what = match &self.kept {
            Kept::Nothing => return None,
            Kept::Whole(event) => return Some(EventRef::clone(event)),
            Kept::Call { depth, id, routine, origin } => {
                let live = now.stack.frames().get(depth - 1).filter(|live| live.id == *id);
                let call = live.map_or_else(|| named(routine), |activation| Call::of(now, &activation));
                Summary { action: Action::Call { origin: *origin, inherited: false }, call }
            }
            Kept::Return(routine) => Summary { action: Action::Return(None), call: named(routine) },
            Kept::Step(kind) => Summary::of(&Event { kind: *kind, ..*now }),
        };
        Some(EventRef { seq: self.seq, is_numbered: true, what: Some(what) })
    }
}
