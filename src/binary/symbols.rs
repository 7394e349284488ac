//! The ELF symbol table, and source names from mangled ones.

use super::{FileAddr, names};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};
use std::ops::Range;

/// A function or a static variable, as the linker knew it.
#[derive(Clone, Debug)]
pub struct Symbol {
    /// Mangled, with any suffix such as `.isra.0`.
    pub name: String,
    /// Its bytes.
    pub range: Range<FileAddr>,
    /// No other file can call it by name.
    pub local: bool,
    /// It is a bare label of assembly, which says nothing of what it marks.
    pub is_label: bool,
    /// It is a label among code that is typed as data. NASM types the last label before a `db` so, however far back.
    pub seems_data: bool,
    /// The other symbols that name the same bytes: aliases, and functions that were folded into it.
    pub aliases: Vec<String>,
}

impl Symbol {
    /// The name as the source spells it: qualified, without parameters or a clone's suffix.
    pub fn source_name(&self) -> String {
        // The dot in a label is no suffix: NASM writes `main.loop` for `.loop`.
        if self.is_label && !self.name.starts_with("_Z") { self.name.clone() } else { source_name(&self.name) }
    }

    /// The compiler's suffix, such as `part.0`, if this is a piece or a clone of a function.
    pub fn suffix(&self) -> Option<&str> {
        let (_, suffix) = self.name.split_once('.')?;
        // Rust's older mangling has dots of its own.
        (!is_rust(&self.name)).then_some(suffix)
    }

    /// The symbol of the function that this is a distant part of: its cold code, or a block with a section of its own.
    pub fn part_of(&self) -> Option<&str> {
        self.suffix()?;
        let cut = [".cold", ".__part."].iter().find_map(|mark| self.name.find(mark));
        cut.map(|cut| &self.name[..cut]).or_else(|| self.name.strip_suffix(".eh"))
    }

    /// Its name and its aliases, mangled.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.name].into_iter().chain(&self.aliases).map(String::as_str)
    }
}

pub(super) fn is_rust(symbol: &str) -> bool {
    let hashed = |(_, hash): (&str, &str)| hash.as_bytes().get(16) == Some(&b'E');
    symbol.starts_with("_R") && rustc_demangle::try_demangle(symbol).is_ok()
        || symbol.starts_with("_ZN") && symbol.rsplit_once("17h").is_some_and(hashed)
}

/// A library function as prose names it, without template arguments: `std::vector::at`.
pub fn short_name(name: &str) -> String {
    let (scope, operator) = name.split_at(name.find("operator").unwrap_or(name.len()));
    let mut depth = 0;
    let is_outside_template = |letter: &char| {
        let was_outside = depth == 0;
        depth += i32::from(*letter == '<') - i32::from(*letter == '>');
        was_outside && depth == 0
    };
    // What follows an operator's own `<<` or `>` is not worth parsing.
    let operator = operator.split(" <").next().unwrap_or(operator);
    scope.chars().filter(is_outside_template).collect::<String>().replace("::__cxx11", "") + operator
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
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    // Without its parameters, the demangler ends a local name at the function that it is in.
    let is_local = symbol.starts_with("_ZZ");
    let options = if is_local { options } else { options.no_params() };
    // gcc names the parts of a coroutine after a type that has a dot in its own name.
    let cuts = symbol.match_indices(['.', '@']).map(|(at, _)| &symbol[..at]).chain([symbol]);
    let demangled = cuts
        .filter(|cut| cut.starts_with("_Z"))
        .find_map(|cut| cpp_demangle::Symbol::new(cut).ok()?.demangle_with_options(&options).ok());
    let Some(name) = demangled else { return stem.to_owned() };
    let name = names::cxx_function(&name, is_local);
    let target =
        name.strip_prefix("{virtual override thunk(").and_then(|rest| rest.rsplit_once("}, ")?.1.strip_suffix(")}"));
    target.map(|target| format!("thunk to {target}")).unwrap_or(name)
}

/// The end of the section of data that holds `address`.
fn data_end(elf: &object::File<'_>, address: u64) -> Option<FileAddr> {
    use SectionKind::{Data, ReadOnlyData, UninitializedData};
    let sections = elf.sections().filter(|section| matches!(section.kind(), Data | ReadOnlyData | UninitializedData));
    let mut ranges = sections.map(|section| section.address()..section.address().saturating_add(section.size()));
    ranges.find(|range| range.contains(&address)).map(|range| FileAddr(range.end))
}

/// Gives each label among the sorted `symbols` the data up to the next.
fn extend_labels(symbols: &mut [Symbol], elf: &object::File<'_>) {
    let mut next = FileAddr(u64::MAX);
    for symbol in symbols.iter_mut().rev() {
        if let Some(end) = symbol.is_label.then(|| data_end(elf, symbol.range.start.0)).flatten() {
            symbol.range.end = end.min(next);
        }
        next = symbol.range.start;
    }
}

