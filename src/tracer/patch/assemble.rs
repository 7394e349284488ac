//! Lays out stubs, and writes the springboards that lead to them.

use super::{
    Kind, MovedRegion, Patch, Stretch,
    copy::{self, Moved, SHORT_JMP},
    probe,
};
use crate::{
    binary::{FileAddr, Image, Module, RuntimeAddr},
    code::{self, JMP},
    process::ProcessMemory,
    run::Probe,
    tracer::{
        plan::{PatchRegion, Plan, Springboard},
        x86::{Assembly, INT3, distance},
    },
};
use iced_x86::Instruction;
use rustc_hash::FxHashSet;
use std::ops::Range;

/// Builds a [`Patch`].
pub struct Assembler {
    patch: Patch,
    code: Assembly,
    sites: u64,
    trap_sites: u64,
    /// The end of each branch in `code`, its target, and whether it goes round that target's entry probe.
    branches: Vec<(usize, u64, bool)>,
}

/// Bytes to write into the program.
pub struct Assembled {
    pub patch: Patch,
    /// How many instructions have probes, and how many of those fire by a trap.
    pub sites: u64,
    pub trap_sites: u64,
    /// For [`Patch::start`].
    stubs: Vec<u8>,
    /// For the program's own code: addresses, and what replaces the bytes there.
    springboards: Vec<(u64, Vec<u8>)>,
}

impl Assembled {
    /// Puts them in place, the stubs first.
    pub fn write(&self, memory: &ProcessMemory) -> nix::Result<()> {
        memory.write(self.patch.start, &self.stubs)?;
        self.springboards.iter().try_for_each(|(address, bytes)| memory.write(*address, bytes))
    }
}

impl Assembler {
    /// Stubs for address `start`, whose probes the run numbers from `first_probe`.
    pub fn new(start: u64, table: u64, first_probe: u32) -> Self {
        let patch = Patch { start, table, first_probe, ..Patch::default() };
        Self { patch, code: Assembly { bytes: Vec::new(), start }, sites: 0, trap_sites: 0, branches: Vec::new() }
    }

    /// An upper bound for the length of a plan's stubs.
    pub fn max_bytes(plan: &Plan) -> u64 {
        let probes = plan.functions.iter().flat_map(|planned| &planned.probes);
        let regions = plan.regions.iter().map(|region| 32 + 12 * (region.bytes.end - region.bytes.start));
        probes.map(|probe| 210 + 40 * probe.sources.len() as u64).chain(regions).sum()
    }

    pub fn plan(mut self, module: &Module, image: &Image, plan: &Plan) -> Assembled {
        // A guess that saves copying megabytes as the code grows.
        let probes: usize = plan.functions.iter().map(|planned| planned.probes.len()).sum();
        self.code.bytes.reserve(if plan.jumps { 192 * probes } else { 0 });
        self.patch.probes.reserve(probes);
        self.patch.stretches.reserve(2 * (probes + plan.regions.len()));
        self.patch.moved_regions.reserve(plan.regions.len());
        for (index, region) in plan.regions.iter().enumerate() {
            let next = plan.regions.get(index + 1).map(|next| module.to_runtime(next.bytes.start).0);
            self.region(module, image, plan, region, next);
        }
        self.link();
        // Code can lie in several segments, with nothing mapped between them.
        let segment_end = |region: &PatchRegion| region.bytes.start + image.bytes_at(region.bytes.start).len() as u64;
        let (mut springboards, mut first) = (Vec::new(), 0);
        for regions in plan.regions.chunk_by(|one, next| segment_end(one) == segment_end(next)) {
            springboards.push(self.springboards(module, image, plan, first..first + regions.len()));
            first += regions.len();
        }
        self.finish(springboards)
    }

