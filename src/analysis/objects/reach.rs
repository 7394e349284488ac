//! Follows pointers from variables, nearest first.

use super::{Aim, Contents, Locator, Object, Region};
use crate::{
    binary::{Kind, Language, Type},
    run::HeapBlock,
    value::{self, Accessor, Link, Path, Scope, Storage},
};
use rustc_hash::FxHashMap;
use std::{ops::ControlFlow, rc::Rc};

/// What each further node of one container takes of a budget. A long run of them seldom leads to what is looked for.
const NODE_COST: usize = 512;

/// A variable that a search starts from.
#[derive(Clone, Debug)]
pub enum Root {
    InMemory(Object),
    /// A pointer in a register.
    Pointer {
        name: String,
        ty: Rc<Type>,
        address: u64,
    },
}

impl Root {
    /// The variable's name.
    pub fn name(&self) -> &str {
        let (Self::InMemory(Object { name, .. }) | Self::Pointer { name, .. }) = self;
        name
    }
}

/// One pointer on the way.
#[derive(Clone, Debug)]
pub struct Hop {
    /// The index in [`Reach::nodes`] of what holds it, and the way to it in that.
    pub from: usize,
    pub path: Path,
    pub aim: Aim,
    /// The block that it was made for, even if that has been freed since.
    pub block: Option<HeapBlock>,
    /// It is a library container's own, and the source never sees it.
    pub is_internal: bool,
    /// How many pointers lie between the root and it.
    pub depth: usize,
    is_reference: bool,
}

/// A root, or something that a pointer leads to.
pub struct Node {
    pub object: Object,
    /// The best pointer to it. A root has none.
    pub hop: Option<Hop>,
}

/// All that a search has come to, in the order in which it did.
#[derive(Default)]
pub struct Reach {
    pub nodes: Vec<Node>,
    /// By a block's serial number, or else by address.
    indices: FxHashMap<Result<u32, u64>, usize>,
    /// The nodes that are still to be looked into.
    pending: std::collections::VecDeque<usize>,
}

/// Sees each pointer, and says whether to follow it.
type Visitor<'a> = dyn FnMut(&Reach, &Hop) -> ControlFlow<(), bool> + 'a;

impl Reach {
    /// Looks at no more than `budget` pointers.
    pub fn search(
        locator: &Locator<'_>,
        roots: impl Iterator<Item = Root>,
        scope: Scope<'_>,
        mut budget: usize,
        visit: &mut Visitor<'_>,
    ) -> Self {
        let (mut reach, mut last_container) = (Self::default(), None);
        let mut take = |reach: &mut Self, mut hop: Hop| {
            hop.depth = reach.nodes[hop.from].hop.as_ref().map_or(0, |earlier| earlier.depth + 1);
            let container = hop.is_internal.then(|| (hop.from, hop.path.clone()));
            let is_further_node = container.is_some() && container == last_container;
            last_container = container.or(last_container.take());
            let cost = if is_further_node { NODE_COST } else { 1 };
            budget = budget.checked_sub(cost).map_or(ControlFlow::Break(()), ControlFlow::Continue)?;
            if hop.aim.address != 0 && visit(reach, &hop)? {
                reach.add(locator, hop);
            }
            ControlFlow::Continue(())
        };
        let _ = (|| {
            for root in roots {
                let from = reach.nodes.len();
                match root {
                    Root::InMemory(object) => {
                        reach.indices.entry(Err(object.start)).or_insert(from);
                        reach.nodes.push(Node { object, hop: None });
                        reach.pending.push_back(from);
                    }
                    Root::Pointer { name, ty, address } => {
                        let object =
                            Object { region: Region::Stack(0), name, range: 0..0, ty: None, start: 0, variable: None };
                        reach.nodes.push(Node { object, hop: None });
                        let pointer = value::Pointer::plain(address, None, &ty);
                        take(&mut reach, Hop::new(locator, from, Link::Pointer(pointer, &Path::default())))?;
                    }
                }
            }
            while let Some(from) = reach.pending.pop_front() {
                let object = reach.nodes[from].object.clone();
                let Some(ty) = object.ty.as_ref().filter(|ty| ty.has_pointers() && !ty.is_private()) else { continue };
                let contents = Contents::of(locator, &object);
                value::links(ty, Storage::at(object.start), &contents, scope, &mut |link| {
                    take(&mut reach, Hop::new(locator, from, link))
                })?;
            }
            ControlFlow::Continue(())
        })();
        reach
    }

