//! Recognises the types of the standard libraries.
//!
//! Members are found by their names, whatever bases and wrappers they lie in. A version that names them otherwise is
//! not recognised, and so is never misread.

mod cxx;
mod rust;

use super::{LazyType, die::Die, scopes::template_name};
use crate::binary::{Form, Kind, Language, Library, Type};
use std::rc::Rc;

/// A record that may be a library's.
struct Candidate<'a> {
    die: &'a Die<'a>,
    children: &'a [Die<'a>],
    raw: &'a Type,
    /// Without its template arguments.
    name: &'a str,
}

/// `raw`, as what it stands for if it is a library's.
pub(super) fn recognise(die: &Die<'_>, children: &[Die<'_>], raw: Type) -> Type {
    let name = die.name().unwrap_or_default();
    let candidate = Candidate { die, children, raw: &raw, name: template_name(&name) };
    let form = match die.unit().compiler.language {
        Language::C => None,
        Language::Cxx => cxx::form(&candidate),
        Language::Rust => rust::form(&candidate),
    };
    match form {
        Some(form) => Type { kind: Kind::Library(Rc::new(Library { raw: Rc::new(raw.clone()), form })), ..raw },
        None => raw,
    }
}

/// Compilers leave the definitions of the streams to the library, and clang that of `std::string` too. But their
/// layouts are fixed.
pub(super) fn declared(die: &Die<'_>, declared: &Type) -> Option<Type> {
    let (size, form) = match declared.name().strip_prefix("std::")? {
        "string" => cxx::string(die)?,
        other => (cxx::stream_size(die, other)?, Form::Hidden),
    };
    let raw = Rc::new(Type {
        size,
        align: 8,
        kind: Kind::Record { members: Vec::new(), by_reference: true },
        ..declared.clone()
    });
    Some(Type { kind: Kind::Library(Rc::new(Library { raw: raw.clone(), form })), ..Type::clone(&raw) })
}

impl Candidate<'_> {
    /// The types that its template has been given.
    fn arguments(&self) -> Vec<LazyType> {
        let unpack = |child: &Die<'_>| match child.tag() {
            gimli::DW_TAG_template_type_parameter => vec![child.type_ref()],
            gimli::DW_TAG_GNU_template_parameter_pack => child.children().iter().map(Die::type_ref).collect(),
            _ => Vec::new(),
        };
        self.children.iter().flat_map(unpack).map(|at| LazyType::new(self.die.debug, at)).collect()
    }

    fn argument(&self, index: usize) -> Option<LazyType> {
        self.arguments().get(index).cloned()
    }

    /// The offset and the type of the member that has one of these `names`.
    fn member(&self, names: &[&str]) -> Option<(u64, Rc<Type>)> {
        names.iter().find_map(|name| self.raw.find_member(name))
    }

    fn offset(&self, names: &[&str]) -> Option<u64> {
        self.member(names).map(|(offset, _)| offset)
    }

    fn wrapper(&self, names: &[&str]) -> Option<Form> {
        self.member(names).map(|(offset, ty)| Form::Wrapper(offset, ty))
    }
}
