//! The rules for local variables, in any language: each is set before it is used, used only while its frame lives, and
//! written only within its bounds. They rest on the provenance of pointers, and say nothing where that is in doubt.

mod library;
mod model;
mod object;
mod unset;

pub use model::{LocalMistake, Misuse, Victim};

use super::{At, Findings, Mistake};
use crate::{
    analysis::provenance::Maker,
    binary::{Modules, RuntimeAddr},
    run::{Access, Derivation, Event, Kind, Provenance},
};
use library::LibraryCalls;
use object::{Object, Objects};
use std::{ops::Range, rc::Rc};

/// A pointer that has strayed further than this from where it was made is taken for a coincidence.
const MAX_STRAY: u64 = 1 << 20;

/// Applies those rules.
#[derive(Default)]
pub struct LocalRules {
    objects: Objects,
    calls: LibraryCalls,
}

impl LocalRules {
    pub fn watches(&mut self, modules: &Modules, pc: RuntimeAddr) -> bool {
        self.calls.watches(modules, pc)
    }

    #[inline]
    pub fn watched(&mut self, event: &Event<'_>, findings: &mut Findings) {
        self.calls.watched(event, &mut self.objects, findings);
    }

    #[inline(always)]
    pub fn event(&mut self, event: &Event<'_>, findings: &mut Findings) {
        if self.calls.are_under_way() && matches!(event.kind, Kind::Return(_) | Kind::Signal(_) | Kind::Hijack { .. }) {
            self.calls.finish(event, findings);
        }
    }

    /// Checks an access that traced code is about to make. Gives the bytes in which its pointer is fine.
    #[inline]
    pub fn accessed(&mut self, event: &Event<'_>, access: &Access, findings: &mut Findings) -> Range<u64> {
        let (range, at) =
            (&access.range, At::new(event, event.machine.map(|it| it.registers.pc()).unwrap_or_default()));
        let object = match self.objects.find(event, access.provenance, range) {
            Some(Found::Live(object)) => object,
            Some(Found::Dead(maker)) => {
                report(findings, event, at, Misuse::Dangling, || LocalMistake::dangling(event, maker.as_deref(), None));
                return 0..0;
            }
            None => return 0..u64::MAX,
        };
        let misuse = if object.range.start <= range.start && range.end <= object.range.end {
            (access.is_unset && unset::is_use(event, &object, range)).then_some(Misuse::Unset)
        } else {
            overrun(event, &object, access)
        };
        if let Some(misuse) = misuse {
            report(findings, event, at, misuse, || LocalMistake::new(event, misuse, &object, range.clone(), None));
        }
        object.range
    }
}

/// Where a pointer into a frame leads.
enum Found {
    Live(Object),
    /// Its frame has ended. Nothing tells which that was if a library has copied the pointer.
    Dead(Option<Rc<Maker>>),
}

/// What is wrong with an access outside `object`, if that is certain.
#[cold]
fn overrun(event: &Event<'_>, object: &Object, access: &Access) -> Option<Misuse> {
    let (bounds, range) = (&object.range, &access.range);
    // An optimiser reaches one variable from another's address, and clang folds a constant index into the offset.
    let (_, function) = event.routine()?.code.as_ref()?;
    (!object.is_optimised && !function.optimised && (function.typed || range.start <= bounds.end)).then_some(())?;
    (object.anchor() <= object.ty.size / 2 || !object.is_indexed()).then_some(())?;
    let element = object.element_size();
    let is_next_element = element.is_some_and(|size| range.start >= bounds.end && range.end <= bounds.end + size);
    match () {
        () if range.end > bounds.end && access.writes => Some(Misuse::WritePastEnd),
        // A pointer that was made at a variable's start may be meant as the end of the one below.
        () if range.start < bounds.start => (access.writes && object.is_indexed()).then_some(Misuse::WriteBeforeStart),
        // Assembly may read whole words of a string, and a conservative collector scans the stack from any local.
        () => (is_next_element && function.typed).then_some(Misuse::ReadPastEnd),
    }
}

/// Whether the bytes of `range` have not been written since the activation that a pointer was made in began.
fn is_unset(event: &Event<'_>, provenance: Provenance, range: Range<u64>) -> bool {
    let (Derivation::Frame { entered_at, .. }, Some(machine)) = (provenance.derivation(), event.machine) else {
        return false;
    };
    machine.written_at(range.clone()) <= entered_at && machine.knows(range)
}

fn report(findings: &mut Findings, event: &Event<'_>, at: At, misuse: Misuse, mistake: impl FnOnce() -> LocalMistake) {
    findings.report(event, at, misuse.rule(), || Mistake::Local(mistake().into()));
}
