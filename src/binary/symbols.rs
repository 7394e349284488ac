//! The ELF symbol table, and source names from mangled ones.

use object::{Object, ObjectSymbol, SymbolKind};
use std::ops::Range;

/// A function or a static variable, as the linker knew it.
#[derive(Clone, Debug)]
pub struct Symbol {
    /// Mangled, with any suffix such as `.isra.0`.
    pub name: String,
    /// Its bytes.
    pub range: Range<u64>,
    /// No other file can call it by name.
    pub local: bool,
}

impl Symbol {
    /// The name as the source spells it: qualified, without parameters or a clone's suffix.
    pub fn source_name(&self) -> String {
        source_name(&self.name)
    }

    /// The compiler's suffix, such as `part.0`, if this is a piece or a clone of a function.
    pub fn suffix(&self) -> Option<&str> {
        (!is_rust(&self.name)).then(|| self.name.split_once('.'))?.map(|(_, suffix)| suffix)
    }
}

pub(super) fn is_rust(symbol: &str) -> bool {
    let hashed = |(_, hash): (&str, &str)| hash.as_bytes().get(16) == Some(&b'E');
    symbol.starts_with("_R") && rustc_demangle::try_demangle(symbol).is_ok()
        || symbol.starts_with("_ZN") && symbol.rsplit_once("17h").is_some_and(hashed)
}

pub(super) fn source_name(symbol: &str) -> String {
    if is_rust(symbol) {
        let name = format!("{:#}", rustc_demangle::demangle(symbol));
        // Rust's newer mangling writes a method as `<Type>::method`, and the older one as the source does.
        let method =
            name.strip_prefix('<').and_then(|rest| rest.split_once(">::")).filter(|(ty, _)| !ty.contains([' ', '<']));
        return method.map_or_else(|| name.clone(), |(ty, method)| format!("{ty}::{method}"));
    }
    let stem = symbol.split(['.', '@']).next().unwrap_or(symbol);
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let demangled =
        stem.starts_with("_Z").then(|| cpp_demangle::Symbol::new(stem).ok()?.demangle_with_options(&options).ok());
    demangled.flatten().unwrap_or_else(|| stem.to_owned())
}

/// The functions of a file by address, one name for each.
pub(super) struct Symbols {
    pub all: Vec<Symbol>,
    /// The file has only the symbols that it exports.
    pub stripped: bool,
}

impl Symbols {
    pub fn read(elf: &object::File<'_>) -> Self {
        Self::of_kind(elf, SymbolKind::Text)
    }

    pub fn of_kind(elf: &object::File<'_>, kind: SymbolKind) -> Self {
        let stripped = elf.symbols().next().is_none();
        let table = if stripped { elf.dynamic_symbols() } else { elf.symbols() };
        let mut all: Vec<Symbol> = table
            .filter(|symbol| symbol.kind() == kind && !symbol.is_undefined())
            .filter_map(|symbol| {
                Some(Symbol {
                    name: String::from_utf8_lossy(symbol.name_bytes().ok()?).into_owned(),
                    range: symbol.address()..symbol.address().checked_add(symbol.size())?,
                    local: symbol.is_local(),
                })
            })
            .collect();
        // Of several aliases, the one with the fewest underscores is the one that people call.
        all.sort_by_key(|s| {
            (s.range.start, s.range.is_empty(), s.name.bytes().take_while(|&b| b == b'_').count(), s.name.len())
        });
        all.dedup_by(|alias, kept| {
            let same = alias.range.start == kept.range.start;
            kept.local &= !same || alias.local;
            same
        });
        Self { all, stripped }
    }

    pub fn at(&self, address: u64) -> Option<&Symbol> {
        let symbol = self.all[..self.all.partition_point(|s| s.range.start <= address)].last()?;
        (symbol.range.contains(&address) || symbol.range.start == address).then_some(symbol)
    }
}

#[cfg(test)]
mod tests {
    use super::source_name;

    #[test]
    fn names_lose_their_mangling_parameters_and_suffixes() {
        assert_eq!(source_name("stride.constprop.0"), "stride");
        assert_eq!(source_name("_ZN2ns3Box4areaEi.isra.0"), "ns::Box::area");
        assert_eq!(source_name("_ZN4demo4walk17h0123456789abcdefE"), "demo::walk");
    }
}
