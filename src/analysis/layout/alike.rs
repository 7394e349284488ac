//! Tells that a frame's layout still holds at another instruction, so that it need not be worked out again.

use super::Layouter;
use crate::{
    binary::register::{RBP, RBX, RSP},
    code::Facts,
    run::Machine,
    unwind::Registers,
};
use std::ptr;

impl Layouter {
    /// Whether the running function lays out the same memory just as it did when it had the registers `before`.
    pub fn runs_alike(&self, machine: &Machine, before: &Registers) -> bool {
        let Some(module) = machine.modules.traced_at(machine.registers.pc()) else { return false };
        let Some((image, now)) = module.locate(machine.registers.pc()) else { return false };
        let then = module.to_file(before.pc());
        let function = image.function_at(now).filter(|it| it.typed && !it.optimised && it.contains(then));
        let Some(function) = function else { return false };
        let (code, body) = (self.code(function, image), function.body(image));
        let bases = [RSP, RBP, RBX];
        let are_alike = |(a, b): (&Facts, &Facts)| {
            a.written == b.written && bases.iter().all(|&base| a.offset_in(base) == b.offset_in(base))
        };
        let mut locations = body.variables.iter().map(|variable| &variable.location).chain([&body.frame_base]);
        bases.iter().all(|&base| machine.registers.get(base) == before.get(base))
            && code.facts_at(now).zip(code.facts_at(then)).is_some_and(are_alike)
            && code.has_frame_at(now)
            && code.has_frame_at(then)
            && body.variables.iter().all(|variable| variable.in_scope(now) == variable.in_scope(then))
            && locations.all(|it| it.at(now).map(ptr::from_ref) == it.at(then).map(ptr::from_ref))
            && body.inlined_at(now).map(ptr::from_ref).eq(body.inlined_at(then).map(ptr::from_ref))
    }
}
