//! Watches the slots that a frame needs intact to return, and accounts for any that is overwritten.
//!
//! A write to such a slot makes it a suspect. The thread's next event confirms the damage, unless the frame has ended
//! by then: an unwinder, and whatever follows a `longjmp`, write over frames that are already dead.

mod account;
mod last_event;
mod slots;

pub use account::{Callers, Content, EventRef, Incident, Slot, callee_at};

use crate::{
    analysis::findings::Place,
    binary::RuntimeAddr,
    run::{ControlStack, Event, Kind, Machine, Observer, Origin, StoreKind, Writer, word_at},
    unwind::Memory,
};
use account::{code_at, source_line};
use last_event::LastEvent;
use rustc_hash::FxHashSet;
use slots::{Guard, Slots};
use std::{collections::BTreeMap, ops::Range};

/// A wild write can hit any number of slots, and the first few tell the story.
const MAX_INCIDENTS: usize = 16;
const MAX_SLOTS: usize = 32;

/// A slot that has been written.
struct Suspect {
    guard: Guard,
    /// Its machine stack.
    stack: u32,
    /// The last event before the write, or None if the slot has been seen intact since.
    intact_at: Option<EventRef>,
    /// The activation that was running.
    running: Option<u64>,
    /// The start of the line that was running. It stands in for the writer in a run of snapshots.
    line_start: Option<RuntimeAddr>,
    /// The incident and the slot in it, once the damage is confirmed.
    report: Option<(usize, usize)>,
}

/// A write to a pushed word, made from another stack.
struct ForeignWrite {
    before: u64,
    step: u32,
}

/// Finds damage. It sees a hijacked `ret` even where it has no memory.
#[derive(Default)]
pub struct DamageDetector {
    /// The first few, in order.
    pub incidents: Vec<Incident>,
    /// How many slots they have in all.
    slot_count: usize,
    suspects: Vec<Suspect>,
    /// By address. Each waits for the next event on its own stack, which alone tells whether it hit a guard.
    foreign: BTreeMap<u64, ForeignWrite>,
    slots: Slots,
    /// By thread.
    last_events: Vec<LastEvent>,
    has_lines: bool,
    damaged_stacks: FxHashSet<u32>,
    /// The last event was a tail-called function's return, so the next is that of one whose frame is long gone.
    is_mid_return: bool,
}

impl DamageDetector {
    /// Whether anything on this stack has been overwritten so far.
    #[inline]
    pub fn has_damaged(&self, stack: &ControlStack) -> bool {
        self.damaged_stacks.contains(&stack.number)
    }

    /// How many slots the incidents have in all.
    pub fn slot_count(&self) -> usize {
        self.slot_count
    }

    fn suspect(&mut self, event: &Event<'_>, guard: Guard) {
        let is_known = |known: &Suspect| (known.guard.owner, known.guard.address) == (guard.owner, guard.address);
        if self.suspects.len() < MAX_INCIDENTS * MAX_SLOTS && !self.suspects.iter().any(is_known) {
            let last_event = self.last_events.get(event.thread as usize);
            self.suspects.push(Suspect {
                guard,
                stack: event.stack.number,
                intact_at: last_event.and_then(|last| last.cite(event)),
                running: event.stack.top().map(|top| top.id),
                line_start: last_event.map(|last| last.pc).filter(|_| self.has_lines),
                report: None,
            });
        }
    }

    /// `range` is about to be written.
    #[inline(never)]
    fn note_write(&mut self, event: &Event<'_>, machine: &Machine, range: Range<u64>) {
        let own = live_range(event, machine);
        for address in (range.start & !7..range.end).step_by(8) {
            if let Some(guard) = own.contains(&address).then(|| self.slots.guard(event, machine, address)).flatten() {
                self.suspect(event, guard);
            } else if !own.contains(&address)
                && is_pushed(machine, address)
                && let Some(before) = machine.word(address)
            {
                self.foreign.insert(address, ForeignWrite { before, step: machine.step });
            }
        }
    }

    /// Suspects the guards of the event's stack that were written from another.
    #[inline(never)]
    fn adopt_foreign_writes(&mut self, event: &Event<'_>, machine: &Machine) {
        let writes: Vec<_> = self.foreign.extract_if(live_range(event, machine), |_, _| true).collect();
        for (address, ForeignWrite { before, step }) in writes {
            // The word may have been a dead frame's when it was written.
            let was_live = |guard: &Guard| event.stack.frames().at(guard.index).built_at <= step;
            if let Some(guard) = self.slots.guard(event, machine, address).filter(was_live)
                && !is_pushed(machine, address)
            {
                self.suspect(event, Guard { value: before, ..guard });
            }
        }
    }

