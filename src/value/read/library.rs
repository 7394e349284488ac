//! References, smart pointers and containers, as what they lead to.

use super::Reader;
use crate::{
    binary::{Container, Form, Kind, Language, Layout, Meaning, Owner, Type},
    value::{
        Accessor, Group, Indirect, Item, Notation, Pointer, Storage, Value, Why,
        containers::{self, Content, check_room},
        parts,
    },
};
use std::ops::Range;

impl Reader<'_> {
    pub(super) fn library(&mut self, ty: &Type, form: &Form, storage: Storage<'_>) -> Value {
        let value = match form {
            Form::Hidden => Ok(Value::Record { fields: Vec::new(), cut: true }),
            Form::Wrapper(offset, inner) => Ok(self.value(inner, storage.skip(*offset))),
            Form::Tuple(members) => Ok(self.group("".into(), Notation::Braces, members, storage, |_| None)),
            Form::Owner(owner) => self.owner(owner, storage),
            Form::Iterator(header, pointer) => self.iterator(*header, pointer, storage),
            Form::Container(container) => self.nested(|reader| reader.container(container, ty.language, storage)),
        };
        value.unwrap_or_else(Value::Unknown)
    }

    /// Reads what lies behind a pointer. What is missing there is not missing for the variable's own reason.
    fn behind<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let missing = std::mem::replace(&mut self.missing, Why::NotRecorded);
        let result = read(self);
        self.missing = missing;
        result
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    fn owner(&mut self, owner: &Owner, storage: Storage<'_>) -> Result<Value, Why> {
        let (pointer, owners) = parts::owned(owner, storage, self.missing, self.space)?;
        let is_followed = !owner.is_weak && (owner.counter.is_none() || owners.is_some_and(|owners| owners > 0));
        let content = is_followed.then(|| self.referent(&pointer)).flatten();
        let count_name = if owner.pointer.language == Language::Rust { "strong" } else { "use_count" };
        let owners =
            owners.filter(|&count| count != 1 && (!owner.is_weak || count == 0)).map(|count| (count_name, count));
        Ok(match content {
            None if owners.is_none() => self.pointer(&pointer),
            _ => self.indirect(owner.name, &pointer, content, owners),
        })
    }

    /// A node is a heap block of its own, and the end lies in the container. Only the heap tells them apart.
    fn iterator(&mut self, header: u64, ty: &Type, storage: Storage<'_>) -> Result<Value, Why> {
        let node = storage.word(self.space, 0).ok_or(self.missing)?;
        let (element, block) = (ty.pointee().ok_or(Why::UnknownType)?, self.space.block_at(node, storage.address));
        let address = node.saturating_add(header.next_multiple_of(element.align));
        let is_node =
            |block: &Range<u64>| block.start == node && block.end.wrapping_sub(address).wrapping_sub(element.size) < 16;
        let pointer = Pointer::plain(address, storage.address, ty);
        Ok(match block {
            Some(block) if block.is_empty() => return Err(Why::Freed),
            Some(block) if is_node(&block) && !self.may_be_list(node, header) => {
                let content = self.referent(&pointer);
                self.indirect("iterator", &pointer, content, None)
            }
            _ => Value::Pointer { address: node, target: None },
        })
    }

    /// Whether a small block may be a `std::list` itself, which has the links of a node and then its length.
    fn may_be_list(&self, node: u64, header: u64) -> bool {
        const MAX_NODES: u64 = 256;
        let next = |node: &u64| Storage::at(*node).word(self.space, 0);
        let length = Storage::at(node).word(self.space, 16).filter(|&length| header == 16 && length < MAX_NODES);
        length.is_some_and(|length| std::iter::successors(next(&node), next).nth(length as usize) == Some(node))
    }

    pub(super) fn reference(&mut self, pointer: &Pointer<'_>) -> Value {
        let name = if pointer.ty.language == Language::Rust { "&" } else { "" };
        match self.referent(pointer) {
            Some(content) => self.indirect(name, pointer, Some(content), None),
            None => self.pointer(pointer),
        }
    }

    fn indirect(
        &self,
        name: &'static str,
        pointer: &Pointer<'_>,
        content: Option<Value>,
        owners: Option<(&'static str, u64)>,
    ) -> Value {
        let is_linked = pointer.ty.pointee().is_some_and(|ty| ty.is_linked());
        Value::Indirect(Box::new(Indirect { name, pointer: self.pointer(pointer), content, owners, is_linked }))
    }

    /// What `pointer` leads to, if anything of it is known.
    fn referent(&mut self, pointer: &Pointer<'_>) -> Option<Value> {
        let stated = pointer.ty.pointee().filter(|_| self.depth < self.limits.depth)?;
        check_room(self.space, pointer.address, pointer.home, stated.size).ok()?;
        let derived = pointer.most_derived(self.space);
        let (ty, address) = derived.clone().unwrap_or((stated, pointer.address));
        let storage = Storage::at(address);
        let parts_left = self.parts_left;
        let value = self.behind(|reader| reader.nested(|reader| reader.value(&ty, storage)));
        if !value.is_known() || value.is_blank() {
            self.parts_left = parts_left;
            return None;
        }
        Some(match value {
            Value::Record { fields, cut } if derived.is_some() => {
                let items = fields.into_iter().map(|it| Item { key: Some(Accessor::Member(it.name)), value: it.value });
                let name = ty.short_name().clone();
                Group { name, notation: Notation::Braces, items: items.collect(), cut, length: None }.into()
            }
            value => value,
        })
    }

    fn container(&mut self, container: &Container, language: Language, storage: Storage<'_>) -> Result<Value, Why> {
        let mut content = containers::open(container, storage, self.missing, self.space)?;
        let notation = match (content.meaning, language) {
            (Meaning::Text, _) => return self.string(content),
            (Meaning::Sequence, Language::Rust) => Notation::Brackets,
            (Meaning::Map, Language::Rust) => Notation::Map,
            _ => Notation::Braces,
        };
        let is_bits = matches!(container.layout, Layout::Bits { .. });
        let (items, cut) = self.behind(|reader| reader.items(&mut content, is_bits))?;
        Ok(Group {
            name: "".into(),
            notation,
            items,
            cut,
            length: content.length.map(|length| Value::Unsigned(length.into())),
        }
        .into())
    }

    /// The first elements, and whether there are more.
    fn items(&mut self, content: &mut Content<'_>, is_bits: bool) -> Result<(Vec<Item>, bool), Why> {
        // A long container inside another value must leave room for what follows it.
        let room = if self.parts_left == self.limits.parts { self.limits.parts } else { self.limits.parts / 4 };
        let (mut items, element) = (Vec::new(), &content.element);
        for run in &mut content.runs {
            let run = run?;
            for index in 0..run.count {
                if items.len() == room || self.depth > self.limits.depth || !self.take_part() {
                    return Ok((items, true));
                }
                let key = match content.key.as_ref().zip(run.key) {
                    Some((ty, storage)) => Some(Accessor::Key(self.value(ty, storage).into())),
                    None => (content.meaning == Meaning::Sequence).then_some(Accessor::Element(items.len() as u64)),
                };
                let value = match is_bits {
                    true => self.scalar(element, run.first, index, 1),
                    false => self.value(element, run.first.skip(index.saturating_mul(element.size))),
                };
                items.push(Item { key, value });
            }
        }
        Ok((items, false))
    }

    fn string(&self, mut content: Content<'_>) -> Result<Value, Why> {
        let (run, unit) = (content.runs.next().ok_or(Why::UnknownType)??, content.element.size as usize);
        let shown = run.count.min(self.limits.characters as u64) as usize;
        let known = run.first.prefix(self.space, shown * unit.min(4));
        if known.is_empty() && shown > 0 {
            return Err(Why::NotRecorded);
        }
        let cut = (known.len() as u64) < run.count.saturating_mul(unit as u64);
        let text = match (&content.element.kind, unit) {
            (Kind::Integer { .. } | Kind::Char { .. }, 1) => {
                return Ok(Value::Text { address: None, bytes: known.into(), cut });
            }
            (Kind::Integer { .. }, 2) => {
                String::from_utf16_lossy(&Vec::from_iter(known.as_chunks().0.iter().map(|it| u16::from_le_bytes(*it))))
            }
            (Kind::Integer { .. }, 4) => {
                let code_points = known.as_chunks().0.iter().map(|it| char::from_u32(u32::from_le_bytes(*it)));
                code_points.map(|it| it.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
            }
            _ => return Err(Why::UnknownType),
        };
        Ok(Value::Text { address: None, bytes: text.into_bytes().into(), cut })
    }
}
