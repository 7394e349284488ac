//! The moment that says most about a run: its crash, or where it was stopped, or else its deepest point.

use super::{
    finder::Finder,
    moment::{Moment, NeverCame},
    scene::Scene,
};
use crate::run::{Cause, ControlStack, Demand, Event, Kind, Observer};

/// Beyond this depth, not every new maximum is worth a stop: the run is most likely overflowing.
const EXACT_DEPTH: usize = 2_000;

/// Why a scene was chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The program died of it.
    Crash,
    /// Time ran out, or the user interrupted.
    Stopped,
    /// No stack was deeper.
    Deepest,
    /// A stack was a little deeper: this deep.
    NearlyDeepest(usize),
}

/// Watches for all three, since only the end of the run tells which it will be.
pub struct Climax {
    /// Of the crash, and of the deepest point.
    finders: (Finder, Finder),
    stopped: Option<Scene>,
    /// The greatest depth, and the first call that reached it.
    peak: (usize, u64),
}

impl Default for Climax {
    fn default() -> Self {
        let deepest = Finder::new(Moment::Deepest).exact_to(EXACT_DEPTH);
        Self { finders: (Finder::new(Moment::Crash), deepest), stopped: None, peak: (0, 0) }
    }
}

impl Climax {
    /// The number of the first call that made a stack as deep as any got.
    pub fn deepest_seq(&self) -> u64 {
        self.peak.1
    }

    /// The scene, unless the run had no call at all.
    pub fn finish(self) -> Result<(Scene, Reason), NeverCame> {
        let (crash, deepest) = self.finders;
        let ended = crash.finish().ok().map(|scene| (scene, Reason::Crash));
        if let Some(ended) = ended.or(self.stopped.map(|scene| (scene, Reason::Stopped))) {
            return Ok(ended);
        }
        let (scene, depth) = (deepest.finish()?, self.peak.0);
        let reason = if scene.stack.depth() < depth { Reason::NearlyDeepest(depth) } else { Reason::Deepest };
        Ok((scene, reason))
    }

    /// Of the threads that are stopped, the one with the deepest stack is most likely the one at work.
    fn stop(&mut self, event: &Event<'_>) {
        let mut scene = Scene::default();
        let is_deeper = self.stopped.as_ref().is_none_or(|kept| kept.stack.depth() < event.stack.depth());
        if is_deeper && scene.capture(event, u32::MAX) {
            self.stopped = Some(scene);
        }
    }
}

impl Observer for Climax {
    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        self.finders.event(event);
        match event.kind {
            Kind::Call if event.stack.depth() > self.peak.0 => self.peak = (event.stack.depth(), event.seq),
            Kind::ThreadEnd(Cause::Stopped) => self.stop(event),
            _ => {}
        }
    }

    fn demand(&self, stack: &ControlStack) -> Demand {
        self.finders.demand(stack)
    }
}
