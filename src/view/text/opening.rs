//! The event table of `show`.

use super::{
    ALARM, CALL, FAINT, Look, NOTE, RETURN, ShortAddresses, Width, clipped, counted, events::folded_stack, padded,
    wrapped,
};
use crate::analysis::{
    label,
    opening::{Framed, Opening, Row, Topic},
};
use anstyle::Style;
use std::io::{self, Write};

const DEEPEST: &str = "  ◄ deepest";

/// The table, with each column as wide as its rows need.
pub struct Table<'a> {
    opening: &'a Opening,
    look: Look,
    addresses: ShortAddresses,
    seq: usize,
    event: usize,
    address: usize,
    returns_to: usize,
    /// Some frame keeps a frame pointer. If none does, the table gives rsp.
    has_rbp: bool,
}

impl<'a> Table<'a> {
    /// Measures the rows.
    pub fn new(opening: &'a Opening, look: Look, addresses: ShortAddresses) -> Self {
        let framed = || opening.first.iter().filter_map(|row| Some((row, row.frame.as_ref()?)));
        let fitting =
            framed().map(|(row, _)| addresses.abridge(&row.text).width()).filter(|&width| width <= look.width * 2 / 5);
        let last = opening.last.back().or(opening.first.last());
        Self {
            opening,
            look,
            addresses,
            seq: last.map_or(0, |row| row.seq.to_string().len()).max(2),
            event: fitting.max().unwrap_or(0).max("event".len()),
            address: framed().map(|(_, frame)| addresses.spell(frame.rsp).len()).fold(addresses.width(), usize::max),
            returns_to: framed().map(|(_, frame)| frame.returns_to.width()).max().unwrap_or(0).clamp(10, 16),
            has_rbp: framed().any(|(_, frame)| frame.rbp.is_some()),
        }
    }

    /// Writes the rows of a run of `events` events, whose stack was deepest at event `deepest`.
    pub fn write(&self, out: &mut impl Write, events: u64, deepest: u64) -> io::Result<()> {
        let Self { opening, look, seq, .. } = *self;
        let register = padded(if self.has_rbp { "rbp" } else { "rsp" }, self.address);
        let (event, returns_to) = (padded("event", self.event), padded("returns to", self.returns_to));
        let heading = format!("{:>seq$}  {event}  {register}  {returns_to}  control stack", "#");
        let direction = Some(" (bottom → top)").filter(|text| heading.width() + text.width() <= look.width);
        writeln!(out, "{}", look.paint(FAINT, heading + direction.unwrap_or_default()))?;

        let remark = |text: String| look.paint(FAINT, wrapped(&" ".repeat(seq + 2), &text, look.width));
        let (mut previous, mut owner) = (0, (1, 1));
        for row in opening.first.iter().chain(&opening.last) {
            if row.seq > previous + 1 {
                writeln!(out, "{}", remark(format!("… {}", counted(row.seq - previous - 1, "event"))))?;
            }
            let (process, thread) = std::mem::replace(&mut owner, (row.process, row.thread));
            if row.thread != thread {
                let process = if row.process == process { String::new() } else { format!("process {}, ", row.process) };
                writeln!(out, "{}", remark(format!("── {process}thread {} ──", row.thread)))?;
            }
            let number = if row.seq == previous { String::new() } else { row.seq.to_string() };
            self.row(out, row, &format!("{number:>seq$}  "), row.seq == deepest)?;
            previous = row.last_seq;
        }
        if events > previous {
            writeln!(out, "{}", remark(format!("… {}", counted(events - previous, "event"))))?;
        }
        if opening.lost_lines > 0 {
            let lines = counted(opening.lost_lines, "line");
            writeln!(out, "{}", remark(format!("{lines} of output not shown; `trace` or --streams inherit has all")))?;
        }
        let mut stacks = opening.first.iter().filter_map(|row| row.frame.as_ref()).flat_map(|frame| &frame.stack);
        if stacks.any(|(_, walked)| !walked) {
            writeln!(out, "{}", remark("* known from the record of its call, not walked from memory".to_owned()))?;
        }
        Ok(())
    }

    fn row(&self, out: &mut impl Write, row: &Row, lead: &str, is_deepest: bool) -> io::Result<()> {
        let look = self.look;
        let style = match row.topic {
            Topic::Call => CALL,
            Topic::Return => RETURN,
            Topic::Upset => ALARM,
            Topic::Other => Style::new(),
            Topic::Output(stream) => {
                let lead = format!("{lead}{} │ ", label::stream(stream));
                return writeln!(out, "{}", look.paint(NOTE, wrapped(&lead, &row.text, look.width)));
            }
        };
        let text = clipped(&self.addresses.abridge(&row.text), look.width - lead.len());
        let Some(frame) = &row.frame else { return writeln!(out, "{lead}{}", look.paint(style, text)) };
        write!(out, "{lead}{}", look.paint(style, padded(&text, self.event)))?;
        if text.width() > self.event {
            write!(out, "\n{:1$}", "", lead.len() + self.event)?;
        }
        let address = if self.has_rbp { frame.rbp } else { Some(frame.rsp) };
        let address = padded(&address.map_or("–".to_owned(), |at| self.addresses.spell(at)), self.address);
        let columns =
            format!("  {address}  {}  ", padded(&clipped(&frame.returns_to, self.returns_to), self.returns_to));
        let mut used = lead.len() + self.event + columns.width();
        let fitted = stack(frame, self.addresses, look.width.saturating_sub(used));
        if used + fitted.width() <= look.width {
            write!(out, "{}", format!("{columns}{fitted}").trim_end())?;
            used += fitted.width();
        } else {
            let room = look.width - lead.len();
            let stack = clipped(&stack(frame, self.addresses, room), room);
            write!(out, "{}\n{:2$}{stack}", columns.trim_end(), "", look.width - stack.width())?;
            used = look.width;
        }
        if is_deepest && used + DEEPEST.width() > look.width {
            write!(out, "\n{:1$}", "", look.width - DEEPEST.width())?;
        }
        if is_deepest { writeln!(out, "{}", look.paint(NOTE, DEEPEST)) } else { writeln!(out) }
    }
}

/// Long arguments go before any activation does.
fn stack(frame: &Framed, addresses: ShortAddresses, room: usize) -> String {
    let labels: Vec<_> = frame.stack.iter().map(|(label, _)| addresses.abridge(label)).collect();
    let most = if labels.join(", ").width() <= room { room } else { room / 2 };
    let label = |index: usize| label::short(&labels[index], most) + if frame.stack[index].1 { "" } else { "*" };
    folded_stack(labels.len(), room, label)
}
