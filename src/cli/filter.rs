//! Filters the events on their way to a command's observer.

use super::progress;
use crate::{
    binary::{Modules, RuntimeAddr},
    run::{Access, CountedCall, Detail, Event, Kind, Observer, RoutineId},
    view::text::printable,
};
use std::{
    io::{self, IsTerminal, Write},
    ops::Range,
};

/// Applies `--thread`, and shows the output and the prompts that a listing would hide.
pub struct Filter<'a, O> {
    observer: &'a mut O,
    thread: Option<u32>,
    lists_output: bool,
    /// The output since the program last read from a terminal, if its input is one.
    unseen: Option<String>,
}

impl<'a, O> Filter<'a, O> {
    /// `lists_output` is set if the program's output reaches the user only through the observer, and `prompts` if
    /// the program also runs now.
    pub fn new(observer: &'a mut O, thread: Option<u32>, lists_output: bool, prompts: bool) -> Self {
        let prompts = prompts && io::stdin().is_terminal();
        Self { observer, thread, lists_output, unseen: prompts.then(String::new) }
    }
}

impl<O: Observer> Observer for Filter<'_, O> {
    #[inline(always)]
    fn event(&mut self, event: &Event<'_>) {
        progress::count(event.seq);
        if self.thread.is_none_or(|thread| thread == event.thread) {
            self.observer.event(event);
        } else if let (Kind::Output { text, .. }, true) = (event.kind, self.lists_output) {
            show_aside(text);
        }
        if let (Kind::Output { .. } | Kind::AwaitsInput, Some(unseen)) = (event.kind, &mut self.unseen) {
            prompt(unseen, event.kind);
        }
    }

    fn needs(&self) -> Option<Detail> {
        self.observer.needs()
    }

    fn wants_stores(&self) -> bool {
        self.observer.wants_stores()
    }

    fn counts_calls(&self) -> bool {
        self.thread.is_none() && self.observer.counts_calls()
    }

    #[inline(always)]
    fn count_call(&mut self, call: CountedCall) -> bool {
        self.observer.count_call(call)
    }

    #[inline(always)]
    fn count_return(&mut self, routine: RoutineId) {
        self.observer.count_return(routine);
    }

    fn checks_accesses(&self) -> bool {
        self.observer.checks_accesses()
    }

    fn accessed(&mut self, event: &Event<'_>, access: &Access) -> Range<u64> {
        if self.thread.is_none_or(|thread| thread == event.thread) {
            self.observer.accessed(event, access)
        } else {
            0..u64::MAX
        }
    }

    fn watches(&mut self, modules: &Modules, pc: RuntimeAddr) -> bool {
        self.observer.watches(modules, pc)
    }

    fn watched(&mut self, event: &Event<'_>) {
        if self.thread.is_none_or(|thread| thread == event.thread) {
            self.observer.watched(event);
        }
    }
}

/// Shows some of the program's output on standard error.
pub fn show_aside(text: &str) {
    let lines: Vec<_> = text.split('\n').map(printable).collect();
    progress::hide();
    io::stderr().write_all(lines.join("\n").as_bytes()).ok();
}

fn prompt(unseen: &mut String, kind: Kind<'_>) {
    /// About a screenful, which holds any menu.
    const MAX_BYTES: usize = 2000;
    if let Kind::Output { text, .. } = kind {
        unseen.push_str(text);
        unseen.drain(..unseen.ceil_char_boundary(unseen.len().saturating_sub(MAX_BYTES)));
    } else {
        show_aside(unseen);
        unseen.clear();
    }
}
