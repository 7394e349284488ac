//! Makes a film as the run goes.
//!
//! It takes an excerpt's lines and instructions, and as many other events again. Of the rest of a longer run it keeps
//! stills: the deepest point, the crash and the end.

use super::{
    Film, Grain, Output, Picture, Step, StepKind, marks,
    narrator::{self, Narrator},
    nodes::Nodes,
    painter::Painter,
    shelf::Shelf,
};
use crate::{
    analysis::{
        climax::Landmarks,
        graves::Graves,
        label,
        laws::Checker,
        moment::{Moment, NeverCame},
        scene::{Phase, Scene},
        steps::{Excerpt, Watch},
        words::{counted, grouped},
    },
    code::Syntax,
    run::{About, Cause, Detail, Event, Kind, Observer, Program, Stream},
};
use rustc_hash::FxHashMap;

/// Of more output, the film has the start.
const MOST_OUTPUT: usize = 256 << 10;

/// An [`Observer`] that makes a [`Film`]. The run must have at least [`Detail::Frames`].
pub struct Camera {
    film: Film,
    detail: Detail,
    excerpt: Excerpt,
    /// How many more events that are no steps the film has room for.
    room: u64,
    /// The first event that it has, and the first that it had no room for.
    started_at: Option<u64>,
    left_out_from: Option<u64>,
    output_bytes: usize,
    shelf: Shelf,
    painter: Painter,
    nodes: Nodes,
    narrator: Narrator,
    watch: Watch,
    /// By machine stack, so that following one takes time for what differs.
    scenes: FxHashMap<u32, Scene>,
    /// By thread: the index of its last step, and of its last call if that frame is not built yet.
    last: FxHashMap<u32, usize>,
    building: FxHashMap<u32, usize>,
    /// By thread: the scene of its last call, and the index of that step while it has no picture.
    entries: FxHashMap<u32, (Scene, Option<usize>)>,
    graves: Graves,
    checker: Checker,
    landmarks: Landmarks,
    /// What it means that the write log has ended.
    cutoff: Option<String>,
}

impl Camera {
    /// A camera that has seen nothing.
    pub fn new(about: &About, excerpt: Excerpt, syntax: Syntax) -> Self {
        let (shelf, room) = (Shelf::new(syntax), excerpt.size());
        let (painter, nodes, narrator, watch, scenes, last, building, entries, graves, checker) = Default::default();
        Self {
            film: Film { name: about.name.clone(), build: about.build.clone(), ..Film::default() },
            detail: about.detail,
            excerpt,
            room,
            started_at: None,
            left_out_from: None,
            output_bytes: 0,
            shelf,
            painter,
            nodes,
            narrator,
            watch,
            scenes,
            last,
            building,
            entries,
            graves,
            checker,
            landmarks: Landmarks::new(about.detail),
            cutoff: None,
        }
    }

    fn is_rolling(&self) -> bool {
        self.excerpt.has_begun() && self.left_out_from.is_none()
    }

    /// The step of a scene, without its picture and its sentence.
    fn blank(&mut self, scene: &Scene, program: &Program, kind: StepKind, still: bool) -> Step {
        let (call, line, instruction) = (Grain::Call as u8, Grain::Line as u8, Grain::Instruction as u8);
        // An instruction shows what a call or a return does, unless the excerpt has ended.
        let has_instructions = self.detail == Detail::Instructions && !self.excerpt.is_full() && !still;
        let grains = match kind {
            StepKind::Line => line,
            StepKind::Instruction => instruction,
            StepKind::Call | StepKind::Return if has_instructions => call | line,
            _ => call | line | instruction,
        };
        let (node, depth) = (self.nodes.reach(scene, program), scene.stack.depth() as u32);
        Step { seq: scene.seq, kind, grains, thread: scene.thread, depth, node, ..Step::default() }
    }

