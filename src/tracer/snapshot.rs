//! Reads a stopped thread: the words that a probe captures, and snapshots of its stack.

use super::log::Word;
use crate::{
    binary::{Modules, Source},
    process::{self, FloatRegisters, ProcessMemory, RawRegisters, Tracee},
    run::{LOGGED_FLAGS, Operand, Region, Snapshot, holds},
    unwind::{CfiWalk, Memory, Scope},
    value::{self, AddressSpace, MAX_TEXT, Storage, Why},
};
use std::{
    cell::{OnceCell, RefCell},
    ops::Range,
};

/// Of a stack whose bounds are not known, so much is read.
const OTHER_STACK_BYTES: u64 = 4 << 20;
/// A deep stack is read in pieces, so that the replay can free each as it takes it in.
const PIECE_BYTES: u64 = 1 << 20;
/// The last piece has all of the environment, and the kernel allows that less room than this.
const LAST_PIECE_BYTES: u64 = 8 << 20;
/// How many frames have their strings read.
const TEXT_FRAMES: usize = 16;

/// The words of a stopped thread, as probes name them.
pub(super) struct Words<'a> {
    tracee: Tracee,
    memory: &'a ProcessMemory,
    registers: &'a RawRegisters,
    floats: OnceCell<Option<FloatRegisters>>,
}

impl<'a> Words<'a> {
    pub fn new(tracee: Tracee, memory: &'a ProcessMemory, registers: &'a RawRegisters) -> Self {
        Self { tracee, memory, registers, floats: OnceCell::new() }
    }

    pub fn get(&self, source: Source) -> Option<u64> {
        let floats = || self.floats.get_or_init(|| self.tracee.float_registers().ok()).as_ref();
        let join = |halves: &[u32], word: u8| {
            Some(u64::from(*halves.get(2 * usize::from(word))?) | u64::from(halves[2 * usize::from(word) + 1]) << 32)
        };
        let behind = |pointer: Option<u64>, offset: i32| self.memory.word(pointer?.wrapping_add_signed(offset.into()));
        match source {
            Source::Register(xmm) if xmm.is_xmm() => join(&floats()?.xmm_space, 2 * xmm.encoding()),
            Source::XmmHigh(xmm) => join(&floats()?.xmm_space, 2 * xmm.encoding() + 1),
            Source::X87(word) => join(&floats()?.st_space, word),
            Source::Register(register) => process::registers_of(self.registers).get(register),
            Source::Stack(slot) => behind(Some(self.registers.rsp), slot),
            Source::BehindRegister(register, field) => behind(self.get(Source::Register(register)), field),
            Source::BehindStack(slot, field) => behind(self.get(Source::Stack(slot)), field),
            Source::Condition(code) => Some(holds(code, self.registers.eflags).into()),
        }
    }

    /// What the cache's code would capture for `word`.
    pub fn logged(&self, word: Word) -> Option<u64> {
        // Bytes that a mask has left out may not be readable, and do not matter.
        let stored = |operand: Operand, count: u8| {
            let mut bytes = [0; 8];
            self.memory.read(address_of(&operand, self.registers)?, &mut bytes[..count.into()]);
            Some(u64::from_le_bytes(bytes))
        };
        match word {
            Word::Source(source) => self.get(source),
            Word::Flags => {
                let bytes = LOGGED_FLAGS.map(|(bit, _)| (self.registers.eflags >> bit & 1) as u8);
                Some(u32::from_le_bytes(bytes).into())
            }
            Word::Offset(operand) => address_of(&operand, self.registers),
            Word::Stored(operand, count) => stored(operand, count),
            Word::Mask { register, wide } => {
                self.tracee.mask_register(register.number()).map(|mask| if wide { mask } else { mask & 0xffff })
            }
            Word::Lane { stored_at, nth, .. } => stored(stored_at.plus(8 * i64::from(nth)), 8),
        }
    }
}

/// The address that `operand` names.
pub(super) fn address_of(operand: &Operand, registers: &RawRegisters) -> Option<u64> {
    let base = operand.segment.map_or(0, |segment| [registers.fs_base, registers.gs_base][segment as usize]);
    Some(operand.offset(|register| process::registers_of(registers).get(register))?.wrapping_add(base))
}

