//! Keeps each mistake once.

use super::{Finding, Mistake, Place, Rule};
use crate::{analysis::damage::Callers, binary::RuntimeAddr, run::Event};
use rustc_hash::{FxHashMap, FxHashSet};

/// An instruction as it ran. A mistake often shows only later, so rules keep these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct At {
    pub pc: RuntimeAddr,
    /// See [`Finding::seq`].
    pub seq: u64,
    /// How many activations were live.
    pub depth: u32,
}

impl At {
    /// The instruction at `pc`, as it runs at `event`.
    pub fn new(event: &Event<'_>, pc: RuntimeAddr) -> Self {
        Self { pc, seq: event.seq, depth: event.stack.depth() as u32 }
    }
}

/// The findings so far.
#[derive(Default)]
pub struct Findings {
    list: Vec<Finding>,
    /// Indices in `list`.
    by_instruction: FxHashMap<(Rule, RuntimeAddr), usize>,
    /// Rules, each with a function whose breaches of it are only consequences.
    withdrawn: FxHashSet<(Rule, String)>,
    /// The processes in which nothing more is reported.
    astray: FxHashSet<u32>,
}

impl Findings {
    /// Counts a breach of `rule`. Only the first at each instruction needs its `mistake`, so repeats are cheap.
    pub fn report(&mut self, event: &Event<'_>, at: At, rule: Rule, mistake: impl FnOnce() -> Mistake) {
        // Go moves its stacks, and keeps to none of these rules.
        if self.is_astray(event) || event.modules.locate(at.pc).is_some_and(|(image, _)| image.is_go()) {
            return;
        }
        let index = *self.by_instruction.entry((rule, at.pc)).or_insert_with(|| {
            let place = Place::of(event.modules, at.pc);
            // A line of C has many instructions, and may have been inlined or unrolled.
            let is_same =
                |known: &Finding| known.rule == rule && place.line.is_some() && known.place.line == place.line;
            self.list.iter().position(is_same).unwrap_or_else(|| {
                let callers = Callers::of(event, at.depth as usize);
                let (thread, seq) = (event.thread, at.seq);
                self.list.push(Finding { rule, mistake: mistake(), place, callers, thread, seq, count: 0 });
                self.list.len() - 1
            })
        });
        self.list[index].count += 1;
    }

    /// Counts a breach of `rule` at `pc`, if it is not the first, and says whether it has.
    pub fn count_again(&mut self, rule: Rule, pc: RuntimeAddr) -> bool {
        self.by_instruction.get(&(rule, pc)).map(|&index| self.list[index].count += 1).is_some()
    }

    /// Leaves out the breaches of `rule` by `function`, since they have turned out to follow from another mistake.
    pub fn withdraw(&mut self, rule: Rule, function: &str) {
        self.withdrawn.insert((rule, function.to_owned()));
    }

    /// Notes that a mistake has sent the event's process astray, so that whatever it does next is a consequence.
    pub fn go_astray(&mut self, event: &Event<'_>) {
        self.astray.insert(event.process);
    }

    #[inline]
    pub fn is_astray(&self, event: &Event<'_>) -> bool {
        !self.astray.is_empty() && self.astray.contains(&event.process)
    }

    pub(super) fn finish(mut self) -> Vec<Finding> {
        self.list.retain(|finding| !self.withdrawn.contains(&(finding.rule, finding.place.function.clone())));
        self.list.sort_by_key(|finding| finding.seq);
        self.list
    }
}
