//! Keeps the cards of every stack, the statics and the heap up to date, from what each thread has stored.

use super::{
    cells::Cells,
    draft::{Draft, Now, intern},
    frames::Frames,
    heap::Blocks,
    nodes::Nodes,
    registers::RegisterTracks,
    stack::Stack,
    statics,
};
use crate::{
    analysis::scene::Phase,
    binary::register::RBP,
    report::timeline::Id,
    run::{Event, HeapBlock, Write, Writer},
};
use rustc_hash::FxHashMap;
use std::ops::Range;

#[derive(Default)]
struct Process {
    cells: Cells,
    blocks: Blocks,
    /// The card of the statics that its threads share, once they have been looked for.
    statics: Option<Option<Id>>,
    /// What [`Heap::changes`](crate::run::Heap::changes) was at its last step.
    heap_changes: u64,
}

/// What a thread has done since its last step.
#[derive(Default)]
struct Thread {
    /// See [`Stores::unseen`](crate::run::Stores::unseen).
    seen: [usize; 3],
    writes: Vec<Write>,
    freed: Vec<HeapBlock>,
    /// Those are not all.
    has_missed: bool,
    /// The machine's step then.
    step: Option<u32>,
    /// The list of its cards of statics.
    statics: Option<Id>,
}

#[derive(Default)]
pub(super) struct Memory {
    pub frames: Frames,
    registers: RegisterTracks,
    processes: FxHashMap<u32, Process>,
    threads: FxHashMap<u32, Thread>,
    /// By their numbers.
    stacks: FxHashMap<u32, Stack>,
    /// Where the last traced instruction has stored, until its sentence is told. A line or a call may come between.
    pub last_store: Option<u64>,
}

fn note_store(draft: &mut Draft, Range { start, end }: Range<u64>) {
    let (step, stores) = (draft.step() as u64, &mut draft.timeline.stores.0);
    match stores.last_mut().filter(|[at, address, size]| *at == step && (*address..=address + size).contains(&start)) {
        Some([_, address, size]) => *size = (end - *address).max(*size),
        None => stores.push([step, start, end - start]),
    }
}

impl Memory {
    /// Keeps what the thread of `event` has stored for its next step. Show it every event while steps are taken.
    #[inline]
    pub fn collect(&mut self, event: &Event<'_>) {
        let thread = self.threads.entry(event.thread).or_default();
        let (writes, freed, is_all) = event.stores.unseen(&mut thread.seen);
        thread.writes.extend_from_slice(writes);
        thread.freed.extend_from_slice(freed);
        thread.has_missed |= !is_all;
    }

    /// Sets the tracks of memory and registers for the next step. Gives the place that its newest own frame is at.
    pub fn update(&mut self, draft: &mut Draft, now: Now<'_>, nodes: &Nodes) -> Id {
        let (scene, machine, step) = (now.scene, &now.scene.machine, draft.step());
        let registers =
            machine.standing.as_ref().filter(|_| scene.phase == Phase::Returning).unwrap_or(&machine.registers);
        self.registers.update(draft, now, registers);
        let Process { cells, .. } = self.processes.entry(scene.process).or_default();
        let stack = self.stacks.entry(scene.stack.number).or_default();
        stack.process = scene.process;
        let drawn = stack.update(draft, now, nodes, cells, &self.frames.layouter, registers);
        let list = stack.list(draft, cells);
        self.apply_stores(draft, now);

        let Process { cells, blocks, statics: shared, heap_changes } = self.processes.entry(scene.process).or_default();
        let (stack, thread) =
            (self.stacks.entry(scene.stack.number).or_default(), self.threads.entry(scene.thread).or_default());
        self.frames.draw(draft, now, stack, cells, registers);
        if let Some(heap) = machine.heap()
            && std::mem::replace(heap_changes, heap.changes()) != heap.changes()
        {
            cells.touch_reused(heap);
        }
        if thread.statics.is_none() && machine.is_logged {
            let shared = *shared.get_or_insert_with(|| statics::card(draft, now, cells, false));
            let cards = shared.into_iter().chain(statics::card(draft, now, cells, true)).collect();
            thread.statics = Some(intern(&mut draft.timeline.lists, cards));
        }
        blocks.refresh(draft, now, cells);

        let rbp = registers.get(RBP).filter(|rbp| rbp.abs_diff(registers.rsp()) < 1 << 32);
        let (rsp, rbp) = drawn.map_or((registers.rsp(), rbp), |(rsp, drawn)| (rsp, drawn.or(rbp)));
        let timeline = &mut draft.timeline;
        timeline.stack.set(step, list);
        timeline.statics.set(step, thread.statics.unwrap_or(0));
        timeline.rsp.set(step, rsp);
        timeline.rbp.set(step, rbp.unwrap_or(0));
        let newest = stack.levels.iter().rfind(|level| level.is_own).and_then(|level| level.shown.as_ref());
        match newest.map_or(0, |shown| draft.card(shown.card).place.last() as Id) {
            0 => draft.place(&machine.modules, machine.registers.pc(), registers.pc()),
            waits_at => waits_at,
        }
    }

