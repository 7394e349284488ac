//! What one function does to the stack, and what it calls.

use super::{known, state::Usage, value::Value, walk::walk};
use crate::{
    binary::{FileAddr, Function, Image, Link, Links},
    code::{Code, FlowControl, direct_target, is_call},
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

/// A call, or a jump that stands for one. One instruction is listed for each different thing that paths bring to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Call {
    /// The instruction.
    pub site: Site,
    pub target: Value,
    pub arguments: [Value; 6],
}

/// Where a call is made.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Site {
    /// The address after the instruction.
    pub end: FileAddr,
    /// The caller's frame is gone, and the callee takes its place.
    pub is_tail: bool,
}

/// One function.
pub(super) struct Summary {
    pub usage: Usage,
    /// What it keeps below rsp.
    pub red_zone: u64,
    pub calls: Vec<Call>,
}

/// Summarises the functions of one file.
pub(super) struct Summariser<'a> {
    pub image: &'a Image,
    pub links: &'a Links<'a>,
    /// By entry. A search of the image's list would miss the cache at each step.
    functions: FxHashMap<FileAddr, &'a Rc<Function>>,
    returns: FxHashMap<FileAddr, bool>,
}

impl<'a> Summariser<'a> {
    pub fn new(image: &'a Image, links: &'a Links<'a>) -> Self {
        let at_entries = image.functions().iter().filter_map(|function| image.function_at(function.entry));
        let functions = at_entries.map(|function| (function.entry, function)).collect();
        Self { image, links, functions, returns: FxHashMap::default() }
    }

    /// Of the code that starts at `entry`.
    pub fn summarise(&mut self, entry: FileAddr) -> Summary {
        let (mut usage, calls) = walk(self, entry);
        let mut seen = FxHashSet::default();
        usage.escaped.retain(|value| seen.insert(*value));
        let is_leaf = calls.iter().all(|call| call.site.is_tail);
        let leaf = self.image.function_at(entry).filter(|_| is_leaf);
        let red_zone = leaf.map_or(0, |function| Code::of(function, self.image).footprint().red_zone);
        let red_zone = red_zone.max(usage.touched.saturating_sub(usage.frame));
        Summary { usage, red_zone, calls }
    }

    /// The name of the function that a call of `target` runs.
    pub fn name(&self, target: Value) -> Option<&'a str> {
        match target {
            Value::Import(number) => Some(&self.links.imports[number as usize]),
            Value::Address(entry) | Value::Chosen(entry) => self.starting_at(entry).map(|it| it.name.as_str()),
            _ => None,
        }
    }

    /// `value`, or what it leads to if it is the address of an entry of a procedure linkage table.
    pub fn past_stub(&self, value: Value) -> Value {
        let Value::Address(address) = value else { return value };
        match self.links.past_stub(address) {
            Link::ForeignData => Value::Computed,
            link => Value::linked(link),
        }
    }

    /// Whether `pointer` leads to code.
    pub fn is_code(&self, pointer: Value) -> bool {
        pointer.entry().map_or(pointer.is_constant_pointer(), |entry| self.links.is_text(entry))
    }

    /// The function that `pointer` leads to, unless it leads to data, or to a label inside a function.
    pub fn function(&self, pointer: Value) -> Option<Value> {
        let pointer = self.is_code(pointer).then(|| self.past_stub(pointer))?;
        let is_label = pointer.entry().is_some_and(|at| self.image.function_at(at).is_some_and(|it| it.entry != at));
        (!is_label && !self.name(pointer).is_some_and(known::is_never_called)).then_some(pointer)
    }

    pub fn starting_at(&self, entry: FileAddr) -> Option<&'a Rc<Function>> {
        self.functions.get(&entry).copied()
    }

    /// False only if a call of `target` is sure never to return.
    pub fn may_return(&mut self, target: Value) -> bool {
        let Value::Address(entry) = target else {
            return !self.name(target).is_some_and(known::never_returns);
        };
        let (image, function) = (self.image, self.starting_at(entry));
        let Some(function) = function else { return true };
        *self.returns.entry(entry).or_insert_with(|| {
            function.ranges.iter().any(|range| {
                let mut runs_on = false;
                let leaves = image.instructions(range).any(|instruction| {
                    runs_on = matches!(instruction.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch);
                    let jumps_out = direct_target(&instruction).is_some_and(|target| !function.contains(target));
                    matches!(instruction.flow_control(), FlowControl::Return | FlowControl::IndirectBranch)
                        || jumps_out && !is_call(&instruction)
                });
                leaves || runs_on
            })
        })
    }
}
