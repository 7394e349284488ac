//! Finds the elements of a library's container, one run at a time, so that reading costs what is shown.
//!
//! The bytes may be leftovers, half built or overwritten. So each invariant that is cheap to test is tested, and
//! every loop has a bound.

mod arrays;
mod hashed;
mod lists;
mod trees;

use super::{AddressSpace, Storage, Why};
use crate::binary::{Container, Layout, Meaning, Type};
use std::rc::Rc;

/// No container in a real address space has more elements.
const MAX_LENGTH: u64 = 1 << 40;

/// Elements that lie side by side.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    /// The start of the heap block that they are in, if that is the container's own.
    pub block: Option<u64>,
    pub first: Storage<'a>,
    pub count: u64,
    /// A map's runs have one element each, with this key.
    pub key: Option<Storage<'a>>,
}

type Runs<'a> = Box<dyn Iterator<Item = Result<Run<'a>, Why>> + 'a>;

/// What a container holds.
pub(super) struct Content<'a> {
    pub meaning: Meaning,
    pub element: Rc<Type>,
    pub key: Option<Rc<Type>>,
    /// How many elements it says that it has. A `forward_list` does not.
    pub length: Option<u64>,
    /// A heap block of its own that holds no elements.
    pub table: Option<u64>,
    /// In order. Nothing after an error counts.
    pub runs: Runs<'a>,
}

/// Opens the `container` in `storage`. If its own bytes are not known, that is for the reason `missing`.
pub(super) fn open<'a>(
    container: &Container,
    storage: Storage<'a>,
    missing: Why,
    space: &'a dyn AddressSpace,
) -> Result<Content<'a>, Why> {
    let (mut element, mut key) = (container.element.get().ok_or(Why::UnknownType)?, container.key.get());
    if let (Layout::Swiss { .. }, [first, second]) = (&container.layout, element.clone().members()) {
        (key, element) = (Some(first.ty.clone()), second.ty.clone());
    }
    let header = Header { storage, missing, space, element: &element, key: key.as_deref() };
    let Opened { length, table, runs } = match &container.layout {
        Layout::List { .. } | Layout::RustList { .. } => lists::open(&header, &container.layout),
        Layout::Tree { .. } | Layout::BTree { .. } => trees::open(&header, &container.layout),
        Layout::Swiss { .. } => hashed::open(&header, &container.layout),
        layout => arrays::open(&header, layout),
    }?;
    require(length.is_none_or(|length| length <= MAX_LENGTH))?;
    let content = Content { meaning: container.meaning, element, key, length, table, runs: counted(runs, length) };
    Ok(match content.key.clone() {
        // Rust makes a set of a map whose values take no room.
        Some(key) if content.element.size == 0 => {
            let keys =
                content.runs.map(|run| run.map(|run| Run { first: run.key.unwrap_or(run.first), key: None, ..run }));
            Content { meaning: Meaning::Set, element: key, key: None, runs: Box::new(keys), ..content }
        }
        _ => content,
    })
}

/// The element in the heap block at `block` with its index if it has one, if the block is a node of the C++
/// container at `address`. It starts from the node, where a search would cost the whole container.
pub(super) fn node_at<'a>(
    container: &Container,
    address: u64,
    block: u64,
    space: &'a dyn AddressSpace,
) -> Option<(Run<'a>, u64)> {
    let (element, key) = (container.element.get()?, container.key.get());
    let header = Header {
        storage: Storage::at(address),
        missing: Why::NotRecorded,
        space,
        element: &element,
        key: key.as_deref(),
    };
    match container.layout {
        Layout::Tree { anchor, node, .. } => {
            trees::has_node(&header, anchor, node, block).then(|| (header.node(node.header).run(block), 0))
        }
        Layout::List { buckets: Some(buckets), header: links, .. } => {
            let node = header.node(links);
            lists::is_in_bucket(&header, buckets, node, block).then(|| (node.run(block), 0))
        }
        Layout::List { first, length: Some(length), next, header: links, .. } => {
            let from_end = lists::distance(space, block, next, address.wrapping_add(first).wrapping_sub(next))?;
            Some((header.node(links).run(block), header.word(length).ok()?.checked_sub(from_end)?))
        }
        _ => None,
    }
}

