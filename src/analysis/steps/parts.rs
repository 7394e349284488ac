//! Which parts of an object a line's writes are best told as.

use crate::{
    analysis::objects::Object,
    binary::{Kind, Type},
    value::{Accessor, Part},
};
use std::ops::Range;

/// More members or elements than this are told as the part that holds them all.
pub(super) const MAX_PARTS: usize = 2;

/// A part, and a count if it stands for so many elements from its own on. Its type is then that of them all.
type Told = (Part, Option<u64>);

/// The parts of `object` that the `writes` have set. `is_named` says whether the line names a member.
pub(super) fn written_parts(object: &Object, writes: &[Range<u64>], is_named: &dyn Fn(&str) -> bool) -> Vec<Told> {
    let Some(ty) = &object.ty else { return Vec::new() };
    let (low, high) = (object.start, object.start.saturating_add(ty.size));
    let inside = writes.iter().map(|write| write.start.max(low)..write.end.min(high)).filter(|it| !it.is_empty());
    let Some(hull) = inside.clone().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else { return Vec::new() };
    let smallest = |range: Range<u64>| smallest(object, range, is_named);
    let mut leaves: Vec<Part> = Vec::new();
    for write in inside {
        let mut address = write.start;
        while address < write.end && leaves.len() <= MAX_PARTS {
            let whole = smallest(address..write.end).filter(|part| is_leaf(&part.ty));
            let leaf = whole.or_else(|| smallest(address..address + 1)).filter(|part| is_leaf(&part.ty));
            address = leaf.as_ref().map_or(address + 1, |leaf| (leaf.start + leaf.ty.size).max(address + 1));
            leaves.extend(leaf.filter(|leaf| leaves.iter().all(|known| known.path != leaf.path)));
        }
    }
    let Some(outer) = smallest(hull.clone()) else { return Vec::new() };
    let is_whole = match &outer.ty.kind {
        _ if leaves.len() < 2 => false,
        Kind::Record { members, .. } => members.len() <= leaves.len() && members.iter().all(|it| is_leaf(&it.ty)),
        Kind::Array { element, .. } => outer.ty.is_text() || outer.ty.size == element.size * leaves.len() as u64,
        _ => false,
    };
    let mut told = match leaves.len() {
        ..=MAX_PARTS if !is_whole => leaves.into_iter().map(|leaf| (leaf, None)).collect(),
        _ => vec![slice(object, outer, hull)],
    };
    // What a library does inside its own types, such as a mutex, is no concern of the source.
    told.retain(|(part, _)| !part.ty.is_private());
    told
}

/// The smallest part that holds `range`. Which member of a union was meant, only the source can tell.
fn smallest(object: &Object, range: Range<u64>, is_named: &dyn Fn(&str) -> bool) -> Option<Part> {
    let mut parts = object.parts_holding(range);
    let mut outer = parts.next()?;
    for inner in parts {
        let is_meant = || matches!(inner.path.0.last(), Some(Accessor::Member(name)) if is_named(name));
        if outer.ty.is_private() || is_union(&outer.ty) && !is_meant() {
            break;
        }
        outer = inner;
    }
    Some(outer)
}

/// Whether its own parts are not told apart by their addresses.
fn is_leaf(ty: &Type) -> bool {
    match &ty.kind {
        Kind::Array { .. } => false,
        Kind::Record { members, .. } => ty.is_private() || is_union(ty) || members.iter().any(|it| it.bits.is_some()),
        _ => true,
    }
}

fn is_union(ty: &Type) -> bool {
    let Kind::Record { members, .. } = &ty.kind else { return false };
    members.iter().filter(|member| member.bit_offset == 0 && !member.ty.is_empty()).count() > 1
}

/// The elements of `outer` that `range` touches, if it is an array and they are not all of it.
fn slice(object: &Object, outer: Part, range: Range<u64>) -> Told {
    let Kind::Array { element, .. } = &outer.ty.kind else { return (outer, None) };
    let size = element.size.max(1);
    let (first, end) = ((range.start - outer.start) / size, (range.end - outer.start).div_ceil(size));
    // A block has no name of its own in the source, so only its elements can be named through a pointer.
    let has_name = object.block().is_none() || !outer.path.0.is_empty();
    if has_name && first == 0 && (outer.ty.is_text() || end * size == outer.ty.size) {
        return (outer, None);
    }
    let path = outer.path.join(&[Accessor::Element(first)]);
    (Part { path, ty: element.array(end - first), start: outer.start + first * size }, Some(end - first))
}
