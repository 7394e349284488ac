//! What the kernel says of a signal.

use nix::{libc, unistd::Pid};

/// Where a signal came from.
#[derive(Clone, Copy, Debug)]
pub struct SignalInfo {
    /// `si_code`.
    pub code: i32,
    /// `si_addr`, for a fault.
    pub address: Option<u64>,
    /// It may have been sent to the whole process, unlike a fault or a stop for the tracer.
    pub may_be_shared: bool,
}

impl SignalInfo {
    /// From the fields of a `siginfo_t`.
    pub fn new(number: i32, code: i32, address: u64) -> Self {
        let is_fault = code > 0 && [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE].contains(&number);
        let may_be_shared = !is_fault && number != libc::SIGTRAP && code != libc::SI_TKILL;
        Self { code, address: is_fault.then_some(address), may_be_shared }
    }
}

/// A whole `siginfo_t`.
#[derive(Clone, Copy, Default)]
pub struct RawSignalInfo(pub(super) [u64; 16]);

impl RawSignalInfo {
    const CODE: usize = 1;
    /// A fault's address, or else the process that has sent the signal.
    const ORIGIN: usize = 2;

    pub fn number(&self) -> i32 {
        self.0[0] as i32
    }

    pub fn sender(&self) -> Pid {
        Pid::from_raw(self.0[Self::ORIGIN] as i32)
    }

    pub(super) fn with_address(mut self, address: u64) -> Self {
        self.0[Self::ORIGIN] = address;
        self
    }
}

impl From<RawSignalInfo> for SignalInfo {
    fn from(raw: RawSignalInfo) -> Self {
        Self::new(raw.number(), raw.0[RawSignalInfo::CODE] as i32, raw.0[RawSignalInfo::ORIGIN])
    }
}
