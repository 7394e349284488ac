//! Steers a run to a moment, and keeps its scene.

use super::{
    graves::Graves,
    label,
    moment::{Matcher, Moment, NeverCame},
    scene::Scene,
};
use crate::run::{Cause, ControlStack, Demand, Event, Kind, Observer};

/// Finds the scene of a moment.
pub struct Finder {
    matcher: Matcher,
    scene: Option<Scene>,
    /// The moment came at an event that has no machine.
    blind: Option<String>,
    greatest_depth: usize,
    /// See [`Finder::exact_to`].
    exact_depth: usize,
    /// The scene is of a call, and that activation may yet report its frame built.
    building: Option<u64>,
    wants_whole: bool,
    /// The scene is of a fault, and its thread has neither died of it nor got over it.
    fault_depth: Option<usize>,
    /// The machine's step at each thread's last numbered event.
    steps: Vec<u32>,
    graves: Graves,
}

impl Finder {
    /// A finder that has seen nothing.
    pub fn new(moment: Moment) -> Self {
        let (scene, blind, building, fault_depth, steps) = Default::default();
        Self {
            matcher: Matcher::new(moment),
            scene,
            blind,
            greatest_depth: 0,
            exact_depth: usize::MAX,
            building,
            wants_whole: false,
            fault_depth,
            steps,
            graves: Graves::default(),
        }
    }

    /// Beyond `depth`, settles for a stack within a hundredth of the deepest, and so for far fewer stops.
    pub fn exact_to(self, depth: usize) -> Self {
        Self { exact_depth: depth, ..self }
    }

    /// The scene, or what happened instead.
    pub fn finish(self) -> Result<Scene, NeverCame> {
        let mut never = self.matcher.never_came();
        match (self.scene, self.blind, &never.moment) {
            (Some(scene), ..) if self.fault_depth.is_none() => return Ok(scene),
            (_, Some(event), _) => never.instead = format!("it is \"{event}\", at which no stack can be read"),
            (.., Moment::Crash) => never.instead = "the program was not killed by a signal".to_owned(),
            _ => {}
        }
        Err(never)
    }

    fn take(&mut self, event: &Event<'_>) {
        let previous_step = self.steps.get(event.thread as usize).copied().unwrap_or(0);
        let mut scene = self.scene.take().unwrap_or_default();
        if !scene.capture(event, previous_step) {
            self.blind = Some(label::event(event));
            return;
        }
        scene.graves = self.graves.near(event.stack.depth());
        self.scene = Some(scene);
        self.building = event.stack.top().filter(|_| matches!(event.kind, Kind::Call)).map(|top| top.id);
        self.wants_whole = !self.matcher.moment().needs_hindsight();
    }

    /// A crash is the fault that the process dies of: the first one, if its handler ends in another signal.
    fn watch_for_crash(&mut self, event: &Event<'_>, in_scene: bool) {
        let settled = self.scene.is_some() && self.fault_depth.is_none();
        match event.kind {
            _ if settled => {}
            Kind::Signal(signal) if signal.is_crash() => {
                if !(in_scene
                    && self.fault_depth.is_some_and(|depth| event.stack.depth() >= depth)
                    && signal.handler.is_none())
                {
                    self.take(event);
                }
                self.fault_depth = signal.handler.map(|_| event.stack.depth());
            }
            Kind::ThreadEnd(Cause::Signal) if self.scene.is_none() => self.take(event),
            Kind::Return(_) | Kind::Unwind(_)
                if in_scene && self.fault_depth.is_some_and(|depth| event.stack.depth() <= depth) =>
            {
                (self.scene, self.fault_depth) = (None, None);
            }
            _ => {}
        }
    }
}

impl Observer for Finder {
    fn event(&mut self, event: &Event<'_>) {
        let scene = self.scene.as_mut().filter(|scene| scene.thread == event.thread);
        let in_scene = scene.is_some();
        match (event.kind, scene, event.machine) {
            (Kind::Reread, Some(scene), Some(machine)) if self.wants_whole => {
                let standing = scene.machine.standing;
                (scene.machine, self.wants_whole) = (machine.clone(), false);
                scene.machine.standing = standing;
            }
            (Kind::Built { .. }, Some(scene), Some(machine))
                if self.building == event.stack.top().map(|top| top.id) =>
            {
                (scene.machine, self.building) = (machine.clone(), None);
                scene.stack.follow(event.stack);
                self.wants_whole = !self.matcher.moment().needs_hindsight();
            }
            (Kind::Return(_) | Kind::Unwind(_) | Kind::Call, Some(_), _) => {
                (self.building, self.wants_whole) = (None, false)
            }
            _ => {}
        }
        let is_now = self.matcher.is_now(event);
        match self.matcher.moment() {
            Moment::Crash => self.watch_for_crash(event, in_scene),
            Moment::Deepest
                if matches!(event.kind, Kind::Call)
                    && event.stack.depth() > self.greatest_depth
                    && event.machine.is_some() =>
            {
                self.greatest_depth = event.stack.depth();
                self.take(event);
            }
            _ if is_now => self.take(event),
            _ => {}
        }
        self.graves.event(event);
        if event.kind.is_numbered() || matches!(event.kind, Kind::Built { .. }) {
            if self.steps.len() <= event.thread as usize {
                self.steps.resize(event.thread as usize + 1, 0);
            }
            // After an event without a machine, nothing is known to be news.
            self.steps[event.thread as usize] = event.machine.map_or(u32::MAX, |machine| machine.step);
        }
    }

    fn demand(&self, stack: &ControlStack) -> Demand {
        let is_building = self.building.is_some() && self.building == stack.top().map(|top| top.id);
        let is_over = self.scene.is_some() || self.blind.is_some();
        let whole = self.wants_whole && self.scene.as_ref().is_some_and(|scene| scene.stack.number == stack.number);
        match self.matcher.moment() {
            _ if is_building => Demand { calm: 0, whole, ..Demand::CALLS },
            Moment::Deepest => {
                let stride = if self.greatest_depth < self.exact_depth { 1 } else { self.greatest_depth.div_ceil(100) };
                Demand { calm: (self.greatest_depth + stride).saturating_sub(stack.depth()) as u32, ..Demand::CALLS }
            }
            Moment::Crash => Demand::CALLS,
            _ if is_over => Demand { whole, ..Demand::CALLS },
            _ => self.matcher.demand(stack),
        }
    }
}

/// Asks for every snapshot at the start of a run. A short run then shows exactly what was assigned and changed.
#[derive(Default)]
pub struct Attentive {
    seq: u64,
}

impl Observer for Attentive {
    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        self.seq = event.seq;
    }

    fn demand(&self, _: &ControlStack) -> Demand {
        const EVENTS: u64 = 1000;
        // What the kernel put on the stack is read once.
        Demand { calm: if self.seq < EVENTS { 0 } else { u32::MAX }, whole: self.seq == 1, ..Demand::CALLS }
    }
}
