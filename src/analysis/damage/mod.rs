//! Watches the slots that a frame needs intact to return, and accounts for any that is overwritten.

mod account;

pub use account::{Caller, Content, Incident, Mark, Neighbour, Slot};

use super::shadow::Shadow;
use crate::{
    binary::register::{CALLEE_SAVED, RBP},
    code::Code,
    run::{Activation, ControlStack, Demand, Event, Kind, MIRROR_PAGE, Machine, Observer, Origin, RoutineId},
    unwind::{CfiWalk, Frame, Memory},
};
use account::{code_at, source_line};
use rustc_hash::{FxHashMap, FxHashSet};

/// A wild write can hit any number of slots, and the first few tell the story.
const MOST_INCIDENTS: usize = 16;
const MOST_SLOTS: usize = 32;
/// How many untraced frames may lie on the top activation.
const MOST_UNTRACED: usize = 64;

#[derive(Clone, Copy)]
struct Guard {
    address: u64,
    content: Content,
    value: u64,
    /// The last event at which it was intact, or 0.
    seen: u64,
    /// The incident and the slot in it, once it is overwritten.
    report: Option<(u16, u16)>,
}

#[derive(Default)]
struct Live {
    /// The callee-saved registers at its entry.
    entry: Option<[u64; 6]>,
    guards: Vec<Guard>,
    /// Where its current line starts.
    line: Option<u64>,
}

/// A thread's last event with a machine.
#[derive(Default)]
struct Previous {
    mark: Mark,
    /// The activation that ran on from there, and where its line starts.
    running: Option<(u64, Option<u64>)>,
}

/// Finds damage. It reads what snapshots there are, and sees a hijacked `ret` even without one.
pub struct Watch {
    /// The first few, in order.
    pub incidents: Vec<Incident>,
    lives: Shadow<Live>,
    previous: FxHashMap<u32, Previous>,
    canaries: FxHashMap<RoutineId, Option<i64>>,
    damaged_stacks: FxHashSet<u32>,
    top_entry: Option<[u64; 6]>,
    /// The last event was a tail-called function's return, so the next is that of one whose frame is long gone.
    mid_return: bool,
    snapshots_wanted: u64,
}

impl Watch {
    /// A watch that looks at each of the first so many events, and after them at no call or return.
    pub fn new(snapshots_wanted: u64) -> Self {
        let (incidents, lives, previous, canaries, damaged_stacks) = Default::default();
        Self {
            incidents,
            lives,
            previous,
            canaries,
            damaged_stacks,
            top_entry: None,
            mid_return: false,
            snapshots_wanted,
        }
    }

    /// Whether anything on this stack has been overwritten so far.
    pub fn has_damaged(&self, stack: &ControlStack) -> bool {
        self.damaged_stacks.contains(&stack.number)
    }

    /// The callee-saved registers that the last event's top activation was entered with.
    pub fn entry_registers(&self) -> Option<[u64; 6]> {
        self.top_entry
    }

