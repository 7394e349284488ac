//! What becomes of the value that a register holds.

use super::{Code, Effects, FlowControl, Mnemonic};
use crate::binary::register::Register;

/// The first thing that one path does with a value, unless it overwrites it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// An instruction reads it.
    Read,
    /// It is still there at a `ret`.
    Returned,
    /// It is still there at the call, or the jump that may leave the function, of this index.
    ReachesCall(usize),
}

impl Code {
    /// Whether any use of the value that `register` has before the instruction at `start` is `wanted`.
    pub fn is_used(&self, start: usize, register: Register, mut wanted: impl FnMut(Use) -> bool) -> bool {
        let mut found = false;
        self.walk(start, |index| {
            let instruction = &self.instructions[index];
            let effects = Effects::of(instruction);
            let (this_use, goes_on) = match instruction.flow_control() {
                // A push may only be aligning the stack.
                _ if effects.reads.contains(register) && instruction.mnemonic() != Mnemonic::Push => {
                    (Some(Use::Read), false)
                }
                _ if effects.writes.contains(register) => (None, false),
                FlowControl::Return => (Some(Use::Returned), false),
                FlowControl::Call | FlowControl::IndirectCall => (Some(Use::ReachesCall(index)), false),
                FlowControl::IndirectBranch => (Some(Use::ReachesCall(index)), true),
                _ => (self.leaves(instruction).then_some(Use::ReachesCall(index)), true),
            };
            found = found || this_use.is_some_and(&mut wanted);
            goes_on && !found
        });
        found
    }

    /// Whether some path from the entry reads `register` before it writes it or makes a call.
    pub fn reads_at_entry(&self, register: Register) -> bool {
        self.is_used(0, register, |found| found == Use::Read)
    }

    /// Whether any of the function's own instructions writes `register`.
    pub fn writes(&self, register: Register) -> bool {
        self.instructions.iter().any(|instruction| Effects::of(instruction).writes.contains(register))
    }

    /// Whether the function, or code that it calls or jumps to, may write `register`.
    pub fn may_change(&self, register: Register) -> bool {
        self.branches().any(|(_, branch)| self.leaves(branch) || branch.flow_control() == FlowControl::IndirectBranch)
            || self.writes(register)
    }

    /// Whether the straight run before each `ret` gives `register` a value that it has no other use for.
    pub(super) fn sets_only_to_return(&self, register: Register) -> bool {
        self.returns().all(|ret| {
            let body = self.straight_run_before(self.epilogue(ret).start);
            let mut effects = body.map(|index| Effects::of(&self.instructions[index]));
            let last = effects.find(|it| it.reads.contains(register) || it.writes.contains(register));
            last.is_some_and(|last| last.destination == Some(register))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Use;
    use crate::{
        binary::register::{RAX, RDI, RDX, RSI},
        code::{Code, bytes::*},
    };

    #[test]
    fn each_path_ends_at_its_first_use() {
        let (clear_edx, add_esi_edx) = (&[0x31, 0xd2], &[0x01, 0xf2]);
        let code = Code::assembled(&[PUSH_RAX, clear_edx, TEST_EDI, &[0x74, 5], CALL_AWAY, add_esi_edx, POP_RCX, RET]);
        assert_eq!([RDI, RSI, RDX, RAX].map(|register| code.reads_at_entry(register)), [true, true, false, false]);
        assert!(code.is_used(0, RAX, |found| found == Use::ReachesCall(4)));
        assert!(code.is_used(5, RAX, |found| found == Use::Returned));
        assert_eq!([RDX, RAX].map(|register| code.sets_only_to_return(register)), [true, false]);
    }
}
