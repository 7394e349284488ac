//! Keeps the scene of a moment.

use super::{
    dead_frames::DeadFrames,
    moment::{Matcher, Moment, NeverCame},
    scene::Scene,
    summary::Summary,
};
use crate::run::{Detail, Event, Kind, Observer};

/// Finds the scene of a moment that is known when it comes.
pub struct Finder {
    matcher: Matcher,
    scene: Option<Scene>,
    /// The moment came at an event that has no machine, and whether the log had ended by then.
    blind: Option<(Summary, bool)>,
    log_has_ended: bool,
    /// The scene is of a call, and that activation may yet report its frame built.
    building: Option<u64>,
    history: History,
}

/// Why a moment has no scene.
pub enum Miss {
    NeverCame(NeverCame),
    /// It came at an event whose registers and memory are not known.
    NoMachine {
        moment: Moment,
        event: Box<Summary>,
        log_has_ended: bool,
    },
}

/// What a scene needs to know of the events before it.
#[derive(Default)]
pub struct History {
    /// The machine's step at each thread's last numbered event.
    steps: Vec<u32>,
    /// The last numbered event was a line or an instruction.
    has_stepped: bool,
    dead_frames: DeadFrames,
}

impl History {
    /// The scene of `event`, if that has a machine. Ask before showing it the event.
    pub fn scene(&self, event: &Event<'_>) -> Option<Scene> {
        let (mut scene, previous_step) =
            (Scene::default(), self.steps.get(event.thread as usize).copied().unwrap_or(0));
        scene
            .capture(event, previous_step)
            .then(|| Scene { dead_frames: self.dead_frames.near(event.stack.depth()), ..scene })
    }
}

impl Observer for History {
    #[inline(always)]
    fn event(&mut self, event: &Event<'_>) {
        self.dead_frames.event(event);
        // A call is drawn with its frame built, unless its prologue is stepped through.
        if event.kind.is_numbered() || matches!(event.kind, Kind::Built { .. }) && !self.has_stepped {
            self.has_stepped = event.kind.is_step();
            if self.steps.len() <= event.thread as usize {
                self.steps.resize(event.thread as usize + 1, 0);
            }
            // After an event without a machine, nothing is known to be news.
            self.steps[event.thread as usize] = event.machine.map_or(u32::MAX, |machine| machine.step);
        }
    }
}

impl Finder {
    /// A finder that has seen nothing.
    pub fn new(moment: Moment) -> Self {
        let (scene, blind, building, history) = Default::default();
        Self { matcher: Matcher::new(moment), scene, blind, log_has_ended: false, building, history }
    }

    /// The scene, or what happened instead.
    pub fn finish(self) -> Result<Scene, Miss> {
        self.scene.ok_or_else(|| match self.blind {
            Some((event, log_has_ended)) => {
                Miss::NoMachine { moment: self.matcher.moment().clone(), event: event.into(), log_has_ended }
            }
            None => Miss::NeverCame(self.matcher.never_came()),
        })
    }

    #[cold]
    fn take(&mut self, event: &Event<'_>) {
        self.scene = self.history.scene(event);
        self.blind = self.scene.is_none().then(|| (Summary::of(event), self.log_has_ended));
        let is_call = matches!(event.kind, Kind::Call) && self.scene.is_some();
        self.building = event.stack.top().filter(|_| is_call).map(|top| top.id);
    }

    /// A call is drawn with its frame built.
    #[cold]
    fn wait_for_frame(&mut self, event: &Event<'_>) {
        let Some(scene) = self.scene.as_mut().filter(|scene| scene.thread == event.thread) else { return };
        match (event.kind, event.machine) {
            (Kind::Built { .. }, Some(machine)) if self.building == event.stack.top().map(|top| top.id) => {
                (scene.machine, self.building) = (machine.clone(), None);
                scene.stack.follow(event.stack);
            }
            (Kind::Return(_) | Kind::Unwind(_) | Kind::Call, _) => self.building = None,
            _ => {}
        }
    }
}

impl Observer for Finder {
    #[inline(always)]
    fn event(&mut self, event: &Event<'_>) {
        if self.building.is_some() {
            return self.wait_for_frame(event);
        }
        self.log_has_ended |= matches!(event.kind, Kind::LogEnds(_));
        if self.matcher.is_now(event) {
            self.take(event);
        }
        self.history.event(event);
    }

    fn needs(&self) -> Option<Detail> {
        (self.building.is_some() || self.scene.is_none() && self.blind.is_none()).then_some(Detail::Instructions)
    }
}
