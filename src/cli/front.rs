//! What stands between a run and every command's observer.

use crate::{
    run::{ControlStack, Demand, Event, Glance, Kind, Observer, RoutineId},
    view::text::printable,
};
use std::io::{self, Write};

/// Applies `--thread`, and shows a prompt that capturing would hide.
pub struct Front<'a, O> {
    observer: &'a mut O,
    thread: Option<u32>,
    /// The output since the program last read from a terminal, if its input is one.
    unseen: Option<String>,
}

impl<'a, O> Front<'a, O> {
    /// `prompts` is set if a person types the program's input.
    pub fn new(observer: &'a mut O, thread: Option<u32>, prompts: bool) -> Self {
        Self { observer, thread, unseen: prompts.then(String::new) }
    }
}

impl<O: Observer> Observer for Front<'_, O> {
    #[inline(always)]
    fn event(&mut self, event: &Event<'_>) {
        if self.thread.is_none_or(|thread| thread == event.thread) {
            self.observer.event(event);
        }
        if let (Kind::Output { .. } | Kind::AwaitsInput, Some(unseen)) = (event.kind, &mut self.unseen) {
            prompt(unseen, event.kind);
        }
    }

    fn demand(&self, stack: &ControlStack) -> Demand {
        self.observer.demand(stack)
    }

    fn glances(&self) -> bool {
        self.thread.is_none() && self.observer.glances()
    }

    #[inline(always)]
    fn glance_at_call(&mut self, call: Glance) -> bool {
        self.observer.glance_at_call(call)
    }

    #[inline(always)]
    fn glance_at_return(&mut self, routine: RoutineId) {
        self.observer.glance_at_return(routine);
    }
}

fn prompt(unseen: &mut String, kind: Kind<'_>) {
    /// About a screenful, which holds any menu.
    const MOST_BYTES: usize = 2000;
    if let Kind::Output { text, .. } = kind {
        unseen.push_str(text);
        unseen.drain(..unseen.ceil_char_boundary(unseen.len().saturating_sub(MOST_BYTES)));
    } else {
        let lines: Vec<_> = unseen.split('\n').map(printable).collect();
        write!(io::stderr(), "{}", lines.join("\n")).ok();
        unseen.clear();
    }
}
