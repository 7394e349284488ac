//! Chooses the instructions that move out of line, and how control gets from their old place to the new.
//!
//! Code is cut into blocks that can be entered only at their first byte. A block with a probe moves whole. Its
//! first five bytes become a jump; if it has only two to four, they become a short jump to an *island*, five
//! spare bytes inside a neighbour that has moved too. A block of one byte has room for a short jump's
//! opcode alone, and shares the distance with the first byte of the next block's door. A trap is the last
//! resort. A `call` stays in place where it can, so that the processor still predicts its return.

use super::Decoded;
use crate::binary::{
    Image,
    code::{self, FlowControl, Instruction, JMP, Mnemonic, falls_through},
};
use std::ops::Range;

const JUMP: u64 = 5;
const SHORT_JUMP: u64 = 2;

/// What stands at the first byte of a [`Window`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Door {
    Jump,
    /// A jump after a prefix that does nothing, but is the distance of the short jump before it.
    Prefixed(u8),
    /// A short jump to a jump at this address.
    Island(u64),
    Trap,
}

/// Instructions that run from a copy.
#[derive(Clone, Debug)]
pub struct Window {
    /// An index of [`super::Plan::functions`].
    pub function: usize,
    pub instructions: Range<usize>,
    /// Their bytes, and any padding after them.
    pub bytes: Range<u64>,
    pub door: Door,
}

struct Block {
    window: Window,
    moves: bool,
    kind: Kind,
    /// It can be entered other than from the block before it.
    is_target: bool,
    /// The addresses of the islands in it.
    islands: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Call,
    /// It tells the kernel its own address, or has only a short form. It moves only for a probe of its own.
    Anchored,
}

fn kind_of(instruction: &Instruction) -> Kind {
    match instruction.flow_control() {
        _ if code::is_call(instruction) => Kind::Call,
        FlowControl::Call | FlowControl::Interrupt | FlowControl::XbeginXabortXend => Kind::Anchored,
        FlowControl::ConditionalBranch if !instruction.is_jcc_short_or_near() => Kind::Anchored,
        _ => Kind::Plain,
    }
}

fn is_padding(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
}

pub(super) fn choose(image: &Image, functions: &[Decoded], jumps: bool) -> Vec<Window> {
    // A loop to a function's first byte must go round its entry probe, so that function needs blocks even for traps.
    let in_blocks = |decoded: &Decoded| !decoded.probes.is_empty() && (jumps || decoded.loops);
    let (whole, single): (Vec<_>, Vec<_>) = functions.iter().enumerate().partition(|(_, decoded)| in_blocks(decoded));

    let mut windows = Vec::new();
    if !whole.is_empty() {
        let targets = Targets::of(image, functions);
        let mut blocks = Vec::with_capacity(whole.iter().map(|(_, decoded)| 2 * decoded.branches.len()).sum());
        for (index, decoded) in whole {
            cut(image, index, decoded, &targets, &mut blocks);
        }
        // Only cold parts are out of order.
        blocks.sort_by_key(|block| block.window.bytes.start);
        open_doors(&mut blocks, functions);
        windows.extend(blocks.into_iter().filter(|block| block.moves).map(|block| block.window));
    }
    for (function, decoded) in single {
        windows.extend(decoded.probes.chunk_by(|a, b| a.0 == b.0).map(|site| {
            let (index, instruction) = (site[0].0, &decoded.instructions[site[0].0]);
            Window {
                function,
                instructions: index..index + 1,
                bytes: instruction.ip()..instruction.next_ip(),
                door: Door::Trap,
            }
        }));
    }
    windows.sort_by_key(|window| window.bytes.start);
    windows
}

/// The addresses that any branch, table or unwinder can reach.
struct Targets {
    start: u64,
    marked: Vec<bool>,
}

