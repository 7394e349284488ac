//! Values, calls, events and the meanings of slots, in words.
//!
//! Views differ only in how they shorten an address. Everything else about a slot or an event reads alike in all.

use super::{columns::printable, events, objects::deed_at, unnamed};
use crate::{
    analysis::{
        label::{self, Call},
        layout::{Content, Local, Pointee, Purpose, Remarks, Slot, Startup, State},
        summary::Summary,
    },
    binary::register::{CALLEE_SAVED, RBP},
    value::{self, Style, Value, Why},
};

/// What a worksheet has in place of an answer.
pub const BLANK: &str = "____________";
/// The same inside a label, or in a narrow column.
pub const SHORT_BLANK: &str = "_____";
/// The most characters of a call's label inside a meaning.
const MAX_INNER_LABEL: usize = 24;

/// How one report spells things.
#[derive(Clone, Copy)]
pub struct Wording<'a> {
    /// Gives the short spelling of an address, if it has one.
    pub shorten: &'a dyn Fn(u64) -> Option<String>,
    /// It is a worksheet, and stops short of anything that gives a value away.
    pub blank: bool,
}

impl<'a> Wording<'a> {
    /// With every address in full, as JSON has them.
    pub const FULL: Wording<'static> = Wording { shorten: &|_| None, blank: false };

    /// With addresses as `shorten` has them.
    pub fn new(shorten: &'a dyn Fn(u64) -> Option<String>) -> Self {
        Self { shorten, blank: false }
    }

