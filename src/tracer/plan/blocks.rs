//! Cuts code into blocks that can be entered only at their first byte, so that each can move as a whole.

use super::{PatchRegion, Springboard, decoded::Decoded};
use crate::{
    binary::{FileAddr, Image},
    code::{self, FlowControl, Instruction, Mnemonic, falls_through},
};
use std::ops::Range;

pub(super) struct Block {
    pub region: PatchRegion,
    pub moves: bool,
    pub kind: Kind,
    /// It can be entered other than from the block before it.
    pub is_target: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Plain,
    Call,
    /// It tells the kernel its own address, or has only a short form. It moves only for a probe of its own.
    Anchored,
}

fn kind_of(instruction: &Instruction) -> Kind {
    match instruction.flow_control() {
        FlowControl::Next => Kind::Plain,
        _ if code::is_call(instruction) => Kind::Call,
        FlowControl::Call | FlowControl::Interrupt | FlowControl::XbeginXabortXend => Kind::Anchored,
        FlowControl::ConditionalBranch if !instruction.is_jcc_short_or_near() => Kind::Anchored,
        _ => Kind::Plain,
    }
}

fn is_padding(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
}

/// The addresses that any branch, table or unwinder can reach.
pub(super) struct Targets {
    start: FileAddr,
    /// A bit for each byte of code.
    marked: Vec<u64>,
    is_fixed: bool,
}

impl Targets {
    /// Those that are known before any function is decoded.
    pub fn new(image: &Image, side_entries: &[FileAddr]) -> Self {
        let ranges = || image.functions().iter().flat_map(|function| &function.ranges);
        let start = ranges().map(|range| range.start).min().unwrap_or_default();
        let bytes = ranges().map(|range| range.end).max().unwrap_or_default() - start;
        let mut targets = Self { start, marked: vec![0; bytes.div_ceil(64) as usize], is_fixed: image.is_fixed() };
        let entries = image.functions().iter().map(|function| function.entry).chain(side_entries.iter().copied());
        entries.chain(image.code_pointers()).chain(forged_returns(image)).for_each(|target| targets.insert(target));
        targets
    }

    fn insert(&mut self, target: FileAddr) {
        let offset = target - self.start;
        self.marked.get_mut((offset / 64) as usize).into_iter().for_each(|bits| *bits |= 1 << (offset % 64));
    }

    /// None outside the code.
    fn get(&self, address: FileAddr) -> Option<bool> {
        let offset = address - self.start;
        self.marked.get((offset / 64) as usize).map(|bits| bits >> (offset % 64) & 1 == 1)
    }

    /// Marks what a function reaches, or takes the address of, and lists what is new of that in other code. Its tables
    /// lead only into itself, so they matter only if it `is_cut` next.
    pub fn mark(&mut self, decoded: &Decoded<'_>, is_cut: bool, side_entries: &mut Vec<FileAddr>) {
        let (code, is_fixed) = (&decoded.code, self.is_fixed);
        let direct = code.branches().filter_map(|(_, branch)| code::direct_target(branch));
        let taken = code.instructions.iter().filter_map(|instruction| taken_address(instruction, is_fixed));
        let indirect = code.indirect_targets.iter().filter(|_| is_cut).chain(&code.landing_pads);
        direct.chain(taken).chain(indirect.copied()).for_each(|target| match self.get(target) {
            Some(false) if decoded.function.contains(target) => self.insert(target),
            Some(false) => side_entries.push(target),
            _ => {}
        });
    }
}

/// The address that the instruction puts in a register or in memory. Only in a file that `is_fixed` can it be a number.
fn taken_address(instruction: &Instruction, is_fixed: bool) -> Option<FileAddr> {
    match instruction.mnemonic() {
        Mnemonic::Lea => instruction.rip_relative_address(),
        Mnemonic::Mov if is_fixed => instruction.try_immediate(1).ok().map(FileAddr),
        Mnemonic::Push if is_fixed => instruction.try_immediate(0).ok().map(FileAddr),
        _ => None,
    }
}

/// The second byte of each function that starts with a lone `nop`.
///
/// A runtime that forges a return address, as Go does for each goroutine, adds one to such a function's address, so
/// that an unwinder that takes the one off again is still inside it. The sum appears nowhere in the file.
fn forged_returns(image: &Image) -> impl Iterator<Item = FileAddr> {
    const NOP: u8 = 0x90;
    let entries = image.functions().iter().map(|function| function.entry);
    entries.filter(|&entry| matches!(image.bytes_at(entry), [NOP, next, ..] if *next != NOP)).map(|entry| entry + 1)
}

/// Appends the blocks of the plan's function of this number. Only a loop's branch to the entry moves so far.
pub(super) fn cut(image: &Image, function: u32, decoded: &Decoded<'_>, targets: &Targets, blocks: &mut Vec<Block>) {
    // Whether the last block's last instruction runs on into the next.
    let mut runs_on = false;
    for (index, instruction) in decoded.code.instructions.iter().enumerate() {
        let (kind, Range { start, end }) = (kind_of(instruction), instruction.ip()..instruction.next_ip());
        let moves = decoded.loops_to_entry(instruction);
        let open = blocks.last_mut().filter(|last| {
            index > 0 && last.region.bytes.end == start && last.kind == Kind::Plain && targets.get(start) != Some(true)
        });
        match open {
            Some(last) if !runs_on && is_padding(instruction) => {
                last.region.pad_to(end);
                continue;
            }
            Some(last) if runs_on && kind == Kind::Plain => {
                (last.region.bytes.end, last.moves) = (end, last.moves || moves)
            }
            open => {
                let is_target = !runs_on || open.is_none();
                let region = PatchRegion { function, bytes: start..end, padding: 0, springboard: Springboard::Trap };
                blocks.push(Block { region, moves, kind, is_target });
            }
        }
        runs_on = falls_through(instruction);
        if let Some(last) = blocks.last_mut().filter(|_| !runs_on && decoded.code.next_index(index).is_none()) {
            last.region.pad_to(end_of_padding(image, end));
        }
    }
}

/// Where the filler between one function and the next ends.
fn end_of_padding(image: &Image, start: FileAddr) -> FileAddr {
    let aligned = FileAddr(start.0.next_multiple_of(16));
    if start == aligned || image.functions().starting_at(start).is_some() {
        return start;
    }
    let end = aligned.min(image.next_named(start));
    image.instructions(&(start..end)).take_while(is_padding).last().map_or(start, |last| last.next_ip())
}
