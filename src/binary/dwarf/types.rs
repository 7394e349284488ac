//! Types: their layout, and their names as C spells them.

use super::{DebugInfo, DieRef, die::Die};
use crate::binary::{Count, Kind, Language, Location, Member, Type};
use gimli::AttributeValue;
use std::{
    cell::OnceCell,
    fmt,
    rc::{Rc, Weak},
};

/// Real types nest less deeply than this; damaged DWARF can nest for ever.
const MAX_DEPTH: usize = 48;

/// A type that is lowered when it is first asked for, since types refer to each other in cycles and few are shown.
#[derive(Clone, Default)]
pub struct LazyType {
    debug: Weak<DebugInfo>,
    at: Option<DieRef>,
    /// The debug info's cache owns it.
    lowered: OnceCell<Weak<Type>>,
}

impl LazyType {
    fn new(debug: &DebugInfo, at: Option<DieRef>) -> Self {
        Self { debug: debug.this.clone(), at, lowered: OnceCell::new() }
    }

    /// None stands for `void`.
    pub fn get(&self) -> Option<Rc<Type>> {
        let lower = || {
            let (debug, at) = self.debug.upgrade().zip(self.at)?;
            unaliased(debug.die(at)).map(|_| Rc::downgrade(&debug.ty(at)))
        };
        self.lowered.get_or_init(|| lower().unwrap_or_default()).upgrade()
    }
}

impl fmt::Debug for LazyType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.at.fmt(f)
    }
}

impl DebugInfo {
    pub(super) fn ty(&self, at: DieRef) -> Rc<Type> {
        self.nested(Some(at), 0)
    }

    pub(super) fn type_of(&self, die: &Die<'_>) -> Rc<Type> {
        self.nested(die.type_ref(), 0)
    }

    fn nested(&self, at: Option<DieRef>, depth: usize) -> Rc<Type> {
        let opaque = || Rc::new(Type { pattern: "void @".to_owned(), size: 0, align: 1, kind: Kind::Opaque });
        let Some(at) = at.filter(|_| depth < MAX_DEPTH) else { return opaque() };
        if let Some(known) = self.types.borrow().get(&at) {
            return known.clone();
        }
        // The placeholder ends the recursion if damaged DWARF makes a type contain itself.
        self.types.borrow_mut().insert(at, opaque());
        let lowered = self.die(at).map_or_else(opaque, |die| Rc::new(lower(&die, depth + 1)));
        self.types.borrow_mut().insert(at, lowered.clone());
        lowered
    }
}

fn is_alias(die: &Die<'_>) -> bool {
    use gimli::constants::*;
    [DW_TAG_typedef, DW_TAG_const_type, DW_TAG_volatile_type, DW_TAG_restrict_type, DW_TAG_atomic_type]
        .contains(&die.tag())
}

/// The type behind typedefs and qualifiers.
fn unaliased(die: Option<Die<'_>>) -> Option<Die<'_>> {
    std::iter::successors(die, Die::type_die).take(MAX_DEPTH).find(|die| !is_alias(die))
}

/// The [`Type`] that an entry describes.
fn lower(die: &Die<'_>, depth: usize) -> Type {
    let inner = || die.debug.nested(die.type_ref(), depth);
    let pattern = declare(Some(die), "@".to_owned(), 0);
    if let Some(defined) = die.link(gimli::DW_AT_signature) {
        return Type::clone(&die.debug.nested(Some(defined), depth));
    }
    if is_alias(die) {
        return Type { pattern, ..Type::clone(&inner()) };
    }
    let stated = die.number(gimli::DW_AT_byte_size);
    let size = stated.unwrap_or(0);
    let (size, align, kind) = match die.tag() {
        gimli::DW_TAG_base_type => {
            let kind = base(die, size);
            let align = match kind {
                Kind::Complex(_) => size / 2,
                Kind::BitInt { .. } => size.min(8),
                _ => size,
            };
            (size, align, kind)
        }
        gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
            let text = die.tag() == gimli::DW_TAG_pointer_type
                && unaliased(die.type_die()).is_some_and(|to| {
                    to.name().as_deref() == Some("char") && to.number(gimli::DW_AT_byte_size) == Some(1)
                });
            let reference = die.tag() != gimli::DW_TAG_pointer_type;
            (8, 8, Kind::Pointer { text, reference, to: LazyType::new(die.debug, die.type_ref()) })
        }
        gimli::DW_TAG_unspecified_type => {
            (8, 8, Kind::Pointer { text: false, reference: false, to: LazyType::default() })
        }
        gimli::DW_TAG_subroutine_type => (0, 1, Kind::Function),
        gimli::DW_TAG_ptr_to_member_type => {
            let method = unaliased(die.type_die()).is_some_and(|to| to.tag() == gimli::DW_TAG_subroutine_type);
            (if method { 16 } else { 8 }, 8, Kind::Integer { signed: true })
        }
        gimli::DW_TAG_enumeration_type => {
            let names: Vec<_> =
                die.children().iter().filter_map(|child| Some((child.constant()?, child.name()?.into()))).collect();
            let signed = matches!(inner().kind, Kind::Integer { signed: true } | Kind::Char { signed: true })
                || names.iter().any(|(value, _)| *value < 0);
            let size = stated.unwrap_or(inner().size);
            (size, size, Kind::Enum { signed, names })
        }
        gimli::DW_TAG_array_type => return array(die, inner(), pattern),
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type if stated.is_some() => {
            let (align, kind) = record(die, depth);
            (size, align, kind)
        }
        _ => (size, 1, Kind::Opaque),
    };
    Type { pattern, size, align: die.number(gimli::DW_AT_alignment).unwrap_or(align).max(1), kind }
}

