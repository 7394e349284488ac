//! The heap's blocks. One is drawn from when a pointer first leads to it until it is freed, and then for as long as a
//! pointer still does.

use super::{
    cells::{Cell, CellId, Cells},
    draft::{Draft, Now, intern},
    reading::{Lead, Reader, fields, part_name},
};
use crate::{
    analysis::objects::Object,
    binary::Kind,
    report::{
        objects::deed_at,
        timeline::{Block, CELL, CardKind, Field, Id, Row, Shape},
        words::counted,
    },
    run::HeapBlock,
    value::Piece,
};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// One step brings at most so many blocks into view. Only a timeline that starts in a large heap has more to bring.
const MAX_AT_ONCE: usize = 5000;
/// A block with more bytes before its value is the run-time library's, as that of an exception is.
const MAX_HEADER: u64 = 96;
/// A row has so many elements, or half as many of other fields.
const ROW: usize = 8;
/// A block without a type is drawn as its first so many words.
const MAX_WORDS: u64 = 8;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Hidden,
    /// It is about to be drawn, or drawn again.
    Due,
    Live,
    Freed,
}

struct Known {
    card: Id,
    object: Object,
    state: State,
    cells: Vec<CellId>,
    /// What it was last drawn as while it was live.
    shape: Id,
}

/// The blocks of one process, by their serial numbers.
#[derive(Default)]
pub(super) struct Blocks {
    known: FxHashMap<u32, Known>,
    due: Vec<u32>,
    /// How many this step has brought into view.
    brought: usize,
}

/// Pointers side by side, as a tree's children are, and likewise elements.
fn rows_of(fields: Vec<(Field, bool)>) -> Vec<Row> {
    let is_element = |field: &Field| field.name.starts_with('[') && !field.name.contains('…');
    let go_together = |a: &(Field, bool), b: &(Field, bool)| a.1 && b.1 || is_element(&a.0) && is_element(&b.0);
    let runs = fields
        .chunk_by(go_together)
        .flat_map(|run| run.chunks(if run[0].0.name.ends_with(']') { ROW } else { ROW / 2 }));
    let row = |run: &[(Field, bool)]| {
        let (first, last) = (&run[0].0, &run[run.len() - 1].0);
        let size = (last.offset - first.offset).unsigned_abs() + last.size;
        Row {
            offset: first.offset,
            size,
            fields: run.iter().map(|(field, _)| field.clone()).collect(),
            ..Row::default()
        }
    };
    runs.map(row).collect()
}

impl Known {
    fn summary(&self, now: Now<'_>, block: &HeapBlock) -> String {
        let what = self.object.ty.as_ref().map_or_else(|| counted(block.size, "byte"), |ty| ty.name());
        let deeds = [("allocated", Some(block.allocated)), ("freed", block.freed)].into_iter();
        let deeds =
            deeds.filter_map(|(deed, stamp)| Some(deed_at(deed, now.locator.line_of(stamp?.writer()).as_ref())));
        deeds.fold(what, |text, deed| format!("{text}, {deed}"))
    }

    fn set_titles(&self, draft: &mut Draft, label: &str, summary: &str) {
        let (step, [label, summary]) = (draft.step(), [label, summary].map(|text| draft.text(text)));
        let card = draft.card(self.card);
        card.address.set(step, self.object.range.start);
        card.label.set(step, label);
        card.summary.set(step, summary);
    }

    fn drop_cells(&mut self, cells: &mut Cells) {
        self.cells.drain(..).for_each(|id| cells.remove(id));
    }

    fn draw(&mut self, draft: &mut Draft, now: Now<'_>, cells: &mut Cells) {
        self.drop_cells(cells);
        let (object, Some(&block)) = (Rc::new(self.object.clone()), self.object.block()) else { return };
        let typed = object.ty.iter().flat_map(|ty| fields(ty, object.start)).map(|Piece { name, address, ty }| {
            let is_pointer = matches!(ty.kind, Kind::Pointer { text: false, .. });
            (name, address..address + ty.size, is_pointer, Reader::Typed { object: object.clone(), ty, is_field: true })
        });
        let words = (0..block.size.div_ceil(8).min(MAX_WORDS)).filter(|_| object.ty.is_none()).map(|index| {
            let (start, reader) = (block.address + 8 * index, Reader::Untyped { is_real: false, born: block.given_at });
            (format!("+{}", 8 * index), start..object.range.end.min(start + 8), false, reader)
        });
        let mut all = Vec::new();
        for (part, (name, range, is_pointer, reader)) in (0..).step_by(CELL).zip(typed.chain(words)) {
            let (offset, size) = ((range.start - block.address) as i64, range.end - range.start);
            let cell = Cell { card: self.card, part, name: part_name(&object.name, &name), range, reader };
            self.cells.push(cells.add(cell));
            all.push((Field { name, offset, size, cell: part }, is_pointer));
        }
        self.shape =
            intern(&mut draft.timeline.shapes, Shape { kind: CardKind::Block, rows: rows_of(all), ..Shape::default() });
        draft.reshape(self.card, self.shape, CELL * self.cells.len());
        self.set_titles(draft, &object.name, &self.summary(now, &block));
        self.state = State::Live;
        cells.touch_dangling(now, block.range());
    }

