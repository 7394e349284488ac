//! Follows variables from line to line, and says what each line has changed.
//!
//! The stores of the write log tell that. Only what they cannot, such as a variable that an optimiser keeps in
//! registers, is compared from one line to the next.

use super::{
    assembly::AssemblyLines,
    parts::MAX_PARTS,
    stores::{Reporter, is_told_by_stores},
};
use crate::{
    analysis::{
        layout::{Layouter, Reading},
        objects::Locator,
        per_activation::PerActivation,
        scene::Scene,
    },
    binary::{self, Location, Type, Variable},
    run::{Event, Kind, Machine, Routine},
    unwind::MAX_VARIABLE_BYTES,
    value::{self, Difference, Storage, Value, Why},
};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// A store through a pointer to a compared variable is noticed at once in so many callers, and else when they resume.
const CALLERS: usize = 8;

/// What a stretch of the run has done to memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes {
    /// In the order of their first stores.
    pub stored: Vec<Change>,
    /// The blocks that it has freed, such as `node#2`.
    pub freed: Vec<String>,
}

impl Changes {
    /// Whether there is nothing to tell.
    pub fn is_empty(&self) -> bool {
        self.stored.is_empty() && self.freed.is_empty()
    }

    /// Adds what came `later`.
    pub fn append(&mut self, mut later: Self) {
        self.stored.append(&mut later.stored);
        self.freed.append(&mut later.freed);
    }
}

/// An object, or a part of one, that has been given a value.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// Such as `rc`, `a[2]`, `n->next` or, in a caller, `main.x`.
    pub name: String,
    /// Its other name, if it was reached through a pointer: `*p` for a variable, and `node#2.next` on the heap.
    pub alias: Option<String>,
    /// It is in a heap block.
    pub is_on_heap: bool,
    /// What it was, or why that is not known.
    pub before: Value,
    /// What it is.
    pub after: Value,
}

impl Change {
    /// The parts that have new values, so that one element of a long array does not hide among the rest.
    fn differences(&self) -> Vec<Self> {
        let change = |Difference { path, before, after }: Difference<'_>| Self {
            name: path.after(&self.name),
            alias: self.alias.as_ref().map(|alias| path.after(alias)),
            is_on_heap: self.is_on_heap,
            before: before.clone(),
            after: after.clone(),
        };
        self.before.diff(&self.after, MAX_PARTS).into_iter().map(change).filter(|it| it.after.is_known()).collect()
    }

    /// Bit-fields share their bytes, so only their values tell which of them a store to this `ty` has set.
    pub(super) fn narrowed(self, ty: &Type) -> Vec<Self> {
        let has_bit_fields =
            matches!(&ty.kind, binary::Kind::Record { members, .. } if members.iter().any(|it| it.bits.is_some()));
        let differences = if has_bit_fields && !self.name.starts_with('*') { self.differences() } else { Vec::new() };
        if differences.is_empty() && self.after.is_known() && !self.after.is_blank() { vec![self] } else { differences }
    }
}

/// An activation as it was last seen.
struct Seen {
    step: u32,
    /// What [`Heap::changes`](crate::run::Heap::changes) was then.
    heap_changes: u64,
    is_optimised: bool,
    readings: Vec<Reading>,
    /// For each of those that is compared, the last value that it has had. An optimiser may hide it for a while.
    last_values: Vec<Value>,
}

/// The part of a variable that is ever shown.
fn shown_part(reading: &Reading) -> Range<u64> {
    reading.memory.as_ref().map_or(0..0, |at| at.start..at.end.min(at.start.saturating_add(MAX_VARIABLE_BYTES)))
}

fn heap_changes(machine: &Machine) -> u64 {
    machine.heap().map_or(0, |heap| heap.changes())
}

impl Seen {
    fn is_written(&self, reading: &Reading, machine: &Machine) -> bool {
        machine.written_at(shown_part(reading)) > self.step
    }

    fn is_compared(&self, reading: &Reading, machine: &Machine) -> bool {
        !(machine.is_logged && reading.memory.is_some() && is_told_by_stores(self.is_optimised, &reading.ty))
    }

    /// Reads again the variables that may have changed. Fails if one needs its frame laid out.
    fn refresh(&mut self, machine: &Machine, locator: &Locator<'_>) -> Option<()> {
        let may_dangle = std::mem::replace(&mut self.heap_changes, heap_changes(machine)) != self.heap_changes;
        for index in 0..self.readings.len() {
            let reading = Some(&self.readings[index]).filter(|reading| reading.is_fixed)?;
            let leads_to_news = reading.ty.reads_memory() || may_dangle && reading.ty.has_pointers();
            if reading.value.is_known() && leads_to_news || self.is_written(reading, machine) {
                let part = reading.is_settled.then(|| shown_part(reading))?;
                self.readings[index].value =
                    value::read(&reading.ty, Storage::at(part.start), Why::NotRecorded, locator);
            }
        }
        Some(())
    }

    /// Takes the variables that are in scope now. A block's variables are new ones each time that it is entered.
    fn replace(&mut self, readings: Vec<Reading>) {
        let mut last_value = |new: &Reading| {
            let index = self.readings.iter().position(|old| old.variable == new.variable);
            let unknown = Value::Unknown(Why::OutOfScope);
            index.map_or(unknown.clone(), |index| std::mem::replace(&mut self.last_values[index], unknown))
        };
        (self.last_values, self.readings) = (readings.iter().map(&mut last_value).collect(), readings);
    }

