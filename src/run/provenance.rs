//! Where a pointer comes from. An address alone cannot tell one past the end of an array from the next variable, or a
//! dangling pointer from a pointer to whatever lives there now.

use super::{ControlStack, Machine, Program, StoreKind, Writer, shadow::span};
use std::ops::Range;

/// A constant leads to the same object at every step.
const ANY_STEP: u32 = u32::MAX;

/// What a pointer keeps through copies and arithmetic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Provenance {
    /// The address that it had when it was made, or first seen.
    pub base: u64,
    /// A step in the low half. In the high half, for a pointer into a frame or a constant: the number of the
    /// instruction that made it, plus one. As one word it stays in a register through the replay's inner loop.
    source: u64,
}

/// How a pointer came to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Derivation {
    /// Traced code made it from its own rsp or frame pointer.
    Frame {
        /// The [`super::Activation::entered_at`] of that frame, which no other activation shares.
        entered_at: u32,
        /// The instruction.
        made_by: Writer,
    },
    /// It is a constant, or came from a library or from an instruction that the replay does not follow. It leads to
    /// whatever held its base at this step.
    Seen(u32),
}

/// A use of memory by traced code: through a pointer into a frame or to what may be a dead one, or a read of its own
/// frame where nothing has been written.
#[derive(Clone, Debug)]
pub struct Access {
    /// The bytes.
    pub range: Range<u64>,
    /// Of the address.
    pub provenance: Provenance,
    /// It may change them.
    pub writes: bool,
    /// It reads them, and none has been written since the frame's activation began.
    pub is_unset: bool,
}

impl Provenance {
    #[inline(always)]
    pub(super) fn seen(base: u64, step: u32) -> Self {
        Self { base, source: step.into() }
    }

    #[inline(always)]
    pub(super) fn of_frame(base: u64, entered_at: u32, instruction: u32) -> Self {
        Self { base, source: u64::from(instruction.wrapping_add(1)) << 32 | u64::from(entered_at) }
    }

    #[inline(always)]
    pub(super) fn constant(base: u64, instruction: u32) -> Self {
        Self::of_frame(base, ANY_STEP, instruction)
    }

    /// How it came to be.
    #[inline(always)]
    pub fn derivation(self) -> Derivation {
        match (self.made_by(), self.source as u32) {
            (Some(made_by), entered_at) if entered_at != ANY_STEP => Derivation::Frame { entered_at, made_by },
            (_, step) => Derivation::Seen(step),
        }
    }

    /// The instruction that made it from a frame or from a constant.
    #[inline(always)]
    pub fn made_by(self) -> Option<Writer> {
        ((self.source >> 32) as u32).checked_sub(1).map(Writer::Instruction)
    }

    /// Whether `value` can still be this pointer, rather than a hash or a distance that was worked out from it.
    #[inline(always)]
    pub(super) fn explains(self, value: u64) -> bool {
        const MAX_DISTANCE: u64 = 1 << 32;
        may_be_address(self.base) && value.abs_diff(self.base) < MAX_DISTANCE
    }
}

/// Where the frames end that were on `stack` at `step`, and still are. What lay below has ended, or is a red zone.
pub(crate) fn floor_since(step: u32, stack: &ControlStack, program: &Program, machine: &Machine) -> u64 {
    if stack.top().is_none_or(|top| top.entered_at <= step) {
        return machine.registers.rsp();
    }
    let older = stack.frames().partition_point(|older| older.entered_at <= step);
    // A library's frames lie between the two, and are newer than `step` if the call of the library is.
    let call_of_library = || {
        let caller = stack.frames().get(older.checked_sub(1)?)?;
        let built = program[caller.routine].decoded()?.prologue().rsp?;
        let return_address = caller.cfa().wrapping_add_signed(built).wrapping_sub(8);
        let pushed = machine.last_write(span(return_address, 8))?;
        let is_by_caller = program.address_of(pushed.writer()).is_some_and(|pc| program[caller.routine].contains(pc));
        (pushed.step > step && pushed.kind() == Some(StoreKind::Push) && is_by_caller).then_some(return_address)
    };
    call_of_library().or(stack.frames().get(older).map(|newer| newer.rsp)).unwrap_or(0)
}

/// Whether a program can have memory at `value`.
#[inline(always)]
pub(super) fn may_be_address(value: u64) -> bool {
    /// Where linkers put a program that is not position-independent.
    const LOWEST: u64 = 0x20_0000;
    (LOWEST..1 << 47).contains(&value)
}
