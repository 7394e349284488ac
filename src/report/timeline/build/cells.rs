//! The cells that are on show. Each is read again only when something that it rests on changes: its own bytes, the
//! bytes that it leads to, or the life of its target. So a step costs what it has changed.

use super::{
    draft::{Draft, Now, intern},
    heap::Blocks,
    reading::{Reader, Reading},
};
use crate::{
    analysis::objects::{Aim, Target},
    report::timeline::{Arrow, Id},
    run::{Heap, HeapBlock, Machine, overlap},
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    rc::Rc,
};

/// Memory is watched in pieces of so many bytes, unless a range has more than so many of them.
const GRANULE: u64 = 16;
const MAX_GRANULES: u64 = 256;

/// An index in [`Cells::all`].
pub(super) type CellId = u32;

pub(super) struct Cell {
    pub card: Id,
    /// The first of its parts in the card.
    pub part: usize,
    /// What a sentence calls it.
    pub name: Rc<str>,
    /// Its own bytes. A register has none.
    pub range: Range<u64>,
    pub reader: Reader,
}

struct Watched {
    cell: Cell,
    consulted: Vec<Range<u64>>,
    targets: Targets,
    /// Where its own bytes were last stored to.
    stored: Option<u64>,
    is_dirty: bool,
}

/// What a cell leads to.
#[derive(Default)]
struct Targets {
    /// Outside the heap.
    addresses: Vec<u64>,
    /// By their serial numbers.
    blocks: Vec<u32>,
    /// Its keys in [`Cells::dangling`].
    ended: Vec<u64>,
}

/// What lies at an address.
struct Tenant {
    named: Option<Target>,
    /// Far quicker to look up than the name.
    block: Option<HeapBlock>,
}

impl Tenant {
    fn at(now: Now<'_>, address: u64) -> Self {
        let block = now.scene.machine.heap().and_then(|heap| heap.at(address)).copied();
        Self { named: now.locator.locate(&Aim::at(address, None), None), block }
    }
}

/// The cells of one process.
#[derive(Default)]
pub(super) struct Cells {
    all: Vec<Option<Watched>>,
    free: Vec<CellId>,
    dirty: Vec<CellId>,
    by_granule: FxHashMap<u64, Vec<CellId>>,
    /// Those that watch a range too long for that.
    wide: Vec<CellId>,
    by_target: BTreeSet<(u64, CellId)>,
    by_block: FxHashMap<u32, FxHashSet<CellId>>,
    /// Those that show what has taken their ended target's place: by its address, with what that was.
    dangling: BTreeMap<(u64, CellId), Tenant>,
    /// The blocks that have lost their last pointer.
    pub released: Vec<u32>,
}

fn granules(range: &Range<u64>) -> Range<u64> {
    if range.is_empty() { 0..0 } else { range.start / GRANULE..range.end.div_ceil(GRANULE) }
}

fn is_wide(range: &Range<u64>) -> bool {
    let granules = granules(range);
    granules.end - granules.start > MAX_GRANULES
}

fn remove_one(ids: &mut Vec<CellId>, id: CellId) {
    if let Some(index) = ids.iter().rposition(|other| *other == id) {
        ids.swap_remove(index);
    }
}

impl Cells {
    fn watched(&mut self, id: CellId) -> &mut Watched {
        self.all[id as usize].as_mut().expect("a cell is forgotten everywhere when it goes")
    }

    fn watch(&mut self, id: CellId, range: &Range<u64>) {
        match is_wide(range) {
            true => self.wide.push(id),
            false => granules(range).for_each(|granule| self.by_granule.entry(granule).or_default().push(id)),
        }
    }

    fn unwatch(&mut self, id: CellId, range: &Range<u64>) {
        match is_wide(range) {
            true => remove_one(&mut self.wide, id),
            false => granules(range).for_each(|granule| remove_one(self.by_granule.entry(granule).or_default(), id)),
        }
    }

    fn mark(&mut self, id: CellId) {
        if !std::mem::replace(&mut self.watched(id).is_dirty, true) {
            self.dirty.push(id);
        }
    }

