//! Where pointers lead, and the `objects` of `frames --format json`.

use super::{Address, Valued};
use crate::{
    analysis::objects::{self, Entry, NewPart, Region},
    report::wording::Wording,
    value::{Destination, Value},
};
use serde::Serialize;

/// Where a pointer leads.
#[derive(Serialize)]
pub struct Target {
    address: Address,
    dangling: bool,
    name: String,
}

impl From<&objects::Target> for Target {
    fn from(target: &objects::Target) -> Self {
        Self {
            address: Address(target.address),
            dangling: target.dangling,
            name: Wording::FULL.pointee(&target.pointee),
        }
    }
}

impl Target {
    fn new(address: u64, destination: &Destination) -> Self {
        Self { address: Address(address), dangling: destination.ended.is_some(), name: destination.name.clone() }
    }

    /// That of a value that is a pointer, if it knows.
    pub fn of(value: &Value) -> Option<Self> {
        let Value::Pointer { address, target: Some(destination) } = value else { return None };
        Some(Self::new(*address, destination))
    }
}

/// A pointer inside a struct or an array.
#[derive(Serialize)]
pub struct InnerPointer {
    path: String,
    target: Target,
}

impl InnerPointer {
    /// Those in `value` that know where they lead.
    pub fn all(value: &Value) -> Vec<Self> {
        let mut all = Vec::new();
        value.for_each_pointer(&mut |path, address, destination| {
            let inner = destination.filter(|_| !path.0.is_empty());
            all.extend(inner.map(|it| Self { path: path.to_string(), target: Target::new(address, it) }));
        });
        all
    }
}

/// A part that has just changed, and that its object's value is cut short of.
#[derive(Serialize)]
pub struct ChangedPart {
    name: String,
    value: String,
}

impl ChangedPart {
    pub fn all(parts: &[NewPart]) -> Vec<Self> {
        parts.iter().map(|part| Self { name: part.name.clone(), value: part.value.to_string() }).collect()
    }
}

/// A static or a heap block.
#[derive(Serialize)]
pub struct Object<'a> {
    region: &'static str,
    address: Address,
    size: u64,
    name: Option<&'a str>,
    /// The name that targets use.
    label: String,
    #[serde(rename = "type")]
    ty: Option<String>,
    #[serde(flatten)]
    value: Valued<'a>,
    changed: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    changed_parts: Vec<ChangedPart>,
    #[serde(skip_serializing_if = "Option::is_none")]
    function: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    container: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    allocated_at: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    freed_at: Option<Option<String>>,
}

impl<'a> From<&'a Entry> for Object<'a> {
    fn from(entry: &'a Entry) -> Self {
        let (object, block) = (&entry.object, entry.object.block());
        let (region, function) = match &object.region {
            Region::Static(function) => ("static", function.as_deref()),
            Region::ThreadLocal(function) => ("thread_local", function.as_deref()),
            Region::Heap(_) | Region::Pointee => ("heap", None),
            Region::Stack(_) => ("stack", None),
        };
        Self {
            region,
            address: Address(object.range.start),
            size: object.range.end - object.range.start,
            name: (region != "heap").then_some(&object.name),
            label: object.full_name(),
            ty: object.ty.as_ref().map(|ty| ty.name()),
            value: Valued(Some(&entry.value)),
            changed: entry.changed,
            changed_parts: ChangedPart::all(&entry.new_parts),
            function,
            container: entry.container.as_deref(),
            allocated_at: block.map(|_| entry.allocated_at.as_ref().map(ToString::to_string)),
            freed_at: block.and_then(|block| block.freed).map(|_| entry.freed_at.as_ref().map(ToString::to_string)),
        }
    }
}
