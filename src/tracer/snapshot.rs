//! Reads a stopped thread: the words that a probe captures, and snapshots of its stack.

use crate::{
    binary::{Modules, Source},
    process::{self, FloatRegisters, ProcessMemory, RawRegisters, Tracee},
    run::{Captured, MIRROR_PAGE, Probe, Region, Role, Snapshot},
    unwind::{CfiWalk, Memory, Scope},
    value::{self, MAX_TEXT, Why},
};
use std::{
    cell::{OnceCell, RefCell},
    ops::Range,
};

/// A stack up to this size is read whole at every step. Of a deeper one, only both ends are.
const SHALLOW: u64 = 64 << 10;
const NEWEST: u64 = 16 << 10;
const OLDEST: u64 = 4 << 10;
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
}

/// Whether the x86 condition with this code holds. Odd codes negate the even one before them.
fn holds(code: u8, flags: u64) -> bool {
    let [carry, parity, zero, sign, overflow] = [0, 2, 6, 7, 11].map(|bit| flags >> bit & 1 == 1);
    let less = sign != overflow;
    [overflow, carry, zero, carry || zero, sign, parity, less, less || zero][usize::from(code >> 1 & 7)]
        != (code & 1 == 1)
}

/// How much of a stack to read.
#[derive(Clone, Debug)]
pub enum Extent {
    /// What a step can have changed: all of a shallow stack up to `base`, or else its two ends and whatever
    /// has been rebuilt. `floor` is the last rsp on the thread's own stack, for when it is running on another.
    Step { base: u64, floor: u64, rebuilt_below: u64 },
    /// Everything, with the arguments and the names in the environment.
    Whole,
}

/// Reads a thread whose own stack has these `bounds`. `hits` are those that it is stopped at.
pub fn take(
    tracee: Tracee,
    memory: &ProcessMemory,
    registers: &RawRegisters,
    modules: &Modules,
    bounds: &Range<u64>,
    extent: &Extent,
    hits: &[(&Probe, &[u64])],
) -> Snapshot {
    let rsp = registers.rsp;
    let native = bounds.contains(&rsp);
    let mut wanted = Vec::new();
    if !native {
        wanted.push(
            rsp.saturating_sub(Snapshot::BELOW_RSP)..rsp.saturating_add(if matches!(extent, Extent::Whole) {
                64 * SHALLOW
            } else {
                NEWEST
            }),
        );
    }
    match *extent {
        Extent::Whole => wanted.push(if native { rsp - Snapshot::BELOW_RSP } else { bounds.start }..bounds.end),
        Extent::Step { base, floor, rebuilt_below } => {
            let low = if native { rsp } else { floor }.saturating_sub(Snapshot::BELOW_RSP);
            let newest = (low + NEWEST).max(rebuilt_below.min(base) + OLDEST);
            if base <= newest.max(low + SHALLOW) + OLDEST {
                wanted.push(low..base.max(low + 2 * Snapshot::BELOW_RSP));
            } else {
                wanted.extend([low..newest, base - OLDEST..base]);
            }
        }
    }
    let masked = |register: u128| {
        let mut bytes = register.to_le_bytes();
        memory.environment.mask_lanes(&mut bytes);
        u128::from_le_bytes(bytes)
    };
    let mut snapshot = Snapshot {
        registers: process::registers_of(registers),
        flags: registers.eflags,
        xmm: tracee.xmm().into_iter().map(masked).collect(),
        stack: wanted.into_iter().filter_map(|range| read_mapped(memory, range)).collect(),
        texts: Vec::new(),
    };
    snapshot.texts = texts(memory, &snapshot, modules, hits);
    snapshot
}

/// The first mapped stretch of `range`, in whole pages. A stack's lowest part may not be mapped yet.
fn read_mapped(memory: &ProcessMemory, range: Range<u64>) -> Option<Region> {
    let page = MIRROR_PAGE as u64;
    let range = range.start / page * page..range.end.checked_next_multiple_of(page)?;
    let read = |range: Range<u64>| {
        let bytes = memory.bytes(range.start, range.end.saturating_sub(range.start) as usize);
        (!bytes.is_empty()).then_some(Region { start: range.start, bytes })
    };
    // A read below a stack makes it grow, and an unlimited one spans terabytes. So a long read asks the map first.
    let is_short = range.end.saturating_sub(range.start) <= 2 * SHALLOW;
    is_short.then(|| read(range.clone())).flatten().or_else(|| {
        let areas = memory.areas();
        let first = areas.iter().find(|area| area.readable && area.range.end > range.start)?;
        read(first.range.start.max(range.start)..range.end)
    })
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

/// Rehearses printing the values that may be shown for this step, and keeps the strings that it asks for.
fn texts(memory: &ProcessMemory, snapshot: &Snapshot, modules: &Modules, hits: &[(&Probe, &[u64])]) -> Vec<Region> {
    let stack = Regions(&snapshot.stack);
    let found = RefCell::new(Vec::<Region>::new());
    let peek = |start: u64| {
        let mut found = found.borrow_mut();
        if found.iter().any(|text| text.start == start) {
            return Vec::new();
        }
        if let Some(bytes) = memory.environment.text_at(start) {
            found.push(Region { start, bytes });
        } else if stack.read(start, &mut [0]) == 0 && modules.text_at(start).is_empty() {
            let mut bytes = memory.bytes(start, MAX_TEXT);
            bytes.truncate(bytes.iter().position(|&byte| byte == 0).map_or(MAX_TEXT, |nul| nul + 1));
            found.push(Region { start, bytes });
        }
        Vec::new()
    };
    for (probe, words) in hits {
        let Some((image, address)) = modules.locate_traced(probe.address) else { continue };
        let Some(signature) = image.function_at(address).map(|function| function.signature(image)) else { continue };
        let values = if matches!(probe.role, Role::Entry { .. }) {
            &signature.parameters[..]
        } else {
            signature.result.as_slice()
        };
        for parameter in values.iter().filter(|parameter| parameter.ty.has_text()) {
            Captured::new(&probe.sources, words).value(parameter, &peek);
        }
    }
    for frame in CfiWalk::new(modules, &stack, snapshot.registers).take(TEXT_FRAMES) {
        let Some(scope) = Scope::of(modules, &stack, &frame, &[]) else { continue };
        for variable in
            scope.body.variables.iter().filter(|variable| variable.ty.has_text() && variable.in_scope(scope.address))
        {
            let located = scope.locate(variable);
            value::read(&located.ty, &scope.read(&located), Why::OptimisedOut, &peek);
        }
    }
    found.into_inner()
}
