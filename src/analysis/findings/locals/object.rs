//! Finds the variable that a pointer into a frame is meant for.

use super::{Found, MAX_STRAY};
use crate::{
    analysis::provenance::{Maker, Makers},
    binary::{Kind, Type, Variable},
    code::RED_ZONE,
    run::{Activation, Derivation, Event, Origin, Provenance, floor_since},
    unwind::{Frame, Scope},
};
use std::{ops::Range, rc::Rc};

/// A compiler aligns a variable-length array by at most so much.
const MAX_ALIGNMENT: u64 = 64;
/// So many variable-length arrays are remembered.
const MAX_ARRAYS: usize = 8;
/// A frame that is further from the top is not looked for.
const MAX_FRAMES: usize = 256;

/// A variable of a live frame.
#[derive(Clone)]
pub struct Object {
    pub maker: Rc<Maker>,
    pub range: Range<u64>,
    /// With a variable-length array's length filled in.
    pub ty: Rc<Type>,
    /// Its function's code is optimised.
    pub is_optimised: bool,
    /// The same as `maker.local`'s, for a variable-length array.
    dynamic: Option<Rc<Variable>>,
}

impl Object {
    pub fn variable(&self) -> &Variable {
        let fixed = self.maker.local.as_ref().map(|local| &local.variable);
        self.dynamic.as_deref().or(fixed).expect("an object is made of one or the other")
    }

    /// See [`crate::analysis::provenance::Local::anchor`].
    pub fn anchor(&self) -> u64 {
        self.maker.local.as_ref().map_or(0, |local| local.anchor)
    }

    /// Whether the instruction that made the pointer has added an index to the variable's place.
    pub fn is_indexed(&self) -> bool {
        self.maker.local.as_ref().is_some_and(|local| local.is_indexed)
    }

    /// Whether its bytes are surely its own at `event`. Outside its scope an optimiser lends them to larger temporaries,
    /// which debug info does not list.
    pub fn has_its_bytes(&self, event: &Event<'_>, provenance: Provenance) -> bool {
        let is_in_scope = || {
            let Derivation::Frame { entered_at, .. } = provenance.derivation() else { return None };
            let callee = event.stack.frames().get(event.stack.entered_at(entered_at)? + 1);
            let pc = callee.map(|callee| callee.call_site()).or(event.machine.map(|machine| machine.registers.pc()))?;
            Some(self.variable().in_scope(event.program[self.maker.routine].to_file(pc)?))
        };
        !self.is_optimised || is_in_scope() == Some(true)
    }

    /// If it is an array.
    pub fn element_size(&self) -> Option<u64> {
        if let Kind::Array { element, .. } = &self.ty.kind { Some(element.size) } else { None }
    }
}

#[derive(Default)]
pub struct Objects {
    makers: Makers,
    /// The variable-length arrays that were found last, or that none was.
    arrays: Vec<(Provenance, Option<Object>)>,
}

impl Objects {
    /// Where a pointer leads, as it is used for the bytes of `range`.
    #[inline(always)]
    pub fn find(&mut self, event: &Event<'_>, provenance: Provenance, range: &Range<u64>) -> Option<Found> {
        let entered_at = match provenance.derivation() {
            Derivation::Frame { entered_at, .. } => entered_at,
            Derivation::Seen(step) => {
                return has_outlived_frame(event, step, [provenance.base, range.start])?.then_some(Found::Dead(None));
            }
        };
        let maker = self.makers.of(event.program, event.modules, provenance)?;
        (range.start.abs_diff(provenance.base) < MAX_STRAY).then_some(())?;
        let Some(owner) = event.activation_entered_at(entered_at, provenance.base) else {
            return (!is_in_older_frame(event, entered_at, range.start)).then(|| Found::Dead(Some(maker.clone())));
        };
        let (_, function) = event.program[maker.routine].code.as_ref()?;
        let Some(local) = &maker.local else {
            let maker = maker.has_dynamic_arrays.then(|| maker.clone())?;
            return self.dynamic_array(event, provenance, (&owner, maker), range).map(Found::Live);
        };
        let (range, ty, is_optimised) = (local.range(provenance), local.ty().clone(), function.optimised);
        Some(Found::Live(Object { maker: maker.clone(), range, ty, is_optimised, dynamic: None }))
    }