    /// It is read at the next [`Cells::refresh`].
    pub fn add(&mut self, cell: Cell) -> CellId {
        let id = self.free.pop().unwrap_or(self.all.len() as CellId);
        self.all.resize_with(self.all.len().max(id as usize + 1), || None);
        self.watch(id, &cell.range);
        let (consulted, targets, stored, is_dirty) = Default::default();
        self.all[id as usize] = Some(Watched { cell, consulted, targets, stored, is_dirty });
        self.mark(id);
        id
    }

    pub fn remove(&mut self, id: CellId) {
        self.forget_reading(id);
        let range = self.watched(id).cell.range.clone();
        self.unwatch(id, &range);
        self.all[id as usize] = None;
        self.free.push(id);
    }

    fn forget_reading(&mut self, id: CellId) {
        let watched = self.watched(id);
        let (consulted, Targets { addresses, blocks, ended }) =
            (std::mem::take(&mut watched.consulted), std::mem::take(&mut watched.targets));
        consulted.iter().for_each(|range| self.unwatch(id, range));
        addresses.into_iter().for_each(|address| _ = self.by_target.remove(&(address, id)));
        for serial in blocks {
            let pointers = self.by_block.entry(serial).or_default();
            self.released.extend((pointers.remove(&id) && pointers.is_empty()).then_some(serial));
        }
        ended.into_iter().for_each(|address| _ = self.dangling.remove(&(address, id)));
    }

    /// Gives a cell that shows a register that register's new `word`.
    pub fn set_word(&mut self, id: CellId, word: u64) {
        if let Reader::Register { word: old, .. } = &mut self.watched(id).cell.reader
            && std::mem::replace(old, word) != word
        {
            self.mark(id);
        }
    }

    /// Notes a store, and says whether any cell shows something of it.
    pub fn touch(&mut self, stored: &Range<u64>) -> bool {
        let near: Vec<_> = match is_wide(stored) {
            true => (0..self.all.len() as CellId).filter(|&id| self.all[id as usize].is_some()).collect(),
            false => {
                let listed = granules(stored).filter_map(|granule| self.by_granule.get(&granule));
                listed.flatten().chain(&self.wide).copied().collect()
            }
        };
        let mut is_shown = false;
        for id in near {
            let watched = self.watched(id);
            let is_own = overlap(&watched.cell.range, stored);
            watched.stored = if is_own { Some(stored.start.max(watched.cell.range.start)) } else { watched.stored };
            if is_own || watched.consulted.iter().any(|range| overlap(range, stored)) {
                self.mark(id);
                is_shown = true;
            }
        }
        is_shown
    }

    /// For when the stores are not known: every cell is to be read again. Gives those written after `step`.
    pub fn touch_all(&mut self, machine: &Machine, step: u32) -> Vec<Range<u64>> {
        let ids: Vec<_> = (0..self.all.len() as CellId).filter(|&id| self.all[id as usize].is_some()).collect();
        ids.into_iter().for_each(|id| self.mark(id));
        let ranges = self.all.iter().flatten().map(|watched| watched.cell.range.clone());
        ranges.filter(|range| !range.is_empty() && machine.written_at(range.clone()) > step).collect()
    }

    /// What had these addresses has ended, as a frame or an array of variable length does.
    pub fn touch_pointers_to(&mut self, addresses: Range<u64>) {
        let pointers = self.by_target.range((addresses.start, 0)..(addresses.end.max(addresses.start), 0));
        Vec::from_iter(pointers.map(|(_, id)| *id)).into_iter().for_each(|id| self.mark(id));
    }

    /// The block of this serial number has been freed or resized.
    pub fn end_block(&mut self, serial: u32) {
        Vec::from_iter(self.by_block.get(&serial).into_iter().flatten().copied())
            .into_iter()
            .for_each(|id| self.mark(id));
    }

