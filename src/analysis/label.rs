//! Calls in C's syntax, such as `fib(3)`.
//!
//! That is the one text below [`report`](crate::report), because it is input too: `--at 'call:fib(3)'`.

use super::objects::{Locator, Pointee, Target};
use crate::{
    binary::Modules,
    run::{Activation, Argument, Event, Routine},
    unwind::Frame,
    value::{Destination, Style, Value},
};
use std::rc::Rc;

/// A longer value is cut in a label; JSON and `frames` have it whole.
const MAX_CHARACTERS: usize = 32;

/// How labels spell values: a pointer says where it leads.
const STYLE: Style<'static> = Style { address: None, targets: true, counts_repeats: false, tight: false };

/// A function with the arguments that it was called with. Cloning it is cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Call {
    /// Its source name.
    pub function: Rc<str>,
    /// None stands for the unnamed arguments of a variadic function.
    arguments: Rc<[Option<Value>]>,
    /// Where each was passed, if the function has no debug info.
    places: Option<Rc<[String]>>,
}

impl Call {
    /// A call of `routine`.
    pub fn new(routine: &Routine, arguments: Vec<Argument<'_>>) -> Self {
        let places = places(routine, &arguments).map(|places| places.map(str::to_owned).collect());
        let shown = arguments.into_iter().filter(|_| shows_arguments(routine));
        let arguments = shown.map(|Argument { name, value }| (name != "...").then_some(value)).collect();
        Self { function: routine.name.as_str().into(), arguments, places }
    }

    /// A function whose arguments are unknown, or beside the point.
    pub fn named(function: &str) -> Self {
        Self { function: function.into(), ..Self::default() }
    }

    /// One of the event's live activations.
    pub fn of(event: &Event<'_>, activation: &Activation) -> Self {
        Locator::of(event).call(activation)
    }

    /// Whether its label has brackets.
    pub fn has_arguments(&self) -> bool {
        !self.arguments.is_empty()
    }

    /// Its label, with the arguments in `style`.
    pub fn spelled(&self, style: Style<'_>) -> String {
        if !self.has_arguments() {
            return self.function.to_string();
        }
        let places = self.places.iter().flat_map(|places| places.iter().map(String::as_str));
        bracketed(&self.function, self.arguments.iter().map(Option::as_ref), places, style)
    }
}

/// The arguments of `main` say little, and would stand in every stack.
fn shows_arguments(routine: &Routine) -> bool {
    routine.name != "main"
}

/// Without debug info nothing tells which argument a value is, so a label names its register: `fib(edi=3)`.
fn places<'a>(routine: &Routine, arguments: &[Argument<'a>]) -> Option<impl Iterator<Item = &'a str>> {
    routine.signature().is_none().then(|| arguments.iter().map(|argument| argument.name))
}

fn bracketed<'a>(
    function: &str,
    arguments: impl Iterator<Item = Option<&'a Value>>,
    mut places: impl Iterator<Item = &'a str>,
    style: Style<'_>,
) -> String {
    let mut label = String::with_capacity(function.len() + MAX_CHARACTERS);
    label.extend([function, "("]);
    for (index, argument) in arguments.enumerate() {
        label.push_str(if index == 0 { "" } else { ", " });
        match argument {
            Some(value) => {
                label.extend(places.next().into_iter().flat_map(|place| [place, "="]));
                push_brief(&mut label, value, style)
            }
            None => label.push_str("..."),
        }
    }
    label + ")"
}

/// A value for a label: short, and `?` if there is none.
pub fn brief(value: &Value) -> String {
    let mut text = String::with_capacity(MAX_CHARACTERS);
    push_brief(&mut text, value, STYLE);
    text
}

fn push_brief(label: &mut String, value: &Value, style: Style<'_>) {
    let start = label.len();
    value.write(label, style);
    cut_from(label, start);
}

/// `text`, as short as a value in a label.
pub fn cut(mut text: String) -> String {
    cut_from(&mut text, 0);
    text
}

fn cut_from(text: &mut String, start: usize) {
    if is_longer(&text[start..], MAX_CHARACTERS) {
        let kept: usize = text[start..].chars().take(MAX_CHARACTERS - 1).map(char::len_utf8).sum();
        text.truncate(start + kept);
        text.push('…');
    }
}

