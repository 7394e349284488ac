//! Hands a signal for a whole process to the thread that would have taken it untraced.
//!
//! The kernel gives such a signal to the main thread, or SIGCHLD to the child's parent, unless that thread blocks it. But
//! it passes over a thread that is at a stop, and any thread that leaves a stop takes what is pending. A `pause` in
//! `main` would then sleep through its alarm.

use super::{Result, Session, Task};
use crate::process::SignalInfo;
use nix::libc::{self, SI_KERNEL, SI_QUEUE, SI_USER};
use std::rc::Rc;

/// The thread that the kernel tries first.
#[derive(Clone, Copy)]
enum Addressee {
    Main,
    Parent,
}

impl Addressee {
    /// None if the signal may be for one thread, or for whichever is running, as a profiler's is.
    fn of(number: i32, info: SignalInfo, is_from_itself: bool) -> Option<Self> {
        use libc::{SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTSTP, SIGWINCH, SIGXFSZ};
        match (info.code, number) {
            // Sent a second time, SIGCONT could undo a later stop.
            (_, SIGPIPE | SIGXFSZ | SIGCONT) => None,
            (SI_USER, _) | (SI_KERNEL, SIGALRM | SIGHUP | SIGINT | SIGQUIT | SIGTSTP | SIGWINCH) => Some(Self::Main),
            (SI_QUEUE, _) if !is_from_itself => Some(Self::Main),
            (1.., SIGCHLD) => Some(Self::Parent),
            _ => None,
        }
    }

    fn is(self, task: &Task) -> bool {
        match self {
            Self::Main => task.tracee.0 == task.process.borrow().pid,
            Self::Parent => task.has_forked,
        }
    }
}

impl Task {
    /// At a signal that has been forwarded to it, puts back who sent it and why. Gives that.
    pub(super) fn restore_sender(&mut self, number: i32, info: SignalInfo) -> Result<SignalInfo> {
        let place = self.forwarded.iter().position(|it| it.number() == number && info.code == libc::SI_TKILL);
        let Some(place) = place else { return Ok(info) };
        let first = self.forwarded.remove(place);
        self.tracee.set_raw_signal_info(&first)?;
        Ok(first.into())
    }
}

impl Session<'_> {
    /// Sends on the signal that `task` has stopped for, if it is another thread's. Says whether it has.
    pub(super) fn forward(&mut self, task: &Task, number: i32, info: SignalInfo) -> Result<bool> {
        if !info.may_be_shared || !task.process.borrow().has_had_threads {
            return Ok(false);
        }
        let raw = task.tracee.raw_signal_info()?;
        let is_from_itself = raw.sender() == task.process.borrow().pid;
        let Some(addressee) = Addressee::of(number, info, is_from_itself).filter(|it| !it.is(task)) else {
            return Ok(false);
        };
        let wants_it = |other: &Task| {
            let is_traced = Rc::ptr_eq(&other.process, &task.process) && !other.ended && other.handover.is_none();
            is_traced && addressee.is(other) && other.tracee.is_open_to(number)
        };
        let Some(other) = self.tasks.values_mut().find(|other| wants_it(other)) else { return Ok(false) };
        let is_sent = other.tracee.raise(number).is_ok();
        other.forwarded.extend(is_sent.then_some(raw));
        Ok(is_sent)
    }
}
