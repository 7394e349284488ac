//! Finds the element of a container that some bytes are in.

use super::{Link, Scope, Walker};
use crate::{
    binary::Type,
    value::{
        AddressSpace, Part, Storage,
        containers::{Content, Run},
        parts_holding,
    },
};
use std::ops::{ControlFlow, Range};

/// What some bytes of a container's heap block are.
pub enum Held {
    /// In this smallest part of an element. Its start is an address.
    In(Part),
    /// In no one element that the source can name, as a node's links are.
    Between,
}

/// What `addresses` are, if a container in this value has their block. A node in the middle of a long list is not found.
pub fn element_at(
    ty: &Type,
    storage: Storage<'_>,
    space: &dyn AddressSpace,
    scope: Scope<'_>,
    addresses: Range<u64>,
) -> Option<Held> {
    let search = Search { block: space.block_at(addresses.start, None), addresses, found: None };
    let visit = &mut |_: Link<'_>| ControlFlow::Continue(());
    let mut walker = Walker { search: Some(search), ..Walker::new(space, scope, visit) };
    let _ = walker.value(ty, storage);
    walker.search?.found
}

pub(super) struct Search {
    addresses: Range<u64>,
    /// The heap block that they are in.
    block: Option<Range<u64>>,
    found: Option<Held>,
}

impl Walker<'_> {
    /// Ends the search if its block is the container's table, or a node that `node_at` knows.
    pub(super) fn search_from_block<'r>(
        &mut self,
        content: &Content<'_>,
        node_at: &dyn Fn(u64) -> Option<(Run<'r>, u64)>,
    ) -> ControlFlow<()> {
        if let Some(block) = self.search.as_ref().and_then(|search| search.block.as_ref()).map(|it| it.start) {
            let node = node_at(block);
            if let Some((run, index)) = node {
                self.search_in(content, run, index)?;
            }
            if node.is_some() || content.table == Some(block) {
                self.note_block(block);
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }

    /// Ends the search if it is for an element of `run`, whose first has this `index`.
    pub(super) fn search_in(&mut self, content: &Content<'_>, run: Run<'_>, index: u64) -> ControlFlow<()> {
        let found = self.search.as_ref().zip(run.first.address).and_then(|(Search { addresses, .. }, first)| {
            let size = content.element.size;
            let offset = addresses.start.checked_sub(first)?.checked_div(size).filter(|&it| it < run.count)?;
            let start = first + offset * size;
            let inside = Some(addresses.start - start..addresses.end - start).filter(|inside| inside.end <= size)?;
            let (accessor, part) =
                (self.accessor(content, run, index + offset)?, parts_holding(&content.element, inside).last()?);
            Some(Part { path: self.path.join(&[accessor]).join(&part.path.0), ty: part.ty, start: start + part.start })
        });
        match self.search.as_mut().filter(|_| found.is_some()) {
            Some(search) => {
                search.found = found.map(Held::In);
                ControlFlow::Break(())
            }
            None => ControlFlow::Continue(()),
        }
    }

    /// Tells a search that the container has the block at `start`.
    pub(super) fn note_block(&mut self, start: u64) {
        if let Some(search) = self.search.as_mut().filter(|it| it.block.as_ref().is_some_and(|it| it.start == start)) {
            search.found = Some(Held::Between);
        }
    }
}
