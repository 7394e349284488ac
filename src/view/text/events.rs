//! `trace`: a row for each event, with the control stack after it. Rows are written as the run goes.

use super::{
    ALARM, CALL, FAINT, Look, NOTE, RETURN, STRONG, ShortAddresses, Width, clipped, grouped, padded, printable,
    steps::{self, Row},
};
use crate::{
    analysis::{
        label::{self, Labels},
        steps::{Change, Listed, SourceLine},
    },
    run::{About, Detail, Event, Kind},
};
use anstyle::Style;
use std::io::{self, Write};

const SEQ: usize = 4;
const RETURNS_TO: usize = 11;

/// The colour of an event.
pub fn style_of(kind: &Kind<'_>) -> Style {
    match kind {
        Kind::Call => CALL,
        Kind::Return(_) => RETURN,
        Kind::Output { .. } => NOTE,
        Kind::Unwind(_) | Kind::Signal(_) => ALARM,
        _ => Style::new(),
    }
}

/// A stack of `depth` activations in about `width` columns: the oldest, a count of those left out, the newest.
pub fn folded_stack(depth: usize, width: usize, mut label: impl FnMut(usize) -> String) -> String {
    /// About what `… 1,234 more …` takes.
    const GAP: usize = 12;
    let Some(oldest) = (depth > 0).then(|| label(0)) else { return String::new() };
    let (mut newest, mut used) = (Vec::new(), oldest.width());
    for index in (1..depth).rev() {
        let next = label(index);
        used += next.width() + 2;
        if used > width && !newest.is_empty() && index > 1 {
            break;
        }
        newest.push(next);
    }
    if newest.len() + 1 < depth {
        while newest.len() > 1
            && oldest.width() + GAP + newest.iter().map(|label| label.width() + 2).sum::<usize>() > width
        {
            newest.pop();
        }
        newest.push(format!("… {} more", grouped((depth - 1 - newest.len()) as u64)));
    }
    newest.push(oldest);
    newest.reverse();
    printable(&newest.join(", ")).into_owned()
}

/// The table of events.
pub struct Table {
    look: Look,
    title: String,
    labels: Labels,
    /// Known once the first row shows where the stack is.
    addresses: Option<ShortAddresses>,
    /// The process, thread and stack of the last row.
    last: (u32, u32, u32),
    has_instructions: bool,
    /// A step's row waits for what the step changes.
    open: Option<Row>,
}

impl Table {
    /// A table with no rows yet.
    pub fn new(look: Look, about: &About) -> Self {
        Self {
            look,
            title: super::title(about),
            labels: Labels::default(),
            addresses: None,
            last: (1, 1, 1),
            has_instructions: about.detail == Detail::Instructions,
            open: None,
        }
    }

    fn event_width(&self) -> usize {
        if self.has_instructions { steps::INSTRUCTION } else { self.look.width * 3 / 10 }
    }

    fn heading(&mut self, out: &mut impl Write, event: &Event<'_>) -> io::Result<ShortAddresses> {
        let top = event.bounds.end.saturating_sub(1);
        let addresses = *self.addresses.insert(ShortAddresses::between(top & !0xf_ffff, top));
        writeln!(out, "{} · {}\n", self.look.paint(STRONG, &self.title), addresses.legend())?;
        let (event, rsp) = (padded("event", self.event_width()), padded("rsp", addresses.width()));
        let heading =
            format!("{:>SEQ$}  {event} {rsp}  {:RETURNS_TO$} control stack (bottom → top)", "#", "returns to");
        writeln!(out, "{}", self.look.paint(FAINT, heading))?;
        if self.has_instructions {
            self.open.insert(Row::start(out, self.look, "")?).heading(out, addresses)?;
        }
        Ok(addresses)
    }

    /// Ends the last row. Call it when there are no more.
    pub fn end_row(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.open.take().map_or(Ok(()), |_| writeln!(out))
    }

    /// Writes a remark between two rows.
    pub fn remark(&mut self, out: &mut impl Write, text: &str) -> io::Result<()> {
        self.end_row(out)?;
        writeln!(out, "{:SEQ$}  {}", "", self.look.paint(FAINT, format!("── {text} ──")))
    }

