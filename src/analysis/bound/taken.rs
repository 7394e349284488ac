//! The functions whose addresses the program takes. A call through a pointer that came from memory leads to one of them.

use super::{known, program::Program, value::Value};
use crate::binary::FileAddr;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

type Functions = IndexSet<Value, FxBuildHasher>;

/// What the code and data that the program can reach give away.
#[derive(Default)]
pub(super) struct Taken {
    /// The functions whose addresses are anywhere but in vtables.
    pub plain: Functions,
    /// Those in vtables that an object can have, Rust's formatters, and those below that are `held`.
    pub virtuals: Functions,
    /// Those of vtables, by the offset of their slot.
    by_slot: FxHashMap<i32, Functions>,
    /// Those that a `std::function` holds, each with the least offset from a pointer that it can be read at.
    held: IndexSet<(i32, Value), FxBuildHasher>,
    /// It needs libraries whose ways with pointers are not known, or is one itself.
    pub has_other_libraries: bool,
    /// It may have pointers to functions of libraries, beyond those above.
    pub may_be_foreign: bool,
    /// It may have objects whose vtables are a library's.
    has_foreign_objects: bool,
    /// It looks functions up by name or makes code, or the file does not tell where its data is.
    pub is_incomplete: bool,
    visited: FxHashSet<FileAddr>,
    vtables: FxHashSet<usize>,
    pending: Vec<Value>,
}

impl Taken {
    /// `starts` are run, besides the program's own functions.
    pub fn find(program: &Program<'_>, starts: impl Iterator<Item = FileAddr>, is_library: bool) -> Self {
        let links = program.file.links;
        let own = program.summaries.keys().copied().filter(|&entry| program.is_own(entry));
        let pending = own.chain(starts).map(Value::Address).collect();
        let mut taken = Self { pending, is_incomplete: !program.file.image.has_section(".text"), ..Self::default() };
        for &function in program.tables.plain.values() {
            match function {
                Value::Address(_) if !program.leads_to_own(function) => taken.may_be_foreign = true,
                _ => taken.add(program, function),
            }
        }
        for vtable in program.tables.vtables.iter().filter(|vtable| vtable.is_static) {
            match vtable.slots.iter().any(|&(_, function)| program.leads_to_own(function)) {
                true => taken.add(program, Value::Address(vtable.addresses.start)),
                false => taken.may_be_foreign = true,
            }
        }
        taken.has_other_libraries = is_library || links.libraries.iter().any(|it| !known::is_system_library(it));
        let linked_in = program.file.image.functions().iter().filter(|it| program.is_library(Value::Address(it.entry)));
        let mut library_functions = links.imports.iter().chain(linked_in.map(|function| &function.name));
        taken.has_foreign_objects = taken.has_other_libraries || library_functions.any(|it| known::shares_objects(it));
        taken.may_be_foreign |= taken.has_foreign_objects;
        while let Some(function) = taken.pending.pop() {
            if let Some(entry) = function.entry().filter(|_| !program.is_library(function))
                && taken.visited.insert(entry)
            {
                taken.visit(program, entry);
            }
        }
        taken
    }

    /// Whether anything is known that a pointer may lead to.
    pub fn has_targets(&self) -> bool {
        !self.plain.is_empty() || !self.virtuals.is_empty()
    }

    /// The same, for one that was read at `offset` from another.
    pub fn has_targets_at(&self, offset: i32) -> bool {
        !self.plain.is_empty() || self.at_offset(offset).next().is_some() || self.has_foreign_objects
    }

    /// The functions, other than the plain ones, that can be read at `offset` from a pointer.
    pub fn at_offset(&self, offset: i32) -> impl Iterator<Item = Value> {
        let held = self.held.iter().filter(move |(least, _)| *least <= offset).map(|&(_, function)| function);
        self.by_slot.get(&offset).into_iter().flatten().copied().chain(held)
    }

    fn visit(&mut self, program: &Program<'_>, entry: FileAddr) {
        let Some(summary) = program.summaries.get(&entry) else { return };
        // The closure of a new thread is called by the library alone.
        if program.starts_rust_thread(summary) {
            self.pending.extend(summary.calls.iter().map(|call| call.target).chain(program.taken_by(summary)));
            return;
        }
        summary.usage.escaped.iter().for_each(|&pointer| self.add(program, pointer));
        for call in &summary.calls {
            self.pending.push(call.target);
            let protection = if let Value::Number(bits) = call.arguments[2] { Some(bits) } else { None };
            self.is_incomplete |=
                program.file.name(call.target).is_some_and(|name| known::loads_code(name, protection));
            let known_uses = program.function_arguments(call);
            for argument in call.arguments.into_iter().filter(|argument| argument.is_constant_pointer()) {
                // The C library does not hand a function back, unless it is a signal's old handler.
                let is_kept = |&(index, role): &(usize, known::Use)| {
                    call.arguments[index] == argument && role != known::Use::Starts(super::RootKind::Handler)
                };
                match known_uses.iter().any(is_kept) {
                    true => self.pending.extend(program.file.function(argument)),
                    false => self.add(program, argument),
                }
            }
        }
    }

    /// Notes that `pointer`, which may be to anything, has been given away.
    fn add(&mut self, program: &Program<'_>, pointer: Value) {
        if let Some(function) = program.file.function(pointer) {
            let name = program.file.name(function).unwrap_or_default();
            match known::offset_in_std_function(name) {
                Some(offset) => {
                    self.held.insert((offset, function));
                    self.virtuals.insert(function);
                }
                // Rust's `format_args!` takes the address of a `fmt`, and only the library calls through that.
                None if name.ends_with(">::fmt") => _ = self.virtuals.insert(function),
                None => _ = self.plain.insert(function),
            }
            self.pending.push(function);
        } else if let Some(index) = program.vtable_behind(pointer).filter(|&index| self.vtables.insert(index)) {
            for &(offset, function) in &program.tables.vtables[index].slots {
                self.pending.push(function);
                if !program.file.name(function).is_some_and(known::runs_cxx_thread) {
                    self.virtuals.insert(function);
                    self.by_slot.entry(offset).or_default().insert(function);
                }
            }
        }
    }
}
