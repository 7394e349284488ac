//! Follows variables from line to line, and says what each line has changed.

use crate::{
    analysis::{
        layout::{Layouter, Reading},
        per_activation::PerActivation,
        scene::Scene,
    },
    run::{Event, Machine},
    unwind::{MAX_VARIABLE_BYTES, Memory},
    value::{self, Difference, Path, Storage, Value, Why},
};
use std::ops::Range;

/// A store through a pointer is noticed at once in so many callers, and in older ones when they resume.
const CALLERS: usize = 8;
/// An array or a structure with more changed parts than this is given whole.
const MAX_PARTS: usize = 2;

/// A variable, or a part of one, that has a new value.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// Such as `rc`, `a[2]` or, in a caller, `main.x`.
    pub name: String,
    /// What it was, or why that is not known.
    pub before: Value,
    /// What it is.
    pub after: Value,
}

impl Change {
    /// The parts of a variable that have new values, so that one element of a long array does not hide among the rest.
    fn between(variable: &str, before: &Value, after: &Value) -> Vec<Self> {
        let change = |Difference { path, before, after }| {
            let name = Path::after(&path, variable);
            Self { name, before: before.clone(), after: after.clone() }
        };
        before.diff(after, MAX_PARTS).into_iter().map(change).filter(|change| change.after.is_known()).collect()
    }
}

/// An activation as it was last seen.
struct Seen {
    step: u32,
    readings: Vec<Reading>,
    /// For each of those, the last value that it has had. An optimiser may hide it for a while.
    last_values: Vec<Value>,
}

/// The part of a variable that is ever shown.
fn shown_part(reading: &Reading) -> Range<u64> {
    reading.memory.as_ref().map_or(0..0, |at| at.start..at.end.min(at.start.saturating_add(MAX_VARIABLE_BYTES)))
}

impl Seen {
    fn is_written(&self, reading: &Reading, machine: &Machine) -> bool {
        machine.written_at(shown_part(reading)) > self.step
    }

    /// Reads again the variables that may have changed. Fails if one needs its frame laid out.
    fn refresh(&mut self, machine: &Machine) -> Option<()> {
        for index in 0..self.readings.len() {
            let reading = Some(&self.readings[index]).filter(|reading| reading.is_fixed)?;
            let has_string = reading.value.is_known() && reading.ty.reads_memory();
            if has_string || self.is_written(reading, machine) {
                let part = reading.is_settled.then(|| shown_part(reading))?;
                let known = machine.bytes(part.start, (part.end - part.start) as usize);
                let bytes: Vec<_> = (0..part.clone().count()).map(|offset| known.get(offset).copied()).collect();
                self.readings[index].value =
                    value::read(&reading.ty, Storage::of(&bytes, Some(part.start)), Why::NotRecorded, machine);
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

    /// Adds to `changes` what is new since the last call. Each name follows that of its `owner`, if that is a caller.
    fn note_changes(&mut self, step: u32, owner: Option<&str>, changes: &mut Vec<Change>) {
        for (Reading { name, value, .. }, last) in self.readings.iter().zip(&mut self.last_values) {
            if last != value && (value.is_known() || !last.is_known()) {
                let qualified = owner.map(|owner| format!("{owner}.{name}"));
                changes.extend(Change::between(qualified.as_ref().unwrap_or(name), last, value));
                last.clone_from(value);
            }
        }
        self.step = step;
    }

    /// Whether the same variables are in scope at `event` as when it was last seen.
    fn has_scope_of(&self, event: &Event<'_>, machine: &Machine) -> Option<bool> {
        let routine = event.routine()?;
        let ((image, function), pc) = (routine.code.as_ref()?, routine.to_file(machine.registers.pc())?);
        let in_scope = function.body(image).variables.iter().filter(|variable| variable.in_scope(pc));
        Some(function.contains(pc) && in_scope.map(std::ptr::from_ref).eq(self.readings.iter().map(|it| it.variable)))
    }
}

/// Remembers the locals of the live activations.
#[derive(Default)]
pub struct Watch {
    layouter: Layouter,
    scene: Scene,
    /// None until an activation's first line.
    seen: PerActivation<Option<Seen>>,
}

impl Watch {
    /// At a line: the locals in scope, and what has changed since the last line, here or in a caller.
    pub fn update(&mut self, event: &Event<'_>) -> (&[Reading], Vec<Change>) {
        let (frames, mut changes) = (event.stack.frames(), Vec::new());
        let Some(machine) = event.machine else { return (&[], changes) };
        let mut read_frame = |depth| {
            self.scene.follow(event, u32::MAX);
            let readings = self.layouter.readings(&self.scene, event.program, depth);
            self.scene.release();
            readings
        };
        let Some((own, callers)) = self.seen.of(event).split_last_mut() else { return (&[], changes) };
        for (index, seen) in callers.iter_mut().enumerate().rev().take(CALLERS) {
            let is_written = |seen: &&mut Seen| seen.readings.iter().any(|reading| seen.is_written(reading, machine));
            let Some(seen) = seen.as_mut().filter(is_written) else { continue };
            if seen.refresh(machine).is_none() {
                seen.replace(read_frame(index + 1));
            }
            seen.note_changes(machine.step, Some(&event.program[frames.at(index).routine].name), &mut changes);
        }
        if let Some(own) = own
            && (own.has_scope_of(event, machine) != Some(true) || own.refresh(machine).is_none())
        {
            own.replace(read_frame(frames.len()));
        }
        let own = own.get_or_insert_with(|| {
            let readings = read_frame(frames.len());
            let last_values = readings.iter().map(|reading| reading.value.clone()).collect();
            Seen { step: machine.step, readings, last_values }
        });
        own.note_changes(machine.step, None, &mut changes);
        (&own.readings, changes)
    }
}
