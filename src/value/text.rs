//! A tree to text, as its language would print it. Every value that stacklens shows is spelled here.

use super::{Accessor, Group, Indirect, Item, Notation, Value, Why, read};
use std::fmt;

/// A run of so many equal elements is counted, if [`Style::counts_repeats`].
const MIN_REPEATS: usize = 8;

/// How a value is spelled. The default is how JSON has it.
#[derive(Clone, Copy, Default)]
pub struct Style<'a> {
    /// Gives a shorter spelling of an address, if it has one.
    pub address: Option<&'a dyn Fn(u64) -> Option<String>>,
    /// A pointer that knows where it leads says that instead of its address.
    pub targets: bool,
    /// An array of scalars reads `{7, 0 × 63}`.
    pub counts_repeats: bool,
    /// No space follows a comma.
    pub tight: bool,
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelled(Style::default()))
    }
}

impl Value {
    /// Its text, which is `?` if it is unknown.
    pub fn spelled(&self, style: Style<'_>) -> String {
        let mut text = String::with_capacity(24);
        self.write(&mut text, style);
        text
    }

    /// Appends its text to `out`.
    pub fn write(&self, out: &mut String, style: Style<'_>) {
        let mut digits = itoa::Buffer::new();
        match self {
            Self::Unknown(_) => out.push('?'),
            Self::Bool(truth) => out.push_str(if *truth { "true" } else { "false" }),
            Self::Signed(number) => out.push_str(digits.format(*number)),
            Self::Unsigned(number) => out.push_str(digits.format(*number)),
            Self::Char(number) => {
                out.extend([digits.format(*number), " '"]);
                escape(out, *number as u8, '\'');
                out.push('\'');
            }
            Self::CodePoint(character) => out.extend(['\''].into_iter().chain(character.escape_debug()).chain(['\''])),
            Self::Enumerator(name) => out.push_str(name),
            Self::Real(real) => real.write(out),
            Self::Complex(parts) => {
                parts[0].write(out, style);
                out.push_str(" + ");
                parts[1].write(out, style);
                out.push('i');
            }
            Self::Pointer { target: Some(target), .. } if style.targets => {
                out.extend(["→", &target.name]);
                if let Some(ended) = target.ended {
                    out.extend([" (", ended, ")"]);
                }
            }
            Self::Pointer { address: 0, .. } if style.targets => out.push_str("NULL"),
            Self::Pointer { address, .. } => match style.address.and_then(|shorten| shorten(*address)) {
                Some(short) => out.push_str(&short),
                None => push_address(out, (*address).into()),
            },
            Self::Text { bytes, cut, .. } => quote(out, bytes, *cut),
            Self::Array { elements, cut } if style.counts_repeats && elements.iter().all(Self::is_scalar) => {
                out.push('{');
                repeats(out, &Vec::from_iter(elements), *cut, style);
                out.push('}');
            }
            Self::Array { elements, cut } => {
                list(out, elements, *cut, style, |out, element| element.write_part(out, style))
            }
            Self::Record { fields, cut } => list(out, fields, *cut, style, |out, field| {
                if !field.name.is_empty() {
                    out.extend([&field.name, " = "]);
                }
                field.value.write_part(out, style);
            }),
            Self::Group(group) => group.write(out, style),
            Self::Indirect(indirect) => indirect.write(out, style),
        }
    }

    fn write_part(&self, out: &mut String, style: Style<'_>) {
        match self {
            Self::Unknown(Why::UnknownType) => out.push_str("{...}"),
            _ => self.write(out, Style { counts_repeats: false, ..style }),
        }
    }

    fn is_scalar(&self) -> bool {
        !matches!(self, Self::Text { .. } | Self::Array { .. } | Self::Record { .. } | Self::Unknown(Why::UnknownType))
            && !matches!(self, Self::Group(_) | Self::Indirect(_))
    }
}

impl Group {
    fn write(&self, out: &mut String, style: Style<'_>) {
        let (open, close) = match self.notation {
            Notation::Braces | Notation::Map => ("{", "}"),
            Notation::Brackets => ("[", "]"),
            Notation::Tuple => ("(", ")"),
            Notation::Struct => (" { ", " }"),
        };
        out.extend([&self.name, open]);
        let is_element = |item: &Item| matches!(item.key, Some(Accessor::Element(_))) && item.value.is_scalar();
        if style.counts_repeats && self.items.iter().all(is_element) {
            repeats(out, &Vec::from_iter(self.items.iter().map(|item| &item.value)), self.cut, style);
        } else {
            separated(out, &self.items, self.cut, style, |out, item| self.write_item(out, item, style));
        }
        if let Some(length) = self.length.as_ref().filter(|_| self.cut) {
            out.extend([" ", &length.to_string(), " in all"]);
        }
        out.push_str(close);
    }

    fn write_item(&self, out: &mut String, item: &Item, style: Style<'_>) {
        match (&item.key, self.notation) {
            (Some(Accessor::Member(name)), Notation::Struct) => out.extend([name, ": "]),
            (Some(Accessor::Member(name)), Notation::Braces) if !name.is_empty() => out.extend([name, " = "]),
            (Some(Accessor::Key(key)), notation) => {
                let (before, after) = if notation == Notation::Map { ("", ": ") } else { ("[", "] = ") };
                out.push_str(before);
                key.write_part(out, style);
                out.push_str(after);
            }
            _ => {}
        }
        item.value.write_part(out, style);
    }
}