    /// The step of a scene, as far as it does not depend on the steps before it.
    fn shoot(&mut self, scene: &Scene, program: &Program, kind: StepKind, still: bool) -> Step {
        let blank = self.blank(scene, program, kind, still);
        let picture = self.painter.paint(&mut self.shelf, scene, program, still);
        let sentence = if scene.phase == Phase::Running { 0 } else { self.caption(scene, &picture) };
        Step { sentence, picture, ..blank }
    }

    fn caption(&mut self, scene: &Scene, picture: &Picture) -> super::Id {
        let own = self
            .shelf
            .tables
            .stack(picture.stack)
            .next()
            .filter(|(link, _)| link.depth as usize == scene.stack.depth());
        let frame = own.map(|(_, frame)| frame.summary.as_str());
        self.shelf.sentence(narrator::phase(scene, &self.nodes, frame))
    }

    /// Adds the step of an event that has a machine.
    fn take(&mut self, event: &Event<'_>, kind: StepKind) {
        let Some(scene) = self.scene(event) else { return };
        let mut step = self.shoot(&scene, event.program, kind, false);
        let sentence = match event.kind {
            Kind::Line { number, .. } => {
                let (top, (_, changes)) = (self.nodes.label(&scene, 0).unwrap_or_default(), self.watch.update(event));
                Some(self.narrator.line(&scene, top, number, &changes))
            }
            Kind::Instruction { pc } => self.shelf.listings.at(event.modules, pc).map(|(listing, index)| {
                self.narrator.instruction(&scene, &listing[index], &self.shelf.tables, &step.picture)
            }),
            _ => None,
        };
        step.sentence = sentence.map_or(step.sentence, |sentence| self.shelf.sentence(sentence));
        self.put_back(scene);
        self.push(step);
    }

    /// Adds the step of a call, whose picture waits for its frame to be built.
    fn enter(&mut self, event: &Event<'_>) {
        let (mut scene, _) = self.entries.remove(&event.thread).unwrap_or_default();
        if scene.follow(event, u32::MAX) {
            scene.graves = self.graves.near(event.stack.depth());
            let (step, index) = (self.blank(&scene, event.program, StepKind::Call, false), self.film.steps.len());
            self.building.insert(event.thread, index);
            self.entries.insert(event.thread, (scene, Some(index)));
            self.push(step);
        }
    }

    /// Draws the thread's last call as it was entered, unless its frame has been drawn built.
    fn settle(&mut self, thread: u32, program: &Program) -> Option<()> {
        let index = self.entries.get_mut(&thread)?.1.take()?;
        let (mut scene, _) = self.entries.remove(&thread)?;
        let Step { picture, sentence, .. } = self.shoot(&scene, program, StepKind::Call, false);
        self.film.steps[index] = Step { picture, sentence, ..self.film.steps[index] };
        scene.release();
        self.entries.insert(thread, (scene, None));
        Some(())
    }

    fn scene(&mut self, event: &Event<'_>) -> Option<Scene> {
        let mut scene = self.scenes.remove(&event.stack.number).unwrap_or_default();
        scene.graves = self.graves.near(event.stack.depth());
        scene.follow(event, u32::MAX).then_some(scene)
    }

    fn put_back(&mut self, mut scene: Scene) {
        scene.release();
        self.scenes.insert(scene.stack.number, scene);
    }

    /// Draws the thread's last call, now that its frame is complete.
    fn build(&mut self, event: &Event<'_>) -> Option<()> {
        let index = self
            .building
            .remove(&event.thread)
            .filter(|&at| self.film.steps[at].depth as usize == event.stack.depth())?;
        let (scene, entry) = (self.scene(event)?, event.routine()?.entry()?);
        let mut built = self.shoot(&scene, event.program, StepKind::Call, false);

        built.picture.place = self.shelf.place(event.modules, entry, scene.machine.registers.pc());
        let call = &mut self.film.steps[index];
        (call.picture, call.sentence) = (built.picture, built.sentence);
        self.put_back(scene);
        let (entry, unpainted) = self.entries.get_mut(&event.thread)?;
        entry.release();
        unpainted.take().map(drop)
    }