    /// Whether the thread is in untraced code that may have jumped out of its activations, and be using their memory.
    fn may_have_left(event: &Event<'_>, machine: &Machine) -> bool {
        let has_frame = |cfa| machine.walk().any(|frame| frame.cfa == cfa);
        event.program.routine_at(event.modules, machine.registers.pc()).is_none()
            && !event.stack.top().is_some_and(|top| has_frame(top.cfa()))
    }

    /// Reports each suspect on the event's stack whose frame is live and whose value is wrong.
    #[inline(never)]
    fn confirm(&mut self, event: &Event<'_>) {
        let frames = event.stack.frames();
        let hijack = if let Kind::Hijack { to } = event.kind { event.stack.top().map(|top| (top, to)) } else { None };
        if let Some((top, _)) = hijack {
            self.suspect(event, Guard::of_return_address(top, frames.len() - 1));
        }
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
                // The log announces only the first write over a pushed word, so one that is intact is watched on.
                now => {
                    if now.is_some() {
                        (suspect.intact_at, suspect.line_start) = (None, None);
                    }
                    true
                }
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
            self.slot_count += 1;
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
        let (address, running) = (suspect.guard.address, suspect.running);
        let writer = event.machine.and_then(|machine| machine.last_write(word_at(address))).map(|write| write.writer());
        let writer_pc = writer.and_then(|writer| event.program.address_of(writer));
        let line = writer_pc.or(suspect.line_start).and_then(|pc| source_line(event, pc));
        let is_library = matches!(writer, Some(Writer::Library(_)));
        let library_call = writer_pc.filter(|_| is_library).and_then(|pc| callee_at(event.modules, pc));
        let found_at = EventRef::of(event);
        // A loop overwrites slot after slot, at one line or between its calls.
        let continues = |last: &Incident| {
            last.thread == event.thread
                && (&last.line, &last.library_call) == (&line, &library_call)
                && (last.found_at == found_at || line.is_some() && last.running == running)
        };
        if !self.incidents.last().is_some_and(continues) {
            (self.incidents.len() < MAX_INCIDENTS).then_some(())?;
            let last_event = || self.last_events.get(event.thread as usize)?.cite(event);
            let intact_at = suspect.intact_at.clone().or_else(last_event);
            let writer = writer_pc.map(|pc| Place::of(event.modules, pc));
            self.incidents.push(Incident {
                intact_at,
                line,
                writer,
                library_call,
                running,
                ..Incident::found(event, address)
            });
        }
        Some(self.incidents.len() - 1)
    }

    #[inline(always)]
    fn remember(&mut self, event: &Event<'_>, machine: &Machine) {
        let thread = event.thread as usize;
        if self.last_events.len() <= thread {
            self.last_events.resize_with(thread + 1, LastEvent::default);
        }
        self.has_lines |= matches!(event.kind, Kind::Line { .. });
        self.last_events[thread].set(event, machine);
    }
}

/// The addresses that the frames of the event's activations take.
fn live_range(event: &Event<'_>, machine: &Machine) -> Range<u64> {
    let end = event.stack.frames().first().map_or(0, |root| root.cfa());
    machine.registers.rsp().min(end)..end
}

fn is_pushed(machine: &Machine, address: u64) -> bool {
    machine.writes(word_at(address)).all(|write| write.kind() == Some(StoreKind::Push))
}

impl Observer for DamageDetector {
    #[inline(always)]
    fn event(&mut self, event: &Event<'_>) {
        let is_hijacked = || event.stack.top().is_none_or(|top| top.hijacked);
        let is_checkpoint = match (event.kind, event.machine) {
            (Kind::Overwrite { address, bytes }, Some(machine)) if !is_hijacked() => {
                return self.note_write(event, machine, address..address.saturating_add(bytes));
            }
            (Kind::Hijack { .. }, _) if event.stack.top().is_some_and(|top| top.return_address.is_null()) => return,
            (Kind::Hijack { .. }, _) => return self.confirm(event),
            (Kind::Return(_), _) => {
                let is_tail_called = event.stack.top().is_some_and(|top| top.origin == Origin::TailCall);
                !std::mem::replace(&mut self.is_mid_return, is_tail_called)
            }
            // An unwind shows the machine as it is afterwards.
            (Kind::Unwind(_) | Kind::Overwrite { .. } | Kind::Grown { .. }, _) => false,
            _ => true,
        };
        if let Some(machine) = event.machine.filter(|_| is_checkpoint && !is_hijacked()) {
            if !self.foreign.is_empty() {
                self.adopt_foreign_writes(event, machine);
            }
            if !self.suspects.is_empty() {
                self.confirm(event);
            }
            self.remember(event, machine);
        }
    }
}