    /// Notes what the top activation has gained, and gives each slot that has changed, with its frame's index.
    fn inspect(&mut self, event: &Event<'_>, machine: &Machine, top: &Activation) -> Vec<(usize, usize, u64)> {
        let (memory, frames) = (machine.current(), event.stack.frames());
        let lives = self.lives.of(event);
        let newest = lives.len() - 1;
        if matches!(event.kind, Kind::Call) {
            lives[newest].entry = Some(CALLEE_SAVED.map(|register| machine.registers.get(register).unwrap_or(0)));
        }
        let mut walk = CfiWalk::new(event.modules, &memory, machine.registers).take(MOST_UNTRACED);
        let routine = &event.program[top.routine];
        let is_gone = event.program.has_left(top);
        let frame = walk.find(|frame| frame.cfa == top.cfa() && (is_gone || routine.contains(frame.inside())));
        // Untraced code may have jumped out of the activations, and be using their memory.
        if frame.is_none() && event.program.routine_at(event.modules, machine.registers.pc()).is_none() {
            return Vec::new();
        }
        if is_gone {
            lives[newest].guards.retain(|guard| guard.content == Content::ReturnAddress);
        } else if let Some(frame) = &frame {
            lives[newest].guard_saved(top, frame, &memory);
        }
        // A function may save registers only on the path that makes calls.
        if let (Kind::Call, Origin::Call, Some(frame)) = (event.kind, top.origin, walk.next())
            && let Some(parent) =
                newest.checked_sub(1).filter(|&at| frames.at(at).cfa() == frame.cfa && !frames.at(at).left)
        {
            lives[parent].guard_saved(&frames.at(parent), &frame, &memory);
        }
        if let (Kind::Built { .. }, Some((image, function))) = (event.kind, &routine.code)
            && let Some(offset) =
                *self.canaries.entry(top.routine).or_insert_with(|| Code::of(function, image).prologue().canary)
            && let address = top.cfa().wrapping_add_signed(offset)
            && let Some(value) = memory.word(address)
        {
            lives[newest].guard(address, Content::Canary, value);
        }

        // An epilogue frees the slots that it has popped; at the `ret` they still show what it popped.
        let at_ret = matches!(event.kind, Kind::Return(_) | Kind::Hijack { .. });
        let floor = machine.standing.filter(|_| at_ret).unwrap_or(machine.registers).rsp();
        let (mut pages, mut changed) = (Pages::new(&memory), Vec::new());
        let mut read = |index: usize| {
            let (live, mut current) = (&mut lives[index], false);
            live.guard_return(event, &frames.at(index));
            for (number, guard) in
                live.guards.iter_mut().enumerate().filter(|(_, g)| index < newest || g.address >= floor)
            {
                let Some(word) = pages.word(guard.address) else { continue };
                current = true;
                if word == guard.value {
                    guard.seen = event.seq;
                } else {
                    changed.push((index, number, word));
                }
            }
            current || live.guards.is_empty() || index == newest
        };
        // A frame belongs to the last activation that was handed it. Only the two ends of a deep stack are current.
        let older = |&index: &usize| frames.slice(..=index).without_newest_frame().len().checked_sub(1);
        let gap = std::iter::successors(Some(newest), older).find(|&index| !read(index)).unwrap_or(0);
        let mut index = 0;
        while index < gap {
            let rsp = frames.at(index).rsp;
            index += frames.slice(index..).partition_point(|activation| activation.rsp == rsp).max(1);
            if index > gap || !read(index - 1) {
                break;
            }
        }
        changed
    }

    fn report(&mut self, event: &Event<'_>, index: usize, number: usize, after: u64) {
        self.damaged_stacks.insert(event.stack.number);
        let (guard, owner) = (self.lives.of(event)[index].guards[number], &event.stack.frames().at(index));
        let leads = |address| (guard.content == Content::ReturnAddress).then(|| code_at(event, address)).flatten();
        let Some((incident, slot)) = guard.report.or_else(|| {
            let incident = self.incident(event, guard.seen, guard.address)?;
            let slots = &mut self.incidents[incident].slots;
            (slots.len() < MOST_SLOTS).then_some(())?;
            slots.push(Slot {
                address: guard.address,
                content: guard.content,
                function: event.program[owner.routine].name.clone(),
                before: guard.value,
                after: guard.value,
                leads: [leads(guard.value), None],
            });
            Some((incident as u16, slots.len() as u16 - 1))
        }) else {
            return;
        };
        self.lives.of(event)[index].guards[number].report = Some((incident, slot));
        let incident = &mut self.incidents[usize::from(incident)];
        let slot = &mut incident.slots[usize::from(slot)];
        if slot.after != after {
            (slot.after, slot.leads[1]) = (after, leads(after));
        }
        if matches!(event.kind, Kind::Hijack { .. }) && index + 1 == event.stack.depth() && guard.address == owner.rsp {
            incident.hijack.get_or_insert_with(|| (slot.function.clone(), after));
        }
    }

    /// The incident that a slot belongs to, if it was last intact at the event `seen`.
    fn incident(&mut self, event: &Event<'_>, seen: u64, address: u64) -> Option<usize> {
        let previous = self.previous.get(&event.thread).filter(|previous| previous.mark.seq == seen);
        let (running, line) = previous.and_then(|previous| previous.running).unzip();
        let line = line.flatten().and_then(|pc| source_line(event, pc));
        let found_at = Mark::of(event);
        // A loop overwrites slot after slot, at one line or between its calls.
        let continues = |last: &Incident| {
            last.thread == event.thread
                && last.line == line
                && (last.found_at == found_at || line.is_some() && last.running == running)
        };
        if self.incidents.last().is_some_and(continues) {
            return Some(self.incidents.len() - 1);
        }
        (self.incidents.len() < MOST_INCIDENTS).then_some(())?;
        let bare = (seen > 0).then_some(Mark { seq: seen, is_numbered: true, what: None });
        let intact_at = previous.map(|previous| previous.mark.clone()).or(bare);
        self.incidents.push(Incident { intact_at, line, running, ..Incident::found(event, address) });
        Some(self.incidents.len() - 1)
    }