impl Targets {
    fn of(image: &Image, functions: &[Decoded]) -> Self {
        let ranges = || functions.iter().flat_map(|decoded| &decoded.function.ranges);
        let start = ranges().map(|range| range.start).min().unwrap_or(0);
        let mut marked = vec![false; (ranges().map(|range| range.end).max().unwrap_or(0) - start) as usize];
        for decoded in functions {
            let direct = decoded.branches().filter_map(|(_, branch)| code::direct_target(branch));
            let indirect = code::indirect_targets(image, &decoded.function, &decoded.instructions);
            for target in direct.chain(indirect).chain(decoded.landing_pads.iter().copied()) {
                if let Some(mark) = marked.get_mut(target.wrapping_sub(start) as usize) {
                    *mark = true;
                }
            }
        }
        Self { start, marked }
    }

    fn contains(&self, address: u64) -> bool {
        self.marked.get(address.wrapping_sub(self.start) as usize) == Some(&true)
    }
}

fn cut(image: &Image, function: usize, decoded: &Decoded, targets: &Targets, blocks: &mut Vec<Block>) {
    let mut probes = decoded.probes.iter().map(|(index, _)| *index).peekable();
    for (index, instruction) in decoded.instructions.iter().enumerate() {
        let mut moves = decoded.loops && decoded.loops_to_entry(instruction);
        while probes.next_if_eq(&index).is_some() {
            moves = true;
        }
        let (kind, bytes) = (kind_of(instruction), instruction.ip()..instruction.next_ip());
        let is_target = targets.contains(bytes.start);
        let open = blocks
            .last_mut()
            .filter(|last| index > 0 && last.window.bytes.end == bytes.start && last.kind == Kind::Plain && !is_target);
        match open.map(|last| (falls_through(&decoded.instructions[last.window.instructions.end - 1]), last)) {
            Some((true, last)) if kind == Kind::Plain => {
                (last.window.instructions.end, last.window.bytes.end) = (index + 1, bytes.end);
                last.moves |= moves;
            }
            Some((false, last)) if is_padding(instruction) => last.window.bytes.end = bytes.end,
            open => {
                let is_target = !matches!(open, Some((true, _)));
                let window = Window { function, instructions: index..index + 1, bytes, door: Door::Trap };
                blocks.push(Block { window, moves, kind, is_target, islands: Vec::new() });
            }
        }
        if let Some(last) =
            blocks.last_mut().filter(|_| !falls_through(instruction) && decoded.next_index(index).is_none())
        {
            last.window.bytes.end = end_of_padding(image, instruction.next_ip());
        }
    }
}

/// Where the filler between one function and the next ends.
fn end_of_padding(image: &Image, start: u64) -> u64 {
    let is_free =
        |i: &Instruction| is_padding(i) && image.function_at(i.ip()).is_none() && image.symbol_at(i.ip()).is_none();
    image
        .instructions(&(start..start.next_multiple_of(16)))
        .take_while(is_free)
        .last()
        .map_or(start, |last| last.next_ip())
}

impl Block {
    fn size(&self) -> u64 {
        self.window.bytes.end - self.window.bytes.start
    }

    /// Whether the five bytes at `island` would be spare if the block moved.
    fn has_room_at(&self, island: u64) -> bool {
        let door = JUMP + u64::from(matches!(self.window.door, Door::Prefixed(_)));
        let inside = self.window.bytes.start + door <= island && island + JUMP <= self.window.bytes.end;
        inside && self.kind == Kind::Plain && self.islands.iter().all(|other| other.abs_diff(island) >= JUMP)
    }

    /// The first free island that a short jump from `from` reaches.
    fn free_island(&self, from: u64) -> Option<u64> {
        let reaches = |island: &u64| i8::try_from(island.wrapping_sub(from + SHORT_JUMP) as i64).is_ok();
        self.window.bytes.clone().step_by(JUMP as usize).filter(reaches).find(|&island| self.has_room_at(island))
    }

    fn take_island(&mut self, island: u64) -> u64 {
        self.moves = true;
        self.islands.push(island);
        island
    }
}

fn open_doors(blocks: &mut [Block], functions: &[Decoded]) {
    for index in 0..blocks.len() {
        if !blocks[index].moves || blocks[index].size() >= JUMP || blocks[index].window.door != Door::Trap {
            continue;
        }
        let island =
            if blocks[index].size() >= SHORT_JUMP { find_island(blocks, index) } else { share_distance(blocks, index) };
        match island {
            Some(island) => blocks[index].window.door = Door::Island(island),
            None if take_next_call(blocks, index) => {}
            None => move_predecessors(blocks, index, functions),
        }
    }
    for block in blocks.iter_mut().filter(|block| block.size() >= JUMP && block.window.door == Door::Trap) {
        block.window.door = Door::Jump;
    }
}

