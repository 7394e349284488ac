//! The pointers into the heap that are near at hand. They tell a block's type, and one moment may ask for many blocks'.

use super::{Aim, Locator, Reach, Root};
use crate::value::Scope;
use std::{cell::OnceCell, ops::ControlFlow};

/// They are so many of each of so many variables, which are those of so many of the newest frames, and then the statics.
const MAX_POINTERS: usize = 24;
const MAX_ROOTS: usize = 16;
const MAX_FRAMES: usize = 4;

/// A pointer to a heap block.
#[derive(Clone)]
pub(super) struct BlockPointer {
    /// The block's serial number.
    pub serial: u32,
    pub aim: Aim,
}

/// A variable, with the pointers that it leads to once those have been looked for.
type Searched = (Root, OnceCell<Vec<BlockPointer>>);

/// The nearby pointers of one moment, as far as they have been looked for.
#[derive(Clone, Default)]
pub struct NearbyPointers {
    /// By frame, newest first, and then the statics.
    roots: [OnceCell<Vec<Searched>>; MAX_FRAMES + 1],
}

impl NearbyPointers {
    /// Nearest first.
    pub(super) fn iter<'a>(&'a self, locator: &'a Locator<'_>) -> impl Iterator<Item = &'a BlockPointer> {
        let roots = self.roots.iter().enumerate().flat_map(|(age, roots)| {
            roots.get_or_init(|| roots_of(locator, age).into_iter().map(|root| (root, OnceCell::new())).collect())
        });
        // Each has a share of the search, so that a long list or a large container does not hide the next variable.
        roots.take(MAX_ROOTS).flat_map(|(root, pointers)| pointers.get_or_init(|| search(locator, root)))
    }
}

/// The variables of the frame that has `age` newer ones, or else the statics.
fn roots_of(locator: &Locator<'_>, age: usize) -> Vec<Root> {
    if age == MAX_FRAMES {
        return locator.statics(|it| it.ty.has_pointers()).into_iter().map(Root::InMemory).collect();
    }
    let holder = locator.thread.stack.depth().checked_sub(age + 1).and_then(|index| locator.holder(index));
    holder.map(|holder| locator.roots(&holder, |it, pc| it.ty.has_pointers() && it.in_scope(pc))).unwrap_or_default()
}

fn search(locator: &Locator<'_>, root: &Root) -> Vec<BlockPointer> {
    let (searcher, mut found) = (Locator { is_searching: true, ..*locator }, Vec::new());
    Reach::search(&searcher, [root.clone()].into_iter(), Scope::First, MAX_POINTERS, &mut |_, hop| {
        found.extend(hop.block.map(|block| BlockPointer { serial: block.serial, aim: hop.aim.clone() }));
        ControlFlow::Continue(true)
    });
    found
}
