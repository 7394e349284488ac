//! Structs, classes and enums, each in its language's notation.

use super::Reader;
use crate::{
    binary::{Kind, Language, Member, Type, Variants},
    value::{Accessor, Field, Group, Item, Notation, Storage, Value, Why, parts},
};
use std::rc::Rc;

impl Reader<'_> {
    pub(super) fn record(&mut self, ty: &Type, storage: Storage<'_>) -> Value {
        if ty.language == Language::Rust {
            return self.rust_record(ty, storage, Member::accessor);
        }
        let mut fields = Vec::new();
        for (base, offset) in parts::virtual_bases(ty, storage, self.space) {
            // It may lie outside the bytes at hand, when those are a base class's.
            let inside = offset.filter(|&offset| offset < ty.size).map(|offset| storage.skip(offset));
            let outside = || Some(Storage::at(storage.address?.wrapping_add(offset?)));
            let value = inside.or_else(outside).map(|storage| self.base(&base.ty, storage));
            let why = if storage.word(self.space, 0).is_some() { Why::NotRecorded } else { self.missing };
            fields.push(Field {
                name: base.name.clone(),
                transparent: true,
                value: value.unwrap_or(Value::Unknown(why)),
            });
        }
        let cut = self.fields(ty, storage, &mut fields);
        flattened(fields, cut)
    }

    /// A base class's part of an object, without the virtual bases, which belong to the whole.
    fn base(&mut self, ty: &Type, storage: Storage<'_>) -> Value {
        if !matches!(ty.kind, Kind::Record { .. }) {
            return self.value(ty, storage);
        }
        let mut fields = Vec::new();
        let cut = self.fields(ty, storage, &mut fields);
        flattened(fields, cut)
    }

    /// Adds the members, and says whether some are left out.
    fn fields(&mut self, ty: &Type, storage: Storage<'_>, fields: &mut Vec<Field>) -> bool {
        for member in ty.members().iter().filter(|member| !member.is_hidden && !member.ty.is_empty()) {
            let Some(value) = self.member(member, storage) else { return true };
            fields.push(Field { name: member.name.clone(), transparent: member.accessor().is_none(), value });
        }
        false
    }

    /// None if no more may be read.
    fn member(&mut self, member: &Member, storage: Storage<'_>) -> Option<Value> {
        let own = storage.skip(member.bit_offset / 8);
        if member.ty.size > 0 && own.is_exhausted() || !self.take_part() {
            return None;
        }
        Some(match member.bits {
            Some(width) => self.scalar(&member.ty, storage, member.bit_offset, width),
            None if member.is_base => self.base(&member.ty, own),
            None => self.value(&member.ty, own),
        })
    }

    pub(super) fn group(
        &mut self,
        name: Rc<str>,
        notation: Notation,
        members: &[Member],
        storage: Storage<'_>,
        key: fn(&Member) -> Option<Accessor>,
    ) -> Value {
        let item = |member| Some(Item { key: key(member), value: self.member(member, storage)? });
        let items: Vec<_> = members.iter().map_while(item).collect();
        Group { name, notation, cut: items.len() < members.len(), items, length: None }.into()
    }

    fn rust_record(&mut self, ty: &Type, storage: Storage<'_>, key: fn(&Member) -> Option<Accessor>) -> Value {
        let name = match ty.short_name() {
            closure if closure.starts_with("{closure") => "closure".into(),
            name => name.clone(),
        };
        match ty.members().first() {
            None => Value::Enumerator(name),
            Some(_) if name.starts_with('(') => self.group("".into(), Notation::Tuple, ty.members(), storage, key),
            Some(first) if &*first.name == "0" => self.group(name, Notation::Tuple, ty.members(), storage, key),
            Some(_) => self.group(name, Notation::Struct, ty.members(), storage, Member::accessor),
        }
    }

    pub(super) fn variant(&mut self, all: &Variants, storage: Storage<'_>) -> Value {
        match parts::active_variant(all, storage, self.missing, self.space) {
            Ok(variant) => match &variant.content {
                // The source has no `.0` for what is in a `Some`.
                Some(content) if content.language == Language::Rust => self.rust_record(content, storage, |_| None),
                Some(content) => self.value(content, storage),
                None => Value::Enumerator(variant.name.clone()),
            },
            Err(why) => Value::Unknown(why),
        }
    }
}

/// A record whose base classes' members stand as its own, unless two of them would then have one name.
fn flattened(fields: Vec<Field>, mut cut: bool) -> Value {
    fn inherited(field: &Field) -> Option<&[Field]> {
        match &field.value {
            Value::Record { fields, cut } if field.transparent && !field.name.is_empty() => {
                (!*cut || !fields.is_empty()).then_some(fields)
            }
            _ => None,
        }
    }
    if fields.iter().all(|field| inherited(field).is_none()) {
        return Value::Record { fields, cut };
    }
    let flat: Vec<_> =
        fields.iter().flat_map(|field| inherited(field).unwrap_or(std::slice::from_ref(field))).collect();
    let is_repeated =
        |field: &&Field| !field.name.is_empty() && flat.iter().filter(|it| it.name == field.name).count() > 1;
    if flat.iter().any(is_repeated) {
        return Value::Record { fields, cut };
    }
    cut |=
        fields.iter().any(|field| inherited(field).is_some() && matches!(field.value, Value::Record { cut: true, .. }));
    Value::Record { fields: flat.into_iter().cloned().collect(), cut }
}
