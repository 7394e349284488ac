//! The step that each kind of event becomes.

use super::{Builder, Origin, draft::Now, sentences};
use crate::{
    analysis::{objects::Thrown, scene::Scene},
    binary::RuntimeAddr,
    report::timeline::{Action, Channel, Grain, Id, StepKind, Thread},
    run::{Cause, Detail, Event, Kind, Stream},
};

impl Builder {
    /// Does `work` at the moment of `event`, if that has a machine.
    fn at<T>(&mut self, event: &Event<'_>, work: impl FnOnce(&mut Self, Now<'_>) -> T) -> Option<T> {
        let mut scene = self.scenes.remove(&event.stack.number).unwrap_or_default();
        if !event.kind.is_step() || scene.stack.depth() != event.stack.depth() {
            scene.dead_frames = self.dead_frames.near(event.stack.depth());
        }
        std::mem::swap(&mut scene.other_threads, &mut self.other_threads);
        let result = scene.follow(event, u32::MAX).then(|| Now::with(&scene, event.program, |now| work(self, now)));
        std::mem::swap(&mut scene.other_threads, &mut self.other_threads);
        scene.release();
        self.scenes.insert(event.stack.number, scene);
        result
    }

    /// Adds the step of a moment. `tell` gives its sentence, and may give it another place.
    fn add(&mut self, now: Now<'_>, seq: u64, kind: StepKind, tell: impl FnOnce(&mut Self, Id, &mut Id) -> Id) {
        let (scene, node) = (now.scene, self.nodes.reach(&mut self.draft, now, false));
        let mut place = self.memory.update(&mut self.draft, now, &self.nodes);
        if let cells @ 1.. = std::mem::take(&mut self.memory.frames.fresh_cells) {
            self.plan.windows.charge(seq, cells);
        }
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
    pub(super) fn add_stop(&mut self, now: Now<'_>, kind: StepKind) {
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

    fn add_line(&mut self, event: &Event<'_>, now: Now<'_>, pc: RuntimeAddr, number: u32) {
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

    fn add_output(&mut self, event: &Event<'_>, stream: Stream, text: &str) {
        let is_drawn = self.draft.timeline.thread.last() == u64::from(event.thread) && self.detail > Detail::Frames;
        let tell = |this: &mut Self, _, _: &mut Id| sentences::output(&mut this.draft, stream, text);
        if is_drawn || self.at(event, |this, now| this.add(now, event.seq, StepKind::Output, tell)).is_none() {
            let sentence = sentences::output(&mut self.draft, stream, text);
            self.push_sentence(Origin::of(event), StepKind::Output, sentence);
        }
    }

    fn add_exception(&mut self, event: &Event<'_>, thrown: &Thrown) {
        let kind = if thrown.is_caught { StepKind::Catch } else { StepKind::Throw };
        self.sentences.interrupt(event.thread);
        self.at(event, |this, now| {
            this.add(now, event.seq, kind, |this, _, _| sentences::exception(&mut this.draft, now, &this.nodes, thrown))
        });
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
    pub(super) fn take(&mut self, event: &Event<'_>) {
        self.memory.collect(event);
        if let Kind::Call | Kind::Return(_) | Kind::Output { .. } = event.kind {
            self.sentences.note(event);
        }
        match event.kind {
            Kind::Instruction { pc } => {
                _ = self.at(event, |this, now| {
                    this.add(now, event.seq, StepKind::Instruction, |this, _, _| {
                        let told = this.sentences.instruction(&mut this.draft, now, &this.memory, pc);
                        this.memory.last_store = None;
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
            Kind::Throw(exception) | Kind::Catch(exception) => self.add_exception(event, &Thrown::of(event, exception)),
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
