//! Heap blocks as objects. A block has no type of its own, and takes that of the pointers to it.

use super::{Locator, Object, Reach, Region};
use crate::{
    binary::{Kind, Type},
    run::HeapBlock,
};
use std::{ops::ControlFlow, rc::Rc};

/// A better pointer to a block is looked for among so many, from so many of the newest frames and from the statics.
const MAX_POINTERS: usize = 96;
const MAX_FRAMES: usize = 4;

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
        let (untyped, offset) = (Self::untyped(block), address.wrapping_sub(block.address));
        let is_inside = |ty: &Rc<Type>| ty.size > 0 && offset <= block.size && block.number > 0;
        let Some(element) = pointee.filter(is_inside) else { return untyped };
        // `new T[n]` keeps the count before the elements.
        let header = offset % element.size;
        let (count, spare) = ((block.size - header) / element.size, (block.size - header) % element.size);
        let is_array = count > 1 && spare == 0 && !is_extended(&element);
        let (start, ty) = match () {
            () if is_array || count > 1 && element.is_scalar() => (header, element.array(count)),
            () if offset == block.size && count == 1 && spare == 0 => (header, element.clone()),
            () if element.size <= block.size - offset => (offset, element.filling(block.size - offset)),
            () => return untyped,
        };
        let name = format!("{}#{}", element.short_name(), block.number);
        Self { name, ty: Some(ty), start: block.address + start, ..untyped }
    }

    /// How well its type explains a block. A pointer to a member, or to a base class, has a smaller pointee.
    pub(super) fn rank(&self) -> (u64, bool) {
        let element = self.element().or(self.ty.as_ref());
        element.map_or((0, false), |ty| (ty.size, !ty.is_scalar()))
    }
}

/// Whether more than its own size may belong to one of these: a derived class's members, or a flexible array's elements.
fn is_extended(ty: &Type) -> bool {
    let Kind::Record { members, .. } = &ty.kind else { return false };
    let is_polymorphic =
        members.first().is_some_and(|first| first.name.starts_with("_vptr") || first.is_base && is_extended(&first.ty));
    is_polymorphic || members.last().is_some_and(|last| last.ty.is_variable_length())
}

impl Locator<'_> {
    /// A block that a pointer to a `pointee` at `address` leads to. Unless that fills it, the pointers that are near at
    /// hand may know it better, as a `struct node *` does beside an `int *` to its key.
    pub fn block(&self, block: &HeapBlock, address: u64, pointee: Option<Rc<Type>>) -> Object {
        let mut best = Object::typed(block, address, pointee);
        let is_filled =
            |object: &Object| object.rank().0 == block.size || object.rank().1 && object.start == block.address;
        if is_filled(&best) || block.number == 0 {
            return best;
        }
        let holders = (0..self.thread.stack.depth()).rev().take(MAX_FRAMES).filter_map(|index| self.holder(index));
        let locals =
            holders.flat_map(|holder| self.variables(&holder, |it, pc| it.ty.has_pointers() && it.in_scope(pc)));
        let roots = locals.chain(self.statics(|it| it.ty.has_pointers()));
        Reach::search(self, roots.map(Into::into), MAX_POINTERS, &mut |_, hop| {
            if hop.leads_to(block) {
                let seen = Object::typed(block, hop.address, hop.pointee.clone());
                best = if seen.rank() > best.rank() { seen } else { best.clone() };
            }
            if is_filled(&best) { ControlFlow::Break(()) } else { ControlFlow::Continue(true) }
        });
        best
    }
}
