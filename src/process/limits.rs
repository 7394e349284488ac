//! What a process is given and allowed.

use super::{Tracee, halted::auxiliary};
use nix::{libc, unistd::Pid};
use std::fs;

/// Its soft `RLIMIT_AS`, if it has one.
pub fn address_space_limit(pid: Pid) -> Option<u64> {
    let limits = fs::read_to_string(format!("/proc/{pid}/limits")).ok()?;
    limits.lines().find_map(|line| line.strip_prefix("Max address space")?.split_whitespace().next()?.parse().ok())
}

/// Whether the program that it has just started asks for setuid, setgid or file capabilities, and was given none.
/// The kernel withholds them under a tracer that lacks them, but still marks the exec as a secure one.
pub fn has_lost_privileges(pid: Pid) -> bool {
    let vector = fs::read(format!("/proc/{pid}/auxv")).unwrap_or_default();
    let value = |key| auxiliary(&vector, key);
    value(libc::AT_SECURE) == Some(1)
        && value(libc::AT_UID) == value(libc::AT_EUID)
        && value(libc::AT_GID) == value(libc::AT_EGID)
        && Tracee(pid).set_in_status("CapPrm:") == 0
}

/// Whether it has a seccomp filter that it has not inherited from stacklens.
pub fn has_own_seccomp_filter(pid: Pid) -> bool {
    let filters = |pid| Tracee(pid).status("Seccomp_filters:");
    filters(pid) != filters(Pid::this())
}