/// The functions of a file by address, one name for each.
pub(super) struct Symbols {
    pub all: Vec<Symbol>,
    /// The labels that lie inside those.
    pub inner: Vec<Symbol>,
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
        // An assembler gives a label no kind, so its section must tell.
        let is_code_label = |symbol: &object::Symbol<'_, '_>| {
            let section = symbol.section_index().and_then(|index| elf.section_by_index(index).ok());
            matches!(symbol.kind(), SymbolKind::Unknown | SymbolKind::Data)
                && section.is_some_and(|section| {
                    section.kind() == SectionKind::Text
                        && symbol.address().wrapping_sub(section.address()) < section.size()
                })
        };
        // The linker's own labels, such as `_edata`, mark where sections meet.
        let is_data_label = |symbol: &object::Symbol<'_, '_>| {
            let is_linkers = symbol.name().is_ok_and(|name| name.starts_with('_') || name == "data_start");
            symbol.kind() == SymbolKind::Unknown && !is_linkers && data_end(elf, symbol.address()).is_some()
        };
        let is_label =
            |symbol: &_| if kind == SymbolKind::Text { is_code_label(symbol) } else { is_data_label(symbol) };
        // mold gives each PLT entry a symbol, such as `puts$plt`.
        let is_stub = |name: &str| name.ends_with("$plt") || name.ends_with("$pltgot");
        let mut all: Vec<Symbol> = table
            .filter(|symbol| !symbol.is_undefined() && !symbol.name().is_ok_and(is_stub))
            .filter(|symbol| symbol.kind() == kind || is_label(symbol))
            .filter_map(|symbol| {
                let is_label = symbol.kind() != kind;
                let size = if is_label && symbol.kind() == SymbolKind::Data { 0 } else { symbol.size() };
                Some(Symbol {
                    name: String::from_utf8_lossy(symbol.name_bytes().ok()?).into_owned(),
                    range: FileAddr(symbol.address())..FileAddr(symbol.address().checked_add(size)?),
                    local: symbol.is_local(),
                    is_label,
                    seems_data: is_label && symbol.kind() == SymbolKind::Data,
                    aliases: Vec::new(),
                })
            })
            .collect();
        // Of several aliases, the one with the fewest underscores is the one that people call.
        all.sort_by_key(|symbol| {
            let underscores = symbol.name.bytes().take_while(|&byte| byte == b'_').count();
            // Of several labels, it is the exported one, or else the first: `sum:` and not the `loop:` after it.
            let rank = match symbol.is_label {
                true => (usize::from(symbol.local), usize::from(symbol.name.starts_with('.'))),
                false => (underscores, symbol.name.len()),
            };
            (symbol.range.start, symbol.range.is_empty(), symbol.is_label, rank)
        });
        all.dedup_by(|alias, kept| {
            let same = alias.range.start == kept.range.start;
            kept.local &= !same || alias.local;
            if same && alias.range == kept.range && !alias.range.is_empty() {
                kept.aliases.push(std::mem::take(&mut alias.name));
            }
            same
        });
        // A label inside a function would hide the rest of it.
        let mut inner = Vec::new();
        all.dedup_by(|label, outer| {
            let is_inner = label.range.is_empty() && outer.range.contains(&label.range.start);
            inner.extend(is_inner.then(|| label.clone()));
            is_inner
        });
        if kind == SymbolKind::Data {
            extend_labels(&mut all, elf);
        }
        Self { all, inner, stripped }
    }

    pub fn starting_at(&self, address: FileAddr) -> Option<&Symbol> {
        self.at(address).filter(|symbol| symbol.range.start == address)
    }

    /// The first address from `address` on at which there is one.
    pub fn next_covered(&self, address: FileAddr) -> FileAddr {
        let (before, after) = self.all.split_at(self.all.partition_point(|symbol| symbol.range.start < address));
        let is_covered = before.last().is_some_and(|symbol| symbol.range.contains(&address));
        if is_covered { address } else { after.first().map_or(FileAddr::MAX, |symbol| symbol.range.start) }
    }

    pub fn at(&self, address: FileAddr) -> Option<&Symbol> {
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
        assert_eq!(source_name("_ZThn16_N1C1gEi"), "thunk to C::g");
        assert_eq!(source_name("_Z5countPZ5countiiE16_Z5countii.Frame.actor"), "count");
        assert_eq!(source_name("_ZZ10make_adderlllENKUliE_clEi"), "make_adder::lambda");
        assert_eq!(source_name("_ZZ4mainENK3$_1clIiiEEDaT_T0_"), "main::lambda");
        assert_eq!(source_name("_ZZZ4mainENKUlvE_clEvENKUliE_clEi"), "main::lambda::lambda");
        assert_eq!(source_name("_ZZN3Box3runEiEN5LocalclEi"), "Box::run::Local::operator()");
        assert_eq!(source_name("_ZN4demo4walk17h0123456789abcdefE"), "demo::walk");
    }
}
