//! Finds the mistakes that a program makes with its stack and the calling convention, each once, at its first cause.

mod collector;
mod locals;
mod model;

pub use collector::{At, Findings};
pub use locals::{LocalMistake, Misuse, Victim};
pub use model::{Finding, Mistake, Place, Rule};

use crate::{
    binary::{Modules, RuntimeAddr},
    code::Mnemonic,
    run::{Access, Event, Observer},
};
use locals::LocalRules;

/// Applies every rule. It works at any detail above calls.
#[derive(Default)]
pub struct Inspector {
    findings: Findings,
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
        self.locals.event(event, &mut self.findings);
    }

    fn checks_accesses(&self) -> bool {
        true
    }

    #[inline]
    fn accessed(&mut self, event: &Event<'_>, access: &Access) {
        self.locals.accessed(event, access, &mut self.findings);
    }

    fn watches(&mut self, modules: &Modules, pc: RuntimeAddr) -> bool {
        self.locals.watches(modules, pc)
            | modules.locate_traced(pc).is_some_and(|(image, at)| {
                image.function_at(at).is_some_and(|function| function.entry == image.entry)
                    && image.instruction_at(at).is_some_and(|instruction| instruction.mnemonic() == Mnemonic::Ret)
            })
    }

    fn watched(&mut self, event: &Event<'_>) {
        self.locals.watched(event, &mut self.findings);
        let Some((machine, top)) = event.machine.zip(event.stack.top()) else { return };
        if top.return_address.is_null() && top.rsp == machine.registers.rsp() {
            let at = At::new(event, machine.registers.pc());
            self.findings.report(event, at, Rule::ReturnFromStart, || Mistake::ReturnFromStart);
        }
    }
}
