//! How far apart the first two cores are. A virtual machine's may share a cache one second and not the next.

use std::hint::spin_loop;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;

/// Whether a cache line takes over 100 ns from one to the other.
pub fn are_far_apart() -> bool {
    const PASSES: u32 = 20_000;
    let passes = AtomicU32::new(0);
    let play = |core: u32| {
        let mut only = CpuSet::new();
        only.set(core as usize).and_then(|()| sched_setaffinity(Pid::from_raw(0), &only)).expect("two cores");
        let mut start = Instant::now();
        for pass in (core..2 * PASSES).step_by(2) {
            while passes.load(Ordering::Acquire) != pass {
                spin_loop();
            }
            passes.store(pass + 1, Ordering::Release);
            // The first half only waits for both threads to run.
            if pass / 2 == PASSES / 2 {
                start = Instant::now();
            }
        }
        start.elapsed() / PASSES
    };
    let [each_pass, _] = thread::scope(|scope| [0, 1].map(|core| scope.spawn(move || play(core))).map(|it| it.join()));
    each_pass.expect("it only counts") > Duration::from_nanos(100)
}
