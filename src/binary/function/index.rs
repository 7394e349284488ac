//! Lists a file's functions, from its DWARF, its symbols and its labels.

use super::{Compiler, Function, Language};
use crate::binary::{
    FileAddr, Image, Symbol, disasm,
    ownership::Ownership,
    stripped,
    symbols::{self, Symbols},
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::{collections::BTreeMap, ops::Range, rc::Rc};

/// All functions of a file, in order of address.
pub struct Functions {
    all: Vec<Rc<Function>>,
    /// Each address range of a function, in order, with the index of that function in `all`.
    parts: Vec<(Range<FileAddr>, usize)>,
    /// The index in `all` of the function at each entry.
    by_entry: FxHashMap<FileAddr, usize>,
}

impl Functions {
    /// Lists the functions that DWARF describes, then those that only symbols or assembly labels tell of.
    pub(in crate::binary) fn index(image: &Image) -> Self {
        let has_local_symbols = image.symbols().all.iter().any(|symbol| symbol.local);
        let recovered = (!has_local_symbols && image.debug().is_none()).then(|| stripped::recover_symbols(image));
        let symbols = recovered.as_ref().unwrap_or_else(|| image.symbols());

        let mut all = from_dwarf(image, symbols);
        let described: FxHashSet<FileAddr> = all.iter().flat_map(|f| &f.ranges).map(|range| range.start).collect();
        let sized = symbols.all.iter().filter(|symbol| !symbol.range.is_empty() && holds_code(image, &symbol.range));
        all.extend(from_symbols(sized.filter(|symbol| !described.contains(&symbol.range.start))));
        all.retain(|function| !is_loosely_sized(image, symbols, function));
        all.extend(disasm::labelled_functions(image, &free_labels(image, symbols, &all), &all));
        all.retain(|function| !image.is_restorer(function.entry));
        all.sort_by_cached_key(|function| function.entry);
        let mut folded = remove_folded(&mut all);

        let ownership = Ownership::new(image, &all, symbols);
        let mut kept: Vec<Rc<Function>> = Vec::new();
        // By start: each part's end, and its function's index.
        let mut parts = BTreeMap::new();
        for mut function in all {
            // Assembly labels may overlap other functions; the one that starts first is kept.
            let is_taken = |range: &Range<FileAddr>| {
                parts.range(..range.end).next_back().is_some_and(|(_, &(end, _))| end > range.start)
            };
            if function.ranges.iter().any(is_taken) {
                continue;
            }
            let symbol = symbols.starting_at(function.entry);
            function.own = ownership.is_own(&function, symbol);
            if function.own {
                let aliased = symbol.filter(|symbol| !symbol.aliases.is_empty());
                let aliases = aliased.into_iter().flat_map(Symbol::names).map(symbols::source_name);
                function.name_folded(aliases.chain(folded.remove(&function.entry).unwrap_or_default()).collect());
            }
            parts.extend(function.ranges.iter().map(|range| (range.start, (range.end, kept.len()))));
            kept.push(Rc::new(function));
        }
        let parts = parts.into_iter().map(|(start, (end, function))| (start..end, function)).collect();
        let by_entry = kept.iter().map(|function| function.entry).zip(0..).collect();
        Self { all: kept, parts, by_entry }
    }

    /// Each function.
    pub fn iter(&self) -> std::slice::Iter<'_, Rc<Function>> {
        self.all.iter()
    }

    /// The function whose first instruction is at `entry`.
    pub fn starting_at(&self, entry: FileAddr) -> Option<&Rc<Function>> {
        self.by_entry.get(&entry).map(|&index| &self.all[index])
    }

    /// The first address from `address` on that is a function's.
    pub(in crate::binary) fn next_covered(&self, address: FileAddr) -> FileAddr {
        let next = self.parts.get(self.parts.partition_point(|(range, _)| range.end <= address));
        next.map_or(FileAddr::MAX, |(range, _)| range.start.max(address))
    }

    /// The function whose code holds `address`.
    pub fn at(&self, address: FileAddr) -> Option<&Rc<Function>> {
        let (range, function) = self.parts[..self.parts.partition_point(|(range, _)| range.start <= address)].last()?;
        range.contains(&address).then(|| &self.all[*function])
    }
}

