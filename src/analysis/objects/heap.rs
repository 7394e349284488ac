//! Heap blocks as objects. A block has no type of its own, and takes that of the pointers to it.

use super::{Locator, NearbyPointers, Object, Region, nearby::BlockPointer, object::has_flexible_member};
use crate::{
    binary::{FileAddr, Image, Kind, Language, RuntimeAddr, Type},
    run::HeapBlock,
    value::{Pointer, Storage},
};
use std::rc::Rc;

/// What a pointer tells of the block that it leads into.
#[derive(Clone, Debug)]
pub struct Aim {
    pub address: u64,
    pub pointee: Option<Rc<Type>>,
    /// What comes before its target may be the count of its owners.
    pub is_shared: bool,
}

impl Aim {
    /// Of a pointer that is not shared.
    pub fn at(address: u64, pointee: Option<Rc<Type>>) -> Self {
        Self { address, pointee, is_shared: false }
    }
}

impl From<&Pointer<'_>> for Aim {
    fn from(pointer: &Pointer<'_>) -> Self {
        Self { address: pointer.address, pointee: pointer.ty.pointee(), is_shared: pointer.is_shared }
    }
}

impl Object {
    /// A block that no typed pointer is known to lead to.
    pub fn untyped(block: &HeapBlock) -> Self {
        let name = if block.number == 0 { "a buffer of libc".to_owned() } else { format!("block#{}", block.number) };
        Self {
            region: Region::Heap(*block),
            name,
            range: block.range(),
            ty: None,
            start: block.address,
            variable: None,
        }
    }

    /// A block as a pointer to a `pointee` at `address` sees it: one of those, or an array of them.
    pub fn typed(block: &HeapBlock, address: u64, pointee: Option<Rc<Type>>) -> Self {
        let offset = address.wrapping_sub(block.address);
        let Some(element) = pointee.filter(|ty| ty.size > 0 && offset <= block.size) else {
            return Self::untyped(block);
        };
        // `new T[n]` keeps the count before the elements.
        let header = offset % element.size;
        let (count, spare) = ((block.size - header) / element.size, (block.size - header) % element.size);
        let is_array = count > 1 && (element.is_scalar() || spare == 0 && !is_extended(&element));
        match () {
            () if is_array => Self::holding(block, header, element.array(count), &element),
            () if offset == block.size && count == 1 && spare == 0 => Self::single(block, header, &element),
            () => Self::single(block, offset, &element),
        }
    }

    /// A block with one `ty` at `offset`, if that fits.
    fn single(block: &HeapBlock, offset: u64, ty: &Rc<Type>) -> Self {
        match block.size.checked_sub(offset).filter(|&room| (1..=room).contains(&ty.size)) {
            Some(room) => Self::holding(block, offset, ty.filling(room), ty),
            None => Self::untyped(block),
        }
    }

    fn holding(block: &HeapBlock, offset: u64, ty: Rc<Type>, element: &Type) -> Self {
        if block.number == 0 {
            return Self::untyped(block);
        }
        let name = format!("{}#{}", element.short_name(), block.number);
        Self { name, ty: Some(ty), start: block.address + offset, ..Self::untyped(block) }
    }

    /// How well its type explains a block. A pointer to a member, or to a base class, has a smaller pointee.
    pub fn rank(&self) -> (u64, bool) {
        let element = self.element().or(self.ty.as_ref());
        element.map_or((0, false), |ty| (ty.size, !ty.is_scalar()))
    }
}

/// Whether more than its own size may belong to one of these: a derived class's members, or a flexible array's elements.
fn is_extended(ty: &Type) -> bool {
    let Kind::Record { members, .. } = &ty.kind else { return false };
    let is_polymorphic =
        members.first().is_some_and(|first| first.name.starts_with("_vptr") || first.is_base && is_extended(&first.ty));
    is_polymorphic || has_flexible_member(ty)
}

impl Locator<'_> {
    /// Like [`Object::typed`], with what the block's own bytes tell: the class of a C++ object, or that the counts of a
    /// shared pointer come first.
    pub fn view(&self, block: &HeapBlock, address: u64, pointee: Option<Rc<Type>>) -> Object {
        let (Some(stated), offset) = (&pointee, address.wrapping_sub(block.address)) else {
            return Object::untyped(block);
        };
        let language = self.thread.stack.top().map(|top| self.program[top.routine].language());
        let vtable = match language {
            Some(Language::Rust) if offset > 0 => return Object::single(block, offset, stated),
            Some(Language::Rust | Language::C) => None,
            _ => self.vtable_at(block.address),
        };
        match vtable.map(|(image, at)| image.class_with_vtable_at(at).filter(|class| class.size == block.size)) {
            // While a constructor or a destructor runs, the vtable is that of a base class.
            Some(Some(class)) if !class.name().starts_with("std::") => Object::single(block, 0, &class),
            Some(_) if offset > 0 && !is_extended(stated) => Object::single(block, offset, stated),
            _ => Object::typed(block, address, pointee),
        }
    }

    /// Where in its file the word at `address` leads, if that is a vtable.
    fn vtable_at(&self, address: u64) -> Option<(&Rc<Image>, FileAddr)> {
        let (image, at) = self.modules.locate(RuntimeAddr(Storage::at(address).word(self, 0)?))?;
        image.object_at(at).filter(|symbol| symbol.name.starts_with("_ZTV")).map(|_| (image, at))
    }

    /// A block as a pointer's `aim` sees it. Unless that fills it, the pointers that are near at hand may know it better,
    /// as a `struct node *` does beside an `int *` to its key.
    pub fn block(&self, block: &HeapBlock, aim: &Aim) -> Object {
        let mut best = self.view(block, aim.address, aim.pointee.clone());
        let is_filled = |object: &Object| {
            let (element_size, _) = object.rank();
            let is_plain = object.element().is_some_and(|element| matches!(element.kind, Kind::Record { .. }));
            let is_tiled = is_plain && aim.address == block.address;
            is_tiled
                || element_size == block.size
                || object.element().is_none() && object.ty.as_ref().is_some_and(|ty| ty.size == block.size)
        };
        // Only the counts come before such a value, and only padding to their alignment after it.
        let is_shared_value = |object: &Object, aim: &Aim| {
            aim.is_shared && object.ty.as_ref().is_some_and(|ty| object.start + ty.size + 8 > object.range.end)
        };
        if is_filled(&best) || is_shared_value(&best, aim) || block.number == 0 || self.is_searching {
            return best;
        }
        let unshared = NearbyPointers::default();
        let nearby = self.nearby.filter(|_| self.until.is_none()).unwrap_or(&unshared);
        for BlockPointer { aim, .. } in nearby.iter(self).filter(|pointer| pointer.serial == block.serial) {
            let seen = self.view(block, aim.address, aim.pointee.clone());
            let is_whole = is_shared_value(&seen, aim);
            if seen.rank() > best.rank() {
                best = seen;
            }
            if is_whole || is_filled(&best) {
                break;
            }
        }
        best
    }
}
