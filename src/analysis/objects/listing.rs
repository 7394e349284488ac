//! The statics of a moment, and the heap blocks that its variables lead to.

use super::{Aim, Contents, Locator, Object, Reach, Root, Target};
use crate::{
    binary::{Kind, Line},
    value::{self, Accessor, MAX_TEXT, Part, Path, Storage, Value, Why},
};
use std::{
    collections::BTreeMap,
    ops::{ControlFlow, Range},
    rc::Rc,
};

/// So many of an object's newest parts are given beside its value, if that is cut.
const MAX_NEW_PARTS: usize = 3;

/// So many of the containers' blocks that have changed are searched for the elements that have.
const MAX_CHANGED_NODES: usize = 32;

/// The objects outside the stack.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// In the order of the source, the thread's own last.
    pub statics: Vec<Entry>,
    /// Those nearest to a variable first.
    pub blocks: Vec<Entry>,
}

/// One object, with its value.
#[derive(Clone, Debug)]
pub struct Entry {
    pub object: Object,
    pub value: Value,
    /// Where it leads, if it is a pointer.
    pub target: Option<Target>,
    /// It has been written, allocated or freed since the event before.
    pub changed: bool,
    pub new_parts: Vec<NewPart>,
    /// For a block: the lines that allocated it and freed it.
    pub allocated_at: Option<Line>,
    pub freed_at: Option<Line>,
    /// The library container that keeps its content in this block, such as `main.v`.
    pub container: Option<Rc<str>>,
    /// It has been freed, and a newer block has some of its bytes.
    pub is_replaced: bool,
}

/// A member or an element that has just been written, and that its object's value is cut short of.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NewPart {
    pub range: Range<u64>,
    /// Such as `big[90]`.
    pub name: String,
    pub value: Value,
}

impl Locator<'_> {
    /// The statics, and the blocks that they or the `locals` lead to. What was written after `previous_step` is news.
    pub fn list(&self, locals: Vec<Root>, previous_step: u32, is_unfolded: bool) -> Listing {
        if self.logged().is_none() && self.off_stack().is_none() {
            return Listing::default();
        }
        let statics = self.statics(|_| true);
        let roots = locals.into_iter().chain(statics.iter().cloned().map(Root::InMemory));
        let entry = |object: &Object| self.entry(object, previous_step, is_unfolded, None);
        if let Some(off_stack) = self.off_stack() {
            let blocks = self.pointees(off_stack, roots, is_unfolded).iter().map(entry).collect();
            return Listing { statics: statics.iter().map(entry).collect(), blocks };
        }
        let reach = Reach::search(self, roots, value::Scope::All, usize::MAX, &mut |_, _| ControlFlow::Continue(true));
        let mut searches = MAX_CHANGED_NODES;
        let mut containers = rustc_hash::FxHashMap::default();
        let blocks =
            reach.nodes.iter().filter(|node| node.object.block().is_some_and(|block| block.number > 0)).map(|node| {
                let container = node.hop.as_ref().filter(|hop| hop.is_internal).map(|hop| {
                    let name = || hop.path.after(&reach.nodes[hop.from].object.full_name()).into();
                    Rc::clone(containers.entry((hop.from, &hop.path)).or_insert_with(name))
                });
                let mut entry = self.entry(&node.object, previous_step, is_unfolded, container);
                if let Some(hop) =
                    node.hop.as_ref().filter(|hop| hop.is_internal && entry.changed && !is_unfolded && searches > 0)
                {
                    searches -= 1;
                    entry.new_parts = self.new_elements(&reach.nodes[hop.from].object, &node.object, previous_step);
                }
                entry
            });
        let blocks = blocks.collect();
        Listing { statics: statics.iter().map(entry).collect(), blocks }
    }

    fn entry(&self, object: &Object, previous_step: u32, is_unfolded: bool, container: Option<Rc<str>>) -> Entry {
        let block = object.block();
        let is_freed = block.is_some_and(|block| block.freed.is_some());
        let contents = Contents::of(self, object);
        let value = match &object.ty {
            Some(ty) => contents.value(ty, object.start, if is_unfolded { value::read_whole } else { value::read }),
            None if is_freed => Value::Unknown(Why::Freed),
            None if container.is_some() => Value::Unknown(Why::UnknownType),
            None => contents.untyped(object.range.clone(), if is_unfolded { 1 << 20 } else { MAX_TEXT }),
        };
        let pointee = object.ty.as_ref().filter(|ty| matches!(ty.kind, Kind::Pointer { .. })).map(|ty| ty.pointee());
        let is_constant =
            |address: &u64| matches!(value, Value::Text { .. }) && !self.modules.text_at(*address).is_empty();
        let address = value.address().filter(|address| !is_constant(address));
        let last_change = match block.and_then(|block| block.freed) {
            Some(freed) => freed.step,
            None => self
                .machine
                .map_or(0, |machine| machine.written_at(object.range.clone()))
                .max(block.map_or(0, |it| it.given_at)),
        };
        let changed = last_change > previous_step;
        Entry {
            target: address
                .zip(pointee)
                .and_then(|(address, pointee)| self.locate(&Aim::at(address, pointee), Some(object.start))),
            changed,
            new_parts: if changed { self.new_parts(object, &value, previous_step) } else { Vec::new() },
            allocated_at: block.and_then(|block| self.line_of(block.allocated.writer())),
            freed_at: block.and_then(|block| self.line_of(block.freed?.writer())),
            container,
            is_replaced: block.is_some_and(|block| self.heap().and_then(|heap| heap.at(block.address)) != Some(block)),
            object: object.clone(),
            value,
        }
    }

    /// The newest of the parts of `object` that were written after `previous_step`, and that `shown` leaves out.
    pub fn new_parts(&self, object: &Object, shown: &Value, previous_step: u32) -> Vec<NewPart> {
        if !shown.is_cut() && !has_text(shown) {
            return Vec::new();
        }
        let newest = self.newest_writes(object, previous_step).into_iter();
        let parts = newest.filter_map(|address| object.parts_holding(address..address + 1).last());
        self.hidden(object, shown, parts)
    }

    /// The same for the elements in `block`, which a container in `owner` has.
    fn new_elements(&self, owner: &Object, block: &Object, previous_step: u32) -> Vec<NewPart> {
        let Some(ty) = &owner.ty else { return Vec::new() };
        let newest = self.newest_writes(block, previous_step).into_iter();
        let held = |at| value::element_at(ty, Storage::at(owner.start), self, value::Scope::First, at..at + 1);
        let parts =
            newest.filter_map(|address| if let value::Held::In(part) = held(address)? { Some(part) } else { None });
        self.hidden(owner, &Contents::of(self, owner).brief(ty, owner.start), parts)
    }

    /// The first byte of each of the last few writes to `object` after `previous_step`.
    fn newest_writes(&self, object: &Object, previous_step: u32) -> Vec<u64> {
        /// Only the newest few pieces of this size are looked at byte by byte.
        const PIECE: u64 = 4096;
        let Some(machine) = self.logged() else { return Vec::new() };
        let since = previous_step.max(object.block().map_or(0, |block| block.given_at));
        let piece = |start: u64| start..object.range.end.min(start.saturating_add(PIECE));
        let starts = object.range.clone().step_by(PIECE as usize);
        let pieces =
            newest(starts.map(|start| (machine.written_at(piece(start)), start)), since).into_iter().map(piece);
        newest(pieces.flat_map(|piece| machine.writes(piece.clone()).map(|stamp| stamp.step).zip(piece)), since)
    }

    /// Those `parts` of `object` that its value as `shown` leaves out, with their values.
    fn hidden(&self, object: &Object, shown: &Value, parts: impl Iterator<Item = Part>) -> Vec<NewPart> {
        let valued = |part: Part| NewPart {
            range: part.start..part.start + part.ty.size,
            name: part.path.after(&object.name),
            value: Contents::of(self, object).brief(&part.ty, part.start),
        };
        let mut hidden: Vec<_> = parts.filter(|part| !shows(shown, &part.path)).map(valued).collect();
        // A string's own NUL is no news.
        hidden.retain(|part| part.value.is_known() && part.value != Value::Char(0));
        hidden.sort_by_key(|part| part.range.start);
        hidden.dedup();
        hidden
    }
}

