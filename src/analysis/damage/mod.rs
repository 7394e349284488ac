//! Watches the slots that a frame needs intact to return, and accounts for any that is overwritten.
//!
//! A write to such a slot makes it a suspect. The thread's next event confirms the damage, unless the frame has ended
//! by then: an unwinder, and whatever follows a `longjmp`, write over frames that are already dead.

mod account;
mod slots;

pub use account::{Caller, Content, Incident, Mark, Neighbour, Slot};

use crate::{
    binary::RuntimeAddr,
    run::{ControlStack, Event, Kind, Machine, Observer, Origin, StoreKind},
    unwind::Memory,
};
use account::{code_at, source_line};
use rustc_hash::FxHashSet;
use slots::{Guard, Slots};
use std::ops::Range;

/// A wild write can hit any number of slots, and the first few tell the story.
const MAX_INCIDENTS: usize = 16;
const MAX_SLOTS: usize = 32;
/// How many untraced frames may lie on the top activation.
const MAX_UNTRACED: usize = 64;

/// A slot that has been written.
struct Suspect {
    guard: Guard,
    /// Its machine stack.
    stack: u32,
    /// The last event before the write.
    intact_at: Option<Mark>,
    /// The activation that was running, and where, if lines are stepped.
    running: Option<(u64, Option<RuntimeAddr>)>,
    /// The incident and the slot in it, once the damage is confirmed.
    report: Option<(usize, usize)>,
}

/// A thread's last event.
#[derive(Default)]
struct Previous {
    mark: Option<Mark>,
    /// Where it went on from there.
    pc: RuntimeAddr,
}

/// Finds damage. It sees a hijacked `ret` even where it has no memory.
#[derive(Default)]
pub struct Watch {
    /// The first few, in order.
    pub incidents: Vec<Incident>,
    suspects: Vec<Suspect>,
    /// Pushed words on other threads' stacks that have been written, each with what it was.
    foreign: Vec<(u64, u64)>,
    slots: Slots,
    /// By thread.
    previous: Vec<Previous>,
    has_lines: bool,
    damaged_stacks: FxHashSet<u32>,
    /// The last event was a tail-called function's return, so the next is that of one whose frame is long gone.
    mid_return: bool,
}

fn word_at(address: u64) -> Range<u64> {
    address..address.saturating_add(8)
}

impl Watch {
    /// Whether anything on this stack has been overwritten so far.
    pub fn has_damaged(&self, stack: &ControlStack) -> bool {
        self.damaged_stacks.contains(&stack.number)
    }

    fn suspect(&mut self, event: &Event<'_>, guard: Guard) {
        let is_known = |known: &Suspect| (known.guard.owner, known.guard.address) == (guard.owner, guard.address);
        if self.suspects.len() < MAX_INCIDENTS * MAX_SLOTS && !self.suspects.iter().any(is_known) {
            let previous = self.previous.get(event.thread as usize);
            let running =
                event.stack.top().map(|top| (top.id, previous.map(|previous| previous.pc).filter(|_| self.has_lines)));
            let intact_at = previous.and_then(|previous| previous.mark.clone());
            self.suspects.push(Suspect { guard, stack: event.stack.number, intact_at, running, report: None });
        }
    }

    /// `range` is about to be written.
    #[inline(never)]
    fn note_write(&mut self, event: &Event<'_>, machine: &Machine, range: Range<u64>) {
        let highest = event.stack.frames().first().map_or(0, |root| root.cfa());
        let is_own = range.start < highest || event.bounds.contains(&range.start);
        for address in (range.start & !7..range.end).step_by(8) {
            if let Some(guard) = (address < highest).then(|| self.slots.guard(event, machine, address)).flatten() {
                self.suspect(event, guard);
            } else if !is_own && self.foreign.len() < MAX_SLOTS && is_pushed(machine, address) {
                self.foreign.extend(machine.word(address).map(|value| (address, value)));
            }
        }
    }

    /// Whether the thread is in untraced code that may have jumped out of its activations, and be using their memory.
    fn may_have_left(event: &Event<'_>, machine: &Machine) -> bool {
        let has_frame = |cfa| machine.walk().take(MAX_UNTRACED).any(|frame| frame.cfa == cfa);
        event.program.routine_at(event.modules, machine.registers.pc()).is_none()
            && !event.stack.top().is_some_and(|top| has_frame(top.cfa()))
    }

    #[inline(never)]
    fn confirm(&mut self, event: &Event<'_>) {
        let frames = event.stack.frames();
        if let Some(machine) = event.machine {
            for (address, value) in
                self.foreign.extract_if(.., |(address, _)| event.bounds.contains(address)).collect::<Vec<_>>()
            {
                let guard = self.slots.guard(event, machine, address).filter(|_| !is_pushed(machine, address));
                guard.into_iter().for_each(|guard| self.suspect(event, Guard { value, ..guard }));
            }
        }
        let hijack = if let Kind::Hijack { to } = event.kind { event.stack.top().map(|top| (top, to)) } else { None };
        hijack.into_iter().for_each(|(top, _)| self.suspect(event, Guard::of_return_address(top, frames.len() - 1)));
        if event.machine.is_some_and(|machine| Self::may_have_left(event, machine)) {
            return;
        }
        let is_live = |guard: &Guard| frames.get(guard.index).is_some_and(|owner| owner.id == guard.owner);
        let mut suspects = std::mem::take(&mut self.suspects);
        suspects.sort_by_key(|suspect| suspect.guard.address);
        suspects.retain_mut(|suspect| {
            let (address, value) = (suspect.guard.address, suspect.guard.value);
            let popped = hijack.filter(|(top, _)| top.rsp == address).map(|(_, to)| to);
            match popped.or_else(|| event.machine?.word(address)) {
                _ if suspect.stack != event.stack.number => true,
                _ if !is_live(&suspect.guard) => false,
                Some(now) if now != value => self.report(event, suspect, now).is_some(),
                now => now.is_none() || suspect.report.is_some(),
            }
        });
        self.suspects = suspects;
    }

