//! The second pass: makes steps of the events that a plan keeps.
//!
//! No machine is kept from one event to the next: while one is, the replay has to copy each page that it writes.

mod addresses;
mod cells;
mod draft;
mod finish;
mod frames;
mod heap;
mod instructions;
mod level;
mod memory;
mod nodes;
mod placement;
mod places;
mod reading;
mod registers;
mod sentences;
mod stack;
mod statics;
mod steps;
mod template;

use super::{Action, Gap, Grain, Id, Plan, StepKind, Thread, Timeline};
use crate::{
    analysis::{dead_frames::DeadFrames, objects::KeptThreads, scene::Scene},
    code::Syntax,
    report::{sheet::Orientation, words::grouped},
    run::{About, Detail, Event, Kind, Observer},
};
use draft::{Draft, intern};
use memory::Memory;
use nodes::Nodes;
use rustc_hash::FxHashMap;
use sentences::Sentences;
use std::collections::BTreeSet;

/// The replay is asked for stores from so many events before they are needed.
const NOTICE: u64 = 1000;

/// What the user has chosen.
pub struct Style {
    pub syntax: Syntax,
    pub orientation: Orientation,
    /// See [`Timeline::command`].
    pub command: [String; 2],
}

/// An [`Observer`] that makes a [`Timeline`], from the same run that its plan is of.
pub struct Builder {
    draft: Draft,
    plan: Plan,
    detail: Detail,
    /// The last numbered event is kept.
    is_open: bool,
    /// The first number that is left out since the last step. Those of threads that `--thread` hides do not count.
    left_out: Option<u64>,
    /// The greatest number that has come.
    seen: u64,
    /// The write log has ended, and nothing more can be shown.
    is_done: bool,
    threads: BTreeSet<Thread>,
    /// By activation: the number of its call, until its prologue is over.
    in_prologue: FxHashMap<u64, u64>,
    /// By machine stack, so that following one takes time for what differs.
    scenes: FxHashMap<u32, Box<Scene>>,
    /// Lent to each scene in turn. A copy for each would take the square of the threads' number.
    other_threads: KeptThreads,
    dead_frames: DeadFrames,
    memory: Memory,
    nodes: Nodes,
    sentences: Sentences,
}

/// Which event a step is of.
#[derive(Clone, Copy)]
struct Origin {
    seq: u64,
    thread: Thread,
    depth: usize,
}

impl Origin {
    fn of(event: &Event<'_>) -> Self {
        Self {
            seq: event.seq,
            thread: Thread { number: event.thread, process: event.process },
            depth: event.stack.depth(),
        }
    }
}

impl Builder {
    /// A builder that has seen nothing.
    pub fn new(about: &About, plan: Plan, Style { syntax, orientation, command }: Style) -> Self {
        let (name, build, command) = (about.name.clone(), about.build.clone(), Some(command));
        let timeline = Timeline { name, build, command, upwards: orientation.upwards, ..Timeline::default() };
        let (is_open, left_out, seen, is_done, threads, in_prologue) = Default::default();
        let (scenes, dead_frames, mut memory, nodes, sentences): (_, _, Memory, _, _) = Default::default();
        memory.frames.csapp = orientation.csapp;
        let (draft, detail) = (Draft::new(timeline, syntax), about.detail);
        Self {
            draft,
            plan,
            detail,
            is_open,
            left_out,
            seen,
            is_done,
            threads,
            in_prologue,
            scenes,
            other_threads: KeptThreads::default(),
            dead_frames,
            memory,
            nodes,
            sentences,
        }
    }

    fn push(&mut self, Origin { seq, thread, depth }: Origin, node: Id, action: Action) {
        let (step, timeline) = (self.draft.step(), &mut self.draft.timeline);
        if timeline.thread.last() != u64::from(thread.number) {
            timeline.thread.set(step, thread.number);
            self.threads.extend(Some(thread).filter(|thread| thread.number > 0));
        }
        timeline.numbers.set(step, seq.wrapping_sub(step as u64));
        timeline.depth.set(step, depth as u64);
        timeline.node.set(step, node);
        timeline.steps.push(intern(&mut timeline.actions, action));
    }

    /// Adds a step that leaves the panes as they are.
    fn push_sentence(&mut self, origin: Origin, kind: StepKind, sentence: Id) {
        let timeline = &self.draft.timeline;
        let place = timeline.steps.len().checked_sub(1).map_or(0, |last| timeline.action(last).place);
        let node = if origin.depth == 0 { 0 } else { timeline.node.last() as Id };
        self.push(origin, node, Action { kind, grains: self.grains(kind), sentence, place });
    }

    fn grains(&self, kind: StepKind) -> u8 {
        match kind {
            StepKind::Output => 0,
            StepKind::Line => Grain::Line as u8,
            StepKind::Instruction => Grain::Instruction as u8,
            // An instruction shows what a call or a return does.
            StepKind::Call | StepKind::Return if self.detail == Detail::Instructions => {
                Grain::Call as u8 | Grain::Line as u8
            }
            _ => Grain::ALL,
        }
    }

    /// Adds the step of the events that are left out before `next`, if there are any.
    fn close_gap(&mut self, next: u64) {
        let (last, step) = (next.saturating_sub(1), self.draft.step());
        let Some(first) = self.left_out.take().filter(|&first| first <= last) else { return };
        let is_logged = self.plan.log_end.and_then(|end| end.seq).is_none_or(|end| first <= end);
        let remedy = match is_logged {
            true => format!("This shows them: {}", self.draft.timeline.command_from(first)),
            false => "The write log had ended by then.".to_owned(),
        };
        let sentence =
            self.draft.say_once(&format!("Steps {} to {} are left out. {remedy}", grouped(first), grouped(last)));
        self.memory.forget(&mut self.draft, None);
        (self.sentences, self.nodes.gap) = (Sentences::default(), step);
        self.in_prologue.clear();
        self.draft.timeline.gaps.push(Gap { step, first, last });
        let origin = Origin { seq: first, thread: Thread { number: 0, process: 0 }, depth: 0 };
        self.push(origin, 0, Action { kind: StepKind::Gap, grains: Grain::ALL, sentence, place: 0 });
    }
}

impl Observer for Builder {
    /// Most events of a long run are lines and instructions that are left out, which cost only this.
    #[inline(always)]
    fn event(&mut self, event: &Event<'_>) {
        self.is_done |= matches!(event.kind, Kind::LogEnds(_)) && event.process == 1;
        if event.kind.is_numbered() {
            // A call whose prologue is under way has no step yet.
            let is_building =
                self.is_open && event.stack.top().is_some_and(|top| self.in_prologue.contains_key(&top.id));
            self.is_open = (self.plan.windows.admit(event, self.is_open) || is_building) && !self.is_done;
            self.seen = event.seq;
            if self.is_open {
                self.close_gap(event.seq);
            } else {
                self.left_out.get_or_insert(event.seq);
            }
        }
        match event.kind {
            _ if self.is_done => {}
            _ if self.is_open => self.take(event),
            Kind::Call => self.nodes.miss(event),
            Kind::Return(_) | Kind::Unwind(_) => {
                let gap = self.draft.step();
                self.nodes.end(&mut self.draft, event, gap);
            }
            _ => {}
        }
        self.dead_frames.event(event);
    }

    fn needs(&self) -> Option<Detail> {
        (!self.is_done).then_some(Detail::Instructions)
    }

    fn wants_stores(&self) -> bool {
        self.is_open || self.plan.windows.first_from(self.seen).is_some_and(|next| next - self.seen < NOTICE)
    }
}