impl Function {
    /// DWARF need not list the part with the entry first, and under `-fbasic-block-sections` clang does not.
    fn put_entry_first(&mut self, symbols: &Symbols) {
        let is_entry =
            |part: &Range<FileAddr>| symbols.starting_at(part.start).is_some_and(|it| it.part_of().is_none());
        if self.ranges.len() > 1
            && let Some(first) = self.ranges.iter().position(is_entry)
        {
            self.ranges[..=first].rotate_right(1);
            self.entry = self.ranges[0].start;
        }
    }

    /// A compiler or linker may fold identical functions into one, and a call then does not tell which was meant.
    /// The one that DWARF describes stays first.
    fn name_folded(&mut self, mut others: Vec<String>) {
        const MAX_SHOWN: usize = 3;
        // A library keeps a second, reserved name for its own calls.
        others.retain(|other| *other != self.name && !other.starts_with('_'));
        others.sort_unstable();
        others.dedup();
        if !others.is_empty() {
            self.folded_names = [self.name.clone()].into_iter().chain(others).collect();
            let more = if self.folded_names.len() > MAX_SHOWN { "/…" } else { "" };
            self.name = self.folded_names[..self.folded_names.len().min(MAX_SHOWN)].join("/") + more;
        }
    }

    /// Tells a lambda from its neighbours by its line: `main::lambda@12`.
    fn name_lambda(&mut self, image: &Image) {
        // gcc does not say where a lambda is declared.
        self.declared = self.declared.take().or_else(|| image.line_at(self.entry));
        if let Some(line) = &self.declared {
            self.name = format!("{}@{}", self.name, line.number);
        }
    }

    /// Adds what DWARF lacks: the qualified name, and whether the compiler may have changed the calling convention.
    fn apply_symbol(&mut self, symbol: &Symbol) {
        if symbol.name.starts_with("_Z") || symbols::is_rust(&symbol.name) || self.name.is_empty() {
            self.name = symbol.source_name();
        }
        // LLVM gives the later parts of a coroutine the prototype of its first.
        self.typed &= !matches!(symbol.suffix(), Some("resume" | "destroy" | "cleanup"));
        // gcc renames a function whose signature it changes; LLVM does not.
        self.private_abi = if self.compiler.is_llvm() {
            self.optimised && symbol.local
        } else {
            symbol
                .suffix()
                .is_some_and(|suffix| ["isra", "constprop", "part"].iter().any(|clone| suffix.contains(clone)))
        };
    }
}

/// Whether the file has executable bytes for all of `range`.
fn holds_code(image: &Image, range: &Range<FileAddr>) -> bool {
    image.is_code(range.start) && range.end - range.start <= image.bytes_at(range.start).len() as u64
}

/// The functions that DWARF describes and the linker has kept.
fn from_dwarf(image: &Image, symbols: &Symbols) -> Vec<Function> {
    // gcc numbers the symbol of a nested function, as in `inner.0`. Only local symbols can show that there is none.
    let is_nested =
        |symbol: &Symbol| symbol.suffix().is_some_and(|suffix| suffix.starts_with(|c: char| c.is_ascii_digit()));
    let has_local_symbols = !symbols.stripped && symbols.all.iter().any(|symbol| symbol.local);
    let may_nest = !has_local_symbols || symbols.all.iter().any(is_nested);
    let mut functions = image.debug().map(|debug| debug.functions(may_nest)).unwrap_or_default();
    // The linker leaves the DWARF of discarded functions behind, pointing at address 0.
    let file_start = image.extent().start;
    functions.retain(|it| it.entry > file_start && it.ranges.iter().all(|range| holds_code(image, range)));
    // GAS takes a cold part for a function of its own.
    if functions.iter().any(|it| it.compiler.is_gas()) {
        let wholes: FxHashSet<_> = symbols.all.iter().filter_map(Symbol::part_of).collect();
        let is_split = |symbol: &Symbol| symbol.part_of().is_some() || wholes.contains(&*symbol.name);
        functions.retain(|it| !it.compiler.is_gas() || !symbols.starting_at(it.entry).is_some_and(is_split));
    }
    for function in &mut functions {
        function.put_entry_first(symbols);
        if let Some(symbol) = symbols.starting_at(function.entry) {
            let is_call_operator = function.name.starts_with("operator()");
            function.apply_symbol(symbol);
            if is_call_operator && function.name.ends_with("lambda") {
                function.name_lambda(image);
            }
        }
    }
    functions
}

