//! Structs, classes, unions and Rust's enums.

use super::{
    die::Die,
    library,
    types::{is_closure, unaliased},
};
use crate::binary::{Kind, Language, Location, Member, Type, Variant, Variants};
use gimli::AttributeValue;
use std::rc::Rc;

/// Fills in the layout of `opaque`, if it can be read.
pub(super) fn lower(die: &Die<'_>, opaque: Type) -> Type {
    let children = die.children();
    let stated_align = die.number(gimli::DW_AT_alignment).map(|align| align.max(1));
    if let Some(part) = children.iter().find(|child| child.tag() == gimli::DW_TAG_variant_part) {
        let kind = variants(part).map_or(Kind::Opaque, |variants| Kind::Variants(Rc::new(variants)));
        return Type { align: stated_align.unwrap_or(1), kind, ..opaque };
    }
    let is_field = |child: &&Die<'_>| {
        matches!(child.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance) && !child.flag(gimli::DW_AT_declaration)
    };
    let (bases, fields): (Vec<_>, Vec<_>) = children.iter().filter(is_field).partition(|child| is_virtual(child));
    let members: Option<Vec<_>> = fields.iter().map(|field| Some(member(field, field.member_offset()?))).collect();
    let Some(mut members) = members else { return opaque };
    if opaque.language == Language::Rust || is_closure(die) {
        members.iter_mut().for_each(rename);
    }
    let by_reference = match die.own(gimli::DW_AT_calling_convention) {
        Some(convention) => convention == AttributeValue::CallingConvention(gimli::DW_CC_pass_by_reference),
        None => {
            opaque.language == Language::Cxx
                && (members.iter().any(|m| is_passed_by_reference(&m.ty)) || copies_by_code(die, &children))
        }
    };
    // clang states an `alignas` on the member alone.
    let asked = fields.iter().filter_map(|field| field.number(gimli::DW_AT_alignment));
    let natural = members.iter().map(|member| member.ty.align).chain(asked).max().unwrap_or(1).max(1);
    // A packed struct shows only in its size.
    let packed = 1 << opaque.size.trailing_zeros().min(natural.trailing_zeros());
    let virtual_bases = bases.into_iter().filter_map(|base| Some((vtable_slot(base)?, member(base, 0)))).collect();
    let kind = Kind::Record { members, by_reference };
    library::recognise(die, &children, Type { align: stated_align.unwrap_or(packed), kind, virtual_bases, ..opaque })
}

/// Gives a tuple's field or a captured variable the name that the source has for it.
fn rename(member: &mut Member) {
    let name = ["_ref__", "__"].iter().find_map(|prefix| member.name.strip_prefix(prefix));
    if let Some(name) = name {
        member.name = name.into();
    }
}

/// Compilers find a virtual base by the word so many bytes below where the vtable pointer leads.
fn vtable_slot(base: &Die<'_>) -> Option<i64> {
    use gimli::Operation::{Deref, Minus, Pick, Plus, UnsignedConstant};
    let Location::Fixed(expression) = base.location(gimli::DW_AT_data_member_location) else { return None };
    match expression.operations()[..] {
        [Pick { index: 0 }, Deref { .. }, UnsignedConstant { value }, Minus, Deref { .. }, Plus] => {
            Some((value as i64).wrapping_neg())
        }
        _ => None,
    }
}

fn variants(part: &Die<'_>) -> Option<Variants> {
    let tag = match part.link(gimli::DW_AT_discr) {
        Some(tag) => {
            let tag = part.debug.die(tag)?;
            let start = tag.member_offset()?;
            Some(start..start.checked_add(part.debug.type_of(&tag).size)?)
        }
        None => None,
    };
    let variant = |die: &Die<'_>| {
        let content = die.children().into_iter().next()?;
        let tag = match die.own(gimli::DW_AT_discr_value) {
            Some(AttributeValue::Block(bytes)) => Some(u128::from_le_bytes(*bytes.first_chunk()?)),
            Some(AttributeValue::Sdata(negative)) => Some(i128::from(negative) as u128),
            Some(number) => Some(number.udata_value()?.into()),
            None => None,
        };
        Some(Variant { tag, name: content.name()?.into(), content: Some(part.debug.type_of(&content)) })
    };
    let children = part.children();
    let variants = children.iter().filter(|child| child.tag() == gimli::DW_TAG_variant).map(variant);
    Some(Variants { tag, variants: variants.collect::<Option<_>>()? })
}

