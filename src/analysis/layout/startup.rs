//! What the kernel puts on a program's first stack: argc, argv, the environment and the auxiliary vector.
//!
//! The environment's text is never shown: it differs from user to user, and can hold secrets.

use super::{Content, Purpose, Role, Slot, Startup, context::Context};
use crate::{
    analysis::walk::Matched,
    unwind::Memory,
    value::{self, Value},
};
use std::ops::Range;

/// argc lies within this many words of the first function's rsp.
const NEAR: usize = 16;
/// More arguments than this share one slot.
const MAX_ARGUMENTS: u64 = 16;

impl Context<'_> {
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

    /// argc, in the frame of an entry point that has left it where a return address would be.
    pub(super) fn argc(&self, matched: &Matched) -> Option<Slot> {
        let is_entry_point = self.activation(matched)?.return_address.is_null() && !self.selection.all;
        let slots = self.startup_at(Some(matched.frame.cfa.wrapping_sub(8)).filter(|_| is_entry_point)?)?;
        slots.into_iter().next().map(|argc| Slot { role: Role::StackArgument, ..argc })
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

        let named = |range: Range<u64>, name: &str, content, part| {
            let mut slot = Slot {
                name: Some(name.to_owned()),
                ..Slot::new(range, Role::Variable, content, Purpose::Startup(part))
            };
            self.add_bytes(&mut slot);
            slot
        };
        let hidden = |range, part| Slot::new(range, Role::Unnamed, Content::Masked, Purpose::Startup(part));
        let mut slots = vec![named(start..argv, "argc", Content::Value(Value::Unsigned(argc.into())), Startup::Argc)];
        for index in 0..argc.min(MAX_ARGUMENTS) {
            let (at, name) = (argv + 8 * index, format!("argv[{index}]"));
            let pointer = memory.word(at)?;
            let text = memory.bytes(pointer, value::MAX_TEXT);
            slots.push(named(at..at + 8, &name, Content::Word(pointer), Startup::Argument(text)));
        }
        slots.extend([
            hidden(argv + 8 * argc.min(MAX_ARGUMENTS)..envp - 8, Startup::MoreArguments),
            named(envp - 8..envp, &format!("argv[{argc}]"), Content::Word(0), Startup::EndOfArguments),
            hidden(envp..auxv, Startup::Envp),
            hidden(auxv..padding, Startup::AuxiliaryVector),
            hidden(padding..strings, Startup::Padding),
            hidden(strings..environment.unwrap_or(top), Startup::ArgumentText),
            hidden(environment.unwrap_or(top)..top, Startup::EnvironmentText),
        ]);
        Some(slots)
    }
}
