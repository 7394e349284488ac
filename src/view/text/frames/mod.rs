//! A laid-out stack as a table: a box for each frame, and a row for each slot.

mod record;
mod rows;

use super::{ALARM, FAINT, Look, STRONG, ShortAddresses, Width, clipped, counted, grouped, wrapped};
use crate::analysis::{
    climax::Reason,
    label,
    layout::{Fold, FrameLayout, Layout, Local, Role, Slot},
    scene::{Phase, Scene},
    walk::Evidence,
};
use std::{
    io::{self, Write},
    ops::Range,
};

/// How the frames are drawn for a handout.
#[derive(Clone, Copy, Debug, Default)]
pub struct Handout {
    /// Add the textbook's activation record to each frame.
    pub record: bool,
    /// Put the newest frame and the lowest address at the top of the page.
    pub upwards: bool,
    /// Give a return address to the caller's frame, as CS:APP does.
    pub csapp: bool,
    /// Leave values and targets for the reader to fill in.
    pub blank: bool,
    /// Draw the slots of library frames too.
    pub all: bool,
    /// Mark what has changed since the last step.
    pub changes: bool,
}

/// Draws one layout.
pub struct Drawing<'a> {
    layout: &'a Layout,
    look: Look,
    handout: Handout,
    /// How stack addresses are spelled; its legend belongs in the page's title.
    pub addresses: ShortAddresses,
    /// The widths of the first three columns.
    address: usize,
    offset: usize,
    size: usize,
}

/// One box. Its rows go from the highest address down, and each may have several lines.
#[derive(Default)]
struct Block {
    title: String,
    size: String,
    rows: Vec<String>,
    /// What comes after the rows, whichever way those go.
    notes: Vec<String>,
}

/// Says which moment a scene is of, and why it was chosen.
pub fn caption(scene: &Scene, reason: Option<Reason>, handout: Handout, look: Look) -> String {
    let what = if handout.blank && scene.phase == Phase::Returning {
        scene.what.rsplit_once(") = ").map_or_else(
            || scene.what.split(" = ").next().unwrap_or_default().to_owned(),
            |(call, _)| format!("{call})"),
        )
    } else {
        scene.what.clone()
    };
    let thread = if scene.thread == 1 { String::new() } else { format!(" in thread {}", scene.thread) };
    let event = format!("event {}{thread}: {what}", scene.seq);
    let text = match (reason, scene.phase) {
        (Some(Reason::Stopped), _) => format!("Where it was stopped{thread}"),
        (_, Phase::Frozen) => format!("Thread {}, {what}", scene.thread),
        (_, Phase::Ended(_)) => format!("Where it was killed{thread}"),
        (Some(Reason::Crash), _) => format!("At the crash, {event}"),
        (Some(Reason::Deepest), _) => format!("At the deepest point, {event}"),
        (Some(Reason::NearlyDeepest(depth)), _) => {
            let [depth, near] = [depth, scene.stack.depth()].map(|depth| grouped(depth as u64));
            format!("At depth {near} of {depth} (`frames --at deepest` goes all the way), {event}")
        }
        (None, _) => format!("At {event}"),
    };
    look.paint(STRONG, wrapped("", &text, look.width)).to_string()
}

impl<'a> Drawing<'a> {
    /// Measures the columns.
    pub fn new(layout: &'a Layout, look: Look, handout: Handout) -> Self {
        let drawn = || layout.frames.iter().filter(|frame| frame.own || handout.all);
        let slots =
            || drawn().flat_map(|frame| frame.slots.iter().chain(&frame.red_zone).map(move |slot| (frame, slot)));
        let all = || slots().map(|(_, slot)| slot).chain(&layout.startup);
        // The oldest frame's stack is spelled short, and any other, such as a signal handler's, in full.
        let frames = layout.frames.iter().enumerate();
        let is_joined = |(index, frame): &(usize, &FrameLayout)| {
            let above = index.checked_sub(1).map(|above| &layout.frames[above]);
            above.is_none_or(|above| above.cfa - above.size == frame.cfa)
                || layout.fold.is_some_and(|f| f.before == *index)
        };
        let lowest =
            frames.take_while(is_joined).last().and_then(|(_, frame)| frame.red_zone.last().or(frame.slots.last()));
        let high = all().map(|slot| slot.address).next().unwrap_or(layout.rsp);
        let high = layout.startup.first().map_or(high, |top| top.address);
        let addresses = ShortAddresses::between(lowest.map_or(high, |slot| slot.address), high);
        Self {
            layout,
            look,
            handout,
            addresses,
            address: all().map(|slot| addresses.spell(slot.address).len()).fold(addresses.width(), usize::max),
            offset: slots().map(|(frame, slot)| frame.offset(slot.address).len()).fold("offset".len(), usize::max),
            size: all().map(|slot| grouped(slot.size).len()).fold("size".len(), usize::max),
        }
    }

