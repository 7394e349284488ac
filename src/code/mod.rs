//! One model of each function's machine code, which the planner, the layout and the checker all ask.
//!
//! A [`Code`] is a function, decoded once. Its blocks, its [`Prologue`] and the [`Facts`] that hold at each
//! instruction are worked out when they are first asked for, the last two by one symbolic interpreter.
//! Offsets in a frame are from the CFA.

mod anchor;
mod arguments;
mod blocks;
mod cfi;
pub mod contracts;
mod effects;
mod epilogue;
mod facts;
mod footprint;
mod frame_use;
mod inputs;
mod interpreter;
mod liveness;
mod loads;
mod phase;
mod prologue;
mod scopes;
mod signature;
mod spans;
mod system_calls;
mod untyped;

pub use crate::binary::disasm::{
    FlowControl, Instruction, JMP, JUMP, MAX_INSTRUCTION_BYTES, Mnemonic, Syntax, decode, direct_target, falls_through,
    is_call, is_direct_branch, is_switch, landing_pads,
};
pub use anchor::Anchor;
pub use blocks::Block;
pub use effects::{Effects, RspChange, reads, writes};
pub use facts::Facts;
pub use footprint::{Footprint, RED_ZONE, STACK_ALIGNMENT};
pub use frame_use::FrameUse;
pub use inputs::register_width;
pub use interpreter::REALIGNED;
pub use liveness::Use;
pub use phase::{CallPhase, FunctionPart};
pub use prologue::Prologue;
pub use spans::Spans;
pub use system_calls::{SystemCall, system_calls};

use crate::binary::{FileAddr, Function, Image, Prototype, disasm};
use std::{cell::OnceCell, ops::Range};

/// A function's machine code. An instruction's *index* is its place in [`Code::instructions`].
#[derive(Default)]
pub struct Code {
    /// Each part of the function in turn, so the entry comes first.
    pub instructions: Vec<Instruction>,
    /// Every address that its indirect jumps might reach.
    pub indirect_targets: Vec<FileAddr>,
    /// Where the unwinder resumes it.
    pub landing_pads: Vec<FileAddr>,
    /// Each part's addresses, and the indices of its instructions.
    parts: Vec<(Range<FileAddr>, Range<usize>)>,
    /// The indices of the calls, jumps and returns. Most passes need no others.
    branches: Vec<usize>,
    /// Those of the other instructions that may change rsp: they name it, or use the stack.
    rsp_users: Vec<usize>,
    /// The calls of library functions whose behaviour is known, by index.
    known_calls: Vec<(usize, KnownCall)>,
    prototype: Option<Prototype>,
    optimised: bool,
    is_llvm: bool,
    blocks: OnceCell<Vec<Block>>,
    prologue: OnceCell<Prologue>,
    facts: OnceCell<facts::Dataflow>,
}

#[derive(Clone, Copy, PartialEq)]
enum KnownCall {
    NeverReturns,
    /// It writes rdx bytes where rdi points.
    Fills,
}

impl KnownCall {
    /// Leaving out a function only makes the facts after its call weaker.
    fn named(name: &str) -> Option<Self> {
        match name {
            "abort" | "exit" | "_exit" | "__assert_fail" | "__stack_chk_fail" | "__cxa_throw" | "_Unwind_Resume" => {
                Some(Self::NeverReturns)
            }
            "memset" | "memcpy" | "memmove" => Some(Self::Fills),
            _ => None,
        }
    }
}

impl Code {
    /// Decodes `function`.
    pub fn of(function: &Function, image: &Image) -> Self {
        Self { prototype: function.prototype(image), ..Self::without_types(function, image) }
    }

    /// The same for questions of control alone. The types of a function's parameters can cost more than all the rest.
    pub fn without_types(function: &Function, image: &Image) -> Self {
        let mut code = Self {
            landing_pads: landing_pads(image, function),
            optimised: function.optimised,
            is_llvm: function.compiler.is_llvm(),
            ..Self::default()
        };
        for range in &function.ranges {
            code.add_part(range.clone(), image.bytes_in(range));
        }
        code.indirect_targets = disasm::indirect_targets(image, function, &code.instructions);
        let calls = code.branches().filter(|(_, branch)| is_call(branch));
        code.known_calls =
            calls.filter_map(|(index, call)| Some((index, KnownCall::named(image.callee_name(call)?)?))).collect();
        code
    }

