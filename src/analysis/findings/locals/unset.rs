//! Tells the use of a local that has no value from a harmless copy of it.

use super::Object;
use crate::{
    binary::{Kind, Language, RuntimeAddr, Type},
    run::Event,
    value::{Part, parts_holding},
};
use std::ops::Range;

/// The largest record that travels in registers.
const MAX_BYTES_IN_REGISTERS: u64 = 16;

/// Whether the running instruction uses the unset bytes `range` of `object`.
#[inline(never)]
pub fn is_use(event: &Event<'_>, object: &Object, range: &Range<u64>) -> bool {
    event.machine.and_then(|machine| judge(event, machine.registers.pc(), object, range)).unwrap_or(false)
}

fn judge(event: &Event<'_>, pc: RuntimeAddr, object: &Object, range: &Range<u64>) -> Option<bool> {
    let routine = &event.program[event.stack.top()?.routine];
    let (_, function) = routine.code.as_ref()?;
    // An optimiser loads ahead of need, and Rust moves values whole, whatever parts of them are set.
    let is_plain = function.typed && !function.optimised && function.compiler.language != Language::Rust;
    (is_plain && !object.is_optimised && !object.variable().parameter).then_some(())?;
    let offsets = range.start - object.range.start..range.end - object.range.start;
    let parts: Vec<Part> = parts_holding(&object.ty, offsets).collect();
    let (scalar, around) = parts.split_last()?;
    let bytes = if matches!(scalar.ty.kind, Kind::X87) { 10 } else { scalar.ty.size };
    (scalar.ty.is_scalar() && bytes == range.end - range.start && event.machine?.knows(range.clone())).then_some(())?;

    let code = routine.decoded()?;
    let index = code.index_of(routine.to_file(pc)?)?;
    let records = || around.iter().map(|part| &*part.ty).filter(|ty| matches!(ty.kind, Kind::Record { .. }));
    Some(if around.is_empty() || !code.is_plain_load(index) {
        true
    } else if code.is_only_stored(index) {
        false
    } else {
        records().next().is_none() || !code.loads_next_word(index) && !records().any(|ty| moves_as(ty, bytes))
    })
}

/// Whether a compiler passes a `record` by loading so many `bytes` of it, with no load of a whole word beside that.
fn moves_as(record: &Type, bytes: u64) -> bool {
    let is_pieced_together = record.size <= MAX_BYTES_IN_REGISTERS && matches!(record.size % 8, 3 | 5 | 6 | 7);
    record.size == bytes || is_pieced_together
}
