//! Tells a call that tracing has cut short from one that would have come back short anyway.

use super::{Session, Task};
use crate::process::{self, Device, RawRegisters, transfer::Transfer};
use nix::libc;
use std::rc::Rc;

impl Session<'_> {
    /// The bytes that a `call` which has just returned would have gone on to move untraced. It `is_woken` for certain if
    /// it has gone on to a signal's stop or to a pause.
    pub(super) fn cut_from(&mut self, task: &Task, call: &RawRegisters, is_woken: bool) -> Option<Transfer> {
        let rest = Transfer::left_by(call, &task.memory())?;
        let device = match rest.number {
            libc::SYS_read => Some(process::device(task.tracee.0, call.rdi as i32)?),
            _ => None,
        };
        match (rest.number, device) {
            _ if !is_woken && !self.may_have_been_woken(task) => None,
            (_, Some(Device::MaybeTerminal)) => rest.up_to(self.least_read(task, call)?.checked_sub(call.rax)?),
            // A datagram is whole at any length, and `sendfile` stops at a full pipe.
            (libc::SYS_recvfrom | libc::SYS_sendfile, _) => {
                let [kind, ..] = self.socket_option(task, call, libc::SO_TYPE)?;
                (kind as i32 == libc::SOCK_STREAM).then_some(rest)
            }
            _ => Some(rest),
        }
    }

    /// A signal for the process wakes one thread, but any may take it. The kernel stops that thread as it does so, and
    /// so a signal that is no longer pending is either at such a stop or has been served.
    fn may_have_been_woken(&self, task: &Task) -> bool {
        let mut siblings = self.tasks.values().filter(|other| Rc::ptr_eq(&other.process, &task.process));
        task.tracee.has_signal_pending()
            || task.process.borrow().disturbed_at >= task.entered_at
            || siblings.any(|other| other.tracee.signal_info().is_ok_and(|info| info.may_be_shared))
    }

    /// How many bytes a read of this terminal waits for, however long they take.
    fn least_read(&mut self, task: &Task, call: &RawRegisters) -> Option<u64> {
        /// Where the kernel's `termios` has its local modes and its control characters.
        const MODES: usize = 12;
        const CHARACTERS: usize = 17;
        let settings = self.ask(task, call, libc::SYS_ioctl, &[], |answer| vec![libc::TCGETS as _, answer])?;
        let is_raw = u32::from(settings[MODES]) & libc::ICANON == 0;
        (is_raw && settings[CHARACTERS + libc::VTIME] == 0).then(|| settings[CHARACTERS + libc::VMIN].into())
    }
}
