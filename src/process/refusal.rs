//! Why this machine lets no program be traced, and what works instead.
#![allow(unsafe_code)]

use super::Tracee;
use nix::{
    errno::Errno,
    libc,
    sys::{
        ptrace,
        resource::{Resource, setrlimit},
        signal::Signal,
        wait::{WaitStatus, waitpid},
    },
    unistd::{self, ForkResult, Pid},
};
use std::fs;

const ROUTES: &str = "These work:
  - a full x86-64 virtual machine, such as one of qemu-system-x86_64 or UTM
  - a dev container on an x86-64 host, such as a cloud workspace or a course's server
  - a page that someone else has made with `stacklens html`, in any browser
  - a recording that someone else has made with `stacklens record`, with any command here";

/// Each message follows the name of a program, and ends with the remedy.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// stacklens itself is being emulated.
    #[error(
        "cannot be traced, because this machine has no ptrace for x86-64: it runs such programs by user-mode \
         emulation, as Docker does on an Arm Mac, and no option of the container cures that. {ROUTES}"
    )]
    Emulation,
    /// A seccomp filter, or a security module.
    #[error(
        "cannot be traced, because a sandbox or a container refuses ptrace; start a container with \
         --cap-add=SYS_PTRACE or --security-opt seccomp=unconfined, or run stacklens outside. {ROUTES}"
    )]
    Sandbox,
    /// Its children belong to that tracer.
    #[error("cannot be traced, because a debugger or another tracer has ptrace on stacklens; run stacklens by itself")]
    Traced,
    /// Only root may trace.
    #[error(
        "cannot be traced, because ptrace is forbidden: Yama's ptrace_scope is 2; \
         use sudo, or set the sysctl kernel.yama.ptrace_scope to 1"
    )]
    AdminOnly,
    /// The kernel refuses to lower the scope from 3.
    #[error(
        "cannot be traced, because ptrace is forbidden: Yama's ptrace_scope is 3; \
         boot with the sysctl kernel.yama.ptrace_scope at 1"
    )]
    Disabled,
}

/// One of the kernel's settings, or nothing if it has no such one.
pub(super) fn setting(name: &str) -> String {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).unwrap_or_default().trim().to_owned()
}

fn is_set(status_key: &str) -> bool {
    Tracee(Pid::this()).status(status_key).is_some_and(|value| value.trim() != "0")
}

/// Asks to stop a process that cannot exist. A working ptrace says that there is none.
fn try_ptrace() -> Option<Errno> {
    ptrace::interrupt(Pid::from_raw(i32::MAX)).err()
}

/// Whether a filter would kill stacklens for calling ptrace, as systemd's do. A child finds out.
fn is_fatal() -> bool {
    // SAFETY: the child makes only system calls, and ends without running the parent's destructors.
    match unsafe { unistd::fork() } {
        Ok(ForkResult::Child) => {
            setrlimit(Resource::RLIMIT_CORE, 0, 0).ok();
            try_ptrace();
            unsafe { libc::_exit(0) }
        }
        Ok(ForkResult::Parent { child }) => {
            matches!(waitpid(child, None), Ok(WaitStatus::Signaled(_, Signal::SIGSYS, _)))
        }
        Err(_) => false,
    }
}

impl Refusal {
    /// Fails if ptrace works on no process at all.
    pub(super) fn check_machine() -> Result<(), Self> {
        // An emulator answers `uname` itself, but not this. Rosetta has enough of ptrace to fail only later.
        if !["", "x86_64"].contains(&&*setting("arch")) {
            return Err(Self::Emulation);
        }
        let has_filter = is_set("Seccomp:");
        if has_filter && is_fatal() {
            return Err(Self::Sandbox);
        }
        match try_ptrace() {
            Some(Errno::ENOSYS) if !has_filter => Err(Self::Emulation),
            Some(Errno::ENOSYS | Errno::EPERM | Errno::EACCES) => Err(Self::Sandbox),
            _ => Ok(()),
        }
    }

    /// Why stacklens could not trace its own child, on a machine that has ptrace.
    pub(super) fn of_child() -> Self {
        match &*setting("yama/ptrace_scope") {
            _ if is_set("TracerPid:") => Self::Traced,
            "2" => Self::AdminOnly,
            "3" => Self::Disabled,
            _ => Self::Sandbox,
        }
    }
}