    fn report(&mut self, event: &Event<'_>, suspect: &mut Suspect, after: u64) -> Option<()> {
        self.damaged_stacks.insert(event.stack.number);
        let (guard, owner) = (suspect.guard, event.stack.frames().at(suspect.guard.index));
        let leads = |address| (guard.content == Content::ReturnAddress).then(|| code_at(event, address)).flatten();
        let (incident, slot) = suspect.report.or_else(|| {
            let incident = self.incident(event, suspect)?;
            let slots = Some(&mut self.incidents[incident].slots).filter(|slots| slots.len() < MAX_SLOTS)?;
            slots.push(Slot {
                address: guard.address,
                content: guard.content,
                function: event.program[owner.routine].name.clone(),
                before: guard.value,
                after: guard.value,
                leads: [leads(guard.value), None],
            });
            Some((incident, slots.len() - 1))
        })?;
        suspect.report = Some((incident, slot));
        let incident = &mut self.incidents[incident];
        let slot = &mut incident.slots[slot];
        if slot.after != after {
            (slot.after, slot.leads[1]) = (after, leads(after));
        }
        if matches!(event.kind, Kind::Hijack { .. })
            && guard.index + 1 == event.stack.depth()
            && guard.address == owner.rsp
        {
            incident.hijack.get_or_insert_with(|| (slot.function.clone(), after));
        }
        Some(())
    }

    /// The incident that a newly confirmed suspect belongs to.
    fn incident(&mut self, event: &Event<'_>, suspect: &Suspect) -> Option<usize> {
        let (address, (running, stepped)) = (suspect.guard.address, suspect.running.unzip());
        let write = event.machine.and_then(|machine| machine.last_write(word_at(address)));
        let writer = write.and_then(|write| event.program.address_of(write.writer()));
        let (line, found_at) = (writer.or(stepped.flatten()).and_then(|pc| source_line(event, pc)), Mark::of(event));
        // A loop overwrites slot after slot, at one line or between its calls.
        let continues = |last: &Incident| {
            last.thread == event.thread
                && last.line == line
                && (last.found_at == found_at || line.is_some() && last.running == running)
        };
        if !self.incidents.last().is_some_and(continues) {
            (self.incidents.len() < MAX_INCIDENTS).then_some(())?;
            let intact_at = suspect.intact_at.clone();
            self.incidents.push(Incident { intact_at, line, running, ..Incident::found(event, address) });
        }
        Some(self.incidents.len() - 1)
    }

    #[inline(always)]
    fn remember(&mut self, event: &Event<'_>, machine: &Machine) {
        if self.previous.len() <= event.thread as usize {
            self.previous.resize_with(event.thread as usize + 1, Previous::default);
        }
        let pc = match (event.kind, event.stack.top()) {
            (Kind::Return(_), Some(top)) => top.call_site(),
            _ => machine.registers.pc(),
        };
        // The log names the line of each write, so only snapshots are worth the words for each event.
        let mark = if machine.is_logged { Mark::unworded(event) } else { Mark::of(event) };
        self.has_lines |= matches!(event.kind, Kind::Line { .. });
        self.previous[event.thread as usize] = Previous { mark: Some(mark), pc };
    }
}

fn is_pushed(machine: &Machine, address: u64) -> bool {
    machine.writes(word_at(address)).all(|write| write.kind() == Some(StoreKind::Push))
}

impl Observer for Watch {
    #[inline(always)]
    fn event(&mut self, event: &Event<'_>) {
        let is_hijacked = || event.stack.top().is_none_or(|top| top.hijacked);
        let looks = match (event.kind, event.machine) {
            (Kind::Overwrite { address, bytes }, Some(machine)) if !is_hijacked() => {
                return self.note_write(event, machine, address..address.saturating_add(bytes));
            }
            (Kind::Hijack { .. }, _) => return self.confirm(event),
            (Kind::Return(_), _) => {
                let is_tail_called = event.stack.top().is_some_and(|top| top.origin == Origin::TailCall);
                !std::mem::replace(&mut self.mid_return, is_tail_called)
            }
            // An unwind shows the machine as it is afterwards.
            (Kind::Unwind(_) | Kind::Overwrite { .. } | Kind::Grown { .. }, _) => false,
            _ => true,
        };
        if let Some(machine) = event.machine.filter(|_| looks && !is_hijacked()) {
            if !self.suspects.is_empty() || !self.foreign.is_empty() {
                self.confirm(event);
            }
            self.remember(event, machine);
        }
    }
}