fn is_longer(text: &str, characters: usize) -> bool {
    text.len() > characters && text.chars().nth(characters).is_some()
}

/// The label of a [`Call`], for those who keep nothing else of it.
pub fn call(routine: &Routine, arguments: &[Argument<'_>]) -> String {
    if arguments.is_empty() || !shows_arguments(routine) {
        return routine.name.clone();
    }
    with_arguments(routine, arguments)
}

/// Like [`call`], but with the brackets whatever the function.
pub fn with_arguments(routine: &Routine, arguments: &[Argument<'_>]) -> String {
    let values = arguments.iter().map(|Argument { name, value }| (*name != "...").then_some(value));
    bracketed(&routine.name, values, places(routine, arguments).into_iter().flatten(), STYLE)
}

/// Whether `text`, such as `(1, "a")`, gives these `arguments`: each in full or as a label has it. The spaces after
/// commas may be left out, and so may a register's name and a pointer's arrow.
pub fn spells<'a>(text: &'a str, arguments: &[Argument<'_>]) -> bool {
    let mut rest = text.strip_prefix('(');
    for (index, Argument { name, value }) in arguments.iter().enumerate() {
        let end = if index + 1 == arguments.len() { ')' } else { ',' };
        let spellings = match *name {
            "..." => vec!["...".to_owned()],
            _ => {
                let (whole, tight) = (value.spelled(STYLE), value.spelled(Style { tight: true, ..Style::default() }));
                vec![value.to_string(), brief(value), tight, whole.replace('→', "->"), whole.replace('→', ""), whole]
            }
        };
        let without_place = |rest: &'a str| rest.trim_start().strip_prefix(name)?.strip_prefix('=');
        rest = rest.map(|rest| without_place(rest).unwrap_or(rest));
        rest =
            rest.and_then(|rest| spellings.iter().find_map(|it| rest.trim_start().strip_prefix(it)?.strip_prefix(end)));
    }
    rest == Some(if arguments.is_empty() { ")" } else { "" })
}

/// The label of one of the event's live activations.
pub fn activation(event: &Event<'_>, activation: &Activation) -> String {
    call(&event.program[activation.routine], &Locator::of(event).arguments(activation))
}

/// Where a pointer leads, in the few words that a label has room for.
pub fn destination(target: &Target) -> Option<Destination> {
    let ended = match target.pointee {
        Pointee::DeadFrame { .. } => Some("dead"),
        Pointee::Freed { .. } => Some("freed"),
        _ => None,
    };
    Some(Destination { name: short_name(&target.pointee)?, ended, anchor: target.anchor() })
}

fn short_name(pointee: &Pointee) -> Option<String> {
    // The address of a pointer among a frame's own arguments would tell the reader nothing.
    let frame = |call: &Call| cut(call.spelled(Style { address: Some(&|_| Some("…".to_owned())), ..STYLE }));
    Some(match pointee {
        Pointee::Symbol(name) | Pointee::Block { path: name, .. } => name.clone(),
        Pointee::Variable { owner, path } => format!("{}.{path}", frame(owner)),
        Pointee::Frame(call) | Pointee::InFrame(call) => format!("frame of {}", frame(call)),
        Pointee::InThread(_, inner) | Pointee::Outside { of: inner, .. } | Pointee::Freed { block: inner, .. } => {
            short_name(inner)?
        }
        Pointee::DeadFrame { function: Some(function), .. } => format!("frame of {function}"),
        Pointee::DeadFrame { function: None, .. } => "a frame".to_owned(),
        Pointee::Code { .. } | Pointee::Module(_) | Pointee::Environment(_) => return None,
    })
}

/// What runs in a walked frame: its function, or else its file, or else its address.
pub fn frame(modules: &Modules, frame: &Frame) -> String {
    let module = || modules.at(frame.lookup_address()).map(|module| module.name());
    modules.name_at(frame.lookup_address()).or_else(module).unwrap_or_else(|| format!("{:#x}", frame.registers.pc()))
}
