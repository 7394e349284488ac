//! The textbook walk: follow the chain of saved frame pointers. It uses no CFI.

use super::{Memory, Registers};
use crate::{
    binary::{Modules, RuntimeAddr, register::RBP},
    code::{FlowControl, Mnemonic, falls_through},
};
use iced_x86::Register;

/// One frame as the rbp chain gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RbpFrame {
    /// The address just above the return address, which is the CFA unless the frame was realigned.
    pub top: u64,
    /// Where the frame returns to.
    pub return_address: RuntimeAddr,
}

/// The frames on the rbp chain, newest first. It ends where rbp stops leading up the stack.
pub struct RbpWalk<'a> {
    memory: &'a dyn Memory,
    /// Where the newest frame's return address is, if that frame is not on the chain yet or any more.
    unlinked: Option<u64>,
    rbp: Option<u64>,
    floor: u64,
}

impl<'a> RbpWalk<'a> {
    /// Starts at a thread's own registers.
    pub fn new(modules: &Modules, memory: &'a dyn Memory, registers: &Registers) -> Self {
        let unlinked = unlinked_depth(modules, registers.pc()).map(|pushed| registers.rsp().wrapping_add(pushed));
        Self { memory, unlinked, rbp: registers.get(RBP), floor: registers.rsp() }
    }
}

/// How many bytes lie on the return address, if at `address` rbp is the caller's: before
/// `mov rbp, rsp`, or on the way out after rbp is popped.
fn unlinked_depth(modules: &Modules, address: RuntimeAddr) -> Option<u64> {
    let (image, pc) = modules.locate(address)?;
    if image.instruction_at(pc)?.flow_control() == FlowControl::Return {
        return Some(0);
    }
    let start = match image.symbol_at(pc).filter(|symbol| !symbol.range.is_empty()) {
        Some(symbol) if symbol.part_of().is_some() => return None,
        Some(symbol) => symbol.range.start,
        None => modules.function_at(address)?.entry,
    };
    let mut pushed = Some(0);
    for instruction in image.instructions(&(start..pc)) {
        pushed = match (instruction.mnemonic(), instruction.op0_register()) {
            (Mnemonic::Mov, Register::RBP) | (_, Register::RSP) => None,
            (Mnemonic::Leave, _) | (Mnemonic::Pop, Register::RBP) => Some(0),
            (Mnemonic::Push, _) => pushed.map(|bytes| bytes + 8),
            // What follows a jump is reached from elsewhere, most likely from the body.
            _ if !falls_through(&instruction) => None,
            _ => pushed,
        };
    }
    pushed
}

impl Iterator for RbpWalk<'_> {
    type Item = RbpFrame;

    fn next(&mut self) -> Option<RbpFrame> {
        let slot = match self.unlinked.take() {
            Some(slot) => slot,
            None => {
                let rbp = self.rbp.take().filter(|&rbp| rbp >= self.floor && rbp % 8 == 0)?;
                self.rbp = self.memory.word(rbp);
                rbp.checked_add(8)?
            }
        };
        self.floor = slot.checked_add(8)?;
        Some(RbpFrame { top: self.floor, return_address: RuntimeAddr(self.memory.word(slot)?) })
    }
}
