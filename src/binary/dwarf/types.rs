//! Types, lowered to their layouts.

use super::{DebugInfo, DieRef, LazyType, declarations, die::Die, library, records};
use crate::binary::{Count, Form, Kind, Language, Library, Location, Owner, Type};
use gimli::AttributeValue;
use std::rc::Rc;

/// Real types nest less deeply than this; damaged DWARF can nest for ever.
pub(super) const MAX_DEPTH: usize = 96;

impl DebugInfo {
    pub(super) fn ty(&self, at: DieRef) -> Rc<Type> {
        self.nested(Some(at))
    }

    pub(super) fn type_of(&self, die: &Die<'_>) -> Rc<Type> {
        self.nested(die.type_ref())
    }

    fn nested(&self, at: Option<DieRef>) -> Rc<Type> {
        let opaque = || Type::new("void @", 0, Kind::Opaque, Language::C);
        let Some(at) = at.filter(|_| self.lowering.get() < MAX_DEPTH) else { return opaque() };
        if let Some(known) = self.types.borrow().get(&at) {
            return known.clone();
        }
        // The placeholder ends the recursion if damaged DWARF makes a type contain itself.
        self.types.borrow_mut().insert(at, opaque());
        self.lowering.update(|depth| depth + 1);
        let lowered = self.die(at).map_or_else(opaque, |die| Rc::new(lower(&die)));
        self.lowering.update(|depth| depth - 1);
        self.types.borrow_mut().insert(at, lowered.clone());
        lowered
    }
}

pub(super) fn is_alias(die: &Die<'_>) -> bool {
    use gimli::constants::*;
    [DW_TAG_typedef, DW_TAG_const_type, DW_TAG_volatile_type, DW_TAG_restrict_type, DW_TAG_atomic_type]
        .contains(&die.tag())
}

/// The type behind typedefs and qualifiers.
pub(super) fn unaliased(die: Option<Die<'_>>) -> Option<Die<'_>> {
    std::iter::successors(die, Die::type_die).take(MAX_DEPTH).find(|die| !is_alias(die))
}

/// Whether it is the class of a C++ lambda: one without a name, whose `operator()` gcc makes up and clang declares.
pub(super) fn is_closure(die: &Die<'_>) -> bool {
    let is_call = |child: &Die<'_>| child.name().is_some_and(|name| name.starts_with("operator()"));
    let is_special = |child: &Die<'_>| child.name().is_some_and(|name| name.contains("<lambda"));
    die.unit().compiler.language == Language::Cxx
        && matches!(die.tag(), gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type)
        && die.name().is_none_or(|name| name.starts_with("<lambda"))
        && die.link(gimli::DW_AT_signature).is_none()
        && {
            let children = die.children();
            children.is_empty() || children.iter().any(|child| is_call(child) || is_special(child))
        }
}

/// The [`Type`] that an entry describes.
fn lower(die: &Die<'_>) -> Type {
    let inner = || die.debug.type_of(die);
    let (pattern, language) = (declarations::pattern(die), die.unit().compiler.language);
    if let Some(defined) = die.link(gimli::DW_AT_signature) {
        return Type::clone(&die.debug.ty(defined));
    }
    if is_alias(die) {
        return Type { pattern, ..Type::clone(&inner()) };
    }
    let stated = die.number(gimli::DW_AT_byte_size);
    let size = stated.unwrap_or(0);
    let opaque = Type {
        pattern,
        size,
        align: 1,
        kind: Kind::Opaque,
        language,
        virtual_bases: Vec::new(),
        answers: Default::default(),
    };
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
            return pointer(die, opaque);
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
        gimli::DW_TAG_array_type => return array(die, inner(), opaque),
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
            // Few units define the standard exceptions, and their definitions hide the message.
            let known = (language == Language::Cxx).then(|| Type::standard(&opaque.name())).flatten();
            if let Some(known) = known.filter(|it| stated.is_none_or(|size| size == it.size)) {
                return Rc::unwrap_or_clone(known);
            }
            return if stated.is_some() { records::lower(die, opaque) } else { defined_elsewhere(die, opaque) };
        }
        _ => (size, 1, Kind::Opaque),
    };
    Type { size, align: die.number(gimli::DW_AT_alignment).unwrap_or(align).max(1), kind, ..opaque }
}

