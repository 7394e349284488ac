//! Ends a traced program from another thread, as a timeout or Ctrl-C must.

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use std::sync::{
    Arc, Mutex, MutexGuard, PoisonError,
    atomic::{AtomicBool, Ordering},
};

/// A handle that ends a run early. The run then finishes as usual, with what it has seen.
#[derive(Clone, Debug, Default)]
pub struct Stopper {
    state: Arc<Mutex<State>>,
    announced: Arc<AtomicBool>,
}

#[derive(Debug, Default)]
struct State {
    stopped: bool,
    processes: Vec<Pid>,
}

impl Stopper {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Kills every process of the run, and any that it is about to start.
    pub fn stop(&self) {
        let mut state = self.state();
        if !std::mem::replace(&mut state.stopped, true) {
            state.processes.iter().copied().for_each(end);
        }
    }

    /// A flag for a signal handler, which cannot call [`Stopper::stop`], to say that another thread is about to.
    pub fn announcement(&self) -> &Arc<AtomicBool> {
        &self.announced
    }

    /// Whether [`Stopper::stop`] has been called or announced.
    pub fn is_stopped(&self) -> bool {
        self.state().stopped || self.announced.load(Ordering::SeqCst)
    }

    /// Does `work` unless a stop has come or been announced, and keeps one from coming meanwhile.
    pub fn unless_stopped<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let state = self.state();
        (!state.stopped && !self.announced.load(Ordering::SeqCst)).then(work)
    }

    /// Adds a process of the run.
    pub fn watch(&self, process: Pid) {
        let mut state = self.state();
        state.processes.push(process);
        if state.stopped {
            end(process);
        }
    }

    /// Removes a process that has ended, whose id may be given to another.
    pub fn forget(&self, process: Pid) {
        self.state().processes.retain(|&other| other != process);
    }
}

fn end(process: Pid) {
    // It fails only if the process has ended by itself.
    kill(process, Signal::SIGKILL).ok();
}