/// Keeps one of the sorted `functions` that have the same code, and gives the others' names by their entry.
/// gold drops the symbol of a static function that it folds, and leaves its DWARF.
fn remove_folded(functions: &mut Vec<Function>) -> FxHashMap<FileAddr, Vec<String>> {
    let mut names: FxHashMap<FileAddr, Vec<String>> = FxHashMap::default();
    functions.dedup_by(|duplicate, kept| {
        let is_folded = duplicate.ranges == kept.ranges;
        if is_folded {
            names.entry(kept.entry).or_default().push(std::mem::take(&mut duplicate.name));
        }
        is_folded
    });
    names
}

/// Whether it is hand-written and has labels inside. Its `.size` may then take in data, or other functions.
fn is_loosely_sized(image: &Image, symbols: &Symbols, function: &Function) -> bool {
    let next_label = symbols.inner.get(symbols.inner.partition_point(|label| label.range.start < function.entry));
    next_label.is_some_and(|label| function.ranges[0].contains(&label.range.start))
        && !function.typed
        && image.cfi().start_of(function.entry).is_none()
}

/// The symbols that lie outside all `functions`, each with the room up to the next of those.
fn free_labels<'a>(image: &Image, symbols: &'a Symbols, functions: &[Function]) -> Vec<(&'a Symbol, Range<FileAddr>)> {
    let mut taken: Vec<_> = functions.iter().flat_map(|function| &function.ranges).collect();
    taken.sort_unstable_by_key(|range| range.start);
    let labels = symbols.all.iter().chain(&symbols.inner).filter(|symbol| image.is_code(symbol.range.start));
    let with_room = labels.filter_map(|label| {
        let start = label.range.start;
        let (before, after) = taken.split_at(taken.partition_point(|range| range.start <= start));
        let room = start..after.first().map_or(image.extent().end, |next| next.start);
        before.last().is_none_or(|last| last.end <= start).then_some((label, room))
    });
    with_room.collect()
}

/// Functions that DWARF does not describe. A distant part joins the function that it is named after.
fn from_symbols<'a>(symbols: impl Iterator<Item = &'a Symbol>) -> Vec<Function> {
    let (mut hot, mut parts) = (Vec::new(), FxHashMap::<&str, Vec<&Symbol>>::default());
    for symbol in symbols {
        match symbol.part_of() {
            Some(whole) => parts.entry(whole).or_default().push(symbol),
            None => hot.push(symbol),
        }
    }
    let [c, cxx, rust] =
        [Language::C, Language::Cxx, Language::Rust].map(|language| Rc::new(Compiler::new(String::new(), language)));
    hot.iter()
        .map(|symbol| {
            let compiler = match &symbol.name {
                name if symbols::is_rust(name) => &rust,
                name if name.starts_with("_Z") => &cxx,
                _ => &c,
            };
            // Static functions of one name keep their order in each section, so each takes the first of every part.
            let mut taken = FxHashSet::default();
            let mut ranges = vec![symbol.range.clone()];
            if let Some(parts) = parts.get_mut(symbol.name.as_str()) {
                ranges.extend(parts.extract_if(.., |part| taken.insert(&part.name)).map(|part| part.range.clone()));
            }
            Function::new(symbol.source_name(), ranges, compiler.clone())
        })
        .collect()
}
