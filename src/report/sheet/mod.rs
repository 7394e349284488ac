//! What a drawing of frames says, cell by cell. The table and the figure only place it.

use super::{
    addresses::ShortAddresses,
    card::{self, OffStack},
    columns::clipped,
    unnamed,
    wording::Wording,
    words::{counted, grouped},
};
use crate::{
    analysis::{
        landmarks::Reason,
        layout::{Fold, FrameLayout, Layout, Purpose, Role, Slot},
        scene::{Phase, Scene},
    },
    run::Detail,
};
use std::ops::Range;

mod objects;
mod row;

pub use row::Row;

const HOW_TO_FILL_IN: &str = "Write ? for a value that is not assigned yet, or that the source does not tell.";

/// Which way round a course draws its frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Orientation {
    /// Put the newest frame and the lowest address at the top of the page.
    pub upwards: bool,
    /// Give a return address to the caller's frame, as CS:APP does.
    pub csapp: bool,
}

/// How the frames are drawn for a handout.
#[derive(Clone, Copy, Debug, Default)]
pub struct Handout {
    /// Add the textbook's activation record to each frame.
    pub record: bool,
    pub orientation: Orientation,
    /// Leave values and targets for the reader to fill in.
    pub blank: bool,
    /// Draw the slots of library frames too.
    pub all: bool,
    /// Mark what has changed since the last step.
    pub changes: bool,
    /// Draw every static and every heap block.
    pub unfolded: bool,
}

/// A layout in words, in the order of the page.
pub struct Sheet {
    /// How stack addresses are spelled; its legend belongs in the page's title.
    pub addresses: ShortAddresses,
    /// From the top of the page.
    pub blocks: Vec<Block>,
    /// The statics and the heap. Their rows have a name in place of an offset.
    pub objects: Vec<Block>,
    /// Why the oldest frames are missing, if they are.
    pub warning: Option<String>,
    /// The sum of each different frame, and what the marks mean: each a lead, and the text that follows it.
    pub footnotes: Vec<(String, String)>,
}

/// What a [`Block`] stands for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    Frame,
    RedZone,
    Fold,
    /// Statics or heap blocks.
    Objects,
    /// A library's frames, or the kernel's data.
    #[default]
    Other,
}

/// One box.
#[derive(Default)]
pub struct Block {
    pub kind: Kind,
    pub title: String,
    pub size: String,
    pub rows: Vec<Row>,
    pub notes: Notes,
}

/// What comes after a block's rows, whichever way those go.
#[derive(Default)]
pub struct Notes {
    /// The variables that have no slot here.
    pub variables: Vec<OffStack>,
    /// Such as which variables are optimised out.
    pub remarks: Vec<String>,
    /// The textbook's record, its heading first: a field, what it holds, and where that is.
    pub record: Vec<[String; 3]>,
}

struct Writer<'a> {
    layout: &'a Layout,
    handout: Handout,
    addresses: ShortAddresses,
    wording: Wording<'a>,
    max_label: usize,
}

impl Sheet {
    /// A frame whose label has more than `max_label` characters goes without its arguments.
    pub fn new(layout: &Layout, handout: Handout, max_label: usize) -> Self {
        let drawn = layout.frames.iter().filter(|frame| frame.own || handout.all);
        // The oldest frame's stack is spelled short, and any other, such as a signal handler's, in full.
        let frames = layout.frames.iter().enumerate();
        let is_joined = |(index, frame): &(usize, &FrameLayout)| {
            let above = index.checked_sub(1).map(|above| &layout.frames[above]);
            above.is_none_or(|above| above.cfa - above.size == frame.cfa)
                || layout.fold.is_some_and(|f| f.before == *index)
        };
        let lowest =
            frames.take_while(is_joined).last().and_then(|(_, frame)| frame.red_zone.last().or(frame.slots.last()));
        let high = drawn.flat_map(FrameLayout::all_slots).next().map_or(layout.rsp, |slot| slot.address);
        let high = layout.startup.first().map_or(high, |top| top.address);
        let addresses = ShortAddresses::between(lowest.map_or(high, |slot| slot.address), high);
        let shorten = |word| addresses.shorten(word);
        let wording = Wording { shorten: &shorten, blank: handout.blank };
        let writer = Writer { layout, handout, addresses, wording, max_label };
        let mut blocks = writer.blocks();
        if handout.orientation.upwards {
            blocks.reverse();
            blocks.iter_mut().for_each(|block| block.rows.reverse());
        }
        let warning = layout.broken.map(|ending| format!("Older frames cannot be found: {ending}"));
        let objects = writer.objects();
        Self { addresses, blocks, warning, footnotes: writer.footnotes(&objects), objects }
    }

