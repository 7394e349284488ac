//! Declarations, as the source spells them.

use super::{
    die::Die,
    types::{MAX_DEPTH, counts, is_alias, is_closure},
};
use crate::binary::{Count, Language};

/// A declaration of the type, with `@` for the variable's name.
pub(super) fn pattern(die: &Die<'_>) -> String {
    match die.unit().compiler.language {
        Language::Rust => format!("@: {}", rust_name(Some(die), 0)),
        _ => declare(Some(die), "@".to_owned(), 0),
    }
}

fn rust_name(die: Option<&Die<'_>>, depth: usize) -> String {
    let Some(die) = die.filter(|_| depth < MAX_DEPTH) else { return "()".to_owned() };
    let inner = || rust_name(die.type_die().as_ref(), depth + 1);
    die.type_name().unwrap_or_else(|| match (die.tag(), counts(die).first()) {
        (gimli::DW_TAG_array_type, Some(Count::Fixed(count))) => format!("[{}; {count}]", inner()),
        (gimli::DW_TAG_pointer_type, _) => format!("&{}", inner()),
        _ => "_".to_owned(),
    })
}

/// Wraps `declarator` in the type, inside out, as C does.
fn declare(die: Option<&Die<'_>>, declarator: String, depth: usize) -> String {
    let Some(die) = die.filter(|_| depth < MAX_DEPTH) else { return format!("void {declarator}") };
    let inner = die.type_die();
    let around = |declarator| declare(inner.as_ref(), declarator, depth + 1);
    let is_pointer = declarator.starts_with(['*', '&']) || declarator.contains("::*");
    let tight =
        || if is_pointer && !declarator.starts_with('(') { format!("({declarator})") } else { declarator.clone() };
    let keyword = match die.tag() {
        gimli::DW_TAG_structure_type => "struct ",
        gimli::DW_TAG_union_type => "union ",
        gimli::DW_TAG_enumeration_type => "enum ",
        _ => "",
    };
    match (die.tag(), die.type_name()) {
        (_, Some(name)) if die.unit().compiler.language == Language::C => format!("{keyword}{name} {declarator}"),
        _ if is_library_alias(die) => around(declarator),
        (_, Some(name)) => format!("{name} {declarator}"),
        (gimli::DW_TAG_pointer_type, _) => around(format!("*{declarator}")),
        (gimli::DW_TAG_ptr_to_member_type, _) => {
            let class = die.link(gimli::DW_AT_containing_type).and_then(|class| die.debug.die(class)?.type_name());
            around(format!("{}::*{declarator}", class.unwrap_or_default()))
        }
        (gimli::DW_TAG_reference_type, _) => around(format!("&{declarator}")),
        (gimli::DW_TAG_rvalue_reference_type, _) => around(format!("&&{declarator}")),
        (gimli::DW_TAG_const_type | gimli::DW_TAG_volatile_type, _) => {
            let qualifier = if die.tag() == gimli::DW_TAG_const_type { "const" } else { "volatile" };
            match inner.as_ref().map(Die::tag) {
                Some(gimli::DW_TAG_pointer_type) => around(format!("{qualifier} {declarator}")),
                // An array's elements carry the qualifier too, and gcc puts one on every reference.
                Some(gimli::DW_TAG_array_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type) => {
                    around(declarator)
                }
                _ => format!("{qualifier} {}", around(declarator)),
            }
        }
        (gimli::DW_TAG_array_type, _) => {
            let bound = |count: &Count| {
                if let Count::Fixed(count @ 1..) = count { format!("[{count}]") } else { "[]".to_owned() }
            };
            around(tight() + &counts(die).iter().map(bound).collect::<String>())
        }
        (gimli::DW_TAG_subroutine_type, _) => around(format!("{}({})", tight(), parameters(die, depth))),
        _ if is_alias(die) => around(declarator),
        _ if is_closure(die) => format!("lambda {declarator}"),
        _ => format!("{keyword}{{…}} {declarator}"),
    }
}

/// Whether it is a name that `auto` has taken from the library's insides, such as `vector<int>::value_type`.
fn is_library_alias(die: &Die<'_>) -> bool {
    let is_inner = |name: String| {
        let scopes = die.scope_names();
        let is_members = scopes.last().is_some_and(|class| class.contains('<')) && !name.contains("iterator");
        scopes.first().is_some_and(|it| it == "std" || it == "__gnu_cxx")
            && (name.starts_with('_') || name.contains('<') || is_members && name != "size_type")
    };
    die.tag() == gimli::DW_TAG_typedef && die.name().is_some_and(is_inner)
}

/// What stands in the brackets of a function's type.
fn parameters(function: &Die<'_>, depth: usize) -> String {
    /// Function types nest in their parameters many times over, so this costs more than one level.
    const NESTING: usize = MAX_DEPTH / 4;
    let is_c = function.unit().compiler.language == Language::C;
    if is_c && !function.flag(gimli::DW_AT_prototyped) {
        return String::new();
    }
    let spell = |child: &Die<'_>| match child.tag() {
        gimli::DW_TAG_unspecified_parameters => Some("...".to_owned()),
        gimli::DW_TAG_formal_parameter if !child.flag(gimli::DW_AT_artificial) => {
            let declaration = declare(child.type_die().as_ref(), "@".to_owned(), depth + NESTING);
            Some(declaration.replace('@', "").trim_end().to_owned())
        }
        _ => None,
    };
    let all: Vec<_> = function.children().iter().filter_map(spell).collect();
    if all.is_empty() && is_c { "void".to_owned() } else { all.join(", ") }
}
