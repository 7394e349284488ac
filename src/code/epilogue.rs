//! The closing instructions, which take a function's frame down.

use super::{Code, Mnemonic, RspChange};
use crate::binary::FileAddr;
use iced_x86::OpKind;
use std::ops::Range;

impl Code {
    /// The index of each `ret`.
    pub fn returns(&self) -> impl Iterator<Item = usize> {
        self.branches().filter(|(_, branch)| branch.mnemonic() == Mnemonic::Ret).map(|(index, _)| index)
    }

    /// The indices from the first instruction that takes the frame down, up to the `ret` or the tail call at `exit`.
    /// An optimiser may have moved some of the body in among them.
    pub fn epilogue(&self, exit: usize) -> Range<usize> {
        // Unoptimised code builds its whole frame up front, so pops from below that level belong to the body.
        let frame_floor = self.prologue().rsp.filter(|&rsp| !self.optimised && rsp < -8);
        let (mut start, mut rsp) = (exit, -8);
        for index in self.straight_run_before(exit) {
            let instruction = &self.instructions[index];
            match RspChange::of(instruction) {
                _ if Some(rsp) == frame_floor => break,
                RspChange::None if instruction.op0_kind() == OpKind::Memory => break,
                RspChange::None => {}
                RspChange::By(..0) => break,
                RspChange::By(_) if self.undoes_push(index) => break,
                RspChange::By(bytes) if instruction.mnemonic() == Mnemonic::Pop => (start, rsp) = (index, rsp - bytes),
                _ => return index..exit,
            }
        }
        start..exit
    }

    /// Whether the instruction at `index` gives back stack that the body took in the same straight run, as inline
    /// assembly does.
    pub(super) fn undoes_push(&self, index: usize) -> bool {
        let (mut balance, body) = (0_i64, self.body_start());
        let run = [index].into_iter().chain(self.straight_run_before(index).take_while(|&at| at >= body));
        for change in run.map(|at| RspChange::of(&self.instructions[at])) {
            match change {
                RspChange::None => {}
                RspChange::By(bytes) => balance = balance.saturating_add(bytes),
                _ => return false,
            }
            if balance <= 0 {
                return true;
            }
        }
        false
    }

    /// Where the epilogue of the function's last `ret` starts. The frame is still complete there.
    pub fn last_epilogue_start(&self) -> Option<FileAddr> {
        Some(self.instructions[self.epilogue(self.returns().last()?).start].ip())
    }
}

#[cfg(test)]
mod tests {
    use crate::code::{Code, bytes::*};

    const PUSH_777: &[u8] = &[0x68, 9, 3, 0, 0];

    fn epilogue_start(optimised: bool, instructions: &[&[u8]]) -> usize {
        Code { optimised, ..Code::assembled(instructions) }.epilogue(instructions.len() - 1).start
    }

    #[test]
    fn it_starts_where_the_frame_shrinks() {
        assert_eq!(epilogue_start(false, &[PUSH_RBP, MOV_RSP_RBP, SUB_16_RSP, CALL_AWAY, ADD_16_RSP, LEAVE, RET]), 5);
        assert_eq!(epilogue_start(true, &[PUSH_RBP, SUB_16_RSP, CALL_AWAY, ADD_16_RSP, TEST_EDI, POP_RBP, RET]), 3);
        assert_eq!(epilogue_start(true, &[TEST_EDI, RET]), 1);
    }

    #[test]
    fn inline_assembly_is_no_part_of_it() {
        for optimised in [false, true] {
            assert_eq!(epilogue_start(optimised, &[PUSH_RBP, MOV_RSP_RBP, PUSH_777, POP_RCX, POP_RBP, RET]), 4);
        }
        assert_eq!(epilogue_start(false, &[PUSH_RBP, MOV_RSP_RBP, PUSH_777, CALL_AWAY, POP_RCX, POP_RBP, RET]), 5);
    }
}
