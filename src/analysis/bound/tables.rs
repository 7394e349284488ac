//! The function pointers in a file's data: which lie in vtables, and in which slots.

use super::{summary::Summariser, value::Value};
use crate::binary::{FileAddr, Language, Link};
use std::{collections::BTreeMap, ops::Range};

/// Rust's vtables start with the destructor, the size and the alignment.
pub(super) const RUST_METHODS: i32 = 24;

/// A table of virtual functions.
pub(super) struct Vtable {
    pub addresses: Range<FileAddr>,
    /// Each function, with its offset from where an object's pointer to the table points.
    pub slots: Vec<(i32, Value)>,
    /// Static data points to it, so an object may have it though no code names it.
    pub is_static: bool,
}

/// The function pointers of a file.
#[derive(Default)]
pub(super) struct Tables {
    /// In order of address.
    pub vtables: Vec<Vtable>,
    /// Those outside vtables, by where they lie.
    pub plain: BTreeMap<FileAddr, Value>,
}

impl Tables {
    pub fn read(file: &Summariser<'_>) -> Self {
        let pointers = file.links.pointers();
        let functions = pointers.iter().filter_map(|&(slot, link)| Some((slot, file.function(Value::linked(link))?)));
        let mut tables = Self { vtables: Vec::new(), plain: functions.collect() };
        let has_rust = file.image.functions().iter().any(|function| function.compiler.language == Language::Rust);
        for slot in Vec::from_iter(tables.plain.keys().copied()) {
            let is_read = tables.vtables.last().is_some_and(|last| slot < last.addresses.end);
            let vtable = match file.image.object_at(slot) {
                _ if is_read => None,
                Some(object) if object.name.starts_with("_ZTV") || object.name.starts_with("_ZTC") => {
                    Some(tables.take_cxx(file, object.range.clone()))
                }
                None if has_rust => tables.take_rust(file, slot),
                _ => None,
            };
            tables.vtables.extend(vtable);
        }
        for (_, link) in pointers {
            if let Link::Own(address) = link
                && let Some(index) = tables.vtable_at(address)
            {
                tables.vtables[index].is_static = true;
            }
        }
        tables
    }

    /// The index of the vtable that holds `address`.
    pub fn vtable_at(&self, address: FileAddr) -> Option<usize> {
        let index = self.vtables.partition_point(|vtable| vtable.addresses.end <= address);
        self.vtables.get(index)?.addresses.contains(&address).then_some(index)
    }

    /// One symbol holds a table for each base class. Each starts after the pointer to the class's type information,
    /// which under `-fno-rtti` is a zero that looks like any other.
    fn take_cxx(&mut self, file: &Summariser<'_>, addresses: Range<FileAddr>) -> Vtable {
        let addresses =
            addresses.start..addresses.end.min(addresses.start + file.image.bytes_at(addresses.start).len() as u64);
        let (mut slots, mut starts, mut has_types) = (Vec::new(), Vec::<FileAddr>::new(), false);
        for slot in crate::binary::slots(addresses.clone()).skip(1) {
            match (self.plain.remove(&slot), file.links.at(slot)) {
                (Some(function), _) => {
                    slots.extend(starts.iter().map(|&start| (slot.offset_from(start) as i32, function)))
                }
                (None, Some(link)) if !file.is_code(Value::linked(link)) => {
                    (starts, has_types) = (vec![slot + 8], true)
                }
                (None, None) if !has_types && file.links.stored(slot) == Some(0) => starts.push(slot + 8),
                _ => {}
            }
        }
        Vtable { addresses, slots, is_static: false }
    }

    /// The vtable whose first function lies at `first`, if the words around it are those of one.
    fn take_rust(&mut self, file: &Summariser<'_>, first: FileAddr) -> Option<Vtable> {
        let number = |slot| file.links.stored(slot).filter(|_| file.links.at(slot).is_none());
        let has_layout = |start: FileAddr| {
            let layout = number(start + 8).zip(number(start + 16));
            layout.is_some_and(|(size, alignment)| alignment.is_power_of_two() && size % alignment == 0)
        };
        let without_destructor = first - RUST_METHODS as u64;
        let start = match has_layout(first) {
            _ if number(without_destructor) == Some(0) && has_layout(without_destructor) => without_destructor,
            true => first,
            false => return None,
        };
        let mut end = start + RUST_METHODS as u64;
        while self.plain.contains_key(&end) && !has_layout(end) {
            end = end + 8;
        }
        let taken = self.plain.extract_if(start..end, |_, _| true);
        let slots = taken.map(|(slot, function)| (slot.offset_from(start) as i32, function)).collect();
        Some(Vtable { addresses: start..end, slots, is_static: false })
    }
}
