//! Gives each heap block its one place, with hindsight: under the block that led to it for longest. So a list is a
//! chain and a tree is a tree, and nothing moves when a pointer changes. A structure that has gone leaves its room to
//! the next of its size.

use crate::report::timeline::{Block, CELL, Card, CardKind, Field, Timeline, Track};
use rustc_hash::{FxHashMap, FxHashSet};
use std::{cmp::Reverse, collections::BinaryHeap, ops::Range};
use unicode_width::UnicodeWidthStr;

/// In characters: the width that structures are packed into, and the most that a value takes.
const WIDTH: u32 = 48;
const MAX_VALUE: usize = 24;
/// The room between the links of a chain, between siblings, and between rows.
const LINK_GAP: u32 = 4;
const SIBLING_GAP: u32 = 1;
const ROW_GAP: u32 = 2;

/// A pointer from one block to another, by their indices.
#[derive(Clone, Copy)]
struct Edge {
    from: usize,
    to: usize,
    /// The index of the field that holds it.
    field: usize,
    steps: usize,
}

/// The width and the height of a block at its largest.
fn measure(timeline: &Timeline, card: &Card) -> (u32, u32) {
    let widest =
        |track: &Track| track.0.iter().map(|[_, text]| timeline.texts[*text as usize].width()).max().unwrap_or(0);
    let value = |field: &Field| widest(&card.parts[field.cell]).min(MAX_VALUE);
    let (mut width, mut height) = (widest(&card.label) + 1, 1);
    for [_, shape] in &card.shape.0 {
        let rows = &timeline.shapes[*shape as usize].rows;
        let row_width = |fields: &[Field]| match fields {
            [only] => only.name.width() + value(only) + 3,
            several => several.iter().map(|field| field.name.width().max(value(field)) + 1).sum::<usize>() + 1,
        };
        width = rows.iter().map(|row| row_width(&row.fields)).fold(width, usize::max);
        height = height.max(1 + rows.iter().map(|row| row.fields.len().min(2)).sum::<usize>());
    }
    (width as u32, height as u32)
}

/// Every pointer that a block has held to another, with how long it did.
fn edges(timeline: &Timeline) -> Vec<Edge> {
    let indices: FxHashMap<_, _> =
        timeline.blocks.iter().enumerate().map(|(index, block)| (block.card, index)).collect();
    let mut steps = FxHashMap::<_, usize>::default();
    for (from, block) in timeline.blocks.iter().enumerate() {
        let cells = timeline.cards[block.card as usize].parts.iter().skip(2).step_by(CELL);
        for (field, track) in cells.enumerate() {
            for (held, arrows) in track.spans(timeline.steps.len()) {
                let targets = timeline.arrows[arrows as usize]
                    .iter()
                    .filter(|arrow| !arrow.dangles)
                    .filter_map(|arrow| arrow.block);
                targets.for_each(|card| *steps.entry((from, indices[&card], field)).or_default() += held.len());
            }
        }
    }
    let mut edges: Vec<_> =
        steps.into_iter().map(|((from, to, field), steps)| Edge { from, to, field, steps }).collect();
    edges.sort_by_key(|edge| (Reverse(edge.steps), edge.from, edge.field, edge.to));
    edges
}

/// The edges that the layout follows: for each block at most one that leads to it, and no circle.
fn spanning(count: usize, edges: &[Edge]) -> Vec<Vec<Edge>> {
    // Of two that lead back and forth, as to a child and to its parent, the one from the older block counts.
    let pairs: FxHashSet<_> = edges.iter().map(|edge| (edge.from, edge.to)).collect();
    let is_back = |edge: &&Edge| edge.from > edge.to && pairs.contains(&(edge.to, edge.from));
    let (mut children, mut has_parent, mut roots) =
        (vec![Vec::new(); count], vec![false; count], Vec::from_iter(0..count));
    for edge in edges.iter().filter(|edge| !is_back(edge)) {
        let mut root = edge.from;
        while roots[root] != root {
            roots[root] = roots[roots[root]];
            root = roots[root];
        }
        if !has_parent[edge.to] && root != edge.to {
            (has_parent[edge.to], roots[edge.to]) = (true, root);
            children[edge.from].push(*edge);
        }
    }
    children.iter_mut().for_each(|edges| edges.sort_by_key(|edge| (edge.field, edge.to)));
    children
}

/// A rectangle, by its corner within the one that holds it.
#[derive(Clone, Copy, Default)]
struct Area {
    x: u32,
    y: u32,
    width: u32,
    height: u32,
}

