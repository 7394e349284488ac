//! The lines and instructions of `trace --format jsonl`. Each has the state from just before it runs.

use super::{Valued, line::Line};
use crate::{
    analysis::{
        layout::Reading,
        steps::{Change, Changes, Listed, SourceLine},
    },
    binary::{RuntimeAddr, register::RBP},
    run::Event,
};
use serde::Serialize;
use std::io::{self, Write};

#[derive(Serialize)]
struct Changed<'a> {
    name: &'a str,
    #[serde(flatten)]
    value: Valued<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    alias: Option<&'a str>,
}

impl<'a> From<&'a Change> for Changed<'a> {
    fn from(change: &'a Change) -> Self {
        Self { name: &change.name, value: Valued(Some(&change.after)), alias: change.alias.as_deref() }
    }
}

/// A step that is to be written.
pub struct Writer<'a> {
    /// Its event.
    pub event: &'a Event<'a>,
    /// Its address.
    pub pc: RuntimeAddr,
    /// It is the last that `--steps` allows.
    pub fills_window: bool,
}

impl Writer<'_> {
    fn start(&self, kind: &'static str, source: Option<&SourceLine>) -> Line {
        let mut line = Line::new(self.event, kind);
        line.field("id", self.event.stack.top().map(|top| top.id))
            .field("function", self.event.routine().map(|routine| routine.name.as_str()))
            .address("pc", self.pc.0)
            .field("file", source.map(|source| source.line.file_name()))
            .field("line", source.map(|source| source.line.number));
        line
    }

    fn finish(&self, line: &mut Line, out: &mut impl Write) -> io::Result<()> {
        line.optional("fills_window", self.fills_window.then_some(true)).finish(out)
    }

    /// Writes it as a line, with the function's locals and what has changed since the last line.
    pub fn line(
        &self,
        out: &mut impl Write,
        source: &SourceLine,
        locals: &[Reading],
        changes: &Changes,
    ) -> io::Result<()> {
        let (mut line, text) = (self.start("line", Some(source)), source.text());
        line.field("source", text.ok())
            .optional("unavailable", text.err().map(|why| why.to_string()))
            .named("locals", locals.iter().map(|local| (&*local.name, &local.value)))
            .field("changed", changes.stored.iter().map(Changed::from).collect::<Vec<_>>())
            .optional("freed", (!changes.freed.is_empty()).then_some(&changes.freed));
        self.finish(&mut line, out)
    }

    /// Writes it as an instruction.
    pub fn instruction(&self, out: &mut impl Write, source: Option<&SourceLine>, listed: &Listed) -> io::Result<()> {
        let (mut line, machine) = (self.start("instruction", source), self.event.machine);
        line.field("text", &listed.text)
            .field("phase", listed.phase.words())
            .field("part", listed.part.name())
            .address("rsp", machine.map(|machine| machine.registers.rsp()))
            .address("rbp", machine.and_then(|machine| machine.registers.get(RBP)));
        if let Some(transfer) = machine.and_then(|machine| listed.transfer(machine)) {
            line.address(if transfer.push { "pushes" } else { "pops" }, transfer.word);
        }
        if let Some(word) = machine.and_then(|machine| listed.stored_word(machine, self.event.bounds)) {
            line.address("stores", word);
        }
        self.finish(&mut line, out)
    }
}