    /// Adds a step for which no memory was read.
    fn tell(&mut self, event: &Event<'_>, kind: StepKind, sentence: String, step: Step) {
        let (sentence, depth) = (self.shelf.sentence(sentence), event.stack.depth() as u32);
        self.push(Step { seq: event.seq, kind, grains: u8::MAX, thread: event.thread, depth, sentence, ..step });
    }

    fn unwind(&mut self, event: &Event<'_>, cause: Cause, node: super::Id) {
        let (links, depth) = (&self.shelf.tables.links, event.stack.depth() as u32);
        let last = self.last.get(&event.thread).map(|&last| self.film.steps[last].picture).unwrap_or_default();
        let stack = std::iter::successors(last.stack, |&id| links[id as usize].older)
            .find(|&id| links[id as usize].depth == depth);
        let place = stack.and_then(|id| links[id as usize].place).or(last.place);
        let sentence = narrator::unwind(&self.nodes.all[node as usize].label, cause);
        let picture = Picture { place, stack, ..Picture::default() };
        self.tell(event, StepKind::Unwind, sentence, Step { node: Some(node), picture, ..Step::default() });
    }

    fn push(&mut self, step: Step) {
        self.room = self.room.saturating_sub(u64::from(!matches!(step.kind, StepKind::Line | StepKind::Instruction)));
        self.last.insert(step.thread, self.film.steps.len());
        self.film.steps.push(step);
    }

    fn roll(&mut self, event: &Event<'_>) {
        self.started_at.get_or_insert(event.seq);
        match event.kind {
            Kind::Built { .. } => drop(self.build(event)),
            Kind::Line { .. } => self.take(event, StepKind::Line),
            Kind::Instruction { .. } => self.take(event, StepKind::Instruction),
            Kind::Output { text, .. } => self.narrator.hear(event.thread, text),
            Kind::Call | Kind::Return(_) if self.room == 0 => self.left_out_from = Some(event.seq),
            Kind::Call => self.enter(event),
            Kind::Return(_) => self.take(event, StepKind::Return),
            Kind::Signal(_) if self.room > 0 => {
                self.narrator.interrupt(event.thread);
                self.take(event, StepKind::Signal);
            }
            Kind::Exec { path } => {
                self.tell(event, StepKind::End, format!("The process became {path}."), Step::default())
            }
            _ => {}
        }
    }

    /// The index of a scene's step, which is added if the film does not have it.
    fn still(&mut self, scene: &Scene, program: &Program) -> usize {
        let at = self.film.steps.partition_point(|step| step.seq < scene.seq);
        let kind = match scene.phase {
            Phase::Called => StepKind::Call,
            Phase::Interrupted(_) => StepKind::Signal,
            _ => StepKind::End,
        };
        // The end of a thread has no number of its own, and follows the event whose number it repeats.
        let is_filmed = self.film.steps.get(at).is_some_and(|step| step.seq == scene.seq);
        if is_filmed && kind != StepKind::End {
            return at;
        }
        let (step, at) = (self.shoot(scene, program, kind, true), at + usize::from(is_filmed));
        self.film.steps.insert(at, step);
        at
    }

    fn notices(&self) -> Vec<String> {
        let steps = self.excerpt.advice().map(|advice| {
            let steps = counted(self.excerpt.taken(), "step");
            format!("Part of a longer run: after {steps} only calls are shown; {advice}.")
        });
        let calls = self.left_out_from.map(|seq| {
            format!("From event {} on, only the deepest point, a crash and the end are shown.", grouped(seq))
        });
        let output =
            (self.output_bytes > MOST_OUTPUT).then(|| format!("Output is cut off after {} KB.", MOST_OUTPUT >> 10));
        let start =
            self.started_at.filter(|&seq| seq > 1).map(|seq| format!("The steps start at event {}.", grouped(seq)));
        [start, steps, calls, self.cutoff.clone(), output].into_iter().flatten().collect()
    }

