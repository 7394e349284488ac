//! `trace`: a row for each event, with the control stack after it. Rows are written as the run goes.

use super::{
    ALARM, CALL, FAINT, Look, NOTE, RETURN, STRONG, clipped, padded, printable, push_spaces,
    steps::{self, Row},
    wrapped,
};
use crate::{
    analysis::{
        label,
        per_activation::PerActivation,
        steps::{Changes, Listed, SourceLine},
        summary::Action,
    },
    report::{
        addresses::ShortAddresses,
        columns::Measured,
        events::{self, Owner, push_stack},
        log_end::LogEnd,
        wording::{BLANK, Wording},
    },
    run::{About, Detail, Event, Kind},
};
use anstyle::Style;
use std::{
    cell::OnceCell,
    io::{self, Write},
};

const SEQ: usize = 4;
const RETURNS_TO: usize = 11;

/// The colour of an event.
pub fn style_of(action: &Action) -> Style {
    match action {
        Action::Call { .. } => CALL,
        Action::Return(_) | Action::ReturnIn(..) => RETURN,
        Action::Output(_) => NOTE,
        Action::Unwind(_) | Action::Exception(_) | Action::Signal(_) => ALARM,
        _ => Style::new(),
    }
}

/// A remark between two rows, such as that the thread changes.
pub fn divider(text: &str) -> String {
    format!("── {text} ──")
}

/// The line of headings, without [`events::STACK_ORDER`]. The first four columns have `widths`, and `gaps` after them.
pub fn headings(register: &str, widths: [usize; 4], gaps: [usize; 4]) -> String {
    let number = format!("{:>1$}", events::NUMBER, widths[0]);
    let cells = [&*number, events::EVENT, register, events::RETURNS_TO].into_iter().zip(widths).zip(gaps);
    cells.map(|((text, width), gap)| padded(text, width) + &" ".repeat(gap)).collect::<String>() + events::STACK
}

/// What the rows say of an activation, each worked out once.
#[derive(Default)]
struct Notes {
    /// It is made at the call, if that is listed.
    label: OnceCell<Measured<'static>>,
    /// Its rsp, and where it returns to.
    columns: OnceCell<Measured<'static>>,
}

/// The table of events.
pub struct Table {
    look: Look,
    title: String,
    notes: PerActivation<Notes>,
    /// The row that is being made.
    line: String,
    /// Known once the first row shows where the stack is.
    addresses: Option<ShortAddresses>,
    /// That of the last row.
    owner: Owner,
    has_instructions: bool,
    /// It is a worksheet.
    blank: bool,
    /// A worksheet has given its first instruction, to start from, and asks for the machine from there on.
    asks_machine: bool,
    /// A step's row waits for what the step changes.
    open: Option<Row>,
}

impl Table {
    /// A table with no rows yet.
    pub fn new(look: Look, about: &About, blank: bool) -> Self {
        Self {
            look,
            title: super::title(about),
            notes: PerActivation::default(),
            line: String::new(),
            addresses: None,
            owner: Owner::FIRST,
            has_instructions: about.detail == Detail::Instructions,
            blank,
            asks_machine: false,
            open: None,
        }
    }

    fn event_width(&self) -> usize {
        if self.has_instructions { steps::INSTRUCTION } else { self.look.width * 3 / 10 }
    }

    fn heading(&mut self, out: &mut impl Write, event: &Event<'_>) -> io::Result<ShortAddresses> {
        let top = event.bounds.end.saturating_sub(1);
        let first = event.stack.top().map_or(top, |first| first.rsp);
        let addresses = *self.addresses.insert(ShortAddresses::between(top & !0xf_ffff, top).explained_by(first));
        writeln!(out, "{} · {}\n", self.look.paint(STRONG, &self.title), addresses.legend())?;
        let widths = [SEQ, self.event_width(), addresses.width(), RETURNS_TO];
        let heading = headings("rsp", widths, [2, 1, 2, 1]) + events::STACK_ORDER;
        writeln!(out, "{}", self.look.paint(FAINT, heading))?;
        if self.has_instructions {
            self.open.insert(Row::start(out, self.look, "")?).heading(out, addresses)?;
        }
        Ok(addresses)
    }

    /// Ends the last row. Call it when there are no more.
    pub fn end_row(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.open.take().map_or(Ok(()), |_| out.write_all(b"\n"))
    }

    /// Writes a remark between two rows.
    pub fn remark(&mut self, out: &mut impl Write, text: &str) -> io::Result<()> {
        self.end_row(out)?;
        writeln!(out, "{:SEQ$}  {}", "", self.look.paint(FAINT, divider(text)))
    }

    /// Says between two rows that the write log has ended.
    pub fn log_end(&mut self, out: &mut impl Write, log_end: LogEnd) -> io::Result<()> {
        self.end_row(out)?;
        let text = wrapped(&" ".repeat(SEQ + 2), &log_end.sentence(), self.look.width);
        writeln!(out, "{}", self.look.paint(NOTE, text))
    }

