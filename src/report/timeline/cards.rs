//! Memory, as boxes: the frames of the stack, the statics, and the blocks of the heap.
//!
//! A box's [`Shape`] is what it has in common with others, such as the frames of one function. What is its own is in
//! *cells*, each of which changes by itself.

use super::{Id, Timeline, Track};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// A cell is so many of [`Card::parts`]: the text of its value, the text of where that leads, and its arrows.
pub const CELL: usize = 3;
/// The text of a value that is not known. Those before it, of nothing and of a leftover, are no values either.
pub const UNKNOWN: Id = 2;

/// A box, over time. The frames that follow each other at one depth take turns in one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Card {
    pub shape: Track,
    /// What the offsets of its shape count from.
    pub address: Track,
    /// A text, such as `fib(3)`.
    pub label: Track,
    /// A text, such as `48 bytes`.
    pub summary: Track,
    /// Its activation's depth, which gives it its colour.
    pub depth: Track,
    /// The place of the call that it waits at.
    pub place: Track,
    /// Its cells. The phrases of its shape are filled from these.
    pub parts: Vec<Track>,
}

/// What a box stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CardKind {
    /// A frame of the program's own.
    #[default]
    Own,
    /// A library's or the kernel's frames, without rows.
    Foreign,
    /// Frames that are left out.
    Folded,
    Statics,
    Block,
    /// A block that has been freed.
    Freed,
}

/// The rows of a box.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    pub kind: CardKind,
    /// In the order in which they are drawn when the stack grows down.
    pub rows: Vec<Row>,
    /// So many of the first rows are drawn in the caller's box.
    pub given_up: usize,
    /// Lines about what has no row.
    pub remarks: Vec<String>,
    /// The textbook's activation record: each field's name, and a phrase with a line for each entry.
    pub record: Vec<(String, String)>,
}

/// A slot, a variable in registers, a static, or a line of a heap block.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Row {
    /// From the card's address. What is not in memory has no size.
    pub offset: i64,
    pub size: u64,
    /// Such as `rbp-20` or `in ebx`.
    pub position: String,
    /// As `frames --format json` names it.
    pub role: String,
    /// A variable's declaration, which [`Row::meaning`] goes on from. Else empty.
    pub declaration: String,
    /// A phrase, such as `saved rbp → main`, or ` (arrived in edi)` after a declaration.
    pub meaning: String,
    /// One without a name for the whole value, or one for each member and element.
    pub fields: Vec<Field>,
    /// For a return address, the place that it leads to.
    pub leads: Id,
    /// It has been overwritten.
    pub is_damaged: bool,
}

/// The bytes that one cell shows.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    /// Such as `next` or `[2].x`.
    pub name: String,
    pub offset: i64,
    pub size: u64,
    /// The first of its [`CELL`] parts.
    pub cell: usize,
}

/// Where a pointer leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Arrow {
    pub address: u64,
    /// The card of a heap block, which tells a freed one from the next at that address.
    pub block: Option<Id>,
    /// What it was meant for has ended.
    pub dangles: bool,
}

/// A heap block's one place on a grid of characters. It is there while its card has a shape.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Block {
    pub card: Id,
    pub process: u32,
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
    /// How far it is indented in a listing.
    pub level: u32,
}

/// A card at one step.
#[derive(Clone, Copy)]
pub struct CardAt<'a> {
    timeline: &'a Timeline,
    card: &'a Card,
    at: usize,
    pub shape: &'a Shape,
}

impl<'a> CardAt<'a> {
    pub fn label(self) -> &'a str {
        self.timeline.text(&self.card.label, self.at)
    }

    pub fn summary(self) -> &'a str {
        self.timeline.text(&self.card.summary, self.at)
    }

    pub fn depth(self) -> u32 {
        self.card.depth.at(self.at) as u32
    }

    /// The call that it waits at.
    pub fn place(self) -> super::Place {
        self.timeline.places[self.card.place.index_at(self.at)]
    }

    /// The addresses of a row or a field.
    pub fn range(self, offset: i64, size: u64) -> Range<u64> {
        let start = self.card.address.at(self.at).wrapping_add_signed(offset);
        start..start.saturating_add(size)
    }

    pub fn value(self, field: &Field) -> &'a str {
        self.timeline.text(&self.card.parts[field.cell], self.at)
    }

    pub fn is_known(self, field: &Field) -> bool {
        self.card.parts[field.cell].at(self.at) > UNKNOWN.into()
    }

    /// Such as ` → main.a`.
    pub fn pointee(self, field: &Field) -> &'a str {
        self.timeline.text(&self.card.parts[field.cell + 1], self.at)
    }

    pub fn arrows(self, field: &Field) -> &'a [Arrow] {
        &self.timeline.arrows[self.card.parts[field.cell + 2].index_at(self.at)]
    }

    /// One of its shape's phrases.
    pub fn fill(self, phrase: &str) -> String {
        self.timeline.fill(phrase, &self.card.parts, 0, self.at)
    }
}

impl Timeline {
    /// A card as it is at a step, if it is there.
    pub fn card(&self, id: Id, at: usize) -> Option<CardAt<'_>> {
        let card = &self.cards[id as usize];
        let shape = card.shape.index_at(at);
        (shape > 0).then(|| CardAt { timeline: self, card, at, shape: &self.shapes[shape] })
    }

    /// The cards that [`Timeline::stack`] or [`Timeline::statics`] lists at a step.
    pub fn listed(&self, list: &Track, at: usize) -> Vec<CardAt<'_>> {
        self.lists[list.index_at(at)].iter().filter_map(|&id| self.card(id, at)).collect()
    }

    /// The blocks that the step's process has.
    pub fn heap(&self, at: usize) -> impl Iterator<Item = (&Block, CardAt<'_>)> {
        let process = self.process(at);
        let own = self.blocks.iter().filter(move |block| block.process == process);
        own.filter_map(move |block| Some((block, self.card(block.card, at)?)))
    }
}
