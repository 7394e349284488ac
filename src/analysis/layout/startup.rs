//! What the kernel puts on a program's first stack: argc, argv, the environment and the auxiliary vector.
//!
//! The environment's text is never shown: it differs from user to user, and can hold secrets.

use super::{Content, Role, Slot, survey::Survey};
use crate::{
    unwind::Memory,
    value::{self, Value},
};
use std::ops::Range;

/// argc lies within this many words of the first function's rsp.
const NEAR: usize = 16;
/// More arguments than this share one slot.
const MOST_ARGUMENTS: u64 = 16;

impl Survey<'_> {
    /// The kernel's slots, highest first. The entry point has no caller, so its frame is made to end at them.
    pub(super) fn startup(&mut self) -> Vec<Slot> {
        let first = self.frames.last().filter(|first| first.frame.return_address.is_none());
        let mut candidates = first.into_iter().flat_map(|first| (first.frame.registers.rsp()..).step_by(8).take(NEAR));
        let Some(mut slots) = candidates.find_map(|address| self.startup_at(address)) else { return Vec::new() };
        if let Some(first) = self.frames.last_mut() {
            first.frame.cfa = slots[0].address;
        }
        slots.retain(|slot| slot.size > 0);
        slots.reverse();
        slots
    }

    /// The kernel's slots, lowest first, if argc is at `start`.
    fn startup_at(&self, start: u64) -> Option<Vec<Slot>> {
        let (memory, top) = (self.machine, self.scene.bounds.end);
        // The address of the first 0 among the words that lie `step` apart.
        let null_from = |from: u64, step| {
            (from..top)
                .step_by(step)
                .map_while(|at| Some((at, memory.word(at)?)))
                .find(|(_, word)| *word == 0)
                .map(|(at, _)| at)
        };
        let (argc, argv) = (memory.word(start)?, start + 8);
        let envp = null_from(argv, 8).filter(|&null| argc > 0 && (null - argv) / 8 == argc)? + 8;
        let auxv = null_from(envp, 8)? + 8;
        let padding = null_from(auxv, 16)? + 16;
        let strings = memory.word(argv).filter(|first| (padding..top).contains(first))?;
        let environment = memory.word(envp).filter(|first| (strings..top).contains(first));

        let named = |range: Range<u64>, name: &str, content, note: String| {
            let mut slot = Slot { name: Some(name.to_owned()), ..Slot::new(range, Role::Variable, content, note) };
            self.add_bytes(&mut slot);
            slot
        };
        let hidden = |range, note: &str| Slot::new(range, Role::Unnamed, Content::Masked, note);
        let mut slots =
            vec![named(start..argv, "argc", Content::Value(Value::Unsigned(argc.into())), "argc".to_owned())];
        for index in 0..argc.min(MOST_ARGUMENTS) {
            let (at, name) = (argv + 8 * index, format!("argv[{index}]"));
            let pointer = memory.word(at)?;
            let note = format!("{name} → {}", value::quoted(&memory.bytes(pointer, value::MAX_TEXT)));
            slots.push(named(at..at + 8, &name, Content::Word(pointer), note));
        }
        slots.extend([
            hidden(argv + 8 * argc.min(MOST_ARGUMENTS)..envp - 8, "the rest of argv"),
            named(envp - 8..envp, &format!("argv[{argc}]"), Content::Word(0), format!("argv[{argc}], the end")),
            hidden(envp..auxv, "envp: a pointer to each environment string, then 0"),
            hidden(auxv..padding, "auxiliary vector, for the loader"),
            hidden(padding..strings, "random bytes, the platform's name and padding"),
            hidden(strings..environment.unwrap_or(top), "the text of the arguments"),
            hidden(environment.unwrap_or(top)..top, "the text of the environment, and the program's path"),
        ]);
        Some(slots)
    }
}
