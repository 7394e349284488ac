//! Finds the mistakes that a program makes with its stack and the calling convention, each once, at its first cause.

mod assembly;
mod collector;
mod locals;
mod model;

pub use assembly::{AssemblyMistake, Imbalance, Restoration, Slot};
pub use collector::{At, Findings};
pub use locals::{LocalMistake, Misuse, Victim};
pub use model::{Finding, Mistake, Place, Rule};

use crate::{
    binary::{Modules, RuntimeAddr},
    run::{Access, Event, Observer},
};
use assembly::AssemblyRules;
use locals::LocalRules;
use std::ops::Range;

/// Applies every rule. It works at any detail above calls.
#[derive(Default)]
pub struct Inspector {
    findings: Findings,
    assembly: AssemblyRules,
    locals: LocalRules,
}

impl Inspector {
    /// The mistakes of the run, in the order in which they were first made.
    pub fn finish(self) -> Vec<Finding> {
        self.findings.finish()
    }
}

impl Observer for Inspector {
    #[inline(always)]
    fn event(&mut self, event: &Event<'_>) {
        self.assembly.event(event, &mut self.findings);
        self.locals.event(event, &mut self.findings);
    }

    fn checks_accesses(&self) -> bool {
        true
    }

    #[inline]
    fn accessed(&mut self, event: &Event<'_>, access: &Access) -> Range<u64> {
        self.locals.accessed(event, access, &mut self.findings)
    }

    fn watches(&mut self, modules: &Modules, pc: RuntimeAddr) -> bool {
        self.locals.watches(modules, pc) | self.assembly.watches(modules, pc)
    }

    fn watched(&mut self, event: &Event<'_>) {
        self.locals.watched(event, &mut self.findings);
        self.assembly.watched(event, &mut self.findings);
    }
}