/// The blocks that may hold an island for the one at `index`.
fn neighbours(blocks: &[Block], index: usize) -> Range<usize> {
    let at = blocks[index].window.bytes.start;
    blocks.partition_point(|block| block.window.bytes.end + 128 < at)
        ..blocks.partition_point(|block| block.window.bytes.start < at + 130)
}

fn find_island(blocks: &mut [Block], index: usize) -> Option<u64> {
    let from = blocks[index].window.bytes.start;
    let offers = neighbours(blocks, index).filter_map(|donor| Some((donor, blocks[donor].free_island(from)?)));
    // A block that moves anyway costs nothing more.
    let (donor, island) = offers.min_by_key(|&(donor, _)| (!blocks[donor].moves, donor.abs_diff(index)))?;
    Some(blocks[donor].take_island(island))
}

/// Finds an island for a one-byte block, at a distance that the next block's door can start with.
fn share_distance(blocks: &mut [Block], index: usize) -> Option<u64> {
    /// A jump ignores these segment and REX prefixes.
    const IDLE_PREFIXES: [u8; 4] = [0x26, 0x2e, 0x36, 0x3e];
    const REX: Range<u8> = 0x40..0x50;
    let end = blocks[index].window.bytes.end;
    let next = blocks
        .get(index + 1)
        .filter(|next| next.window.bytes.start == end && next.kind == Kind::Plain && next.size() >= JUMP)?;
    let prefixes =
        IDLE_PREFIXES.into_iter().chain(REX).filter(|_| next.size() > JUMP && !next.islands.contains(&(end + JUMP)));
    let mut doors = [(JMP, Door::Jump)].into_iter().chain(prefixes.map(|prefix| (prefix, Door::Prefixed(prefix))));
    let (door, donor, island) = doors.find_map(|(first_byte, door)| {
        let island = (end + 1).wrapping_add_signed((first_byte as i8).into());
        Some((door, neighbours(blocks, index).find(|&donor| blocks[donor].has_room_at(island))?, island))
    })?;
    (blocks[index + 1].moves, blocks[index + 1].window.door) = (true, door);
    Some(blocks[donor].take_island(island))
}

/// Grows a short block over the `call` that follows it.
fn take_next_call(blocks: &mut [Block], index: usize) -> bool {
    let Some([block, call]) = blocks.get_mut(index..index + 2) else { return false };
    let fits = call.kind == Kind::Call && !call.is_target && block.size() + call.size() >= JUMP;
    if fits {
        (block.window.instructions.end, block.window.bytes.end, block.kind) =
            (call.window.instructions.end, call.window.bytes.end, Kind::Call);
        (call.moves, call.window.bytes.start) = (false, call.window.bytes.end);
    }
    fits
}

/// Moves the blocks that lead to a trap. Their copies go straight to its copy, and the trap is seldom hit.
fn move_predecessors(blocks: &mut [Block], index: usize, functions: &[Decoded]) {
    let (function, start) = (blocks[index].window.function, blocks[index].window.bytes.start);
    let decoded = &functions[function];
    let sources = decoded
        .instructions
        .iter()
        .filter(|i| code::direct_target(i) == Some(start) || i.next_ip() == start && falls_through(i));
    for source in sources {
        let holder = blocks.partition_point(|block| block.window.bytes.end <= source.ip());
        if blocks[holder].kind != Kind::Plain || blocks[holder].moves {
            continue;
        }
        let size = blocks[holder].size();
        let door = if size >= JUMP {
            Some(Door::Jump)
        } else {
            (size >= SHORT_JUMP).then(|| find_island(blocks, holder)).flatten().map(Door::Island)
        };
        if let Some(door) = door {
            (blocks[holder].moves, blocks[holder].window.door) = (true, door);
        }
    }
}
