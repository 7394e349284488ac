//! Builds one line of `trace --format jsonl`.
//!
//! A run has millions of lines, and serde would spend most of its time escaping their keys. Here it gets only the values.

use super::{Target, Valued};
use crate::{
    run::Event,
    value::{Style, Value, push_address},
};
use serde::Serialize;
use std::io::{self, Write};

/// A JSON object that is not closed yet.
pub(super) struct Line {
    bytes: Vec<u8>,
    /// Room for spelling a value.
    text: String,
}

impl Line {
    /// Starts with the keys that every event has.
    pub fn new(event: &Event<'_>, kind: &'static str) -> Self {
        let mut line = Self { bytes: Vec::with_capacity(512), text: String::with_capacity(32) };
        line.raw("{\"kind\":\"").raw(kind).raw("\"");
        line.field("seq", event.seq).field("process", event.process).field("thread", event.thread);
        line
    }

    #[inline(always)]
    fn raw(&mut self, json: &str) -> &mut Self {
        self.bytes.extend_from_slice(json.as_bytes());
        self
    }

    #[inline(always)]
    fn key(&mut self, key: &'static str) -> &mut Self {
        self.raw(",\"").raw(key).raw("\":")
    }

    fn value(&mut self, value: impl Serialize) -> &mut Self {
        serde_json::to_writer(&mut self.bytes, &value).expect("a vector takes any value");
        self
    }

    #[inline(always)]
    pub fn field(&mut self, key: &'static str, value: impl Serialize) -> &mut Self {
        self.key(key).value(value)
    }

    /// Leaves the key out if there is no value.
    pub fn optional(&mut self, key: &'static str, value: Option<impl Serialize>) -> &mut Self {
        if value.is_some() { self.field(key, value) } else { self }
    }

    /// As [`super::Address`] has it, or null.
    #[inline(always)]
    pub fn address(&mut self, key: &'static str, address: impl Into<Option<u64>>) -> &mut Self {
        let Some(address) = address.into() else { return self.field(key, ()) };
        self.text.clear();
        push_address(&mut self.text, address.into());
        self.key(key).bytes.push(b'"');
        self.bytes.extend_from_slice(self.text.as_bytes());
        self.raw("\"")
    }

    /// The keys of `valued`.
    pub fn valued(&mut self, valued: Valued<'_>) -> &mut Self {
        let mut text = std::mem::take(&mut self.text);
        text.clear();
        let is_known = valued.known().map(|value| value.write(&mut text, Style::default())).is_some();
        self.field("value", is_known.then_some(&text));
        self.text = text;
        self.optional("unavailable", valued.unavailable())
            .optional("target", valued.known().and_then(Target::of))
            .optional("pointers", valued.pointers())
    }

    /// A list of [`super::Named`] values.
    pub fn named<'a>(&mut self, key: &'static str, all: impl Iterator<Item = (&'a str, &'a Value)>) -> &mut Self {
        self.key(key).raw("[");
        for (index, (name, value)) in all.enumerate() {
            self.raw(if index == 0 { "" } else { "," });
            self.raw("{\"name\":").value(name).valued(Valued(Some(value))).raw("}");
        }
        self.raw("]")
    }

    pub fn finish(&mut self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.raw("}\n").bytes)
    }
}