/// What each layout tells of a container. The fields are those of [`Content`].
struct Opened<'a> {
    length: Option<u64>,
    table: Option<u64>,
    runs: Runs<'a>,
}

impl<'a> Opened<'a> {
    /// A container that states its `length`, and has no table.
    fn new(length: u64, runs: impl IntoIterator<Item = Result<Run<'a>, Why>, IntoIter: 'a>) -> Self {
        Self { length: Some(length), table: None, runs: Box::new(runs.into_iter()) }
    }
}

/// Fails where `runs` turn out to hold more or fewer elements than `length`.
fn counted(mut runs: Runs<'_>, length: Option<u64>) -> Runs<'_> {
    let Some(mut left) = length else { return runs };
    Box::new(std::iter::from_fn(move || match runs.next() {
        Some(Ok(run)) if run.count <= left => {
            left -= run.count;
            Some(Ok(run))
        }
        Some(Err(why)) => Some(Err(why)),
        None if left == 0 => None,
        _ => Some(Err(Why::Inconsistent)),
    }))
}

fn require(invariant: bool) -> Result<(), Why> {
    if invariant { Ok(()) } else { Err(Why::Inconsistent) }
}

/// The bytes of a container itself.
struct Header<'a, 't> {
    storage: Storage<'a>,
    missing: Why,
    space: &'a dyn AddressSpace,
    element: &'t Type,
    key: Option<&'t Type>,
}

impl<'a> Header<'a, '_> {
    fn word(&self, offset: u64) -> Result<u64, Why> {
        self.storage.word(self.space, offset).ok_or(self.missing)
    }

    /// The pointer at `offset`, which must lead to so many `bytes`.
    fn follow(&self, offset: u64, bytes: u64) -> Result<u64, Why> {
        let address = self.word(offset)?;
        check_room(self.space, address, self.storage.skip(offset).address, bytes)?;
        Ok(address)
    }

    /// Where a C++ node has its element, after so many bytes of links.
    fn node(&self, links: u64) -> Node {
        let aligned = |offset: u64, align: u64| offset.checked_next_multiple_of(align).unwrap_or(u64::MAX);
        let start = aligned(links, self.element.align.max(self.key.map_or(1, |key| key.align)));
        let after_key = start.saturating_add(self.key.map_or(0, |key| key.size));
        let element = aligned(after_key, self.element.align);
        Node { key: self.key.map(|_| start), element, size: element.saturating_add(self.element.size) }
    }
}

/// The offsets in a node that has one element.
#[derive(Clone, Copy)]
struct Node {
    key: Option<u64>,
    element: u64,
    size: u64,
}

impl Node {
    fn run(self, address: u64) -> Run<'static> {
        let at = |offset| Storage::at(address).skip(offset);
        Run { block: Some(address), first: at(self.element), count: 1, key: self.key.map(at) }
    }
}

/// The word at `offset` from `address`.
fn load(space: &dyn AddressSpace, address: u64, offset: u64) -> Result<u64, Why> {
    Storage::at(address).word(space, offset).ok_or(Why::NotRecorded)
}

/// Whether a pointer that is kept at `home` can lead to so many `bytes` at `address`.
pub(super) fn check_room(space: &dyn AddressSpace, address: u64, home: Option<u64>, bytes: u64) -> Result<(), Why> {
    const FIRST_PAGE: u64 = 4096;
    const USER_SPACE: u64 = 1 << 47;
    if bytes == 0 {
        return Ok(());
    }
    let end = address.saturating_add(bytes);
    require(address >= FIRST_PAGE && end <= USER_SPACE)?;
    match space.block_at(address, home) {
        Some(block) if block.is_empty() => Err(Why::Freed),
        block => require(block.is_none_or(|block| end <= block.end)),
    }
}
