//! Finds the mistakes that a program makes with its stack and the calling convention, each once, at its first cause.

mod collector;
mod model;

pub use collector::{At, Findings};
pub use model::{Finding, Mistake, Place, Rule};

use crate::{
    binary::{Modules, RuntimeAddr},
    code::Mnemonic,
    run::{Event, Observer},
};

/// Applies every rule. It works at any detail above calls.
#[derive(Default)]
pub struct Inspector {
    findings: Findings,
}

impl Inspector {
    /// The mistakes of the run, in the order in which they were first made.
    pub fn finish(self) -> Vec<Finding> {
        self.findings.finish()
    }
}

impl Observer for Inspector {
    #[inline(always)]
    fn event(&mut self, _event: &Event<'_>) {}

    fn watches(&mut self, modules: &Modules, pc: RuntimeAddr) -> bool {
        modules.locate_traced(pc).is_some_and(|(image, at)| {
            image.function_at(at).is_some_and(|function| function.entry == image.entry)
                && image.instruction_at(at).is_some_and(|instruction| instruction.mnemonic() == Mnemonic::Ret)
        })
    }

    fn watched(&mut self, event: &Event<'_>) {
        let Some((machine, top)) = event.machine.zip(event.stack.top()) else { return };
        if top.return_address.is_null() && top.rsp == machine.registers.rsp() {
            let at = At::new(event, machine.registers.pc());
            self.findings.report(event, at, Rule::ReturnFromStart, || Mistake::ReturnFromStart);
        }
    }
}
