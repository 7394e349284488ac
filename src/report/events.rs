//! The event table of `trace` and `show`: its title, its headings, and what its rows say.

use super::{
    columns::{Measured, printable},
    exceptions,
    wording::{BLANK, SHORT_BLANK, Wording},
    words::{counted, grouped},
};
use crate::{
    analysis::{finder::Miss, moment::NeverCame, summary::Action},
    run::{About, Origin, Status, Stream, signal_name},
};

/// The headings of the columns, but for that of the register.
pub const NUMBER: &str = "#";
pub const EVENT: &str = "event";
pub const RETURNS_TO: &str = "returns to";
pub const STACK: &str = "control stack";
/// It follows [`STACK`] where there is room.
pub const STACK_ORDER: &str = " (bottom → top)";
/// It follows the label of an activation that the walk of memory did not reach, and starts the footnote on that.
pub const UNWALKED: &str = "*";

/// Such as `fib.c · gcc 12.2 -O0`.
pub fn title(about: &About) -> String {
    printable(&[Some(&about.name), about.build.as_ref()].into_iter().flatten().cloned().collect::<Vec<_>>().join(" · "))
        .into_owned()
}

/// What happened, in a few words, given the `label` of the activation that it happened to.
pub fn describe(action: &Action, label: &str, wording: Wording<'_>) -> String {
    let brief = |result| if wording.blank { SHORT_BLANK.to_owned() } else { wording.brief(result) };
    match action {
        Action::Call { origin: how, inherited } => match origin(*how, *inherited) {
            Some(origin) => format!("call {label} [{origin}]"),
            None => ["call ", label].concat(),
        },
        Action::Return(Some(result)) => ["return ", label, " = ", &brief(result)].concat(),
        Action::ReturnIn(register, result) => format!("return {label}, {register}={}", brief(result)),
        Action::Return(None) => ["return ", label].concat(),
        Action::Unwind(cause) => format!("unwind {label} [{}]", cause.name()),
        Action::Exception(thrown) => exceptions::event(thrown, label, wording),
        Action::Hijack => format!("the ret of {label}"),
        Action::Line(_, Some(line)) => format!("line {line}"),
        Action::Line(pc, None) => format!("line {pc:#x}"),
        Action::Instruction(pc) => format!("instruction {pc:#x}"),
        Action::Output(to) => stream(*to).to_owned(),
        Action::Input => "the read of standard input".to_owned(),
        Action::Signal(number) => format!("signal {}", signal_name(*number)),
        Action::Fork { parent } => format!("fork from process {parent}"),
        Action::Exec(path) => format!("exec {path}"),
        Action::Exit(Status::Code(_)) if wording.blank => format!("exit {SHORT_BLANK}"),
        Action::Exit(end) => status(*end),
        Action::ThreadEnd(thread, cause) => format!("end of thread {thread} [{}]", cause.name()),
        Action::Stopped => "stopped".to_owned(),
        Action::Other => String::new(),
    }
}

/// What a worksheet has for a call of `function`, such as `fib(_____)`.
pub fn blank_label(function: &str, has_arguments: bool) -> String {
    if has_arguments { format!("{function}({SHORT_BLANK})") } else { function.to_owned() }
}

/// What a worksheet has for a control stack, in about `width` columns.
pub fn blank_stack(width: usize) -> String {
    "_".repeat(width.clamp(BLANK.len(), 40))
}

