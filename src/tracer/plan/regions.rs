//! Chooses the instructions that move out of line, and how control gets from their old place to the new.
//!
//! A block with a probe moves whole. Its first five bytes become a jump; if it has only two to four, they become
//! a short jump to an *island*, five spare bytes inside a neighbour that has moved too. A block of one byte has
//! room for a short jump's opcode alone, and shares the distance with the first byte of the next block's springboard. A
//! trap is the last resort. A `call` stays in place where it can, so that the processor still predicts its return.

use super::{
    Planned,
    blocks::{Block, Kind},
};
use crate::{
    binary::{FileAddr, Image},
    code::{self, Code, JMP, JUMP, falls_through},
};
use std::{collections::BTreeSet, ops::Range};

const SHORT_JUMP: u64 = 2;

/// What stands at the first byte of a [`PatchRegion`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Springboard {
    Jump,
    /// A jump after a prefix that does nothing, but is the distance of the short jump before it.
    Prefixed(u8),
    /// A short jump of this distance, to a jump.
    Island(i8),
    Trap,
}

impl Springboard {
    /// How many bytes it takes.
    pub fn length(self) -> u64 {
        match self {
            Self::Jump => JUMP,
            Self::Prefixed(_) => 1 + JUMP,
            Self::Island(_) => SHORT_JUMP,
            Self::Trap => 1,
        }
    }
}

/// Instructions that run from a copy.
#[derive(Clone, Debug)]
pub struct PatchRegion {
    /// An index of [`super::Plan::functions`].
    pub function: u32,
    /// Their bytes, and any padding after them.
    pub bytes: Range<FileAddr>,
    pub(super) padding: u32,
    pub springboard: Springboard,
}

impl PatchRegion {
    /// The addresses of its instructions.
    pub fn code(&self) -> Range<FileAddr> {
        self.bytes.start..self.bytes.end - u64::from(self.padding)
    }

    pub(super) fn pad_to(&mut self, end: FileAddr) {
        self.padding += (end - self.bytes.end) as u32;
        self.bytes.end = end;
    }
}

/// Moves the `blocks` that have probes. A function without blocks gets a trap for each site.
pub(super) fn choose(image: &Image, functions: &[Planned], mut blocks: Vec<Block>, jumps: bool) -> Vec<PatchRegion> {
    blocks.retain(|block| !functions[block.region.function as usize].probes.is_empty());
    for own in blocks.chunk_by_mut(|block, next| block.region.function == next.region.function) {
        let probes = &functions[own[0].region.function as usize].probes;
        own.sort_by_key(|block| block.region.bytes.start);
        // Far fewer instructions have probes than there are blocks.
        for probe in probes {
            let started = own.partition_point(|block| block.region.bytes.start <= probe.instruction);
            let holder = own[..started].last_mut().filter(|block| block.region.code().contains(&probe.instruction));
            holder.into_iter().for_each(|block| block.moves = true);
        }
    }
    // Only cold parts are out of order.
    blocks.sort_by_key(|block| block.region.bytes.start);
    let mut springboards = Springboards { image, functions, blocks, islands: BTreeSet::new() };
    springboards.open();

    let mut regions: Vec<_> =
        springboards.blocks.into_iter().filter(|block| block.moves).map(|block| block.region).collect();
    for (function, planned) in (0..).zip(functions).filter(|(_, planned)| !jumps && !planned.loops) {
        let sites = planned
            .probes
            .chunk_by(|a, b| a.instruction == b.instruction)
            .filter_map(|site| image.instruction_at(site[0].instruction));
        regions.extend(sites.map(|at| PatchRegion {
            function,
            bytes: at.ip()..at.next_ip(),
            padding: 0,
            springboard: Springboard::Trap,
        }));
    }
    regions.sort_by_key(|region| region.bytes.start);
    regions
}

impl Block {
    fn size(&self) -> u64 {
        self.region.bytes.end - self.region.bytes.start
    }
}

/// The search for each moved block's springboard.
struct Springboards<'a> {
    image: &'a Image,
    functions: &'a [Planned],
    /// In order of address.
    blocks: Vec<Block>,
    islands: BTreeSet<FileAddr>,
}

