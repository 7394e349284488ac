//! What a process is given and allowed.

use super::{Tracee, halted::auxiliary};
use nix::{libc, unistd::Pid};
use std::{fs, os::unix::fs::MetadataExt};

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

/// Whether it may have a socket open.
pub fn holds_socket(pid: Pid) -> bool {
    let is_socket =
        |file: fs::DirEntry| fs::read_link(file.path()).is_ok_and(|it| it.to_string_lossy().starts_with("socket:"));
    fs::read_dir(format!("/proc/{pid}/fd")).map_or(true, |files| files.flatten().any(is_socket))
}

/// Whether this file of its is `/dev/zero`, `full`, `random` or `urandom`, whose reads only a signal cuts short.
pub fn is_endless(pid: Pid, fd: i32) -> bool {
    let devices = [5, 7, 8, 9].map(|minor| libc::makedev(1, minor));
    fs::metadata(format!("/proc/{pid}/fd/{fd}")).is_ok_and(|file| devices.contains(&file.rdev()))
}

/// Whether it has a seccomp filter that it has not inherited from stacklens.
pub fn has_own_seccomp_filter(pid: Pid) -> bool {
    let filters = |pid| Tracee(pid).status("Seccomp_filters:");
    filters(pid) != filters(Pid::this())
}