/// Of the last few steps after `since`, the first address that each comes with.
fn newest(writes: impl Iterator<Item = (u32, u64)>, since: u32) -> Vec<u64> {
    let mut newest = BTreeMap::new();
    for (step, address) in writes.filter(|(step, _)| *step > since) {
        newest.entry(step).or_insert(address);
        if newest.len() > MAX_NEW_PARTS {
            newest.pop_first();
        }
    }
    newest.into_values().collect()
}

/// Whether it has a string in an array, which hides what follows its NUL.
fn has_text(value: &Value) -> bool {
    match value {
        Value::Text { address, .. } => address.is_none(),
        Value::Array { elements, .. } => elements.iter().any(has_text),
        Value::Record { fields, .. } => fields.iter().any(|field| has_text(&field.value)),
        _ => false,
    }
}

/// Whether `value` was read as far as its part at `path`.
fn shows(value: &Value, path: &Path) -> bool {
    let Some((first, rest)) = path.0.split_first() else { return true };
    let rest = Path(rest.to_vec());
    match (value, first) {
        (Value::Array { elements, .. }, Accessor::Element(index)) => {
            elements.get(*index as usize).is_some_and(|it| shows(it, &rest))
        }
        (Value::Group(group), _) => {
            !group.cut || group.items.iter().any(|it| it.key.as_ref() == Some(first) && shows(&it.value, &rest))
        }
        (Value::Text { bytes, .. }, Accessor::Element(index)) => *index < bytes.len() as u64,
        (Value::Record { fields, .. }, Accessor::Member(name)) => fields.iter().any(|field| match field.transparent {
            true => matches!(field.value, Value::Record { .. }) && shows(&field.value, path),
            false => field.name == *name && shows(&field.value, &rest),
        }),
        _ => true,
    }
}