impl Indirect {
    fn write(&self, out: &mut String, style: Style<'_>) {
        if let ("" | "&", Some(content)) = (self.name, &self.content) {
            out.push_str(self.name);
            return content.write(out, style);
        }
        // A node is shown once, under its own name, and not inside each that leads to it.
        let is_named =
            style.targets && self.is_linked && matches!(self.pointer, Value::Pointer { target: Some(_), .. });
        if is_named && self.owners.is_none() {
            return self.pointer.write(out, style);
        }
        out.extend([self.name, "("]);
        self.content.as_ref().filter(|_| !is_named).unwrap_or(&self.pointer).write(out, style);
        if let Some((word, count)) = self.owners {
            out.extend([style.separator(), word, " = ", itoa::Buffer::new().format(count)]);
        }
        out.push(')');
    }
}

impl Style<'_> {
    fn separator(self) -> &'static str {
        if self.tight { "," } else { ", " }
    }
}

/// Writes scalars, and counts those that come many times in a row.
fn repeats(out: &mut String, scalars: &[&Value], cut: bool, style: Style<'_>) {
    let runs = scalars.chunk_by(|a, b| a.reads_as(b));
    let runs = runs.flat_map(|run| run.chunks(if run.len() < MIN_REPEATS { 1 } else { run.len() }));
    separated(out, runs, cut, style, |out, run| {
        run[0].write_part(out, style);
        if run.len() > 1 {
            out.extend([" × ", itoa::Buffer::new().format(run.len())]);
        }
    });
}

fn list<T>(
    out: &mut String,
    items: impl IntoIterator<Item = T>,
    cut: bool,
    style: Style<'_>,
    write: impl Fn(&mut String, T),
) {
    out.push('{');
    separated(out, items, cut, style, write);
    out.push('}');
}

fn separated<T>(
    out: &mut String,
    items: impl IntoIterator<Item = T>,
    cut: bool,
    style: Style<'_>,
    write: impl Fn(&mut String, T),
) {
    let mut separator = "";
    for item in items {
        out.push_str(separator);
        write(out, item);
        separator = style.separator();
    }
    if cut {
        out.extend([separator, "..."]);
    }
}

/// Writes what `{:#x}` would, several times faster.
pub fn push_address(out: &mut String, address: u128) {
    out.push_str("0x");
    push_hex(out, address, 1);
}

/// Writes `number` in hexadecimal, with at least so many `digits`.
pub fn push_hex(out: &mut String, number: u128, digits: usize) {
    let digits = digits.max((u128::BITS - number.leading_zeros()).div_ceil(4) as usize);
    let nibbles = (0..digits).rev().map(|at| (number >> (4 * at)) as usize & 15);
    // The mask shows the compiler that each character takes one byte.
    out.extend(nibbles.map(|nibble| char::from(b"0123456789abcdef"[nibble] & 0x7f)));
}

/// The string literal of `bytes` up to a NUL, with `...` if there is none.
pub fn quoted(bytes: &[u8]) -> String {
    read::text(None, bytes.to_vec(), false).to_string()
}

fn quote(out: &mut String, bytes: &[u8], cut: bool) {
    out.push('"');
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_ascii() || c.is_control() {
                c.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| escape(out, byte, '"'));
            } else {
                out.push(c);
            }
        }
        chunk.invalid().iter().for_each(|&byte| escape(out, byte, '"'));
    }
    out.push_str(if cut { "\"..." } else { "\"" });
}

fn escape(out: &mut String, byte: u8, quote: char) {
    match char::from(byte) {
        '\n' => out.push_str("\\n"),
        '\t' => out.push_str("\\t"),
        '\r' => out.push_str("\\r"),
        c if c == quote || c == '\\' => out.extend(['\\', c]),
        c @ ' '..='~' => out.push(c),
        _ => {
            let octal_digits = [byte >> 6, byte >> 3 & 7, byte & 7];
            out.push('\\');
            out.extend(octal_digits.map(|digit| char::from(b'0' + digit)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Style, Value, quoted};
    use crate::value::build::{numbers, pointer, record, text};

    #[test]
    fn strings_are_escaped_and_say_when_they_are_cut() {
        assert_eq!(quoted(b"a\"\x1b[0m\n\xff\0rest"), r#""a\"\033[0m\n\377""#);
        assert_eq!(quoted("é".as_bytes()), "\"é\"...");
    }

    #[test]
    fn only_pointers_are_shortened() {
        let value = record([("label", text(0x10, "0x7fff1234")), ("next", pointer(0x7fff_1234))]);
        let style = Style { address: Some(&|address| Some(format!("{:x}", address & 0xffff))), ..Style::default() };
        assert_eq!(value.spelled(style), r#"{label = "0x7fff1234", next = 1234}"#);
    }

    #[test]
    fn long_runs_are_counted() {
        let style = Style { counts_repeats: true, ..Style::default() };
        assert_eq!(numbers(&[7, 7, 0, 0, 0, 0, 0, 0, 0, 0]).spelled(style), "{7, 7, 0 × 8}");
        let commas = Value::Array { elements: vec![Value::Char(b','.into()); 9], cut: true };
        assert_eq!(commas.spelled(style), "{44 ',' × 9, ...}");
    }
}