    /// Hand-written code may keep data among its instructions; nothing past that is decoded.
    fn add_part(&mut self, addresses: Range<FileAddr>, bytes: &[u8]) {
        use iced_x86::Register::RSP;
        let first = self.instructions.len();
        self.instructions.reserve(bytes.len() / 3);
        self.branches.reserve(bytes.len() / 8);
        self.rsp_users.reserve(16);
        Instruction::decode_into(&mut self.instructions, bytes, addresses.start, |index, it| {
            if it.flow_control() != FlowControl::Next {
                self.branches.push(index);
            } else if (it.op0_register() == RSP) | (it.op1_register() == RSP) | it.is_stack_instruction() {
                self.rsp_users.push(index);
            }
        });
        self.parts.push((addresses, first..self.instructions.len()));
    }

    /// An unoptimised function at address 0, without DWARF.
    #[cfg(test)]
    fn assembled(instructions: &[&[u8]]) -> Self {
        let (mut code, bytes) = (Self::default(), instructions.concat());
        code.add_part(FileAddr(0)..FileAddr(bytes.len() as u64), &bytes);
        assert_eq!(code.instructions.len(), instructions.len());
        code
    }

    /// The address of its first instruction.
    pub fn entry(&self) -> FileAddr {
        self.parts[0].0.start
    }

    /// Each call, jump and return, with its index.
    pub fn branches(&self) -> impl Iterator<Item = (usize, &Instruction)> {
        self.branches.iter().map(|&index| (index, &self.instructions[index]))
    }

    /// Whether `branch` is a call, or a direct jump out of the function.
    pub fn leaves(&self, branch: &Instruction) -> bool {
        let is_inside = |target| self.parts.iter().any(|(addresses, _)| addresses.contains(&target));
        is_call(branch) || direct_target(branch).is_some_and(|target| !is_inside(target))
    }

    /// Its calls, and the jumps that are seen to lead to other code.
    pub fn exits(&self) -> Vec<Instruction> {
        self.departures().map(|(_, branch)| *branch).collect()
    }

    /// The same, each with its index.
    pub fn departures(&self) -> impl Iterator<Item = (usize, &Instruction)> {
        // A `switch` jumps through a register; a tail call through the offset table does not.
        self.branches().filter(|(_, branch)| self.leaves(branch) || branch.is_ip_rel_memory_operand())
    }

    /// Whether it makes no call, and so may use the red zone.
    pub fn is_leaf(&self) -> bool {
        !self.branches().any(|(_, branch)| is_call(branch))
    }

    /// The index of the instruction that contains `address`.
    pub fn index_around(&self, address: FileAddr) -> Option<usize> {
        let (_, indices) = self.parts.iter().find(|(addresses, _)| addresses.contains(&address))?;
        let before = self.instructions[indices.clone()].partition_point(|i| i.next_ip() <= address);
        Some(indices.start + before).filter(|index| indices.contains(index))
    }

    /// The index of the instruction that starts at `address`.
    pub fn index_of(&self, address: FileAddr) -> Option<usize> {
        self.index_around(address).filter(|&index| self.instructions[index].ip() == address)
    }

    /// The index of the instruction that follows the one at `index` in memory.
    pub fn next_index(&self, index: usize) -> Option<usize> {
        let next_ip = self.instructions[index].next_ip();
        let is_next = self.instructions.get(index + 1).is_some_and(|next| next.ip() == next_ip);
        is_next.then_some(index + 1)
    }

    /// The indices of the instructions without a branch that lead up to `index`, the nearest first.
    fn straight_run_before(&self, index: usize) -> impl Iterator<Item = usize> {
        (0..index).rev().take_while(|&at| {
            self.instructions[at].flow_control() == FlowControl::Next && self.next_index(at).is_some()
        })
    }

    fn known_call(&self, index: usize) -> Option<KnownCall> {
        self.known_calls.binary_search_by_key(&index, |(at, _)| *at).ok().map(|found| self.known_calls[found].1)
    }
}

/// Instructions that the unit tests share.
#[cfg(test)]
mod bytes {
    pub const PUSH_RBP: &[u8] = &[0x55];
    pub const MOV_RSP_RBP: &[u8] = &[0x48, 0x89, 0xe5];
    pub const SUB_16_RSP: &[u8] = &[0x48, 0x83, 0xec, 16];
    pub const ADD_16_RSP: &[u8] = &[0x48, 0x83, 0xc4, 16];
    pub const PUSH_RAX: &[u8] = &[0x50];
    pub const POP_RCX: &[u8] = &[0x59];
    pub const POP_RBP: &[u8] = &[0x5d];
    pub const TEST_EDI: &[u8] = &[0x85, 0xff];
    pub const CALL_AWAY: &[u8] = &[0xe8, 0, 0x10, 0, 0];
    pub const LEAVE: &[u8] = &[0xc9];
    pub const RET: &[u8] = &[0xc3];
}
