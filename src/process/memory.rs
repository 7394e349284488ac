//! Another process's address space, through its files in `/proc`.
//!
//! They are opened once, because the kernel checks rights only then: a program can make itself undumpable later.

use super::{Area, maps};
use crate::unwind::{Environment, Memory};
use nix::{errno::Errno, unistd::Pid};
use std::{
    fs::File,
    io::{self, Read, Seek},
    os::unix::fs::FileExt,
    rc::Rc,
};

/// The memory of a live process. Reading it never gives the value of an environment variable.
///
/// The default one cannot be read at all.
#[derive(Clone, Default)]
pub struct ProcessMemory {
    files: Option<Rc<Files>>,
    /// What is withheld.
    pub environment: Rc<Environment>,
}

struct Files {
    mem: File,
    maps: File,
    /// Not every kernel has it.
    pagemap: Option<File>,
}

impl ProcessMemory {
    /// Opens the address space that `pid` has now. If that is forbidden, every read fails.
    pub fn open(pid: Pid, environment: Rc<Environment>) -> nix::Result<Self> {
        let open = |name, write| File::options().read(true).write(write).open(format!("/proc/{pid}/{name}"));
        let files = open("mem", true)
            .and_then(|mem| Ok(Files { mem, maps: open("maps", false)?, pagemap: open("pagemap", false).ok() }));
        match files {
            Ok(files) => Ok(Self { files: Some(Rc::new(files)), environment }),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(Self { files: None, environment }),
            Err(error) => Err(errno_of(&error)),
        }
    }

    /// Whether it could be opened.
    pub fn is_open(&self) -> bool {
        self.files.is_some()
    }

    /// Writes `bytes`, even over code.
    pub fn write(&self, address: u64, bytes: &[u8]) -> nix::Result<()> {
        self.files.as_ref().ok_or(Errno::EACCES)?.mem.write_all_at(bytes, address).map_err(|error| errno_of(&error))
    }

    /// Its areas, lowest first. A process that is gone has none.
    pub fn areas(&self) -> Vec<Area> {
        let mut text = Vec::new();
        if let Some(mut file) = self.files.as_ref().map(|files| &files.maps) {
            file.rewind().and_then(|()| file.read_to_end(&mut text)).ok();
        }
        maps::parse(&text)
    }

    /// The kernel's table of its pages.
    pub(super) fn pagemap(&self) -> Option<&File> {
        self.files.as_ref()?.pagemap.as_ref()
    }
}

/// The files vanish, or take no bytes, once the process has been killed.
fn errno_of(error: &io::Error) -> Errno {
    error.raw_os_error().filter(|&code| code != Errno::ENOENT as i32).map_or(Errno::ESRCH, Errno::from_raw)
}

impl Memory for ProcessMemory {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let read = self.files.as_ref().and_then(|files| files.mem.read_at(into, address).ok()).unwrap_or(0);
        self.environment.mask(address, &mut into[..read]);
        read
    }
}
