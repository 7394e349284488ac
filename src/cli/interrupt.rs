//! Ctrl-C and `--timeout`: both end the program, and let the report be made from what there is.

use crate::process::Stopper;
use std::{
    sync::{Mutex, Once, PoisonError, mpsc},
    thread,
    time::Duration,
};

static RUNNING: Mutex<Option<Stopper>> = Mutex::new(None);

fn set_running(stopper: Option<Stopper>) -> Option<Stopper> {
    std::mem::replace(&mut RUNNING.lock().unwrap_or_else(PoisonError::into_inner), stopper)
}

/// Does `work`, during which the first Ctrl-C or the end of `timeout` calls `stopper`.
pub fn during<T>(stopper: &Stopper, timeout: Option<Duration>, work: impl FnOnce() -> T) -> T {
    const INTERRUPTED: i32 = 130;
    static HANDLER: Once = Once::new();
    HANDLER.call_once(|| {
        let on_interrupt =
            || set_running(None).map_or_else(|| std::process::exit(INTERRUPTED), |stopper| stopper.stop());
        // Without the handler, Ctrl-C still ends both stacklens and the program.
        ctrlc::set_handler(on_interrupt).ok();
    });
    set_running(Some(stopper.clone()));
    let (_running, finished) = mpsc::channel::<()>();
    if let Some(timeout) = timeout {
        let stopper = stopper.clone();
        thread::spawn(move || {
            (finished.recv_timeout(timeout) == Err(mpsc::RecvTimeoutError::Timeout)).then(|| stopper.stop())
        });
    }
    let result = work();
    set_running(None);
    result
}
