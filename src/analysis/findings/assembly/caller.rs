//! What lies above a frame's return address. Assembly has no prototype, so only its caller tells what was passed.

use super::{Slot, code_at, shadow::Origin, step::Step};
use crate::{
    analysis::{
        layout::{Layouter, Role},
        scene::Scene,
    },
    binary::register::{ARGUMENTS, CALLEE_SAVED},
    code,
    run::{Activation, Event, Program, StoreKind, Writer, word_at},
};
use std::ops::Range;

/// What a word above the return address is. Most come with the name of the caller.
pub enum Above {
    /// An argument, or nothing can be said against that.
    Argument,
    /// The caller has written it, as an argument or as a local.
    Doubtful(String),
    /// The caller has put nothing there.
    Unwritten(String),
    Taken(Slot, String),
}

/// Variables and saved registers, each with its offsets.
pub type Slots = Vec<(Range<i64>, Slot)>;

/// Those of the frame that holds `address`, counted from `origin`.
pub fn slots_around(event: &Event<'_>, address: u64, origin: u64) -> Slots {
    let mut scene = Scene::default();
    let frame = scene.capture(event, 0).then(|| Layouter::default().frame_at(&scene, event.program, address)).flatten();
    let named = frame.iter().flat_map(|frame| frame.all_slots()).filter_map(|slot| {
        let (name, start) = (slot.name.clone()?, slot.address.wrapping_sub(origin) as i64);
        let what = match slot.role {
            Role::Variable => Slot::Variable(name),
            Role::SavedRegister => Slot::Saved(CALLEE_SAVED.into_iter().find(|it| it.to_string() == name)?),
            _ => return None,
        };
        Some((start..start.saturating_add_unsigned(slot.size), what))
    });
    named.collect()
}

fn is_typed(program: &Program, activation: &Activation) -> bool {
    program[activation.routine].signature().is_some()
}

impl Step<'_> {
    /// The traced activation that has called the frame at `index`.
    fn caller_of(&self, index: usize) -> Option<Activation> {
        let (frame, activations) = (&self.frames.all[index], self.event.stack.frames());
        let caller = activations.get(activations.partition_point(|it| it.rsp > frame.rsp).checked_sub(1)?)?;
        self.event.program[caller.routine].contains(frame.return_address?.call_site()).then_some(caller)
    }

    /// What the byte at `address` is, which lies above the return address of the frame at `index`.
    pub fn above(&mut self, index: usize, address: u64) -> Above {
        let Some(caller) = self.caller_of(index) else { return Above::Argument };
        let (event, word) = (self.event, address & !7);
        let routine = &event.program[caller.routine];
        let name = || routine.name.clone();
        if address >= caller.rsp && !caller.return_address.is_null() {
            return Above::Taken(if address < caller.cfa() { Slot::ReturnAddress } else { Slot::Unnamed }, name());
        }
        if let Some(Origin::Entry(id, register)) = self.frames.stored.get(self.machine, word, 8).map(|it| it.origin)
            && self
                .frames
                .index_of(id)
                .is_some_and(|owner| self.frames.saves_of(owner).iter().any(|it| it.slot == Some(word)))
        {
            return Above::Taken(Slot::Saved(register), name());
        }
        let frame = &self.frames.all[index];
        let write = self.machine.last_write(word_at(word)).filter(|it| it.step >= caller.entered_at);
        let writer = write.and_then(|write| event.program.address_of(write.writer()));
        let is_pushed = write.is_some_and(|write| write.kind() == Some(StoreKind::Push));
        let is_pushed_by_caller = is_pushed
            && write.is_some_and(|write| matches!(write.writer(), Writer::Instruction(_)))
            && writer.filter(|&pc| routine.contains(pc)).and_then(|pc| event.modules.locate(pc)).is_some_and(
                |(image, pc)| image.instruction_at(pc).is_some_and(|instruction| !code::is_call(&instruction)),
            );
        if !frame.has_watched_caller {
            if is_pushed_by_caller && write.is_some_and(|write| write.step > caller.built_at) {
                return Above::Argument;
            }
            let (origin, key) = (frame.rsp, (frame.return_address, caller.rsp - frame.rsp));
            let slots = self.knowledge.caller_slots.entry(key).or_insert_with(|| slots_around(event, address, origin));
            if let Some((_, slot)) = slots.iter().find(|(range, _)| range.contains(&((address - origin) as i64))) {
                return Above::Taken(slot.clone(), name());
            }
        }
        match write {
            None if caller.return_address.is_null() && address >= caller.rsp => Above::Argument,
            None => Above::Unwritten(name()),
            // An earlier call has left it.
            Some(_) if is_pushed && !is_pushed_by_caller => Above::Unwritten(name()),
            Some(_) if is_typed(event.program, &caller) => Above::Argument,
            Some(_) => Above::Doubtful(name()),
        }
    }

    /// Whether anything shows that the newest frame has been given arguments on the stack.
    pub fn takes_stack_arguments(&mut self) -> bool {
        let (index, top, modules) = (self.frames.all.len() - 1, self.frames.top(), self.event.modules);
        let (entry, first, is_given_r9) = (top.entry, top.rsp.wrapping_add(8), top.is_given_r9);
        let study = || code_at(modules, entry).is_some_and(|code| code.reads_at_entry(ARGUMENTS[5]));
        let reads_r9 = *self.knowledge.readers_of_r9.entry(entry).or_insert_with(study);
        let writer = self.writer_of(word_at(first));
        let caller = self.caller_of(index).map(|caller| &self.event.program[caller.routine]);
        let is_from_caller = caller.zip(writer).is_some_and(|(caller, writer)| caller.contains(writer.pc))
            && self.machine.last_write(word_at(first)).is_some_and(|it| matches!(it.writer(), Writer::Instruction(_)));
        reads_r9
            || is_from_caller
                && match self.above(index, first) {
                    Above::Argument => true,
                    Above::Doubtful(_) => is_given_r9,
                    _ => false,
                }
    }
}