fn base(die: &Die<'_>, size: u64) -> Kind {
    let name = die.name().unwrap_or_default();
    let real = |size| if size == 16 && !name.contains("128") { Kind::X87 } else { Kind::Float };
    let Some(AttributeValue::Encoding(encoding)) = die.own(gimli::DW_AT_encoding) else { return Kind::Opaque };
    match encoding {
        gimli::DW_ATE_boolean => Kind::Bool,
        _ if name.contains("_BitInt") => {
            Kind::BitInt { signed: encoding == gimli::DW_ATE_signed, width: die.number(gimli::DW_AT_bit_size) }
        }
        gimli::DW_ATE_signed => Kind::Integer { signed: true },
        gimli::DW_ATE_unsigned | gimli::DW_ATE_UTF => Kind::Integer { signed: false },
        gimli::DW_ATE_signed_char => Kind::Char { signed: true },
        gimli::DW_ATE_unsigned_char => Kind::Char { signed: false },
        gimli::DW_ATE_float => real(size),
        gimli::DW_ATE_complex_float => Kind::Complex(Rc::new(Type {
            pattern: "@".to_owned(),
            size: size / 2,
            align: (size / 2).max(1),
            kind: real(size / 2),
        })),
        _ => Kind::Opaque,
    }
}

/// The length of each dimension, outermost first.
fn counts(array: &Die<'_>) -> Vec<Count> {
    let count = |range: &Die<'_>| {
        let (name, add) = if range.own(gimli::DW_AT_count).is_some() {
            (gimli::DW_AT_count, 0)
        } else {
            (gimli::DW_AT_upper_bound, 1)
        };
        match (range.number(name), range.link(name).and_then(|holder| array.debug.die(holder)), range.location(name)) {
            (Some(bound), ..) => Count::Fixed(bound.wrapping_add(add)),
            (_, Some(holder), _) => Count::Dynamic { at: holder.home(), computed: false, add },
            (.., Location::None) => Count::Fixed(0),
            (.., at) => Count::Dynamic { at, computed: true, add },
        }
    };
    array
        .children()
        .iter()
        .filter(|child| child.tag() == gimli::DW_TAG_subrange_type)
        .take(MAX_DEPTH)
        .map(count)
        .collect()
}

fn array(die: &Die<'_>, element: Rc<Type>, pattern: String) -> Type {
    let vector = die.flag(gimli::DW_AT_GNU_vector);
    let whole = counts(die).into_iter().rev().fold(element, |element, count| {
        let size = if let Count::Fixed(count) = count { count.saturating_mul(element.size) } else { 0 };
        let align = if vector { size.max(1) } else { element.align };
        Rc::new(Type { pattern: pattern.clone(), size, align, kind: Kind::Array { element, count, vector } })
    });
    Rc::unwrap_or_clone(whole)
}

