//! What lies beyond a frame's own bytes: where its pointers lead, and the objects outside the stack.

use super::{
    FrameList, Reading, Target,
    context::{self, Context},
};
use crate::{
    analysis::{
        objects::{Aim, Listing, Locator, Object, Region, Root},
        walk::Matched,
    },
    binary::{Kind, Type, Why},
    unwind::Memory,
};
use rustc_hash::FxHashMap;
use std::{cell::RefCell, ops::Range, rc::Rc};

/// A frame that is not laid out is looked for this many frames down.
const MAX_FRAMES: usize = 64;

/// A pointer's address, its home and its pointee.
type PointerKey = (u64, Option<u64>, Option<*const Type>);
/// Inlining leaves a frame dozens of copies of one pointer. Each entry keeps its type alive, so that no other takes the
/// address in its key.
pub(super) type KnownTargets = RefCell<FxHashMap<PointerKey, (Aim, Option<Target>)>>;

impl Context<'_> {
    pub(super) fn locator(&self) -> Locator<'_> {
        Locator::in_scene(self.scene, self.program, &self.frames)
    }

    /// Where a pointer to a `pointee` at `address` leads. It is kept at `home`, unless that is a register.
    pub(super) fn target(&self, address: u64, home: Option<u64>, pointee: Option<Rc<Type>>) -> Option<Target> {
        let (key, aim) = ((address, home, pointee.as_ref().map(Rc::as_ptr)), Aim::at(address, pointee));
        let mut known = self.targets.borrow_mut();
        let (_, target) = known.entry(key).or_insert_with(|| (aim.clone(), self.locator().locate(&aim, home)));
        target.clone()
    }

    /// The live frame that holds `address`.
    pub(super) fn holder(&self, address: u64) -> Option<Matched> {
        let holds = |matched: &Matched| context::reach(&matched.frame).contains(&address);
        // A signal's frame ends with the red zone of the frame that it interrupted.
        let near = self.frames.iter().skip(self.frames.partition_point(|matched| matched.frame.cfa <= address)).take(2);
        let known = near.rev().find(|matched| holds(matched)).cloned();
        known.or_else(|| self.machine.word(address).and_then(|_| self.walk().take(MAX_FRAMES).find(holds)))
    }

    /// The variables of a frame that may lead to the heap, each named after its function.
    fn roots(&self, matched: &Matched) -> Vec<Root> {
        let variables = self.scope(&matched.frame).map_or(&[][..], |scope| &scope.body.variables);
        if !self.is_own(matched) || !variables.iter().any(|variable| variable.ty.has_pointers()) {
            return Vec::new();
        }
        let (function, built_at) = (self.function(matched), self.activation(matched).map_or(0, |it| it.built_at));
        let root = |Reading { variable, name, ty, value, memory, .. }| {
            let name = format!("{function}.{name}");
            let is_parameter = variables.iter().any(|it| std::ptr::eq(it, variable) && it.parameter);
            match memory {
                Some(range) => Some(Root::InMemory(local(name, range, ty, if is_parameter { 0 } else { built_at }))),
                None => Some(Root::Pointer {
                    name,
                    address: value.address().filter(|_| matches!(ty.kind, Kind::Pointer { .. }))?,
                    ty,
                }),
            }
        };
        let readings = self.readings(matched).into_iter();
        // Without a log, little is known to be assigned. The pointers in it are followed only where they can be read.
        let is_frozen = self.machine.off_stack.is_some();
        let has_value = |it: &Reading| it.value.is_known() || is_frozen && it.value.why() == Some(Why::MaybeAssigned);
        readings.filter(|it| has_value(it) && it.ty.has_pointers()).filter_map(root).collect()
    }
}

/// A variable whose bytes are its own after the step `born`.
pub(super) fn local(name: String, range: Range<u64>, ty: Rc<Type>, born: u32) -> Object {
    Object { region: Region::Stack(born), name, start: range.start, range, ty: Some(ty), variable: None }
}

impl FrameList<'_> {
    /// The statics, and the heap blocks that they or the variables of any of the thread's frames lead to. In a
    /// stopped process the newest frames come first, and only those are looked at.
    pub fn objects(&self) -> Listing {
        let context = &self.context;
        let roots = |matched| context.roots(&matched);
        let frames: Vec<_> = if context.machine.off_stack.is_some() {
            context.walk().take(MAX_FRAMES).map(roots).collect()
        } else {
            let has_blocks = context.machine.heap().is_some_and(|heap| heap.changes() > 0);
            let newest_first: Vec<_> = context.walk().take_while(|_| has_blocks).map(roots).collect();
            newest_first.into_iter().rev().collect()
        };
        context.locator().list(frames.concat(), context.scene.previous_step, context.selection.unfolded)
    }
}
