//! Decides where a file's probes go and which instructions are moved to make room. It changes nothing.

mod results;
mod sites;
mod windows;

pub(super) use sites::RESULT_REGISTERS;
pub(super) use windows::{Door, Window};

use super::Options;
use crate::{
    binary::{
        Function, Image, Language,
        code::{self, FlowControl, Instruction, Mnemonic},
    },
    run::{Probe, Role},
};
use std::{ops::Range, rc::Rc};

/// The probes of one file, at the file's own addresses.
pub(super) struct Plan {
    pub functions: Vec<Decoded>,
    /// In order of address.
    pub windows: Vec<Window>,
    /// Probes are code that records; else they are traps.
    pub jumps: bool,
}

/// A function's instructions, and the probes before them.
pub(super) struct Decoded {
    pub function: Rc<Function>,
    pub traced: bool,
    pub in_focus: bool,
    /// Each part of the function in turn.
    pub instructions: Vec<Instruction>,
    /// The indices of those that call, jump or return. Most passes need no others.
    branches: Vec<usize>,
    /// A loop branches to its first byte.
    pub loops: bool,
    uses_gs: bool,
    /// Each probe with the index of its instruction, in the order in which they fire. One that has the next
    /// instruction's address fires after its own.
    pub probes: Vec<(usize, Probe)>,
    landing_pads: Vec<u64>,
}

impl Plan {
    pub fn new(image: &Image, options: &Options) -> Self {
        let mut functions = decode(image, options);
        let jumps = options.jumps() && !functions.iter().any(|decoded| decoded.uses_gs);
        sites::place(image, &mut functions, options, jumps);
        if let Some(focus) = options.focus.as_ref().filter(|_| !options.selection.library_calls) {
            narrow_focus(&mut functions, focus);
        }
        Self { windows: windows::choose(image, &functions, jumps), functions, jumps }
    }
}

/// Leaves only the function that `focus` names in focus, unless it can end at another function's probe.
fn narrow_focus(functions: &mut [Decoded], focus: &str) {
    let is_named = |decoded: &Decoded| {
        focus.strip_prefix(&decoded.function.name).is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
    };
    let jumps_away =
        |(_, probe): &(usize, Probe)| matches!(probe.role, Role::Tail | Role::Entry { tail_jumps: true, .. });
    if !functions.iter().any(|decoded| is_named(decoded) && decoded.probes.iter().any(jumps_away)) {
        functions.iter_mut().for_each(|decoded| decoded.in_focus = is_named(decoded));
    }
}

/// The traced functions, and those that may call them or catch their exceptions.
fn decode(image: &Image, options: &Options) -> Vec<Decoded> {
    let is_traced = |function: &Function| function.own && options.selection.takes_function(&function.name);
    let all = image.functions();
    if !all.iter().any(|function| is_traced(function)) {
        return Vec::new();
    }
    let unwinds = all.iter().any(|function| function.own && function.compiler.language != Language::C);
    let has_tables = unwinds || image.has_section(".gcc_except_table") && !image.is_static();
    let decoded = all.iter().filter_map(|function| {
        let landing_pads = if has_tables { code::landing_pads(image, function) } else { Vec::new() };
        if !(function.own || function.has_debug_info() || !landing_pads.is_empty()) {
            return None;
        }
        let bytes: u64 = function.ranges.iter().map(|range| range.end - range.start).sum();
        let mut instructions = Vec::with_capacity(bytes as usize / 4);
        for range in &function.ranges {
            // Hand-written code may keep data among its instructions; nothing past that is touched.
            instructions.extend(image.instructions(range).take_while(|instruction| !instruction.is_invalid()));
        }
        let starts_well = instructions.first().is_some_and(|first| first.ip() == function.entry);
        starts_well.then(|| Decoded::new(function.clone(), is_traced(function), instructions, landing_pads))
    });
    decoded.collect()
}

impl Decoded {
    fn new(function: Rc<Function>, traced: bool, instructions: Vec<Instruction>, landing_pads: Vec<u64>) -> Self {
        let branches =
            (0..instructions.len()).filter(|&index| instructions[index].flow_control() != FlowControl::Next).collect();
        let uses_gs = instructions
            .iter()
            .any(|i| i.segment_prefix() == iced_x86::Register::GS || i.mnemonic() == Mnemonic::Wrgsbase);
        let decoded = Self {
            function,
            traced,
            in_focus: true,
            instructions,
            branches,
            loops: false,
            uses_gs,
            probes: Vec::new(),
            landing_pads,
        };
        let loops = decoded.branches().any(|(_, branch)| decoded.loops_to_entry(branch));
        Self { loops, ..decoded }
    }

    /// Each call, jump and return, with its index.
    pub fn branches(&self) -> impl Iterator<Item = (usize, &Instruction)> {
        self.branches.iter().map(|&index| (index, &self.instructions[index]))
    }

    /// The index of the instruction at `address`.
    fn index_of(&self, address: u64) -> Option<usize> {
        let part = self.function.ranges.iter().position(|range| range.contains(&address))?;
        let is_before = |i: &Instruction| match self.function.ranges.iter().position(|range| range.contains(&i.ip())) {
            Some(other) if other != part => other < part,
            _ => i.ip() < address,
        };
        let index = self.instructions.partition_point(is_before);
        (self.instructions.get(index)?.ip() == address).then_some(index)
    }

    /// The instruction that follows the one at `index` in memory.
    fn next_index(&self, index: usize) -> Option<usize> {
        (self.instructions.get(index + 1)?.ip() == self.instructions[index].next_ip()).then_some(index + 1)
    }

    /// The indices in [`Decoded::probes`] of those before these instructions.
    pub fn probes_in(&self, instructions: &Range<usize>) -> Range<usize> {
        let first_from = |index| self.probes.partition_point(|(at, _)| *at < index);
        first_from(instructions.start)..first_from(instructions.end)
    }

    /// Whether the instruction is a loop's branch to the function's first byte, which is no call.
    pub fn loops_to_entry(&self, instruction: &Instruction) -> bool {
        self.traced
            && code::direct_target(instruction) == Some(self.function.entry)
            && instruction.flow_control() != FlowControl::Call
    }
}