    fn apply_stores(&mut self, draft: &mut Draft, now: Now<'_>) {
        let (scene, machine) = (now.scene, &now.scene.machine);
        let Process { cells, blocks, .. } = self.processes.entry(scene.process).or_default();
        let thread = self.threads.entry(scene.thread).or_default();
        let (since, has_missed) = (thread.step.replace(machine.step), std::mem::take(&mut thread.has_missed));
        for write in thread.writes.drain(..) {
            let stacks = self.stacks.values_mut().filter(|stack| stack.process == scene.process);
            let is_in_frame = stacks.fold(false, |is_in_frame, stack| stack.note_store(&write) | is_in_frame);
            let is_traced = matches!(write.stamp.writer(), Writer::Instruction(_));
            self.last_store = Some(write.range.start).filter(|_| is_traced);
            // Most of what a library writes is its own business.
            let is_in_block = || {
                machine
                    .heap()
                    .and_then(|heap| heap.at(write.range.start))
                    .is_some_and(|it| it.number > 0 && it.given_at < write.stamp.step && it.freed.is_none())
            };
            if cells.touch(&write.range) || is_in_frame || is_traced || is_in_block() {
                note_store(draft, write.range);
            }
        }
        thread.freed.drain(..).for_each(|block| blocks.free(draft, now, cells, &block));
        if let Some(since) = since.filter(|_| has_missed || !machine.is_logged) {
            cells.touch_all(machine, since).into_iter().for_each(|range| note_store(draft, range));
            blocks.find_freed(draft, now, cells);
            let levels = self
                .stacks
                .values_mut()
                .filter(|stack| stack.process == scene.process)
                .flat_map(|stack| &mut stack.levels);
            for level in levels.filter(|level| level.is_own && machine.written_at(level.reach()) > since) {
                level.scan(machine);
                level.written_since(machine, since).into_iter().for_each(|range| note_store(draft, range));
            }
        }
    }

    /// The name of what the last instruction has stored to, and the texts of its value and of where that leads.
    pub fn last_stored(&self, draft: &mut Draft, process: u32) -> Option<[Id; 3]> {
        let cell = self.processes.get(&process)?.cells.at(self.last_store?)?;
        let [value, pointee] = [0, 1].map(|part| draft.card(cell.card).parts[cell.part + part].last() as Id);
        Some([draft.text(&cell.name), value, pointee])
    }

    /// Shows the stack of `event` as it was last seen, down to its top activation. Gives the place that this was at.
    pub fn unwind(&mut self, draft: &mut Draft, event: &Event<'_>) -> Option<Id> {
        self.registers.forget(draft);
        let (stack, Process { cells, .. }) =
            self.stacks.get_mut(&event.stack.number).zip(self.processes.get_mut(&event.process))?;
        stack.cut(draft, cells, event.stack.depth());
        let (list, step) = (stack.list(draft, cells), draft.step());
        // A frame that comes out of a fold now has no layout to show.
        let is_drawn = stack.shown.iter().all(|&index| stack.levels[index].is_filled() || !stack.levels[index].is_own);
        draft.timeline.stack.set(step, if is_drawn { list } else { 0 });
        draft.timeline.rsp.set(step, 0_u64);
        draft.timeline.rbp.set(step, 0_u64);
        let card = stack.levels.last()?.shown.as_ref()?.card;
        Some(draft.card(card).place.last() as Id).filter(|&place| place > 0 && is_drawn)
    }

    /// The thread of `event` has ended, or begun again. Its last step stays as it was drawn.
    pub fn end_thread(&mut self, draft: &mut Draft, event: &Event<'_>) {
        self.threads.remove(&event.thread);
        if let Some((mut stack, process)) =
            self.stacks.remove(&event.stack.number).zip(self.processes.get_mut(&event.process))
        {
            stack.cut(draft, &mut process.cells, 0);
        }
    }

    /// Nothing is known at the next step, and everything has to be read again afterwards. The same goes for just one
    /// `process`, which becomes another program.
    pub fn forget(&mut self, draft: &mut Draft, process: Option<u32>) {
        let is_meant = |number| process.is_none_or(|only| only == number);
        self.stacks.retain(|_, stack| !is_meant(stack.process));
        self.threads.retain(|_, _| process.is_some());
        for (_, Process { cells, blocks, statics, .. }) in
            self.processes.iter_mut().filter(|(number, _)| is_meant(**number))
        {
            blocks.hide_all(draft);
            (*cells, *statics) = Default::default();
        }
        self.processes.retain(|number, _| process != Some(*number));
        self.hide(draft);
    }

    /// The next step shows no memory and no registers.
    pub fn hide(&mut self, draft: &mut Draft) {
        self.registers.forget(draft);
        let (step, timeline) = (draft.step(), &mut draft.timeline);
        [&mut timeline.stack, &mut timeline.statics, &mut timeline.rsp, &mut timeline.rbp]
            .into_iter()
            .for_each(|track| track.set(step, 0_u64));
    }
}
