//! Turns laid-out frames and registers into a timeline's words. What comes up again is worded once.

use super::{
    Frame, FrameKind, Id, REGISTERS, Slot,
    interner::{Interner, intern},
    spelling::{flags, shortened, spell, tail, word},
};
use crate::{
    analysis::{
        layout::{self, Content, Entry, FrameLayout, Local, Role},
        scene::Scene,
    },
    binary::{
        RuntimeAddr,
        register::{RIP, Register},
    },
    report::words::counted,
    unwind::Registers,
    value::{Value, Why},
};
use rustc_hash::FxHashMap;
use std::{array, mem, sync::LazyLock};

/// [`REGISTERS`], with None for the flags.
static BANKS: LazyLock<[[Option<Register>; 3]; 6]> = LazyLock::new(|| {
    REGISTERS.map(|names| names.map(|name| (0..=RIP.0).map(Register).find(|register| register.part(8) == name)))
});

/// How a word is spelled depends on where the stack and the files are, so each key has its machine stack's number.
#[derive(Default)]
pub(super) struct Wording {
    banks: FxHashMap<(u32, usize, [Option<u64>; 3]), Id>,
    /// Also by what its offset counts from.
    slots: FxHashMap<(u32, (&'static str, u64), layout::Slot), Id>,
}

impl Wording {
    pub fn banks(&mut self, interner: &mut Interner, scene: &Scene, registers: &Registers) -> [Id; 6] {
        array::from_fn(|row| {
            let values = BANKS[row].map(|register| register.map_or(scene.machine.flags.bits(), |it| registers.get(it)));
            let spell = |column: usize| match (BANKS[row][column], values[column]) {
                (_, None) => "?".to_owned(),
                (None, Some(value)) => flags(value),
                (Some(_), Some(value)) => word(scene, value),
            };
            let known = self.banks.entry((scene.stack.number, row, values));
            *known.or_insert_with(|| intern(&mut interner.tables.banks, array::from_fn(spell)))
        })
    }

    pub fn frame(&mut self, interner: &mut Interner, scene: &Scene, mut frame: FrameLayout) -> Id {
        let fields = frame.record().map(|(name, entries)| (name, field(scene, &entries)));
        let record = fields.map(|field| intern(&mut interner.tables.fields, field)).into();
        let mut summary = counted(frame.size, "byte");
        let red_zone = frame.red_zone_bytes();
        summary.extend((red_zone > 0).then(|| format!(" + {red_zone} in the red zone")));
        let slots = mem::take(&mut frame.slots).into_iter().chain(mem::take(&mut frame.red_zone)).map(|laid| {
            let known = self.slots.entry((scene.stack.number, frame.base(), laid));
            *known.or_insert_with_key(|(.., laid)| slot(interner, scene, &frame, laid))
        });
        let (label, slots, aside) = (shortened(scene, &frame.label), slots.collect(), aside(scene, &frame));
        intern(&mut interner.tables.frames, Frame { kind: FrameKind::Own, label, summary, slots, aside, record })
    }
}

fn aside(scene: &Scene, frame: &FrameLayout) -> Vec<String> {
    let (lost, kept): (Vec<_>, Vec<_>) =
        frame.off_stack().partition(|local| local.value == Value::Unknown(Why::OptimisedOut));
    let lost: Vec<_> = lost.iter().map(|local| local.name.as_str()).collect();
    let lost = (!lost.is_empty()).then(|| format!("{}: {}", lost.join(", "), Why::OptimisedOut));
    let off_stack = kept.into_iter().map(|local| {
        let mut line = String::new();
        push_variable(&mut line, scene, local);
        line.extend(local.place().iter().flat_map(|place| [", kept in ", place]));
        line
    });
    let inlined = frame.inlined.iter().map(|callee| format!("running {callee}, inlined"));
    let tail_callers =
        frame.tail_callers.last().map(|caller| format!("took over the frame of {caller} by a tail call"));
    off_stack.chain(lost).chain(inlined).chain(tail_callers).collect()
}

fn push_variable(text: &mut String, scene: &Scene, local: &Local) {
    text.extend([&*local.name, if local.value.is_known() { " = " } else { ": " }, &spell(scene, &local.content())]);
}

/// A line for each entry.
fn field(scene: &Scene, entries: &[Entry<'_>]) -> String {
    let mut text = String::with_capacity(32 * entries.len().max(1));
    for (index, entry) in entries.iter().enumerate() {
        text.extend((index > 0).then_some('\n'));
        match entry {
            Entry::Variable(local) => push_variable(&mut text, scene, local),
            Entry::Result(result) => match result.content() {
                Some(content) => text += &spell(scene, &content),
                None => text += "not yet",
            },
            Entry::Link(layout::Slot { target: Some(target), .. }) => text += &shortened(scene, &target.name),
            Entry::Link(slot) => text += &spell(scene, &slot.content),
            Entry::Unlinked => text += "none",
            Entry::Saved(slot) => text.extend(slot.name.as_deref()),
        }
    }
    if entries.is_empty() { text + "none" } else { text }
}

fn slot(interner: &mut Interner, scene: &Scene, frame: &FrameLayout, slot: &layout::Slot) -> Id {
    let leads = slot.target.as_ref().filter(|_| slot.role == Role::ReturnAddress).and_then(|target| {
        interner.place(&scene.machine.modules, RuntimeAddr(target.address).call_site(), RuntimeAddr(target.address))
    });
    let value = spell(scene, &slot.content);
    let meaning = match &slot.content {
        _ if slot.note.is_empty() => counted(slot.size, "unnamed byte"),
        // The value's own cell says why.
        Content::Unknown(_) => slot.note.replace(&format!(" ({value})"), ""),
        _ => slot.note.clone(),
    };
    let declaration =
        slot.declaration.clone().filter(|declaration| meaning.starts_with(declaration)).unwrap_or_default();
    let worded = Slot {
        address: slot.address,
        size: slot.size,
        label: tail(slot.address),
        offset: frame.offset(slot.address),
        role: slot.role.name(),
        name: slot.name.clone(),
        value,
        known: matches!(slot.content, Content::Value(_) | Content::Word(_)),
        meaning: shortened(scene, &meaning[declaration.len()..]),
        declaration,
        target: slot.target.as_ref().map(|target| target.address).filter(|_| slot.role != Role::ReturnAddress),
        leads,
        damaged: slot.is_damaged(),
    };
    intern(&mut interner.tables.slots, worded)
}
