//! Builds a timeline as the run goes.
//!
//! It takes an excerpt's lines and instructions, and as many other events again. Of the rest of a longer run it keeps
//! the deepest point, the crash and the end.
//!
//! No machine is kept from one event to the next: while one is, the replay has to copy each page that it writes.

use super::{
    Grain, Id, Output, State, Step, StepKind, Timeline,
    interner::Interner,
    marks,
    nodes::Nodes,
    sentences::{self, Sentences},
    stacks::Stacks,
};
use crate::{
    analysis::{
        dead_frames::DeadFrames,
        landmarks::Landmarks,
        laws::Checker,
        moment::{Moment, NeverCame},
        scene::{Phase, Scene},
        steps::{Excerpt, Watch},
    },
    code::Syntax,
    report::{
        log_end::LogEnd,
        words::{counted, grouped},
    },
    run::{About, Cause, Detail, Event, Kind, Observer, Program, Stream},
};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// Of more bytes of output, the timeline has the start.
const MAX_OUTPUT: usize = 256 << 10;

/// An [`Observer`] that makes a [`Timeline`]. The run must have at least [`Detail::Frames`].
pub struct Builder {
    timeline: Timeline,
    detail: Detail,
    excerpt: Excerpt,
    /// How many more events there is room for, beside lines and instructions.
    room: u64,
    /// The first event that it has, and the first that it had no room for.
    started_at: Option<u64>,
    left_out_from: Option<u64>,
    output_bytes: usize,
    interner: Interner,
    stacks: Stacks,
    nodes: Nodes,
    sentences: Sentences,
    watch: Watch,
    /// By machine stack, so that following one takes time for what differs.
    scenes: FxHashMap<u32, Scene>,
    /// By thread: the index of its last step.
    last: FxHashMap<u32, usize>,
    /// By activation: the index of its call's step, until its prologue is over.
    in_prologue: FxHashMap<u64, usize>,
    dead_frames: DeadFrames,
    checker: Checker,
    landmarks: Landmarks,
}

impl Builder {
    /// A builder that has seen nothing.
    pub fn new(about: &About, excerpt: Excerpt, syntax: Syntax) -> Self {
        Self {
            timeline: Timeline { name: about.name.clone(), build: about.build.clone(), ..Timeline::default() },
            detail: about.detail,
            room: excerpt.size(),
            excerpt,
            started_at: None,
            left_out_from: None,
            output_bytes: 0,
            interner: Interner::new(syntax),
            stacks: Stacks::default(),
            nodes: Nodes::default(),
            sentences: Sentences::default(),
            watch: Watch::default(),
            scenes: FxHashMap::default(),
            last: FxHashMap::default(),
            in_prologue: FxHashMap::default(),
            dead_frames: DeadFrames::default(),
            checker: Checker::default(),
            landmarks: Landmarks::new(about.detail),
        }
    }

    /// Whether events become steps now.
    fn is_open(&self) -> bool {
        self.excerpt.has_begun() && self.left_out_from.is_none()
    }

    /// Does `work` with the scene of `event`, if that has a machine.
    fn with_scene<T>(&mut self, event: &Event<'_>, work: impl FnOnce(&mut Self, &mut Scene) -> T) -> Option<T> {
        let mut scene = self.scenes.remove(&event.stack.number).unwrap_or_default();
        scene.dead_frames = self.dead_frames.near(event.stack.depth());
        let result = scene.follow(event, u32::MAX).then(|| work(self, &mut scene));
        scene.release();
        self.scenes.insert(event.stack.number, scene);
        result
    }

    /// The step of a scene, without its state and its sentence. A landmark stands alone, outside the excerpt.
    fn bare_step(&mut self, scene: &Scene, program: &Program, kind: StepKind, is_landmark: bool) -> Step {
        let (call, line, instruction) = (Grain::Call as u8, Grain::Line as u8, Grain::Instruction as u8);
        // An instruction shows what a call or a return does, unless the excerpt has ended.
        let has_instructions = self.detail == Detail::Instructions && !self.excerpt.is_full() && !is_landmark;
        let grains = match kind {
            StepKind::Output => 0,
            StepKind::Line => line,
            StepKind::Instruction => instruction,
            StepKind::Call | StepKind::Return if has_instructions => call | line,
            _ => call | line | instruction,
        };
        let (node, depth) = (self.nodes.reach(scene, program), scene.stack.depth() as u32);
        Step { seq: scene.seq, kind, grains, thread: scene.thread, depth, node, ..Step::default() }
    }

