//! The textbook's activation record, each field beside the place where the machine keeps it.

use super::{BLANK, Writer};
use crate::analysis::layout::{Entry, FrameLayout, Local, Slot};

impl Writer<'_> {
    pub(super) fn record(&self, frame: &FrameLayout) -> Vec<[String; 3]> {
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
        let mut lines = vec![["activation record", "", "on the machine"].map(String::from)];
        for (field, entries) in frame.record() {
            let none = entries.is_empty().then(|| ("none".to_owned(), String::new()));
            let cells = entries.into_iter().map(entry).chain(none).enumerate();
            lines.extend(
                cells.map(|(index, (what, place))| [if index == 0 { field } else { "" }.to_owned(), what, place]),
            );
        }
        lines
    }
}
