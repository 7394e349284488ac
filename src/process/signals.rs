//! The signal state that stacklens was started with, which the program must inherit in its place.
#![allow(unsafe_code)]

use nix::libc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const SIGNALS: std::ops::RangeInclusive<i32> = 1..=64;

/// Sets of signals, with signal 1 in bit 0.
static IGNORED: AtomicU64 = AtomicU64::new(0);
static BLOCKED: AtomicU64 = AtomicU64::new(0);

/// Rust's runtime ignores SIGPIPE before `main`, so this must run earlier still.
#[used]
// SAFETY: the section holds pointers to C functions, and this one needs nothing of Rust's runtime.
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = remember;

extern "C" fn remember() {
    for signal in SIGNALS {
        // SAFETY: zeros are a valid `sigaction`, and the call only fills it in.
        let action = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            action
        };
        IGNORED.fetch_or(u64::from(action.sa_sigaction == libc::SIG_IGN) << (signal - 1), Relaxed);
    }
    BLOCKED.store(change_mask(libc::SIG_BLOCK, 0), Relaxed);
    // While SIGCHLD is ignored the kernel discards the status of a child, such as the compiler.
    set_ignored(libc::SIGCHLD, false);
}

/// Puts that state back, in a child that is about to exec.
pub(super) fn restore_inherited() {
    for signal in SIGNALS {
        set_ignored(signal, IGNORED.load(Relaxed) >> (signal - 1) & 1 == 1);
    }
    change_mask(libc::SIG_SETMASK, BLOCKED.load(Relaxed));
}

fn set_ignored(signal: i32, ignored: bool) {
    // SAFETY: neither action needs a handler. The call refuses the signals that cannot be changed.
    unsafe { libc::signal(signal, if ignored { libc::SIG_IGN } else { libc::SIG_DFL }) };
}

/// Gives the mask as it was.
fn change_mask(how: i32, signals: u64) -> u64 {
    let mut old = 0_u64;
    // SAFETY: both sets have the eight bytes that the call is told of.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &raw const signals, &raw mut old, 8_usize) };
    old
}
