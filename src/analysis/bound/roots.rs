//! Where stacks begin: `main`, each thread's first function, each handler.

use super::{
    RootKind,
    graph::{Builder, Choice, Graph, Key},
    program::Program,
    value::Value,
};
use crate::binary::{FileAddr, Language};
use globset::GlobMatcher;
use indexmap::{IndexMap, IndexSet};

/// A start that may be any of more functions than these is one root.
const MAX_CANDIDATES: usize = 32;

/// The functions that run without the program's asking: `main` and constructors, or a library's exports.
pub(super) fn first_functions(program: &Program<'_>) -> Vec<(FileAddr, RootKind)> {
    let (image, links) = (program.file.image, program.file.links);
    let is_own = |entry: &FileAddr| program.leads_to_own(Value::Address(*entry));
    let mains = image.functions().iter().filter(|function| match function.compiler.language {
        Language::Rust => function.own && function.name.split("::").skip(1).eq(["main"]),
        _ => function.names().any(|name| name == "main"),
    });
    // Rust's `main` is called through a C function of that name.
    let main = mains.max_by_key(|main| main.compiler.language == Language::Rust).map(|main| main.entry);
    let is_program = image.has_section(".interp") || links.exports.is_empty();
    let mut found = match main.or(Some(image.entry).filter(|&entry| is_program && links.is_text(entry))) {
        Some(main) => vec![(main, RootKind::Main)],
        None => links.exports.iter().copied().filter(is_own).map(|entry| (entry, RootKind::Export)).collect(),
    };
    found.extend(
        links
            .constructors
            .iter()
            .copied()
            .filter(|&entry| program.runs_own_code(entry))
            .map(|entry| (entry, RootKind::Constructor)),
    );
    found
}

impl Builder<'_> {
    /// Builds the graph from `first`, and gives the node of each root. If any are `chosen`, they are the only ones.
    pub(super) fn build(
        mut self,
        first: &[(FileAddr, RootKind)],
        chosen: &[GlobMatcher],
    ) -> (Graph, Vec<(usize, RootKind)>) {
        let (program, taken) = (self.program, self.taken);
        let is_own = |function: &Value| program.leads_to_own(*function);
        for &(entry, kind) in first {
            let start = self.function(Value::Address(entry));
            self.starts.push((start, kind));
        }
        for destructor in program.file.links.destructors.iter().copied().filter(|&entry| program.runs_own_code(entry)) {
            let handler = self.function(Value::Address(destructor));
            self.run_at_exit(&[handler]);
        }
        self.expand();
        // What is given away, and called by none of the program's code, is for a library to call.
        let given_away = taken.plain.iter().chain(taken.virtuals.iter().filter(|_| taken.has_other_libraries));
        let is_new = |function: &Value| function.entry().is_some_and(|at| !self.graph.contains_key(&Key::Function(at)));
        for callback in Vec::from_iter(given_away.copied().filter(is_own).filter(is_new)) {
            let start = self.function(callback);
            self.starts.push((start, RootKind::Callback));
        }
        let named = chosen.iter().flat_map(|names| program.named(names)).filter(|&it| !program.is_library(it));
        let chosen_nodes: IndexSet<_> = named.map(|function| self.function(function)).collect();
        self.expand();

        // A start that may be any function does not decide the kind of one that is known to be something else.
        let mut starts = Vec::from_iter(IndexSet::<_>::from_iter(self.starts.iter().copied()));
        let is_vague =
            |start| matches!(self.graph.get_index(start), Some((Key::OneOf(Choice::Any | Choice::Slot(_)), _)));
        starts.sort_by_key(|&(start, kind)| (is_vague(start), kind));
        let mut roots = IndexMap::new();
        for (start, kind) in starts {
            self.candidates(start, kind).into_iter().for_each(|root| _ = roots.entry(root).or_insert(kind));
        }
        if !chosen.is_empty() {
            roots =
                chosen_nodes.into_iter().map(|node| (node, *roots.get(&node).unwrap_or(&RootKind::Chosen))).collect();
        }
        (self.graph, roots.into_iter().collect())
    }

    /// The functions that `start` may be, or that node itself if they are too many or not known.
    fn candidates(&self, start: usize, kind: RootKind) -> Vec<usize> {
        let (mut seen, mut found) = (IndexSet::from([start]), Vec::new());
        for next in 0.. {
            let Some(&index) = seen.get_index(next) else { break };
            match self.graph.get_index(index) {
                Some((Key::OneOf(Choice::Unknown), _)) => return vec![start],
                Some((Key::OneOf(_), node)) => seen.extend(node.edges.iter().map(|edge| edge.to)),
                // A thread's own code may have been inlined into the library's wrapper.
                Some((&Key::Function(entry), _))
                    if kind <= RootKind::Thread || self.program.leads_to_own(Value::Address(entry)) =>
                {
                    found.push(index)
                }
                _ => {}
            }
            if found.len() > MAX_CANDIDATES {
                return vec![start];
            }
        }
        found
    }
}