impl Springboards<'_> {
    fn open(&mut self) {
        for index in 0..self.blocks.len() {
            let block = &self.blocks[index];
            if !block.moves || block.size() >= JUMP || block.region.springboard != Springboard::Trap {
                continue;
            }
            match if block.size() >= SHORT_JUMP { self.find_island(index) } else { self.share_distance(index) } {
                Some(springboard) => self.blocks[index].region.springboard = springboard,
                None if self.take_next_call(index) => {}
                None => self.move_predecessors(index),
            }
        }
        for block in
            self.blocks.iter_mut().filter(|block| block.size() >= JUMP && block.region.springboard == Springboard::Trap)
        {
            block.region.springboard = Springboard::Jump;
        }
    }

    /// Whether the five bytes at `island` would be spare if the block at `donor` moved.
    fn has_room(&self, donor: usize, island: FileAddr) -> bool {
        let Block { region, kind, .. } = &self.blocks[donor];
        let springboard = JUMP + u64::from(matches!(region.springboard, Springboard::Prefixed(_)));
        let inside = region.bytes.start + springboard <= island && island + JUMP <= region.bytes.end;
        inside && *kind == Kind::Plain && self.islands.range(island + 1 - JUMP..island + JUMP).next().is_none()
    }

    fn take_island(&mut self, donor: usize, island: FileAddr, distance: i8) -> Springboard {
        self.blocks[donor].moves = true;
        self.islands.insert(island);
        Springboard::Island(distance)
    }

    /// The blocks that may hold an island for the one at `index`.
    fn neighbours(&self, index: usize) -> Range<usize> {
        let (before, after) = self.blocks.split_at(index);
        let at = after[0].region.bytes.start;
        index - before.iter().rev().take_while(|block| block.region.bytes.end + 128 >= at).count()
            ..index + after.iter().take_while(|block| block.region.bytes.start < at + 130).count()
    }

    fn find_island(&mut self, index: usize) -> Option<Springboard> {
        let from = self.blocks[index].region.bytes.start + SHORT_JUMP;
        let offer = |donor: usize| {
            let Range { start, end } = self.blocks[donor].region.bytes;
            let places = (start.0..end.0).step_by(JUMP as usize).map(FileAddr);
            let mut reached = places.filter_map(|at| Some((donor, at, i8::try_from(at.offset_from(from)).ok()?)));
            reached.find(|&(_, island, _)| self.has_room(donor, island))
        };
        // A block that moves anyway costs nothing more.
        let cost = |&(donor, ..): &(usize, FileAddr, i8)| (!self.blocks[donor].moves, donor.abs_diff(index));
        let (donor, island, distance) = self.neighbours(index).filter_map(offer).min_by_key(cost)?;
        Some(self.take_island(donor, island, distance))
    }

    /// Finds an island for a one-byte block, at a distance that the next block's springboard can start with.
    fn share_distance(&mut self, index: usize) -> Option<Springboard> {
        /// A jump ignores these segment and REX prefixes.
        const IDLE_PREFIXES: [u8; 4] = [0x26, 0x2e, 0x36, 0x3e];
        const REX: Range<u8> = 0x40..0x50;
        let end = self.blocks[index].region.bytes.end;
        let next = self.blocks.get(index + 1);
        let next =
            next.filter(|next| next.region.bytes.start == end && next.kind == Kind::Plain && next.size() >= JUMP)?;
        let takes_prefix = next.size() > JUMP && !self.islands.contains(&(end + JUMP));
        let prefixes = IDLE_PREFIXES.into_iter().chain(REX).filter(|_| takes_prefix);
        let mut springboards = [(JMP, Springboard::Jump)]
            .into_iter()
            .chain(prefixes.map(|prefix| (prefix, Springboard::Prefixed(prefix))));
        let (springboard, donor, island, distance) = springboards.find_map(|(first_byte, springboard)| {
            let distance = first_byte as i8;
            let island = (end + 1).offset(distance.into());
            Some((springboard, self.neighbours(index).find(|&donor| self.has_room(donor, island))?, island, distance))
        })?;
        (self.blocks[index + 1].moves, self.blocks[index + 1].region.springboard) = (true, springboard);
        Some(self.take_island(donor, island, distance))
    }

    /// Grows a short block over the `call` that follows it.
    fn take_next_call(&mut self, index: usize) -> bool {
        let Some([block, call]) = self.blocks.get_mut(index..index + 2) else { return false };
        let fits = call.kind == Kind::Call && !call.is_target && block.size() + call.size() >= JUMP;
        if fits {
            (block.region.bytes.end, block.kind) = (call.region.bytes.end, Kind::Call);
            (call.moves, call.region.bytes.start) = (false, call.region.bytes.end);
        }
        fits
    }

    /// Moves the blocks that lead to a trap. Their copies go straight to its copy, and the trap is seldom hit.
    fn move_predecessors(&mut self, index: usize) {
        let region = &self.blocks[index].region;
        let (function, start) = (self.functions[region.function as usize].function(self.image), region.bytes.start);
        let sources = Code::without_types(function, self.image)
            .instructions
            .into_iter()
            .filter(|i| code::direct_target(i) == Some(start) || i.next_ip() == start && falls_through(i));
        for source in sources {
            let holder = self.blocks.partition_point(|block| block.region.bytes.end <= source.ip());
            let block = &self.blocks[holder];
            let springboard = match block.size() {
                _ if block.kind != Kind::Plain || block.moves => None,
                JUMP.. => Some(Springboard::Jump),
                SHORT_JUMP.. => self.find_island(holder),
                _ => None,
            };
            if let Some(springboard) = springboard {
                (self.blocks[holder].moves, self.blocks[holder].region.springboard) = (true, springboard);
            }
        }
    }
}