fn pointer(die: &Die<'_>, opaque: Type) -> Type {
    let (is_plain, to) = (die.tag() == gimli::DW_TAG_pointer_type, unaliased(die.type_die()));
    let is_char = |to: &Die<'_>| to.name().as_deref() == Some("char") && to.number(gimli::DW_AT_byte_size) == Some(1);
    let is_rust = |prefix| opaque.language == Language::Rust && opaque.name().starts_with(prefix);
    // A lambda's `this` is the only way to its captures.
    let reference = !is_plain || is_rust("&") || is_rust("Box<") || to.as_ref().is_some_and(is_closure);
    let (text, is_box) = (is_plain && to.as_ref().is_some_and(is_char), is_rust("Box<"));
    let kind = Kind::Pointer { text, reference, to: LazyType::new(die.debug, die.type_ref()) };
    let pointer = Type { size: 8, align: 8, kind, ..opaque };
    if !is_box {
        return pointer;
    }
    let raw = Rc::new(pointer.clone());
    let form = Form::Owner(Owner { name: "Box", pointer: raw.clone(), counter: None, is_weak: false });
    Type { kind: Kind::Library(Rc::new(Library { raw, form })), ..pointer }
}

/// A record that its unit only declares.
fn defined_elsewhere(die: &Die<'_>, declared: Type) -> Type {
    let definition = || Some(Type::clone(&die.debug.ty(die.debug.record_named(&die.type_name()?)?)));
    library::declared(die, &declared).or_else(definition).unwrap_or(declared)
}

fn base(die: &Die<'_>, size: u64) -> Kind {
    let name = die.name().unwrap_or_default();
    let real = |size| if size == 16 && !name.contains("128") { Kind::X87 } else { Kind::Float };
    let Some(AttributeValue::Encoding(encoding)) = die.own(gimli::DW_AT_encoding) else { return Kind::Opaque };
    match encoding {
        _ if size == 0 => Kind::Record { members: Vec::new(), by_reference: false },
        gimli::DW_ATE_UTF if name == "char" => Kind::CodePoint,
        gimli::DW_ATE_boolean => Kind::Bool,
        _ if name.contains("_BitInt") => {
            Kind::BitInt { signed: encoding == gimli::DW_ATE_signed, width: die.number(gimli::DW_AT_bit_size) }
        }
        gimli::DW_ATE_signed => Kind::Integer { signed: true },
        gimli::DW_ATE_unsigned | gimli::DW_ATE_UTF => Kind::Integer { signed: false },
        gimli::DW_ATE_signed_char => Kind::Char { signed: true },
        gimli::DW_ATE_unsigned_char => Kind::Char { signed: false },
        gimli::DW_ATE_float => real(size),
        gimli::DW_ATE_complex_float => Kind::Complex(Type::new("@", size / 2, real(size / 2), Language::C)),
        _ => Kind::Opaque,
    }
}

/// The length of each dimension, outermost first.
pub(super) fn counts(array: &Die<'_>) -> Vec<Count> {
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

fn array(die: &Die<'_>, element: Rc<Type>, opaque: Type) -> Type {
    let vector = die.flag(gimli::DW_AT_GNU_vector);
    let whole = counts(die).into_iter().rev().fold(element, |element, count| {
        let size = if let Count::Fixed(count) = count { count.saturating_mul(element.size) } else { 0 };
        let align = if vector { size.max(1) } else { element.align };
        Rc::new(Type { size, align, kind: Kind::Array { element, count, vector }, ..opaque.clone() })
    });
    Rc::unwrap_or_clone(whole)
}
