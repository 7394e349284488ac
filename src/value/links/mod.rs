//! What a value leads to.

mod search;
mod trail;

pub use search::{Held, element_at};
pub use trail::{Scope, Trail};

use super::{
    Accessor, AddressSpace, Path, Storage, Why,
    containers::{self, Content, Run},
    parts, read,
};
use crate::binary::{Container, Count, Form, Kind, Layout, Meaning, Member, Type};
use rustc_hash::FxHashSet;
use search::Search;
use std::{ops::ControlFlow, rc::Rc};

/// Containers lie inside each other no deeper than this, as far as their links are followed.
const MAX_DEPTH: usize = 16;
/// Short of [`Scope::All`], a walk ends after so many elements and nodes, so that it never costs a whole container.
const MAX_SEARCHED: usize = 2048;
/// So many elements are looked into one by one. Of more, a [`Trail`] picks at most so many.
const FEW: u64 = 32;

/// A pointer or a reference, somewhere in a value.
#[derive(Clone, Copy, Debug)]
pub struct Pointer<'a> {
    /// What it holds.
    pub address: u64,
    /// The address of the word that holds it, unless that is a register or is not known.
    pub home: Option<u64>,
    /// The pointer's own type, which knows what it points to.
    pub ty: &'a Type,
    /// Its target's owners are counted, perhaps in the same heap block.
    pub is_shared: bool,
}

impl<'a> Pointer<'a> {
    /// One that is not shared.
    pub fn plain(address: u64, home: Option<u64>, ty: &'a Type) -> Self {
        Self { address, home, ty, is_shared: false }
    }
}

/// One thing that a value leads to.
#[derive(Clone, Copy, Debug)]
pub enum Link<'a> {
    /// A pointer that the source sees, with the way to it.
    Pointer(Pointer<'a>, &'a Path),
    /// The start of a heap block in which a library container keeps its content, with the way to the container.
    Internal(u64, &'a Path),
}

/// Visits the links of a value in order, until `visit` breaks. It follows no [`Link::Pointer`].
pub fn links(
    ty: &Type,
    storage: Storage<'_>,
    space: &dyn AddressSpace,
    scope: Scope<'_>,
    visit: &mut dyn FnMut(Link<'_>) -> ControlFlow<()>,
) -> ControlFlow<()> {
    Walker::new(space, scope, visit).value(ty, storage)
}

struct Walker<'a> {
    space: &'a dyn AddressSpace,
    scope: Scope<'a>,
    visit: &'a mut dyn FnMut(Link<'_>) -> ControlFlow<()>,
    path: Path,
    /// How many more elements and nodes it may look at.
    left: usize,
    /// How many containers it is in.
    depth: usize,
    search: Option<Search>,
}