    /// The step of a scene, as far as it does not depend on the steps before it.
    fn step(&mut self, scene: &Scene, program: &Program, kind: StepKind, is_landmark: bool) -> Step {
        let bare = self.bare_step(scene, program, kind, is_landmark);
        let state = self.stacks.state(&mut self.interner, scene, program, is_landmark);
        if scene.phase == Phase::Running {
            return Step { state, ..bare };
        }
        let newest = self.interner.tables.stack(state.stack).next();
        let own = newest.filter(|(link, _)| link.depth as usize == scene.stack.depth());
        let sentence = sentences::phase(scene, &self.nodes, own.map(|(_, frame)| frame.summary.as_str()));
        Step { sentence: self.interner.sentence(sentence), state, ..bare }
    }

    /// Adds the step of an event, if that has a machine.
    fn add(&mut self, event: &Event<'_>, kind: StepKind) -> Option<()> {
        self.with_scene(event, |this, scene| {
            let mut step = this.step(scene, event.program, kind, false);
            let sentence = match event.kind {
                Kind::Line { number, .. } => {
                    let (_, changes) = this.watch.update(event);
                    Some(this.sentences.line(
                        scene,
                        this.nodes.label(scene, 0).unwrap_or_default(),
                        number,
                        &changes.stored,
                    ))
                }
                Kind::Instruction { pc } => this.interner.listings.at(event.modules, pc).map(|(listing, index)| {
                    this.sentences.instruction(scene, &listing[index], &this.interner.tables, &step.state)
                }),
                Kind::Output { stream, text } => Some(sentences::output(stream, text)),
                _ => None,
            };
            step.sentence = sentence.map_or(step.sentence, |sentence| this.interner.sentence(sentence));
            this.push(step);
        })
    }

    /// Adds the step of a call. A call is drawn with its frame built, so after a prologue [`Self::complete`] fills it in.
    fn add_call(&mut self, event: &Event<'_>) -> Option<()> {
        // A forked process inherits frames that are built already.
        if !event.routine()?.has_prologue || event.stack.top()?.inherited {
            return self.add(event, StepKind::Call);
        }
        let (activation, index) = (event.stack.top()?.id, self.timeline.steps.len());
        self.with_scene(event, |this, scene| {
            let step = this.bare_step(scene, event.program, StepKind::Call, false);
            this.in_prologue.insert(activation, index);
            this.push(step);
        })
    }

    /// Fills in the step of the top activation's call, whose frame is now as built as it gets.
    fn complete(&mut self, event: &Event<'_>) -> Option<()> {
        let (index, entry) = (self.in_prologue.remove(&event.stack.top()?.id)?, event.routine()?.entry()?);
        self.with_scene(event, |this, scene| {
            scene.phase = Phase::Called;
            let Step { mut state, sentence, .. } = this.step(scene, event.program, StepKind::Call, false);
            state.place = this.interner.place(event.modules, entry, scene.machine.registers.pc());
            let call = &mut this.timeline.steps[index];
            (call.state, call.sentence) = (state, sentence);
        })
    }

    /// Adds a step for which no memory is known.
    fn add_sentence(&mut self, event: &Event<'_>, kind: StepKind, sentence: String, step: Step) {
        let (sentence, depth) = (self.interner.sentence(sentence), event.stack.depth() as u32);
        let grains = if kind == StepKind::Output { 0 } else { u8::MAX };
        self.push(Step { seq: event.seq, kind, grains, thread: event.thread, depth, sentence, ..step });
    }

