//! Follows variables from line to line, and says what each line has changed.

use crate::{
    analysis::{
        layout::{Layouter, Local},
        scene::Scene,
    },
    binary::value::{Value, Why},
    run::Event,
    unwind::MOST_BYTES,
};
use rustc_hash::FxHashMap;
use std::fmt;

/// A store through a pointer is noticed at once in so many callers, and in older ones when they resume.
const CALLERS: usize = 8;
/// An array or a structure with more changed parts than this is given whole.
const MOST_PARTS: usize = 2;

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
        let (name, after) = (&self.name, self.after.as_deref().unwrap_or("?"));
        match &self.before {
            Ok(before) if before.len() <= SHORT => write!(f, "{name}: {before} → {after}"),
            Err(Why::NotAssigned) if after.len() <= SHORT => write!(f, "{name}: unassigned → {after}"),
            _ => write!(f, "{name} = {after}"),
        }
    }
}

/// The members or elements of a printed aggregate.
fn parts(value: &Value) -> Option<Vec<&str>> {
    let inner = value.as_ref().ok()?.strip_prefix('{')?.strip_suffix('}')?;
    let (mut depth, mut quote, mut escaped) = (0, None, false);
    let separates = |c: char| {
        match (c, quote) {
            _ if std::mem::take(&mut escaped) => {}
            ('\\', _) => escaped = true,
            (_, Some(open)) => quote = (c != open).then_some(open),
            ('"' | '\'', _) => quote = Some(c),
            ('{', _) => depth += 1,
            ('}', _) => depth -= 1,
            _ => return c == ',' && depth == 0,
        }
        false
    };
    Some(inner.split(separates).map(str::trim_start).collect())
}

impl Change {
    /// The parts that differ, so that one new element of a long array does not hide among the rest.
    fn narrowed(self) -> Vec<Self> {
        let Some((before, after)) = parts(&self.before).zip(parts(&self.after)) else { return vec![self] };
        let differing = before.iter().zip(&after).enumerate().filter(|(_, (before, after))| before != after);
        if before.len() != after.len() || differing.clone().count() > MOST_PARTS {
            return vec![self];
        }
        let value = |text: &str| if text == "?" { Err(Why::MaybeAssigned) } else { Ok(text.to_owned()) };
        let is_name = |(name, _): &(&str, &str)| name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let part = |(index, (before, after)): (usize, (&&str, &&str))| {
            let (name, before, after) = match before.split_once(" = ").filter(is_name).zip(after.split_once(" = ")) {
                Some(((member, before), (_, after))) => (format!("{}.{member}", self.name), before, after),
                None => (format!("{}[{index}]", self.name), *before, *after),
            };
            Self { name, before: value(before), after: value(after) }.narrowed()
        };
        differing.flat_map(part).collect()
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
            let last = self.values.entry((local.name.clone(), shadows)).or_insert(Err(Why::OutOfScope));
            if *last != local.value && (local.value.is_ok() || last.is_err()) {
                let before = std::mem::replace(last, local.value.clone());
                let change = Change { name: format!("{prefix}{}", local.name), before, after: local.value.clone() };
                changes.extend(change.narrowed().into_iter().filter(|change| change.after.is_ok()));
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
                .find(|at| machine.changed_at(at.start..at.end.min(at.start.saturating_add(MOST_BYTES))) > seen.step);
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

#[cfg(test)]
mod tests {
    use super::Change;

    #[test]
    fn a_change_names_the_part_that_differs() {
        for (before, after, expected) in [
            ("{1, 2, ?}", "{1, 2, 7}", "v[2] = 7"),
            ("{{x = 1, y = 2}, {x = 3, y = 4}}", "{{x = 1, y = 2}, {x = 3, y = 5}}", "v[1].y: 4 → 5"),
            (r#"{"a = \", {", 1}"#, r#"{"a = \", {", 2}"#, "v[1]: 1 → 2"),
            ("{1, 2, 3}", "{4, 5, 6}", "v: {1, 2, 3} → {4, 5, 6}"),
        ] {
            let change = Change { name: "v".into(), before: Ok(before.into()), after: Ok(after.into()) };
            assert_eq!(change.narrowed().iter().map(Change::to_string).collect::<Vec<_>>(), [expected]);
        }
    }
}
