//! Memory that is mapped both here and in the traced program.
#![allow(unsafe_code)]

use memmap2::{MmapOptions, MmapRaw};
use std::{fs::File, io, ops::Range};

/// A shared mapping, as words.
///
/// The caller touches only words that no running thread of the program has been given.
pub struct SharedMemory(MmapRaw);

impl SharedMemory {
    /// Grows `file` to `bytes` and maps it. Pages cost nothing until they are touched.
    pub fn map(file: &File, bytes: usize) -> io::Result<Self> {
        file.set_len(bytes as u64)?;
        MmapOptions::new().len(bytes).map_raw(file).map(Self)
    }

    fn start_of(&self, bytes: &Range<usize>) -> *mut u64 {
        assert!(bytes.start <= bytes.end && bytes.end <= self.0.len() && bytes.start.is_multiple_of(8));
        self.0.as_mut_ptr().wrapping_add(bytes.start).cast()
    }

    /// Lends `read` the words at these byte offsets.
    pub fn read<T>(&self, bytes: Range<usize>, read: impl FnOnce(&[u64]) -> T) -> T {
        // SAFETY: the range is inside the mapping and aligned, and any bits are a valid word. A program that
        // scribbles here by mistake gives wrong words, which every reader checks before it indexes with them.
        read(unsafe { std::slice::from_raw_parts(self.start_of(&bytes), bytes.len() / 8) })
    }

    /// The word at a byte offset.
    pub fn get(&self, offset: usize) -> u64 {
        self.read(offset..offset + 8, |words| words[0])
    }

    /// Stores a word at a byte offset.
    pub fn set(&self, offset: usize, word: u64) {
        // SAFETY: the word is inside the mapping and aligned, and `read` is not lending it.
        unsafe { self.start_of(&(offset..offset + 8)).write_volatile(word) }
    }
}