    fn add_unwind(&mut self, event: &Event<'_>, cause: Cause, node: Id) {
        let (links, depth) = (&self.interner.tables.links, event.stack.depth() as u32);
        let last = self.last.get(&event.thread).map(|&last| self.timeline.steps[last].state).unwrap_or_default();
        let stack = std::iter::successors(last.stack, |&id| links[id as usize].older)
            .find(|&id| links[id as usize].depth == depth);
        let place = stack.and_then(|id| links[id as usize].place).or(last.place);
        let sentence = sentences::unwind(&self.nodes.all[node as usize].label, cause);
        let state = State { place, stack, ..State::default() };
        self.add_sentence(event, StepKind::Unwind, sentence, Step { node: Some(node), state, ..Step::default() });
    }

    fn push(&mut self, step: Step) {
        self.room = self.room.saturating_sub(u64::from(!matches!(step.kind, StepKind::Line | StepKind::Instruction)));
        self.last.insert(step.thread, self.timeline.steps.len());
        self.timeline.steps.push(step);
    }

    /// Takes an event of the excerpt.
    fn take(&mut self, event: &Event<'_>) {
        self.started_at.get_or_insert(event.seq);
        match event.kind {
            Kind::Line { .. } => _ = self.add(event, StepKind::Line),
            Kind::Instruction { .. } => _ = self.add(event, StepKind::Instruction),
            Kind::Call | Kind::Return(_) | Kind::Output { .. } if self.room == 0 => {
                self.left_out_from = Some(event.seq)
            }
            Kind::Call => _ = self.add_call(event),
            Kind::Return(_) => _ = self.add(event, StepKind::Return),
            Kind::Output { stream, text } => {
                self.sentences.note_output(event.thread, text);
                if self.add(event, StepKind::Output).is_none() {
                    self.add_sentence(event, StepKind::Output, sentences::output(stream, text), Step::default());
                }
            }
            Kind::Signal(_) if self.room > 0 => {
                self.sentences.interrupt(event.thread);
                self.add(event, StepKind::Signal);
            }
            Kind::Fork { parent } => self.add_sentence(event, StepKind::Fork, sentences::fork(parent), Step::default()),
            Kind::Exec { path } => self.add_sentence(event, StepKind::End, sentences::exec(path), Step::default()),
            _ => {}
        }
    }

    /// The index of the step of the deepest point or the crash, which is added if the excerpt does not have it.
    fn landmark(&mut self, scene: &Scene, program: &Program) -> usize {
        let at = self.timeline.steps.partition_point(|step| step.seq < scene.seq);
        let kind = match scene.phase {
            Phase::Called => StepKind::Call,
            Phase::Interrupted(_) => StepKind::Signal,
            _ => StepKind::End,
        };
        // The end of a thread has no number of its own, and follows the event whose number it repeats.
        let has_step = self.timeline.steps.get(at).is_some_and(|step| step.seq == scene.seq);
        if has_step && kind != StepKind::End {
            return at;
        }
        let (step, at) = (self.step(scene, program, kind, true), at + usize::from(has_step));
        self.timeline.steps.insert(at, step);
        at
    }

    fn notices(&self) -> Vec<String> {
        let start =
            self.started_at.filter(|&seq| seq > 1).map(|seq| format!("The steps start at event {}.", grouped(seq)));
        let steps = self.excerpt.first_left_out().map(|next| {
            let steps = counted(self.excerpt.taken(), "step");
            format!(
                "Part of a longer run: after {steps} only calls are shown; go on with --from {next}, or raise --steps."
            )
        });
        let calls = self.left_out_from.map(|seq| {
            format!("From event {} on, only the deepest point, a crash and the end are shown.", grouped(seq))
        });
        let output =
            (self.output_bytes > MAX_OUTPUT).then(|| format!("Output is cut off after {} KB.", MAX_OUTPUT >> 10));
        [start, steps, calls, output].into_iter().flatten().collect()
    }

    /// The deepest point, if no step shows it yet. Its scene takes a second pass.
    pub fn missing_deepest(&self) -> Option<Moment> {
        let (deepest, _) = self.landmarks.deepest_logged()?;
        // An overflow's deepest point is its crash.
        let depths = self.timeline.steps.iter().map(|step| step.depth as usize).chain(self.landmarks.crash_depth());
        (depths.max() < Some(deepest.depth)).then_some(deepest.moment)
    }