struct Forest {
    blocks: Vec<Block>,
    children: Vec<Vec<Edge>>,
    /// For the link of a list: the next one.
    next: Vec<Option<usize>>,
    /// For the node of a tree: the mean index of the fields that its type has for children.
    middle_field: Vec<Option<f64>>,
    /// Each block with what hangs from it, but for the rest of its list.
    items: Vec<Area>,
    /// For the first link of a list, or a block that is no link: all of the list.
    groups: Vec<Area>,
}

impl Forest {
    fn new(timeline: &Timeline) -> Self {
        let cards = timeline.blocks.iter().map(|block| &timeline.cards[block.card as usize]);
        let sized = cards.clone().zip(&timeline.blocks).map(|(card, block)| {
            let (width, height) = measure(timeline, card);
            Block { width, height, ..*block }
        });
        let (count, blocks) = (timeline.blocks.len(), sized.collect());
        let mut children = spanning(count, &edges(timeline));
        let is_live = |[_, shape]: &&[u64; 2]| timeline.shapes[*shape as usize].kind == CardKind::Block;
        let types: Vec<_> = cards.map(|card| card.shape.0.iter().rfind(is_live).map(|[_, shape]| *shape)).collect();
        // A type is that of a list's links if only one of its fields ever leads to its like.
        let mut fields = FxHashMap::<_, (usize, usize)>::default();
        for edge in children.iter().flatten().filter(|edge| types[edge.from] == types[edge.to]) {
            let (low, high) = fields.entry(types[edge.from]).or_insert((edge.field, edge.field));
            (*low, *high) = (edge.field.min(*low), edge.field.max(*high));
        }
        let middle_field = types
            .iter()
            .map(|ty| fields.get(ty).filter(|(low, high)| low < high).map(|(low, high)| (low + high) as f64 / 2.0));
        let middle_field: Vec<_> = middle_field.collect();
        let mut next_of = |index: usize| {
            let alike = children[index].iter().enumerate().filter(|(_, edge)| types[edge.to] == types[index]);
            let (link, _) = alike.max_by_key(|(_, edge)| edge.steps).filter(|_| middle_field[index].is_none())?;
            Some(children[index].remove(link).to)
        };
        let next = (0..count).map(&mut next_of).collect();
        Self {
            blocks,
            children,
            next,
            middle_field,
            items: vec![Area::default(); count],
            groups: vec![Area::default(); count],
        }
    }

    fn chain(&self, first: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(first), |&link| self.next[link])
    }

    /// Puts a block midway over its children, whose groups have their sizes. An only child of a tree keeps to its side.
    fn arrange_item(&mut self, index: usize) {
        let (Block { width, height, .. }, children) = (self.blocks[index], &self.children[index]);
        let (mut x, mut bottom) = (0, height);
        for edge in children {
            let group = &mut self.groups[edge.to];
            (group.x, group.y) = (x, height + ROW_GAP);
            (x, bottom) = (x + group.width + SIBLING_GAP, bottom.max(group.y + group.height));
        }
        let middle_of = |edge: &Edge| {
            i64::from(
                self.groups[edge.to].x
                    + self.items[edge.to].x
                    + self.blocks[edge.to].x
                    + self.blocks[edge.to].width / 2,
            )
        };
        let side = self.middle_field[index]
            .filter(|_| children.len() == 1)
            .map_or(0.0, |middle| (middle - children[0].field as f64).signum());
        let middle =
            children.first().zip(children.last()).map_or(0, |(first, last)| (middle_of(first) + middle_of(last)) / 2);
        let left = middle + (side * f64::from(width / 2 + 1)) as i64 - i64::from(width / 2);
        let shift = (-left).max(0) as u32;
        children.iter().for_each(|edge| self.groups[edge.to].x += shift);
        self.blocks[index].x = left.max(0) as u32;
        let width = (self.blocks[index].x + width).max((x + shift).saturating_sub(SIBLING_GAP) * u32::from(x > 0));
        self.items[index] = Area { width, height: bottom, ..Area::default() };
    }

    /// Puts the links of a list in rows of at most `room`, which run to the right and to the left by turns.
    fn arrange_group(&mut self, first: usize, room: u32) {
        let links: Vec<_> = self.chain(first).collect();
        let pitch = links.iter().map(|&link| self.items[link].width).max().unwrap_or(0) + LINK_GAP;
        let (columns, mut y) = (((room + LINK_GAP) / pitch).clamp(1, links.len() as u32), 0);
        for (row, links) in links.chunks(columns as usize).enumerate() {
            for (column, &link) in (0..).zip(links) {
                let column = if row % 2 == 0 { column } else { columns - 1 - column };
                (self.items[link].x, self.items[link].y) = (column * pitch, y);
            }
            y += links.iter().map(|&link| self.items[link].height).max().unwrap_or(0) + ROW_GAP;
        }
        self.groups[first] = Area { width: columns * pitch - LINK_GAP, height: y - ROW_GAP, ..Area::default() };
    }

    /// The blocks of the structure at `root`, each before those that it leads to, at their places within it.
    fn arrange(&mut self, root: usize) -> Vec<usize> {
        // Each with the first link of its list, and how many siblings that has.
        let (mut order, mut pending) = (Vec::new(), vec![(root, root, 0, 0)]);
        while let Some((index, first, siblings, level)) = pending.pop() {
            order.push((index, first, siblings));
            self.blocks[index].level = level;
            pending.extend(self.next[index].map(|next| (next, first, siblings, level)));
            let children = &self.children[index];
            pending.extend(children.iter().rev().map(|edge| (edge.to, edge.to, children.len() - 1, level + 1)));
        }
        for &(index, first, siblings) in order.iter().rev() {
            self.arrange_item(index);
            if index == first {
                self.arrange_group(first, if siblings == 0 { WIDTH } else { 0 });
            }
        }
        for &(index, first, _) in &order {
            let (x, y) = (self.groups[first].x + self.items[index].x, self.groups[first].y + self.items[index].y);
            (self.blocks[index].x, self.blocks[index].y) = (self.blocks[index].x + x, y);
            for edge in &self.children[index] {
                let group = &mut self.groups[edge.to];
                (group.x, group.y) = (group.x + x, group.y + y);
            }
        }
        order.into_iter().map(|(index, ..)| index).collect()
    }
}

