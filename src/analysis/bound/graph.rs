//! The call graph. Calls through a pointer share one node for each set of targets, so its size follows the code's.

use super::{
    Assumptions, Closure, Doubt, RootKind, Targets, Turn,
    known::{self, Use},
    observer::Observed,
    program::Program,
    summary::{Call, Summary},
    tables::RUST_METHODS,
    taken::Taken,
    value::Value,
};
use crate::binary::{FileAddr, Language};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

/// What a node stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key {
    /// The function at this entry.
    Function(FileAddr),
    /// A library's function. One that calls back has a node for each call, told by where that ends.
    Library(Value, Option<FileAddr>),
    /// Any function that a library has handed the program.
    Foreign,
    /// What the user says that the pointers of the function at this entry lead to.
    Given(FileAddr),
    /// One of several functions.
    OneOf(Choice),
}

/// A set of functions.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Choice {
    /// All whose addresses are taken.
    Any,
    /// Those of them that are in no vtable.
    Plain,
    /// Those, and the ones at this offset in a vtable.
    Slot(i32),
    /// The ones in the constant array that starts here.
    Table(FileAddr),
    /// What callers pass to the function at this entry in this argument.
    Parameter(FileAddr, u8),
    /// What the resolver at this entry can choose.
    Resolved(FileAddr),
    /// The formatters and closures that the Rust function at this entry hands to its library.
    Handed(FileAddr),
    /// What `exit` runs.
    AtExit,
    /// Nothing tells.
    Unknown,
}

#[derive(Default)]
pub(super) struct Node {
    /// What it takes while it makes a call.
    pub frame: u64,
    pub red_zone: u64,
    pub edges: Vec<Edge>,
    /// How often the user says that one path enters it, at the most.
    pub limit: Option<u64>,
    /// Set if its size is known only at run time, to what the user says of that.
    pub dynamic: Option<Option<u64>>,
    /// Why its calls through pointers have no bound.
    pub doubt: Option<Doubt>,
    /// What has stood in for the analysis of those, or of a library.
    pub closure: Option<Closure>,
    /// Set if a recursion without a limit starts at it. A turn is worked out for only so many.
    pub recursion: Option<Option<Turn>>,
    /// It is in a recursion that its limit ends.
    pub is_limited: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Edge {
    pub to: usize,
    /// The caller's frame is gone, or it is a choice and has none.
    pub is_tail: bool,
    pub role: EdgeRole,
}

/// How an edge counts in the longest path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum EdgeRole {
    Plain,
    /// It starts another turn of a recursion that has a limit.
    Turn,
    /// It is left out, since it closes a recursion that has none.
    Cut,
}

pub(super) type Graph = IndexMap<Key, Node, FxBuildHasher>;

/// Adds nodes as far as calls lead from the roots.
pub(super) struct Builder<'a> {
    pub program: &'a Program<'a>,
    pub taken: &'a Taken,
    assumptions: &'a Assumptions,
    observed: &'a Observed,
    /// The functions whose calls through pointers lead only where they were seen to.
    narrowed: &'a FxHashSet<FileAddr>,
    pub graph: Graph,
    /// The nodes that threads, handlers and the like start at.
    pub starts: Vec<(usize, RootKind)>,
    /// The nodes before this one have their edges.
    expanded: usize,
}

