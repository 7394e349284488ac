//! A line that shows a long run to be alive.

use std::{
    io::{self, IsTerminal, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

const DELAY: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(200);
const WIDTH: usize = 48;

/// Does `work`. After a second, the terminal on standard error says so for as long as `hits` keeps growing.
pub fn during<T>(hits: Option<&Arc<AtomicU64>>, work: impl FnOnce() -> T) -> T {
    let Some(hits) = hits else { return work() };
    thread::scope(|scope| {
        let (_working, finished) = mpsc::channel::<()>();
        scope.spawn(move || {
            let (start, mut last, mut is_shown) = (Instant::now(), 0, false);
            loop {
                let is_working = finished.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout);
                let now = hits.load(Ordering::Relaxed);
                let is_due = is_working && now > std::mem::replace(&mut last, now) && start.elapsed() >= DELAY;
                if is_due {
                    draw(&format!("running for {} s; Ctrl-C stops it and reports", start.elapsed().as_secs()));
                } else if is_shown {
                    draw("");
                }
                is_shown = is_due;
                if !is_working {
                    break;
                }
            }
        });
        work()
    })
}

/// Shows `text` in place of the last, if standard error is a terminal.
pub fn show(text: &str) {
    if io::stderr().is_terminal() {
        draw(text);
    }
}

/// Writes at the right edge and puts the cursor back, because the program may be using the same line.
fn draw(text: &str) {
    io::stderr().write_all(format!("\x1b7\x1b[999C\x1b[{WIDTH}D{text:>WIDTH$}\x1b8").as_bytes()).ok();
}
