//! What a process has open.

use nix::{libc, unistd::Pid};
use std::{
    fs,
    os::unix::fs::{FileTypeExt, MetadataExt},
};

/// A character device, by how its reads end.
pub enum Device {
    /// `/dev/zero`, `full`, `random` or `urandom`, which fill any buffer.
    Endless,
    /// If it is a terminal, its settings say how many bytes a read waits for.
    MaybeTerminal,
}

/// None for any other file, and for the master of a pty, which shows the settings of its other end.
pub fn device(pid: Pid, fd: i32) -> Option<Device> {
    let file = fs::metadata(format!("/proc/{pid}/fd/{fd}")).ok().filter(|it| it.file_type().is_char_device())?;
    match (libc::major(file.rdev()), libc::minor(file.rdev())) {
        (1, 5 | 7 | 8 | 9) => Some(Device::Endless),
        (5, 2) => None,
        _ => Some(Device::MaybeTerminal),
    }
}

/// Whether it may have a socket open.
pub fn holds_socket(pid: Pid) -> bool {
    let is_socket =
        |file: fs::DirEntry| fs::read_link(file.path()).is_ok_and(|it| it.to_string_lossy().starts_with("socket:"));
    fs::read_dir(format!("/proc/{pid}/fd")).map_or(true, |files| files.flatten().any(is_socket))
}
