//! What a value leads to.

use super::{Accessor, AddressSpace, Path, Storage};
use crate::binary::{Count, Kind, Type};
use std::ops::ControlFlow;

/// A pointer or a reference, somewhere in a value.
#[derive(Clone, Copy, Debug)]
pub struct Pointer<'a> {
    /// What it holds.
    pub address: u64,
    /// The address of the word that holds it, unless that is a register or is not known.
    pub home: Option<u64>,
    /// The pointer's own type, which knows its [`Type::pointee`].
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
    Walker { space, visit, path: Path::default() }.value(ty, storage)
}

struct Walker<'a> {
    space: &'a dyn AddressSpace,
    visit: &'a mut dyn FnMut(Link<'_>) -> ControlFlow<()>,
    path: Path,
}

impl Walker<'_> {
    fn value(&mut self, ty: &Type, storage: Storage<'_>) -> ControlFlow<()> {
        match &ty.kind {
            Kind::Pointer { .. } => {
                if let Some(address) = storage.word(self.space, 0) {
                    (self.visit)(Link::Pointer(Pointer { address, home: storage.address, ty }, &self.path))?;
                }
            }
            Kind::Array { element, count: Count::Fixed(count), .. } if element.has_pointers() => {
                let elements = (0..*count).map(|index| (index, storage.skip(index.saturating_mul(element.size))));
                for (index, storage) in elements.take_while(|(_, storage)| !storage.is_exhausted()) {
                    self.part(Some(Accessor::Element(index)), element, storage)?;
                }
            }
            Kind::Record { members, .. } => {
                for member in members {
                    self.part(member.accessor(), &member.ty, storage.skip(member.bit_offset / 8))?;
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn part(&mut self, step: Option<Accessor>, ty: &Type, storage: Storage<'_>) -> ControlFlow<()> {
        let length = self.path.0.len();
        self.path.0.extend(step);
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