/// The alignment and the members of a struct, class or union.
fn record(die: &Die<'_>, depth: usize) -> (u64, Kind) {
    let children = die.children();
    if children.iter().any(|child| child.tag() == gimli::DW_TAG_variant_part) {
        return (1, Kind::Opaque);
    }
    let is_field = |child: &&Die<'_>| {
        matches!(child.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance)
            && !child.flag(gimli::DW_AT_declaration)
            && !is_virtual(child)
    };
    let members: Option<Vec<_>> = children.iter().filter(is_field).map(|child| member(child, depth)).collect();
    let Some(members) = members else { return (1, Kind::Opaque) };
    let by_reference = match die.own(gimli::DW_AT_calling_convention) {
        Some(convention) => convention == AttributeValue::CallingConvention(gimli::DW_CC_pass_by_reference),
        None => {
            die.unit().compiler.language == Language::Cxx
                && (members.iter().any(|m| is_passed_by_reference(&m.ty)) || copies_by_code(die, &children))
        }
    };
    // clang states an `alignas` on the member alone.
    let asked = children.iter().filter(is_field).filter_map(|child| child.number(gimli::DW_AT_alignment));
    (
        members.iter().map(|member| member.ty.align).chain(asked).max().unwrap_or(1),
        Kind::Record { members, by_reference },
    )
}

fn is_virtual(die: &Die<'_>) -> bool {
    die.own(gimli::DW_AT_virtuality).is_some()
}

fn is_passed_by_reference(ty: &Type) -> bool {
    match &ty.kind {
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

fn member(die: &Die<'_>, depth: usize) -> Option<Member> {
    let ty = die.debug.nested(die.type_ref(), depth);
    let bits = die.number(gimli::DW_AT_bit_size);
    let start = die.member_offset()?.wrapping_mul(8);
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
    Some(Member { name: name.into(), is_base, ty, bit_offset, bits })
}

/// Wraps `declarator` in the type, inside out, as C does.
fn declare(die: Option<&Die<'_>>, declarator: String, depth: usize) -> String {
    let Some(die) = die.filter(|_| depth < MAX_DEPTH) else { return format!("void {declarator}") };
    let inner = die.type_die();
    let around = |declarator| declare(inner.as_ref(), declarator, depth + 1);
    let tight = || if declarator.starts_with(['*', '&']) { format!("({declarator})") } else { declarator.clone() };
    let keyword = match die.tag() {
        gimli::DW_TAG_structure_type => "struct ",
        gimli::DW_TAG_union_type => "union ",
        gimli::DW_TAG_enumeration_type => "enum ",
        _ => "",
    };
    match (die.tag(), die.name()) {
        (_, Some(name)) if die.unit().compiler.language == Language::C => {
            format!("{keyword}{} {declarator}", usual_spelling(&name))
        }
        (_, Some(name)) => format!("{} {declarator}", usual_spelling(&name)),
        (gimli::DW_TAG_pointer_type | gimli::DW_TAG_ptr_to_member_type, _) => around(format!("*{declarator}")),
        (gimli::DW_TAG_reference_type, _) => around(format!("&{declarator}")),
        (gimli::DW_TAG_rvalue_reference_type, _) => around(format!("&&{declarator}")),
        (gimli::DW_TAG_const_type | gimli::DW_TAG_volatile_type, _) => {
            let qualifier = if die.tag() == gimli::DW_TAG_const_type { "const" } else { "volatile" };
            match inner.as_ref().map(Die::tag) {
                Some(gimli::DW_TAG_pointer_type) => around(format!("{qualifier} {declarator}")),
                // The elements carry the qualifier too.
                Some(gimli::DW_TAG_array_type) => around(declarator),
                _ => format!("{qualifier} {}", around(declarator)),
            }
        }
        (gimli::DW_TAG_array_type, _) => {
            let bound = |count: &Count| {
                if let Count::Fixed(count @ 1..) = count { format!("[{count}]") } else { "[]".to_owned() }
            };
            around(tight() + &counts(die).iter().map(bound).collect::<String>())
        }
        (gimli::DW_TAG_subroutine_type, _) => around(tight() + "()"),
        _ if is_alias(die) => around(declarator),
        _ => format!("{keyword}{{…}} {declarator}"),
    }
}

/// gcc's names for the integer types are legal, but not what anybody writes.
fn usual_spelling(name: &str) -> &str {
    match name {
        "short int" => "short",
        "long int" => "long",
        "long long int" => "long long",
        "short unsigned int" => "unsigned short",
        "long unsigned int" => "unsigned long",
        "long long unsigned int" => "unsigned long long",
        other => other,
    }
}