    /// The timeline of the run, whose routines are `program`, with the scene of [`Builder::missing_deepest`].
    pub fn finish(
        mut self,
        program: &Program,
        deepest: Option<Scene>,
        log_end: Option<LogEnd>,
    ) -> Result<Timeline, NeverCame> {
        self.excerpt.begun()?;
        for index in std::mem::take(&mut self.in_prologue).into_values() {
            let call = &mut self.timeline.steps[index];
            let label = call.node.map_or("", |node| &self.nodes.all[node as usize].label);
            call.sentence = self.interner.sentence(sentences::unbuilt(label));
        }
        deepest.into_iter().for_each(|scene| _ = self.landmark(&scene, program));
        let crash = self.landmarks.take_crash().and_then(|crash| crash.scene);
        self.timeline.crash = crash.map(|scene| self.landmark(&scene, program));
        if self.timeline.steps.iter().all(|step| step.state.stack.is_none()) {
            let instead = log_end.map_or("no traced function was called".to_owned(), LogEnd::clause);
            return Err(NeverCame { moment: Moment::Deepest, instead });
        }
        let (notices, log_end) = (self.notices(), log_end.map(LogEnd::sentence));
        let mut timeline =
            Timeline { notices, log_end, tables: self.interner.tables, nodes: self.nodes.all, ..self.timeline };
        let steps = &timeline.steps;
        let kinds = [(Grain::Line, StepKind::Line), (Grain::Instruction, StepKind::Instruction)];
        let finer = kinds.into_iter().filter(|(_, kind)| steps.iter().any(|step| step.kind == *kind));
        timeline.grains = [Grain::Call].into_iter().chain(finer.map(|(grain, _)| grain)).collect();
        timeline.threads = BTreeSet::from_iter(steps.iter().map(|step| step.thread)).into_iter().collect();
        timeline.deepest = (0..steps.len()).rev().max_by_key(|&at| steps[at].depth).unwrap_or(0);
        timeline.start = timeline.step_of(self.started_at.unwrap_or(0));
        timeline.marks = marks::marks(&timeline, &self.checker);
        Ok(timeline)
    }

    /// Takes an event that the excerpt admits.
    #[inline(never)]
    fn admit(&mut self, event: &Event<'_>) {
        self.checker.event(event);
        if self.is_open() {
            self.take(event);
        }
        self.dead_frames.event(event);
        match event.kind {
            Kind::Built { .. } => _ = self.complete(event),
            // A stack usually overflows in a prologue.
            Kind::Signal(signal) if signal.is_crash() => _ = self.complete(event),
            Kind::Return(_) => _ = self.nodes.end(event),
            Kind::Unwind(cause) => {
                // When the whole process ends, one step says so.
                let goes_on =
                    !matches!(cause, Cause::Exit | Cause::Exec | Cause::Signal | Cause::Stopped | Cause::Overwritten);
                if let Some(node) = self.nodes.end(event).filter(|_| goes_on && self.is_open()) {
                    self.add_unwind(event, cause, node);
                }
            }
            Kind::Output { stream, text } if self.output_bytes <= MAX_OUTPUT => {
                let kept = text[..text.floor_char_boundary(MAX_OUTPUT - self.output_bytes)].to_owned();
                self.output_bytes += text.len();
                self.timeline.output.push(Output { seq: event.seq, stderr: stream == Stream::Stderr, text: kept });
            }
            Kind::ThreadEnd(Cause::Stopped) if event.stack.depth() > 0 => _ = self.add(event, StepKind::End),
            Kind::Exit(status) if event.process == 1 || self.is_open() => {
                self.add_sentence(event, StepKind::End, sentences::exit(status), Step::default());
            }
            _ => {}
        }
    }
}

impl Observer for Builder {
    fn wants_stores(&self) -> bool {
        self.excerpt.has_begun() && !self.excerpt.is_full()
    }

    /// Most events of a long run are lines and instructions outside the excerpt, which cost only this.
    #[inline(always)]
    fn event(&mut self, event: &Event<'_>) {
        if !event.kind.is_step() {
            self.landmarks.event(event);
        }
        if self.excerpt.admits(event) {
            self.admit(event);
        }
    }
}
