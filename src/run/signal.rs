//! Signals, as a run reports them.

use crate::binary::{Modules, RuntimeAddr};
use nix::libc;
use serde::{Deserialize, Serialize};

/// A signal that reached a handler, or a fault that did not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signal {
    /// Its number.
    pub number: i32,
    /// `si_code`: positive if the kernel raised it.
    pub code: i32,
    /// The address that a fault names.
    pub address: Option<u64>,
    /// The instruction that it interrupted.
    pub pc: RuntimeAddr,
    /// rsp there.
    pub rsp: u64,
    /// The handler that runs, if one does.
    pub handler: Option<Handler>,
}

impl Signal {
    /// Whether it is what the process's C library sends to cancel a thread.
    pub(crate) fn cancels(&self, modules: &Modules) -> bool {
        const GLIBC_CANCEL: i32 = 32;
        const MUSL_CANCEL: i32 = 33;
        [GLIBC_CANCEL, MUSL_CANCEL].contains(&self.number) && (self.number == MUSL_CANCEL) == modules.use_musl()
    }
}

/// Where a signal handler starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handler {
    /// Its first instruction.
    pub pc: RuntimeAddr,
    /// rsp there.
    pub rsp: u64,
}

impl Signal {
    /// The signals that a program dies of by its own fault.
    pub const CRASHES: [i32; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT];

    /// The address that could not be used, if the processor named one. It names none for a general protection fault.
    pub fn fault_address(&self) -> Option<u64> {
        self.address.filter(|_| self.code != nix::libc::SI_KERNEL)
    }

    /// Whether it is of a kind that crashes a program. These come with a snapshot of the whole stack.
    pub fn is_crash(&self) -> bool {
        Self::CRASHES.contains(&self.number)
    }
}

/// Such as `SIGSEGV` or `SIGRTMIN+2`.
pub fn signal_name(number: i32) -> String {
    const FIRST_REAL_TIME: i32 = 34;
    match (nix::sys::signal::Signal::try_from(number), number.saturating_sub(FIRST_REAL_TIME)) {
        (Ok(signal), _) => signal.as_str().to_owned(),
        (_, 0) => "SIGRTMIN".to_owned(),
        (_, above @ 1..) => format!("SIGRTMIN+{above}"),
        _ => format!("SIG{number}"),
    }
}
