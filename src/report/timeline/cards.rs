//! Puts the cards of frames, and the registers, into a timeline's tables. What comes up again is worded once.

use super::{
    Frame, FrameKind, Id, REGISTERS, Slot,
    addresses::{self, last_digits, shortener},
    interner::{Interner, intern},
};
use crate::{
    analysis::{
        layout::{self, Content, Entry, FrameLayout, Purpose, Role},
        scene::Scene,
    },
    binary::{
        RuntimeAddr,
        register::{RIP, Register},
    },
    report::{
        card::{self, OffStack},
        wording::Wording,
        words::counted,
    },
    unwind::Registers,
};
use rustc_hash::FxHashMap;
use std::{array, mem, sync::LazyLock};

/// [`REGISTERS`], with None for the flags.
static BANKS: LazyLock<[[Option<Register>; 3]; 6]> = LazyLock::new(|| {
    REGISTERS.map(|names| names.map(|name| (0..=RIP.0).map(Register).find(|register| register.part(8) == name)))
});

/// How a word is spelled depends on where the stack and the files are, so each key has its machine stack's number.
#[derive(Default)]
pub(super) struct Cards {
    banks: FxHashMap<(u32, usize, [Option<u64>; 3]), Id>,
    /// Also by what its offset counts from.
    slots: FxHashMap<(u32, (&'static str, u64), layout::Slot), Id>,
}

impl Cards {
    pub fn banks(&mut self, interner: &mut Interner, scene: &Scene, registers: &Registers) -> [Id; 6] {
        array::from_fn(|row| {
            let values = BANKS[row].map(|register| register.map_or(scene.machine.flags.bits(), |it| registers.get(it)));
            let spell = |column: usize| match (BANKS[row][column], values[column]) {
                (_, None) => "?".to_owned(),
                (None, Some(value)) => flags(value),
                (Some(_), Some(value)) => addresses::register(scene, value),
            };
            let known = self.banks.entry((scene.stack.number, row, values));
            *known.or_insert_with(|| intern(&mut interner.tables.banks, array::from_fn(spell)))
        })
    }

    pub fn frame(&mut self, interner: &mut Interner, scene: &Scene, mut frame: FrameLayout) -> Id {
        let shorten = shortener(scene);
        let wording = Wording::new(&shorten);
        let fields = frame.record().into_iter().map(|(name, entries)| (name, field(entries, wording)));
        let record = fields.map(|field| intern(&mut interner.tables.fields, field)).collect();
        let mut summary = counted(frame.size, "byte");
        let red_zone = frame.red_zone_bytes();
        summary.extend((red_zone > 0).then(|| format!(" + {red_zone} in the red zone")));
        let variables = card::off_stack(&frame, wording).into_iter();
        let variables = variables.map(|OffStack { place, value, meaning }| format!("{place}: {value}, {meaning}"));
        let aside = variables.chain(card::remarks(&frame, wording)).collect();
        let slots = mem::take(&mut frame.slots).into_iter().chain(mem::take(&mut frame.red_zone)).map(|laid| {
            let known = self.slots.entry((scene.stack.number, frame.base(), laid));
            *known.or_insert_with_key(|(.., laid)| slot(interner, scene, &frame, laid, wording))
        });
        let (label, slots) = (wording.label(&frame.call), slots.collect());
        intern(&mut interner.tables.frames, Frame { kind: FrameKind::Own, label, summary, slots, aside, record })
    }
}

/// The condition flags that are set.
fn flags(rflags: u64) -> String {
    let set = [(0, "CF"), (6, "ZF"), (7, "SF"), (11, "OF")].into_iter().filter(|(bit, _)| rflags >> bit & 1 == 1);
    let names: Vec<_> = set.map(|(_, name)| name).collect();
    if names.is_empty() { "none set".to_owned() } else { names.join(" ") }
}

/// A line for each entry.
fn field(entries: Vec<Entry<'_>>, wording: Wording<'_>) -> String {
    let lines = entries.into_iter().map(|entry| card::record_entry(entry, wording));
    lines.reduce(|text, line| text + "\n" + &line).unwrap_or_else(|| card::NO_ENTRY.to_owned())
}

fn slot(interner: &mut Interner, scene: &Scene, frame: &FrameLayout, slot: &layout::Slot, wording: Wording<'_>) -> Id {
    let (target, is_return_address) = (slot.target.as_ref().map(|it| it.address), slot.role == Role::ReturnAddress);
    let returns_to = target.filter(|_| is_return_address).map(RuntimeAddr);
    let leads = returns_to.and_then(|to| interner.place(&scene.machine.modules, to.call_site(), to));
    let meaning = wording.slot_meaning(slot);
    let is_whole_variable = matches!(slot.purpose, Purpose::Variable { is_part: false, .. });
    let declaration = slot.declaration.clone().filter(|_| is_whole_variable).unwrap_or_default();
    let worded = Slot {
        address: slot.address,
        size: slot.size,
        label: last_digits("", slot.address),
        offset: frame.offset(slot.address),
        role: slot.role.name(),
        name: slot.name.clone(),
        value: wording.content(&slot.content),
        known: matches!(slot.content, Content::Value(_) | Content::Word(_)),
        meaning: meaning[declaration.len()..].to_owned(),
        declaration,
        target: target.filter(|_| !is_return_address),
        leads,
        damaged: slot.is_damaged(),
    };
    intern(&mut interner.tables.slots, worded)
}
