//! Bytes to text, as C would print them. Every value that stacklens shows is spelled here.

use super::{Count, Kind, Member, Type};

/// The longest string that is read and shown.
pub const MOST_TEXT: usize = 64;
/// The most scalars that one value shows before `...`.
const MOST_SCALARS: usize = 64;

/// Why a value is not shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{}", self.words())]
#[allow(missing_docs)]
pub enum Why {
    OptimisedOut,
    NotAssigned,
    MaybeAssigned,
    OutOfScope,
    NoFrame,
    NotRecorded,
    NoDebugInfo,
    UnknownType,
    RustAbi,
    UnknownPlace,
}

impl Why {
    /// The words that reports use.
    pub fn words(self) -> &'static str {
        match self {
            Self::OptimisedOut => "optimised out",
            Self::NotAssigned => "not assigned yet",
            Self::MaybeAssigned => "not known to be assigned",
            Self::OutOfScope => "out of scope",
            Self::NoFrame => "its frame is not standing",
            Self::NotRecorded => "not recorded",
            Self::NoDebugInfo => "no debug info",
            Self::UnknownType => "type not known",
            Self::RustAbi => "Rust's ABI does not say where",
            Self::UnknownPlace => "the debug info does not say where",
        }
    }
}

/// A value as text, or the reason that there is none.
pub type Value = Result<String, Why>;

/// Gives the bytes at an address: at most [`MOST_TEXT`], and none if they are not known.
pub type Peek<'a> = &'a dyn Fn(u64) -> Vec<u8>;

/// Spells a value. A `None` byte is unknown and shows as `?`; bytes missing at the end show as `...`.
pub fn format(ty: &Type, bytes: &[Option<u8>], peek: Peek<'_>) -> Value {
    if matches!(ty.kind, Kind::Opaque) {
        return Err(Why::UnknownType);
    }
    if ty.is_scalar() && bits(bytes, 0, ty.size.min(10) * 8).is_none() {
        return Err(Why::OptimisedOut);
    }
    if matches!(ty.kind, Kind::BitInt { .. }) && bit_int_width(ty, bytes).is_none() {
        return Err(Why::UnknownType);
    }
    let mut printer = Printer { text: String::with_capacity(24), budget: MOST_SCALARS, peek };
    printer.value(ty, bytes);
    Ok(printer.text)
}

/// How many low bits of a `_BitInt` to read. If its width is not stated, only a value that is the same at every width
/// of its size can be read.
fn bit_int_width(ty: &Type, bytes: &[Option<u8>]) -> Option<u64> {
    let Kind::BitInt { signed, width } = ty.kind else { return None };
    if width.is_some() {
        return width.filter(|&width| width <= 128);
    }
    let all = ty.size.saturating_mul(8);
    let shared = if ty.size == 1 { 0 } else { all / 2 };
    let upper = bits(bytes, 0, all)? >> shared;
    (upper == 0 || signed && u64::from(upper.count_ones()) == all - shared).then_some(all)
}

/// Reads a little-endian field.
fn bits(bytes: &[Option<u8>], start: u64, width: u64) -> Option<u128> {
    let covering =
        bytes.get((start / 8) as usize..start.checked_add(width)?.div_ceil(8) as usize).filter(|b| b.len() <= 16)?;
    let whole = covering.iter().rev().try_fold(0_u128, |sum, byte| Some(sum << 8 | u128::from((*byte)?)))?;
    (width > 0).then(|| whole >> (start % 8) & u128::MAX >> (128 - width))
}

struct Printer<'a> {
    text: String,
    budget: usize,
    peek: Peek<'a>,
}

