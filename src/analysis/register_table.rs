//! The registers before each instruction of a short part of a run.

use super::steps::{Excerpt, Listed, Listings};
use crate::{
    binary::{
        Modules,
        register::{RIP, RSP, Register},
    },
    code::{Effects, Syntax, register_width},
    run::{Detail, Event, Kind, Observer},
    unwind::{Memory, Registers},
};

/// An instruction that is about to run.
pub struct Row {
    pub seq: u64,
    pub function: String,
    pub listed: Listed,
    pub registers: Registers,
    /// The word that rsp points at.
    pub top: Option<u64>,
    /// They tell which words are addresses.
    pub modules: Modules,
}

/// Keeps the instructions of an excerpt, of the thread that runs the first of them.
pub struct RegisterTable {
    pub rows: Vec<Row>,
    pub excerpt: Excerpt,
    /// The number of the first instruction that there was no room for.
    pub next: Option<u64>,
    room: usize,
    thread: Option<u32>,
    listings: Listings,
}

impl RegisterTable {
    /// It has `room` for so many rows.
    pub fn new(excerpt: Excerpt, room: usize, syntax: Syntax) -> Self {
        Self { rows: Vec::new(), excerpt, next: None, room, thread: None, listings: Listings::new(syntax) }
    }

    /// The general registers but rsp that the instructions use, each with the most bytes of it that any of them names.
    pub fn used(&self) -> Vec<(Register, u64)> {
        let mut widths = [0; RIP.0 as usize];
        for Row { listed: Listed { instruction, .. }, .. } in &self.rows {
            let Effects { reads, writes, .. } = Effects::of(instruction);
            for register in reads.iter().chain(writes.iter()).filter(|&register| register < RIP && register != RSP) {
                let width = &mut widths[register.index()];
                *width = register_width(instruction, register).max(4).max(*width);
            }
        }
        let used = (0..RIP.0).map(Register).zip(widths).filter(|&(_, bytes)| bytes > 0);
        used.map(|(register, bytes)| (register, bytes.into())).collect()
    }
}

impl Observer for RegisterTable {
    fn event(&mut self, event: &Event<'_>) {
        let is_admitted = self.excerpt.admits(event);
        let (Kind::Instruction { pc }, Some(machine), Some(routine)) = (event.kind, event.machine, event.routine())
        else {
            return;
        };
        if !self.excerpt.has_begun() || *self.thread.get_or_insert(event.thread) != event.thread {
            return;
        }
        if !is_admitted || self.rows.len() == self.room {
            self.next.get_or_insert(event.seq);
        } else if let Some((listing, index)) = self.listings.at(event.modules, pc) {
            self.rows.push(Row {
                seq: event.seq,
                function: routine.name.clone(),
                listed: listing[index].clone(),
                registers: machine.registers,
                top: machine.word(machine.registers.rsp()),
                modules: event.modules.clone(),
            });
        }
    }

    fn needs(&self) -> Option<Detail> {
        self.next.is_none().then_some(Detail::Instructions)
    }
}