    /// A loop may have made the array again with another length, so only an access within it trusts the last answer.
    #[inline(never)]
    fn dynamic_array(
        &mut self,
        event: &Event<'_>,
        provenance: Provenance,
        (owner, maker): (&Activation, Rc<Maker>),
        access: &Range<u64>,
    ) -> Option<Object> {
        let holds =
            |array: &Object| !access.is_empty() && array.range.start <= access.start && access.end <= array.range.end;
        if let Some((_, array)) = self.arrays.iter().find(|(known, _)| *known == provenance)
            && array.as_ref().is_none_or(holds)
        {
            return array.clone();
        }
        let array = locate_array(event, provenance.base, owner, maker);
        self.arrays.retain(|(known, _)| *known != provenance);
        self.arrays.truncate(MAX_ARRAYS - 1);
        self.arrays.insert(0, (provenance, array.clone()));
        array
    }
}

/// The variable-length array that was made when rsp was `base`: before rsp moved under LLVM, and else after.
fn locate_array(event: &Event<'_>, base: u64, owner: &Activation, maker: Rc<Maker>) -> Option<Object> {
    let (machine, frame) = event.machine.zip(frame_of(event, owner))?;
    let scope = Scope::of(event.modules, machine, &frame, &[]).filter(|scope| !scope.function.optimised)?;
    let is_array = |variable: &&Variable| variable.ty.is_variable_length() && variable.in_scope(scope.address);
    let arrays = scope.body.variables.iter().filter(is_array).filter_map(|variable| {
        let located = scope.locate(variable);
        let range = located.address().and_then(|start| Some(start..start.checked_add(located.ty.size)?))?;
        let gap =
            if scope.function.compiler.is_llvm() { base.checked_sub(range.end) } else { range.start.checked_sub(base) };
        Some((gap.filter(|&gap| gap < MAX_ALIGNMENT)?, located, range))
    });
    let (_, located, range) = arrays.min_by_key(|(gap, ..)| *gap)?;
    // The nearest array is another's, if this pointer is `alloca`'s.
    let pointer_was_made_for_it = located.variable.declared == event.modules.line_at(maker.pc);
    let dynamic = Some(located.variable.clone().into());
    pointer_was_made_for_it.then(|| Object { maker, range, ty: located.ty, is_optimised: false, dynamic })
}

/// The frame of an activation on the event's stack.
pub fn frame_of(event: &Event<'_>, owner: &Activation) -> Option<Frame> {
    let index = event.stack.entered_at(owner.entered_at)?;
    let mut walk = event.machine?.walk();
    // Its callee knows its registers, even if a return address in between has been overwritten.
    if let Some(callee) =
        event.stack.frames().get(index + 1).filter(|callee| event.program[owner.routine].contains(callee.call_site()))
    {
        walk.restart_at(callee.caller());
    }
    walk.take(MAX_FRAMES).find(|frame| frame.cfa == owner.cfa())
}

/// Whether `address` belongs to a caller of the activation that made a pointer, as its stack arguments do.
#[cold]
fn is_in_older_frame(event: &Event<'_>, entered_at: u32, address: u64) -> bool {
    let frames = event.stack.frames();
    let older = frames.partition_point(|activation| activation.entered_at < entered_at);
    let floor = frames.get(older).map(|newer| newer.cfa()).or_else(|| Some(event.machine?.registers.rsp()));
    floor.zip(frames.first()).is_some_and(|(floor, root)| (floor..root.cfa()).contains(&address))
}

/// Whether a pointer that has had one of these `addresses` since `step`, and is used at the other, leads to a frame that
/// has ended.
#[inline(never)]
fn has_outlived_frame(event: &Event<'_>, step: u32, addresses: [u64; 2]) -> Option<bool> {
    let (routine, frames) = (event.routine()?, event.stack.frames());
    let (_, function) = routine.code.as_ref()?;
    let red_zone = if routine.decoded()?.is_leaf() { RED_ZONE } else { 0 };
    let floor = floor_since(step, event.stack, event.program, event.machine?);
    let floor = if floor == event.machine?.registers.rsp() { floor.saturating_sub(red_zone) } else { floor };
    let is_below = addresses.iter().all(|address| (event.bounds.start..floor).contains(address));
    // The stack of a coroutine or of a signal handler may be an array in a frame, above frames that are live.
    let is_in_handler = || frames.iter().rev().take(MAX_FRAMES).any(|it| matches!(it.origin, Origin::Signal(_)));
    let is_native = event.parked.is_empty() && event.bounds.contains(&frames.first()?.rsp);
    Some(is_below && function.typed && !function.optimised && is_native && !is_in_handler())
}
