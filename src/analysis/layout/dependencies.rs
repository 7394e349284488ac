//! What a frame's layout was worked out from, so that one which still holds need not be worked out again.

use super::{FrameLayout, Layouter};
use crate::{
    analysis::scene::Scene,
    binary::register::{RBP, RBX, RSP},
    code::Facts,
    run::Machine,
    unwind::{Home, MAX_VARIABLE_BYTES, Registers},
    value::AddressSpace,
};
use std::{ops::Range, ptr};

/// Ranges this close are cheaper to watch as one.
const NEAR: u64 = 64;

/// A pointer, where it is kept, and the heap block that it led into.
type BlockRead = (u64, Option<u64>, Option<Range<u64>>);

/// What laying out a frame has consulted beyond the frame itself.
#[derive(Default)]
pub(super) struct Consulted {
    /// The strings that `char` pointers led to.
    pub texts: Vec<(u64, Vec<u8>)>,
    /// What containers and references led to.
    pub bytes: Vec<(u64, Vec<Option<u8>>)>,
    pub blocks: Vec<BlockRead>,
    /// Newer frames, which change as they are built and taken down.
    pub newer_frames: bool,
}

/// The memory that a frame's layout shows.
#[derive(Clone, Debug, PartialEq)]
pub struct Dependencies {
    thread: u32,
    step: u32,
    /// Each comes with whether it was known at that step.
    memory: Vec<(Range<u64>, bool)>,
    texts: Vec<(u64, Vec<u8>)>,
    bytes: Vec<(u64, Vec<Option<u8>>)>,
    blocks: Vec<BlockRead>,
}

impl Dependencies {
    /// None if the layout rests on more than memory: on newer frames, or on the registers of running code.
    pub(super) fn of(frame: &FrameLayout, is_running: bool, consulted: Consulted, scene: &Scene) -> Option<Self> {
        let mut homes = frame.locals.iter().flat_map(|local| &local.homes);
        if consulted.newer_frames || is_running && homes.any(|(home, _)| !matches!(home, Home::Memory(_))) {
            return None;
        }
        // A callee may write to any gap.
        let ranges =
            frame.all_slots().map(|slot| slot.range()).chain(frame.locals.iter().flat_map(|local| local.memory()));
        let mut merged: Vec<Range<u64>> = Vec::new();
        for Range { start, end } in ranges {
            let end = end.min(start.saturating_add(MAX_VARIABLE_BYTES));
            match merged.last_mut() {
                Some(last) if start <= last.end.saturating_add(NEAR) && last.start <= end.saturating_add(NEAR) => {
                    *last = last.start.min(start)..last.end.max(end);
                }
                _ => merged.push(start..end),
            }
        }
        let memory = merged.into_iter().map(|range| (range.clone(), scene.machine.knows(range))).collect();
        Some(Self {
            thread: scene.thread,
            step: scene.machine.step,
            memory,
            texts: consulted.texts,
            bytes: consulted.bytes,
            blocks: consulted.blocks,
        })
    }

    /// Whether a later scene has that memory as it was.
    pub fn holds(&self, Scene { thread, machine, .. }: &Scene) -> bool {
        let is_same = |(range, was_known): &(Range<u64>, bool)| {
            machine.written_at(range.clone()) <= self.step && machine.knows(range.clone()) == *was_known
        };
        let reads_the_same = |(address, before): &(u64, Vec<Option<u8>>)| {
            let mut now = vec![None; before.len()];
            machine.fill(*address, &mut now);
            now == *before
        };
        self.thread == *thread
            && self.step <= machine.step
            && self.memory.iter().all(is_same)
            && self.texts.iter().all(|(address, text)| machine.text_at(*address) == *text)
            && self.bytes.iter().all(reads_the_same)
            && self.blocks.iter().all(|(address, home, block)| machine.block_at(*address, *home) == *block)
    }
}

impl Layouter {
    /// Whether the running function lays out the same memory just as it did when it had the registers `before`.
    pub fn runs_alike(&self, machine: &Machine, before: &Registers) -> bool {
        let Some(module) = machine.modules.traced_at(machine.registers.pc()) else { return false };
        let Some((image, now)) = module.locate(machine.registers.pc()) else { return false };
        let then = module.to_file(before.pc());
        let function = image.function_at(now).filter(|it| it.typed && !it.optimised && it.contains(then));
        let Some(function) = function else { return false };
        let (code, body) = (self.code(function, image), function.body(image));
        let bases = [RSP, RBP, RBX];
        let are_alike = |(a, b): (&Facts, &Facts)| {
            a.written == b.written && bases.iter().all(|&base| a.offset_in(base) == b.offset_in(base))
        };
        let mut locations = body.variables.iter().map(|variable| &variable.location).chain([&body.frame_base]);
        bases.iter().all(|&base| machine.registers.get(base) == before.get(base))
            && code.facts_at(now).zip(code.facts_at(then)).is_some_and(are_alike)
            && code.has_frame_at(now)
            && code.has_frame_at(then)
            && body.variables.iter().all(|variable| variable.in_scope(now) == variable.in_scope(then))
            && locations.all(|it| it.at(now).map(ptr::from_ref) == it.at(then).map(ptr::from_ref))
            && body.inlined_at(now).map(ptr::from_ref).eq(body.inlined_at(then).map(ptr::from_ref))
    }
}