    fn look(&mut self, event: &Event<'_>, top: &Activation) {
        let mut changed = event.machine.map(|machine| self.inspect(event, machine, top)).unwrap_or_default();
        let lives = self.lives.of(event);
        let newest = lives.len() - 1;
        if let (Kind::Hijack { to }, None) = (event.kind, event.machine) {
            lives[newest].guard_return(event, top);
            let number = lives[newest].guards.iter().position(|guard| guard.content == Content::ReturnAddress);
            changed.extend(number.map(|number| (newest, number, to)));
        }
        changed.sort_by_key(|&(index, number, _)| lives[index].guards[number].address);
        if let Kind::Line { pc } = event.kind {
            lives[newest].line = Some(pc);
        }
        self.top_entry = lives[newest].entry;
        let is_return = matches!(event.kind, Kind::Return(_));
        let runs =
            if is_return { event.stack.frames().without_newest_frame().len().checked_sub(1) } else { Some(newest) };
        let running = runs.map(|index| (event.stack.frames().at(index).id, lives[index].line));
        for (index, number, after) in changed {
            self.report(event, index, number, after);
        }
        self.previous.insert(event.thread, Previous { mark: Mark::of(event), running });
    }
}

impl Live {
    fn guard(&mut self, address: u64, content: Content, value: u64) {
        if self.guards.iter().all(|guard| guard.content != content) {
            self.guards.push(Guard { address, content, value, seen: 0, report: None });
        }
    }

    /// A library call is reported before its `call` has pushed anything.
    fn guard_return(&mut self, event: &Event<'_>, activation: &Activation) {
        if activation.return_address != 0 && event.program[activation.routine].code.is_some() {
            self.guard(activation.rsp, Content::ReturnAddress, activation.return_address);
        }
    }

    fn guard_saved(&mut self, activation: &Activation, frame: &Frame, memory: &impl Memory) {
        for (number, register) in CALLEE_SAVED.into_iter().enumerate() {
            let slot = frame.slot_of(register).filter(|slot| (frame.registers.rsp()..frame.cfa).contains(slot));
            let entry = if register == RBP { Some(activation.rbp) } else { self.entry.map(|entry| entry[number]) };
            if let Some((slot, value)) = slot.and_then(|slot| Some((slot, entry.or_else(|| memory.word(slot))?))) {
                self.guard(slot, Content::Saved(register), value);
            }
        }
    }
}

/// Reads many neighbouring words with one look-up for each page.
struct Pages<'a, M> {
    memory: &'a M,
    start: Option<u64>,
    bytes: [u8; MIRROR_PAGE],
    length: usize,
}

impl<'a, M: Memory> Pages<'a, M> {
    fn new(memory: &'a M) -> Self {
        Self { memory, start: None, bytes: [0; MIRROR_PAGE], length: 0 }
    }

    fn word(&mut self, address: u64) -> Option<u64> {
        let start = address - address % MIRROR_PAGE as u64;
        if self.start.replace(start) != Some(start) {
            self.length = self.memory.read(start, &mut self.bytes);
        }
        self.bytes[..self.length].get((address - start) as usize..)?.first_chunk().copied().map(u64::from_le_bytes)
    }
}

impl Observer for Watch {
    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        self.snapshots_wanted = self.snapshots_wanted.saturating_sub(1);
        self.top_entry = None;
        let ends_tail_call = matches!(event.kind, Kind::Return(_))
            && event.stack.top().is_some_and(|top| top.origin == Origin::TailCall);
        let shares_ret = std::mem::replace(&mut self.mid_return, ends_tail_call);
        let looks = match event.kind {
            Kind::Hijack { .. } => true,
            Kind::Return(_) if shares_ret => false,
            // An unwind shows the machine as it is afterwards.
            Kind::Unwind(_) | Kind::Reread | Kind::Grown { .. } => false,
            Kind::Call | Kind::Built { .. } | Kind::Return(_) if self.snapshots_wanted == 0 => false,
            _ => event.machine.is_some() && event.stack.top().is_some_and(|top| !top.hijacked),
        };
        if let Some(top) = event.stack.top().filter(|_| looks) {
            self.look(event, top);
        }
        if let Kind::ThreadEnd(_) = event.kind {
            self.previous.remove(&event.thread);
        }
        self.lives.release(event);
    }

    fn demand(&self, _: &ControlStack) -> Demand {
        if self.snapshots_wanted > 0 { Demand { calm: 0, ..Demand::CALLS } } else { Demand::CALLS }
    }
}
