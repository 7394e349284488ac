//! The function that is being planned. A large program's code would fill tens of megabytes, so none is kept.

use crate::{
    binary::{FileAddr, Function, Image},
    code::{self, Code, FlowControl, Instruction, Mnemonic},
};

pub(super) struct Decoded<'a> {
    pub function: &'a Function,
    pub traced: bool,
    pub code: Code,
}

pub(super) fn starts_well(image: &Image, function: &Function) -> bool {
    image.instructions(&function.ranges[0]).next().is_some_and(|first| !first.is_invalid())
}

/// Whether the instruction is a loop's branch to the function's first byte, which is no call.
pub(super) fn loops_to_entry(entry: FileAddr, instruction: &Instruction) -> bool {
    code::direct_target(instruction) == Some(entry) && instruction.flow_control() != FlowControl::Call
}

impl<'a> Decoded<'a> {
    pub fn new(image: &Image, function: &'a Function, traced: bool) -> Self {
        let code = if traced { Code::of(function, image) } else { Code::without_types(function, image) };
        Self { function, traced, code }
    }

    /// Whether the instruction is a branch that must go round the entry probe.
    pub fn loops_to_entry(&self, instruction: &Instruction) -> bool {
        self.traced && loops_to_entry(self.function.entry, instruction)
    }

    pub fn uses_gs(&self) -> bool {
        let uses = |i: &Instruction| i.segment_prefix() == iced_x86::Register::GS || i.mnemonic() == Mnemonic::Wrgsbase;
        self.code.instructions.iter().any(uses)
    }
}
