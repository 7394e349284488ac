//! The second pass: makes steps of the events that a plan keeps.
//!
//! No machine is kept from one event to the next: while one is, the replay has to copy each page that it writes.

mod addresses;
mod cells;
mod crash;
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
mod template;

use super::{Action, Channel, Gap, Grain, Id, Plan, StepKind, Thread, Timeline};
use crate::{
    analysis::{dead_frames::DeadFrames, scene::Scene},
    code::Syntax,
    report::{sheet::Orientation, words::grouped},
    run::{About, Cause, Detail, Event, Kind, Observer},
};
use draft::{Draft, Now, intern};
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
    /// The greatest number that is kept so far, and the greatest that has come.
    kept: u64,
    seen: u64,
    /// The write log has ended, and nothing more can be shown.
    is_done: bool,
    threads: BTreeSet<Thread>,
    /// By activation: the number of its call, until its prologue is over.
    in_prologue: FxHashMap<u64, u64>,
    /// By machine stack, so that following one takes time for what differs.
    scenes: FxHashMap<u32, Box<Scene>>,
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
        let (is_open, kept, seen, is_done, threads, in_prologue) = Default::default();
        let (scenes, dead_frames, mut memory, nodes, sentences): (_, _, Memory, _, _) = Default::default();
        memory.frames.csapp = orientation.csapp;
        let (draft, detail) = (Draft::new(timeline, syntax), about.detail);
        Self {
            draft,
            plan,
            detail,
            is_open,
            kept,
            seen,
            is_done,
            threads,
            in_prologue,
            scenes,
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
        let (first, last, step) = (self.kept + 1, next.saturating_sub(1), self.draft.step());
        if first > last {
            return;
        }
        let is_logged = self.plan.log_end.and_then(|end| end.seq).is_none_or(|end| first <= end);
        let remedy = match is_logged {
            true => format!("This shows them: {}", self.draft.timeline.command_from(first)),
            false => "The write log had ended by then.".to_owned(),
        };
        let sentence =
            self.draft.say_once(&format!("Steps {} to {} are left out. {remedy}", grouped(first), grouped(last)));
        self.memory.forget(&mut self.draft, None);
        (self.sentences, self.nodes.gap, self.kept) = (Sentences::default(), step, last);
        self.in_prologue.clear();
        self.draft.timeline.gaps.push(Gap { step, first, last });
        let origin = Origin { seq: first, thread: Thread { number: 0, process: 0 }, depth: 0 };
        self.push(origin, 0, Action { kind: StepKind::Gap, grains: Grain::ALL, sentence, place: 0 });
    }

    /// Does `work` at the moment of `event`, if that has a machine.
    fn at<T>(&mut self, event: &Event<'_>, work: impl FnOnce(&mut Self, Now<'_>) -> T) -> Option<T> {
        let mut scene = self.scenes.remove(&event.stack.number).unwrap_or_default();
        if !event.kind.is_step() || scene.stack.depth() != event.stack.depth() {
            scene.dead_frames = self.dead_frames.near(event.stack.depth());
        }
        let result = scene.follow(event, u32::MAX).then(|| Now::with(&scene, event.program, |now| work(self, now)));
        scene.release();
        self.scenes.insert(event.stack.number, scene);
        result
    }

    /// Adds the step of a moment. `tell` gives its sentence, and may give it another place.
    fn add(&mut self, now: Now<'_>, seq: u64, kind: StepKind, tell: impl FnOnce(&mut Self, Id, &mut Id) -> Id) {
        let (scene, node) = (now.scene, self.nodes.reach(&mut self.draft, now, false));
        let mut place = self.memory.update(&mut self.draft, now, &self.nodes);
        let sentence = tell(self, node, &mut place);
        let origin =
            Origin { seq, thread: Thread { number: scene.thread, process: scene.process }, depth: scene.stack.depth() };
        self.push(origin, node, Action { kind, grains: self.grains(kind), sentence, place });
    }

    /// Adds the step of the top activation's call, whose number was `seq`. Its frame is now as built as it gets.
    fn add_call(&mut self, now: Now<'_>, seq: u64) {
        self.add(now, seq, StepKind::Call, |this, node, place| {
            let (draft, machine) = (&mut this.draft, &now.scene.machine);
            draft.timeline.nodes[node as usize].call = draft.step();
            let entry = now.scene.stack.top().and_then(|top| now.program[top.routine].entry());
            *place = entry.map_or(*place, |entry| draft.place(&machine.modules, entry, machine.registers.pc()));
            let newest = draft.timeline.lists[draft.timeline.stack.last() as usize].last().copied();
            let own = newest.filter(|&card| draft.card(card).depth.last() == now.scene.stack.depth() as u64);
            let summary = own.map(|card| draft.card(card).summary.last() as Id);
            sentences::called(draft, now, &this.nodes, summary)
        });
    }

    /// Adds the step of a signal, or of the place where the program was ended.
    fn add_stop(&mut self, now: Now<'_>, kind: StepKind) {
        let (scene, step) = (now.scene, self.draft.step());
        let is_it = |(ending, _): &mut (Scene, bool)| {
            (ending.seq, ending.thread, ending.phase) == (scene.seq, scene.thread, scene.phase)
        };
        if let Some((_, true)) = self.plan.ending.take_if(is_it) {
            self.draft.timeline.crash = Some(step);
        }
        let output = &self.plan.output[..self.plan.output.partition_point(|(seq, ..)| *seq <= scene.seq)];
        let recent = output.iter().rev().zip((0..scene.seq).rev());
        let count =
            recent.take_while(|((seq, channel, _), before)| *channel == Channel::Stderr && seq >= before).count();
        let complaint: String = output[output.len() - count..].iter().map(|(.., text)| &**text).collect();
        let complaint =
            Some(complaint.split_whitespace().take(40).collect::<Vec<_>>().join(" ")).filter(|it| !it.is_empty());
        self.sentences.interrupt(scene.thread);
        self.add(now, scene.seq, kind, |this, _, _| {
            sentences::stopped(&mut this.draft, now, &this.nodes, complaint.as_deref())
        });
    }

    fn add_line(&mut self, event: &Event<'_>, now: Now<'_>, pc: crate::binary::RuntimeAddr, number: u32) {
        let place = self.draft.place(event.modules, pc, pc);
        // A line of a system header is part of the line that it was inlined into.
        if self.draft.timeline.places[place as usize].line.is_some_and(|(_, own)| own == number) {
            self.add(now, event.seq, StepKind::Line, |this, _, _| {
                let top =
                    event.stack.top().map_or(0, |top| this.nodes.label(&mut this.draft, now, top, event.stack.depth()));
                this.sentences.line(&mut this.draft, now, event, top, number)
            });
        } else {
            self.sentences.note(event);
        }
    }

    /// A call is drawn with its frame built, so its step comes after those of its prologue.
    fn begin_call(&mut self, event: &Event<'_>, now: Now<'_>) {
        self.nodes.reach(&mut self.draft, now, true);
        // A forked process inherits frames that are built already.
        match event.stack.top().filter(|top| !top.inherited && event.program[top.routine].has_prologue) {
            Some(top) => _ = self.in_prologue.insert(top.id, event.seq),
            None => self.add_call(now, event.seq),
        }
    }

    fn end_prologue(&mut self, event: &Event<'_>) -> Option<()> {
        let seq = self.in_prologue.remove(&event.stack.top()?.id)?;
        self.at(event, |this, now| this.add_call(now, seq))
    }

    fn add_output(&mut self, event: &Event<'_>, stream: crate::run::Stream, text: &str) {
        let is_drawn = self.draft.timeline.thread.last() == u64::from(event.thread) && self.detail > Detail::Frames;
        let tell = |this: &mut Self, _, _: &mut Id| sentences::output(&mut this.draft, stream, text);
        if is_drawn || self.at(event, |this, now| this.add(now, event.seq, StepKind::Output, tell)).is_none() {
            let sentence = sentences::output(&mut self.draft, stream, text);
            self.push_sentence(Origin::of(event), StepKind::Output, sentence);
        }
    }

    fn add_unwind(&mut self, event: &Event<'_>, cause: Cause) -> Option<()> {
        let node = self.nodes.end(&mut self.draft, event, self.nodes.gap)?;
        // When the whole process ends, one step says so.
        if matches!(cause, Cause::Exit | Cause::Exec | Cause::Signal | Cause::Stopped | Cause::Overwritten) {
            return None;
        }
        let timeline = &self.draft.timeline;
        let (label, last) =
            (timeline.nodes[node as usize].label, timeline.action(timeline.steps.len().checked_sub(1)?).place);
        let place = self.memory.unwind(&mut self.draft, event).unwrap_or(last);
        let sentence = sentences::unwind(&mut self.draft, label, cause);
        self.push(Origin::of(event), node, Action { kind: StepKind::Unwind, grains: Grain::ALL, sentence, place });
        Some(())
    }

    fn add_remark(&mut self, event: &Event<'_>, kind: StepKind, sentence: &str) {
        if kind == StepKind::Fork || self.draft.timeline.thread.last() != u64::from(event.thread) {
            self.memory.hide(&mut self.draft);
        }
        let sentence = self.draft.say_once(sentence);
        self.push_sentence(Origin::of(event), kind, sentence);
    }

    /// Takes an event that is kept.
    #[inline(never)]
    fn take(&mut self, event: &Event<'_>) {
        self.memory.collect(event);
        if let Kind::Call | Kind::Return(_) | Kind::Output { .. } = event.kind {
            self.sentences.note(event);
        }
        match event.kind {
            Kind::Instruction { pc } => {
                _ = self.at(event, |this, now| {
                    this.add(now, event.seq, StepKind::Instruction, |this, _, _| {
                        let told = this.sentences.instruction(&mut this.draft, now, &this.memory, pc);
                        told.unwrap_or_else(|| this.draft.say_once("An instruction is about to run."))
                    })
                })
            }
            Kind::Line { pc, number } => _ = self.at(event, |this, now| this.add_line(event, now, pc, number)),
            Kind::Call => {
                self.at(event, |this, now| this.begin_call(event, now)).unwrap_or_else(|| self.nodes.miss(event))
            }
            Kind::Built { .. } => _ = self.end_prologue(event),
            Kind::Return(_) => {
                self.at(event, |this, now| {
                    this.add(now, event.seq, StepKind::Return, |this, _, _| {
                        let sentence = this.sentences.returning(&mut this.draft, now, event, &this.nodes);
                        this.nodes.end(&mut this.draft, event, this.nodes.gap);
                        sentence
                    })
                })
                .unwrap_or_else(|| _ = self.nodes.end(&mut self.draft, event, self.nodes.gap));
            }
            Kind::Unwind(cause) => _ = self.add_unwind(event, cause),
            Kind::Output { stream, text } => self.add_output(event, stream, text),
            Kind::Signal(_) => _ = self.at(event, |this, now| this.add_stop(now, StepKind::Signal)),
            Kind::ThreadEnd(cause) => {
                let is_ending =
                    self.plan.ending.as_ref().is_some_and(|(it, _)| (it.seq, it.thread) == (event.seq, event.thread));
                if is_ending || cause == Cause::Stopped && event.stack.depth() > 0 {
                    self.at(event, |this, now| this.add_stop(now, StepKind::End));
                }
                if event.stack.depth() == 0 {
                    self.memory.end_thread(&mut self.draft, event);
                }
            }
            Kind::Fork { parent } => {
                self.add_remark(event, StepKind::Fork, &format!("Process {parent} forked this one."))
            }
            Kind::Exec { path } => {
                self.memory.end_thread(&mut self.draft, event);
                self.memory.forget(&mut self.draft, Some(event.process));
                self.add_remark(event, StepKind::End, &format!("The process became {path}."));
            }
            Kind::Exit(status) => {
                self.plan.exit.take_if(|_| event.process == 1);
                self.add_remark(event, StepKind::End, &sentences::exit(status));
            }
            _ => {}
        }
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
                self.kept = event.seq;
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
