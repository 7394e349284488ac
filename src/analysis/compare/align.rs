//! Finds the same activation in several builds, by its path and its arguments.
//!
//! An optimiser only takes calls away, so the build with the most calls is the reference. Another build's call
//! is looked for under its parent's row, through the rows that this build does not have.

use crate::analysis::tree::{Family, Node, Tree};

/// One activation, in all the builds that have it. Row 0 stands above the roots.
pub(super) struct Row<'a> {
    /// For each build.
    pub nodes: Vec<Option<&'a Node>>,
    pub parent: usize,
    pub children: Vec<usize>,
    /// For each build that has this row: some of its calls from here were not kept.
    pub folded: Vec<bool>,
    /// The calls from here that belong somewhere in what the reference folds, each with its build.
    strays: Vec<(usize, &'a Node)>,
    /// The first build that was found to have it.
    pub source: usize,
}

impl<'a> Row<'a> {
    pub fn node(&self) -> Option<&'a Node> {
        self.nodes[self.source]
    }

    /// Whether the reference lacks some of its calls.
    fn is_cut(&self) -> bool {
        self.folded[self.source]
    }

    /// Whether any build makes calls from here that have no row.
    pub fn hides_calls(&self) -> bool {
        self.folded.contains(&true) || !self.strays.is_empty()
    }

    /// Whether one of the calls that `build` makes from here, and that have no row, may be `other`.
    pub fn may_hide(&self, build: usize, other: &Self) -> bool {
        let may_be =
            |&(of, stray): &(usize, &Node)| of == build && other.node().is_some_and(|node| is_same(node, stray));
        self.folded[build] || self.strays.iter().any(may_be)
    }
}

fn is_same(a: &Node, b: &Node) -> bool {
    // Which registers a function reads depends on the build.
    let mut pairs = a.arguments.iter().zip(&b.arguments).filter(|_| a.typed && b.typed);
    a.function == b.function && pairs.all(|((_, a), (_, b))| a.may_equal(b))
}

/// Lines up `trees`, starting from the one at `fullest`.
pub(super) fn align<'a>(trees: &[&'a Tree], fullest: usize) -> Vec<Row<'a>> {
    let row = |parent, source| Row {
        nodes: vec![None; trees.len()],
        parent,
        children: Vec::new(),
        folded: vec![false; trees.len()],
        strays: Vec::new(),
        source,
    };
    let mut rows = vec![row(0, fullest)];
    for build in [fullest].into_iter().chain((0..trees.len()).filter(|&build| build != fullest)) {
        let tree = trees[build];
        let mut pending: Vec<(usize, Vec<&Family>)> =
            vec![(0, tree.forests.iter().map(|forest| &forest.roots).collect())];
        while let Some((parent, families)) = pending.pop() {
            rows[parent].folded[build] = families.iter().any(|family| family.folded_calls > 0);
            let calls: Vec<_> =
                families.iter().flat_map(|family| &family.children).map(|&at| &tree.nodes[at]).collect();
            let below = if calls.is_empty() { Vec::new() } else { descendants(&rows, parent) };
            // What the reference lacks may be among the calls that it folds.
            let is_complete =
                build == fullest || below.iter().map(|&(at, _)| at).chain([parent]).all(|at| !rows[at].is_cut());
            let [in_order, any_order] =
                [false, true].map(|children_first| place(&rows, parent, &below, &calls, children_first));
            let found = |places: &[Option<usize>]| places.iter().flatten().count();
            let places = if found(&any_order) > found(&in_order) { any_order } else { in_order };
            for (node, place) in calls.into_iter().zip(places) {
                if place.is_none() && !is_complete {
                    rows[parent].strays.push((build, node));
                    continue;
                }
                let place = place.unwrap_or_else(|| {
                    rows.push(row(parent, build));
                    let added = rows.len() - 1;
                    rows[parent].children.push(added);
                    added
                });
                rows[place].nodes[build] = Some(node);
                pending.push((place, vec![&node.family]));
            }
        }
    }
    rows
}

/// The rows under `top` in the order of their calls, each with the position that follows its own descendants.
fn descendants(rows: &[Row<'_>], top: usize) -> Vec<(usize, usize)> {
    let (mut order, mut open) = (Vec::<(usize, usize)>::new(), vec![(None, rows[top].children.iter())]);
    while let Some((position, children)) = open.last_mut() {
        if let Some(&child) = children.next() {
            open.push((Some(order.len()), rows[child].children.iter()));
            order.push((child, 0));
        } else {
            if let Some(position) = *position {
                order[position].1 = order.len();
            }
            open.pop();
        }
    }
    order
}

/// A row of `below` for each of `calls`, none of them under another. Compilers differ in the order in which they
/// evaluate operands, so with `children_first` the rows right under `parent` are taken in any order.
fn place(
    rows: &[Row<'_>],
    parent: usize,
    below: &[(usize, usize)],
    calls: &[&Node],
    children_first: bool,
) -> Vec<Option<usize>> {
    let (mut taken, mut places) = (vec![false; below.len()], vec![None; calls.len()]);
    for only_children in [true, false].into_iter().filter(|&only_children| children_first || !only_children) {
        let mut from = 0;
        for (call, place) in calls.iter().zip(&mut places).filter(|(_, place)| place.is_none()) {
            let fits = |&position: &usize| {
                let (row, end) = (&rows[below[position].0], below[position].1);
                !taken[position]
                    && (!only_children || row.parent == parent)
                    && row.node().is_some_and(|node| is_same(node, call))
                    && !taken[position..end].contains(&true)
            };
            // Past a fold, a like call on another path proves nothing.
            let fold = (from..below.len()).find(|&position| !taken[position] && rows[below[position].0].is_cut());
            let is_sure = |&position: &usize| {
                rows[below[position].0].parent == parent || fold.is_none_or(|fold| position <= fold)
            };
            if let Some(position) = (from..below.len()).chain(0..from).filter(is_sure).find(fits) {
                from = below[position].1;
                taken[position..from].fill(true);
                *place = Some(below[position].0);
            }
        }
    }
    places
}
