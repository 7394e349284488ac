//! Bytes and a type in, a tree out.

mod library;
mod records;

use super::{Accessor, AddressSpace, Group, Item, MAX_TEXT, Notation, Pointer, Real, Storage, Value, Why};
use crate::binary::{Count, Kind, Language, Type};

/// How much is read of one value.
#[derive(Clone, Copy)]
struct Limits {
    /// Members and elements.
    parts: usize,
    /// Of each string.
    characters: usize,
    /// References, smart pointers and containers, each inside the last.
    depth: usize,
}

const USUAL: Limits = Limits { parts: 64, characters: MAX_TEXT, depth: 8 };
const WHOLE: Limits = Limits { parts: 1 << 20, characters: 1 << 20, depth: 8 };

/// Reads as much of a value as fits in a report. A byte that is not known is so for the reason `missing`.
pub fn read(ty: &Type, storage: Storage<'_>, missing: Why, space: &dyn AddressSpace) -> Value {
    Reader { limits: USUAL, parts_left: USUAL.parts, depth: 0, missing, space }.value(ty, storage)
}

/// Like [`read`], for up to a million elements or characters.
pub fn read_whole(ty: &Type, storage: Storage<'_>, missing: Why, space: &dyn AddressSpace) -> Value {
    Reader { limits: WHOLE, parts_left: WHOLE.parts, depth: 0, missing, space }.value(ty, storage)
}

struct Reader<'a> {
    limits: Limits,
    parts_left: usize,
    depth: usize,
    missing: Why,
    space: &'a dyn AddressSpace,
}

impl Reader<'_> {
    fn value(&mut self, ty: &Type, storage: Storage<'_>) -> Value {
        match &ty.kind {
            Kind::Opaque | Kind::Function => Value::Unknown(Why::UnknownType),
            Kind::Complex(part) => {
                Value::Complex([self.value(part, storage), self.value(part, storage.skip(part.size))].into())
            }
            Kind::Array { element, count: Count::Fixed(count), .. } => match self.array(element, *count, storage) {
                Value::Array { elements, cut } if ty.language == Language::Rust => {
                    let items =
                        (0..).zip(elements).map(|(index, value)| Item { key: Some(Accessor::Element(index)), value });
                    let (notation, length) = (Notation::Brackets, Some(Value::Unsigned((*count).into())));
                    Group { name: "".into(), notation, items: items.collect(), cut, length }.into()
                }
                array => array,
            },
            Kind::Array { .. } => Value::Array { elements: Vec::new(), cut: true },
            Kind::Record { .. } => self.record(ty, storage),
            Kind::Variants(all) => self.variant(all, storage),
            Kind::Library(library) => self.library(ty, &library.form, storage),
            Kind::Pointer { text, reference, .. } => {
                let Some(address) = storage.word(self.space, 0) else { return Value::Unknown(self.missing) };
                let pointer = Pointer::plain(address, storage.address, ty);
                let string = (*text && address != 0).then(|| self.c_string(address)).flatten();
                string.unwrap_or_else(|| if *reference { self.reference(&pointer) } else { self.pointer(&pointer) })
            }
            Kind::BitInt { signed, width } => self.bit_int(ty, *signed, *width, storage),
            Kind::X87 => self.scalar(ty, storage, 0, 80),
            _ => self.scalar(ty, storage, 0, ty.size.saturating_mul(8)),
        }
    }

    /// Whether one more part may be read.
    fn take_part(&mut self) -> bool {
        let has_room = self.parts_left > 0;
        self.parts_left -= usize::from(has_room);
        has_room
    }

    fn array(&mut self, element: &Type, count: u64, storage: Storage<'_>) -> Value {
        if matches!(element.kind, Kind::Char { signed: true }) {
            let known = storage.prefix(self.space, self.limits.characters.min(count as usize));
            if !known.is_empty() {
                let fills_array = known.len() as u64 == count;
                return text(None, known, fills_array);
            }
        }
        let mut elements = Vec::with_capacity(self.parts_left.min(count as usize));
        for index in 0..count {
            let storage = storage.skip(index.saturating_mul(element.size));
            if storage.is_exhausted() || !self.take_part() {
                return Value::Array { elements, cut: true };
            }
            elements.push(self.value(element, storage));
        }
        Value::Array { elements, cut: false }
    }

    fn pointer(&self, pointer: &Pointer<'_>) -> Value {
        Value::Pointer { address: pointer.address, target: self.space.target(pointer) }
    }

    /// The string at `address`, if any of it is known.
    fn c_string(&self, address: u64) -> Option<Value> {
        let (mut bytes, mut piece) = (Vec::new(), Vec::new());
        while bytes.is_empty() || piece.len() == MAX_TEXT && !piece.contains(&0) && bytes.len() < self.limits.characters
        {
            piece = self.space.text_at(address.wrapping_add(bytes.len() as u64));
            bytes.extend(&piece);
            bytes.first()?;
        }
        Some(text(Some(address), bytes, false))
    }

    /// If the `width` of a `_BitInt` is not stated, only a value that is the same at every width of its size is known.
    fn bit_int(&self, ty: &Type, signed: bool, width: Option<u64>, storage: Storage<'_>) -> Value {
        let all = ty.size.saturating_mul(8);
        let shared = if ty.size == 1 { 0 } else { all / 2 };
        let is_extension = |upper: u128| upper == 0 || signed && u64::from(upper.count_ones()) == all - shared;
        let is_ambiguous =
            width.is_none() && storage.bits(self.space, 0, all).is_some_and(|raw| !is_extension(raw >> shared));
        match width.unwrap_or(all) {
            width @ ..=128 if !is_ambiguous => self.scalar(ty, storage, 0, width),
            _ => Value::Unknown(Why::UnknownType),
        }
    }

    /// The scalar in the `width` bits from bit `start` on.
    fn scalar(&self, ty: &Type, storage: Storage<'_>, start: u64, width: u64) -> Value {
        let Some(raw) = storage.bits(self.space, start, width) else { return Value::Unknown(self.missing) };
        let unused = 128 - width;
        let extended = |signed: bool| if signed { (raw << unused) as i128 >> unused } else { raw as i128 };
        match &ty.kind {
            Kind::Bool if raw <= 1 => Value::Bool(raw == 1),
            Kind::Integer { signed: true } | Kind::BitInt { signed: true, .. } => Value::Signed(extended(true)),
            Kind::Char { signed } => Value::Char(extended(*signed) as i16),
            Kind::Enum { signed, names } => match names.iter().find(|(number, _)| *number == extended(*signed)) {
                Some((_, name)) => Value::Enumerator(name.clone()),
                None => Value::Signed(extended(*signed)),
            },
            Kind::CodePoint => char::from_u32(raw as u32).map_or(Value::Unsigned(raw), Value::CodePoint),
            Kind::Float | Kind::X87 => Real::new(raw, width).map_or(Value::Unknown(Why::UnknownType), Value::Real),
            _ => Value::Unsigned(raw),
        }
    }
}

