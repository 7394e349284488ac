//! Decides where a file's probes go and which instructions are moved to make room. It changes nothing.
//!
//! Each function is decoded in turn, and gives its `sites`, its `blocks` and its use of others' `results`. What
//! depends on all functions comes after: the `resumes`, and the `regions` that the blocks become.

mod blocks;
mod decoded;
mod marks;
mod regions;
mod results;
mod resumes;
mod sites;

pub(super) use marks::marks;
pub(super) use regions::{PatchRegion, Springboard};
pub(super) use resumes::RESULT_REGISTERS;
pub(super) use sites::rank;

use super::Options;
use crate::{
    binary::{FileAddr, Function, Image, Language, Module, Source},
    code::{self, Instruction},
    run::{Probe, Role},
};
use blocks::{Block, Targets};
use decoded::Decoded;
use results::Results;
use resumes::Call;
use sites::Sites;
use std::{ops::Range, rc::Rc};

/// The probes of one file, at the file's own addresses.
pub(super) struct Plan {
    pub functions: Vec<Planned>,
    /// In order of address.
    pub regions: Vec<PatchRegion>,
    /// Probes are code that records; else they are traps.
    pub jumps: bool,
}

/// A function and its probes.
pub(super) struct Planned {
    pub function: Rc<Function>,
    pub traced: bool,
    /// It is traced, and a loop branches to its first byte.
    pub loops: bool,
    /// In the order in which they fire.
    pub probes: Vec<PlannedProbe>,
    /// Empty unless probes are jumps.
    pub calls: Vec<Call>,
    /// The traced functions that it jumps to.
    tail_calls: Vec<FileAddr>,
}

/// A probe, before its file is loaded.
#[derive(Clone)]
pub(super) struct PlannedProbe {
    /// The instruction that it belongs to.
    pub instruction: FileAddr,
    /// Where it fires: before that instruction, or after it if this is the next one's address.
    pub address: FileAddr,
    pub role: Role,
    pub sources: Vec<Source>,
    /// What [`Role::LibraryCall`] will have as its `returns_to`.
    returns_to: Option<FileAddr>,
}

impl PlannedProbe {
    /// A probe that fires before the instruction at `address`.
    fn before(address: FileAddr, role: Role, sources: Vec<Source>) -> Self {
        Self { instruction: address, address, role, sources, returns_to: None }
    }

    /// The probe as a process has it, with its file loaded as `module`.
    pub fn load(self, module: &Module) -> Probe {
        let Self { address, mut role, sources, .. } = self;
        if let Role::LibraryCall { returns_to, .. } = &mut role {
            *returns_to = self.returns_to.map(|next| module.to_runtime(next));
        }
        Probe { address: module.to_runtime(address), role, sources }
    }
}

/// Why a draft must be made again.
enum Surprise {
    UsesGs,
    /// A function branches into the middle of one that has been cut already.
    LateTarget,
}

impl Plan {
    pub fn new(image: &Image, options: &Options) -> Self {
        let (mut jumps, mut targets) = (options.jumps(), Targets::new(image));
        let (mut functions, blocks) = loop {
            match draft(image, options, jumps, &mut targets) {
                Ok(draft) => break draft,
                Err(Surprise::UsesGs) => (jumps, targets) = (false, Targets::new(image)),
                Err(Surprise::LateTarget) => {}
            }
        };
        // With traps, a return address gets its probe when a jump first needs it, which saves stops.
        if jumps {
            resumes::add(image, &mut functions);
        }
        for planned in &mut functions {
            planned.probes.sort_by_key(|probe| (probe.instruction, probe.address, sites::rank(&probe.role)));
        }
        Self { regions: regions::choose(image, &functions, blocks, jumps), functions, jumps }
    }
}

/// Plans the traced functions, and those that may call them or catch their exceptions.
fn draft(
    image: &Image,
    options: &Options,
    jumps: bool,
    targets: &mut Targets,
) -> Result<(Vec<Planned>, Vec<Block>), Surprise> {
    let (all, mut sites) = (image.functions(), Sites::new(image, options));
    let (mut functions, mut blocks) = (Vec::new(), Vec::new());
    if !all.iter().any(|function| options.selection.takes(function)) {
        return Ok((functions, blocks));
    }
    // Growing by doubling would copy, and touch twice the memory.
    let bytes: u64 = all.iter().flat_map(|function| &function.ranges).map(|range| range.end - range.start).sum();
    blocks.reserve(if jumps { bytes as usize / 8 } else { 0 });
    let unwinds = all.iter().any(|function| function.own && function.compiler.language != Language::C);
    let has_tables = unwinds || image.has_section(".gcc_except_table") && !image.is_static();
    let mut results = Results::new(image);
    for function in all.iter() {
        let catches = || has_tables && !code::landing_pads(image, function).is_empty();
        let is_traced = options.selection.takes(function);
        let is_concerned = is_traced || function.own || function.has_debug_info() || catches();
        if !is_concerned || !decoded::starts_well(image, function) {
            continue;
        }
        let decoded = Decoded::new(image, function, is_traced);
        if jumps && decoded.uses_gs() {
            return Err(Surprise::UsesGs);
        }
        results.note_calls(&decoded);
        let loops = decoded.code.branches().any(|(_, branch)| decoded.loops_to_entry(branch));
        // A loop to a function's first byte must go round its entry probe, so even traps need its blocks.
        let needs_blocks = jumps || loops;
        targets.mark(&decoded, needs_blocks);
        if needs_blocks {
            blocks::cut(image, functions.len() as u32, &decoded, targets, &mut blocks);
        }
        let (probes, tail_calls) = sites.of(&decoded);
        let calls = if jumps { resumes::calls(image, &decoded) } else { Vec::new() };
        let (function, traced) = (function.clone(), decoded.traced);
        functions.push(Planned { function, traced, loops, probes, calls, tail_calls });
    }
    if targets.take_late(image) {
        return Err(Surprise::LateTarget);
    }
    results.mark_dropped(&mut functions);
    Ok((functions, blocks))
}

impl Planned {
    /// The probes of the instructions at these addresses.
    pub fn probes_in(&self, code: &Range<FileAddr>) -> &[PlannedProbe] {
        let rest = &self.probes[self.probes.partition_point(|probe| probe.instruction < code.start)..];
        &rest[..rest.partition_point(|probe| probe.instruction < code.end)]
    }

    /// Whether the instruction is a branch that must go round the entry probe.
    pub fn loops_to_entry(&self, instruction: &Instruction) -> bool {
        self.loops && decoded::loops_to_entry(&self.function, instruction)
    }

    /// Whether it can jump to untraced code.
    fn leaves(&self) -> bool {
        self.probes.iter().any(|probe| probe.role == Role::Tail)
    }
}
