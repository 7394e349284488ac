//! The types that C++ programs throw and whose layouts the ABI fixes, so that they need no debug info.

use crate::binary::{Kind, Language, LazyType, Member, Type};
use std::rc::Rc;

/// In libstdc++ and in libc++, the second word of each of these leads to what `what()` gives.
const WITH_MESSAGE: [&str; 12] = [
    "logic_error",
    "domain_error",
    "invalid_argument",
    "length_error",
    "out_of_range",
    "runtime_error",
    "range_error",
    "overflow_error",
    "underflow_error",
    "system_error",
    "ios_base::failure",
    "filesystem::filesystem_error",
];

impl Type {
    /// The built-in type or the standard exception of C++ that has this name.
    pub fn standard(name: &str) -> Option<Rc<Self>> {
        let (size, kind) = match name {
            "bool" => (1, Kind::Bool),
            "char" => (1, Kind::Char { signed: true }),
            "short" | "unsigned short" => (2, Kind::Integer { signed: name == "short" }),
            "int" | "unsigned int" => (4, Kind::Integer { signed: name == "int" }),
            "long" | "long long" => (8, Kind::Integer { signed: true }),
            "unsigned long" | "unsigned long long" => (8, Kind::Integer { signed: false }),
            "float" => (4, Kind::Float),
            "double" => (8, Kind::Float),
            "const char *" | "char*" => return Some(pointer(true)),
            _ if name.ends_with('*') => return Some(pointer(false)),
            _ => return standard_exception(name),
        };
        Some(Type::new(&format!("{name} @"), size, kind, Language::Cxx))
    }
}

/// The class of this name, as far as `std::exception` or a message makes it up.
fn standard_exception(name: &str) -> Option<Rc<Type>> {
    let has_message = WITH_MESSAGE.contains(&name.strip_prefix("std::")?);
    (has_message || name == "std::exception" || name.starts_with("std::bad_")).then_some(())?;
    let member = |name: &str, is_text: bool| Member {
        name: name.into(),
        is_base: false,
        is_hidden: !is_text,
        ty: pointer(is_text),
        bit_offset: if is_text { 64 } else { 0 },
        bits: None,
    };
    let members: Vec<_> =
        [member("_vptr", false)].into_iter().chain(has_message.then(|| member("what", true))).collect();
    let size = 8 * members.len() as u64;
    let class = Type::new(&format!("{name} @"), size, Kind::Record { members, by_reference: true }, Language::Cxx);
    Some(Rc::new(Type { align: 8, ..Rc::unwrap_or_clone(class) }))
}

fn pointer(text: bool) -> Rc<Type> {
    let pattern = if text { "const char *@" } else { "void *@" };
    Type::new(pattern, 8, Kind::Pointer { text, reference: false, to: LazyType::default() }, Language::Cxx)
}
