//! JSON. Addresses are `"0x…"` strings, and a value is a string or null with an `unavailable` reason.

pub mod bound;
pub mod compare;
pub mod depth;
pub mod events;
pub mod findings;
pub mod frames;
pub mod laws;
mod line;
pub mod marks;
mod objects;
mod reorder;
pub mod steps;
pub mod tree;

use crate::{
    report::log_end::LogEnd,
    value::{Style, Value, Why, push_address},
};
use objects::{InnerPointer, Target};
use serde::{Serialize, Serializer, ser::SerializeMap};

/// Serialises as `"0x…"`, because JSON numbers lose the low bits of an address.
#[derive(Clone, Copy)]
pub struct Address(pub u64);

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut text = String::with_capacity(18);
        push_address(&mut text, self.0.into());
        to.serialize_str(&text)
    }
}

/// The keys `value` and, if that is null, `unavailable`; also `target` or `pointers`, where pointers know where they
/// lead. Flatten it into an object. None is `void`.
pub struct Valued<'a>(pub Option<&'a Value>);

impl<'a> Valued<'a> {
    fn known(&self) -> Option<&'a Value> {
        self.0.filter(|value| value.is_known())
    }

    fn pointers(&self) -> Option<Vec<InnerPointer>> {
        self.known().map(InnerPointer::all).filter(|all| !all.is_empty())
    }

    fn unavailable(&self) -> Option<&'static str> {
        self.0.map_or(Some("void"), |value| value.why().map(Why::words))
    }
}

impl Serialize for Valued<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("value", &self.known().map(|value| value.spelled(Style::default())))?;
        if let Some(why) = self.unavailable() {
            map.serialize_entry("unavailable", why)?;
        }
        if let Some(target) = self.known().and_then(Target::of) {
            map.serialize_entry("target", &target)?;
        }
        if let Some(pointers) = self.pointers() {
            map.serialize_entry("pointers", &pointers)?;
        }
        map.end()
    }
}

/// An argument or a variable.
#[derive(Serialize)]
pub struct Named<'a> {
    pub name: &'a str,
    #[serde(flatten)]
    pub value: Valued<'a>,
}

/// How an activation began. A plain call has none of these keys.
#[derive(Serialize)]
pub struct Began {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    tail_call: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    inherited: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    handles: Option<String>,
}

impl From<&crate::run::Activation> for Began {
    fn from(activation: &crate::run::Activation) -> Self {
        use crate::run::{Origin, signal_name};
        let handles =
            if let Origin::Signal(number) = activation.origin { Some(signal_name(number.into())) } else { None };
        Self { tail_call: activation.origin == Origin::TailCall, inherited: activation.inherited, handles }
    }
}

/// The value of the key `log_ended`, which is null if the write log covers the whole run.
#[derive(Serialize)]
pub struct LogEnded {
    after: Option<u64>,
    reason: &'static str,
    message: String,
}

impl From<LogEnd> for LogEnded {
    fn from(log_end: LogEnd) -> Self {
        Self { after: log_end.seq, reason: log_end.reason(), message: log_end.sentence() }
    }
}
