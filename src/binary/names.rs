//! Names of C++ and Rust as a person writes them, from the names that compilers write.

use std::borrow::Cow;

/// What compilers add to a C++ name, or spell their own way.
const CXX_SPELLINGS: [(&str, &str); 13] = [
    ("(anonymous namespace)::", ""),
    ("__cxx11::", ""),
    ("std::__1::", "std::"),
    ("[abi:cxx11]", ""),
    ("long long unsigned int", "unsigned long long"),
    ("long unsigned int", "unsigned long"),
    ("short unsigned int", "unsigned short"),
    ("long long int", "long long"),
    ("long int", "long"),
    ("short int", "short"),
    (" >", ">"),
    ("> >", ">>"),
    ("__gnu_cxx::__normal_iterator", "std::__wrap_iter"),
];

/// A qualified C++ name, without the library's inner namespaces and default template arguments.
pub(super) fn cxx(name: &str) -> String {
    let mut name = Cow::from(name);
    for (written, usual) in CXX_SPELLINGS {
        if name.contains(written) {
            name = name.replace(written, usual).into();
        }
    }
    // For each open `<`: where its template's name starts, and where each of its arguments does.
    let (mut short, mut open) = (String::with_capacity(name.len()), Vec::<(usize, Vec<usize>)>::new());
    let mut brackets = Vec::new();
    for c in name.chars() {
        let is_operator = || short.trim_end_matches(['<', '>', '-', '=', ' ']).ends_with("operator");
        match c {
            '<' if !is_operator() || short.ends_with(' ') => {
                let start = short.trim_end_matches(|c: char| is_in_identifier(c) || c == ':').len();
                open.push((start, vec![short.len() + 1]));
                brackets.push(c);
            }
            '(' => brackets.push(c),
            ')' => _ = brackets.pop_if(|last| *last == '('),
            ',' if brackets.last() == Some(&'<') => {
                if let Some(it) = open.last_mut() {
                    it.1.push(short.len() + 1);
                }
            }
            '>' if !is_operator() && brackets.pop_if(|last| *last == '<').is_some() => {
                let (start, starts) = open.pop().unwrap_or_default();
                let ends = starts[1..].iter().map(|next| next - 1).chain([short.len()]);
                let arguments: Vec<_> =
                    starts.iter().zip(ends).map(|(&from, to)| argument(short[from..to].trim())).collect();
                let whole = instance(&short[start..starts[0] - 1], arguments.iter().map(String::as_str).collect());
                short.replace_range(start.., &whole);
                continue;
            }
            _ => {}
        }
        short.push(c);
    }
    short
}

/// A demangled C++ function's name. A lambda is `outer::lambda`, however its compiler numbers it.
pub(super) fn cxx_function(demangled: &str, has_parameters: bool) -> String {
    let mut name = cxx(demangled);
    if has_parameters {
        name = without_parameters(&name);
    }
    for (opening, closing) in [("{lambda", "}"), ("$_", "")] {
        while let Some(start) = name.find(opening).filter(|&at| !name[..at].ends_with(is_in_identifier)) {
            let after = &name[start + opening.len()..];
            let number = if closing.is_empty() { after } else { after.split_once('#').map_or("", |it| it.1) };
            let rest = number.trim_start_matches(|c: char| c.is_ascii_digit());
            name = [&name[..start], "lambda", rest.strip_prefix(closing).unwrap_or(rest)].concat();
        }
    }
    while let Some((outer, rest)) = name.split_once("lambda::operator()") {
        // A generic lambda's arguments are those of its call.
        let inner =
            rest.strip_prefix('<').map_or(rest, |rest| rest.find(">::lambda").map_or("", |end| &rest[end + 1..]));
        name = [outer, "lambda", inner].concat();
    }
    name
}

/// `f::Local::g` for `f(int)::Local::g() const`.
fn without_parameters(name: &str) -> String {
    let (mut short, mut depth) = (String::with_capacity(name.len()), 0_usize);
    for c in name.chars() {
        match c {
            '(' if depth > 0 || !short.ends_with("operator") => depth += 1,
            ')' if depth > 0 => depth -= 1,
            _ if depth == 0 => short.push(c),
            _ => {}
        }
    }
    short.trim_end_matches(" const").replace(" const::", "::")
}

/// The C++ type that a vtable's or a `type_info`'s name stands for: `3Box` or `St13runtime_error`.
pub(super) fn mangled_type(mangled: &str) -> Option<String> {
    let symbol = format!("_ZTS{}", mangled.split('@').next()?);
    let name = cxx(cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok()?.strip_prefix("typeinfo name for ")?);
    Some(if name == "char const*" { "const char *".to_owned() } else { name })
}

