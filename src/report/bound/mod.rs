//! What `bound` says: each root's worst case, its path, and what is open.

mod phrases;

pub use phrases::{caveat, failure, gap_kind};

use super::{
    blocks::{Block, Blocks, FrameRow},
    depth::MAX_DRAWN,
    names::short,
    words::{counted, grouped},
};
use crate::analysis::bound::{Closure, Gap, GapKind, PathFrame, Root, RootKind};
use indexmap::{IndexMap, IndexSet};
use std::cmp::Reverse;

/// Of a longer path, the largest frames are shown.
const MAX_FRAMES: usize = 24;
/// How many gaps of one kind get a line each.
const MAX_GAPS: usize = 5;
/// How many functions of libraries are named.
const MAX_LIBRARY_CALLS: usize = 16;

/// The whole report. Roots that fail their budget come first.
pub fn blocks(roots: &[Root]) -> Vec<Block> {
    let mut order: Vec<_> = roots.iter().collect();
    order.sort_by_key(|root| failure("", root).is_none());
    let mut blocks = Blocks::default();
    order.iter().take(MAX_DRAWN).for_each(|root| add_root(&mut blocks, root));
    if roots.len() > 1 {
        add_table_of_roots(&mut blocks, &order);
    }
    if roots.iter().any(|root| root.kind == RootKind::Handler) {
        blocks.add(Block::Footnote("A handler and its signal frame add to the stack that they interrupt.".to_owned()));
    }
    blocks.0
}

fn add_root(blocks: &mut Blocks, root: &Root) {
    blocks.add(Block::Heading { text: phrases::headline(root), is_alarm: root.verdict() == Some(true) });
    blocks.field("Bound", phrases::bound(root));
    if let Some(peak) = root.measured {
        blocks.field("Run", phrases::measured(root, peak));
    }
    if let Some(budget) = root.budget {
        blocks.field("Budget", phrases::budget(root, budget));
    }
    blocks.section("The deepest path");
    blocks.add(Block::Frames(frames(&root.path)));
    let (closed, open): (Vec<_>, Vec<_>) = root.gaps.iter().partition(|gap| gap.closure.is_some());
    for alike in open.chunk_by(|a, b| a.kind == b.kind) {
        blocks.section(format!("Open: {}", phrases::gap_heading(alike[0].kind)));
        blocks.0.extend(items(alike));
        blocks.add(Block::More(format!("close with {}", phrases::option(alike[0]))));
    }
    if !closed.is_empty() {
        blocks.section("Assumed");
        blocks.0.extend(closed.chunk_by(|a, b| a.kind == b.kind).flat_map(items));
    }
    if !root.savings.is_empty() {
        let rows = root.savings.iter().map(|it| vec![grouped(it.saves), grouped(it.frame_bytes), phrases::saving(it)]);
        blocks.section("What emptying a frame would save");
        blocks.table(&["saves", "frame", "function"], rows, "function");
    }
}

fn frames(path: &[PathFrame]) -> Vec<FrameRow> {
    let mut largest: Vec<_> = (1..path.len()).collect();
    largest.sort_by_key(|&index| Reverse(path[index].total()));
    largest.truncate(if path.len() > MAX_FRAMES { MAX_FRAMES / 2 } else { MAX_FRAMES });
    let is_shown = |index: usize| index == 0 || largest.contains(&index);
    let row = |run: &[usize]| {
        let bytes = Some(run.iter().map(|&index| path[index].total()).fold(0, u64::saturating_add));
        let (text, line) = match run {
            [index] => (phrases::frame(&path[*index]), path[*index].line.as_ref().map(ToString::to_string)),
            _ => (format!("… {}", counted(run.len() as u64, "smaller frame")), None),
        };
        FrameRow { bytes, pieces: vec![text], line }
    };
    Vec::from_iter(0..path.len()).chunk_by(|&a, &b| !is_shown(a) && !is_shown(b)).map(row).collect()
}

/// The first of some gaps of one kind. The functions of libraries share a line for each size.
fn items(gaps: &[&Gap]) -> Vec<Block> {
    let at_most = |most: usize, mut all: Vec<String>| {
        if let more @ 2.. = all.len().saturating_sub(most) {
            all.splice(most.., [format!("and {} more", grouped(more as u64))]);
        }
        all
    };
    let mut by_size: IndexMap<Option<u64>, Vec<String>> = IndexMap::new();
    for gap in gaps.iter().filter(|gap| gap.kind == GapKind::Library) {
        let size = if let Some(Closure::Bytes(bytes)) = gap.closure { Some(bytes) } else { None };
        by_size.entry(size).or_default().push(short(&gap.function));
    }
    let libraries = by_size.into_iter().map(|(size, names)| {
        let lead = size.map(|bytes| format!("at most {} in ", counted(bytes, "byte"))).unwrap_or_default();
        lead + &at_most(MAX_LIBRARY_CALLS, names).join(", ")
    });
    let others = gaps.iter().filter(|gap| gap.kind != GapKind::Library).map(|gap| phrases::gap(gap));
    // A generic function may be compiled more than once, under one name.
    let lines = at_most(MAX_GAPS, IndexSet::<_>::from_iter(others).into_iter().collect()).into_iter().chain(libraries);
    lines.map(|text| Block::Item { text, is_alarm: false }).collect()
}

fn add_table_of_roots(blocks: &mut Blocks, roots: &[&Root]) {
    let skipped = usize::from(roots.iter().all(|root| root.measured.is_none()));
    let row = |root: &&Root| {
        let numbers = [root.measured, root.own_bytes, Some(root.at_least), Some(root.open().count() as u64)];
        let cells = numbers.into_iter().skip(skipped).map(|number| number.map_or("-".to_owned(), grouped));
        cells.chain([format!("{} ({})", short(&root.function), phrases::kind(root))]).collect()
    };
    let heading = &["run", "own code", "at least", "open", "function"][skipped..];
    blocks.section("Roots");
    blocks.table(heading, roots.iter().map(row), "root");
}
