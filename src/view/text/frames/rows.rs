//! The row of one slot, or of one variable in a register.

use super::Drawing;
use crate::{
    analysis::layout::{Content, FrameLayout, Local, Role, Slot},
    view::text::{ALARM, FAINT, NOTE, RETURN, Width, counted, grouped, padded, printable, wrapped},
};
use anstyle::Style;

/// A code address fills the column of values.
const VALUE: usize = 14;
pub(super) const BLANK: &str = "____________";
const MOST_RAW_BYTES: usize = 256;

impl Drawing<'_> {
    pub(super) fn heading(&self) -> String {
        format!("{}{:VALUE$}  meaning", self.lead("addr", ' ', "offset", "size"), "value")
    }

    fn lead(&self, address: &str, mark: char, offset: &str, size: &str) -> String {
        let (address, offset) = (padded(address, self.address), padded(offset, self.offset));
        format!("{address}{mark} {offset}  {size:>0$}  ", self.size)
    }

    /// A value as the table spells it.
    pub(super) fn spell(&self, content: &Content) -> String {
        match content {
            Content::Unknown(_) => "?".to_owned(),
            Content::Masked => "·".to_owned(),
            _ if self.handout.blank => BLANK.to_owned(),
            Content::Text(text) => printable(&without_repeats(&self.addresses.abridge(text))).into_owned(),
            Content::Word(word) if *word > 0xffff => self.addresses.spell(*word),
            Content::Word(word) => format!("{word:#x}"),
        }
    }

    /// On a worksheet, a meaning stops short of anything that gives the value away.
    fn meaning(&self, note: &str, declaration: Option<&String>) -> String {
        match (note.split_once(" → "), declaration) {
            _ if !self.handout.blank => self.addresses.abridge(note),
            (Some((what, _)), _) => format!("{} → {BLANK}", what.split("; was").next().unwrap_or(what)),
            (None, Some(declaration)) => declaration.clone(),
            (None, None) => note.split("; was").next().unwrap_or(note).to_owned(),
        }
    }

    /// The lines of `slot`, with its offset in `frame`.
    pub(super) fn row(&self, frame: Option<&FrameLayout>, slot: &Slot) -> String {
        let mark = if self.is_marked(slot) { '*' } else { ' ' };
        let offset = frame.map(|frame| frame.offset(slot.address)).unwrap_or_default();
        let lead = self.lead(&self.addresses.spell(slot.address), mark, &offset, &grouped(slot.size));
        let registers = [("rbp", self.layout.rbp), ("rsp", Some(self.layout.rsp))];
        let here: Vec<_> =
            registers.iter().filter(|(_, at)| *at == Some(slot.address)).map(|(name, _)| *name).collect();
        let marker = if here.is_empty() { String::new() } else { format!(" ◄ {}", here.join(", ")) };
        let style = match slot.role {
            _ if slot.overwritten || slot.target.as_ref().is_some_and(|target| target.dangling) => ALARM,
            Role::Unnamed => FAINT,
            Role::ReturnAddress => RETURN,
            _ => Style::new(),
        };
        let value =
            if self.handout.blank && slot.state.is_some() { BLANK.to_owned() } else { self.spell(&slot.content) };
        let mut lines = self.lines(&lead, &value, &self.meaning(&slot.note, slot.declaration.as_ref()), &marker, style);
        if !self.handout.blank {
            lines.extend(self.raw(slot, lead.width()));
        }
        lines.join("\n")
    }

    /// The line of a variable that is in registers, in a caller's frame, or that only the compiler knows.
    pub(super) fn register_row(&self, local: &Local) -> Option<String> {
        let elsewhere = local.memory().next().filter(|_| local.homes.len() == 1);
        let place = elsewhere.map(|at| format!("at {}", self.addresses.spell(at.start)));
        let place = place.or_else(|| Some(format!("in {}", local.place()?)));
        let place = place.or_else(|| local.value.is_ok().then(|| "not stored".to_owned()))?;
        let columns = self.lead("", ' ', "", "").width() - self.margin() - 1;
        let lead = format!("{:1$}{2} ", "", self.margin(), padded(&place, columns));
        let meaning = self.meaning(&local.note(), Some(&local.declaration));
        Some(self.lines(&lead, &self.spell(&local.content()), &meaning, "", Style::new()).join("\n"))
    }

    /// A long value runs on, and pushes the meaning along or down.
    fn lines(&self, lead: &str, value: &str, meaning: &str, marker: &str, style: Style) -> Vec<String> {
        let width = self.look.width.min(100);
        let (room, start) = (width - marker.width(), format!("{lead}{}  ", padded(value, VALUE)));
        let text = if value.width() <= VALUE || start.width() + meaning.width() <= room {
            wrapped(&start, meaning, room)
        } else {
            let indent = " ".repeat(lead.width() + VALUE + 2);
            format!("{}\n{}", wrapped(lead, value, room), wrapped(&indent, meaning, room))
        };
        let painted = text.lines().enumerate().map(|(index, line)| match index {
            0 if !marker.is_empty() => {
                format!("{}{}", self.look.paint(style, padded(line, room)), self.look.paint(NOTE, marker))
            }
            _ => self.look.paint(style, line).to_string(),
        });
        painted.collect()
    }

    /// The slot's bytes, the lowest first.
    fn raw(&self, slot: &Slot, indent: usize) -> Vec<String> {
        let shown = &slot.bytes[..slot.bytes.len().min(MOST_RAW_BYTES)];
        let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ");
        let rest = slot.size - shown.len() as u64;
        let rest = (rest > 0 && !shown.is_empty()).then(|| format!("… {}", counted(rest, "more byte")));
        let lines = shown.chunks(if indent + 47 <= self.look.width { 16 } else { 8 }).map(hex).chain(rest);
        lines.map(|line| format!("{:indent$}{}", "", self.look.paint(FAINT, line))).collect()
    }
}

/// A flat array with each long run of one element counted: `{7, 0 × 63, ...}`.
fn without_repeats(value: &str) -> String {
    let flat = value.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    let Some(elements) = flat.filter(|elements| !elements.contains(['{', '"'])) else { return value.to_owned() };
    let elements: Vec<_> = elements.split(", ").collect();
    let runs = elements.chunk_by(|a, b| a == b).map(|run| match run.len() {
        0..8 => run.join(", "),
        times => format!("{} × {times}", run[0]),
    });
    format!("{{{}}}", runs.collect::<Vec<_>>().join(", "))
}
