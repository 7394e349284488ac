//! One thread at one moment: its control stack and its machine, kept for after the run.

use super::{
    dead_frames::DeadFrame,
    label::Call,
    objects::{KeptThreads, Locator, NearbyPointers},
    summary::{Action, Summary},
};
use crate::{
    frozen,
    run::{Activation, Cause, ControlStack, Event, Exception, Kind, Machine, Program, Signal},
    value::Value,
};
use std::ops::Range;

/// Where in its life the top activation is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// It has just been called, and its frame is as built as it gets.
    #[default]
    Called,
    /// It is returning. [`Machine::standing`] has the registers from before its epilogue.
    Returning,
    /// A signal has interrupted the thread.
    Interrupted(Signal),
    /// The process was killed, or stacklens ended it.
    Ended(Cause),
    /// It is from a core file or a running process, so there are no events and no activations.
    Frozen,
    /// Anything else: a line, an instruction, output, an unwind.
    Running,
}

/// A thread, frozen.
#[derive(Clone, Default)]
pub struct Scene {
    pub seq: u64,
    pub process: u32,
    pub thread: u32,
    pub event: Summary,
    pub phase: Phase,
    /// The addresses that the thread's own stack may use.
    pub bounds: Range<u64>,
    /// The activations, as they were recorded at their entries.
    pub stack: ControlStack,
    pub machine: Machine,
    /// The machine's step at the thread's previous numbered event: later changes are news.
    pub previous_step: u32,
    /// The top activation has ended without returning, perhaps with others; the machine shows what came after.
    pub unwound: bool,
    /// What the top activation is returning, if it is returning something.
    pub result: Option<Value>,
    /// The frames that last ended near the top. They name where dangling pointers lead.
    pub dead_frames: Vec<DeadFrame>,
    /// The rest of its process.
    pub other_threads: KeptThreads,
    /// What its [`Locator`]s have found so far.
    pub nearby: NearbyPointers,
}

impl Scene {
    /// Becomes the scene of `event`, if that has a machine. It takes time for what differs, not for the depth.
    pub fn capture(&mut self, event: &Event<'_>, previous_step: u32) -> bool {
        let is_captured = self.follow(event, previous_step);
        if is_captured {
            self.event = Summary::of(event);
        }
        is_captured
    }

    /// Like [`Scene::capture`], but without [`Scene::event`]: for a scene that is looked at and then released.
    pub fn follow(&mut self, event: &Event<'_>, previous_step: u32) -> bool {
        let Some(machine) = event.machine else { return false };

        (self.seq, self.process, self.thread) = (event.seq, event.process, event.thread);
        (self.bounds, self.machine, self.previous_step) = (event.bounds.clone(), machine.clone(), previous_step);
        self.stack.follow(event.stack);
        self.nearby = NearbyPointers::default();
        self.other_threads.follow(event.other_threads);
        (self.result, self.unwound) = (
            Locator::result(event),
            matches!(event.kind, Kind::Unwind(_) | Kind::Throw(Exception { is_seen_late: true, .. })),
        );
        self.phase = match event.kind {
            Kind::Call | Kind::Built { .. } => Phase::Called,
            Kind::Return(_) => Phase::Returning,
            Kind::Signal(signal) => Phase::Interrupted(*signal),
            Kind::ThreadEnd(cause) => Phase::Ended(cause),
            _ => Phase::Running,
        };
        true
    }

    /// Lets go of the machine, whose memory would else be copied at the run's next snapshot.
    pub fn release(&mut self) {
        self.machine = Machine::default();
    }

    /// Whether `activation` has just been called.
    pub fn is_at_call_of(&self, activation: &Activation) -> bool {
        self.phase == Phase::Called && self.stack.top().is_some_and(|top| top.id == activation.id)
    }

    /// The call of one of its activations. Its arguments read as they did then.
    pub fn call(&self, program: &Program, activation: &Activation) -> Call {
        Locator::in_scene(self, program, &[]).call(activation)
    }
}

impl From<&frozen::Thread> for Scene {
    fn from(thread: &frozen::Thread) -> Self {
        let action = thread.signal.map_or(Action::Stopped, |signal| Action::Signal(signal.number));
        Self {
            process: 1,
            thread: thread.number,
            event: Summary { action, call: Call::default() },
            phase: Phase::Frozen,
            bounds: thread.bounds.clone(),
            machine: thread.machine.clone(),
            previous_step: u32::MAX,
            ..Self::default()
        }
    }
}
