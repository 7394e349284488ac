//! What a value leads to.

use super::{
    Accessor, AddressSpace, Part, Path, Storage, Why,
    containers::{self, Content, Run},
    parts, parts_holding, read,
};
use crate::binary::{Container, Count, Form, Kind, Layout, Meaning, Member, Type};
use std::{
    ops::{ControlFlow, Range},
    rc::Rc,
};

/// Containers lie inside each other no deeper than this, as far as their links are followed.
const MAX_DEPTH: usize = 16;
/// [`element_at`] gives up after so many elements and nodes, so that a store never costs a whole container.
const MAX_SEARCHED: usize = 2048;

/// A pointer or a reference, somewhere in a value.
#[derive(Clone, Copy, Debug)]
pub struct Pointer<'a> {
    /// What it holds.
    pub address: u64,
    /// The address of the word that holds it, unless that is a register or is not known.
    pub home: Option<u64>,
    /// The pointer's own type, which knows what it points to.
    pub ty: &'a Type,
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
    visit: &mut dyn FnMut(Link<'_>) -> ControlFlow<()>,
) -> ControlFlow<()> {
    Walker { space, visit, path: Path::default(), depth: 0, search: None }.value(ty, storage)
}

/// The smallest part that holds all of `addresses`, if they are in an element of a container in this value. Its start
/// is an address. A node in the middle of a long list is not found.
pub fn element_at(ty: &Type, storage: Storage<'_>, space: &dyn AddressSpace, addresses: Range<u64>) -> Option<Part> {
    let search = Search { block: space.block_at(addresses.start, None), addresses, left: MAX_SEARCHED, found: None };
    let visit = &mut |_: Link<'_>| ControlFlow::Continue(());
    let mut walker = Walker { space, visit, path: Path::default(), depth: 0, search: Some(search) };
    let _ = walker.value(ty, storage);
    walker.search?.found
}

struct Walker<'a> {
    space: &'a dyn AddressSpace,
    visit: &'a mut dyn FnMut(Link<'_>) -> ControlFlow<()>,
    path: Path,
    /// How many containers it is in.
    depth: usize,
    search: Option<Search>,
}

struct Search {
    addresses: Range<u64>,
    /// The heap block that they are in.
    block: Option<Range<u64>>,
    left: usize,
    found: Option<Part>,
}

impl Walker<'_> {
    fn value(&mut self, ty: &Type, storage: Storage<'_>) -> ControlFlow<()> {
        match &ty.kind {
            _ if !ty.has_pointers() => {}
            Kind::Pointer { .. } => {
                if let Some(address) = storage.word(self.space, 0) {
                    self.pointer(Pointer { address, home: storage.address, ty })?;
                }
            }
            Kind::Array { element, count: Count::Fixed(count), .. } => {
                let elements = (0..*count).map(|index| (index, storage.skip(index.saturating_mul(element.size))));
                for (index, storage) in elements.take_while(|(_, storage)| !storage.is_exhausted()) {
                    self.spend()?;
                    self.part(Some(Accessor::Element(index)), element, storage)?;
                }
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
        let has_pointers = content.element.has_pointers() || content.key.as_ref().is_some_and(|it| it.has_pointers());
        if let Some((block, address)) =
            self.search.as_ref().and_then(|search| search.block.clone()).zip(storage.address)
        {
            if let Some((run, index)) = containers::node_at(container, address, block.start, self.space) {
                self.search_in(&content, run, index)?;
            }
            // Climbing finds any node of a tree.
            if matches!(container.layout, Layout::Tree { .. }) && !has_pointers {
                return ControlFlow::Continue(());
            }
        }
        let (mut index, mut last_block) = (0, content.table);
        content.table.map_or(ControlFlow::Continue(()), |table| (self.visit)(Link::Internal(table, &self.path)))?;
        while let Some(Ok(run)) = content.runs.next() {
            self.spend()?;
            if let Some(block) = run.block.filter(|&block| last_block.replace(block) != Some(block)) {
                (self.visit)(Link::Internal(block, &self.path))?;
            }
            if !matches!(container.layout, Layout::Bits { .. }) {
                self.search_in(&content, run, index)?;
            }
            if let Some((ty, key)) = content.key.as_ref().zip(run.key).filter(|_| has_pointers) {
                self.value(ty, key)?;
            }
            for offset in (0..run.count).take_while(|_| has_pointers && content.element.has_pointers()) {
                self.spend()?;
                let accessor = self.accessor(&content, run, index + offset);
                self.part(accessor, &content.element, run.first.skip(offset.saturating_mul(content.element.size)))?;
            }
            index += run.count;
        }
        ControlFlow::Continue(())
    }

    /// How the source picks out the element of this `index`, which is in `run`.
    fn accessor(&self, content: &Content<'_>, run: Run<'_>, index: u64) -> Option<Accessor> {
        match content.key.as_ref().zip(run.key) {
            Some((ty, key)) => Some(Accessor::Key(Rc::new(read(ty, key, Why::NotRecorded, self.space)))),
            None => (content.meaning != Meaning::Set).then_some(Accessor::Element(index)),
        }
    }

    /// Ends the search if it is for an element of `run`, whose first has this `index`.
    fn search_in(&mut self, content: &Content<'_>, run: Run<'_>, index: u64) -> ControlFlow<()> {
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
                search.found = found;
                ControlFlow::Break(())
            }
            None => ControlFlow::Continue(()),
        }
    }

    /// Ends a search that has gone on too long.
    fn spend(&mut self) -> ControlFlow<()> {
        match &mut self.search {
            Some(Search { left: 0, .. }) => return ControlFlow::Break(()),
            Some(search) => search.left -= 1,
            None => {}
        }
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
    use super::{ControlFlow, Link, Storage, links};
    use crate::value::build::{Bytes, array_of, member, pointer_type, record_of, short};

    #[test]
    fn each_pointer_comes_with_its_home_and_its_path() {
        let children = array_of(pointer_type(false), 2);
        let node = record_of(24, vec![member("key", short(), 0, None), member("child", children, 64, None)]);
        let (memory, mut found) = (Bytes::words(0x100, &[7, 0x200, 0]), Vec::new());
        let _ = links(&node, Storage::at(0x100), &memory, &mut |link| {
            let Link::Pointer(pointer, path) = link else { panic!("no container is here") };
            found.push((path.to_string(), pointer.home, pointer.address));
            ControlFlow::Continue(())
        });
        assert_eq!(found, [(".child[0]".into(), Some(0x108), 0x200), (".child[1]".into(), Some(0x110), 0)]);
    }
}
