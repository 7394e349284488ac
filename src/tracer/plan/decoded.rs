//! One function's instructions. A large program's would fill tens of megabytes, so they last only while it is planned.

use crate::binary::{
    Function, Image,
    code::{self, FlowControl, Instruction, Mnemonic},
};

pub(super) struct Decoded<'a> {
    pub function: &'a Function,
    pub traced: bool,
    /// Each part of the function in turn.
    pub instructions: Vec<Instruction>,
    /// The indices of those that call, jump or return. Most passes need no others.
    branches: Vec<usize>,
    pub landing_pads: Vec<u64>,
}

/// Hand-written code may keep data among its instructions; nothing past that is touched.
pub(super) fn instructions<'a>(image: &'a Image, function: &'a Function) -> impl Iterator<Item = Instruction> + 'a {
    function.ranges.iter().flat_map(|range| image.instructions(range).take_while(|next| !next.is_invalid()))
}

pub(super) fn starts_well(image: &Image, function: &Function) -> bool {
    instructions(image, function).next().is_some_and(|first| first.ip() == function.entry)
}

/// Whether the instruction is a loop's branch to the function's first byte, which is no call.
pub(super) fn loops_to_entry(function: &Function, instruction: &Instruction) -> bool {
    code::direct_target(instruction) == Some(function.entry) && instruction.flow_control() != FlowControl::Call
}

impl<'a> Decoded<'a> {
    pub fn new(image: &Image, function: &'a Function, traced: bool, landing_pads: Vec<u64>) -> Self {
        let bytes: u64 = function.ranges.iter().map(|range| range.end - range.start).sum();
        let (mut all, mut branches) = (Vec::with_capacity(bytes as usize / 3), Vec::with_capacity(bytes as usize / 8));
        instructions(image, function).for_each(|instruction| {
            if instruction.flow_control() != FlowControl::Next {
                branches.push(all.len());
            }
            all.push(instruction);
        });
        Self { function, traced, instructions: all, branches, landing_pads }
    }

    /// Each call, jump and return, with its index.
    pub fn branches(&self) -> impl Iterator<Item = (usize, &Instruction)> {
        self.branches.iter().map(|&index| (index, &self.instructions[index]))
    }

    /// The index of the instruction at `address`.
    pub fn index_of(&self, address: u64) -> Option<usize> {
        let part = self.function.ranges.iter().position(|range| range.contains(&address))?;
        let is_before = |i: &Instruction| match self.function.ranges.iter().position(|range| range.contains(&i.ip())) {
            Some(other) if other != part => other < part,
            _ => i.ip() < address,
        };
        let index = self.instructions.partition_point(is_before);
        (self.instructions.get(index)?.ip() == address).then_some(index)
    }

    /// The instruction that follows the one at `index` in memory.
    pub fn next_index(&self, index: usize) -> Option<usize> {
        (self.instructions.get(index + 1)?.ip() == self.instructions[index].next_ip()).then_some(index + 1)
    }

    /// Whether the instruction is a branch that must go round the entry probe.
    pub fn loops_to_entry(&self, instruction: &Instruction) -> bool {
        self.traced && loops_to_entry(self.function, instruction)
    }

    pub fn uses_gs(&self) -> bool {
        let uses = |i: &Instruction| i.segment_prefix() == iced_x86::Register::GS || i.mnemonic() == Mnemonic::Wrgsbase;
        self.instructions.iter().any(uses)
    }
}
