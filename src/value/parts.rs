//! Where the parts of a value are, when that depends on its bytes.

use super::{AddressSpace, Pointer, Storage, Why, containers::check_room};
use crate::binary::{Counter, Kind, Language, Member, Owner, RuntimeAddr, Type, Variant, Variants};
use std::rc::Rc;

/// The variant that the value in `storage` holds.
pub(super) fn active_variant<'v>(
    all: &'v Variants,
    storage: Storage<'_>,
    missing: Why,
    space: &dyn AddressSpace,
) -> Result<&'v Variant, Why> {
    let Some(bytes) = &all.tag else {
        return if let [only] = &all.variants[..] { Ok(only) } else { inhabited(all).ok_or(Why::UnknownType) };
    };
    let width = (bytes.end - bytes.start).saturating_mul(8);
    let tag = storage.skip(bytes.start).bits(space, 0, width).ok_or(missing)?;
    let mask = u128::MAX >> (128 - width);
    let tagged = all.variants.iter().find(|variant| variant.tag.is_some_and(|own| own & mask == tag));
    tagged.or_else(|| all.variants.iter().find(|variant| variant.tag.is_none())).ok_or(Why::Inconsistent)
}

/// Without a tag, all variants but one hold a type that has no values, as `Infallible` is.
fn inhabited(all: &Variants) -> Option<&Variant> {
    let has_no_values = |member: &Member| match &member.ty.kind {
        Kind::Variants(inner) => inner.variants.is_empty(),
        _ => member.ty.name() == "!",
    };
    let mut possible =
        all.variants.iter().filter(|it| !it.content.iter().flat_map(|ty| ty.members()).any(has_no_values));
    possible.next().filter(|_| possible.next().is_none())
}

/// The virtual bases of a whole object, each once, with their offsets if its vtables are known.
pub(super) fn virtual_bases<'t>(
    ty: &'t Type,
    storage: Storage<'_>,
    space: &dyn AddressSpace,
) -> Vec<(&'t Member, Option<u64>)> {
    const MAX_CLASSES: usize = 256;
    let (mut found, mut classes) = (Vec::<(&Member, _)>::new(), vec![(ty, Some(0))]);
    for index in 0..MAX_CLASSES {
        let Some(&(class, start)) = classes.get(index) else { break };
        let bases = class.members().iter().filter(|member| member.is_base);
        classes.extend(bases.map(|base| (&*base.ty, start.map(|start: u64| start.wrapping_add(base.bit_offset / 8)))));
        for (slot, base) in &class.virtual_bases {
            if found.iter().all(|(other, _)| other.name != base.name) {
                let vtable = start.and_then(|start| storage.word(space, start));
                let distance = vtable.and_then(|vtable| Storage::at(vtable).word(space, *slot as u64));
                let offset = start.zip(distance.filter(|it| (*it as i64).unsigned_abs() < 1 << 32));
                let offset = offset.map(|(start, distance)| start.wrapping_add(distance));
                found.push((base, offset));
                classes.push((&base.ty, offset));
            }
        }
    }
    found
}

impl Pointer<'_> {
    /// The class and the address of the whole object, if it points to a base class of it that has virtual functions.
    pub fn most_derived(&self, space: &dyn AddressSpace) -> Option<(Rc<Type>, u64)> {
        let stated = self.ty.pointee().filter(|ty| ty.language == Language::Cxx)?;
        let primary = |class: &Rc<Type>| {
            class.members().iter().find(|it| it.is_base && it.bit_offset == 0).map(|it| it.ty.clone())
        };
        let mut classes = std::iter::successors(Some(stated.clone()), primary);
        classes.find(|class| class.members().iter().any(|member| member.is_hidden))?;
        let vtable = Storage::at(self.address).word(space, 0)?;
        // A vtable has the distance to the object's start, then its `type_info`, and then any functions.
        let (image, at) = space.modules()?.locate(RuntimeAddr(vtable.wrapping_sub(8)))?;
        let class = image.class_with_vtable_at(at).filter(|class| class.short_name() != stated.short_name())?;
        let is_first = at - image.object_at(at)?.range.start == 8;
        let to_top = if is_first { 0 } else { Storage::at(vtable.wrapping_sub(16)).word(space, 0)? };
        Some((class, self.address.wrapping_add(to_top)))
    }
}

/// The plain pointer in a smart one, and how many owners its target has if they are counted.
pub(super) fn owned<'t>(
    owner: &'t Owner,
    storage: Storage<'_>,
    missing: Why,
    space: &dyn AddressSpace,
) -> Result<(Pointer<'t>, Option<u64>), Why> {
    /// A `Weak` that never had a target holds this.
    const RUST_DANGLING: u64 = u64::MAX;
    let address = storage.word(space, 0).ok_or(missing)?;
    let pointer = Pointer { address, home: storage.address, ty: &owner.pointer, is_shared: owner.counter.is_some() };
    let count = |home: u64, offset, width| {
        let block = storage.word(space, home)?;
        check_room(space, block, storage.skip(home).address, 16).ok()?;
        Storage::at(block).skip(offset).bits(space, 0, width).map(|count| count as u64)
    };
    Ok(match owner.counter {
        None => (pointer, None),
        Some(Counter::Gnu) => (pointer, count(8, 8, 32)),
        Some(Counter::Llvm) => (pointer, count(8, 8, 64).map(|others| others.wrapping_add(1))),
        Some(Counter::Rust) if address == RUST_DANGLING => (Pointer { address: 0, ..pointer }, None),
        Some(Counter::Rust) => {
            let counts = owner.pointer.pointee().map_or(0, |value| value.align).max(16);
            (Pointer { address: address.wrapping_add(counts), ..pointer }, count(0, 0, 64))
        }
    })
}