    /// Writes all that must come before the row of `event`.
    fn make_way(&mut self, out: &mut impl Write, event: &Event<'_>) -> io::Result<ShortAddresses> {
        let addresses = self.addresses.map_or_else(|| self.heading(out, event), Ok)?;
        let owner = Owner { process: event.process, thread: event.thread, stack: event.stack.number };
        if let Some(switch) = self.owner.switch_to(owner) {
            self.remark(out, &switch)?;
        }
        self.end_row(out).map(|()| addresses)
    }

    /// Writes what the steps before `event` have changed: beside the last of them, if that is the last row.
    pub fn changes(&mut self, out: &mut impl Write, event: &Event<'_>, changes: &Changes) -> io::Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        if self.open.is_none() || self.has_instructions || self.owner.thread != event.thread {
            self.make_way(out, event)?;
            self.open = Some(Row::start(out, self.look, "")?);
        }
        self.open.as_mut().map_or(Ok(()), |row| row.changes(out, changes, self.blank))
    }

    /// Writes the row of a line.
    pub fn line(&mut self, out: &mut impl Write, event: &Event<'_>, source: &SourceLine) -> io::Result<()> {
        self.make_way(out, event)?;
        self.open.insert(Row::start(out, self.look, &event.seq.to_string())?).line(out, source)
    }

    /// Writes the row of an instruction.
    pub fn instruction(&mut self, out: &mut impl Write, event: &Event<'_>, listed: &Listed) -> io::Result<()> {
        let addresses = self.make_way(out, event)?;
        let is_asked = std::mem::replace(&mut self.asks_machine, self.blank);
        self.open
            .insert(Row::start(out, self.look, &event.seq.to_string())?)
            .instruction(out, event, listed, addresses, is_asked)
    }

    /// Writes the row of a numbered event that is no step.
    pub fn row(&mut self, out: &mut impl Write, event: &Event<'_>) -> io::Result<()> {
        let addresses = self.make_way(out, event)?;
        let action = Action::of(event);
        let (look, style, seq, blank) = (self.look, style_of(&action), event.seq, self.blank);
        if let Kind::Output { stream, text } = event.kind {
            return text.lines().enumerate().try_for_each(|(index, line)| {
                let seq = if index == 0 { seq.to_string() } else { String::new() };
                let line = if blank { BLANK } else { line };
                writeln!(out, "{seq:>SEQ$}  {}", look.paint(style, events::output_lead(stream) + &printable(line)))
            });
        }
        let (width, depth) = (self.event_width(), event.stack.depth());
        let notes = &*self.notes.of(event);
        let label = |index: usize| {
            notes[index].label.get_or_init(|| {
                let activation = &event.stack.frames().at(index);
                let (label, function) = (label::activation(event, activation), &event.program[activation.routine].name);
                Measured::new(if blank { events::blank_label(function, label != *function) } else { label })
            })
        };
        let top_label = depth.checked_sub(1).map_or("", |top| &label(top).text);
        let what = Measured::new(events::describe(&action, top_label, Wording { blank, ..Wording::FULL }));
        let is_listed = matches!(event.kind, Kind::Call | Kind::Return(_) | Kind::Unwind(_));
        let Some(top) = event.stack.top().filter(|_| is_listed) else {
            return writeln!(out, "{seq:>SEQ$}  {}", look.paint(style, what.text));
        };
        let line = &mut self.line;
        line.clear();
        steps::push_number(line, itoa::Buffer::new().format(seq));
        line.push(' ');
        look.push(line, style, &what.text, width.saturating_sub(what.width));
        // The event is never cut: a long one gets a line to itself.
        if what.width > width {
            line.push('\n');
            push_spaces(line, SEQ + 2 + width);
        }
        let columns = notes[depth - 1].columns.get_or_init(|| {
            let returns_to =
                clipped(&event.modules.describe_return(top.return_address).unwrap_or_default(), 2 * RETURNS_TO);
            Measured::new(addresses.spell(top.rsp) + "  " + &padded(&returns_to, RETURNS_TO))
        });
        // The instructions around a call ask for these.
        let hidden = self.asks_machine.then(|| " ".repeat(columns.width));
        line.extend([" ", hidden.as_deref().unwrap_or(&columns.text), " "]);
        let after = depth - usize::from(!matches!(event.kind, Kind::Call));
        let fold = |line: &mut String, room: usize| {
            push_stack(line, after, room, |index| label(index).cut(room.max(24) * 2 / 3))
        };
        let (start, room) = (line.len(), look.width.saturating_sub(SEQ + 4 + width + columns.width));
        if blank {
            line.push_str(&events::blank_stack(room));
        } else if fold(line, room) > room {
            line.truncate(line[..start].trim_end().len());
            let (mut stack, room) = (String::new(), look.width - 2 * steps::MARGIN);
            let stack = Measured { width: fold(&mut stack, room), text: stack.into() };
            let stack = stack.cut(room);
            line.push('\n');
            push_spaces(line, look.width - stack.width);
            line.push_str(&stack.text);
        }
        line.truncate(line.trim_end().len());
        line.push('\n');
        out.write_all(line.as_bytes())
    }
}