/// `template<arguments>`, without the arguments that nobody writes.
fn instance(template: &str, mut arguments: Vec<&str>) -> String {
    const DEFAULTS: [&str; 6] = ["allocator", "char_traits", "less", "hash", "equal_to", "default_delete"];
    let Some(inner) = template.strip_prefix("std::") else { return format!("{template}<{}>", arguments.join(", ")) };
    let container = match inner {
        "stack" | "queue" => Some("deque"),
        "priority_queue" => Some("vector"),
        _ => None,
    };
    let is_default = |argument: &&str| {
        let template = argument.strip_prefix("std::").and_then(|it| it.split_once('<')).map(|(template, _)| template);
        template.is_some_and(|template| DEFAULTS.contains(&template) || Some(template) == container)
    };
    while arguments.len() > 1 && arguments.last().is_some_and(is_default) {
        arguments.pop();
    }
    match (inner.strip_prefix("basic_"), inner, &arguments[..]) {
        (Some(plain), _, ["char"]) => format!("std::{plain}"),
        (Some(plain), _, ["wchar_t"]) => format!("std::w{plain}"),
        (_, "__wrap_iter", [_, container]) => format!("{container}::iterator"),
        (_, "_List_iterator" | "_List_const_iterator", [element]) => format!("std::list<{element}>::iterator"),
        (_, "_Rb_tree_iterator" | "_Rb_tree_const_iterator", [element]) => {
            match element.strip_prefix("std::pair<const ") {
                Some(entry) => format!("std::map<{entry}::iterator"),
                None => format!("std::set<{element}>::iterator"),
            }
        }
        _ => format!("{template}<{}>", arguments.join(", ")),
    }
}

/// A template's argument: `3` for `3UL`, and `const int` for `int const`.
fn argument(text: &str) -> String {
    match text.strip_suffix(" const") {
        Some(plain) if !plain.ends_with(['*', ')']) => format!("const {plain}"),
        _ if text.starts_with(|c: char| c.is_ascii_digit()) => text.trim_end_matches(['U', 'L', 'u', 'l']).to_owned(),
        _ => text.to_owned(),
    }
}

/// A Rust type's name without its modules and its default arguments: `Vec<Box<Node>>`.
pub(super) fn rust(name: &str) -> String {
    let mut short = String::with_capacity(name.len());
    for piece in name.split_inclusive("::") {
        let in_path = |c: char| is_in_identifier(c) || "{}#".contains(c);
        short.push_str(piece.strip_suffix("::").map_or(piece, |path| path.trim_end_matches(in_path)));
    }
    short.replace(", Global>", ">").replace(", RandomState>", ">").replace("{closure_env#", "{closure#")
}

fn is_in_identifier(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

#[cfg(test)]
mod tests {
    use super::{cxx, rust};

    #[test]
    fn a_cxx_name_loses_what_nobody_writes() {
        let string = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";
        let pair = format!("std::pair<{string} const, long int>");
        let map = format!("std::map<{string}, long int, std::less<{string} >, std::allocator<{pair} > >");
        for (name, expected) in [
            (&map[..], "std::map<std::string, long>"),
            ("std::__1::stack<int, std::__1::deque<int, std::__1::allocator<int> > >", "std::stack<int>"),
            ("std::set<int, std::greater<int>, std::allocator<int> >", "std::set<int, std::greater<int>>"),
            ("std::function<int (int, int)>", "std::function<int (int, int)>"),
            ("(anonymous namespace)::Box<int, std::less<int> >::operator<", "Box<int, std::less<int>>::operator<"),
            ("Box<int>::operator->", "Box<int>::operator->"),
            ("operator<< <std::vector<int, std::allocator<int> > >", "operator<< <std::vector<int>>"),
            ("std::pair<char const, std::array<int, 3UL> >", "std::pair<const char, std::array<int, 3>>"),
            ("greet[abi:cxx11]", "greet"),
            ("a>b,<(é", "a>b,<(é"),
        ] {
            assert_eq!(cxx(name), expected);
        }
    }

    #[test]
    fn a_rust_type_loses_its_modules() {
        let boxed = "alloc::boxed::Box<app::Node, alloc::alloc::Global>";
        assert_eq!(rust(&format!("&mut core::option::Option<{boxed}>")), "&mut Option<Box<Node>>");
        assert_eq!(
            rust("HashMap<&str, i32, std::hash::random::RandomState, alloc::alloc::Global>"),
            "HashMap<&str, i32>"
        );
        assert_eq!(rust("&app::{impl#0}::run::{closure_env#1}"), "&{closure#1}");
    }
}
