//! Every function of a file, summarised, and which of them are the program's to answer for.

use super::{
    fits, known,
    summary::{Call, Summariser, Summary},
    tables::Tables,
    value::Value,
};
use crate::binary::{FileAddr, Function, Image, Language, Links};
use globset::GlobMatcher;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

/// By the entry of a function, those of the functions that call it or take its address.
type Users = FxHashMap<FileAddr, Vec<FileAddr>>;

/// The code of one file.
pub(super) struct Program<'a> {
    pub file: Summariser<'a>,
    /// By entry.
    pub summaries: IndexMap<FileAddr, Summary, FxBuildHasher>,
    pub tables: Tables,
    /// The program's own functions, and those that call them or take their addresses, however indirectly.
    leads_to_own: FxHashSet<FileAddr>,
    /// The functions of libraries that were compiled beforehand and linked in.
    precompiled: FxHashSet<FileAddr>,
    /// By callee: each direct call of it, as its caller's entry and its index there.
    calls: FxHashMap<FileAddr, Vec<(FileAddr, usize)>>,
    /// The functions whose addresses any code or data has, or that other files can name.
    addressed: FxHashSet<FileAddr>,
    has_libc: bool,
}

impl<'a> Program<'a> {
    pub fn read(image: &'a Image, links: &'a Links<'a>) -> Self {
        let file = Summariser::new(image, links);
        let (tables, (summaries, leads_to_own, precompiled, calls)) = (Tables::read(&file), Default::default());
        let in_vtables = tables.vtables.iter().flat_map(|vtable| vtable.slots.iter().map(|(_, function)| function));
        let in_data = tables.plain.values().chain(in_vtables).filter_map(|function| function.entry());
        let for_loader = [&links.constructors, &links.destructors, &links.exports].into_iter().flatten().copied();
        let addressed: FxHashSet<_> = in_data.chain(for_loader).chain([image.entry]).collect();
        let pending: Vec<_> = image.functions().iter().map(|it| it.entry).chain(addressed.iter().copied()).collect();
        let has_libc = image.functions().iter().any(|function| function.name.starts_with("__libc_start_main"));
        let mut program = Self { file, summaries, tables, leads_to_own, precompiled, calls, addressed, has_libc };
        let users = program.summarise(pending);
        program.find_what_leads_to_own(users);
        program.find_precompiled();
        program
    }

    /// Summarises the functions at `pending` and all that they lead to.
    fn summarise(&mut self, mut pending: Vec<FileAddr>) -> Users {
        let mut users = Users::default();
        while let Some(entry) = pending.pop() {
            if self.has_summary(entry) {
                continue;
            }
            let summary = self.file.summarise(entry);
            let mut used: Vec<_> = self.taken_by(&summary).filter_map(Value::entry).collect();
            self.addressed.extend(&used);
            for (index, call) in summary.calls.iter().enumerate().filter(|(_, it)| self.file.is_code(it.target)) {
                used.extend(call.target.entry());
                if let Some(it) = call.target.entry() {
                    self.calls.entry(it).or_default().push((entry, index));
                }
            }
            used.iter().for_each(|&used| users.entry(used).or_default().push(entry));
            pending.extend(used);
            self.summaries.insert(entry, summary);
        }
        self.summaries.sort_unstable_keys();
        users
    }

    fn find_what_leads_to_own(&mut self, mut users: Users) {
        let mut pending: Vec<_> = self.summaries.keys().copied().filter(|&entry| self.is_own(entry)).collect();
        while let Some(entry) = pending.pop() {
            // All of a library would lead to an allocator of the program's own.
            let is_hook = self.file.name(Value::Address(entry)).is_some_and(known::is_hook);
            let is_new = (!is_hook || self.is_own(entry)) && self.leads_to_own.insert(entry);
            if is_new && !is_hook {
                pending.extend(users.remove(&entry).unwrap_or_default());
            }
        }
    }