    /// A trap with one probe, for a return address that the plan did not foresee. If the instruction there has
    /// already `moved`, the stub goes on in its copy.
    pub fn single(mut self, probe: Probe, instruction: &Instruction, bytes: &[u8], moved: Option<u64>) -> Assembled {
        let address = probe.address.0;
        self.patch.moved_regions.push(MovedRegion {
            region: address..address + 1,
            stretch: 0,
            springboard: Springboard::Trap,
        });
        self.probes(address, [probe].into_iter(), false);
        if moved.is_none() {
            self.instruction(instruction, bytes, false);
        }
        self.jump(
            if moved.is_some() { address } else { instruction.next_ip() },
            moved.unwrap_or(instruction.next_ip()),
        );
        self.link();
        self.finish(vec![(address, vec![INT3])])
    }

    fn finish(self, springboards: Vec<(u64, Vec<u8>)>) -> Assembled {
        let Self { patch, code, sites, trap_sites, .. } = self;
        Assembled { patch, sites, trap_sites, stubs: code.bytes, springboards }
    }

    fn stretch(&mut self, offset: usize, original: u64, kind: Kind) {
        self.patch.stretches.push(Stretch { original, offset: offset as u32, kind });
    }

    fn region(&mut self, module: &Module, image: &Image, plan: &Plan, region: &PatchRegion, next_region: Option<u64>) {
        let planned = &plan.functions[region.function as usize];
        let span = module.to_runtime(region.bytes.start).0..module.to_runtime(region.bytes.end).0;
        self.patch.moved_regions.push(MovedRegion {
            region: span.clone(),
            stretch: self.patch.stretches.len() as u32,
            springboard: region.springboard,
        });
        let (code, original) = (region.code(), image.bytes_at(region.bytes.start));
        let mut probes = planned.probes_in(&code);
        let sites = probes.chunk_by(|a, b| a.instruction == b.instruction).count() as u64;
        self.sites += sites;
        self.trap_sites += if plan.jumps && region.springboard != Springboard::Trap { 0 } else { sites };
        let end = module.to_runtime(code.end).0;
        for instruction in code::decode(&original[..(code.end - code.start) as usize], span.start) {
            let at = module.to_file(RuntimeAddr(instruction.ip()));
            let loops = planned.loops && image.instruction_at(at).is_some_and(|it| planned.loops_to_entry(&it));
            let here = probes.split_off(..probes.iter().take_while(|probe| probe.instruction == at).count());
            let mut here = here.unwrap_or_default().iter().map(|probe| probe.clone().load(module));
            if planned.loops && at == planned.entry {
                self.probes(instruction.ip(), here.by_ref().take(1), plan.jumps);
                self.patch.past_entries.insert(instruction.ip(), self.code.here());
            }
            self.probes(instruction.ip(), here, plan.jumps);
            self.instruction(&instruction, &original[(at - code.start) as usize..][..instruction.len()], loops);
            if instruction.next_ip() == end && code::falls_through(&instruction) && next_region != Some(end) {
                self.jump(end, end);
            }
        }
    }

    /// The probes before the instruction at `address`.
    fn probes(&mut self, address: u64, probes: impl ExactSizeIterator<Item = Probe>, jumps: bool) {
        let (first, count) = (self.patch.probes.len() as u32, probes.len() as u16);
        for probe in probes {
            if jumps {
                let (offset, index) = (self.code.bytes.len(), self.patch.probes.len() as u32);
                let commit = probe::write(&mut self.code, self.patch.table, self.patch.first_probe + index, &probe);
                self.stretch(offset, address, Kind::Probe { index, commit: (commit - offset) as u16 });
            }
            self.patch.probes.push(probe);
        }
        if !jumps && count > 0 {
            self.stretch(self.code.bytes.len(), address, Kind::Trap { first, count });
            self.code.bytes.push(INT3);
        }
    }

    fn instruction(&mut self, instruction: &Instruction, bytes: &[u8], loops: bool) {
        let offset = self.code.bytes.len();
        let kind = match copy::copy(&mut self.code.bytes, self.patch.start, instruction, bytes) {
            Moved::SameLength => Kind::SameLength,
            Moved::Return => Kind::Return,
            Moved::Call => Kind::Call,
            Moved::Branch(target) => {
                self.branches.push((self.code.bytes.len(), target, loops));
                Kind::Branch
            }
        };
        let starts_stub = self
            .patch
            .moved_regions
            .last()
            .is_some_and(|moved_region| moved_region.stretch as usize == self.patch.stretches.len());
        if starts_stub
            || kind != Kind::SameLength
            || self.patch.stretches.last().is_none_or(|last| last.kind != Kind::SameLength)
        {
            self.stretch(offset, instruction.ip(), kind);
        }
    }

