//! The textbook's activation record, filled from the machine's frame.

use super::{Content, FrameLayout, Local, Returned, Role, Slot};

/// One thing in a field of an activation record.
#[derive(Clone, Copy, Debug)]
pub enum Entry<'a> {
    Variable(&'a Local),
    Result(&'a Returned),
    /// A return address or a saved frame pointer.
    Link(&'a Slot),
    /// There is no frame pointer, so nothing links to the caller.
    Unlinked,
    Saved(&'a Slot),
}

impl Returned {
    /// Its value, once there is one.
    pub fn content(&self) -> Option<Content> {
        self.value.clone().map(Content::from)
    }
}

impl FrameLayout {
    /// Each field's name, and what the machine has for it.
    pub fn record(&self) -> [(&'static str, Vec<Entry<'_>>); 6] {
        let is_parameter = |local: &&Local| local.parameter && local.inlined_from.is_none();
        let with_role = |role| self.slots.iter().filter(move |slot| slot.role == role);
        let is_link = |slot: &&Slot| Some(slot.address) == self.rbp;
        let links = with_role(Role::SavedRegister).filter(is_link).map(Entry::Link);
        [
            ("parameters", self.locals.iter().filter(is_parameter).map(Entry::Variable).collect()),
            ("result", self.result.iter().map(Entry::Result).collect()),
            ("return point", with_role(Role::ReturnAddress).map(Entry::Link).collect()),
            ("link to the caller", links.chain(self.rbp.is_none().then_some(Entry::Unlinked)).collect()),
            ("saved state", with_role(Role::SavedRegister).filter(|slot| !is_link(slot)).map(Entry::Saved).collect()),
            ("locals", self.locals.iter().filter(|local| !is_parameter(local)).map(Entry::Variable).collect()),
        ]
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