    /// Templates and generic functions are compiled with the program, and count as its own frames do. What was compiled
    /// beforehand is left to the user, as it would be in a shared library.
    fn find_precompiled(&mut self) {
        let image = self.file.image;
        let has_cxx_runtime = image.functions().iter().any(|function| function.name == "__gxx_personality_v0");
        for function in image.functions().iter().filter(|function| !self.leads_to_own.contains(&function.entry)) {
            let is_precompiled = match function.compiler.language {
                // The linker keeps only the symbols of the standard library global. A panic ends in that library too.
                Language::Rust => {
                    image.symbol_at(function.entry).is_some_and(|symbol| !symbol.local)
                        || known::is_part_of_rust_library(&function.name)
                        || !self.file.may_return(Value::Address(function.entry))
                }
                Language::Cxx => has_cxx_runtime && !function.has_debug_info(),
                // rustc makes this one for each `catch_unwind`.
                Language::C if function.name == "__rust_try" => false,
                Language::C => !function.declared.as_ref().is_some_and(|line| line.file.ends_with(".h")),
            };
            if is_precompiled {
                self.precompiled.insert(function.entry);
            }
        }
    }

    /// Code that is in no function is the program's assembly, unless it may be that of a libc which is linked in.
    pub fn is_own(&self, entry: FileAddr) -> bool {
        self.function(entry).map_or(!self.has_libc, |function| function.own)
    }

    /// Whether a constructor or a destructor is the program's. Those of the start-up code have no unwind tables.
    pub fn runs_own_code(&self, entry: FileAddr) -> bool {
        self.leads_to_own.contains(&entry) && self.function(entry).is_some()
    }

    pub fn has_summary(&self, entry: FileAddr) -> bool {
        self.summaries.contains_key(&entry)
    }

    /// Each direct call of the function at `entry`, after its caller's entry.
    pub fn calls_of(&self, entry: FileAddr) -> impl Iterator<Item = (FileAddr, &Call)> {
        self.calls
            .get(&entry)
            .into_iter()
            .flatten()
            .map(|&(caller, index)| (caller, &self.summaries[&caller].calls[index]))
    }

    /// Whether [`Program::calls_of`] may miss any.
    pub fn has_unseen_callers(&self, entry: FileAddr) -> bool {
        self.addressed.contains(&entry) || !self.calls.contains_key(&entry)
    }

    /// The functions and imports that `names` fits.
    pub fn named(&self, names: &GlobMatcher) -> impl Iterator<Item = Value> {
        let own = self.file.image.functions().iter().filter(|it| it.names().any(|name| fits(names, name)));
        let imported = (0..).zip(&self.file.links.imports).filter(|(_, name)| fits(names, name));
        own.map(|function| Value::Address(function.entry)).chain(imported.map(|(number, _)| Value::Import(number)))
    }

    /// The functions in the constant array that starts at `start`, if a symbol tells where that ends.
    pub fn table_at(&self, start: FileAddr) -> Option<impl Iterator<Item = Value>> {
        let array = self.file.image.object_at(start).filter(|object| object.range.start == start)?;
        let functions = self.tables.plain.range(array.range.clone()).map(|(_, &function)| function);
        functions.clone().next().map(|_| functions)
    }

    /// What may be in the `struct sigaction` that a function has a `pointer` to.
    pub fn handlers_in(&self, summary: &Summary, pointer: Value) -> Vec<Value> {
        let is_handler = |value: &Value| !value.is_constant_pointer() || self.file.function(*value).is_some();
        let found: Vec<_> = match pointer {
            Value::Number(_) => return Vec::new(),
            Value::Address(action) => self.tables.plain.get(&action).copied().into_iter().collect(),
            Value::Frame(action) => summary
                .usage
                .stored
                .iter()
                .filter(|(slot, _)| *slot == action)
                .map(|it| it.1)
                .filter(is_handler)
                .collect(),
            _ => Vec::new(),
        };
        // An optimiser may fill the struct through vector registers.
        let escaped = summary.usage.escaped.iter().filter_map(|&pointer| self.file.function(pointer));
        if found.is_empty() { escaped.collect() } else { found }
    }

