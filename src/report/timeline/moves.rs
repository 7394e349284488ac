//! The ways through a timeline. The page's `moves.js` has the same rules, and both are held to the same witnesses.

use super::{Grain, Id, StepKind, Timeline, WORDS, filled};
use crate::{report::words::grouped, run::overlap};
use std::ops::Range;

/// The step that a move leads to, or why there is none.
pub type Move = Result<usize, String>;

/// The bytes that some steps have stored to.
pub struct Stored(Vec<Range<u64>>);

impl Stored {
    /// Whether any of these bytes is among them.
    pub fn touches(&self, range: &Range<u64>) -> bool {
        let after = self.0.partition_point(|stored| stored.end <= range.start);
        self.0.get(after).is_some_and(|stored| stored.start < range.end) && !range.is_empty()
    }
}

impl Timeline {
    /// Whether a key stops at a step, when it goes by `grain` through `thread`.
    pub fn is_stop(&self, at: usize, thread: u32, grain: Grain) -> bool {
        let action = self.action(at);
        action.grains & grain as u8 != 0 && (action.kind == StepKind::Gap || self.thread.at(at) == u64::from(thread))
    }

    /// The nearest stop after the step `at` an index, or before it, that is no deeper than `depth`.
    pub fn seek(&self, at: usize, forwards: bool, thread: u32, grain: Grain, depth: u32) -> Option<usize> {
        let fits = |&index: &usize| self.is_stop(index, thread, grain) && self.depth.at(index) <= u64::from(depth);
        if forwards { (at + 1..self.steps.len()).find(fits) } else { (0..at).rfind(fits) }
    }

    /// The end of the running call, or its start. From there it is the caller's.
    pub fn out(&self, at: usize, forwards: bool) -> Option<usize> {
        let path = std::iter::successors(Some(self.node.index_at(at)), |&id| Some(self.nodes[id].parent as usize));
        let mut nodes = path.take_while(|&id| id > 0).map(|id| &self.nodes[id]);
        match forwards {
            true => nodes.find_map(|node| node.end.filter(|&end| end > at)),
            false => nodes.map(|node| node.call).find(|&call| call < at),
        }
    }

    /// Where a thread is by the step `at` an index, or else where it starts.
    pub fn thread_by(&self, thread: u32, at: usize) -> Option<usize> {
        let own = || self.thread.spans(self.steps.len()).filter(|(_, number)| *number == u64::from(thread));
        let latest = own().rfind(|(steps, _)| steps.start <= at).map(|(steps, _)| at.min(steps.end - 1));
        latest.or_else(|| Some(own().next()?.0.start))
    }

    /// The step of an event, or else the gap that has it, or else the next step, or else the last.
    pub fn step_of(&self, seq: u64) -> usize {
        let number = |at: usize| self.numbers.at(at).wrapping_add(at as u64);
        let exact = self
            .numbers
            .spans(self.steps.len())
            .find_map(|(steps, offset)| Some(seq.wrapping_sub(offset) as usize).filter(|at| steps.contains(at)));
        let gap = self.gaps.iter().find(|gap| (gap.first..=gap.last).contains(&seq)).map(|gap| gap.step);
        let next = || (0..self.steps.len()).find(|&at| number(at) > seq);
        exact.or(gap).or_else(next).unwrap_or(self.steps.len() - 1)
    }

    /// The next run of a line, from the start again if need be.
    pub fn visit(&self, file: Id, line: u32, at: usize) -> Move {
        let is_there = |index: usize, kinds: &[StepKind]| {
            let action = self.action(index);
            kinds.contains(&action.kind) && self.places[action.place as usize].line == Some((file, line))
        };
        let next = |kinds| (at + 1..self.steps.len()).chain(0..=at).find(|&index| is_there(index, kinds));
        let first_run = self.files[file as usize].first_runs.iter().find(|(number, _)| *number == line);
        match (next(&[StepKind::Line, StepKind::Call]), first_run) {
            (Some(step), _) => Ok(step),
            (_, Some((_, seq))) => Err(filled(WORDS.line_left_out, &[&grouped(line.into()), &self.command_from(*seq)])),
            _ => next(&[StepKind::Instruction]).ok_or_else(|| filled(WORDS.line_never_runs, &[&grouped(line.into())])),
        }
    }

    /// The stores of the step's process that `steps` are the first to show, each after its step.
    fn stores_in(&self, steps: Range<usize>, at: usize) -> impl DoubleEndedIterator<Item = (usize, Range<u64>)> {
        let (all, process) = (&self.stores.0, self.process(at));
        let [start, end] = [steps.start, steps.end].map(|step| all.partition_point(|store| store[0] < step as u64));
        let stores = all[start..end.max(start)].iter();
        let stores = stores.map(|&[step, address, size]| (step as usize, address..address.saturating_add(size)));
        stores.filter(move |(step, _)| self.process(*step) == process)
    }

    /// What has been stored since the previous stop.
    pub fn stored(&self, at: usize, thread: u32, grain: Grain) -> Stored {
        let since = self.seek(at, false, thread, grain, u32::MAX).map_or(0, |before| before + 1);
        let mut ranges: Vec<_> = self.stores_in(since..at + 1, at).map(|(_, range)| range).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let is_joined = next.start <= kept.end;
            kept.end = if is_joined { kept.end.max(next.end) } else { kept.end };
            is_joined
        });
        Stored(ranges)
    }

    /// The stop that first shows the next store to `range`, or the last one that an earlier stop shows.
    pub fn store_to(&self, range: &Range<u64>, at: usize, forwards: bool, grain: Grain) -> Move {
        let gap = match forwards {
            true => self.gaps.iter().find(|gap| gap.step > at),
            false => self.gaps.iter().rfind(|gap| gap.step < at),
        };
        let shown_at = |(step, stored): (usize, Range<u64>)| {
            overlap(&stored, range).then_some(())?;
            let thread = self.thread.at(step) as u32;
            Some((step..self.steps.len()).find(|&index| self.is_stop(index, thread, grain)).unwrap_or(step))
        };
        let found = match forwards {
            true => self.stores_in(at + 1..gap.map_or(self.steps.len(), |gap| gap.step), at).find_map(shown_at),
            false => {
                self.stores_in(gap.map_or(0, |gap| gap.step)..at, at).filter_map(shown_at).rfind(|&stop| stop < at)
            }
        };
        found.ok_or_else(|| match gap {
            Some(gap) => filled(WORDS.store_left_out, &[&self.command_from(gap.first)]),
            None if forwards => WORDS.no_later_store.to_owned(),
            None => WORDS.no_earlier_store.to_owned(),
        })
    }
}
