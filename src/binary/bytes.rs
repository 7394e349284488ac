//! A file's bytes, shared without copying among everything parsed from them.
#![allow(unsafe_code)]

use std::{fmt, fs::File, io, ops::Deref, rc::Rc};

/// A cheaply cloned view of bytes, which gimli can parse in place.
pub type Bytes = gimli::EndianReader<gimli::LittleEndian, Storage>;

/// What keeps [`Bytes`] alive: a mapped file or a vector.
#[derive(Clone)]
pub struct Storage(Rc<dyn Deref<Target = [u8]>>);

impl Deref for Storage {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}

// SAFETY: the only owners are an `Mmap` and a `Vec` behind an `Rc`, whose bytes never move.
unsafe impl gimli::StableDeref for Storage {}
// SAFETY: a clone shares the same `Rc`.
unsafe impl gimli::CloneStableDeref for Storage {}

pub(super) fn owned(bytes: Vec<u8>) -> Bytes {
    Bytes::new(Storage(Rc::new(bytes)), gimli::LittleEndian)
}

pub(super) fn mapped(file: &File) -> io::Result<Bytes> {
    // SAFETY: not guaranteed if another process rewrites the file in place. Linkers replace
    // their output, and the kernel refuses writes to a running executable.
    let map = unsafe { memmap2::Mmap::map(file)? };
    Ok(Bytes::new(Storage(Rc::new(map)), gimli::LittleEndian))
}
