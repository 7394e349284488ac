//! The source line that made a store, and the expression by which it reached the place.
//!
//! The line is not parsed. The pointers whose names it has are followed, and a way is taken only if it leads there.

use super::SourceLine;
use crate::{
    analysis::objects::{Hop, Locator, Object, Reach, Root},
    binary::Type,
    run::{Event, HeapBlock, Writer},
    value::{self, Accessor, Held, Part, Path, Scope, Storage},
};
use std::ops::{ControlFlow, Range};

/// A way is looked for among so many pointers of each variable that the line names, and is at most so many long.
const MAX_POINTERS: usize = 2048;
const MAX_DEPTH: usize = 6;

/// A line, as one activation has run it.
pub(super) struct Statement<'a> {
    locator: Locator<'a>,
    source: Option<SourceLine>,
    scope: Scope<'a>,
    /// The activation's index, if it is still live.
    index: Option<usize>,
}

/// An element of a library container.
pub(super) struct Element {
    /// Such as `v[2]`.
    pub name: String,
    pub part: Part,
    /// The variable or the pointee that has the container, after its name.
    pub owner: (String, Object),
}

/// How a line comes to a heap block.
pub(super) enum Route {
    /// By a pointer, which sees it so.
    Pointer(Object),
    /// By a library container that has it.
    Container,
}

impl<'a> Statement<'a> {
    /// The one that a `writer` belongs to, which is the activation at the index `own` or one of the newest.
    pub fn of(event: &Event<'a>, writer: Writer, own: Option<usize>, scope: Scope<'a>) -> Self {
        /// A callee's stores are reported by the time that it returns, and a caller's by the callee's first line.
        const MAX_ACTIVATIONS: usize = 2;
        let Event { program, stack, modules, .. } = event;
        let pc = program.address_of(writer);
        let runs = |&index: &usize| pc.is_some_and(|pc| program[stack.frames().at(index).routine].contains(pc));
        let index = own.into_iter().chain((0..stack.depth()).rev().take(MAX_ACTIVATIONS)).find(runs);
        Self { locator: Locator::of(event), source: pc.and_then(|pc| SourceLine::own_at(modules, pc)), scope, index }
    }

    /// Whether its own instruction made a write, and not a library or code that is inlined from one.
    pub fn has_made(&self, event: &Event<'_>, writer: Writer) -> bool {
        let line = || event.modules.line_at(event.program.address_of(writer)?);
        matches!(writer, Writer::Instruction(_))
            && self.source.as_ref().is_none_or(|own| line().as_ref() == Some(&own.line))
    }

    /// The same, as if it named everything: an iterator leads into a container that its line does not name.
    pub fn without_text(&self) -> Self {
        let scope = if let Scope::Along(trail) = self.scope { Scope::OnlyAlong(trail) } else { self.scope };
        Self { source: None, scope, ..*self }
    }

    fn text(&self) -> Option<&str> {
        self.source.as_ref()?.text().ok()
    }

    /// How many words come before `name` in the line. Without its text, any name may be there.
    fn position_of(&self, name: &str) -> Option<usize> {
        let Some(line) = self.source.as_ref().filter(|line| line.text().is_ok()) else { return Some(0) };
        line.position_of(name).or((name == "this").then_some(usize::MAX))
    }

    /// Whether the line has `name` as a word of its own.
    pub fn names(&self, name: &str) -> bool {
        self.position_of(name).is_some()
    }