impl<'a> Walker<'a> {
    fn new(
        space: &'a dyn AddressSpace,
        scope: Scope<'a>,
        visit: &'a mut dyn FnMut(Link<'_>) -> ControlFlow<()>,
    ) -> Self {
        let left = if matches!(scope, Scope::All) { usize::MAX } else { MAX_SEARCHED };
        Self { space, scope, visit, path: Path::default(), left, depth: 0, search: None }
    }

    /// Whether a `ty` can hold what the walk is for.
    fn wants(&self, ty: &Type) -> bool {
        match (self.scope, &self.search) {
            (Scope::All, _) => ty.has_pointers(),
            (_, Some(_)) => ty.has_containers(),
            (_, None) => ty.has_visible_pointers(),
        }
    }

    fn value(&mut self, ty: &Type, storage: Storage<'_>) -> ControlFlow<()> {
        match &ty.kind {
            _ if !self.wants(ty) => {}
            Kind::Pointer { .. } => {
                if let Some(address) = storage.word(self.space, 0) {
                    self.pointer(Pointer::plain(address, storage.address, ty))?;
                }
            }
            Kind::Array { element, count: Count::Fixed(count), .. } => {
                self.elements(element, storage, *count, &|_, index| Some(Accessor::Element(index)))?
            }
            Kind::Record { members, .. } => {
                for (base, offset) in parts::virtual_bases(ty, storage, self.space) {
                    offset.map_or(ControlFlow::Continue(()), |at| self.members(base.ty.members(), storage.skip(at)))?;
                }
                self.members(members, storage)?;
            }
            Kind::Variants(all) => {
                let variant = parts::active_variant(all, storage, Why::NotRecorded, self.space);
                match variant.ok().and_then(|variant| variant.content.as_ref()).map(|ty| (ty, ty.members())) {
                    // The source has no `.0` for what is in a `Some`.
                    Some((_, [only])) if &*only.name == "0" => {
                        self.value(&only.ty, storage.skip(only.bit_offset / 8))?
                    }
                    Some((content, _)) => self.value(content, storage)?,
                    None => {}
                }
            }
            Kind::Library(library) => self.library(&library.form, storage)?,
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn members(&mut self, members: &[Member], storage: Storage<'_>) -> ControlFlow<()> {
        for member in members.iter().filter(|member| !member.is_hidden && member.ty.has_pointers()) {
            let own = storage.skip(member.bit_offset / 8);
            match &member.ty.kind {
                Kind::Record { members, .. } if member.is_base => self.members(members, own)?,
                _ => self.part(member.accessor(), &member.ty, own)?,
            }
        }
        ControlFlow::Continue(())
    }

    fn library(&mut self, form: &Form, storage: Storage<'_>) -> ControlFlow<()> {
        match form {
            Form::Wrapper(offset, ty) => self.value(ty, storage.skip(*offset)),
            Form::Tuple(members) => (0..).zip(members).try_for_each(|(index, member)| {
                self.part(Some(Accessor::Element(index)), &member.ty, storage.skip(member.bit_offset / 8))
            }),
            Form::Owner(owner) => match parts::owned(owner, storage, Why::NotRecorded, self.space) {
                Ok((pointer, _)) => self.pointer(pointer),
                Err(_) => ControlFlow::Continue(()),
            },
            Form::Container(container) if self.depth < MAX_DEPTH => {
                self.depth += 1;
                self.container(container, storage)?;
                self.depth -= 1;
                ControlFlow::Continue(())
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn container(&mut self, container: &Container, storage: Storage<'_>) -> ControlFlow<()> {
        let Ok(mut content) = containers::open(container, storage, Why::NotRecorded, self.space) else {
            return ControlFlow::Continue(());
        };
        let is_nested = self.wants(&content.element) || content.key.as_ref().is_some_and(|key| self.wants(key));
        if let Some(address) = storage.address {
            let space = self.space;
            let node_at = |block| containers::node_at(container, address, block, space);
            self.search_from_block(&content, &node_at)?;
            // Climbing finds any node of a tree.
            if self.search.is_some() && matches!(container.layout, Layout::Tree { .. }) && !is_nested {
                return ControlFlow::Continue(());
            }
            if let Some(trail) = self.trail(content.length.unwrap_or(0)).filter(|_| is_nested) {
                let nodes: Vec<_> = trail.blocks().iter().filter_map(|&block| node_at(block)).collect();
                if !nodes.is_empty() {
                    return nodes.into_iter().try_for_each(|(run, index)| self.run(&content, run, index));
                }
            }
        }
        let (mut index, mut last_block) = (0, content.table);
        content.table.map_or(ControlFlow::Continue(()), |table| (self.visit)(Link::Internal(table, &self.path)))?;
        while let Some(Ok(run)) = content.runs.next() {
            self.spend()?;
            if let Some(block) = run.block.filter(|&block| last_block.replace(block) != Some(block)) {
                self.note_block(block);
                (self.visit)(Link::Internal(block, &self.path))?;
            }
            if !matches!(container.layout, Layout::Bits { .. }) {
                self.search_in(&content, run, index)?;
            }
            self.run(&content, run, index)?;
            index += run.count;
        }
        ControlFlow::Continue(())
    }

    /// Looks into the key and the elements of `run`, whose first has this `index`.
    fn run(&mut self, content: &Content<'_>, run: Run<'_>, index: u64) -> ControlFlow<()> {
        if let Some((ty, key)) = content.key.as_ref().zip(run.key) {
            self.value(ty, key)?;
        }
        let accessor = |walker: &Self, offset| walker.accessor(content, run, index + offset);
        self.elements(&content.element, run.first, run.count, &accessor)
    }

    /// Looks into so many elements that lie side by side, or into those of them that are on the trail.
    fn elements(
        &mut self,
        ty: &Type,
        first: Storage<'_>,
        count: u64,
        accessor: &dyn Fn(&Self, u64) -> Option<Accessor>,
    ) -> ControlFlow<()> {
        if !self.wants(ty) {
            return ControlFlow::Continue(());
        }
        let at = |index: u64| first.skip(index.saturating_mul(ty.size));
        let look_into = |walker: &mut Self, index| {
            walker.spend()?;
            walker.part(accessor(walker, index), ty, at(index))
        };
        if let Some((trail, start)) = self.trail(count).zip(first.address).filter(|_| ty.size > 0) {
            let range = start..start.saturating_add(count.saturating_mul(ty.size));
            let follow = |walker: &mut Self, signs: Box<dyn Iterator<Item = u64> + '_>| {
                let mut picked = FxHashSet::default();
                let indices = signs.map(|sign| (sign - start) / ty.size).filter(|&index| picked.insert(index));
                indices.take(FEW as usize).try_for_each(|index| look_into(walker, index))?;
                ControlFlow::Continue(!picked.is_empty())
            };
            // Such elements have the start of each of their blocks, so the signs miss none.
            let is_direct = self.search.is_some() && !ty.has_remote_elements();
            if follow(self, trail.signs(range.clone()))?
                || is_direct
                || matches!(self.scope, Scope::OnlyAlong(_))
                || self.search.is_none() && follow(self, trail.signs_behind(range))?
            {
                return ControlFlow::Continue(());
            }
        }
        (0..count).take_while(|&index| !at(index).is_exhausted()).try_for_each(|index| look_into(self, index))
    }

    /// The trail, if there is one and so many elements are worth its short cut.
    fn trail(&self, count: u64) -> Option<&'a dyn Trail> {
        if let Scope::Along(trail) | Scope::OnlyAlong(trail) = self.scope {
            (count > FEW).then_some(trail)
        } else {
            None
        }
    }

    /// How the source picks out the element of this `index`, which is in `run`.
    fn accessor(&self, content: &Content<'_>, run: Run<'_>, index: u64) -> Option<Accessor> {
        match content.key.as_ref().zip(run.key) {
            Some((ty, key)) => Some(Accessor::Key(Rc::new(read(ty, key, Why::NotRecorded, self.space)))),
            None => (content.meaning != Meaning::Set).then_some(Accessor::Element(index)),
        }
    }

    /// Ends a walk that has gone on too long.
    fn spend(&mut self) -> ControlFlow<()> {
        self.left = self.left.checked_sub(1).map_or(ControlFlow::Break(()), ControlFlow::Continue)?;
        ControlFlow::Continue(())
    }

    fn pointer(&mut self, pointer: Pointer<'_>) -> ControlFlow<()> {
        (self.visit)(Link::Pointer(pointer, &self.path))
    }

    fn part(&mut self, accessor: Option<Accessor>, ty: &Type, storage: Storage<'_>) -> ControlFlow<()> {
        let length = self.path.0.len();
        self.path.0.extend(accessor);
        self.value(ty, storage)?;
        self.path.0.truncate(length);
        ControlFlow::Continue(())
    }
}

#[cfg(test)]
mod tests {
    use super::{ControlFlow, Link, Scope, Storage, links};
    use crate::value::build::{Bytes, array_of, member, pointer_type, record_of, short};

    #[test]
    fn each_pointer_comes_with_its_home_and_its_path() {
        let children = array_of(pointer_type(false), 2);
        let node = record_of(24, vec![member("key", short(), 0, None), member("child", children, 64, None)]);
        let (memory, mut found) = (Bytes::words(0x100, &[7, 0x200, 0]), Vec::new());
        let _ = links(&node, Storage::at(0x100), &memory, Scope::All, &mut |link| {
            let Link::Pointer(pointer, path) = link else { panic!("no container is here") };
            found.push((path.to_string(), pointer.home, pointer.address));
            ControlFlow::Continue(())
        });
        assert_eq!(found, [(".child[0]".into(), Some(0x108), 0x200), (".child[1]".into(), Some(0x110), 0)]);
    }
}
