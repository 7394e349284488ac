//! Waits for the stops of this thread's tracees.
//!
//! Asked for the stop of any tracee, the kernel scans them all. Among thousands that takes longer than the stop itself,
//! so there the few that stopped last are asked first, by their ids.

use super::{Stop, Tracee, ptrace::wait_for};
use nix::{Result, errno::Errno, libc::WNOHANG};
use rustc_hash::FxHashSet;
use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

/// Waking up costs a third of a stop, so it polls for so long while stops come in quick succession.
const POLL: Duration = Duration::from_micros(30);
/// A scan of more tracees than this is worth avoiding.
const CROWD: usize = 64;
const SCAN_PER_TRACEE: Duration = Duration::from_nanos(40);
const RECENT: usize = 6;

/// Reports each stop once, unless it is put back.
#[derive(Default)]
pub struct Waiter {
    put_back: VecDeque<(Tracee, Stop)>,
    /// Those that have stopped before and not ended.
    known: FxHashSet<Tracee>,
    /// Those that were reported last, the latest first.
    recent: Vec<Tracee>,
    /// How many more waits sleep at once, because polling has just been in vain.
    sleeps: u32,
    /// The work since the last sweep, counted in questions to one tracee.
    work: usize,
}

impl Waiter {
    /// The next stop of any tracee.
    pub fn any(&mut self) -> Result<(Tracee, Stop)> {
        let stop = match self.put_back.pop_front() {
            Some(stop) => stop,
            None => self.wait()?,
        };
        Ok(self.report(stop))
    }

    /// The same, unless none comes before `deadline`.
    pub fn any_before(&mut self, deadline: Instant) -> Result<Option<(Tracee, Stop)>> {
        const NAP: Duration = Duration::from_micros(50);
        let start = Instant::now();
        loop {
            let stop = match self.put_back.pop_front().or_else(|| self.poll_recent()) {
                Some(stop) => Some(stop),
                None => self.scan(WNOHANG)?,
            };
            if stop.is_some() || Instant::now() >= deadline {
                return Ok(stop.map(|stop| self.report(stop)));
            }
            if start.elapsed() > NAP {
                std::thread::sleep(NAP);
            }
        }
    }

    /// The next stop of `tracee`. Others' stops are kept for later.
    pub fn only(&mut self, tracee: Tracee) -> Result<Stop> {
        loop {
            if let Some(found) = self.put_back.iter().position(|(who, _)| *who == tracee) {
                let stop = self.put_back.remove(found).expect("it was just found");
                return Ok(self.report(stop).1);
            }
            if let Some(stop) = self.poll(&[tracee]) {
                return Ok(self.report(stop).1);
            }
            // A main thread's end is not reported while another thread is held at its own.
            let may_be_held_up = self.put_back.iter().any(|(_, stop)| *stop == Stop::Exiting);
            match wait_for(-1, if may_be_held_up { WNOHANG } else { 0 })? {
                None if tracee.has_ended() => return Err(Errno::ESRCH),
                None => std::thread::yield_now(),
                Some(stop) => self.put_back.push_back(stop),
            }
        }
    }

    /// Polls for the next stop of a tracee that fills buffers at full speed, and puts it back. Were this thread to sleep,
    /// each swap would take twice as long.
    pub fn stay_awake_for(&mut self, tracee: Tracee) {
        /// A buffer that takes longer to fill loses little to its swap.
        const PATIENCE: Duration = Duration::from_micros(600);
        let start = Instant::now();
        while self.put_back.is_empty() && start.elapsed() < PATIENCE {
            self.put_back.extend(ask(tracee));
            // The tracee may be waiting for this very core.
            std::thread::yield_now();
        }
    }

    /// Makes a stop be reported again.
    pub fn put_back(&mut self, tracee: Tracee, stop: Stop) {
        self.put_back.push_front((tracee, stop));
    }

    fn report(&mut self, (tracee, stop): (Tracee, Stop)) -> (Tracee, Stop) {
        self.recent.retain(|&other| other != tracee);
        if matches!(stop, Stop::Exited(_) | Stop::Killed(_)) {
            self.known.remove(&tracee);
        } else {
            self.known.insert(tracee);
            self.recent.insert(0, tracee);
            self.recent.truncate(RECENT);
        }
        (tracee, stop)
    }

    fn wait(&mut self) -> Result<(Tracee, Stop)> {
        let stop = match self.poll_recent() {
            Some(stop) => stop,
            None => self.scan(0)?.ok_or(Errno::ECHILD)?,
        };
        // A thread that spins through probes would starve the thread that it waits for, so now and then all that have
        // stopped get their turn.
        self.work += 1;
        if self.work >= self.known.len().max(CROWD) {
            self.work = 0;
            self.put_back.extend(self.known.iter().filter_map(|&tracee| ask(tracee)));
        }
        Ok(stop)
    }

    fn scan(&mut self, flags: i32) -> Result<Option<(Tracee, Stop)>> {
        /// A scan passes so many tracees in the time that it takes to ask one.
        const PASSED_PER_QUESTION: usize = 8;
        self.work += self.known.len() / PASSED_PER_QUESTION;
        wait_for(-1, flags)
    }

    fn poll_recent(&mut self) -> Option<(Tracee, Stop)> {
        self.poll(&self.recent.clone())
    }

    /// A stop of one of the `likely` tracees, if that comes sooner than sleeping and scanning would report it.
    fn poll(&mut self, likely: &[Tracee]) -> Option<(Tracee, Stop)> {
        const SLEEPS: u32 = 16;
        let (start, is_crowded) = (Instant::now(), self.known.len() > CROWD);
        if self.sleeps > 0 && !is_crowded {
            self.sleeps -= 1;
            return None;
        }
        let patience = POLL + SCAN_PER_TRACEE * self.known.len() as u32;
        while start.elapsed() < patience {
            if let Some(stop) = likely.iter().find_map(|&tracee| ask(tracee)) {
                return Some(stop);
            }
            if is_crowded {
                // The tracee may be waiting for this very core.
                std::thread::yield_now();
            }
        }
        self.sleeps = SLEEPS;
        None
    }
}

/// A thread that has made an exec, or been handed to another tracer, is no tracee any more.
fn ask(tracee: Tracee) -> Option<(Tracee, Stop)> {
    Some((tracee, tracee.poll().ok()??))
}
