//! The textbook's activation record, each field beside the place where the machine keeps it.

use super::{Drawing, offset, rows::BLANK};
use crate::{
    analysis::layout::{Content, FrameLayout, Local, Role, Slot},
    view::text::{FAINT, clipped, padded},
};

const FIELD: usize = 20;
const ENTRY: usize = 28;

/// What a field holds, and where that is.
type Entry = (String, String);

impl Drawing<'_> {
    pub(super) fn record(&self, frame: &FrameLayout) -> Vec<String> {
        let at = |address| format!("{}, {}", self.addresses.spell(address), offset(frame, address));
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
        let result = frame.result.iter().map(|result| {
            let value = match &result.value {
                Some(value) => self.spell(&value.clone().map_or_else(Content::Unknown, Content::Text)),
                None => "not yet".to_owned(),
            };
            (value, result.place.clone())
        });
        let is_parameter = |local: &&Local| local.parameter && local.inlined_from.is_none();
        let with_role = |role| frame.slots.iter().filter(move |slot| slot.role == role);
        let is_link = |slot: &&Slot| Some(slot.address) == frame.rbp;
        let unlinked = frame.rbp.is_none().then(|| ("none".to_owned(), "no frame pointer".to_owned()));
        let fields: [(&str, Vec<Entry>); 6] = [
            ("parameters", frame.locals.iter().filter(is_parameter).map(variable).collect()),
            ("result", result.collect()),
            ("return point", with_role(Role::ReturnAddress).map(link).collect()),
            ("link to the caller", with_role(Role::SavedRegister).filter(is_link).map(link).chain(unlinked).collect()),
            ("saved state", with_role(Role::SavedRegister).filter(|slot| !is_link(slot)).map(saved).collect()),
            ("locals", frame.locals.iter().filter(|local| !is_parameter(local)).map(variable).collect()),
        ];

        let line = |field: &str, (what, place): &Entry| {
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
