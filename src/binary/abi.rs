//! The System V calling convention: where each argument and the result travel.

use super::{
    Count, Kind, Place, Source, Type,
    register::{self, RAX, RDX, Register},
    value::Why,
};

/// The class of one eight-byte piece of a value.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Empty,
    Integer,
    Sse,
    SseUp,
    X87,
    X87Up,
}

/// The classes of a value's pieces, or None if it travels in memory.
fn classify(ty: &Type) -> Option<Vec<Class>> {
    let mut classes = vec![Class::Empty; if ty.size <= 16 { ty.size.div_ceil(8) as usize } else { return None }];
    mark(ty, 0, &mut classes)?;
    match classes[..] {
        [first, Class::X87Up] if first != Class::X87 => None,
        [first, Class::SseUp] if first != Class::Sse => Some(vec![first, Class::Sse]),
        _ => Some(classes),
    }
}

fn mark(ty: &Type, offset: u64, classes: &mut [Class]) -> Option<()> {
    let mut merge = |first: Class, rest: Class| {
        let misaligned = !offset.is_multiple_of(ty.align);
        (0..ty.size.div_ceil(8)).try_for_each(|piece| {
            let slot = classes.get_mut((offset / 8 + piece) as usize).filter(|_| !misaligned)?;
            *slot = merged(*slot, if piece == 0 { first } else { rest })?;
            Some(())
        })
    };
    match &ty.kind {
        Kind::Float | Kind::Array { vector: true, .. } => merge(Class::Sse, Class::SseUp),
        Kind::X87 => merge(Class::X87, Class::X87Up),
        Kind::Complex(part) => (0..2).try_for_each(|i| mark(part, offset + i * part.size, classes)),
        Kind::Array { element, count: Count::Fixed(count), .. } => (0..*count.min(&16))
            .try_for_each(|i| mark(element, offset.checked_add(i.checked_mul(element.size)?)?, classes)),
        Kind::Record { members, .. } => members.iter().try_for_each(|member| {
            let offset = offset.checked_add(member.bit_offset / 8)?;
            if member.bits.is_none() {
                return mark(&member.ty, offset, classes);
            }
            *classes.get_mut((offset / 8) as usize)? = Class::Integer;
            Some(())
        }),
        _ => merge(Class::Integer, Class::Integer),
    }
}

fn merged(a: Class, b: Class) -> Option<Class> {
    match (a, b) {
        _ if a == b => Some(a),
        (Class::Empty, other) => Some(other),
        (Class::Integer, _) | (_, Class::Integer) => Some(Class::Integer),
        (Class::X87 | Class::X87Up, _) | (_, Class::X87 | Class::X87Up) => None,
        _ => Some(Class::Sse),
    }
}

/// Whether C++ passes the value as a hidden pointer. A class without a definition here is one that it does.
fn by_reference(ty: &Type) -> bool {
    matches!(ty.kind, Kind::Record { by_reference: true, .. }) || matches!(ty.kind, Kind::Opaque) && ty.size == 0
}

/// Hands out registers from `integers` and from `xmm` on, one for each piece.
fn in_registers(
    ty: &Type,
    classes: &[Class],
    integers: &mut impl Iterator<Item = Register>,
    xmm: &mut u8,
) -> Option<Place> {
    let sources = classes.iter().map(|class| {
        Some(match class {
            Class::Integer => Source::Register(integers.next()?),
            Class::Sse => {
                *xmm += 1;
                Source::Register(Register::xmm(*xmm - 1))
            }
            Class::SseUp => Source::XmmHigh(Register::xmm(*xmm - 1)),
            Class::X87 => Source::X87(0),
            Class::X87Up => Source::X87(1),
            // Only padding is here, so any word will do.
            Class::Empty => Source::Register(RAX),
        })
    });
    Some(Place::words(ty.size, sources.collect::<Option<Vec<_>>>()?))
}

/// Where a result of this type is at `ret`.
pub(super) fn result(ty: &Type) -> Place {
    if matches!(&ty.kind, Kind::Complex(part) if matches!(part.kind, Kind::X87)) {
        return Place::words(ty.size, (0..4).map(Source::X87));
    }
    if is_wide_vector(ty) {
        return Place::Unavailable(Why::NotRecorded);
    }
    let classes = classify(ty).filter(|_| !by_reference(ty));
    let place = classes.and_then(|classes| in_registers(ty, &classes, &mut [RAX, RDX].into_iter(), &mut 0));
    place.unwrap_or_else(|| Place::behind(Source::Register(RAX), 0, ty.size))
}

/// These travel in ymm or zmm registers or in memory, as compiler flags decide.
fn is_wide_vector(ty: &Type) -> bool {
    ty.size > 16 && matches!(ty.kind, Kind::Array { vector: true, .. })
}

/// Where each argument is at the first instruction, and how many bytes of them the caller put on the stack.
pub(super) fn arguments<'a>(types: impl Iterator<Item = &'a Type>, returns: Option<&Type>) -> (Vec<Place>, u64) {
    const XMM_ARGUMENTS: u8 = 8;
    let hidden_pointer = returns.is_some_and(|ty| result(ty).is_indirect());
    let mut integers = register::ARGUMENTS.into_iter().skip(hidden_pointer.into());
    let (mut xmm, mut stack_bytes, mut lost) = (0, 0_u64, false);
    let mut push = |size: u64, align: u64| {
        let start = stack_bytes.next_multiple_of(align.clamp(8, 4096));
        stack_bytes = start + size.min(1 << 30).next_multiple_of(8);
        // The return address lies below the first of them.
        (start + 8) as i32
    };
    let places = types.map(|ty| {
        lost |= is_wide_vector(ty);
        if lost {
            return Place::Unavailable(Why::NotRecorded);
        }
        if by_reference(ty) {
            return Place::behind(
                integers.next().map_or_else(|| Source::Stack(push(8, 8)), Source::Register),
                0,
                ty.size,
            );
        }
        // An argument that does not fit whole takes no register at all.
        let (mut integers_after, mut xmm_after) = (integers.clone(), xmm);
        let classes = classify(ty).filter(|classes| !classes.contains(&Class::X87));
        let place = classes.and_then(|classes| in_registers(ty, &classes, &mut integers_after, &mut xmm_after));
        match place.filter(|_| xmm_after <= XMM_ARGUMENTS) {
            Some(place) => {
                (integers, xmm) = (integers_after, xmm_after);
                place
            }
            None => Place::on_stack(push(ty.size, ty.align), ty.size),
        }
    });
    (places.collect(), stack_bytes)
}
