//! Lets one logged thread run at a time, so that the log has all their writes in the order in which they were made.
//!
//! A thread gives up its turn when it enters the kernel. One that keeps running is stopped once another has waited.

use crate::process::{Stop, Tracee, Waiter};
use nix::libc;
use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

const SLICE: Duration = Duration::from_millis(2);

/// Calls that never wait, and whose changes to memory must not be mixed with another thread's.
const EXCLUSIVE_CALLS: [i64; 11] = [
    libc::SYS_mmap,
    libc::SYS_munmap,
    libc::SYS_mremap,
    libc::SYS_mprotect,
    libc::SYS_madvise,
    libc::SYS_brk,
    libc::SYS_clone,
    libc::SYS_clone3,
    libc::SYS_fork,
    libc::SYS_rt_sigreturn,
    libc::SYS_rt_sigprocmask,
];

pub(super) fn keeps_turn(number: i64) -> bool {
    EXCLUSIVE_CALLS.contains(&number)
}

#[derive(Default)]
pub(super) struct Turns {
    /// Whose turn it is, and when it is over if another thread waits.
    holder: Option<(Tracee, Instant)>,
    /// The stops that are served once it is their threads' turn.
    waiting: VecDeque<(Tracee, Stop)>,
}

impl Turns {
    /// Says whether it is the turn of `tracee`, or can be. If not, `stop` is reported again when it is.
    pub fn take(&mut self, tracee: Tracee, stop: Stop) -> bool {
        let is_its = self.holder.get_or_insert_with(|| (tracee, Instant::now() + SLICE)).0 == tracee;
        self.waiting.extend((!is_its).then_some((tracee, stop)));
        is_its
    }

    /// Ends any turn of `tracee`, which is not waiting for one.
    pub fn release(&mut self, tracee: Tracee, waiter: &mut Waiter) {
        if self.holder.take_if(|(holder, _)| *holder == tracee).is_some()
            && let Some((next, stop)) = self.waiting.pop_front()
        {
            self.holder = Some((next, Instant::now() + SLICE));
            waiter.put_back(next, stop);
        }
    }

    /// Takes `tracee` out of the queue, and gives the stop that it waited with.
    pub fn withdraw(&mut self, tracee: Tracee) -> Option<Stop> {
        let place = self.waiting.iter().position(|(waiting, _)| *waiting == tracee)?;
        self.waiting.remove(place).map(|(_, stop)| stop)
    }

    pub fn is_contended(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Sends the holder, which is stopped, to the back of the queue.
    pub fn pass(&mut self, tracee: Tracee, waiter: &mut Waiter) {
        self.waiting.push_back((tracee, Stop::Paused));
        self.release(tracee, waiter);
    }

    /// The next stop of any thread. Meanwhile it interrupts a holder whose time is up.
    pub fn next_stop(&mut self, waiter: &mut Waiter) -> nix::Result<(Tracee, Stop)> {
        while let Some((holder, end)) = self.holder.as_mut().filter(|_| !self.waiting.is_empty()) {
            if let Some(stop) = waiter.any_before(*end)? {
                return Ok(stop);
            }
            // If it has ended, it will report that.
            holder.interrupt().ok();
            *end = Instant::now() + SLICE;
        }
        waiter.any()
    }
}