    /// Draws it as freed. What it holds now is the allocator's.
    fn draw_freed(&mut self, draft: &mut Draft) {
        let shape = Shape { kind: CardKind::Freed, ..draft.timeline.shapes[self.shape as usize].clone() };
        let cells: Vec<_> = shape.rows.iter().flat_map(|row| &row.fields).map(|field| field.cell).collect();
        let (shape, nothing) = (intern(&mut draft.timeline.shapes, shape), draft.text("·"));
        draft.reshape(self.card, shape, 0);
        cells.into_iter().for_each(|cell| draft.set_cell(self.card, cell, [nothing, 0, 0]));
        self.set_titles(draft, &format!("{} freed", self.object.name), "freed");
        self.state = State::Freed;
    }

    fn hide(&mut self, draft: &mut Draft) {
        draft.reshape(self.card, 0, 0);
        self.state = State::Hidden;
    }
}

impl Blocks {
    /// The card of the block that `lead` is to, if it has one or gets one.
    pub fn meet(&mut self, draft: &mut Draft, now: Now<'_>, serial: u32, lead: &Lead) -> Option<Id> {
        let address = lead.target.anchor().unwrap_or(lead.target.address);
        let block = now.scene.machine.heap()?.at(address).filter(|block| block.serial == serial);
        let Some(block) = block.filter(|block| block.freed.is_none()) else {
            let known = self.known.get_mut(&serial)?;
            if known.state == State::Hidden {
                known.draw_freed(draft);
            }
            return Some(known.card);
        };
        let typed = || Object::typed(block, lead.aim.address, lead.aim.pointee.clone());
        let is_current = |known: &&Known| {
            known.state != State::Hidden && known.object.range == block.range() && known.object.rank() >= typed().rank()
        };
        if let Some(known) = self.known.get(&serial).filter(is_current) {
            return Some(known.card);
        }
        let object = now.locator.block(block, &lead.aim);
        let has_header = object.start - block.address > MAX_HEADER;
        let is_libraries = block.number == 0 || has_header || object.ty.as_ref().is_some_and(|ty| ty.is_private());
        if is_libraries || self.brought == MAX_AT_ONCE {
            return None;
        }
        let known = self.known.entry(serial).or_insert_with(|| {
            let card = draft.new_card();
            draft.timeline.blocks.push(Block { card, process: now.scene.process, ..Block::default() });
            Known { card, object: object.clone(), state: State::Hidden, cells: Vec::new(), shape: 0 }
        });
        (known.object, known.state, self.brought) = (object, State::Due, self.brought + 1);
        self.due.push(serial);
        Some(known.card)
    }

    /// Notes that `block` has been freed.
    pub fn free(&mut self, draft: &mut Draft, now: Now<'_>, cells: &mut Cells, block: &HeapBlock) {
        cells.end_block(block.serial);
        // A container that had its elements there shows them no longer.
        cells.touch(&block.range());
        let Some(known) = self.known.get_mut(&block.serial).filter(|known| known.state == State::Live) else { return };
        known.drop_cells(cells);
        known.draw_freed(draft);
        known.set_titles(draft, &format!("{} freed", known.object.name), &known.summary(now, block));
        cells.released.push(block.serial);
    }

    /// For when it is not known which blocks have been freed.
    pub fn find_freed(&mut self, draft: &mut Draft, now: Now<'_>, cells: &mut Cells) {
        let live =
            self.known.values().filter(|known| known.state == State::Live).filter_map(|known| known.object.block());
        let as_now = |old: &HeapBlock| now.scene.machine.heap()?.at_step(old.address, old.given_at).copied();
        let freed: Vec<_> = live.filter_map(as_now).filter(|block| block.freed.is_some()).collect();
        freed.iter().for_each(|block| self.free(draft, now, cells, block));
    }

    /// Reads the cells that may have changed, and draws the blocks that they lead to, and so on.
    pub fn refresh(&mut self, draft: &mut Draft, now: Now<'_>, cells: &mut Cells) {
        self.brought = 0;
        cells.refresh(draft, now, self);
        while !self.due.is_empty() {
            for serial in std::mem::take(&mut self.due) {
                self.known.entry(serial).and_modify(|known| known.draw(draft, now, cells));
            }
            cells.refresh(draft, now, self);
        }
        while let Some(serial) = cells.released.pop() {
            let known =
                self.known.get_mut(&serial).filter(|known| known.state == State::Freed && !cells.leads_to(serial));
            if let Some(known) = known {
                known.hide(draft);
            }
        }
    }

    /// Takes all out of view, along with the cells of their process. One that is met again has its old card.
    pub fn hide_all(&mut self, draft: &mut Draft) {
        for known in self.known.values_mut().filter(|known| known.state != State::Hidden) {
            known.cells.clear();
            known.hide(draft);
        }
    }
}
