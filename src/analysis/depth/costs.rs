//! What makes a frame as large as it is. DWARF's locations tell, so no memory of the frame is needed.

use super::path::Path;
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
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Local {
    /// Such as `char msg[512]`, or `alloca`.
    pub declaration: String,
    /// Its size.
    pub bytes: u64,
    /// Where it is declared, or else the line that calls the system header's function that has it.
    pub line: Option<Line>,
    /// The function that it belongs to, if that was inlined.
    pub inlined_from: Option<String>,
    /// It is a future that the function awaits, and its frame may hold several copies.
    pub is_awaited: bool,
}

/// Bytes that each turn carries for inlined functions which are not in the cycle.
#[derive(Clone)]
pub struct Hoisting {
    /// Those functions.
    pub functions: Vec<String>,
    /// What only their variables take.
    pub bytes: u64,
}

/// The frames of one kind in a part of a path.
pub(super) struct Share {
    /// The index of one of them.
    index: usize,
    frames: u64,
    pub bytes: u64,
}

pub(super) fn mean(sum: u64, count: u64) -> u64 {
    sum.saturating_add(count / 2) / count
}

impl Path<'_> {
    /// The share of each kind of frame that `range` has.
    pub(super) fn shares(&self, range: Range<usize>) -> Vec<Share> {
        let mut shares: Vec<_> = self.kinds.iter().map(|_| Share { index: 0, frames: 0, bytes: 0 }).collect();
        for index in range {
            let share = &mut shares[self.kind_of[index] as usize];
            *share = Share { index, frames: share.frames + 1, bytes: share.bytes.saturating_add(self.bytes(index)) };
        }
        shares.retain(|share| share.frames > 0);
        shares
    }

    /// What `share` costs in each of so many `turns`.
    pub(super) fn cost_of(&self, share: &Share, turns: u64) -> Cost {
        let (mut locals, frame_bytes) = (Vec::new(), mean(share.bytes, share.frames));
        if let Some((image, function)) = self.code(share.index) {
            let body = function.body(image);
            for (variable, _) in on_stack(body) {
                let local = local(body, variable, variable.ty.size);
                if !locals.contains(&local) {
                    locals.push(local);
                }
            }
            let footprint = Code::of(function, image).footprint();
            if footprint.allocates && frame_bytes > footprint.frame {
                locals.push(dynamic(body, frame_bytes - footprint.frame));
            }
            let ranges: Vec<_> = on_stack(body).map(|(_, range)| range).collect();
            locals.extend(awaited_futures(body, frame_bytes.saturating_sub(covered(ranges.iter()))));
        }
        locals.sort_by_key(|local| Reverse(local.bytes));
        Cost { function: self.kind(share.index).name.clone(), bytes: mean(share.bytes, turns), locals }
    }
}

/// The futures that a Rust `async fn` awaits, and that fit the `unnamed` bytes of its frame. It builds each there, in
/// temporaries that the debug info does not list, before it moves it into its own state.
fn awaited_futures(body: &Body, unnamed: u64) -> Vec<Local> {
    let awaited = body.variables.iter().filter(|it| it.name == "__awaitee" && (1..=unnamed).contains(&it.ty.size));
    let mut futures: Vec<Local> = Vec::new();
    for variable in awaited {
        let future =
            Local { declaration: variable.ty.name(), is_awaited: true, ..local(body, variable, variable.ty.size) };
        if futures.iter().all(|known| known.declaration != future.declaration) {
            futures.push(future);
        }
    }
    futures
}

fn local(body: &Body, variable: &Variable, bytes: u64) -> Local {
    let call = variable.inlined.and_then(|index| Some((index, body.inlined.get(index)?)));
    // The user cannot change a system header's variable, but can change the line that brought it in.
    let own_call = call.filter(|(_, call)| !call.own).and_then(|(index, call)| {
        let start = call.ranges.first()?.start;
        let around = body.inlined[..=index].iter().filter(|it| it.ranges.iter().any(|range| range.contains(&start)));
        around.rev().take_while(|it| !it.own).last()
    });
    Local {
        declaration: variable.ty.declare(&variable.name),
        bytes,
        line: own_call.map_or(&variable.declared, |call| &call.called_at).clone(),
        inlined_from: own_call.or(call.map(|(_, call)| call)).map(|call| call.name.clone()),
        is_awaited: false,
    }
}

/// The part of a frame whose size is computed at run time.
fn dynamic(body: &Body, bytes: u64) -> Local {
    let is_variable_length = |variable: &&Variable| variable.ty.is_variable_length() && !variable.parameter;
    let unnamed = |what: &str| Local { declaration: what.to_owned(), bytes, ..Local::default() };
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
                (path.code(index), path.modules.locate(path.entries.at(index).pc))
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
