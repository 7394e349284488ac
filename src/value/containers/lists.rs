//! Linked lists. C++'s hash tables keep all their elements in one.

use super::{Header, Node, Opened, check_room, load, require};
use crate::{
    binary::Layout,
    value::{AddressSpace, Storage, Why},
};
use rustc_hash::FxHashSet;

pub(super) fn open<'a>(header: &Header<'a, '_>, layout: &Layout) -> Result<Opened<'a>, Why> {
    match *layout {
        Layout::List { first, length, next, previous, header: before_element, buckets } => {
            let table = buckets.map(|buckets| header.word(buckets)).transpose()?;
            // A table of one bucket lies in the container itself.
            let table = table
                .filter(|&table| table != 0 && header.space.block_at(table, None).is_some_and(|it| it.start == table));
            let links = Links { next, previous, is_circular: previous.is_some() };
            Ok(Opened { table, ..walk(header, first, length, links, header.node(before_element))? })
        }
        Layout::RustList { first, length, ref node } => {
            let ty = node.get().ok_or(Why::UnknownType)?;
            let offset = |name| ty.find_member(name).map(|(offset, _)| offset).ok_or(Why::UnknownType);
            let links = Links { next: offset("next")?, previous: Some(offset("prev")?), is_circular: false };
            walk(header, first, Some(length), links, Node { key: None, element: offset("element")?, size: ty.size })
        }
        _ => Err(Why::UnknownType),
    }
}

/// The words of a node that lead to its neighbours.
#[derive(Clone, Copy)]
struct Links {
    next: u64,
    previous: Option<u64>,
    /// The last node leads back to the container, and not to nothing.
    is_circular: bool,
}

fn walk<'a>(
    header: &Header<'a, '_>,
    first: u64,
    length: Option<u64>,
    links: Links,
    node: Node,
) -> Result<Opened<'a>, Why> {
    let (space, length) = (header.space, length.map(|length| header.word(length)).transpose()?);
    let (mut address, mut home) = (header.word(first)?, header.storage.skip(first).address);
    let end = if links.is_circular { home.map(|home| home.wrapping_sub(links.next)) } else { Some(0) };
    let (mut previous, mut seen) = (end, FxHashSet::default());
    let mut step = move || {
        if end.map_or(Some(seen.len() as u64) == length, |end| address == end) {
            return Ok(None);
        }
        require(seen.insert(address))?;
        check_room(space, address, home, node.size)?;
        if let Some((offset, expected)) = links.previous.zip(previous) {
            require(load(space, address, offset)? == expected)?;
        }
        let run = node.run(address);
        (previous, home) = (Some(address), Some(address + links.next));
        address = load(space, address, links.next)?;
        Ok(Some(run))
    };
    Ok(Opened { length, table: None, runs: Box::new(std::iter::from_fn(move || step().transpose())) })
}

/// How many links lead from `node` to `other`, unless they are very many.
pub(super) fn distance(space: &dyn AddressSpace, node: u64, next: u64, other: u64) -> Option<u64> {
    const MAX_LINKS: u64 = 256;
    (0..MAX_LINKS).zip(chain(space, node, next)).find(|(_, node)| *node == other).map(|(links, _)| links)
}

/// `node`, and those that the links at `next` lead to.
fn chain(space: &dyn AddressSpace, node: u64, next: u64) -> impl Iterator<Item = u64> {
    std::iter::successors(Some(node), move |&node| load(space, node, next).ok())
}

/// Whether the node at `address` is in a hash table. A bucket leads to the node before its first. The hash is kept
/// before or after the element, or else it is an integer key itself, and a wrong guess finds nothing.
pub(super) fn is_in_bucket(header: &Header<'_, '_>, buckets: u64, node: Node, address: u64) -> bool {
    const MAX_COLLISIONS: usize = 16;
    let (space, key) = (header.space, header.key.unwrap_or(header.element));
    let integer = Storage::at(address).skip(node.key.unwrap_or(node.element)).bits(space, 0, 8 * key.size.min(8));
    let stored = [8, node.size.saturating_add(7) & !7].map(|offset| load(space, address, offset).ok());
    let leads_there = |hash: u64| {
        let bucket = hash.checked_rem(header.word(buckets + 8).ok()?)?;
        let before_first = load(space, header.word(buckets).ok()?, bucket.wrapping_mul(8)).ok()?;
        chain(space, before_first, 0).take(MAX_COLLISIONS).find(|&node| node == address)
    };
    stored.into_iter().chain([integer.map(|key| key as u64)]).flatten().any(|hash| leads_there(hash).is_some())
}
