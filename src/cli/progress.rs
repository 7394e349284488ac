//! A line that shows a long job to be alive, if standard error is a terminal.
//!
//! It appears once stacklens has been silent for a second, and goes while it only waits, as for a program's input.

use crate::report::words::grouped;
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use std::{
    io::{self, IsTerminal, Write},
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

const DELAY: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(200);
/// The line outlasts the last sign of work by this long, since events come in batches.
const LINGER: Duration = Duration::from_millis(500);
/// A tick that takes less processor time, in microseconds, has only been waiting.
const MIN_WORK: i64 = 5000;
const WIDTH: usize = 56;

/// What a command is doing.
#[derive(Clone, Copy)]
pub enum Stage {
    Compiling,
    /// A program, a core file or a recording is being read.
    Reading,
    /// It counts events.
    Running,
    /// It counts events.
    Replaying,
    /// It counts bytes.
    Recording,
    Reporting,
    /// The submission of this number, out of so many.
    Marking(usize, usize),
}

impl Stage {
    fn text(self, count: u64) -> String {
        match self {
            Self::Compiling => "compiling".to_owned(),
            Self::Reading => "reading".to_owned(),
            Self::Running => format!("running, event {}", grouped(count)),
            Self::Replaying => format!("replaying, event {}", grouped(count)),
            Self::Recording => format!("recording, {} KiB", grouped(count >> 10)),
            Self::Reporting => "making the report".to_owned(),
            Self::Marking(number, total) => format!("submission {number} of {total}"),
        }
    }

    fn is_in_other_process(self) -> bool {
        matches!(self, Self::Compiling | Self::Marking(..))
    }
}

struct Line {
    stage: Stage,
    /// When anything else was last written to the terminal.
    silent_since: Instant,
    is_shown: bool,
}

/// None unless there is a terminal to draw on.
static LINE: Mutex<Option<Line>> = Mutex::new(None);
static COUNT: AtomicU64 = AtomicU64::new(0);

fn line() -> MutexGuard<'static, Option<Line>> {
    LINE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Line {
    /// Writes at the right edge and puts the cursor back, because the program may be using the same line.
    fn draw(&mut self, text: &str) {
        if std::mem::replace(&mut self.is_shown, !text.is_empty()) || self.is_shown {
            io::stderr().write_all(format!("\x1b7\x1b[999C\x1b[{WIDTH}D{text:>WIDTH$}\x1b8").as_bytes()).ok();
        }
    }
}

fn processor_time() -> i64 {
    getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| (usage.user_time() + usage.system_time()).num_microseconds())
}

/// Keeps the line up to date until [`end`].
pub fn begin() -> io::Result<()> {
    if !io::stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|name| name == "dumb") {
        return Ok(());
    }
    let start = Instant::now();
    *line() = Some(Line { stage: Stage::Reading, silent_since: start, is_shown: false });
    let (mut last_count, mut last_time, mut worked_at) = (0, 0, start);
    thread::Builder::new().spawn(move || {
        loop {
            thread::sleep(TICK);
            let Some(line) = &mut *line() else { break };
            let (count, time) = (COUNT.load(Ordering::Relaxed), processor_time());
            if count != last_count || time - last_time >= MIN_WORK || line.stage.is_in_other_process() {
                worked_at = Instant::now();
            }
            (last_count, last_time) = (count, time);
            let is_due = line.silent_since.elapsed() >= DELAY && worked_at.elapsed() < LINGER;
            let text = format!("{}; {} s; Ctrl-C stops", line.stage.text(count), start.elapsed().as_secs());
            line.draw(if is_due { &text } else { "" });
        }
    })?;
    Ok(())
}

/// Erases the line for good.
pub fn end() {
    line().take().iter_mut().for_each(|line| line.draw(""));
}

/// Erases the line for a while, since something else is about to be written to the terminal.
pub fn hide() {
    if let Some(line) = &mut *line() {
        line.draw("");
        line.silent_since = Instant::now();
    }
}

/// Begins a stage, with a count of 0.
pub fn enter(stage: Stage) {
    line().iter_mut().for_each(|line| line.stage = stage);
    count(0);
}

/// Says how far the stage has come.
#[inline(always)]
pub fn count(count: u64) {
    COUNT.store(count, Ordering::Relaxed);
}

/// A writer whose bytes are the stage's count.
pub struct Counting<W>(pub W);

impl<W: Write> Write for Counting<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&length| _ = COUNT.fetch_add(length as u64, Ordering::Relaxed))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// A writer that [hides](hide) the line if it leads to a terminal.
pub struct Hiding<W>(pub W);

impl<W: Write + IsTerminal> Write for Hiding<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if line().is_some() && self.0.is_terminal() {
            hide();
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
