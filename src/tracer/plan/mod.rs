//! Decides where a file's probes go and which instructions are moved to make room. It changes nothing.
//!
//! Each function is decoded in turn, and gives a `draft` its `sites`, its `blocks` and its use of others' `results`. What
//! depends on all functions comes after: the `resumes`, and the `regions` that the blocks become.

mod blocks;
mod decoded;
mod draft;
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
    binary::{FileAddr, Function, Image, Module, Source},
    code::Instruction,
    run::{Probe, Role},
};
use draft::{Draft, Premises};
use resumes::Call;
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
    pub entry: FileAddr,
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

impl Plan {
    pub fn new(image: &Image, options: &Options) -> Self {
        let mut jumps = options.jumps();
        if !image.functions().iter().any(|function| options.selection.takes(function)) {
            image.drop_twin();
            return Self { functions: Vec::new(), regions: Vec::new(), jumps };
        }
        let mut side_entries = Vec::new();
        let Draft { mut functions, blocks, results, .. } = loop {
            let premises = Premises { options: options.clone(), jumps, side_entries };
            let draft = Draft::new(image, &premises);
            // The function that a side entry leads into may have been cut before that was known.
            if !draft.uses_gs && !draft.side_entries.iter().any(|&target| draft.has_cut(image, target, jumps)) {
                break draft;
            }
            jumps &= !draft.uses_gs;
            side_entries = [premises.side_entries, draft.side_entries].concat();
        };
        results.mark_dropped(&mut functions);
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

impl Planned {
    pub fn function<'a>(&self, image: &'a Image) -> &'a Rc<Function> {
        image.functions().starting_at(self.entry).expect("it was planned from this file")
    }

    /// The probes of the instructions at these addresses.
    pub fn probes_in(&self, code: &Range<FileAddr>) -> &[PlannedProbe] {
        let rest = &self.probes[self.probes.partition_point(|probe| probe.instruction < code.start)..];
        &rest[..rest.partition_point(|probe| probe.instruction < code.end)]
    }

    /// Whether the instruction is a branch that must go round the entry probe.
    pub fn loops_to_entry(&self, instruction: &Instruction) -> bool {
        self.loops && decoded::loops_to_entry(self.entry, instruction)
    }

    /// Whether it can jump to untraced code.
    fn leaves(&self) -> bool {
        self.probes.iter().any(|probe| probe.role == Role::Tail)
    }
}
