//! The moments that only the end of a run tells: its crash, where it was stopped, and its deepest point.

use super::{
    finder::History,
    moment::{Moment, NeverCame},
    scene::Scene,
};
use crate::run::{Cause, Detail, Event, Kind, Observer};

/// Why a moment is the one that says most about a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The program died of it.
    Crash,
    /// Time ran out, or the user interrupted.
    Stopped,
    /// No stack was deeper.
    Deepest,
    /// None was until the write log ended. Later one was this deep.
    DeepestLogged(usize),
}

/// A moment that has been found.
pub struct Landmark {
    /// A name by which a second pass knows it as it comes.
    pub moment: Moment,
    /// Its scene, if the first pass had that.
    pub scene: Option<Scene>,
    /// How many activations are live.
    pub depth: usize,
    thread: u32,
}

/// The error for a run that was asked for its crash.
pub fn no_crash() -> NeverCame {
    NeverCame { moment: Moment::Crash, instead: "the program was not killed by a signal".to_owned() }
}

/// Finds them all in one pass.
pub struct Landmarks {
    detail: Detail,
    crash: Option<Landmark>,
    /// The crash is a fault, and its thread has neither died of it nor got over it.
    is_handled: bool,
    stopped: Option<Landmark>,
    /// The greatest depth and the first call that reached it, by its number in plain `trace` and in this pass.
    deepest: (usize, u64, u64),
    /// The same when the write log ended, if it has.
    deepest_logged: Option<(usize, u64, u64)>,
    /// None if no scene will be drawn.
    history: Option<History>,
}

impl Landmarks {
    /// Above [`Detail::Calls`] the pass takes longer, and a crash needs no second one.
    pub fn new(detail: Detail) -> Self {
        Self { history: Some(History::default()), ..Self::without_history(detail) }
    }

    /// The same at less cost, with scenes that know neither what is new in them nor the frames that have ended.
    pub fn without_history(detail: Detail) -> Self {
        let (crash, is_handled, stopped, deepest, deepest_logged, history) = Default::default();
        Self { detail, crash, is_handled, stopped, deepest, deepest_logged, history }
    }

    /// The number of the first call that made a stack as deep as any got.
    pub fn deepest_seq(&self) -> u64 {
        self.deepest.2
    }

    /// The deepest point whose memory is known, unless the run had no call at all.
    pub fn deepest_logged(&self) -> Option<(Landmark, Reason)> {
        let (depth, number, _) = self.deepest_logged.unwrap_or(self.deepest);
        let reason = if depth < self.deepest.0 { Reason::DeepestLogged(self.deepest.0) } else { Reason::Deepest };
        (depth > 0).then(|| (Landmark { moment: Moment::Plain(number), scene: None, thread: 0, depth }, reason))
    }

    /// Whether the deepest point came after the write log had ended, so that its memory is not known.
    pub fn is_deepest_unlogged(&self) -> bool {
        self.deepest_logged.is_some_and(|logged| logged != self.deepest)
    }

    /// The fault or the signal that the program died of.
    pub fn take_crash(&mut self) -> Option<Landmark> {
        self.crash.take().filter(|_| !self.is_handled)
    }

    /// The scene of the crash, or else of where the program was stopped.
    pub fn last_scene(&self) -> Option<&Scene> {
        self.crash.as_ref().filter(|_| !self.is_handled).or(self.stopped.as_ref())?.scene.as_ref()
    }

    /// `deepest` or `crash`.
    pub fn find(mut self, moment: &Moment) -> Result<Landmark, NeverCame> {
        self.deepest_logged = None;
        let no_call = || NeverCame { moment: moment.clone(), instead: "no traced function was called".to_owned() };
        match moment {
            Moment::Crash => self.take_crash().ok_or_else(no_crash),
            _ => self.deepest_logged().map(|(found, _)| found).ok_or_else(no_call),
        }
    }

    /// The crash, or else where the program was stopped, or else the deepest point.
    pub fn default_moment(mut self) -> Result<(Landmark, Reason), NeverCame> {
        let ended = self.take_crash().map(|crash| (crash, Reason::Crash));
        let found = ended.or(self.stopped.take().map(|stop| (stop, Reason::Stopped))).or_else(|| self.deepest_logged());
        let instead = if self.deepest.0 > 0 {
            "the write log ended before the first call"
        } else {
            "no traced function was called"
        };
        found.ok_or_else(|| NeverCame { moment: Moment::Deepest, instead: instead.to_owned() })
    }

    fn landmark(&self, event: &Event<'_>) -> Option<Landmark> {
        let moment = if event.kind.is_numbered() { Moment::Plain(event.plain_seq) } else { Moment::End(event.thread) };
        let scene = self.history.as_ref().unwrap_or(&History::default()).scene(event);
        Some(Landmark { moment, scene, thread: event.thread, depth: event.stack.depth() })
    }

    /// A crash is the fault that the process dies of: the first one, if its handler ends in another signal.
    #[cold]
    fn watch_for_end(&mut self, event: &Event<'_>) {
        let (depth, crash) = (event.stack.depth(), self.crash.as_ref());
        let fault_depth =
            crash.filter(|crash| self.is_handled && crash.thread == event.thread).map(|crash| crash.depth);
        match event.kind {
            // Of the threads that are stopped, the one with the deepest stack is most likely the one at work.
            Kind::ThreadEnd(Cause::Stopped) if self.stopped.as_ref().is_none_or(|kept| kept.depth < depth) => {
                self.stopped = self.landmark(event);
            }
            _ if crash.is_some() && !self.is_handled => {}
            Kind::Signal(signal) if signal.is_crash() => {
                if signal.handler.is_some() || fault_depth.is_none_or(|fault_depth| depth < fault_depth) {
                    self.crash = self.landmark(event);
                }
                self.is_handled = signal.handler.is_some();
            }
            Kind::ThreadEnd(Cause::Signal) if crash.is_none() => self.crash = self.landmark(event),
            Kind::Return(_) | Kind::Unwind(_) if fault_depth.is_some_and(|fault_depth| depth <= fault_depth) => {
                (self.crash, self.is_handled) = (None, false);
            }
            _ => {}
        }
    }
}

impl Observer for Landmarks {
    #[inline(always)]
    fn event(&mut self, event: &Event<'_>) {
        match event.kind {
            Kind::Call if event.stack.depth() > self.deepest.0 => {
                self.deepest = (event.stack.depth(), event.plain_seq, event.seq)
            }
            Kind::LogEnds(_) => self.deepest_logged = self.deepest_logged.or(Some(self.deepest)),
            Kind::Signal(_) | Kind::ThreadEnd(_) => self.watch_for_end(event),
            Kind::Return(_) | Kind::Unwind(_) if self.is_handled => self.watch_for_end(event),
            _ => {}
        }
        if let Some(history) = self.history.as_mut().filter(|_| self.crash.is_none() || self.is_handled) {
            history.event(event);
        }
    }

    fn needs(&self) -> Option<Detail> {
        Some(self.detail)
    }
}
