//! The textbook's activation record, each field beside the place where the machine keeps it.

use super::{Drawing, rows::BLANK};
use crate::{
    analysis::layout::{Entry, FrameLayout, Local, Slot},
    view::text::{FAINT, clipped, padded},
};

const FIELD: usize = 20;
const ENTRY: usize = 28;

/// What a field holds, and where that is.
type Cells = (String, String);

impl Drawing<'_> {
    pub(super) fn record(&self, frame: &FrameLayout) -> Vec<String> {
        let at = |address| format!("{}, {}", self.addresses.spell(address), frame.offset(address));
        let hidden = |text: &str| if self.handout.blank { BLANK.to_owned() } else { text.to_owned() };
        let variable = |local: &Local| {
            let place = match local.memory().next() {
                Some(range) if range.start >= frame.cfa => {
                    format!("{}, caller's frame", self.addresses.spell(range.start))
                }
                Some(range) => at(range.start),
                None => local.place().unwrap_or_else(|| "nowhere".to_owned()),
            };
            let value = if self.handout.blank { BLANK.to_owned() } else { self.spell(&local.content()) };
            (format!("{} = {value}", local.name), place)
        };
        let link = |slot: &Slot| {
            let name = slot.target.as_ref().map_or_else(|| self.spell(&slot.content), |target| hidden(&target.name));
            (name, at(slot.address))
        };
        let saved = |slot: &Slot| {
            (format!("{} = {}", slot.name.as_deref().unwrap_or_default(), self.spell(&slot.content)), at(slot.address))
        };
        let entry = |entry: Entry<'_>| match entry {
            Entry::Variable(local) => variable(local),
            Entry::Result(result) => {
                let value = result.content().map_or("not yet".to_owned(), |content| self.spell(&content));
                (value, result.place.clone())
            }
            Entry::Link(slot) => link(slot),
            Entry::Unlinked => ("none".to_owned(), "no frame pointer".to_owned()),
            Entry::Saved(slot) => saved(slot),
        };
        let fields = frame.record().map(|(field, entries)| (field, entries.into_iter().map(entry).collect::<Vec<_>>()));

        let line = |field: &str, (what, place): &Cells| {
            let what = padded(&clipped(what, ENTRY - 1), ENTRY);
            let line = format!("{:1$}│ {field:FIELD$}{what}{place}", "", self.margin());
            clipped(line.trim_end(), self.look.width)
        };
        let heading = line("activation record", &(String::new(), "on the machine".to_owned()));
        let mut lines = vec![self.look.paint(FAINT, heading).to_string()];
        for (field, entries) in fields {
            lines.push(line(field, entries.first().unwrap_or(&("none".to_owned(), String::new()))));
            lines.extend(entries.iter().skip(1).map(|entry| line("", entry)));
        }
        lines
    }
}