/// How an activation began, if not by a plain call.
pub fn origin(origin: Origin, inherited: bool) -> Option<String> {
    match origin {
        _ if inherited => Some("inherited".to_owned()),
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

/// What stands before each line of the program's output.
pub fn output_lead(to: Stream) -> String {
    format!("{} │ ", stream(to))
}

/// Whose a row is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Owner {
    pub process: u32,
    pub thread: u32,
    pub stack: u32,
}

impl Owner {
    /// That of a run's first row.
    pub const FIRST: Self = Self { process: 1, thread: 1, stack: 1 };

    /// Becomes `next`, and says what has changed, such as `process 2, thread 3`.
    #[inline]
    pub fn switch_to(&mut self, next: Self) -> Option<String> {
        let last = std::mem::replace(self, next);
        if last == next {
            return None;
        }
        // Another thread has another stack, which goes without saying.
        let changes = [
            ("process", next.process, next.process != last.process),
            ("thread", next.thread, next.thread != last.thread),
            ("stack", next.stack, next.stack != last.stack && next.thread == last.thread),
        ];
        let changed = changes.into_iter().filter(|(.., has_changed)| *has_changed);
        Some(changed.map(|(what, number, _)| format!("{what} {number}")).collect::<Vec<_>>().join(", "))
    }
}

/// Stands for so many events that are not listed.
pub fn skipped(events: u64) -> String {
    format!("… {}", counted(events, "event"))
}

/// The footnote on so many lines of output that are not listed.
pub fn lost_output(lines: u64) -> String {
    format!("{} of output not shown; `trace` or --streams inherit has all", counted(lines, "line"))
}

/// The footnote on [`UNWALKED`].
pub fn unwalked() -> String {
    format!("{UNWALKED} known from its call; the stack in memory no longer leads to it")
}

/// The error for a moment that has no scene.
pub fn explain_miss(miss: Miss) -> NeverCame {
    match miss {
        Miss::NeverCame(never) => never,
        Miss::NoMachine { moment, event, log_has_ended } => {
            let why = if log_has_ended { "after the write log has ended" } else { "at which no stack can be read" };
            NeverCame { moment, instead: format!("it is \"{}\", {why}", Wording::FULL.event(&event)) }
        }
    }
}

/// A stack of `depth` activations in about `width` columns: the oldest, a count of those left out, the newest.
pub fn folded_stack(depth: usize, width: usize, mut label: impl FnMut(usize) -> String) -> String {
    let mut line = String::new();
    push_stack(&mut line, depth, width, |index| Measured::new(label(index)));
    line
}

/// Adds what [`folded_stack`] gives to `line`, and says how many columns that took.
pub fn push_stack<'a>(
    line: &mut String,
    depth: usize,
    width: usize,
    mut label: impl FnMut(usize) -> Measured<'a>,
) -> usize {
    /// About what `… 1,234 more …` takes.
    const GAP: usize = 12;
    let Some(oldest) = (depth > 0).then(|| label(0)) else { return 0 };
    let (mut newest, mut used) = (Vec::with_capacity(8), oldest.width);
    for index in (1..depth).rev() {
        let next = label(index);
        if used + next.width + 2 > width && !newest.is_empty() && index > 1 {
            break;
        }
        used += next.width + 2;
        newest.push(next);
    }
    line.push_str(&oldest.text);
    if newest.len() + 1 < depth {
        while newest.len() > 1 && used + GAP > width {
            used -= newest.pop().map_or(0, |label| label.width + 2);
        }
        let count = grouped((depth - 1 - newest.len()) as u64);
        line.extend([", … ", &count, " more"]);
        used += count.len() + ", _ ".len() + " more".len();
    }
    newest.iter().rev().for_each(|label| line.extend([", ", &label.text]));
    used
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deep_stack_keeps_its_root_and_its_top() {
        let label = |index| format!("f({index})");
        assert_eq!(folded_stack(3, 40, label), "f(0), f(1), f(2)");
        assert_eq!(folded_stack(2000, 36, label), "f(0), … 1,997 more, f(1998), f(1999)");
    }

    #[test]
    fn a_switch_names_only_what_is_news() {
        let mut owner = Owner::FIRST;
        assert_eq!(owner.switch_to(Owner::FIRST), None);
        assert_eq!(owner.switch_to(Owner { stack: 2, ..Owner::FIRST }).unwrap(), "stack 2");
        assert_eq!(owner.switch_to(Owner { process: 2, thread: 3, stack: 4 }).unwrap(), "process 2, thread 3");
    }
}