    /// Whether `call` is of Rust's library, and formats something or is passed a function or a vtable.
    pub fn may_call_back(&self, call: &Call) -> bool {
        let callee = call.target.entry().and_then(|entry| self.function(entry));
        let is_passed = || call.arguments.iter().any(|&argument| self.functions_behind(argument).next().is_some());
        callee.is_some_and(|it| it.compiler.language == Language::Rust && (known::formats(&it.name) || is_passed()))
    }

    /// The program's functions that a Rust function takes the addresses of, itself or through one of the standard
    /// library's helpers, as `println!` does with each `fmt`.
    pub fn handed_over_by(&self, entry: FileAddr) -> impl Iterator<Item = Value> {
        let summary = &self.summaries[&entry];
        let callees =
            summary.calls.iter().filter_map(|call| call.target.entry()).filter(|&callee| !self.is_own(callee));
        let helpers = callees.filter_map(|callee| self.summaries.get(&callee)).filter(|helper| helper.calls.is_empty());
        [summary].into_iter().chain(helpers).flat_map(|it| self.taken_by(it)).filter(|&it| self.leads_to_own(it))
    }

    pub fn leads_to_own(&self, function: Value) -> bool {
        function.entry().is_some_and(|entry| self.leads_to_own.contains(&entry))
    }

    /// Whether `function` is a library's, in this file or another.
    pub fn is_library(&self, function: Value) -> bool {
        function.entry().is_none_or(|entry| self.precompiled.contains(&entry))
    }

    pub fn function(&self, entry: FileAddr) -> Option<&'a Function> {
        self.file.image.function_at(entry).map(|function| &**function)
    }

    pub fn name(&self, function: Value) -> String {
        let unnamed = || {
            let entry = function.entry().unwrap_or_default();
            let around = self.function(entry).map(|it| format!("{}{:+}", it.name, entry.offset_from(it.entry)));
            let label =
                self.file.image.symbol_at(entry).filter(|it| it.range.start == entry).map(|it| it.source_name());
            label.or(around).unwrap_or_else(|| self.file.image.name_by_address(entry))
        };
        self.file.name(function).map_or_else(unnamed, str::to_owned)
    }

    /// The functions that a pointer is, or that the vtable which it points to holds.
    pub fn functions_behind(&self, pointer: Value) -> impl Iterator<Item = Value> {
        let slots = self.vtable_behind(pointer).map_or(&[][..], |index| &self.tables.vtables[index].slots);
        self.file.function(pointer).into_iter().chain(slots.iter().map(|&(_, function)| function))
    }

    pub fn vtable_behind(&self, pointer: Value) -> Option<usize> {
        if let Value::Address(address) = pointer { self.tables.vtable_at(address) } else { None }
    }

    /// The constant pointers that a function stores, returns or passes on.
    pub fn pointers_in<'s>(&self, summary: &'s Summary) -> impl Iterator<Item = Value> + use<'s> {
        let arguments = summary.calls.iter().flat_map(|call| call.arguments);
        summary.usage.escaped.iter().copied().chain(arguments.filter(|value| value.is_constant_pointer()))
    }

    /// The functions whose addresses a function gives away, alone or in a vtable.
    pub fn taken_by(&self, summary: &Summary) -> impl Iterator<Item = Value> {
        self.pointers_in(summary).flat_map(|pointer| self.functions_behind(pointer))
    }

    /// The arguments of `call` that the C library is known to take functions in.
    pub fn function_arguments(&self, call: &Call) -> &'static [(usize, known::Use)] {
        let is_own = call.target.entry().is_some_and(|entry| self.is_own(entry));
        self.file.name(call.target).filter(|_| !is_own).map_or(&[], known::function_arguments)
    }

    /// Whether a function makes a call of Rust's that starts a thread.
    pub fn starts_rust_thread(&self, summary: &Summary) -> bool {
        summary.calls.iter().any(|call| self.file.name(call.target).is_some_and(known::starts_rust_thread))
    }
}