/// A thread's registers.
pub(super) fn of_registers(tracee: Tracee, memory: &ProcessMemory, registers: &RawRegisters) -> Snapshot {
    let masked = |register: u128| {
        let mut bytes = register.to_le_bytes();
        memory.environment.mask_lanes(&mut bytes);
        u128::from_le_bytes(bytes)
    };
    let xmm = tracee.xmm().into_iter().map(masked).collect();
    Snapshot { registers: process::registers_of(registers), flags: registers.eflags, xmm, ..Snapshot::default() }
}

/// Adds the whole stack of a thread whose own one has these `bounds`, and the strings of its newest frames.
pub(super) fn add_stack(snapshot: &mut Snapshot, memory: &ProcessMemory, modules: &Modules, bounds: &Range<u64>) {
    let rsp = snapshot.registers.rsp();
    let lowest = rsp.saturating_sub(Snapshot::BELOW_RSP);
    let wanted = match bounds.contains(&rsp) {
        true => [0..0, lowest..bounds.end],
        false => [lowest..rsp.saturating_add(OTHER_STACK_BYTES), bounds.clone()],
    };
    // A read below a stack makes it grow, and an unlimited one spans terabytes.
    let areas = memory.areas();
    for range in wanted {
        let Some(first) = areas.iter().find(|area| area.readable && area.range.end > range.start) else { continue };
        let mut start = first.range.start.max(range.start / Snapshot::ALIGNMENT * Snapshot::ALIGNMENT);
        while start < range.end {
            let length = if range.end - start < LAST_PIECE_BYTES { range.end - start } else { PIECE_BYTES };
            let bytes = memory.bytes(start, length as usize);
            let next = if bytes.len() as u64 == length { start + length } else { range.end };
            snapshot.stack.extend((!bytes.is_empty()).then_some(Region { start, bytes }));
            start = next;
        }
    }
    snapshot.texts = texts(memory, snapshot, modules);
}

struct Regions<'a>(&'a [Region]);

impl Memory for Regions<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let known = self.0.iter().find_map(|region| {
            region.bytes.get(address.checked_sub(region.start)? as usize..).filter(|rest| !rest.is_empty())
        });
        let length = known.map_or(0, <[u8]>::len).min(into.len());
        into[..length].copy_from_slice(&known.unwrap_or_default()[..length]);
        length
    }
}

/// Notes the strings and other bytes that are asked for and that a snapshot would lack.
struct TextFinder<'a> {
    memory: &'a ProcessMemory,
    stack: &'a Regions<'a>,
    modules: &'a Modules,
    found: RefCell<Vec<Region>>,
}

impl AddressSpace for TextFinder<'_> {
    fn fill(&self, start: u64, into: &mut [Option<u8>]) {
        let mut bytes = self.stack.bytes(start, into.len());
        if bytes.is_empty() {
            bytes = self.memory.bytes(start, into.len());
            self.found.borrow_mut().push(Region { start, bytes: bytes.clone() });
        }
        value::fill_from(&bytes, into);
    }

    fn modules(&self) -> Option<&Modules> {
        Some(self.modules)
    }

    fn text_at(&self, start: u64) -> Vec<u8> {
        let mut found = self.found.borrow_mut();
        if found.iter().any(|text| text.start == start && text.bytes.last() == Some(&0)) {
            return Vec::new();
        }
        if let Some(bytes) = self.memory.environment.text_at(start) {
            found.push(Region { start, bytes });
        } else if self.stack.read(start, &mut [0]) == 0 && self.modules.text_at(start).is_empty() {
            let mut bytes = self.memory.bytes(start, MAX_TEXT);
            bytes.truncate(bytes.iter().position(|&byte| byte == 0).map_or(MAX_TEXT, |nul| nul + 1));
            found.push(Region { start, bytes });
        }
        Vec::new()
    }
}

/// Rehearses printing the values that may be shown, and keeps the strings that it asks for.
fn texts(memory: &ProcessMemory, snapshot: &Snapshot, modules: &Modules) -> Vec<Region> {
    let stack = Regions(&snapshot.stack);
    let finder = TextFinder { memory, stack: &stack, modules, found: RefCell::default() };
    for frame in CfiWalk::new(modules, &stack, snapshot.registers).take(TEXT_FRAMES) {
        let Some(scope) = Scope::of(modules, &stack, &frame, &[]) else { continue };
        for variable in scope
            .body
            .variables
            .iter()
            .filter(|variable| variable.ty.reads_memory() && variable.in_scope(scope.address))
        {
            let located = scope.locate(variable);
            value::read(&located.ty, Storage::of(&scope.read(&located), located.address()), Why::OptimisedOut, &finder);
        }
    }
    finder.found.into_inner()
}
