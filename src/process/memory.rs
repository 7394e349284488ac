//! Another process's memory.

use crate::unwind::Memory;
use nix::{
    errno::Errno,
    sys::uio::{RemoteIoVec, process_vm_readv},
    unistd::Pid,
};
use std::{fs::File, io::IoSliceMut, os::unix::fs::FileExt};

/// The address space of a live thread.
#[derive(Clone, Copy)]
pub struct ProcessMemory(pub Pid);

impl ProcessMemory {
    /// Writes `bytes`, even over code.
    pub fn write(self, address: u64, bytes: &[u8]) -> nix::Result<()> {
        let written = File::options()
            .write(true)
            .open(format!("/proc/{}/mem", self.0))
            .and_then(|file| file.write_all_at(bytes, address));
        // The file vanishes, or takes no bytes, once the process has been killed.
        written.map_err(|error| {
            error.raw_os_error().filter(|&code| code != Errno::ENOENT as i32).map_or(Errno::ESRCH, Errno::from_raw)
        })
    }
}

impl Memory for ProcessMemory {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let remote = RemoteIoVec { base: address as usize, len: into.len() };
        process_vm_readv(self.0, &mut [IoSliceMut::new(into)], &[remote]).unwrap_or(0)
    }
}