/// The string in `bytes`, which ends at a NUL, or else with them if they are `complete`.
pub(super) fn text(address: Option<u64>, mut bytes: Vec<u8>, complete: bool) -> Value {
    let end = bytes.iter().position(|&byte| byte == 0);
    bytes.truncate(end.unwrap_or(bytes.len()));
    Value::Text { address, bytes: bytes.into(), cut: end.is_none() && !complete }
}

#[cfg(test)]
mod tests {
    use super::{Kind, Storage, Type, USUAL, Value, Why, read};
    use crate::value::build::{Bytes, array, array_of, member, pointer_type, record, record_of, short, text, ty};

    const UNKNOWN: Value = Value::Unknown(Why::NotAssigned);

    fn known(bytes: &[u8]) -> Vec<Option<u8>> {
        bytes.iter().copied().map(Some).collect()
    }

    /// Memory holds `"hi"` at 0x10, and a string without an end at 0x20.
    fn value(ty: &Type, bytes: &[Option<u8>]) -> Value {
        let memory = Bytes(vec![(0x10, b"hi\0rest".into()), (0x20, b"on".into())]);
        read(ty, Storage::of(bytes, None), Why::NotAssigned, &memory)
    }

    #[test]
    fn integers_keep_their_sign_and_width() {
        assert_eq!(value(&short(), &known(&[0xfe, 0xff])), Value::Signed(-2));
        assert_eq!(value(&ty(16, Kind::Integer { signed: false }), &known(&[0xff; 16])), Value::Unsigned(u128::MAX));
        assert_eq!(value(&ty(1, Kind::Char { signed: false }), &known(&[200])), Value::Char(200));
        assert_eq!(value(&ty(1, Kind::Bool), &known(&[2])), Value::Unsigned(2));
        let colour = ty(1, Kind::Enum { signed: true, names: vec![(-1, "NONE".into())] });
        assert_eq!(value(&colour, &known(&[0xff])), Value::Enumerator("NONE".into()));
        assert_eq!(value(&colour, &known(&[3])), Value::Signed(3));
    }

    #[test]
    fn an_unknown_byte_hides_only_its_own_part() {
        assert_eq!(value(&short(), &[Some(1), None]), UNKNOWN);
        let bytes = [Some(1), Some(0), None, Some(0)];
        assert_eq!(value(&array_of(short(), 2), &bytes), array([Value::Signed(1), UNKNOWN]));
    }

    #[test]
    fn a_pointer_inside_a_record_keeps_its_address() {
        let members = vec![
            member("name", pointer_type(true), 0, None),
            member("low", short(), 64, Some(3)),
            member("high", short(), 67, Some(9)),
        ];
        let entry = record_of(16, members);
        let bytes = known(&[0x10, 0, 0, 0, 0, 0, 0, 0, 0b1111_1101, 0b0000_0001]);
        let expected = [("name", text(0x10, "hi")), ("low", Value::Signed(-3)), ("high", Value::Signed(63))];
        assert_eq!(value(&entry, &bytes), record(expected));
    }

    #[test]
    fn strings_say_when_they_go_on() {
        let behind = |address: u64| value(&pointer_type(true), &known(&address.to_le_bytes()));
        assert_eq!([0x10, 0x20, 0x30].map(|at| behind(at).to_string()), ["\"hi\"", "\"on\"...", "0x30"]);
        let chars = array_of(ty(1, Kind::Char { signed: true }), 3);
        assert_eq!(value(&chars, &known(b"abcd")).to_string(), "\"abc\"");
        assert_eq!(value(&chars, &[Some(b'a'), None, None]).to_string(), "\"a\"...");
    }

    #[test]
    fn an_aggregate_is_cut_where_its_bytes_or_the_limit_end() {
        let long = array_of(short(), u64::MAX / 2);
        assert_eq!(value(&long, &known(&[7, 0])), Value::Array { elements: vec![Value::Signed(7)], cut: true });
        let zeros = vec![Value::Signed(0); USUAL.parts];
        assert_eq!(value(&long, &known(&[0; 1024])), Value::Array { elements: zeros, cut: true });
    }
}
