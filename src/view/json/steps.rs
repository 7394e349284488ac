//! The lines and instructions of `trace --format jsonl`. Each has the state from just before it runs.

use super::{Address, Named, Valued, events::line};
use crate::{
    analysis::{
        layout::Reading,
        steps::{Change, Listed, SourceLine},
    },
    binary::{RuntimeAddr, register::RBP},
    run::Event,
};
use serde::Serialize;
use std::io::{self, Write};

#[derive(Serialize)]
struct Step<'a, T> {
    id: Option<u64>,
    function: Option<&'a str>,
    pc: Address,
    file: Option<&'a str>,
    line: Option<u32>,
    #[serde(flatten)]
    rest: T,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    fills_window: bool,
}

#[derive(Serialize)]
struct Line<'a> {
    source: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unavailable: Option<String>,
    locals: Vec<Named<'a>>,
    changed: Vec<Named<'a>>,
}

#[derive(Serialize)]
struct Instruction<'a> {
    text: &'a str,
    phase: &'a str,
    rsp: Option<Address>,
    rbp: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pushes: Option<Option<Address>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pops: Option<Option<Address>>,
}

/// A step that is to be written.
#[allow(missing_docs)]
pub struct Writer<'a> {
    pub event: &'a Event<'a>,
    pub pc: RuntimeAddr,
    /// The window has no room for another.
    pub fills_window: bool,
}

impl Writer<'_> {
    fn write(
        &self,
        out: &mut impl Write,
        kind: &'static str,
        source: Option<&SourceLine>,
        rest: impl Serialize,
    ) -> io::Result<()> {
        let (event, place) = (self.event, source.map(|source| &source.line));
        let step = Step {
            id: event.stack.top().map(|top| top.id),
            function: event.routine().map(|routine| routine.name.as_str()),
            pc: Address(self.pc.0),
            file: place.map(|place| place.file_name()),
            line: place.map(|place| place.number),
            rest,
            fills_window: self.fills_window,
        };
        line(out, event, kind, step)
    }

    /// Writes it as a line, with the function's locals and what has changed since the last line.
    pub fn line(
        &self,
        out: &mut impl Write,
        source: &SourceLine,
        locals: &[Reading],
        changes: &[Change],
    ) -> io::Result<()> {
        let rest = Line {
            source: source.text().ok(),
            unavailable: source.text().err().map(|why| why.to_string()),
            locals: locals.iter().map(|local| Named { name: &local.name, value: Valued(Some(&local.value)) }).collect(),
            changed: changes.iter().map(|it| Named { name: &it.name, value: Valued(Some(&it.after)) }).collect(),
        };
        self.write(out, "line", Some(source), rest)
    }

    /// Writes it as an instruction.
    pub fn instruction(&self, out: &mut impl Write, source: Option<&SourceLine>, listed: &Listed) -> io::Result<()> {
        let machine = self.event.machine;
        let transfer = machine.and_then(|machine| listed.transfer(machine));
        let word = |push| transfer.filter(|transfer| transfer.push == push).map(|transfer| transfer.word.map(Address));
        let rest = Instruction {
            text: &listed.text,
            phase: listed.phase.words(),
            rsp: machine.map(|machine| Address(machine.registers.rsp())),
            rbp: machine.and_then(|machine| machine.registers.get(RBP)).map(Address),
            pushes: word(true),
            pops: word(false),
        };
        self.write(out, "instruction", source, rest)
    }
}