impl<'a> Builder<'a> {
    pub fn new(
        (program, taken): (&'a Program<'a>, &'a Taken),
        assumptions: &'a Assumptions,
        (observed, narrowed): (&'a Observed, &'a FxHashSet<FileAddr>),
    ) -> Self {
        let (graph, starts) = Default::default();
        Self { program, taken, assumptions, observed, narrowed, graph, starts, expanded: 0 }
    }

    fn node(&mut self, key: Key) -> usize {
        let entry = self.graph.entry(key);
        let index = entry.index();
        entry.or_default();
        index
    }

    fn one_of(&mut self, choice: Choice) -> usize {
        self.node(Key::OneOf(choice))
    }

    /// The node of a constant pointer to code.
    pub fn function(&mut self, function: Value) -> usize {
        self.node(match function {
            _ if self.program.is_library(function) => Key::Library(function, None),
            Value::Chosen(resolver) => Key::OneOf(Choice::Resolved(resolver)),
            _ => Key::Function(function.entry().unwrap_or_default()),
        })
    }

    fn functions(&mut self, functions: impl IntoIterator<Item = Value>) -> Vec<usize> {
        functions.into_iter().map(|function| self.function(function)).collect()
    }

    /// What a call of `pointer` in the function at `caller` leads to. A null pointer leads nowhere.
    fn resolve(&mut self, pointer: Value, caller: FileAddr) -> Option<usize> {
        let (file, taken) = (&self.program.file, self.taken);
        let choice = match file.past_stub(pointer) {
            // No code lies this near to null. Programs use such numbers as marks, as SIG_IGN is.
            Value::Number(-4096..4096) => return None,
            pointer if file.is_code(pointer) && pointer.entry().is_none_or(|at| self.program.has_summary(at)) => {
                return Some(self.function(pointer));
            }
            Value::Parameter(index) if !self.program.has_unseen_callers(caller) => Choice::Parameter(caller, index),
            Value::Element(table) if file.links.is_text(table) => Choice::Unknown,
            Value::Element(table) if self.program.table_at(table).is_some() => Choice::Table(table),
            Value::Word { field: Some(offset), plus: 0 } if taken.has_targets_at(offset) => Choice::Slot(offset),
            Value::Word { field: None, plus: 0 } | Value::Parameter(_) | Value::Element(_) if taken.has_targets() => {
                Choice::Any
            }
            _ => Choice::Unknown,
        };
        Some(self.one_of(choice))
    }

    /// Gives every node its edges.
    pub fn expand(&mut self) {
        while let Some((&key, _)) = self.graph.get_index(self.expanded) {
            let index = self.expanded;
            self.expanded += 1;
            match key {
                Key::Function(entry) => self.expand_function(index, entry),
                Key::Library(function, _) => self.expand_library(index, &self.program.name(function)),
                Key::Foreign => self.expand_library(index, super::FOREIGN),
                Key::Given(caller) => self.expand_given(index, caller),
                Key::OneOf(choice) => {
                    let members = self.members(choice);
                    self.connect(index, members, true);
                }
            }
            self.graph[index].edges.sort_unstable();
            self.graph[index].edges.dedup();
        }
    }

    fn connect(&mut self, from: usize, targets: impl IntoIterator<Item = usize>, is_tail: bool) {
        self.graph[from].edges.extend(targets.into_iter().map(|to| Edge { to, is_tail, role: EdgeRole::Plain }));
    }

    fn members(&mut self, choice: Choice) -> Vec<usize> {
        let (program, taken) = (self.program, self.taken);
        let (mut members, others) = match choice {
            Choice::Any => (self.functions(taken.virtuals.iter().copied()), Some(Choice::Plain)),
            Choice::Slot(offset) => (self.functions(taken.at_offset(offset)), Some(Choice::Plain)),
            Choice::Plain => {
                let mut members = self.functions(taken.plain.iter().copied());
                members.extend(taken.may_be_foreign.then(|| self.node(Key::Foreign)));
                (members, taken.is_incomplete.then_some(Choice::Unknown))
            }
            Choice::Table(start) => (self.functions(program.table_at(start).into_iter().flatten()), None),
            Choice::Parameter(entry, index) => {
                let passed = program.calls_of(entry).map(|(caller, call)| (call.arguments[usize::from(index)], caller));
                (passed.filter_map(|(pointer, caller)| self.resolve(pointer, caller)).collect(), None)
            }
            Choice::Resolved(resolver) => (self.functions(program.taken_by(&program.summaries[&resolver])), None),
            Choice::Handed(entry) => (self.functions(program.handed_over_by(entry)), None),
            Choice::AtExit | Choice::Unknown => (Vec::new(), None),
        };
        members.extend(others.map(|choice| self.one_of(choice)));
        members
    }

    fn expand_library(&mut self, index: usize, name: &str) {
        let (size, exits) = (self.assumptions.library.get(name).copied(), known::exits(name));
        let node = &mut self.graph[index];
        (node.frame, node.closure) = (size.unwrap_or(0), size.map(Closure::Bytes));
        // It is an error to call `exit` twice.
        node.limit = self.assumptions.recursion.get(name).copied().or(exits.then_some(1));
        if exits {
            let handlers = self.one_of(Choice::AtExit);
            self.connect(index, [handlers], false);
        }
    }

    fn expand_given(&mut self, index: usize, caller: FileAddr) {
        let program = self.program;
        match self.assumptions.indirect.get(&program.name(Value::Address(caller))) {
            Some(Targets::Bytes(bytes)) => self.graph[index].frame = *bytes,
            Some(Targets::Functions(names)) => {
                let targets = self.functions(names.iter().flat_map(|names| program.named(names)));
                self.connect(index, targets, true);
            }
            None => {}
        }
    }

    fn expand_function(&mut self, index: usize, entry: FileAddr) {
        let (program, name) = (self.program, self.program.name(Value::Address(entry)));
        let summary = &program.summaries[&entry];
        let node = &mut self.graph[index];
        node.dynamic = summary.usage.is_dynamic.then(|| self.assumptions.dynamic.get(&name).copied());
        node.frame = summary.usage.frame.saturating_add(node.dynamic.flatten().unwrap_or(0));
        (node.red_zone, node.limit) = (summary.red_zone, self.assumptions.recursion.get(&name).copied());
        let starts_thread = program.starts_rust_thread(summary);
        let is_rust = program.function(entry).is_some_and(|function| function.compiler.language == Language::Rust);
        let hands_over = is_rust && !starts_thread && program.handed_over_by(entry).next().is_some();
        for call in &summary.calls {
            let mut callbacks = self.callbacks(entry, summary, call);
            let targets = match call.target {
                target if !program.file.is_code(target) => self.pointer_targets(index, entry, &name, call),
                target if program.is_library(target) => {
                    let calls_back = hands_over && program.may_call_back(call);
                    callbacks.extend(calls_back.then(|| self.one_of(Choice::Handed(entry))));
                    let library = self.node(Key::Library(target, (!callbacks.is_empty()).then_some(call.site.end)));
                    self.connect(library, callbacks, false);
                    vec![library]
                }
                target => vec![self.function(target)],
            };
            self.connect(index, targets, call.site.is_tail);
        }
        self.note_threads(summary, starts_thread);
    }

    fn pointer_targets(&mut self, index: usize, entry: FileAddr, name: &str, call: &Call) -> Vec<usize> {
        let seen = self.observed.targets(entry, call.site).filter(|&target| self.program.has_summary(target));
        let mut targets = self.functions(seen.map(Value::Address));
        if let Some(given) = self.assumptions.indirect.get(name) {
            self.graph[index].closure = Some(match given {
                Targets::Bytes(bytes) => Closure::Bytes(*bytes),
                Targets::Functions(_) => Closure::Functions,
            });
            targets.push(self.node(Key::Given(entry)));
        } else if self.narrowed.contains(&entry) && !targets.is_empty() {
            self.graph[index].closure = Some(Closure::Recording);
        } else {
            targets.extend(self.resolve(call.target, entry));
        }
        targets
    }

    /// What `call` makes a library call before it returns. What the library will call later becomes a start.
    fn callbacks(&mut self, caller: FileAddr, summary: &Summary, call: &Call) -> Vec<usize> {
        let (program, mut called) = (self.program, Vec::new());
        let known_uses = program.function_arguments(call);
        for &(argument, role) in known_uses {
            let pointer = call.arguments[argument];
            let pointers = if role == Use::Action { program.handlers_in(summary, pointer) } else { vec![pointer] };
            let targets: Vec<_> = pointers.into_iter().filter_map(|pointer| self.resolve(pointer, caller)).collect();
            let kind = match role {
                Use::Called => {
                    called.extend(targets);
                    continue;
                }
                Use::AtExit => {
                    self.run_at_exit(&targets);
                    continue;
                }
                Use::Starts(kind) => kind,
                Use::Action => RootKind::Handler,
            };
            self.starts.extend(targets.into_iter().map(|target| (target, kind)));
        }
        if known_uses.is_empty() && self.taken.has_other_libraries && matches!(call.target, Value::Import(_)) {
            let passed = call.arguments.into_iter().filter_map(|argument| program.file.function(argument));
            called.extend(self.functions(passed.filter(|&function| program.leads_to_own(function))));
        }
        called
    }

    pub fn run_at_exit(&mut self, handlers: &[usize]) {
        let all = self.one_of(Choice::AtExit);
        self.connect(all, handlers.iter().copied(), true);
        self.starts.extend(handlers.iter().map(|&handler| (handler, RootKind::Exit)));
    }

    /// C++ and Rust start a thread with an object, whose vtable has the first function.
    fn note_threads(&mut self, summary: &Summary, starts_rust_thread: bool) {
        let program = self.program;
        let vtables: FxHashMap<_, _> = program
            .pointers_in(summary)
            .filter_map(|pointer| program.vtable_behind(pointer))
            .map(|index| (index, &program.tables.vtables[index].slots))
            .collect();
        for &(offset, function) in vtables.into_values().flatten() {
            let is_closure = starts_rust_thread && offset == RUST_METHODS;
            if is_closure || program.file.name(function).is_some_and(known::runs_cxx_thread) {
                let start = self.function(function);
                self.starts.push((start, RootKind::Thread));
            }
        }
    }
}
