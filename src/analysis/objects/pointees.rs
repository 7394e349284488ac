//! The heap of a core file or a stopped process. No allocation was seen, so an object is what a pointer's type says.

use super::{Locator, Object, Reach, Region, Root};
use crate::{
    binary::{Kind, RuntimeAddr},
    run::OffStack,
    value::Scope,
};
use std::ops::ControlFlow;

/// So many pointers are followed, nearest first, and so many more times that for a listing that is unfolded.
const MAX_POINTERS: usize = 10_000;
const UNFOLDED_FACTOR: usize = 100;

impl Locator<'_> {
    /// What the pointers lead to from `roots` on, as far as that is in no stack and no file.
    pub(super) fn pointees(
        &self,
        rest: &OffStack,
        roots: impl Iterator<Item = Root>,
        is_unfolded: bool,
    ) -> Vec<Object> {
        let budget = MAX_POINTERS * if is_unfolded { UNFOLDED_FACTOR } else { 1 };
        let reach = Reach::search(self, roots, Scope::All, budget, &mut |_, hop| {
            // A string is shown with its pointer.
            let is_object =
                hop.aim.pointee.as_ref().is_some_and(|ty| ty.size > 0 && !matches!(ty.kind, Kind::Char { .. }));
            ControlFlow::Continue(is_object && rest.memory.read(hop.aim.address, &mut [0]) == 1)
        });
        let is_in_heap = |object: &Object| {
            let is_in_file = self.modules.at(RuntimeAddr(object.start)).is_some();
            let is_on_stack = rest.stacks.iter().any(|stack| stack.contains(&object.start));
            !is_in_file && !is_on_stack && self.static_at(object.start).is_none()
        };
        let found = reach.nodes.into_iter().filter(|node| node.hop.is_some()).map(|node| node.object);
        let named = |(number, object): (u32, Object)| {
            let name = format!("{}#{number}", object.ty.as_ref().map_or("", |ty| ty.short_name()));
            Object { region: Region::Pointee, name, ..object }
        };
        (1..).zip(found.filter(is_in_heap)).map(named).collect()
    }
}