    fn style(self) -> Style<'a> {
        Style { address: Some(self.shorten), targets: true, ..Style::default() }
    }

    /// An address, or a word of memory that has no type.
    pub fn word(self, word: u64) -> String {
        (self.shorten)(word).unwrap_or_else(|| format!("{word:#x}"))
    }

    /// A value whose pointers say where they lead.
    pub fn value(self, value: &Value) -> String {
        value.spelled(self.style())
    }

    /// The same for a label or a sentence, cut if it is long.
    pub fn brief(self, value: &Value) -> String {
        label::cut(self.value(value))
    }

    /// What a slot or a variable holds. If that is `?`, its meaning says why.
    pub fn content(self, content: &Content) -> String {
        match content {
            Content::Unknown(_) => "?".to_owned(),
            Content::Masked => "·".to_owned(),
            _ if self.blank => BLANK.to_owned(),
            Content::Value(Value::Pointer { address: address @ 1.., .. }) => self.word(*address),
            Content::Value(value) => {
                printable(&value.spelled(Style { counts_repeats: true, ..self.style() })).into_owned()
            }
            Content::Word(word) => self.word(*word),
        }
    }

    /// Such as `fib(3)`. A worksheet asks for the arguments.
    pub fn label(self, call: &Call) -> String {
        if self.blank { events::blank_label(&call.function, call.has_arguments()) } else { call.spelled(self.style()) }
    }

    /// The label, or `fib(…)` if it has more than `max` characters in the wording `measure`.
    pub fn label_within(self, call: &Call, max: usize, measure: Wording<'_>) -> String {
        let is_long = call.has_arguments() && measure.label(call).chars().count() > max;
        if is_long { format!("{}(…)", call.function) } else { self.label(call) }
    }

    /// Such as `return fib(1) = 1`. A worksheet asks for the result.
    pub fn event(self, Summary { action, call }: &Summary) -> String {
        events::describe(action, &self.label(call), self)
    }

    /// Such as `main.a[2]` or `dead frame of stash`.
    pub fn pointee(self, pointee: &Pointee) -> String {
        // Measured in full, so that the same labels lose their arguments in every view.
        let label = |call| self.label_within(call, MAX_INNER_LABEL, Wording::FULL);
        match pointee {
            _ if self.blank => BLANK.to_owned(),
            Pointee::Code { place, line: Some(line) } => format!("{place}, line {line}"),
            Pointee::Code { place: name, line: None } | Pointee::Symbol(name) => name.clone(),
            Pointee::Module(file) => format!("data of {file}"),
            Pointee::Environment(name) => format!("environment variable {}", name.escape_debug()),
            Pointee::Frame(call) => label(call),
            Pointee::InFrame(call) => format!("frame of {}", label(call)),
            Pointee::Variable { owner, path } => format!("{}.{path}", label(owner)),
            Pointee::Block { path, .. } => path.clone(),
            Pointee::InThread(thread, inner) => format!("{} in thread {thread}", self.pointee(inner)),
            Pointee::Outside { of, is_just_past: true, .. } => format!("{}, one past the end", self.pointee(of)),
            Pointee::Outside { of, .. } => format!("{}, out of bounds", self.pointee(of)),
            Pointee::Freed { block, at, now } => {
                let now = now.as_ref().map(|newer| format!(", now {newer}"));
                format!("{}, {}{}", self.pointee(block), deed_at("freed", at.as_ref()), now.unwrap_or_default())
            }
            Pointee::DeadFrame { function, now } => {
                let dead = function.as_ref().map_or("a dead frame".to_owned(), |it| format!("dead frame of {it}"));
                now.iter().fold(dead, |dead, now| format!("{dead}, now {}", self.pointee(now)))
            }
        }
    }

    /// Such as `return address → fib+36, line 4`.
    pub fn slot_meaning(self, slot: &Slot) -> String {
        let name = slot.name.as_deref();
        let mut text = match &slot.purpose {
            Purpose::Gap(gap) => return unnamed::gap(gap),
            Purpose::Overrun(_) if self.blank => return "no variable's bytes".to_owned(),
            Purpose::Variable { is_part, .. } => {
                let declaration = slot.declaration.as_deref().unwrap_or_default();
                [if *is_part { "part of " } else { "" }, declaration].concat()
            }
            Purpose::ReturnAddress(_) => "return address".to_owned(),
            Purpose::Saved(_) => saved(slot),
            Purpose::Canary => "canary".to_owned(),
            Purpose::AccessLink(_) => "access link (static chain)".to_owned(),
            Purpose::Startup(part) => self.startup(part, name.unwrap_or_default()),
            _ => unnamed::stored(slot, slot.target.as_ref().map(|target| self.pointee(&target.pointee))),
        };
        if let Some(bytes) = slot.text.clone().filter(|_| !self.blank && !slot.overwritten) {
            text.extend([", as text ", &as_text(bytes)]);
        }
        if let Some(int) = unnamed::as_int(slot).filter(|_| !self.blank && slot.write.is_some()) {
            text.extend([", as an int ", &int.to_string()]);
        }
        if slot.overwritten && !self.blank {
            text.push_str(", overwritten");
            text.extend(slot.text.clone().map(|bytes| format!(" with {}", as_text(bytes))));
        }
        if let Some(original) = slot.original.filter(|_| !self.blank) {
            text.extend(["; was ", &self.word(original)]);
        }
        let (pointee, remarks) = match &slot.purpose {
            Purpose::ReturnAddress(meant) | Purpose::Saved(meant) | Purpose::AccessLink(meant) => {
                (meant.as_ref(), None)
            }
            Purpose::Variable { remarks, .. } => (slot.target.as_ref().map(|target| &target.pointee), Some(remarks)),
            _ => (None, None),
        };
        let why = if let Content::Unknown(why) = slot.content { Some(why) } else { None };
        self.push_details(&mut text, pointee, why, slot.state, remarks.unwrap_or(&Remarks::default()));
        if let Some(callee) = slot.argument_of.as_ref().filter(|_| !self.blank || text.is_empty()) {
            text.extend([if text.is_empty() { "" } else { ", " }, "argument of ", callee]);
        }
        text
    }

    /// Such as `int *p → main.a (arrived in rdi)`.
    pub fn local_meaning(self, local: &Local) -> String {
        let (mut text, pointee) = (local.declaration.clone(), local.target.as_ref().map(|target| &target.pointee));
        self.push_details(&mut text, pointee, local.value.why(), local.state, &local.remarks());
        text
    }

    /// Adds where it points, and then the rest in brackets, with `why` its value is unknown.
    pub(super) fn push_details(
        self,
        text: &mut String,
        pointee: Option<&Pointee>,
        why: Option<Why>,
        state: Option<State>,
        remarks: &Remarks,
    ) {
        if let Some(pointee) = pointee {
            text.extend([" → ", &self.pointee(pointee)]);
        }
        if self.blank {
            return;
        }
        let partly = state.filter(|state| *state == State::Partly).map(State::name);
        let is_hidden = remarks.is_out_of_scope && why != Some(Why::OutOfScope);
        let reads = remarks.reads.as_ref().map(|value| value.spelled(self.style()));
        let new_parts = self.new_parts(&remarks.new_parts);
        let details = [
            ("inlined from ", remarks.inlined_from.as_deref()),
            ("arrived in ", remarks.arrived_in.as_deref()),
            ("", is_hidden.then_some(Why::OutOfScope.words())),
            ("", why.map(Why::words).or(partly)),
            ("reads ", reads.as_deref()),
            ("", new_parts.as_deref()),
        ];
        let length = text.len();
        for (lead, detail) in details.into_iter().filter_map(|(lead, detail)| Some((lead, detail?))) {
            text.extend([if text.len() == length { " (" } else { "; " }, lead, detail]);
        }
        text.extend((text.len() > length).then_some(')'));
    }

    fn startup(self, part: &Startup, name: &str) -> String {
        match part {
            Startup::Argc => name.to_owned(),
            Startup::Argument(_) if self.blank => format!("{name} → {BLANK}"),
            Startup::Argument(bytes) => format!("{name} → {}", value::quoted(bytes)),
            Startup::MoreArguments => "the rest of argv".to_owned(),
            Startup::EndOfArguments => format!("{name}, the end"),
            Startup::Envp => "envp: a pointer to each environment string, then 0".to_owned(),
            Startup::AuxiliaryVector => "auxiliary vector, for the loader".to_owned(),
            Startup::Padding => "random bytes, the platform's name and padding".to_owned(),
            Startup::ArgumentText => "the text of the arguments".to_owned(),
            Startup::EnvironmentText => "the text of the environment, and the program's path".to_owned(),
        }
    }
}