    /// Each text of the blocks that may quote the program.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.blocks.iter_mut().chain(&mut self.objects).flat_map(|Block { title, rows, notes, .. }| {
            let cells = rows.iter_mut().flat_map(|row| [&mut row.value, &mut row.meaning]);
            let variables = notes.variables.iter_mut().flat_map(|it| [&mut it.value, &mut it.meaning]);
            cells.chain(variables).chain(notes.record.iter_mut().flatten()).chain(&mut notes.remarks).chain([title])
        })
    }

    /// The rows of the stack.
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.blocks.iter().flat_map(|block| &block.rows)
    }
}

impl<'a> Writer<'a> {
    fn blocks(&self) -> Vec<Block> {
        let Layout { frames, fold, startup, .. } = self.layout;
        let mut blocks = Vec::new();
        if !startup.is_empty() {
            let rows = startup.iter().map(|slot| self.row(None, slot)).collect();
            let size = counted(startup.iter().map(|slot| slot.size).sum(), "byte");
            blocks.push(Block { title: "put here by the kernel".to_owned(), size, rows, ..Block::default() });
        }
        for (index, frame) in frames.iter().enumerate() {
            if let Some(Fold { frames, bytes, .. }) = fold.filter(|fold| fold.before == index) {
                let title = card::fold_title(frames);
                blocks.push(Block { kind: Kind::Fold, title, size: counted(bytes, "byte"), ..Block::default() });
            }
            let shows_link = frame.own || self.handout.all || index > 0 && frames[index - 1].own;
            if let Some(slot) = self.given_up(frame).filter(|_| shows_link) {
                if blocks.is_empty() {
                    blocks.push(Block { title: format!("the caller of {}", frame.function), ..Block::default() });
                }
                // It is the callee's code that refers to it, as 8(%rbp) or (%rsp).
                let row = self.row(Some(frame).filter(|frame| frame.own || self.handout.all), slot);
                if let Some(caller) = blocks.last_mut() {
                    caller.rows.push(row.clone());
                }
            }
            let is_library = |frame: &FrameLayout| !frame.own && !self.handout.all;
            let follows = |index: usize| index > 0 && fold.is_none_or(|fold| fold.before != index);
            let joins = |index: usize| follows(index) && frames[index - 1..=index].iter().all(is_library);
            if !is_library(frame) {
                blocks.push(self.block(index));
            } else if !joins(index) {
                blocks.push(
                    self.library(index..(index + 1..frames.len()).find(|&next| !joins(next)).unwrap_or(frames.len())),
                );
            }
            if !frame.red_zone.is_empty() {
                let rows = frame.red_zone.iter().map(|slot| self.row(Some(frame), slot)).collect();
                let size = counted(frame.red_zone_bytes(), "byte");
                let notes = blocks.last_mut().map(|block| std::mem::take(&mut block.notes)).unwrap_or_default();
                let title = format!("red zone of {}, below rsp", frame.function);
                blocks.push(Block { kind: Kind::RedZone, title, size, rows, notes });
            }
        }
        blocks
    }

