//! Ctrl-C, SIGTERM, SIGHUP and `--timeout`: each ends the program, and lets the report be made from what there is.
//!
//! Before a run there is nothing to report, so a signal ends stacklens, as does a second one. Its temporary files
//! are removed first.

use super::progress;
use crate::process::{Stopper, Tracee};
use anyhow::Context;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM},
    flag,
    iterator::Signals,
};
use std::{
    fs, io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{self, Child, Command, ExitStatus, Output, Stdio},
    sync::{
        Arc, LazyLock, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};
use tempfile::TempDir;

/// `timeout` and a closing terminal each send their signal twice, so signals this close are one request.
const SAME_REQUEST: Duration = Duration::from_secs(1);

/// What shells add to the number of the signal that killed a command.
pub const KILLED: i32 = 128;

#[derive(Default)]
struct State {
    /// The latest run, from its start until its report is complete.
    run: Option<Stopper>,
    /// The process group of each child that is running, and the signal that ends it.
    children: Vec<(Pid, Signal)>,
    temporary: Vec<PathBuf>,
    before_quitting: Option<fn()>,
}

static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
/// The last signal's number, or 0. The handler itself sets it.
static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
/// A signal that stacklens inherits as ignored gets no handler, so the program inherits the ignore too.
static HANDLED: LazyLock<Vec<i32>> = LazyLock::new(|| {
    [SIGINT, SIGTERM, SIGHUP, SIGQUIT].into_iter().filter(|&signal| !Tracee(Pid::this()).ignores(signal)).collect()
});

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Handles the signals from now on.
pub fn install() -> io::Result<()> {
    for &signal in &*HANDLED {
        flag::register_usize(signal, RECEIVED.clone(), signal as usize)?;
    }
    let mut signals = Signals::new(&*HANDLED)?;
    thread::Builder::new().spawn(move || {
        let mut first = None;
        for signal in &mut signals {
            let is_first_request = first.get_or_insert_with(Instant::now).elapsed() < SAME_REQUEST;
            let state = state();
            match &state.run {
                Some(run) if is_first_request && signal != SIGQUIT => run.stop(),
                _ => quit(&state, signal),
            }
        }
    })?;
    Ok(())
}

/// The caller holds the lock to the end, so that nothing new is made.
fn quit(state: &State, signal: i32) -> ! {
    progress::end();
    state.before_quitting.inspect(|act| act());
    for &(group, signal) in &state.children {
        killpg(group, signal).ok();
    }
    for path in &state.temporary {
        // It may be gone already.
        fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).ok();
    }
    process::exit(KILLED + signal)
}

/// The signal that has asked stacklens to end, if one has.
pub fn received() -> Option<i32> {
    Some(RECEIVED.load(Ordering::SeqCst) as i32).filter(|&signal| signal != 0)
}

/// Makes a file or a folder that must not outlast stacklens.
pub fn temporary<T: AsRef<Path>>(make: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let mut state = state();
    make().inspect(|made| state.temporary.push(made.as_ref().to_owned()))
}

/// Makes a folder that does not outlast stacklens.
pub fn temporary_folder() -> anyhow::Result<TempDir> {
    temporary(|| tempfile::Builder::new().prefix("stacklens").tempdir())
        .context("cannot make a temporary folder; check TMPDIR")
}

/// Starts `command` and has `wait` see it to its end. It has a process group of its own, so that its children get
/// `signal` too if stacklens quits.
fn run_child<T>(
    command: &mut Command,
    signal: Signal,
    wait: impl FnOnce(Child, Pid) -> io::Result<T>,
) -> io::Result<T> {
    let (child, group) = {
        let mut state = state();
        let child = command.process_group(0).spawn()?;
        let group = Pid::from_raw(child.id() as i32);
        state.children.push((group, signal));
        (child, group)
    };
    let result = wait(child, group);
    state().children.retain(|(other, _)| *other != group);
    result
}

/// Runs a tool to its end.
pub fn run_tool(command: &mut Command) -> io::Result<Output> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    run_child(command, Signal::SIGKILL, |child, _| child.wait_with_output())
}

/// Runs another stacklens. Gives no status if it had to be ended after `limit`.
pub fn run_worker(command: &mut Command, limit: Duration) -> io::Result<Option<ExitStatus>> {
    // SIGTERM lets it end its own tools.
    run_child(command, Signal::SIGTERM, |mut child, group| {
        let (ended, status) = mpsc::channel();
        thread::spawn(move || ended.send(child.wait()));
        if let Ok(status) = status.recv_timeout(limit) {
            return status.map(Some);
        }
        killpg(group, Signal::SIGTERM).ok();
        if status.recv_timeout(SAME_REQUEST).is_err() {
            killpg(group, Signal::SIGKILL).ok();
        }
        Ok(None)
    })
}

/// For a report that lasts until the user leaves it: any signal from now on ends stacklens, after `before_quitting`.
/// So does an earlier one, unless it was Ctrl-C, after which somebody is still there to look.
pub fn begin_interaction(before_quitting: fn()) {
    progress::end();
    let mut state = state();
    if let Some(signal) = received().filter(|&signal| signal != SIGINT) {
        quit(&state, signal);
    }
    (state.run, state.before_quitting) = (None, Some(before_quitting));
}

/// Does `work`, during which a signal or the end of `timeout` calls `stopper`.
pub fn during<T>(stopper: &Stopper, timeout: Option<Duration>, work: impl FnOnce() -> T) -> T {
    state().run = Some(stopper.clone());
    // A signal to the group reaches the program too, which can die of it before the thread here has woken up.
    let announce = |&signal| flag::register(signal, stopper.announcement().clone()).ok();
    let announcers: Vec<_> = HANDLED.iter().filter_map(announce).collect();
    if received().is_some() {
        stopper.stop();
    }
    let (_running, finished) = mpsc::channel::<()>();
    if let Some(timeout) = timeout {
        let stopper = stopper.clone();
        thread::spawn(move || {
            (finished.recv_timeout(timeout) == Err(mpsc::RecvTimeoutError::Timeout)).then(|| stopper.stop())
        });
    }
    let result = work();
    for announcer in announcers {
        signal_hook::low_level::unregister(announcer);
    }
    result
}
