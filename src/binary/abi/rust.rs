//! Rust's own convention, as rustc has it in unoptimised code. It is not specified, so it is only ever a candidate.
//!
//! A value is one scalar, two, or neither. Each scalar travels as it would in C. Any other value travels in one
//! register if it fits, and else by its address.

use super::{WideIntegers, system_v_arguments};
use crate::binary::{
    Kind, Member, Place, Source, Type, Variants, Why,
    register::{RAX, RDX, Register},
};

/// A part of a value that takes registers of its own.
#[derive(Clone, Copy, PartialEq)]
struct Scalar {
    offset: u64,
    size: u64,
    is_float: bool,
}

/// The scalars that a value travels as, or None if it travels by its address.
fn passed_as(ty: &Type) -> Option<Vec<Scalar>> {
    scalars(ty).or_else(|| (ty.size <= 8).then(|| vec![Scalar { offset: 0, size: ty.size, is_float: false }]))
}

/// The scalars that rustc takes a value for, if there are at most two.
fn scalars(ty: &Type) -> Option<Vec<Scalar>> {
    match &ty.raw().kind {
        _ if ty.size == 0 => Some(Vec::new()),
        Kind::Record { members, .. } => of_fields(members).filter(|scalars| fill(scalars, ty)),
        Kind::Variants(all) => of_variants(all, ty).filter(|scalars| fill(scalars, ty)),
        Kind::Array { .. } | Kind::Opaque => None,
        kind => Some(vec![Scalar { offset: 0, size: ty.size, is_float: matches!(kind, Kind::Float) }]),
    }
}

/// Whether `ty` is laid out just as these `scalars` alone would be.
fn fill(scalars: &[Scalar], ty: &Type) -> bool {
    match *scalars {
        [only] => only.offset == 0 && only.size == ty.size && ty.align == only.size,
        [first, second] => {
            let align = first.size.max(second.size);
            let end = second.offset.saturating_add(second.size);
            first.offset == 0
                && Some(second.offset) == first.size.checked_next_multiple_of(second.size)
                && (ty.align, Some(ty.size)) == (align, end.checked_next_multiple_of(align))
        }
        _ => false,
    }
}

/// The scalars of one field, or of two that have one each.
fn of_fields(members: &[Member]) -> Option<Vec<Scalar>> {
    let mut all = Vec::new();
    for member in members {
        let moved = |scalar: Scalar| Scalar { offset: scalar.offset.saturating_add(member.bit_offset / 8), ..scalar };
        all.extend(scalars(&member.ty)?.into_iter().map(moved));
        (all.len() <= 2).then_some(())?;
    }
    all.sort_by_key(|scalar| scalar.offset);
    Some(all)
}

fn of_variants(all: &Variants, ty: &Type) -> Option<Vec<Scalar>> {
    let contents = all.variants.iter().flat_map(|variant| &variant.content);
    let mut payloads = contents.map(|content| of_fields(content.members())).collect::<Option<Vec<_>>>()?;
    payloads.retain(|scalars| !scalars.is_empty());
    let tag = all.tag.as_ref().map(|tag| Scalar { offset: tag.start, size: tag.end - tag.start, is_float: false });
    let has_niche = all.variants.iter().any(|variant| variant.tag.is_none());
    match tag {
        Some(tag) if tag.size == ty.size => Some(vec![tag]),
        Some(tag) if !has_niche => {
            let shared = payloads.first().filter(|first| first.len() == 1 && payloads.iter().all(|it| it == *first))?;
            Some(vec![tag, shared[0]])
        }
        // Any tag lies in values that the one variant with fields cannot have.
        _ => payloads.pop().filter(|_| payloads.is_empty()),
    }
}

/// The value whose `scalars` are in these `places`.
fn joined(scalars: &[Scalar], places: impl Iterator<Item = Place>) -> Place {
    let (mut pieces, mut end) = (Vec::new(), 0);
    for (scalar, place) in scalars.iter().zip(places) {
        let Place::Pieces(own) = place else { return place };
        pieces.extend((end..scalar.offset).map(|_| (None, 1)).chain(own));
        end = scalar.offset + scalar.size;
    }
    if pieces.is_empty() { Place::Constant(Vec::new()) } else { Place::Pieces(pieces) }
}

pub(super) fn result(ty: &Type) -> Place {
    let Some(scalars) = passed_as(ty).filter(|_| ty.size <= 16) else {
        return Place::behind(Source::Register(RAX), 0, ty.size);
    };
    let (mut general, mut vector) = ([RAX, RDX].into_iter(), (0..2).map(Register::xmm));
    let places = scalars.iter().map(|scalar| match scalar.is_float {
        true => Place::words(
            scalar.size,
            vector.next().into_iter().flat_map(|it| [Source::Register(it), Source::XmmHigh(it)]),
        ),
        false => {
            Place::words(scalar.size, general.by_ref().take(scalar.size.div_ceil(8) as usize).map(Source::Register))
        }
    });
    joined(&scalars, places)
}

/// So many `hidden` words come before the arguments.
pub(super) fn arguments(types: &[&Type], hidden: usize) -> Vec<Place> {
    const WORD: Scalar = Scalar { offset: 0, size: 8, is_float: false };
    let passed: Vec<_> = types.iter().map(|ty| passed_as(ty)).collect();
    let flat = std::iter::repeat_n(&WORD, hidden).chain(passed.iter().flat_map(|it| it.as_deref().unwrap_or(&[WORD])));
    let as_in_c = |scalar: &Scalar| {
        let kind = if scalar.is_float { Kind::Float } else { Kind::Integer { signed: false } };
        Type { align: scalar.size, ..Type::unnamed(scalar.size, kind) }
    };
    let flat: Vec<_> = flat.map(as_in_c).collect();
    let places = system_v_arguments(&Vec::from_iter(&flat), false, WideIntegers::Aligned);
    let mut places = places.into_iter().skip(hidden);
    let place = |(ty, scalars): (&&Type, &Option<Vec<Scalar>>)| match scalars {
        Some(scalars) => joined(scalars, places.by_ref()),
        None => {
            let pointer = places.next().and_then(|place| place.sources().next());
            pointer.map_or(Place::Unavailable(Why::RustAbi), |pointer| Place::behind(pointer, 0, ty.size))
        }
    };
    types.iter().zip(&passed).map(place).collect()
}
