//! A run that can be stepped through, forwards and backwards: what the page and the terminal stepper both draw.
//!
//! Show a [`Builder`] the run, and [`Builder::finish`] gives the [`Timeline`].

mod addresses;
mod builder;
mod cards;
mod interner;
mod marks;
mod model;
mod nodes;
mod sentences;
mod stacks;

pub use builder::Builder;
pub use model::*;

impl Timeline {
    /// The nearest step after the one `at` an index, or before it, that is of the same thread, is a stop at `grain`
    /// and is no deeper than `depth`. The step's own depth steps over calls, and one less steps out.
    pub fn seek(&self, at: usize, forwards: bool, grain: Grain, depth: u32) -> Option<usize> {
        let is_stop = |index: &usize| {
            let step = &self.steps[*index];
            step.thread == self.steps[at].thread && step.grains & grain as u8 != 0 && step.depth <= depth
        };
        if forwards { (at + 1..self.steps.len()).find(is_stop) } else { (0..at).rfind(is_stop) }
    }

    /// The step to show changes from: the previous stop at `grain`, unless calls are left out since.
    pub fn step_before(&self, at: usize, grain: Grain) -> Option<&Step> {
        let previous = &self.steps[self.seek(at, false, grain, u32::MAX)?];
        (previous.depth.abs_diff(self.steps[at].depth) <= 2).then_some(previous)
    }

    /// The index of the first step at or after an event, or else of the last.
    pub fn step_of(&self, seq: u64) -> usize {
        self.steps.partition_point(|step| step.seq < seq).min(self.steps.len() - 1)
    }
}

impl Tables {
    /// The frames of a stack, newest first.
    pub fn stack(&self, newest: Option<Id>) -> impl Iterator<Item = (&StackNode, &Frame)> {
        let link = |id: Option<Id>| id.map(|id| &self.links[id as usize]);
        std::iter::successors(link(newest), move |newer| link(newer.older))
            .map(|link| (link, &self.frames[link.frame as usize]))
    }

    /// Whether `slot`, in the frame at `depth`, is new at `step` or differs from the step `before`. As in `frames`, all
    /// of a frame is new at its call. The page's `isChanged` is the same rule.
    pub fn is_changed(&self, slot: &Slot, depth: u32, step: &Step, before: Option<&Step>) -> bool {
        let is_new = step.kind == StepKind::Call && step.depth == depth;
        let Some(Step { state: before, .. }) = before.filter(|_| slot.known && !is_new) else {
            return slot.known && is_new;
        };
        match self.slots_of(before.stack).find(|old| old.holds(slot.address)) {
            Some(old) => old.address != slot.address || old.value != slot.value,
            // What was folded away is not known to have changed.
            None => before.rsp.is_some_and(|rsp| slot.address < rsp),
        }
    }

    /// The slots of all of a stack's frames.
    pub fn slots_of(&self, newest: Option<Id>) -> impl Iterator<Item = &Slot> {
        self.stack(newest).flat_map(|(_, frame)| &frame.slots).map(|&id| &self.slots[id as usize])
    }
}

impl Slot {
    /// Whether `address` is one of its bytes.
    pub fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.size
    }
}
