//! Short names for activations and events, such as `fib(3)` and `return fib(1) = 1`.

use super::shadow::Shadow;
use crate::{
    binary::Modules,
    run::{Activation, Argument, Event, Kind, Origin, Routine, Status, Stream, signal_name},
    unwind::Frame,
    value::{Style, Value},
};

/// A longer value is cut in a label; JSON and `frames` have it whole.
const MAX_CHARACTERS: usize = 32;

/// A value for a label: short, and `?` if there is none.
pub fn brief(value: &Value) -> String {
    let mut text = String::with_capacity(MAX_CHARACTERS);
    push_brief(&mut text, value);
    text
}

fn push_brief(label: &mut String, value: &Value) {
    let start = label.len();
    value.write(label, Style::default());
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

/// Such as `fib(3)`. `main` goes without its arguments, which say little and stand in every stack.
pub fn call(routine: &Routine, arguments: &[Argument<'_>]) -> String {
    if arguments.is_empty() || routine.name == "main" {
        return routine.name.clone();
    }
    with_arguments(routine, arguments)
}

/// Like [`call`], but with the brackets whatever the function.
pub fn with_arguments(routine: &Routine, arguments: &[Argument<'_>]) -> String {
    let mut label = String::with_capacity(routine.name.len() + 2 + 16 * arguments.len());
    label.extend([&routine.name, "("]);
    for (index, Argument { name, value }) in arguments.iter().enumerate() {
        label.push_str(if index == 0 { "" } else { ", " });
        if *name == "..." { label.push_str(name) } else { push_brief(&mut label, value) }
    }
    label + ")"
}

/// Whether `text`, such as `(1, "a")`, gives these `arguments`: each in full or as a label has it. The spaces after
/// commas may be left out.
pub fn spells(text: &str, arguments: &[Argument<'_>]) -> bool {
    let mut rest = text.strip_prefix('(');
    for (index, Argument { name, value }) in arguments.iter().enumerate() {
        let end = if index + 1 == arguments.len() { ')' } else { ',' };
        let spellings = match *name {
            "..." => vec!["...".to_owned()],
            _ => vec![value.to_string(), brief(value), value.spelled(Style { tight: true, ..Style::default() })],
        };
        rest =
            rest.and_then(|rest| spellings.iter().find_map(|it| rest.trim_start().strip_prefix(it)?.strip_prefix(end)));
    }
    rest == Some(if arguments.is_empty() { ")" } else { "" })
}

/// A call's label, or `name(…)` if that is longer than `most` characters.
pub fn short(label: &str, most: usize) -> String {
    match label.split_once('(').filter(|_| is_longer(label, most)) {
        Some((name, _)) if !name.is_empty() => [name, "(…)"].concat(),
        _ => label.to_owned(),
    }
}

/// The label of one of the event's live activations.
pub fn activation(event: &Event<'_>, activation: &Activation) -> String {
    call(&event.program[activation.routine], &event.arguments_of(activation))
}

/// What runs in a walked frame: its function, or else its file, or else its address.
pub fn frame(modules: &Modules, frame: &Frame) -> String {
    let module = || modules.at(frame.inside()).map(|module| module.name());
    modules.name_at(frame.inside()).or_else(module).unwrap_or_else(|| format!("{:#x}", frame.registers.pc()))
}

/// How an activation began, if not by a plain call.
pub fn origin(activation: &Activation) -> Option<String> {
    match activation.origin {
        _ if activation.inherited => Some("inherited".to_owned()),
        Origin::Call => None,
        Origin::TailCall => Some("tail call".to_owned()),
        Origin::Signal(number) => Some(format!("handles {}", signal_name(number.into()))),
    }
}

/// Such as `exit 0` or `killed by SIGSEGV`.
pub fn status(status: Status) -> String {
    match status {
        Status::Code(code) => format!("exit {code}"),
        Status::Signal(signal) => format!("killed by {}", signal_name(signal)),
        Status::Stopped => "stopped by stacklens".to_owned(),
    }
}

/// The name of a stream.
pub fn stream(stream: Stream) -> &'static str {
    match stream {
        Stream::Stdout => "stdout",
        Stream::Stderr => "stderr",
    }
}

/// The top activation's label, or nothing if there is none.
pub fn top(event: &Event<'_>) -> String {
    event.stack.top().map(|top| activation(event, top)).unwrap_or_default()
}

/// What an event is, in a few words.
pub fn event(event: &Event<'_>) -> String {
    describe(event, &if event.kind.is_step() { String::new() } else { top(event) })
}

/// What an event is, given the label of its `top` activation.
pub fn describe(event: &Event<'_>, top: &str) -> String {
    let place = |pc| event.modules.line_at(pc).map_or_else(|| format!("{pc:#x}"), |line| line.to_string());
    match event.kind {
        Kind::Call | Kind::Built { .. } => match event.stack.top().and_then(origin) {
            Some(origin) => format!("call {top} [{origin}]"),
            None => ["call ", top].concat(),
        },
        Kind::Return(_) => {
            match event.result().filter(|_| event.routine().is_some_and(|routine| routine.signature().is_some())) {
                Some(result) => ["return ", top, " = ", &brief(&result)].concat(),
                None => ["return ", top].concat(),
            }
        }
        Kind::Unwind(cause) => format!("unwind {top} [{}]", cause.name()),
        Kind::Line { pc, .. } => format!("line {}", place(pc)),
        Kind::Instruction { pc } => format!("instruction {pc:#x}"),
        Kind::Output { stream: to, .. } => stream(to).to_owned(),
        Kind::Signal(signal) => format!("signal {}", signal_name(signal.number)),
        Kind::Fork { parent } => format!("fork from process {parent}"),
        Kind::Exec { path } => format!("exec {path}"),
        Kind::Exit(end) => status(end),
        Kind::ThreadEnd(cause) => format!("end of thread {} [{}]", event.thread, cause.name()),
        Kind::Grown { .. }
        | Kind::Hijack { .. }
        | Kind::Overwrite { .. }
        | Kind::LogEnds(_)
        | Kind::AwaitsInput
        | Kind::ThreadStart
        | Kind::Written { .. } => String::new(),
    }
}

/// The labels of the live activations, each made once, at its call if that was seen.
#[derive(Default)]
pub struct Labels(Shadow<Option<String>>);

impl Labels {
    /// The label of the event's activation at `index`, counted from the root.
    pub fn at(&mut self, event: &Event<'_>, index: usize) -> &str {
        self.0.of(event)[index].get_or_insert_with(|| activation(event, &event.stack.frames().at(index)))
    }

    /// What the event is, in a few words.
    pub fn event(&mut self, of: &Event<'_>) -> String {
        describe(of, of.stack.depth().checked_sub(1).map_or("", |top| self.at(of, top)))
    }
}
