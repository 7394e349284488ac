//! Ctrl-C and `--timeout`: both end the program, and let the report be made from what there is.

use crate::process::Stopper;
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM},
    iterator::Signals,
};
use std::{
    io,
    sync::{Mutex, Once, OnceLock, PoisonError, atomic::Ordering, mpsc},
    thread,
    time::Duration,
};

static RUNNING: Mutex<Option<Stopper>> = Mutex::new(None);
static LAST_ACT: OnceLock<fn()> = OnceLock::new();

fn set_running(stopper: Option<Stopper>) -> Option<Stopper> {
    std::mem::replace(&mut RUNNING.lock().unwrap_or_else(PoisonError::into_inner), stopper)
}

/// Each of `signals` stops the program that is running, or else ends stacklens.
fn handle(signals: &[i32]) -> io::Result<()> {
    let mut signals = Signals::new(signals)?;
    thread::spawn(move || {
        for signal in &mut signals {
            let Some(stopper) = set_running(None) else {
                LAST_ACT.get().inspect(|act| act());
                std::process::exit(128 + signal);
            };
            stopper.stop();
        }
    });
    Ok(())
}

/// After a run: has `act` done before Ctrl-C or any other signal to quit ends stacklens.
pub fn before_quitting(act: fn()) -> io::Result<()> {
    LAST_ACT.get_or_init(|| act);
    handle(&[SIGTERM, SIGHUP, SIGQUIT])
}

/// Does `work`, during which the first Ctrl-C or the end of `timeout` calls `stopper`.
pub fn during<T>(stopper: &Stopper, timeout: Option<Duration>, work: impl FnOnce() -> T) -> T {
    static HANDLER: Once = Once::new();
    // Without the handler, Ctrl-C still ends both stacklens and the program.
    HANDLER.call_once(|| drop(handle(&[SIGINT])));
    set_running(Some(stopper.clone()));
    // Ctrl-C reaches the program too, which can die of it before the thread that handles it here has woken up.
    let announcer = signal_hook::flag::register(SIGINT, stopper.announcement().clone());
    let (_running, finished) = mpsc::channel::<()>();
    if let Some(timeout) = timeout {
        let stopper = stopper.clone();
        thread::spawn(move || {
            (finished.recv_timeout(timeout) == Err(mpsc::RecvTimeoutError::Timeout)).then(|| stopper.stop())
        });
    }
    let result = work();
    announcer.map(signal_hook::low_level::unregister).ok();
    // That thread must still find the run, or it would end stacklens before the report.
    if !stopper.announcement().load(Ordering::SeqCst) {
        set_running(None);
    }
    result
}