    /// A frame or a block is drawn anew at these addresses, where it may have taken an ended one's place.
    pub fn touch_dangling(&mut self, now: Now<'_>, addresses: Range<u64>) {
        let mut tenants = FxHashMap::default();
        let pointers = self.dangling.range((addresses.start, 0)..(addresses.end.max(addresses.start), 0));
        let pointers = pointers.filter(|&(&(address, _), shown)| {
            tenants.entry(address).or_insert_with(|| Tenant::at(now, address)).named != shown.named
        });
        Vec::from_iter(pointers.map(|((_, id), _)| *id)).into_iter().for_each(|id| self.mark(id));
    }

    /// Blocks of `heap` have come or gone.
    pub fn touch_reused(&mut self, heap: &Heap) {
        let pointers = self.dangling.iter().filter(|((address, _), shown)| heap.at(*address) != shown.block.as_ref());
        Vec::from_iter(pointers.map(|((_, id), _)| *id)).into_iter().for_each(|id| self.mark(id));
    }

    pub fn leads_to(&self, serial: u32) -> bool {
        self.by_block.get(&serial).is_some_and(|pointers| !pointers.is_empty())
    }

    /// The cell that has the byte at `address`.
    pub fn at(&self, address: u64) -> Option<&Cell> {
        let near = self.by_granule.get(&(address / GRANULE))?.iter().filter_map(|&id| self.all[id as usize].as_ref());
        near.map(|watched| &watched.cell).find(|cell| cell.range.contains(&address))
    }

    /// Reads those that may have changed. `blocks` learns of each that a pointer leads to.
    pub fn refresh(&mut self, draft: &mut Draft, now: Now<'_>, blocks: &mut Blocks) {
        while let Some(id) = self.dirty.pop() {
            let Some(watched) = self.all[id as usize].as_mut().filter(|watched| watched.is_dirty) else { continue };
            watched.is_dirty = false;
            let reading = watched.cell.reader.read(now, &watched.cell.range, watched.stored);
            self.forget_reading(id);
            self.show(draft, now, blocks, id, reading);
        }
    }

    fn show(&mut self, draft: &mut Draft, now: Now<'_>, blocks: &mut Blocks, id: CellId, reading: Reading) {
        let Reading { mut value, is_pointer, leads, mut consulted } = reading;
        let (mut arrows, mut targets) = (Vec::new(), Targets::default());
        for lead in &leads {
            let (serial, dangles) = (lead.target.block(), lead.target.dangling);
            let block = serial.and_then(|serial| blocks.meet(draft, now, serial, lead));
            let address = lead.target.anchor().filter(|_| serial.is_none() || block.is_some());
            arrows.push(Arrow { address: address.unwrap_or(0), block, dangles });
            match serial {
                Some(serial) => {
                    targets.blocks.extend(self.by_block.entry(serial).or_default().insert(id).then_some(serial))
                }
                // Of a pointer inside it, a value says only that the frame is dead, and that stays so.
                None if dangles && !is_pointer => continue,
                None => targets.addresses.extend(address.filter(|&address| self.by_target.insert((address, id)))),
            }
            if dangles {
                self.dangling.insert((lead.target.address, id), Tenant::at(now, lead.target.address));
                targets.ended.push(lead.target.address);
            }
        }
        let pointee = leads
            .first()
            .filter(|_| is_pointer)
            .map(|lead| format!(" → {}", now.wording.pointee(&lead.target.pointee)));
        let own = self.watched(id).cell.range.clone();
        consulted.retain(|range| range.start < own.start || own.end < range.end);
        consulted.iter().for_each(|range| self.watch(id, range));
        let watched = self.watched(id);
        (watched.consulted, watched.targets) = (consulted, targets);
        if is_pointer && value.starts_with("0x") && matches!(watched.cell.reader, Reader::Typed { is_field: true, .. })
        {
            value = if leads[0].target.dangling { "✖" } else { "●" }.to_owned();
        }
        let arrows = if arrows.is_empty() { 0 } else { intern(&mut draft.timeline.arrows, arrows) };
        let content = [draft.text(&value), draft.text(pointee.as_deref().unwrap_or_default()), arrows];
        draft.set_cell(watched.cell.card, watched.cell.part, content);
    }
}
