//! A variable or a heap block, and the names of its parts.

use crate::{
    binary::{Kind, Type},
    run::HeapBlock,
    value::{Accessor, Part, parts_holding},
};
use std::{ops::Range, rc::Rc};

/// A variable in memory, or a heap block.
#[derive(Clone, Debug)]
pub struct Object {
    pub region: Region,
    /// A variable's bare name, or a block's short one, such as `node#1`.
    pub name: String,
    /// Its bytes.
    pub range: Range<u64>,
    /// A block has none until a typed pointer to it is found.
    pub ty: Option<Rc<Type>>,
    /// Where the value of that type starts. A block may have a header before it.
    pub start: u64,
    /// For a local: its index in its function's variables.
    pub variable: Option<usize>,
}

/// Where an object lives.
#[derive(Clone, Debug, PartialEq)]
pub enum Region {
    /// With the function that declares it, if one does.
    Static(Option<String>),
    /// Likewise.
    ThreadLocal(Option<String>),
    /// With the last step at which its bytes were not yet its own.
    Stack(u32),
    Heap(HeapBlock),
    /// In the heap of a stopped process, where only a pointer's type tells of it.
    Pointee,
}

/// Whether it is a struct that ends with an array of no fixed length.
pub(super) fn has_flexible_member(ty: &Type) -> bool {
    ty.members().last().is_some_and(|last| last.ty.is_variable_length())
}

impl Object {
    /// Its name, which for a static local follows its function's, as in `sum.calls`.
    pub fn full_name(&self) -> String {
        match &self.region {
            Region::Static(Some(function)) | Region::ThreadLocal(Some(function)) => format!("{function}.{}", self.name),
            _ => self.name.clone(),
        }
    }

    /// The block that it is, if it is one.
    pub fn block(&self) -> Option<&HeapBlock> {
        if let Region::Heap(block) = &self.region { Some(block) } else { None }
    }

    /// Its parts that hold all of `addresses`, from the whole to the smallest. [`Part::start`] is an address.
    pub fn parts_holding(&self, addresses: Range<u64>) -> impl Iterator<Item = Part> + use<> {
        let start = self.start;
        let is_inside = |ty: &&Rc<Type>| start <= addresses.start && addresses.end - start <= ty.size;
        let parts = self
            .ty
            .as_ref()
            .filter(is_inside)
            .map(|ty| parts_holding(ty, addresses.start - start..addresses.end - start));
        parts
            .into_iter()
            .flatten()
            .map(move |part| Part { start: start + part.start, ..part })
            .collect::<Vec<_>>()
            .into_iter()
    }

    /// The part that a pointer to a `pointee` at `address` means: the largest one there that is no larger.
    pub(super) fn part_at(&self, address: u64, pointee: Option<&Type>) -> Option<Part> {
        let size = pointee.filter(|ty| ty.size > 0 && !has_flexible_member(ty)).map_or(u64::MAX, |ty| ty.size);
        let mut parts: Vec<_> = self.parts_holding(address..address.saturating_add(1)).collect();
        let fitting = parts.iter().position(|part| part.start == address && part.ty.size <= size);
        parts.truncate(fitting.map_or(parts.len(), |index| index + 1));
        parts.pop()
    }

    /// Whether a `pointee` at `address` would be one of its parts.
    pub(super) fn has_part(&self, address: u64, pointee: &Type) -> bool {
        let is_alike = |ty: &Type| ty.size == pointee.size && ty.is_scalar() == pointee.is_scalar();
        self.part_at(address, Some(pointee)).is_some_and(|part| part.start == address && is_alike(&part.ty))
    }

    /// The type of its elements, if it is an array.
    pub(super) fn element(&self) -> Option<&Rc<Type>> {
        if let Kind::Array { element, .. } = &self.ty.as_ref()?.kind { Some(element) } else { None }
    }

    /// What follows its name for a pointer to `address`, which may be outside it: `[2].x`, `[-1]` or `+12`.
    pub(super) fn suffix(&self, address: u64, pointee: Option<&Type>) -> String {
        let plus = |offset: i64| if offset == 0 { String::new() } else { format!("{offset:+}") };
        if let Some(Part { mut path, start, .. }) = self.part_at(address, pointee) {
            // An array stands for the address of its first element.
            path.0.pop_if(|last| *last == Accessor::Element(0) && start == address);
            return path.to_string() + &plus((address - start) as i64);
        }
        let offset = address.wrapping_sub(self.start) as i64;
        match self.element().map(|element| element.size as i64).filter(|&size| size > 0 && offset % size == 0) {
            Some(size) => format!("[{}]", offset / size),
            None => plus(address.wrapping_sub(self.range.start) as i64),
        }
    }
}
