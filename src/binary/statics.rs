//! The program's own variables of static or thread storage.

use super::{FileAddr, Image, Line, Type};
use object::{
    elf::{PT_INTERP, PT_TLS},
    read::elf::{ElfFile64, ProgramHeader},
};
use std::rc::Rc;

/// A global, a static local or a thread-local.
#[derive(Clone, Debug)]
pub struct Static {
    /// Its bare name.
    pub name: String,
    /// The function that declares it, if one does.
    pub function: Option<String>,
    /// Its type.
    pub ty: Rc<Type>,
    /// Where it is declared.
    pub declared: Line,
    /// Its address, or for a thread-local its offset in the file's block of those.
    pub address: FileAddr,
    /// Each thread has its own.
    pub is_thread_local: bool,
}

/// Those of one file, each kind in order of address.
#[derive(Default)]
pub struct Statics {
    /// Those that all threads share.
    pub shared: Vec<Static>,
    /// The thread-locals.
    pub thread_local: Vec<Static>,
    /// How far below the thread pointer those start, if the file is the executable.
    pub thread_block_bytes: Option<u64>,
}

impl Statics {
    pub(super) fn read(image: &Image) -> Self {
        let mut all = image.debug().map(|debug| debug.statics()).unwrap_or_default();
        let extent = image.extent();
        // The linker leaves the DWARF of discarded variables behind, pointing at address 0.
        all.retain(|it| it.ty.size > 0 && (it.is_thread_local || extent.start < it.address && it.address < extent.end));
        all.sort_by_key(|it| (it.is_thread_local, it.address));
        all.dedup_by_key(|it| (it.is_thread_local, it.address));
        let (thread_local, shared) = all.into_iter().partition(|it| it.is_thread_local);
        Self { shared, thread_local, thread_block_bytes: image.thread_block_bytes().filter(|_| is_executable(image)) }
    }
}

impl Image {
    /// What its thread-local variables take in each thread, padded so that their start keeps its alignment.
    pub fn thread_block_bytes(&self) -> Option<u64> {
        let elf = ElfFile64::<object::Endianness>::parse(&*self.bytes).ok()?;
        let endian = elf.endian();
        let block = elf.elf_program_headers().iter().find(|header| header.p_type(endian) == PT_TLS)?;
        let (start, align) = (block.p_vaddr(endian), block.p_align(endian).max(1));
        Some(start.checked_add(block.p_memsz(endian))?.checked_next_multiple_of(align)? - start)
    }
}

/// Only the executable's block ends at the thread pointer.
fn is_executable(image: &Image) -> bool {
    let Ok(elf) = ElfFile64::<object::Endianness>::parse(&*image.bytes) else { return false };
    elf.elf_program_headers().iter().any(|header| header.p_type(elf.endian()) == PT_INTERP) || image.is_static()
}
