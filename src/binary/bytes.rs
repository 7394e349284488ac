//! A file's bytes, shared without copying among everything parsed from them.
#![allow(unsafe_code)]

use std::{fmt, fs::File, io, ops::Deref, rc::Rc, sync::Arc};

/// A cheaply cloned view of bytes, which gimli can parse in place.
pub type Bytes = gimli::EndianReader<gimli::LittleEndian, Storage>;

/// A mapped file or a vector, which any thread may hold.
pub type Contents = Arc<dyn Deref<Target = [u8]> + Send + Sync>;

/// What keeps [`Bytes`] alive. gimli clones it for nearly every attribute, and an `Rc` counts faster.
#[derive(Clone)]
pub struct Storage(Rc<Contents>);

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

// SAFETY: the only owners are an `Mmap` and a `Vec` behind an `Arc`, whose bytes never move.
unsafe impl gimli::StableDeref for Storage {}
// SAFETY: a clone shares the same `Rc`.
unsafe impl gimli::CloneStableDeref for Storage {}

pub(super) fn view(contents: Contents) -> Bytes {
    Bytes::new(Storage(Rc::new(contents)), gimli::LittleEndian)
}

pub(crate) fn owned(bytes: Vec<u8>) -> Bytes {
    view(Arc::new(bytes))
}

pub(super) fn mapped(file: &File) -> io::Result<Contents> {
    // SAFETY: not guaranteed if another process rewrites the file in place. Linkers replace
    // their output, and the kernel refuses writes to a running executable.
    Ok(Arc::new(unsafe { memmap2::Mmap::map(file)? }))
}