    /// Adds to `changes` how the compared variables differ since the last call. Each name follows `prefix`.
    fn compare(&mut self, machine: &Machine, prefix: &str, changes: &mut Changes) {
        for index in 0..self.readings.len() {
            let (reading @ Reading { name, value, .. }, last) = (&self.readings[index], &self.last_values[index]);
            if self.is_compared(reading, machine) && last != value && (value.is_known() || !last.is_known()) {
                let before = std::mem::replace(&mut self.last_values[index], value.clone());
                // What a pointer leads to is told by the stores, where there is a log of them.
                if !machine.is_logged || before.address().is_none_or(|address| value.address() != Some(address)) {
                    let whole = Change {
                        name: [prefix, name].concat(),
                        alias: None,
                        is_on_heap: false,
                        before,
                        after: value.clone(),
                    };
                    changes.stored.extend(whole.differences());
                }
            }
        }
        self.step = machine.step;
    }

    /// Whether the same variables are in scope at `event` as when it was last seen.
    fn has_scope_of(&self, event: &Event<'_>, machine: &Machine) -> Option<bool> {
        let routine = event.routine()?;
        let ((image, function), pc) = (routine.code.as_ref()?, routine.to_file(machine.registers.pc())?);
        let in_scope = function.body(image).variables.iter().filter(|variable| variable.in_scope(pc));
        Some(function.contains(pc) && in_scope.map(std::ptr::from_ref).eq(self.readings.iter().map(|it| it.variable)))
    }
}

/// Remembers the locals of the live activations. Its observer must [want stores](crate::run::Observer::wants_stores).
#[derive(Default)]
pub struct Watch {
    layouter: Layouter,
    scene: Scene,
    /// None until an activation's first line.
    seen: PerActivation<Option<Seen>>,
    /// By thread: the step up to which its stores have been reported.
    reported: FxHashMap<u32, u32>,
    assembly: AssemblyLines,
}

impl Watch {
    /// What the thread has stored since it was last asked. Ask at calls, returns and output too, while the frame that
    /// made the stores is at hand.
    pub fn stores(&mut self, event: &Event<'_>) -> Changes {
        let Some(machine) = event.machine.filter(|machine| machine.is_logged) else { return Changes::default() };
        let reported = self.reported.insert(event.thread, machine.step).unwrap_or(0);
        let since = reported.max(event.stores.began_at());
        let own = event.stack.depth().checked_sub(if matches!(event.kind, Kind::Call) { 2 } else { 1 });
        Reporter::new(event, &self.layouter, own, since).changes()
    }

    /// At a line: what has changed since it was last asked. It reads no locals unless it must compare some.
    pub fn changes(&mut self, event: &Event<'_>) -> Changes {
        let is_in_memory = |variable: &Variable| matches!(&variable.location, Location::Fixed(at) if !at.is_register());
        let code = event.routine().and_then(|routine| routine.code.as_ref());
        let is_plain = code
            .is_some_and(|(image, it)| it.typed && !it.optimised && it.body(image).variables.iter().all(is_in_memory));
        let is_logged = event.machine.is_some_and(|machine| machine.is_logged);
        if is_plain && is_logged { self.stores(event) } else { self.update(event).1 }
    }

    /// At a line: the locals in scope, and what has changed since it was last asked.
    pub fn update(&mut self, event: &Event<'_>) -> (&[Reading], Changes) {
        let (frames, mut changes, locator) = (event.stack.frames(), self.stores(event), Locator::of(event));
        let Some(machine) = event.machine else { return (&[], changes) };
        changes.stored.extend(self.assembly.update(event, machine));
        let mut read_frame = |depth| {
            self.scene.follow(event, u32::MAX);
            let readings = self.layouter.readings(&self.scene, event.program, depth);
            self.scene.release();
            readings
        };
        let Some((own, callers)) = self.seen.of(event).split_last_mut() else { return (&[], changes) };
        for (index, seen) in callers.iter_mut().enumerate().rev().take(CALLERS) {
            let is_written = |seen: &&mut Seen| {
                seen.readings.iter().any(|it| seen.is_compared(it, machine) && seen.is_written(it, machine))
            };
            let Some(seen) = seen.as_mut().filter(is_written) else { continue };
            seen.replace(read_frame(index + 1));
            seen.compare(machine, &format!("{}.", event.program[frames.at(index).routine].name), &mut changes);
        }
        if let Some(own) = own
            && (own.has_scope_of(event, machine) != Some(true) || own.refresh(machine, &locator).is_none())
        {
            own.replace(read_frame(frames.len()));
        }
        let own = own.get_or_insert_with(|| {
            let readings = read_frame(frames.len());
            let last_values = readings.iter().map(|reading| reading.value.clone()).collect();
            let is_optimised = event.routine().is_some_and(Routine::is_optimised);
            Seen { step: machine.step, heap_changes: heap_changes(machine), is_optimised, readings, last_values }
        });
        own.compare(machine, "", &mut changes);
        (&own.readings, changes)
    }
}