    fn jump(&mut self, original: u64, target: u64) {
        self.stretch(self.code.bytes.len(), original, Kind::Branch);
        self.code.bytes.extend([JMP, 0, 0, 0, 0]);
        self.branches.push((self.code.bytes.len(), target, false));
    }

    /// Aims each branch: at its target's stub if there is one, which saves a jump or a trap.
    fn link(&mut self) {
        self.patch.length = self.code.bytes.len() as u64;
        for &(end, original, loops) in &self.branches {
            let past_entry = self.patch.past_entry(original).filter(|_| loops);
            let to = past_entry.or_else(|| self.patch.moved_to(original)).unwrap_or(original);
            self.code.bytes[end - 4..end].copy_from_slice(&distance(self.patch.start + end as u64, to));
        }
    }

    /// The code that holds the plan's regions at these `indices`, as it is to be, and its address.
    fn springboards(&mut self, module: &Module, image: &Image, plan: &Plan, indices: Range<usize>) -> (u64, Vec<u8>) {
        let regions = &plan.regions[indices.clone()];
        let (start, end) = (regions[0].bytes.start, regions[regions.len() - 1].bytes.end);
        let mut text: Vec<u8> = image.bytes_at(start).iter().copied().take((end - start) as usize).collect();
        // The padding after a segment's last function may lie past its end.
        text.resize((end - start) as usize, 0);
        let at = |address: FileAddr| (address - start) as usize;
        for region in regions.iter().filter(|region| region.springboard != Springboard::Trap) {
            text[at(region.bytes.start)..at(region.bytes.end)].fill(INT3);
        }
        for (region, moved_region) in regions.iter().zip(&self.patch.moved_regions[indices]) {
            let springboard = region.bytes.start;
            let jump = match region.springboard {
                Springboard::Trap => {
                    text[at(springboard)] = INT3;
                    continue;
                }
                Springboard::Jump => springboard,
                Springboard::Prefixed(prefix) => {
                    text[at(springboard)] = prefix;
                    springboard + 1
                }
                Springboard::Island(distance) => {
                    text[at(springboard)..at(springboard + 2)].copy_from_slice(&[SHORT_JMP, distance as u8]);
                    let island = (springboard + 2).offset(distance.into());
                    self.patch.islands.push((module.to_runtime(island).0, moved_region.region.start));
                    island
                }
            };
            text[at(jump)] = JMP;
            text[at(jump + 1)..at(jump + 5)].copy_from_slice(&distance(
                module.to_runtime(jump + 5).0,
                self.patch.address(moved_region.stretch as usize),
            ));
        }
        if plan.jumps {
            self.call_past_traps(module, plan, start, &mut text);
        }
        (module.to_runtime(start).0, text)
    }

    /// Aims the calls of a function that is too small for any jump straight at its stub.
    fn call_past_traps(&self, module: &Module, plan: &Plan, start: FileAddr, text: &mut [u8]) {
        let at_entry = |region: &&PatchRegion| {
            region.springboard == Springboard::Trap
                && region.bytes.start == plan.functions[region.function as usize].entry
        };
        let trapped: FxHashSet<FileAddr> =
            plan.regions.iter().filter(at_entry).map(|region| region.bytes.start).collect();
        for call in plan.functions.iter().flat_map(|planned| &planned.calls).filter(|call| call.is_direct) {
            let next = module.to_runtime(call.returns_to).0;
            if let Some(callee) = call.callee.filter(|callee| trapped.contains(callee))
                && let Some(stub) = self.patch.moved_to(module.to_runtime(callee).0)
                && self.patch.moved_region(next - 1).is_none()
                && let Some(at) = call.returns_to.0.checked_sub(start.0 + 4)
                && let Some(field) = text.get_mut(at as usize..).and_then(|rest| rest.first_chunk_mut())
            {
                *field = distance(next, stub);
            }
        }
    }
}
