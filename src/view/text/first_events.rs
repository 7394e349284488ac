//! The event table of `show`.

use super::{
    ALARM, FAINT, Look, NOTE, Width, clipped,
    events::{divider, headings, style_of},
    padded, wrapped,
};
use crate::{
    analysis::{
        findings::Finding,
        first_events::{FirstEvents, Framed, Row},
        summary::Action,
    },
    report::{
        addresses::ShortAddresses,
        events::{self, Owner},
        findings,
        wording::{BLANK, SHORT_BLANK, Wording},
    },
};
use std::io::{self, Write};

const DEEPEST: &str = "  ◄ deepest";

/// The table, with each column as wide as its rows need.
pub struct Table<'a> {
    first_events: &'a FirstEvents,
    look: Look,
    addresses: ShortAddresses,
    seq: usize,
    event: usize,
    address: usize,
    returns_to: usize,
    /// Some frame keeps a frame pointer. If none does, the table gives rsp.
    has_rbp: bool,
    /// It is a worksheet.
    blank: bool,
}

impl<'a> Table<'a> {
    /// Measures the rows.
    pub fn new(first_events: &'a FirstEvents, look: Look, addresses: ShortAddresses, blank: bool) -> Self {
        let framed = || first_events.first.iter().filter_map(|row| Some((row, row.frame.as_ref()?)));
        let fitting = framed()
            .map(|(row, _)| describe(row, addresses, blank).width())
            .filter(|&width| width <= look.width * 2 / 5);
        let last = first_events.last.back().or(first_events.first.last());
        Self {
            first_events,
            look,
            addresses,
            seq: last.map_or(0, |row| row.seq.to_string().len()).max(2),
            event: fitting.max().unwrap_or(0).max(events::EVENT.len()),
            address: framed().map(|(_, frame)| addresses.spell(frame.rsp).len()).fold(addresses.width(), usize::max),
            returns_to: framed().map(|(_, frame)| frame.returns_to.width()).max().unwrap_or(0).clamp(10, 16),
            blank,
            has_rbp: framed().any(|(_, frame)| frame.rbp.is_some()),
        }
    }

    /// Writes the rows of a run of `events` events, whose stack was deepest at event `deepest`. Each of the
    /// `found` mistakes follows the event after which it was made.
    pub fn write(&self, out: &mut impl Write, events: u64, deepest: u64, found: &[Finding]) -> io::Result<()> {
        let Self { first_events, look, seq, .. } = *self;
        let widths = [seq, self.event, self.address, self.returns_to];
        let heading = headings(if self.has_rbp { "rbp" } else { "rsp" }, widths, [2; 4]);
        let direction = Some(events::STACK_ORDER).filter(|text| heading.width() + text.width() <= look.width);
        writeln!(out, "{}", look.paint(FAINT, heading + direction.unwrap_or_default()))?;

        let remark = |text: String| look.paint(FAINT, wrapped(&" ".repeat(seq + 2), &text, look.width));
        let mut unmarked = found.iter().peekable();
        let mut mark_before = |out: &mut dyn Write, end: u64| {
            let lead = " ".repeat(seq + 2);
            std::iter::from_fn(|| unmarked.next_if(|finding| finding.seq < end)).try_for_each(|finding| {
                writeln!(out, "{}", look.paint(ALARM, wrapped(&lead, &findings::headline(finding), look.width)))
            })
        };
        let (mut previous, mut owner) = (0, Owner::FIRST);
        for row in first_events.first.iter().chain(&first_events.last) {
            mark_before(out, row.seq.min(previous + 1))?;
            if row.seq > previous + 1 {
                writeln!(out, "{}", remark(events::skipped(row.seq - previous - 1)))?;
            }
            mark_before(out, row.seq)?;
            if let Some(switch) = owner.switch_to(Owner { process: row.process, thread: row.thread, ..owner }) {
                writeln!(out, "{}", remark(divider(&switch)))?;
            }
            let number = if row.seq == previous { String::new() } else { row.seq.to_string() };
            self.row(out, row, &format!("{number:>seq$}  "), row.seq == deepest)?;
            previous = row.last_seq;
        }
        mark_before(out, previous + 1)?;
        if events > previous {
            writeln!(out, "{}", remark(events::skipped(events - previous)))?;
        }
        mark_before(out, u64::MAX)?;
        if first_events.lost_lines > 0 {
            writeln!(out, "{}", remark(events::lost_output(first_events.lost_lines)))?;
        }
        let mut stacks = first_events.first.iter().filter_map(|row| row.frame.as_ref()).flat_map(|frame| &frame.stack);
        if stacks.any(|(_, walked)| !walked) {
            writeln!(out, "{}", remark(events::unwalked()))?;
        }
        Ok(())
    }

    fn row(&self, out: &mut impl Write, row: &Row, lead: &str, is_deepest: bool) -> io::Result<()> {
        let (look, style) = (self.look, style_of(&row.event.action));
        if let Action::Output(stream) = row.event.action {
            let lead = lead.to_owned() + &events::output_lead(stream);
            return writeln!(
                out,
                "{}",
                look.paint(style, wrapped(&lead, if self.blank { BLANK } else { &row.output }, look.width))
            );
        }
        let text = clipped(&describe(row, self.addresses, self.blank), look.width - lead.len());
        let Some(frame) = &row.frame else { return writeln!(out, "{lead}{}", look.paint(style, text)) };
        write!(out, "{lead}{}", look.paint(style, padded(&text, self.event)))?;
        if text.width() > self.event {
            write!(out, "\n{:1$}", "", lead.len() + self.event)?;
        }
        let address = if self.has_rbp { frame.rbp } else { Some(frame.rsp) };
        let (address, returns_to) = match self.blank {
            // They are answers to the frames further down the page.
            true => ("_".repeat(self.address), SHORT_BLANK.repeat(2)),
            false => (address.map_or("–".to_owned(), |at| self.addresses.spell(at)), frame.returns_to.clone()),
        };
        let returns_to = padded(&clipped(&returns_to, self.returns_to), self.returns_to);
        let columns = format!("  {}  {returns_to}  ", padded(&address, self.address));
        let mut used = lead.len() + self.event + columns.width();
        let room = look.width.saturating_sub(used);
        if self.blank {
            return writeln!(out, "{columns}{}", events::blank_stack(room));
        }
        let fitted = stack(frame, self.addresses, room);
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

fn describe(row: &Row, addresses: ShortAddresses, blank: bool) -> String {
    Wording { shorten: &|word| addresses.shorten(word), blank }.event(&row.event)
}

/// Long arguments go before any activation does.
fn stack(frame: &Framed, addresses: ShortAddresses, room: usize) -> String {
    let shorten = |word| addresses.shorten(word);
    let wording = Wording::new(&shorten);
    let labels: Vec<_> = frame.stack.iter().map(|(call, _)| wording.label(call)).collect();
    let max = if labels.join(", ").width() <= room { room } else { room / 2 };
    events::folded_stack(labels.len(), room, |index| {
        let (call, is_walked) = &frame.stack[index];
        wording.label_within(call, max, wording) + if *is_walked { "" } else { events::UNWALKED }
    })
}