    /// The deepest point, if the film should have a still of it. That takes a second pass.
    pub fn wanted_still(&self) -> Option<Moment> {
        let (deepest, _) = self.landmarks.deepest_logged()?;
        // An overflow's deepest point is its crash.
        let depth = self.film.steps.iter().map(|step| step.depth as usize).chain(self.landmarks.crash_depth()).max();
        (depth < Some(deepest.depth)).then_some(deepest.moment)
    }

    /// The film of the run, whose routines are `program`, with the scene of [`Camera::wanted_still`].
    pub fn finish(mut self, program: &Program, deepest: Option<Scene>) -> Result<Film, NeverCame> {
        self.excerpt.begun()?;
        for thread in self.entries.keys().copied().collect::<Vec<_>>() {
            self.settle(thread, program);
        }
        deepest.into_iter().for_each(|scene| _ = self.still(&scene, program));
        self.film.crash =
            self.landmarks.take_crash().and_then(|crash| crash.scene).map(|scene| self.still(&scene, program));
        if self.film.steps.iter().all(|step| step.picture.stack.is_none()) {
            return Err(NeverCame { moment: Moment::Deepest, instead: "no traced function was called".to_owned() });
        }
        let notices = self.notices();
        let mut film = Film { notices, tables: self.shelf.tables, nodes: self.nodes.all, ..self.film };
        let kinds = [(Grain::Line, StepKind::Line), (Grain::Instruction, StepKind::Instruction)];
        let finer = kinds.into_iter().filter(|(_, kind)| film.steps.iter().any(|step| step.kind == *kind));
        film.grains = [Grain::Call].into_iter().chain(finer.map(|(grain, _)| grain)).collect();
        film.threads =
            film.steps.iter().map(|step| step.thread).collect::<std::collections::BTreeSet<_>>().into_iter().collect();
        film.deepest = (0..film.steps.len()).rev().max_by_key(|&at| film.steps[at].depth).unwrap_or(0);
        film.marks = marks::marks(&film, &self.checker);
        Ok(film)
    }
}

impl Observer for Camera {
    fn event(&mut self, event: &Event<'_>) {
        self.landmarks.event(event);
        if !self.excerpt.admits(event) {
            return;
        }
        if self.is_rolling() {
            self.checker.event(event)
        } else {
            self.checker.skim(event)
        }
        if matches!(event.kind, Kind::Call | Kind::Return(_) | Kind::Unwind(_)) {
            self.settle(event.thread, event.program);
        }
        if self.is_rolling() {
            self.roll(event);
        }
        self.graves.event(event);
        match event.kind {
            Kind::Return(_) => drop(self.nodes.end(event)),
            Kind::Unwind(cause) => {
                // When the whole process ends, one step says so.
                let goes_on =
                    !matches!(cause, Cause::Exit | Cause::Exec | Cause::Signal | Cause::Stopped | Cause::Overwritten);
                if let Some(node) = self.nodes.end(event).filter(|_| goes_on && self.is_rolling()) {
                    self.unwind(event, cause, node);
                }
            }
            Kind::Output { stream, text } if self.output_bytes <= MOST_OUTPUT => {
                let kept = text[..text.floor_char_boundary(MOST_OUTPUT - self.output_bytes)].to_owned();
                self.output_bytes += text.len();
                self.film.output.push(Output { seq: event.seq, stderr: stream == Stream::Stderr, text: kept });
            }
            Kind::LogEnds(cutoff) => {
                self.cutoff.get_or_insert_with(|| format!("T{}.", &label::cutoff(cutoff, Some(event.seq))[1..]));
            }
            Kind::ThreadEnd(Cause::Stopped) if event.stack.depth() > 0 => self.take(event, StepKind::End),
            Kind::Exit(status) if event.process == 1 || self.is_rolling() => {
                self.tell(event, StepKind::End, narrator::exit(status), Step::default());
            }
            _ => {}
        }
    }
}