    /// The return address, if it is drawn in the caller's frame.
    fn given_up(&self, frame: &'a FrameLayout) -> Option<&'a Slot> {
        frame.slots.first().filter(|slot| self.handout.orientation.csapp && slot.role == Role::ReturnAddress)
    }

    /// The size of a frame, and how much of it is a return address.
    fn measure(&self, index: usize) -> (u64, u64) {
        let frame = &self.layout.frames[index];
        let moved = |frame: &'a FrameLayout| self.given_up(frame).map_or(0, |slot| slot.size);
        let is_followed =
            self.layout.fold.is_some_and(|fold| fold.before == index + 1) && self.handout.orientation.csapp;
        let gained = if is_followed { 8 } else { self.layout.frames.get(index + 1).map_or(0, moved) };
        (frame.size - moved(frame) + gained, frame.bytes_of(Role::ReturnAddress) - moved(frame) + gained)
    }

    /// One line for a run of library frames.
    fn library(&self, run: Range<usize>) -> Block {
        let frames = &self.layout.frames[run.clone()];
        let title = card::library_title(frames.iter().map(|frame| frame.function.clone()).collect());
        Block { title, size: counted(run.map(|index| self.measure(index).0).sum(), "byte"), ..Block::default() }
    }

    fn block(&self, index: usize) -> Block {
        let frame = &self.layout.frames[index];
        let name = match self.handout.blank {
            true => frame.function.clone(),
            false => self.wording.label_within(&frame.call, self.max_label, self.wording),
        };
        let place = match (&frame.line, &frame.module) {
            (Some(line), _) => Some(line.to_string()),
            (None, Some(module)) if !frame.own && *module != frame.function => Some(module.clone()),
            _ => None,
        };
        let title = [Some(name), place].into_iter().flatten().collect::<Vec<_>>().join(" · ");
        let mut block =
            Block { kind: Kind::Frame, title, size: counted(self.measure(index).0, "byte"), ..Block::default() };
        let slots = frame.slots.iter().skip(self.given_up(frame).iter().len());
        block.rows = slots.map(|slot| self.row(Some(frame), slot)).collect();
        block.notes.variables = card::off_stack(frame, self.wording);
        block.notes.remarks = card::remarks(frame, self.wording);
        if self.handout.record && frame.own {
            block.notes.record = self.record(frame);
        }
        block
    }

    /// The textbook's activation record, each field beside the place where the machine keeps it.
    fn record(&self, frame: &FrameLayout) -> Vec<[String; 3]> {
        let mut lines = vec![["activation record", "", "on the machine"].map(String::from)];
        for (field, entries) in frame.record() {
            if entries.is_empty() {
                lines.push([field, card::NO_ENTRY, ""].map(String::from));
            }
            for (index, entry) in entries.into_iter().enumerate() {
                let field = if index == 0 { field } else { "" };
                let place = card::record_place(entry, frame, self.wording);
                lines.push([field.to_owned(), card::record_entry(entry, self.wording), place]);
            }
        }
        lines
    }

    fn footnotes(&self, objects: &[Block]) -> Vec<(String, String)> {
        let mut notes = Vec::new();
        let own = || self.layout.frames.iter().enumerate().filter(|(_, frame)| frame.own);
        if self.handout.blank {
            notes.push((String::new(), HOW_TO_FILL_IN.to_owned()));
        }
        for (index, frame) in own().filter(|_| !self.handout.blank) {
            let (size, return_address) = self.measure(index);
            let mut terms = vec![("return address".to_owned(), return_address)];
            for role in Role::ALL.into_iter().filter(|&role| role != Role::ReturnAddress) {
                for slot in frame.slots.iter().filter(|slot| slot.role == role) {
                    let name = term(slot);
                    match terms.iter_mut().find(|(other, _)| *other == name) {
                        Some((_, bytes)) => *bytes += slot.size,
                        None => terms.push((name, slot.size)),
                    }
                }
            }
            let terms = terms
                .into_iter()
                .filter(|(_, bytes)| *bytes > 0)
                .map(|(name, bytes)| format!("{} {name}", grouped(bytes)));
            let lead = format!("{}: {} = ", clipped(&frame.function, 30), grouped(size));
            let sum = (lead, terms.collect::<Vec<_>>().join(" + "));
            if size > 0 && !notes.contains(&sum) {
                notes.push(sum);
            }
        }
        let slots = || own().flat_map(|(_, frame)| frame.all_slots());
        if self.handout.orientation.csapp {
            notes.push((String::new(), "A return address's offset is from its callee's rbp or rsp.".to_owned()));
        }
        if slots().any(|slot| matches!(slot.purpose, Purpose::Gap(_))) && !self.handout.blank {
            notes.push(unnamed::MASKED.map(String::from).into());
        }
        if slots().any(|slot| self.is_marked(slot))
            || objects.iter().flat_map(|block| &block.rows).any(|row| row.marked)
        {
            notes.push(("* ".to_owned(), "new or changed since the event before".to_owned()));
        }
        notes
    }

    fn is_marked(&self, slot: &Slot) -> bool {
        slot.changed && self.handout.changes
    }
}

/// What the bytes of `slot` count as in the sum of a frame.
fn term(slot: &Slot) -> String {
    let is_plural = matches!(slot.role, Role::SavedRegister | Role::Variable | Role::StackArgument);
    let name = slot.purpose.reason().filter(|_| slot.role == Role::Unnamed).unwrap_or(slot.role.name());
    name.replace('_', " ") + if is_plural { "s" } else { "" }
}

/// Says which moment a scene is of, and why it was chosen. Its number is one of those at `detail`.
pub fn caption(scene: &Scene, detail: Detail, reason: Option<Reason>, wording: Wording<'_>) -> String {
    let what = wording.event(&scene.event);
    let thread = if scene.thread == 1 { String::new() } else { format!(" in thread {}", scene.thread) };
    let numbering = if detail >= Detail::Lines { format!(" of --detail {detail}") } else { String::new() };
    let event = format!("event {}{numbering}{thread}: {what}", scene.seq);
    match (reason, scene.phase) {
        (Some(Reason::Stopped), _) => format!("Where it was stopped{thread}"),
        (_, Phase::Frozen) => format!("Thread {}, {what}", scene.thread),
        (_, Phase::Ended(_)) => format!("Where it was killed{thread}"),
        (Some(Reason::Crash), _) => format!("At the crash, {event}"),
        (Some(Reason::Deepest), _) => format!("At the deepest point, {event}"),
        (Some(Reason::DeepestLogged(depth)), _) => {
            let [depth, near] = [depth, scene.stack.depth()].map(|depth| grouped(depth as u64));
            format!("At depth {near} of {depth} (the deepest before the write log ended), {event}")
        }
        (None, _) => format!("At {event}"),
    }
}
