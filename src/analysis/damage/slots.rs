//! Which words of a frame it needs intact to return.

use super::Content;
use crate::{
    analysis::layout::canary_address,
    binary::{
        FileAddr,
        cfi::Rule,
        register::{CALLEE_SAVED, RBP},
    },
    run::{Activation, Event, Machine, RoutineId},
    unwind::Memory,
};
use rustc_hash::FxHashMap;

/// A word that a frame needs intact, with the value that it should have.
#[derive(Clone, Copy)]
pub(super) struct Guard {
    pub address: u64,
    pub content: Content,
    pub value: u64,
    /// The activation whose frame it is in, and its index in the control stack.
    pub owner: u64,
    pub index: usize,
}

/// What a function saves, at some instruction.
#[derive(Default)]
struct Saves {
    /// By their offsets from the CFA.
    slots: Vec<(i64, Content)>,
    /// The frame realigns rsp, so only a walk can find some of them.
    is_realigned: bool,
}

/// Finds the guards of live frames.
#[derive(Default)]
pub(super) struct Slots {
    /// By function and instruction.
    saves: FxHashMap<(RoutineId, Option<FileAddr>), Saves>,
}

impl Guard {
    pub fn of_return_address(owner: &Activation, index: usize) -> Self {
        Self {
            address: owner.rsp,
            content: Content::ReturnAddress,
            value: owner.return_address.0,
            owner: owner.id,
            index,
        }
    }
}

impl Slots {
    /// The guard of the word at `address`, if that is one. `machine` has the word as it should be.
    pub fn guard(&mut self, event: &Event<'_>, machine: &Machine, address: u64) -> Option<Guard> {
        let frames = event.stack.frames();
        let index = match frames.last()? {
            top if address < top.cfa() => frames.len() - 1,
            _ => frames.partition_point(|activation| activation.cfa() > address).checked_sub(1)?,
        };
        let owner = frames.at(index);
        let routine = &event.program[owner.routine];
        // A library call is reported before its `call` has pushed anything.
        let (image, function) = routine.code.as_ref()?;
        if address == owner.rsp {
            return (!owner.return_address.is_null()).then(|| Guard::of_return_address(&owner, index));
        }
        let pc = frames.get(index + 1).map_or(machine.registers.pc(), |callee| callee.call_site());
        let pc = routine.to_file(pc).filter(|&pc| function.contains(pc));
        let code = routine.decoded()?;
        let saves = self.saves.entry((owner.routine, pc)).or_insert_with(|| {
            let prologue = code.prologue();
            // Under a callback it waits at some call, and has at least what its prologue saves.
            let pc = pc.unwrap_or(prologue.end);
            let mut saves = Saves::default();
            for (register, rule) in
                image.row(pc).iter().flat_map(|row| &row.rules).filter(|(saved, _)| CALLEE_SAVED.contains(saved))
            {
                match rule {
                    Rule::At(offset) => saves.slots.push((*offset, Content::Saved(*register))),
                    other => saves.is_realigned |= matches!(other, Rule::AtExpression(_)),
                }
            }
            saves.is_realigned |= prologue.rsp.is_none();
            let canary = prologue.canary.filter(|_| !code.is_in_prologue(pc));
            saves.slots.extend(canary.map(|offset| (offset, Content::Canary)));
            saves
        });
        let offset = address.wrapping_sub(owner.cfa()) as i64;
        let listed = saves.slots.iter().find(|(at, _)| *at == offset).map(|(_, content)| *content);
        let walked = || {
            let mut walk = machine.walk();
            if let Some(callee) = frames.get(index + 1) {
                walk.restart_at(callee.caller());
            }
            let frame = walk.find(|frame| frame.cfa == owner.cfa())?;
            let saved = CALLEE_SAVED.into_iter().find(|&register| frame.slot_of(register) == Some(address));
            let is_canary = || canary_address(code, &frame, pc?).filter(|&at| at == address);
            saved.map(Content::Saved).or_else(|| is_canary().map(|_| Content::Canary))
        };
        let content = listed.or_else(|| saves.is_realigned.then(walked)?).filter(|_| !owner.left)?;
        let value = if content == Content::Saved(RBP) { owner.rbp } else { machine.word(address)? };
        Some(Guard { address, content, value, owner: owner.id, index })
    }
}