fn is_virtual(die: &Die<'_>) -> bool {
    die.own(gimli::DW_AT_virtuality).is_some()
}

fn is_passed_by_reference(ty: &Type) -> bool {
    match &ty.raw().kind {
        Kind::Record { by_reference, .. } => *by_reference,
        Kind::Array { element, .. } => is_passed_by_reference(element),
        // A compiler leaves a class's definition to another unit only if it is such a class.
        Kind::Opaque => true,
        _ => false,
    }
}

/// Whether a class is "non-trivial for the purposes of calls", which gcc's DWARF does not state.
fn copies_by_code(class: &Die<'_>, children: &[Die<'_>]) -> bool {
    let class_name = class.name().unwrap_or_default();
    let constructor = class_name.split('<').next();
    let takes_its_class = |method: &Die<'_>| {
        let mut parameters = method.children();
        parameters.retain(|p| p.tag() == gimli::DW_TAG_formal_parameter && !p.flag(gimli::DW_AT_artificial));
        let [only] = &parameters[..] else { return false };
        let reference = unaliased(only.type_die())
            .filter(|ty| matches!(ty.tag(), gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type));
        reference.and_then(|reference| unaliased(reference.type_die())).is_some_and(|to| to.id() == class.id())
    };
    let is_written = |method: &Die<'_>| {
        let defaulted_in_class = method.number(gimli::DW_AT_defaulted) == Some(gimli::DW_DEFAULTED_in_class.0.into());
        !method.flag(gimli::DW_AT_artificial) && !method.flag(gimli::DW_AT_deleted) && !defaulted_in_class
    };
    let methods = || children.iter().filter(|child| child.tag() == gimli::DW_TAG_subprogram);
    let copiers: Vec<_> =
        methods().filter(|method| method.name().as_deref() == constructor && takes_its_class(method)).collect();
    children.iter().any(is_virtual)
        || methods().any(|method| method.name().is_some_and(|name| name.starts_with('~')) && is_written(method))
        || copiers.iter().any(|copier| is_written(copier))
        || !copiers.is_empty() && copiers.iter().all(|copier| copier.flag(gimli::DW_AT_deleted))
}

fn member(die: &Die<'_>, offset: u64) -> Member {
    let ty = die.debug.type_of(die);
    let bits = die.number(gimli::DW_AT_bit_size);
    let start = offset.wrapping_mul(8);
    // Before DWARF 5, a bit-field's offset is counted from the high end of its storage unit.
    let from_high_end = die
        .own(gimli::DW_AT_bit_offset)
        .and_then(|value| value.udata_value().or(value.sdata_value().map(|n| n as u64)));
    let bit_offset = match from_high_end {
        Some(offset) => {
            let unit_bits = die.number(gimli::DW_AT_byte_size).unwrap_or(ty.size).wrapping_mul(8);
            start.wrapping_add(unit_bits).wrapping_sub(offset).wrapping_sub(bits.unwrap_or(0))
        }
        None => die.number(gimli::DW_AT_data_bit_offset).unwrap_or(start),
    };
    let is_base = die.tag() == gimli::DW_TAG_inheritance;
    let name = if is_base { format!("<{}>", ty.name()) } else { die.name().unwrap_or_default() };
    Member { is_hidden: name.starts_with("_vptr"), name: name.into(), is_base, ty, bit_offset, bits }
}
