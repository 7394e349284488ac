//! Follows variables from line to line, and says what each line has changed.

use crate::{
    analysis::{
        layout::{Layouter, Local},
        scene::Scene,
    },
    run::Event,
    unwind::MOST_BYTES,
    value::{Difference, Value, Why},
};
use rustc_hash::FxHashMap;
use std::fmt;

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

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHORT: usize = 24;
        let (name, before, after) = (&self.name, self.before.to_string(), self.after.to_string());
        match self.before.why() {
            None if before.len() <= SHORT => write!(f, "{name}: {before} → {after}"),
            Some(Why::NotAssigned) if after.len() <= SHORT => write!(f, "{name}: unassigned → {after}"),
            _ => write!(f, "{name} = {after}"),
        }
    }
}

impl Change {
    /// The parts of a variable that have new values, so that one element of a long array does not hide among the rest.
    fn between(variable: &str, before: &Value, after: &Value) -> Vec<Self> {
        let change = |Difference { path, before, after }| {
            let name = path.iter().fold(variable.to_owned(), |name, step| format!("{name}{step}"));
            Self { name, before: before.clone(), after: after.clone() }
        };
        before.diff(after, MAX_PARTS).into_iter().map(change).filter(|change| change.after.is_known()).collect()
    }
}

/// An activation as it was last seen.
#[derive(Default)]
struct Seen {
    id: u64,
    step: u32,
    locals: Vec<Local>,
    /// The last value of each variable that has had one. An optimiser may hide it for a while.
    values: FxHashMap<(String, usize), Value>,
}

impl Seen {
    fn update(&mut self, locals: Vec<Local>, step: u32, prefix: &str) -> Vec<Change> {
        let mut changes = Vec::new();
        for (index, local) in locals.iter().enumerate() {
            // An inner block may declare a name again.
            let shadows = locals[..index].iter().filter(|outer| outer.name == local.name).count();
            let last = self.values.entry((local.name.clone(), shadows)).or_insert(Value::Unknown(Why::OutOfScope));
            if *last != local.value && (local.value.is_known() || !last.is_known()) {
                let before = std::mem::replace(last, local.value.clone());
                changes.extend(Change::between(&format!("{prefix}{}", local.name), &before, &local.value));
            }
        }
        // A block's variables are new ones each time that it is entered.
        self.values.retain(|(name, _), _| locals.iter().any(|local| local.name == *name));
        (self.locals, self.step) = (locals, step);
        changes
    }
}

/// Remembers the locals of the live activations.
#[derive(Default)]
pub struct Watch {
    layouter: Layouter,
    scene: Scene,
    /// By machine stack and depth.
    seen: FxHashMap<(u32, usize), Seen>,
}

impl Watch {
    /// At a line: the locals in scope, and what has changed since the last line, here or in a caller.
    pub fn update(&mut self, event: &Event<'_>) -> (&[Local], Vec<Change>) {
        let (frames, stack) = (event.stack.frames(), event.stack.number);
        let Some(top) = frames.last().filter(|_| self.scene.follow(event, u32::MAX)) else { return (&[], Vec::new()) };
        let machine = &self.scene.machine;
        let mut changes = Vec::new();
        for (index, caller) in frames.iter().enumerate().rev().skip(1).take(CALLERS) {
            let Some(seen) = self.seen.get_mut(&(stack, index + 1)).filter(|seen| seen.id == caller.id) else {
                continue;
            };
            let mut memory = seen.locals.iter().flat_map(Local::memory);
            let changed = memory
                .find(|at| machine.written_at(at.start..at.end.min(at.start.saturating_add(MOST_BYTES))) > seen.step);
            drop(memory);
            if let Some(frame) = changed.and_then(|at| self.layouter.frame_at(&self.scene, event.program, at.start)) {
                changes.extend(seen.update(frame.locals, machine.step, &format!("{}.", frame.function)));
            }
        }
        let seen = self.seen.entry((stack, frames.len())).or_default();
        let is_first_sight = seen.id != top.id;
        if is_first_sight {
            *seen = Seen { id: top.id, ..Seen::default() };
        }
        let own = seen.update(self.layouter.locals(&self.scene, event.program), machine.step, "");
        changes.extend(own.into_iter().filter(|_| !is_first_sight));
        self.scene.release();
        (&seen.locals, changes)
    }
}