    /// Writes all that must come before the row of `event`.
    fn make_way(&mut self, out: &mut impl Write, event: &Event<'_>) -> io::Result<ShortAddresses> {
        let addresses = self.addresses.map_or_else(|| self.heading(out, event), Ok)?;
        self.divider(out, event)?;
        self.end_row(out).map(|()| addresses)
    }

    /// Writes what the steps before `event` have changed: beside the last of them, if that is the last row.
    pub fn changes(&mut self, out: &mut impl Write, event: &Event<'_>, changes: &[Change]) -> io::Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        if self.open.is_none() || self.has_instructions || self.last.1 != event.thread {
            self.make_way(out, event)?;
            self.open = Some(Row::start(out, self.look, "")?);
        }
        self.open.as_mut().map_or(Ok(()), |row| row.changes(out, changes))
    }

    /// Writes the row of a line.
    pub fn line(&mut self, out: &mut impl Write, event: &Event<'_>, source: &SourceLine) -> io::Result<()> {
        self.make_way(out, event)?;
        self.open.insert(Row::start(out, self.look, &event.seq.to_string())?).line(out, source)
    }

    /// Writes the row of an instruction.
    pub fn instruction(&mut self, out: &mut impl Write, event: &Event<'_>, listed: &Listed) -> io::Result<()> {
        let addresses = self.make_way(out, event)?;
        self.open.insert(Row::start(out, self.look, &event.seq.to_string())?).instruction(out, event, listed, addresses)
    }

    /// Says so when a row is of another thread or stack than the one before.
    fn divider(&mut self, out: &mut impl Write, event: &Event<'_>) -> io::Result<()> {
        let now = (event.process, event.thread, event.stack.number);
        let (process, thread, stack) = std::mem::replace(&mut self.last, now);
        let changes = [
            ("process", now.0, process),
            ("thread", now.1, thread),
            ("stack", now.2, if thread == now.1 { stack } else { now.2 }),
        ];
        let changed: Vec<_> = changes
            .iter()
            .filter(|(_, now, before)| now != before)
            .map(|(what, now, _)| format!("{what} {now}"))
            .collect();
        if changed.is_empty() { Ok(()) } else { self.remark(out, &changed.join(", ")) }
    }

    /// Writes the row of a numbered event that is no step.
    pub fn row(&mut self, out: &mut impl Write, event: &Event<'_>) -> io::Result<()> {
        let addresses = self.make_way(out, event)?;
        let (look, style, seq) = (self.look, style_of(&event.kind), event.seq);
        if let Kind::Output { stream, text } = event.kind {
            return text.lines().enumerate().try_for_each(|(index, line)| {
                let seq = if index == 0 { seq.to_string() } else { String::new() };
                writeln!(
                    out,
                    "{seq:>SEQ$}  {}",
                    look.paint(style, format_args!("{} │ {}", label::stream(stream), printable(line)))
                )
            });
        }
        let what = self.labels.event(event);
        let (depth, Some(top)) = (
            event.stack.depth(),
            event.stack.top().filter(|_| matches!(event.kind, Kind::Call | Kind::Return(_) | Kind::Unwind(_))),
        ) else {
            return writeln!(out, "{seq:>SEQ$}  {}", look.paint(style, printable(&what)));
        };
        // The event is never cut: a long one gets a line to itself.
        let width = self.event_width();
        write!(out, "{seq:>SEQ$}  {}", look.paint(style, padded(&what, width)))?;
        if what.width() > width {
            write!(out, "\n{:1$}", "", SEQ + 2 + width)?;
        }
        let returns_to = padded(
            &clipped(&event.modules.describe_return(top.return_address).unwrap_or_default(), 2 * RETURNS_TO),
            RETURNS_TO,
        );
        let columns = format!("{}  {returns_to}", addresses.spell(top.rsp));
        let room = look.width.saturating_sub(SEQ + 4 + width + columns.width());
        let after = depth - usize::from(!matches!(event.kind, Kind::Call));
        let mut fold = |room: usize| {
            folded_stack(after, room, |index| clipped(self.labels.at(event, index), room.max(24) * 2 / 3))
        };
        let mut stack = fold(room);
        if stack.width() > room {
            let room = look.width - 2 * steps::MARGIN;
            stack = format!("{:>1$}", clipped(&fold(room), room), look.width);
            return writeln!(out, " {}\n{stack}", columns.trim_end());
        }
        writeln!(out, " {}", format!("{columns} {stack}").trim_end())
    }
}
