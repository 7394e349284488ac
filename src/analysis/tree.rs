//! The activation tree, or as much of it as is worth showing.

use super::{
    label,
    objects::{Locator, Thrown},
};
use crate::{
    run::{Activation, Cause, Event, Exception, Kind, Observer},
    value::Value,
};
use rustc_hash::FxHashMap;

/// Once the tree is full, each activation that is already in it may still show this many more children.
const LATE_CHILDREN: u32 = 8;

/// How much of a tree is kept. What is left out is counted where it belongs.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most activations that are kept.
    pub nodes: usize,
    /// The most levels that are kept.
    pub depth: usize,
}

impl Limits {
    /// Keeps everything.
    pub const NONE: Self = Self { nodes: usize::MAX, depth: usize::MAX };
}

/// How an activation ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    /// The recording stops before it does.
    Unknown,
    /// It returned, with a result unless it is `void`.
    Returned(Option<Value>),
    /// It ended without returning.
    Unwound(Cause),
}

/// One activation.
#[derive(Clone, Debug)]
pub struct Node {
    /// What was captured at its entry.
    pub activation: Activation,
    /// The number of its call.
    pub seq: u64,
    /// 1 for a root.
    pub depth: usize,
    /// Its function's name.
    pub function: String,
    /// The call with its arguments, such as `fib(3)`.
    pub label: String,
    /// Each parameter's name and value.
    pub arguments: Vec<(String, Value)>,
    /// DWARF describes the function.
    pub typed: bool,
    /// See [`Routine::result_register`](crate::run::Routine::result_register).
    pub result_register: Option<Box<str>>,
    /// How it ended.
    pub end: End,
    /// The first few C++ exceptions that it has thrown or caught.
    pub(crate) exceptions: Vec<Thrown>,
    /// Its callees.
    pub family: Family,
    /// Its parent's id.
    pub parent: Option<u64>,
    /// How many nodes its forest had before it.
    pub number: usize,
    /// It came after the tree was full.
    is_late: bool,
}

/// What lies under a node, or under the start of a stack.
#[derive(Clone, Debug, Default)]
pub struct Family {
    /// Indices of [`Tree::nodes`], in order of call.
    pub children: Vec<usize>,
    /// How many later children are left out.
    pub folded_children: u64,
    /// How many activations are left out here in all.
    pub folded_calls: u64,
    /// The greatest depth among them.
    pub folded_depth: usize,
    late_children: u32,
}

/// The activations of one machine stack: a thread's own, or a coroutine's.
#[derive(Clone, Debug)]
pub struct Forest {
    /// The process, from 1.
    pub process: u32,
    /// The thread, from 1.
    pub thread: u32,
    /// The machine stack's number.
    pub stack: u32,
    /// The activations that have no traced caller.
    pub roots: Family,
    /// The kept nodes that are live, from the root.
    path: Vec<usize>,
    kept: usize,
}

/// Builds the tree as the run goes.
pub struct Tree {
    /// Each kept activation, parents before their children.
    pub nodes: Vec<Node>,
    /// In order of their first calls.
    pub forests: Vec<Forest>,
    limits: Limits,
    max_children: usize,
    by_stack: FxHashMap<u32, usize>,
    /// The stack number and the forest of the last event.
    last: (u32, usize),
    kept: usize,
    /// If it is streamed: the nodes that have ended, whose places later ones take.
    spare: Option<Vec<usize>>,
    /// The forest and the index of the node that the last event has ended.
    just_ended: Option<(usize, usize)>,
}

impl Tree {
    /// An empty tree that keeps only so many children of each activation.
    pub fn narrow(limits: Limits, max_children: usize) -> Self {
        Self { max_children, ..Self::new(limits) }
    }

    /// An empty tree.
    pub fn new(limits: Limits) -> Self {
        Self {
            nodes: Vec::new(),
            forests: Vec::new(),
            limits,
            max_children: usize::MAX,
            by_stack: FxHashMap::default(),
            last: (0, 0),
            kept: 0,
            spare: None,
            just_ended: None,
        }
    }

    /// An empty tree that has only the live activations, and no node lists its children. After each event, ask it
    /// what has [just ended](Tree::just_ended).
    pub fn streamed(limits: Limits) -> Self {
        Self { spare: Some(Vec::new()), ..Self::new(limits) }
    }

    /// The index of the node that the last event has ended, after that of its forest.
    pub fn just_ended(&mut self) -> Option<(usize, usize)> {
        self.just_ended.take()
    }

    /// The indices of the nodes that have not ended, each after that of its forest.
    pub fn live(&self) -> impl Iterator<Item = (usize, usize)> {
        self.forests
            .iter()
            .enumerate()
            .flat_map(|(number, forest)| forest.path.iter().map(move |&index| (number, index)))
    }