impl Printer<'_> {
    fn value(&mut self, ty: &Type, bytes: &[Option<u8>]) {
        let from = |offset: u64| bytes.get(offset as usize..).unwrap_or_default();
        match &ty.kind {
            Kind::Complex(part) => {
                self.value(part, bytes);
                self.text.push_str(" + ");
                self.value(part, from(part.size));
                self.text.push('i');
            }
            Kind::Array { element, count: Count::Fixed(count), .. } => {
                match text_in(element, &bytes[..bytes.len().min(*count as usize)]) {
                    Some(text) => quote(&mut self.text, &text, text.len() as u64 == *count),
                    None => self.list(
                        0..*count,
                        |i| from(i.saturating_mul(element.size)).is_empty(),
                        |this, i| this.value(element, from(i * element.size)),
                    ),
                }
            }
            Kind::Record { members, .. } => {
                let members = members
                    .iter()
                    .filter(|member| !matches!(&member.ty.kind, Kind::Record { members, .. } if members.is_empty()));
                self.list(
                    members,
                    |m| m.ty.size > 0 && from(m.bit_offset / 8).is_empty(),
                    |this, member| this.member(member, bytes),
                );
            }
            Kind::Array { .. } | Kind::Opaque => self.text.push_str("{...}"),
            Kind::BitInt { .. } => {
                let width = bit_int_width(ty, bytes).unwrap_or(0);
                self.scalar(ty, bits(bytes, 0, width), width);
            }
            Kind::X87 => self.scalar(ty, bits(bytes, 0, 80), 80),
            _ => self.scalar(ty, bits(bytes, 0, ty.size.saturating_mul(8)), ty.size.saturating_mul(8)),
        }
    }

    fn list<T: Copy>(
        &mut self,
        items: impl Iterator<Item = T>,
        is_cut: impl Fn(T) -> bool,
        print: impl Fn(&mut Self, T),
    ) {
        self.text.push('{');
        for (i, item) in items.enumerate() {
            self.text.push_str(if i == 0 { "" } else { ", " });
            if self.budget == 0 || is_cut(item) {
                self.text.push_str("...");
                break;
            }
            self.budget -= 1;
            print(self, item);
        }
        self.text.push('}');
    }

    fn member(&mut self, member: &Member, bytes: &[Option<u8>]) {
        if !member.name.is_empty() {
            self.text.push_str(&member.name);
            self.text.push_str(" = ");
        }
        match member.bits {
            Some(width) => self.scalar(&member.ty, bits(bytes, member.bit_offset, width), width),
            None => self.value(&member.ty, bytes.get((member.bit_offset / 8) as usize..).unwrap_or_default()),
        }
    }

    fn scalar(&mut self, ty: &Type, raw: Option<u128>, width: u64) {
        let Some(raw) = raw else { return self.text.push('?') };
        let extended =
            |signed: bool| if signed { (raw << (128 - width)) as i128 >> (128 - width) } else { raw as i128 };
        let (text, mut digits) = (&mut self.text, itoa::Buffer::new());
        match &ty.kind {
            Kind::Bool if raw <= 1 => text.push_str(if raw == 1 { "true" } else { "false" }),
            Kind::Integer { signed: true } | Kind::BitInt { signed: true, .. } => {
                text.push_str(digits.format(extended(true)))
            }
            Kind::Char { signed } => {
                text.extend([digits.format(extended(*signed)), " '"]);
                escape(text, raw as u8, '\'');
                text.push('\'');
            }
            Kind::Enum { signed, names } => match names.iter().find(|(value, _)| *value == extended(*signed)) {
                Some((_, name)) => text.push_str(name),
                None => text.push_str(digits.format(extended(*signed))),
            },
            Kind::Pointer { text: is_text } => {
                let bytes = if *is_text && raw != 0 { (self.peek)(raw as u64) } else { Vec::new() };
                if bytes.is_empty() { push_address(text, raw) } else { quote(text, &bytes, false) }
            }
            Kind::Float | Kind::X87 => text.push_str(&real(raw, width)),
            _ => text.push_str(digits.format(raw)),
        }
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
    out.extend((0..digits).rev().map(|at| char::from(b"0123456789abcdef"[(number >> (4 * at)) as usize & 15] & 0x7f)));
}

/// The known bytes at the start of a `char` array, up to and with its NUL.
fn text_in(element: &Type, bytes: &[Option<u8>]) -> Option<Vec<u8>> {
    matches!(element.kind, Kind::Char { signed: true }).then_some(())?;
    let text: Vec<u8> = bytes.iter().map_while(|byte| *byte).take(MOST_TEXT).collect();
    (!text.is_empty()).then_some(text)
}

/// The string literal of `bytes` up to a NUL, with `...` if there is none.
pub fn quoted(bytes: &[u8]) -> String {
    let mut text = String::new();
    quote(&mut text, bytes, false);
    text
}