    /// Adds what `hop` leads to, unless that is known as well or better.
    fn add(&mut self, locator: &Locator<'_>, hop: Hop) {
        let object = match (&hop.block, &hop.aim.pointee) {
            (Some(block), pointee) => locator.view(block, hop.aim.address, pointee.clone()),
            (None, Some(ty)) if ty.has_pointers() || locator.off_stack().is_some() => {
                let range = hop.aim.address..hop.aim.address.saturating_add(ty.size);
                Object {
                    region: Region::Stack(0),
                    name: String::new(),
                    range,
                    ty: Some(ty.clone()),
                    start: hop.aim.address,
                    variable: None,
                }
            }
            (None, _) => return,
        };
        let is_live = hop.block.is_none_or(|block| block.freed.is_none());
        let index =
            *self.indices.entry(hop.block.map(|block| block.serial).ok_or(hop.aim.address)).or_insert(self.nodes.len());
        match self.nodes.get_mut(index) {
            None => self.nodes.push(Node { object, hop: Some(hop) }),
            // The way to it stays the first one, so that no way goes round in a circle.
            Some(Node { object: known, hop: Some(first) }) if !first.is_internal && object.rank() > known.rank() => {
                *known = object
            }
            Some(_) => return,
        }
        self.pending.extend(is_live.then_some(index));
    }

    /// The root that a node was reached from, and the way from that to the node's part at `path`, if the source has one.
    pub fn way_to<'a>(&'a self, mut node: usize, mut path: &'a Path) -> Option<(&'a Object, Path)> {
        let mut way = Path::default();
        while let Node { object, hop: Some(hop) } = &self.nodes[node] {
            way = hop.through(object, path)?.join(&way.0);
            (node, path) = (hop.from, &hop.path);
        }
        Some((&self.nodes[node].object, path.join(&way.0)))
    }
}

impl Hop {
    fn new(locator: &Locator<'_>, from: usize, link: Link<'_>) -> Self {
        let (address, pointer, path) = match link {
            Link::Pointer(pointer, path) => (pointer.address, Some(pointer), path),
            Link::Internal(address, path) => (address, None, path),
        };
        let home = pointer.and_then(|pointer| pointer.home);
        Self {
            from,
            path: path.clone(),
            aim: pointer.as_ref().map_or(Aim::at(address, None), Aim::from),
            block: (address != 0).then(|| locator.block_of(locator.origin(address, home)).copied()).flatten(),
            is_internal: pointer.is_none(),
            depth: 0,
            is_reference: pointer
                .is_some_and(|pointer| matches!(pointer.ty.kind, Kind::Pointer { reference: true, .. })),
        }
    }

    /// Whether it was made for `block`.
    pub fn leads_to(&self, block: &HeapBlock) -> bool {
        self.block.is_some_and(|own| own.serial == block.serial)
    }

    /// The steps from this pointer to the part of `object` that is at `path` there, such as `->next` or `[2].x`.
    pub fn through(&self, object: &Object, path: &Path) -> Option<Path> {
        // The length of a row of `int a[n][n]` is not in its type.
        let pointee = self.aim.pointee.as_ref().filter(|ty| !ty.is_variable_length())?;
        let meant = object
            .part_at(self.aim.address, Some(pointee))
            .filter(|part| part.start == self.aim.address && part.ty.size >= pointee.size)?;
        if let Some((Accessor::Element(first), array)) = meant.path.0.split_last()
            && let Some([Accessor::Element(index), rest @ ..]) = path.0.strip_prefix(array)
            && !self.is_reference
        {
            return Some(Path(vec![Accessor::Element(index.checked_sub(*first)?)]).join(rest));
        }
        let rest = path.0.strip_prefix(&meant.path.0[..])?;
        // Rust looks through a reference by itself only for a member or an element.
        let has_star = !self.is_reference || pointee.language == Language::Rust && rest.is_empty();
        Some(Path(Vec::from_iter(has_star.then_some(Accessor::Dereference))).join(rest))
    }
}