/// The step from which a corner is free, and its x and y.
type Vacancy = (u64, u32, u32);

/// The room of one process's heap.
#[derive(Default)]
struct Floor {
    /// For each column of characters, the first line that has never been used.
    skyline: Vec<u32>,
    /// By size: the corners that have been used.
    used: FxHashMap<(u32, u32), BinaryHeap<Reverse<Vacancy>>>,
}

impl Floor {
    /// The corner for a structure that is there during `steps`. Ask in the order of their starts.
    fn take(&mut self, (width, height): (u32, u32), steps: Range<u64>) -> (u32, u32) {
        let alike = self.used.entry((width, height)).or_default();
        let (x, y) = match alike.peek().copied().filter(|Reverse((free_from, ..))| *free_from <= steps.start) {
            Some(Reverse((_, x, y))) => alike.pop().map_or((x, y), |_| (x, y)),
            None => {
                let span = (width + 2 * SIBLING_GAP) as usize;
                self.skyline.resize(self.skyline.len().max(span).max(WIDTH as usize + 2), 0);
                let top = |x: usize| self.skyline[x..x + span].iter().copied().max().unwrap_or(0);
                let x = (0..=(WIDTH as usize + 2).saturating_sub(span)).min_by_key(|&x| top(x)).unwrap_or(0);
                let y = top(x);
                self.skyline[x..x + span].fill(y + height + ROW_GAP / 2);
                (x as u32, y)
            }
        };
        alike.push(Reverse((steps.end, x, y)));
        (x, y)
    }
}

pub(super) fn place_blocks(timeline: &mut Timeline) {
    let mut forest = Forest::new(timeline);
    let mut is_root = vec![true; forest.blocks.len()];
    let led_to = forest.children.iter().flatten().map(|edge| edge.to).chain(forest.next.iter().flatten().copied());
    led_to.for_each(|index| is_root[index] = false);
    let life = |block: &Block| {
        let shapes = &timeline.cards[block.card as usize].shape.0;
        let end = shapes.last().filter(|[_, shape]| *shape == 0).map_or(u64::MAX, |[step, _]| *step);
        shapes.first().map_or(0, |[step, _]| *step)..end
    };
    let mut structures = Vec::new();
    for root in (0..is_root.len()).filter(|&index| is_root[index]) {
        let members = forest.arrange(root);
        let lives = members.iter().map(|&index| life(&forest.blocks[index]));
        structures.push((lives.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0), members));
    }
    structures.sort_by_key(|(steps, _)| steps.start);
    let mut floors = FxHashMap::<u32, Floor>::default();
    timeline.blocks.clear();
    for (steps, members) in structures {
        let (Area { width, height, .. }, process) = (forest.groups[members[0]], forest.blocks[members[0]].process);
        let (x, y) = floors.entry(process).or_default().take((width, height), steps);
        let placed = members.into_iter().map(|index| forest.blocks[index]);
        timeline.blocks.extend(placed.map(|block| Block { x: block.x + x, y: block.y + y, ..block }));
    }
}