fn as_text(bytes: Box<[u8]>) -> String {
    Value::Text { address: None, bytes, cut: false }.to_string()
}

/// Such as `saved rbx (callee-saved)`. rbp goes without saying, and a signal's frame has every register.
fn saved(slot: &Slot) -> String {
    let name = slot.name.as_deref().unwrap_or("rip");
    let is_callee_saved = CALLEE_SAVED.iter().any(|&register| register != RBP && register.part(8) == name);
    let place = slot.write.as_ref().filter(|write| write.line.is_some()).and_then(unnamed::place);
    let details: Vec<_> = is_callee_saved.then(|| "callee-saved".to_owned()).into_iter().chain(place).collect();
    if details.is_empty() { format!("saved {name}") } else { format!("saved {name} ({})", details.join(", ")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_looks_like_an_address_or_a_call_is_left_alone() {
        let wording = Wording::new(&|_| Some("short".to_owned()));
        assert_eq!(wording.pointee(&Pointee::Symbol("table<0x7fffffffe3c0>".to_owned())), "table<0x7fffffffe3c0>");
        let call = Call::named("geometry::(anonymous namespace)::area");
        assert_eq!(wording.pointee(&Pointee::Frame(call.clone())), *call.function);
        assert_eq!(
            wording.content(&Content::Value(Value::Pointer { address: 0x7fff_ffff_e3c0, target: None })),
            "short"
        );
    }

    #[test]
    fn a_dangling_pointer_names_the_frame_that_took_the_dead_ones_place() {
        let now = Pointee::Variable { owner: Call::named("reuse"), path: "cells[2]".to_owned() };
        let dead = Pointee::DeadFrame { function: Some("stash".to_owned()), now: Some(now.into()) };
        assert_eq!(Wording::FULL.pointee(&dead), "dead frame of stash, now reuse.cells[2]");
        assert_eq!(Wording { blank: true, ..Wording::FULL }.pointee(&dead), BLANK);
    }
}