    /// Searches from each variable that the line names, from left to right, until a pointer is taken `on_the_way`, or
    /// all that the variable leads to is taken `in_the_end`.
    fn search<T>(
        &self,
        on_the_way: impl Fn(&Reach, &Hop) -> Option<T>,
        in_the_end: impl Fn(&Reach) -> Option<T>,
    ) -> Option<T> {
        let is_named = |name: &str, ty: &Type| ty.has_pointers() && self.names(name);
        let holder = self.locator.holder(self.index?)?;
        let mut roots = self.locator.roots(&holder, |it, _| is_named(&it.name, &it.ty));
        roots.extend(self.locator.statics(|it| is_named(&it.name, &it.ty)).into_iter().map(Root::InMemory));
        roots.sort_by_key(|root| self.position_of(root.name()));
        // Without the text, the shortest way from any of them is the best guess.
        let together = if self.text().is_some() { 1 } else { roots.len().max(1) };
        roots.chunks(together).find_map(|roots| {
            let mut found = None;
            let reach =
                Reach::search(&self.locator, roots.iter().cloned(), self.scope, MAX_POINTERS, &mut |reach, hop| {
                    let is_absent = |step: &Accessor| matches!(step, Accessor::Member(name) if !self.names(name));
                    if hop.is_internal || hop.path.0.iter().any(is_absent) {
                        return ControlFlow::Continue(false);
                    }
                    found = on_the_way(reach, hop);
                    if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(hop.depth < MAX_DEPTH) }
                });
            found.or_else(|| in_the_end(&reach))
        })
    }

    /// `block` as the line's own pointer to it sees it, if it has one.
    pub fn view_of(&self, block: &HeapBlock) -> Option<Object> {
        self.search(|_, hop| self.view_by(hop, block), |_| None)
    }

    fn view_by(&self, hop: &Hop, block: &HeapBlock) -> Option<Object> {
        hop.leads_to(block).then(|| self.locator.block(block, &hop.aim))
    }

    /// How the first variable that does so leads to `block`, in which the byte at `address` has been written.
    pub fn route_to(&self, block: &HeapBlock, address: u64) -> Option<Route> {
        self.search(
            |_, hop| self.view_by(hop, block).map(Route::Pointer),
            |reach| self.element_in(reach, &(address..address + 1)).map(|_| Route::Container),
        )
    }

    /// Such as `n->next` or `a[2..5]`, if the line names a pointer that leads to the part of `object` at `path`.
    pub fn way_to(&self, object: &Object, path: &Path, slice: Option<u64>) -> Option<String> {
        let way = |reach: &Reach, hop: &Hop| {
            let leads_there =
                object.block().map_or(object.range.contains(&hop.aim.address), |block| hop.leads_to(block));
            let mut accessors = leads_there.then(|| hop.through(object, path))??;
            let has_index = slice.is_some() || self.text().is_none_or(|text| text.contains('['));
            if let Some(first @ Accessor::Element(0)) = accessors.0.first_mut().filter(|_| !has_index) {
                *first = Accessor::Dereference;
            }
            let (root, way) = reach.way_to(hop.from, &hop.path)?;
            Some(spelled(&root.name, &way.join(&accessors.0), slice))
        };
        self.search(way, |_| None)
    }

    /// The element that holds `addresses`, of a container that the line names.
    pub fn element_at(&self, addresses: &Range<u64>) -> Option<Element> {
        self.search(|_, _| None, |reach| self.element_in(reach, addresses))?
    }

    /// Gives something if a container has their block, and an element if they are in one.
    fn element_in(&self, reach: &Reach, addresses: &Range<u64>) -> Option<Option<Element>> {
        reach.nodes.iter().enumerate().find_map(|(index, node)| {
            let ty = node.object.ty.as_ref().filter(|ty| ty.has_containers())?;
            let held =
                value::element_at(ty, Storage::at(node.object.start), &self.locator, self.scope, addresses.clone());
            let Held::In(part) = held? else { return Some(None) };
            let name = |path: &Path| reach.way_to(index, path).map(|(root, way)| way.after(&root.name));
            Some(Some(Element { name: name(&part.path)?, part, owner: (name(&Path::default())?, node.object.clone()) }))
        })
    }
}

/// The expression for `path` from `root`. For a `slice` of so many elements, the path leads to the first.
pub(super) fn spelled(root: &str, path: &Path, slice: Option<u64>) -> String {
    match (path.0.split_last(), slice) {
        (Some((Accessor::Element(first), array)), Some(count)) => {
            format!("{}[{first}..{}]", Path(array.into()).after(root), first + count - 1)
        }
        _ => path.after(root),
    }
}
