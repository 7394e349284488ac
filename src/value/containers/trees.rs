//! Search trees, in the order of their keys.

use super::{Header, Opened, Run, check_room, load, require};
use crate::{
    binary::{Layout, TreeNode, Type},
    value::{Storage, Why},
};

/// No balanced tree that fits in memory is higher.
const MAX_HEIGHT: usize = 96;

pub(super) fn open<'a>(header: &Header<'a, '_>, layout: &Layout) -> Result<Opened<'a>, Why> {
    match *layout {
        Layout::Tree { anchor, length, node } => red_black(header, anchor, length, node),
        Layout::BTree { root, height, length, ref leaf } => {
            b_tree(header, root, height, length, &*leaf.get().ok_or(Why::UnknownType)?)
        }
        _ => Err(Why::UnknownType),
    }
}

/// Each child must name its parent, so no node can come twice.
fn red_black<'a>(header: &Header<'a, '_>, anchor: u64, length: u64, links: TreeNode) -> Result<Opened<'a>, Why> {
    let (space, node) = (header.space, header.node(links.header));
    // The subtree that comes next, with its parent, and the nodes whose left subtrees are being read.
    let (mut subtree, mut parent) = (header.word(anchor + links.root)?, header.storage.skip(anchor).address);
    let (mut home, mut ancestors) = (parent.map(|anchor| anchor.wrapping_add(links.root)), Vec::new());
    let mut step = move || {
        while subtree != 0 {
            check_room(space, subtree, home, node.size)?;
            let stated = load(space, subtree, links.parent)?;
            require(parent.is_none_or(|parent| parent == stated) && ancestors.len() < MAX_HEIGHT)?;
            ancestors.push(subtree);
            (parent, home) = (Some(subtree), Some(subtree + links.left));
            subtree = load(space, subtree, links.left)?;
        }
        let Some(next) = ancestors.pop() else { return Ok(None) };
        (subtree, parent, home) = (load(space, next, links.right)?, Some(next), Some(next + links.right));
        require(subtree == 0 || subtree != load(space, next, links.left)?)?;
        Ok(Some(node.run(next)))
    };
    Ok(Opened::new(header.word(length)?, std::iter::from_fn(move || step().transpose())))
}

/// Whether the root can be reached by climbing from `node`.
pub(super) fn has_node(header: &Header<'_, '_>, anchor: u64, links: TreeNode, node: u64) -> bool {
    let space = header.space;
    let is_child = |child, parent| [links.left, links.right].iter().any(|&side| load(space, parent, side) == Ok(child));
    let parent = |&child: &u64| load(space, child, links.parent).ok().filter(|&parent| is_child(child, parent));
    let root = header.word(anchor + links.root);
    std::iter::successors(Some(node), parent).take(MAX_HEIGHT).any(|ancestor| Ok(ancestor) == root)
}

fn b_tree<'a>(header: &Header<'a, '_>, root: u64, height: u64, length: u64, leaf: &Type) -> Result<Opened<'a>, Why> {
    /// How many keys a node can have.
    const CAPACITY: u64 = 11;
    let offset = |name| leaf.find_member(name).map(|(offset, _)| offset).ok_or(Why::UnknownType);
    let (keys, values, count, parent) = (offset("keys")?, offset("vals")?, offset("len")?, offset("parent")?);
    // An inner node is a leaf with its children after it.
    let (space, children) = (header.space, leaf.size);
    let (key_size, value_size) = (header.key.map_or(0, |key| key.size), header.element.size);
    // The subtree that comes next, and for each node above it the index of its next key.
    let (mut subtree, mut ancestors) = (None, Vec::<(u64, u64)>::new());
    let mut levels = 0;
    if header.word(root)? != 0 {
        (subtree, levels) = (Some(header.follow(root, children)?), header.word(height)?.saturating_add(1));
    }
    require(levels <= MAX_HEIGHT as u64)?;
    let mut step = move || {
        loop {
            if let Some(node) = subtree.take() {
                check_room(space, node, None, children)?;
                require(load(space, node, parent)? == ancestors.last().map_or(0, |(above, _)| *above))?;
                ancestors.push((node, 0));
                subtree = ((ancestors.len() as u64) < levels).then(|| load(space, node, children)).transpose()?;
                continue;
            }
            let Some((node, index)) = ancestors.pop() else { return Ok(None) };
            let used = Storage::at(node).skip(count).bits(space, 0, 16).ok_or(Why::NotRecorded)? as u64;
            require(used <= CAPACITY)?;
            if index < used {
                ancestors.push((node, index + 1));
                let is_inner = (ancestors.len() as u64) < levels;
                subtree = is_inner.then(|| load(space, node, children + 8 * (index + 1))).transpose()?;
                let at = |array: u64, size: u64| Storage::at(node).skip(array).skip(index.saturating_mul(size));
                let key = Some(at(keys, key_size));
                return Ok(Some(Run { block: Some(node), first: at(values, value_size), count: 1, key }));
            }
        }
    };
    Ok(Opened::new(header.word(length)?, std::iter::from_fn(move || step().transpose())))
}