/// Writes a string literal of `bytes` up to a NUL, with `...` if neither a NUL nor `complete` ends it.
fn quote(out: &mut String, bytes: &[u8], complete: bool) {
    let end = bytes.iter().position(|&byte| byte == 0);
    out.push('"');
    for chunk in bytes[..end.unwrap_or(bytes.len())].utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_ascii() || c.is_control() {
                c.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| escape(out, byte, '"'));
            } else {
                out.push(c);
            }
        }
        chunk.invalid().iter().for_each(|&byte| escape(out, byte, '"'));
    }
    out.push_str(if end.is_some() || complete { "\"" } else { "\"..." });
}

fn escape(out: &mut String, byte: u8, quote: char) {
    match char::from(byte) {
        '\n' => out.push_str("\\n"),
        '\t' => out.push_str("\\t"),
        '\r' => out.push_str("\\r"),
        c if c == quote || c == '\\' => out.extend(['\\', c]),
        c @ ' '..='~' => out.push(c),
        _ => out.extend([b'\\', b'0' + (byte >> 6), b'0' + (byte >> 3 & 7), b'0' + (byte & 7)].map(char::from)),
    }
}

/// The shortest digits that read back as the same `float` or `double`; wider types get a `double`'s digits.
fn real(raw: u128, width: u64) -> String {
    let scientific = match width {
        32 => format!("{:e}", f32::from_bits(raw as u32)),
        64 => format!("{:e}", f64::from_bits(raw as u64)),
        16 => widened(raw, 5, 10, 10),
        80 => widened(raw, 15, 64, 63),
        128 => widened(raw, 15, 112, 112),
        _ => return format!("{raw:#x}"),
    };
    let Some((digits, exponent)) = scientific.split_once('e') else { return scientific.to_lowercase() };
    match (exponent.parse::<i32>().unwrap_or(0), scientific.parse::<f64>()) {
        (-4..17, Ok(number)) => number.to_string(),
        (exponent, _) => format!("{digits}e{exponent:+03}"),
    }
}

/// A binary format that Rust lacks, in Rust's scientific notation. `point` of its `stored` bits are fraction.
fn widened(raw: u128, exponent_bits: u32, stored: u32, point: u32) -> String {
    let sign = if raw >> (exponent_bits + stored) & 1 == 1 { -1.0 } else { 1.0 };
    let all_ones = (1 << exponent_bits) - 1;
    let (biased, fraction) = ((raw >> stored) as i32 & all_ones, raw & ((1 << point) - 1));
    if biased == all_ones {
        return if fraction == 0 { sign * f64::INFINITY } else { f64::NAN }.to_string();
    }
    let mantissa = (fraction | u128::from(biased != 0) << point) as f64 / 2_f64.powi(point as i32);
    let exponent = biased.max(1) - all_ones / 2;
    if mantissa == 0.0 || exponent.abs() < f64::MAX_EXP - 2 {
        return format!("{:e}", sign * mantissa * 2_f64.powi(exponent.clamp(-1022, 1022)));
    }
    // Past a double's range, logarithms keep about ten digits.
    let log = mantissa.log10() + f64::from(exponent) * std::f64::consts::LOG10_2 + 1e-12;
    format!("{}e{}", sign * (10_f64.powf(log - log.floor()) * 1e9).round() / 1e9, log.floor())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reals_read_as_c_prints_them() {
        let double = |number: f64| real(number.to_bits().into(), 64);
        assert_eq!([2.5, 100.0, 1e20, -1.5e-7, f64::NAN].map(double), ["2.5", "100", "1e+20", "-1.5e-07", "nan"]);
        assert_eq!(real(0.1_f32.to_bits().into(), 32), "0.1");
        assert_eq!(real(0xc000_a000_0000_0000_0000, 80), "-2.5");
        assert_eq!(real(0x73e6_d1ba_8323_fe55_8c61, 80), "1e+4000");
        assert_eq!(real(0x3e00, 16), "1.5");
    }

    #[test]
    fn strings_are_escaped_and_say_when_they_are_cut() {
        assert_eq!(quoted(b"a\"\x1b[0m\n\xff\0rest"), r#""a\"\033[0m\n\377""#);
        assert_eq!(quoted("é".as_bytes()), "\"é\"...");
    }
}
