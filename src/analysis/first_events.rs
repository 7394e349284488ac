//! The first events of a run, each with the control stack as it is walked from memory, and the run's last words.

use super::{
    label::Call,
    per_activation::PerActivation,
    summary::{Action, Summary},
    walk::{Evidence, Walk},
};
use crate::run::{ControlStack, Event, Kind, Observer, Stream};
use std::collections::VecDeque;

/// How many lines of output, signals and endings are kept from after the first ones.
const LAST_ROWS: usize = 10;
/// A longer line of output is cut to about this.
const MAX_CHARACTERS: usize = 1000;

/// An event, or one line of an event's output.
#[derive(Clone, Debug)]
pub struct Row {
    pub seq: u64,
    /// A line that several writes make up stands for them all.
    pub last_seq: u64,
    pub process: u32,
    pub thread: u32,
    pub event: Summary,
    /// The line, if the event is output.
    pub output: String,
    /// At a call or a return.
    pub frame: Option<Framed>,
}

/// The frame that a call pushes or a return pops.
#[derive(Clone, Debug)]
pub struct Framed {
    id: u64,
    /// Where its return address is.
    pub rsp: u64,
    /// Its own frame pointer, if it keeps one.
    pub rbp: Option<u64>,
    /// Such as `fib+36`.
    pub returns_to: String,
    /// The control stack after the event, oldest first: each call, and whether memory alone led there.
    pub stack: Vec<(Call, bool)>,
}

/// Keeps the rows as the run goes.
pub struct FirstEvents {
    /// The first rows.
    pub first: Vec<Row>,
    /// The last of the later rows that are not calls, returns or unwinds.
    pub last: VecDeque<Row>,
    /// How many lines of output are in neither.
    pub lost_lines: u64,
    /// The newest row is a line of output that has not ended.
    is_mid_line: bool,
    room: usize,
    /// Each is read once, at its call if that was seen, when its strings are still as they were passed.
    calls: PerActivation<Option<Call>>,
}

impl FirstEvents {
    /// It has room for so many first rows.
    pub fn new(room: usize) -> Self {
        Self {
            first: Vec::new(),
            last: VecDeque::new(),
            lost_lines: 0,
            is_mid_line: false,
            room,
            calls: PerActivation::default(),
        }
    }

    fn is_full(&self) -> bool {
        self.first.len() >= self.room
    }

    fn add(&mut self, event: &Event<'_>, summary: Summary, output: String, frame: Option<Framed>) {
        let row = Row {
            seq: event.seq,
            last_seq: event.seq,
            process: event.process,
            thread: event.thread,
            event: summary,
            output,
            frame,
        };
        if !self.is_full() {
            return self.first.push(row);
        }
        self.last.push_back(row);
        let lost = (self.last.len() > LAST_ROWS).then(|| self.last.pop_front()).flatten();
        self.lost_lines += u64::from(lost.is_some_and(|row| matches!(row.event.action, Action::Output(_))));
    }

    fn output(&mut self, event: &Event<'_>, stream: Stream, text: &str) {
        let mut lines = text.lines();
        let continues = |row: &&mut Row| {
            let is_same_stream = matches!(row.event.action, Action::Output(to) if to == stream);
            is_same_stream && row.thread == event.thread && row.last_seq + 1 == event.seq
        };
        if let Some(row) = self.last.back_mut().or(self.first.last_mut()).filter(continues).filter(|_| self.is_mid_line)
        {
            let room = MAX_CHARACTERS.saturating_sub(row.output.len());
            row.output.extend(lines.next().unwrap_or_default().chars().take(room));
            row.last_seq = event.seq;
        }
        let summary = Summary { action: Action::Output(stream), call: Call::default() };
        lines.for_each(|line| self.add(event, summary.clone(), line.chars().take(MAX_CHARACTERS).collect(), None));
        self.is_mid_line = !text.ends_with('\n');
    }

    /// The call of the event's activation at `index`, counted from the root.
    fn call(&mut self, event: &Event<'_>, index: usize) -> Call {
        let read = || Call::of(event, &event.stack.frames().at(index));
        // A late event can have millions of activations, and needs only its top one.
        if self.is_full() { read() } else { self.calls.of(event)[index].get_or_insert_with(read).clone() }
    }

    fn framed(&mut self, event: &Event<'_>) -> Option<Framed> {
        let top = event.stack.top()?;
        let after = event.stack.depth() - usize::from(!matches!(event.kind, Kind::Call));
        let mut walked = vec![false; event.stack.depth()];
        for matched in event.machine.into_iter().flat_map(|machine| Walk::new(machine, machine.registers, event.stack))
        {
            walked[matched.activations].fill(matched.evidence == Evidence::Walked);
        }
        let call = self.first.iter().rev().filter_map(|row| row.frame.as_ref()).find(|frame| frame.id == top.id);
        Some(Framed {
            id: top.id,
            rsp: top.rsp,
            rbp: call.and_then(|call| call.rbp),
            returns_to: event.modules.describe_return(top.return_address).unwrap_or_default(),
            stack: (0..after).map(|index| (self.call(event, index), walked[index])).collect(),
        })
    }

    /// The row of the top activation's call.
    fn building(&self, stack: &ControlStack) -> Option<usize> {
        let id = stack.top()?.id;
        let is_its_call = |row: &Row| {
            matches!(row.event.action, Action::Call { .. }) && row.frame.as_ref().is_some_and(|frame| frame.id == id)
        };
        self.first.iter().rposition(is_its_call)
    }

    fn list(&mut self, event: &Event<'_>) {
        let frame = match event.kind {
            Kind::Output { stream, text } => return self.output(event, stream, text),
            Kind::Built { .. } => {
                let rbp = event.machine.and_then(|machine| machine.walk().next()?.frame_pointer());
                if let Some(frame) = self.building(event.stack).and_then(|index| self.first[index].frame.as_mut()) {
                    frame.rbp = rbp;
                }
                return;
            }
            Kind::Call | Kind::Return(_) => self.framed(event),
            kind if kind.is_numbered() => None,
            _ => return,
        };
        let call = event.stack.depth().checked_sub(1).map(|top| self.call(event, top)).unwrap_or_default();
        self.add(event, Summary { action: Action::of(event), call }, String::new(), frame);
    }

    /// The last row is a call whose own rbp is still to be read.
    fn awaits_frame(&self, stack: &ControlStack) -> bool {
        let frame = self
            .first
            .last()
            .filter(|row| matches!(row.event.action, Action::Call { .. }))
            .and_then(|row| row.frame.as_ref());
        frame.zip(stack.top()).is_some_and(|(frame, top)| frame.id == top.id && frame.rbp.is_none())
    }
}

impl Observer for FirstEvents {
    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        match event.kind {
            Kind::Call | Kind::Return(_) | Kind::Unwind(_) if self.is_full() => {}
            Kind::Built { .. } if self.is_full() && !self.awaits_frame(event.stack) => {}
            Kind::Line { .. } | Kind::Instruction { .. } => {}
            _ => self.list(event),
        }
    }
}
