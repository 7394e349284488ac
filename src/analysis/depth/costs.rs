//! What makes a frame as large as it is. DWARF's locations tell, so no memory of the frame is needed.

use super::path::{Kind, Path};
use crate::{
    binary::{
        Body, Line, Location, Variable,
        register::{RBP, RSP, Register},
    },
    code::Code,
};
use gimli::Operation;
use std::{cmp::Reverse, ops::Range};

/// The frames of one function in a turn, or one frame.
#[derive(Clone)]
pub struct Cost {
    /// The function.
    pub function: String,
    /// What they take.
    pub bytes: u64,
    /// The variables in the frame, largest first. Those that are never alive together may share bytes.
    pub locals: Vec<Local>,
}

/// A variable on the stack.
#[derive(Clone, PartialEq, Eq)]
pub struct Local {
    /// Such as `char msg[512]`, or `alloca`.
    pub declaration: String,
    /// Its size.
    pub bytes: u64,
    /// Where it is declared.
    pub line: Option<Line>,
    /// The function that it belongs to, if that was inlined.
    pub inlined_from: Option<String>,
}

/// Bytes that each turn carries for inlined functions which are not in the cycle.
#[derive(Clone)]
pub struct Hoisting {
    /// Those functions.
    pub functions: Vec<String>,
    /// What only their variables take.
    pub bytes: u64,
}

impl Cost {
    /// For frames of `kind` that take `bytes` in all and `each` on average.
    pub(super) fn of(kind: &Kind, bytes: u64, each: u64) -> Self {
        let mut locals = Vec::new();
        if let Some((image, function)) = &kind.code {
            let body = function.body(image);
            for (variable, _) in on_stack(body) {
                let local = local(body, variable, variable.ty.size);
                if !locals.contains(&local) {
                    locals.push(local);
                }
            }
            let footprint = Code::of(function, image).footprint();
            if footprint.allocates && each > footprint.frame {
                locals.push(dynamic(body, each - footprint.frame));
            }
        }
        locals.sort_by_key(|local| Reverse(local.bytes));
        Self { function: kind.name.clone(), bytes, locals }
    }
}

fn local(body: &Body, variable: &Variable, bytes: u64) -> Local {
    Local {
        declaration: variable.ty.declare(&variable.name),
        bytes,
        line: variable.declared.clone(),
        inlined_from: variable.inlined.and_then(|index| Some(body.inlined.get(index)?.name.clone())),
    }
}

/// The part of a frame whose size is computed at run time.
fn dynamic(body: &Body, bytes: u64) -> Local {
    let is_variable_length = |variable: &&Variable| variable.ty.is_variable_length() && !variable.parameter;
    let unnamed = |what: &str| Local { declaration: what.to_owned(), bytes, line: None, inlined_from: None };
    match body.variables.iter().filter(is_variable_length).collect::<Vec<_>>()[..] {
        [] => unnamed("alloca"),
        [array] => local(body, array, bytes),
        _ => unnamed("variable-length arrays"),
    }
}

/// Each variable that lies in the frame, with its offsets from whatever its location counts from.
fn on_stack(body: &Body) -> impl Iterator<Item = (&Variable, Range<i64>)> {
    body.variables.iter().filter(|variable| variable.ty.size > 0).filter_map(|variable| {
        let expressions = match &variable.location {
            Location::Fixed(expression) => vec![expression],
            Location::List(list) => list.iter().map(|(_, expression)| expression).collect(),
            _ => Vec::new(),
        };
        let offset = expressions.iter().find_map(|expression| match expression.operations()[..] {
            [Operation::FrameOffset { offset }] => Some(offset),
            // An optimised parameter that is found through rbp is in whatever rbp points to.
            [Operation::RegisterOffset { register, offset, .. }] => {
                let base = Register::from_dwarf(register)?;
                (base == RSP || base == RBP && matches!(variable.location, Location::Fixed(_))).then_some(offset)
            }
            _ => None,
        })?;
        Some((variable, offset..offset.saturating_add_unsigned(variable.ty.size)))
    })
}

/// How many bytes some ranges cover.
fn covered<'a>(ranges: impl Iterator<Item = &'a Range<i64>>) -> u64 {
    let mut ranges: Vec<_> = ranges.collect();
    ranges.sort_by_key(|range| range.start);
    let add = |(sum, end): (u64, i64), range: &&Range<i64>| {
        let new_end = end.max(range.end);
        (sum.saturating_add(new_end.abs_diff(end.max(range.start))), new_end)
    };
    ranges.iter().fold((0, i64::MIN), add).0
}

impl Hoisting {
    /// For the `turn` of `path`.
    pub(super) fn of(path: &Path<'_>, turn: Range<usize>) -> Option<Self> {
        let (mut functions, mut bytes) = (Vec::new(), 0);
        for index in turn {
            let (Some((image, function)), Some((_, pc))) =
                (&path.kind(index).code, path.modules.locate_traced(path.steps.at(index).pc))
            else {
                continue;
            };
            let body = function.body(image);
            let in_cycle: Vec<_> = body.inlined_at(pc).map(|call| &call.name).chain([&function.name]).collect();
            let bystander = |variable: &Variable| {
                Some(&body.inlined.get(variable.inlined?)?.name).filter(|name| !in_cycle.contains(name))
            };
            let all: Vec<_> = on_stack(body).map(|(variable, range)| (bystander(variable), range)).collect();
            let needed = covered(all.iter().filter(|(owner, _)| owner.is_none()).map(|(_, range)| range));
            bytes += (covered(all.iter().map(|(_, range)| range)) - needed).min(path.bytes(index));
            for name in all.iter().filter_map(|(owner, _)| *owner) {
                if !functions.contains(name) {
                    functions.push(name.clone());
                }
            }
        }
        functions.sort();
        (bytes > 0).then_some(Self { functions, bytes })
    }
}
