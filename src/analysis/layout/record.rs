//! The textbook's activation record, filled from the machine's frame.

use super::{Content, FrameLayout, Local, Purpose, Returned, Role, Slot};

/// One thing in a field of an activation record.
#[derive(Clone, Copy, Debug)]
pub enum Entry<'a> {
    Variable(&'a Local),
    Result(&'a Returned),
    /// A return address, a saved frame pointer or an access link.
    Link(&'a Slot),
    /// There is no frame pointer, so nothing links to the caller.
    Unlinked,
    Saved(&'a Slot),
    /// There is no debug info to tell.
    Unknown,
}

impl Returned {
    /// Its value, once there is one.
    pub fn content(&self) -> Option<Content> {
        self.value.clone().map(Content::from)
    }
}

impl FrameLayout {
    /// Each field's name, and what the machine has for it.
    pub fn record(&self) -> Vec<(&'static str, Vec<Entry<'_>>)> {
        let is_parameter = |local: &Local| local.parameter && local.inlined_from.is_none();
        let variables = |parameters: bool| match self.typed {
            true => self.locals.iter().filter(|local| is_parameter(local) == parameters).map(Entry::Variable).collect(),
            false => vec![Entry::Unknown],
        };
        let with_role = |role| self.slots.iter().filter(move |slot| slot.role == role);
        let is_link = |slot: &&Slot| Some(slot.address) == self.rbp;
        let links = with_role(Role::SavedRegister).filter(is_link).map(Entry::Link);
        let result = self.result.as_ref().map(Entry::Result).or((!self.typed).then_some(Entry::Unknown));
        let access_link = self.all_slots().filter(|slot| matches!(slot.purpose, Purpose::AccessLink(_))).last();
        let mut fields = vec![
            ("parameters", variables(true)),
            ("result", result.into_iter().collect()),
            ("return point", with_role(Role::ReturnAddress).map(Entry::Link).collect()),
            ("link to the caller", links.chain(self.rbp.is_none().then_some(Entry::Unlinked)).collect()),
        ];
        fields.extend(access_link.map(|slot| ("access link", vec![Entry::Link(slot)])));
        let saved = with_role(Role::SavedRegister).filter(|slot| !is_link(slot)).map(Entry::Saved);
        fields.extend([("saved state", saved.collect()), ("locals", variables(false))]);
        fields
    }

    /// The register that its offsets count from, and its value.
    pub fn base(&self) -> (&'static str, u64) {
        self.rbp.map_or(("rsp", self.cfa - self.size), |rbp| ("rbp", rbp))
    }

    /// Such as `rbp-20`, or `rsp+8` in a frame without a frame pointer.
    pub fn offset(&self, address: u64) -> String {
        let (register, base) = self.base();
        format!("{register}{:+}", address.wrapping_sub(base) as i64)
    }
}
