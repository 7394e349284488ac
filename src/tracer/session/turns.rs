//! Lets one logged thread run at a time, so that the log has all their writes in the order in which they were made.
//!
//! A thread gives up its turn when it enters the kernel. One that keeps running is stopped once another has waited.

use crate::process::{Stop, Tracee, Waiter};
use nix::libc;
use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

const MIN_SLICE: Duration = Duration::from_millis(2);
const MAX_SLICE: Duration = Duration::from_millis(200);

/// Calls that never wait, and whose changes to memory must not be mixed with another thread's.
const EXCLUSIVE_CALLS: [i64; 14] = [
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
    libc::SYS_rt_sigaction,
    libc::SYS_sigaltstack,
    libc::SYS_rseq,
];

pub(super) fn keeps_turn(number: i64) -> bool {
    EXCLUSIVE_CALLS.contains(&number)
}

#[derive(Default)]
pub(super) struct Turns {
    holder: Option<Holder>,
    /// The stops that are served once it is their threads' turn.
    waiting: VecDeque<(Tracee, Stop)>,
    /// How long the last interrupted thread took to stop. On a busy machine that is its wait for a processor, and a
    /// slice must be longer, or no thread would ever get further.
    latency: Duration,
}

/// The thread whose turn it is.
struct Holder {
    tracee: Tracee,
    /// When it is to be interrupted, if another thread waits.
    deadline: Instant,
    interrupted_at: Option<Instant>,
}

impl Turns {
    fn new_holder(&self, tracee: Tracee) -> Holder {
        let slice = (MIN_SLICE + 4 * self.latency).min(MAX_SLICE);
        Holder { tracee, deadline: Instant::now() + slice, interrupted_at: None }
    }

    /// Says whether it is the turn of `tracee`, or can be. If not, `stop` is reported again when it is.
    pub fn take(&mut self, tracee: Tracee, stop: Stop) -> bool {
        match &self.holder {
            None => self.holder = Some(self.new_holder(tracee)),
            Some(holder) if holder.tracee == tracee => {}
            Some(_) => {
                self.waiting.push_back((tracee, stop));
                return false;
            }
        }
        true
    }

    /// Ends any turn of `tracee`, which is not waiting for one.
    pub fn release(&mut self, tracee: Tracee, waiter: &mut Waiter) {
        if self.holder.take_if(|holder| holder.tracee == tracee).is_some()
            && let Some((next, stop)) = self.waiting.pop_front()
        {
            self.holder = Some(self.new_holder(next));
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

    /// Whether `tracee` has had its time, and another thread waits.
    pub fn is_overdue(&self, tracee: Tracee) -> bool {
        let is_interrupted = |holder: &Holder| holder.tracee == tracee && holder.interrupted_at.is_some();
        self.is_contended() && self.holder.as_ref().is_some_and(is_interrupted)
    }

    /// Sends the holder, which is stopped, to the back of the queue.
    pub fn pass(&mut self, tracee: Tracee, waiter: &mut Waiter) {
        self.waiting.push_back((tracee, Stop::Paused));
        self.release(tracee, waiter);
    }

    /// The next stop of any thread. Meanwhile it interrupts a holder whose time is up.
    pub fn next_stop(&mut self, waiter: &mut Waiter) -> nix::Result<(Tracee, Stop)> {
        while let Some(holder) = self.holder.as_mut().filter(|_| !self.waiting.is_empty()) {
            if let Some((tracee, stop)) = waiter.any_before(holder.deadline)? {
                if let Some(interrupted_at) = holder.interrupted_at.filter(|_| tracee == holder.tracee) {
                    self.latency = interrupted_at.elapsed().max(self.latency / 2);
                }
                return Ok((tracee, stop));
            }
            // If it has ended, it will report that.
            holder.tracee.interrupt().ok();
            let now = Instant::now();
            holder.interrupted_at.get_or_insert(now);
            holder.deadline = now + MIN_SLICE;
        }
        waiter.any()
    }
}