    /// Writes the table, and the sums under it.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let (look, mut blocks) = (self.look, self.blocks());
        if self.handout.upwards {
            blocks.reverse();
            blocks.iter_mut().for_each(|block| block.rows.reverse());
        }
        writeln!(out, "{}", look.paint(FAINT, self.heading()))?;
        for (index, block) in blocks.iter().enumerate() {
            writeln!(out, "{}", self.rule(if index == 0 { ['┌', '┐'] } else { ['├', '┤'] }, block))?;
            block.rows.iter().chain(&block.notes).try_for_each(|row| writeln!(out, "{row}"))?;
        }
        writeln!(out, "{}", self.rule(['└', '┘'], &Block::default()))?;
        if let Some(ending) = self.layout.broken {
            writeln!(out, "{}", look.paint(ALARM, wrapped("", &format!("The walk ends early: {ending}"), look.width)))?;
        }
        self.footnotes().iter().try_for_each(|note| writeln!(out, "{}", look.paint(FAINT, note)))
    }

    fn margin(&self) -> usize {
        self.address + 2
    }

    fn rule(&self, [left, right]: [char; 2], Block { title, size, .. }: &Block) -> String {
        let spaced = |text: &str| if text.is_empty() { String::new() } else { format!(" {text} ") };
        let (room, size) = (self.look.width.min(100) - self.margin() - 4, spaced(size));
        let title = spaced(&clipped(title, room.saturating_sub(size.width() + 3)));
        let line = "─".repeat(room.saturating_sub(title.width() + size.width()));
        let [start, end] =
            [format!("{left}─"), format!("{line}{size}─{right}")].map(|part| self.look.paint(FAINT, part));
        format!("{:1$}{start}{2}{end}", "", self.margin(), self.look.paint(STRONG, title))
    }

    fn blocks(&self) -> Vec<Block> {
        let Layout { frames, fold, startup, .. } = self.layout;
        let mut blocks = Vec::new();
        if !startup.is_empty() {
            let rows = startup.iter().map(|slot| self.row(None, slot)).collect();
            let size = counted(startup.iter().map(|slot| slot.size).sum(), "byte");
            blocks.push(Block { title: "put here by the kernel".to_owned(), size, rows, notes: Vec::new() });
        }
        for (index, frame) in frames.iter().enumerate() {
            if let Some(Fold { frames, bytes, .. }) = fold.filter(|fold| fold.before == index) {
                let title = format!("… {} not shown; see --limit", counted(frames, "frame"));
                blocks.push(Block { title, size: counted(bytes, "byte"), ..Block::default() });
            }
            let shows_link = frame.own || self.handout.all || index > 0 && frames[index - 1].own;
            if let Some(slot) = self.given_up(frame).filter(|_| shows_link) {
                if blocks.is_empty() {
                    blocks.push(Block { title: format!("the caller of {}", frame.function), ..Block::default() });
                }
                let caller = index.checked_sub(1).filter(|_| fold.is_none_or(|fold| fold.before != index));
                let row = self.row(caller.map(|caller| &frames[caller]).filter(|caller| caller.own), slot);
                blocks.last_mut().into_iter().for_each(|caller| caller.rows.push(row.clone()));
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
                let size = counted(frame.red_zone.iter().map(|slot| slot.size).sum(), "byte");
                let notes = blocks.last_mut().map(|block| std::mem::take(&mut block.notes)).unwrap_or_default();
                blocks.push(Block { title: format!("red zone of {}, below rsp", frame.function), size, rows, notes });
            }
        }
        blocks
    }

    /// The return address, if it is drawn in the caller's frame.
    fn given_up(&self, frame: &'a FrameLayout) -> Option<&'a Slot> {
        frame.slots.first().filter(|slot| self.handout.csapp && slot.role == Role::ReturnAddress)
    }

    /// The size of a frame, and how much of it is a return address.
    fn measure(&self, index: usize) -> (u64, u64) {
        let frame = &self.layout.frames[index];
        let moved = |frame: &'a FrameLayout| self.given_up(frame).map_or(0, |slot| slot.size);
        let is_followed = self.layout.fold.is_some_and(|fold| fold.before == index + 1) && self.handout.csapp;
        let gained = if is_followed { 8 } else { self.layout.frames.get(index + 1).map_or(0, moved) };
        (frame.size - moved(frame) + gained, frame.bytes_of(Role::ReturnAddress) - moved(frame) + gained)
    }

    /// One line for a run of library frames.
    fn library(&self, run: Range<usize>) -> Block {
        let frames = &self.layout.frames[run.clone()];
        let mut names: Vec<_> = frames.iter().map(|frame| frame.function.as_str()).collect();
        names.dedup();
        let title = format!("{}: {}", counted(frames.len() as u64, "library frame"), names.join(" > "));
        Block { title, size: counted(run.map(|index| self.measure(index).0).sum(), "byte"), ..Block::default() }
    }

    fn block(&self, index: usize) -> Block {
        let frame = &self.layout.frames[index];
        let label = if self.handout.blank { &frame.function } else { &frame.label };
        let name = label::short(&self.addresses.abridge(label), self.look.width / 2);
        let place = match (&frame.line, &frame.module) {
            (Some(line), _) => Some(line.to_string()),
            (None, Some(module)) if !frame.own && *module != frame.function => Some(module.clone()),
            _ => None,
        };
        let title = [Some(name), place].into_iter().flatten().collect::<Vec<_>>().join(" · ");
        let mut block = Block { title, size: counted(self.measure(index).0, "byte"), ..Block::default() };
        let slots = frame.slots.iter().skip(self.given_up(frame).iter().len());
        block.rows = slots.map(|slot| self.row(Some(frame), slot)).collect();
        block.notes = frame.off_stack().filter_map(|local| self.register_row(local)).collect();

        let is_absent = |local: &&Local| local.place().is_none() && local.value.is_err();
        let absent: Vec<_> = frame.off_stack().filter(is_absent).collect();
        for same in absent.chunk_by(|a, b| a.value == b.value) {
            let names: Vec<_> = same.iter().map(|local| local.name.as_str()).collect();
            block
                .notes
                .extend(same[0].value.as_ref().err().map(|why| self.remark(&format!("{why}: {}", names.join(", ")))));
        }
        let remarks = [
            (!frame.inlined.is_empty()).then(|| format!("now in inlined {}", frame.inlined.join(" > "))),
            (!frame.tail_callers.is_empty()).then(|| format!("taken over by tail call from {}", tail_callers(frame))),
            (frame.evidence != Evidence::Walked)
                .then(|| "found by the record of calls, not by memory alone".to_owned()),
        ];
        block.notes.extend(remarks.into_iter().flatten().map(|text| self.remark(&text)));
        if self.handout.record && frame.own {
            block.notes.extend(self.record(frame));
        }
        block
    }

    fn remark(&self, text: &str) -> String {
        self.look.paint(FAINT, wrapped(&" ".repeat(self.margin()), text, self.look.width)).to_string()
    }

    /// The sum of each different frame, and what the marks mean.
    fn footnotes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let own = || self.layout.frames.iter().enumerate().filter(|(_, frame)| frame.own);
        for (index, frame) in own() {
            let (size, return_address) = self.measure(index);
            let terms = Role::ALL.into_iter().filter_map(|role| {
                let bytes = if role == Role::ReturnAddress { return_address } else { frame.bytes_of(role) };
                let plural = matches!(role, Role::SavedRegister | Role::Variable | Role::StackArgument);
                let name = role.name().replace('_', " ") + if plural { "s" } else { "" };
                (bytes > 0).then(|| format!("{} {name}", grouped(bytes)))
            });
            let lead = format!("{}: {} = ", clipped(&frame.function, 30), grouped(size));
            let sum = wrapped(&lead, &terms.collect::<Vec<_>>().join(" + "), self.look.width);
            if size > 0 && !notes.contains(&sum) {
                notes.push(sum);
            }
        }
        let mut slots = own().flat_map(|(_, frame)| frame.slots.iter().chain(&frame.red_zone));
        if slots.any(|slot| self.is_marked(slot)) {
            notes.push("* new or changed since the event before".to_owned());
        }
        notes
    }

    fn is_marked(&self, slot: &Slot) -> bool {
        slot.changed && self.handout.changes
    }
}

/// A loop of tail calls can leave millions of them.
fn tail_callers(frame: &FrameLayout) -> String {
    super::events::folded_stack(frame.tail_callers.len(), 100, |index| frame.tail_callers[index].clone())
}