    /// Leaves out the deepest level of activations, now and from now on. Gives how many levels are left.
    pub fn fold_deepest(&mut self) -> usize {
        let depth = self.nodes.iter().map(|node| node.depth).max().unwrap_or(0).saturating_sub(1).max(1);
        self.limits.depth = depth;
        let mut kept = 0..;
        let places: Vec<_> =
            self.nodes.iter().map(|node| (node.depth <= depth).then(|| kept.next()).flatten()).collect();
        for index in 0..self.nodes.len() {
            let mut family = std::mem::take(&mut self.nodes[index].family);
            for child in std::mem::take(&mut family.children) {
                let below = &self.nodes[child].family;
                family.children.extend(places[child]);
                if places[child].is_none() {
                    family.folded_children += 1;
                    family.folded_calls += 1 + below.folded_calls;
                    family.folded_depth = family.folded_depth.max(below.folded_depth).max(depth + 1);
                }
            }
            self.nodes[index].family = family;
        }
        self.nodes.retain(|node| node.depth <= depth);
        self.kept = self.nodes.len();
        for forest in &mut self.forests {
            for indices in [&mut forest.roots.children, &mut forest.path] {
                *indices = indices.iter().filter_map(|&index| places[index]).collect();
            }
        }
        depth
    }

    /// How many activations are left out.
    pub fn folded(&self) -> u64 {
        self.families().map(|family| family.folded_calls).sum()
    }

    fn families(&self) -> impl Iterator<Item = &Family> {
        self.nodes.iter().map(|node| &node.family).chain(self.forests.iter().map(|forest| &forest.roots))
    }

    fn forest_of(&mut self, event: &Event<'_>) -> usize {
        let stack = event.stack.number;
        if self.last.0 != stack {
            let forest = *self.by_stack.entry(stack).or_insert_with(|| {
                self.forests.push(Forest {
                    process: event.process,
                    thread: event.thread,
                    stack,
                    roots: Family::default(),
                    path: Vec::new(),
                    kept: 0,
                });
                self.forests.len() - 1
            });
            self.last = (stack, forest);
        }
        self.last.1
    }

    fn call(&mut self, event: &Event<'_>, activation: &Activation) {
        let (forest, depth, is_late) = (self.forest_of(event), event.stack.depth(), self.kept >= self.limits.nodes);
        let next_index = self.nodes.len();
        let Forest { roots, path, kept, .. } = &mut self.forests[forest];
        let parent = path.last().map(|&parent| &mut self.nodes[parent]);
        let (parent_id, has_late_parent) =
            (parent.as_ref().map(|it| it.activation.id), parent.as_ref().is_some_and(|it| it.is_late));
        let family = parent.map_or(roots, |parent| &mut parent.family);
        let is_child = depth == path.len() + 1;
        let may_be_late = !has_late_parent && family.late_children < LATE_CHILDREN;
        let has_room = depth <= self.limits.depth && family.children.len() < self.max_children;
        if !(is_child && has_room && (!is_late || may_be_late)) {
            family.folded_children += u64::from(is_child);
            family.folded_calls += 1;
            family.folded_depth = family.folded_depth.max(depth);
            return;
        }
        family.late_children += u32::from(is_late);
        let index = self.spare.as_mut().and_then(Vec::pop).unwrap_or(next_index);
        family.children.extend(self.spare.is_none().then_some(index));
        path.push(index);
        let (routine, arguments) = (&event.program[activation.routine], Locator::of(event).arguments(activation));
        let node = Node {
            activation: *activation,
            seq: event.seq,
            depth,
            function: routine.name.clone(),
            label: label::call(routine, &arguments),
            arguments: arguments.into_iter().map(|argument| (argument.name.to_owned(), argument.value)).collect(),
            typed: routine.signature().is_some(),
            result_register: routine.result_register().map(Box::from),
            end: End::Unknown,
            exceptions: Vec::new(),
            family: Family::default(),
            parent: parent_id,
            number: *kept,
            is_late,
        };
        (*kept, self.kept) = (*kept + 1, self.kept + 1);
        if index == next_index { self.nodes.push(node) } else { self.nodes[index] = node }
    }

    fn note_exception(&mut self, event: &Event<'_>, exception: &Exception) {
        const MAX_EXCEPTIONS: usize = 4;
        let forest = self.forest_of(event);
        let path = &self.forests[forest].path;
        let top = path.last().filter(|_| path.len() == event.stack.depth()).map(|&top| &mut self.nodes[top]);
        if let Some(node) = top.filter(|node| node.exceptions.len() < MAX_EXCEPTIONS) {
            node.exceptions.push(Thrown::of(event, exception));
        }
    }

    fn end(&mut self, event: &Event<'_>, end: impl FnOnce() -> End) {
        let forest = self.forest_of(event);
        let path = &mut self.forests[forest].path;
        if path.len() == event.stack.depth()
            && let Some(node) = path.pop()
        {
            self.nodes[node].end = end();
            self.just_ended = Some((forest, node));
            if let Some(spare) = &mut self.spare {
                spare.push(node);
            }
        }
    }
}

impl Observer for Tree {
    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        match (event.kind, event.stack.top()) {
            (Kind::Call, Some(top)) => self.call(event, top),
            (Kind::Return(_), _) => self.end(event, || End::Returned(Locator::result(event))),
            (Kind::Unwind(cause), _) => self.end(event, || End::Unwound(cause)),
            (Kind::Throw(exception) | Kind::Catch(exception), _) => self.note_exception(event, exception),
            _ => {}
        }
    }
}
