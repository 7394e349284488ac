//! Keeps the tracks of the registers.

use super::{
    addresses,
    draft::{Draft, Now},
};
use crate::{
    binary::register::{RIP, Register},
    report::timeline::{Id, REGISTERS, UNKNOWN},
    unwind::Registers,
};
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

/// [`REGISTERS`], with None for the flags.
static SHOWN: LazyLock<[Option<Register>; REGISTERS.len()]> =
    LazyLock::new(|| REGISTERS.map(|name| (0..=RIP.0).map(Register).find(|register| register.part(8) == name)));

/// The track of a general register.
pub(super) fn part_of(register: Register) -> Option<usize> {
    SHOWN.iter().position(|shown| *shown == Some(register))
}

/// The condition flags that are set.
fn flags(rflags: u64) -> String {
    let set = [(0, "CF"), (6, "ZF"), (7, "SF"), (11, "OF")].into_iter().filter(|(bit, _)| rflags >> bit & 1 == 1);
    let names: Vec<_> = set.map(|(_, name)| name).collect();
    if names.is_empty() { "none set".to_owned() } else { names.join(" ") }
}

/// How a word is spelled depends on where the stack and the files are, so all goes by a machine stack's number.
#[derive(Default)]
pub(super) struct RegisterTracks {
    last: Option<(u32, [Option<u64>; REGISTERS.len()])>,
    /// Also by whether it is the flags.
    texts: FxHashMap<(u32, bool, u64), Id>,
}

impl RegisterTracks {
    pub fn update(&mut self, draft: &mut Draft, Now { scene, .. }: Now<'_>, registers: &Registers) {
        let shown = &*SHOWN;
        let values = shown.map(|register| register.map_or_else(|| scene.machine.flags.bits(), |it| registers.get(it)));
        let (stack, step) = (scene.stack.number, draft.step());
        let last = self.last.replace((stack, values)).filter(|(last, _)| *last == stack);
        for (index, value) in values.into_iter().enumerate() {
            if last.is_some_and(|(_, last)| last[index] == value) {
                continue;
            }
            let is_flags = shown[index].is_none();
            let text = value.map_or(UNKNOWN, |word| {
                let spell = || draft.text(&if is_flags { flags(word) } else { addresses::register(scene, word) });
                *self.texts.entry((stack, is_flags, word)).or_insert_with(spell)
            });
            draft.timeline.parts[index].set(step, text);
        }
    }

    /// The registers are not known at the next step.
    pub fn forget(&mut self, draft: &mut Draft) {
        let step = draft.step();
        self.last = None;
        draft.timeline.parts[..REGISTERS.len()].iter_mut().for_each(|track| track.set(step, 0_u64));
    }
}
