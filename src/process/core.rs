//! Core files. One may be damaged, so every length in it is checked against the file's own.

use super::{Area, Halted, HaltedThread, SignalInfo, halted::auxiliary};
use crate::{
    binary::{Bytes, owned_bytes},
    unwind::{Memory, Registers},
};
use nix::libc;
use object::{
    LittleEndian as LE,
    elf::{self, FileHeader64},
    read::elf::{FileHeader, ProgramHeader},
};
use std::{ffi::OsStr, ops::Range, os::unix::ffi::OsStrExt};

/// Why a file is no usable core. Each message ends with the remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CoreError {
    #[error("is not an x86-64 core file; give one that the kernel, gcore or `coredumpctl dump` wrote")]
    NotCore,
    #[error("is a cut-off core file; raise the limit with `ulimit -c unlimited`, and dump it again")]
    CutOff,
    #[error("is a damaged core file; copy or dump it again")]
    Damaged,
}

/// The memory that a core file holds, or that has been copied from a process.
#[derive(Clone)]
pub struct SavedMemory {
    /// In order of address.
    segments: Vec<(u64, Bytes)>,
}

impl SavedMemory {
    /// Copies as many of `areas` as fit in `room` bytes, the smallest first.
    pub fn copy(memory: &dyn Memory, mut areas: Vec<Range<u64>>, mut room: u64) -> Self {
        areas.sort_by_key(|area| area.end - area.start);
        let mut fits = |area: &Range<u64>| room.checked_sub(area.end - area.start).map(|left| room = left).is_some();
        let copy =
            |area: Range<u64>| (area.start, owned_bytes(memory.bytes(area.start, (area.end - area.start) as usize)));
        let mut segments: Vec<_> = areas.into_iter().take_while(|area| fits(area)).map(copy).collect();
        segments.sort_by_key(|(start, _)| *start);
        Self { segments }
    }

    /// Leaves out the rest of the segment that holds `address`.
    pub fn end_at(&mut self, address: u64) {
        for (start, bytes) in &mut self.segments {
            if let Some(length) = address.checked_sub(*start).filter(|&length| length < bytes.len() as u64) {
                *bytes = bytes.range_to(..length as usize);
            }
        }
    }
}

impl Memory for SavedMemory {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let first = self.segments.partition_point(|(start, _)| *start <= address).saturating_sub(1);
        let mut done = 0;
        for (start, bytes) in &self.segments[first..] {
            let offset = address.checked_add(done as u64).and_then(|at| at.checked_sub(*start));
            let Some(rest) = offset.and_then(|offset| bytes.get(offset as usize..)).filter(|_| done < into.len())
            else {
                break;
            };
            let length = rest.len().min(into.len() - done);
            into[done..done + length].copy_from_slice(&rest[..length]);
            done += length;
        }
        done
    }
}

/// Whether the file that starts with these bytes is a core file.
pub fn is_core(start: &[u8]) -> bool {
    FileHeader64::<LE>::parse(start).is_ok_and(|header| header.e_type(LE) == elf::ET_CORE)
}

/// Reads a core file.
pub fn read_core(file: &Bytes) -> Result<(Halted, SavedMemory), CoreError> {
    let data: &[u8] = file;
    let header = FileHeader64::<LE>::parse(data).map_err(|_| CoreError::NotCore)?;
    if header.e_type(LE) != elf::ET_CORE || header.e_machine(LE) != elf::EM_X86_64 {
        return Err(CoreError::NotCore);
    }
    let headers = header.program_headers(LE, data).map_err(|_| CoreError::CutOff)?;
    let (mut halted, mut segments) = (Halted::default(), Vec::new());
    for segment in headers.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD) {
        let (start, bytes) = (segment.p_vaddr(LE), segment.data(LE, data).map_err(|()| CoreError::CutOff)?);
        let offset = if bytes.is_empty() { 0 } else { segment.p_offset(LE) as usize };
        segments.push((start, file.range(offset..offset + bytes.len())));
        if segment.p_flags(LE).0 & elf::PF_W.0 != 0 {
            halted.writable.push(start..start.checked_add(bytes.len() as u64).ok_or(CoreError::Damaged)?);
        }
    }
    segments.sort_by_key(|(start, _)| *start);
    halted.writable.sort_by_key(|range| range.start);

    // Only the first: many headers could all name the same large run of notes.
    let notes = headers.iter().find(|segment| segment.p_type(LE) == elf::PT_NOTE).ok_or(CoreError::Damaged)?;
    let mut notes = notes.notes(LE, data).map_err(|_| CoreError::CutOff)?.ok_or(CoreError::Damaged)?;
    let mut vdso = None;
    while let Some(note) = notes.next().map_err(|_| CoreError::Damaged)? {
        if note.name() == b"CORE" {
            absorb(&mut halted, &mut vdso, note.n_type(LE), note.desc()).ok_or(CoreError::Damaged)?;
        }
    }
    // With `kernel.core_sort_vma`, the kernel lists them by size.
    halted.files.sort_by_key(|file| file.range.start);
    if halted.files.windows(2).any(|pair| pair[0].range.end > pair[1].range.start) {
        return Err(CoreError::Damaged);
    }
    if let Some(&(start, ref bytes)) = segments.iter().find(|(start, _)| Some(*start) == vdso) {
        halted.files.push(code_area(start..start.saturating_add(bytes.len() as u64), 0, b"[vdso]"));
    }
    if halted.threads.is_empty() { Err(CoreError::Damaged) } else { Ok((halted, SavedMemory { segments })) }
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

fn int(bytes: &[u8], offset: usize) -> Option<i32> {
    Some(i32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// Adds what one note says. The offsets are those of the kernel's structures.
fn absorb(halted: &mut Halted, vdso: &mut Option<u64>, kind: elf::NoteType, note: &[u8]) -> Option<()> {
    match kind {
        elf::NT_PRSTATUS => {
            /// Where DWARF's registers are in `user_regs_struct`.
            const ORDER: [usize; 17] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];
            let raw: Vec<u64> = words(note.get(112..328)?).collect();
            halted.threads.push(HaltedThread {
                id: int(note, 32)?,
                registers: Registers::new(ORDER.map(|index| raw[index])),
                flags: raw[18],
                thread_pointer: raw[21],
                ..HaltedThread::default()
            });
        }
        elf::NT_PRFPREG => {
            let xmm = note.get(160..416)?.as_chunks().0.iter().map(|bytes| u128::from_le_bytes(*bytes));
            halted.threads.last_mut()?.xmm = xmm.collect();
        }
        elf::NT_SIGINFO => {
            let (number, code, address) = (int(note, 0)?, int(note, 8)?, words(note).nth(2)?);
            halted.threads.last_mut()?.signal = Some((number, SignalInfo::new(number, code, address)));
        }
        elf::NT_PRPSINFO => halted.pid = int(note, 24)?,
        elf::NT_AUXV => {
            *vdso = auxiliary(note, libc::AT_SYSINFO_EHDR);
            halted.entry = auxiliary(note, libc::AT_ENTRY)?;
            halted.in_main_stack = auxiliary(note, libc::AT_RANDOM)?;
        }
        elf::NT_FILE => {
            let (count, page) = (words(note).next()?, words(note).nth(1)?);
            let (table, names) = note.get(16..)?.split_at_checked(usize::try_from(count).ok()?.checked_mul(24)?)?;
            for (entry, name) in table.chunks_exact(24).zip(names.split(|&byte| byte == 0)) {
                let mut entry = words(entry);
                let (range, offset) = (entry.next()?..entry.next()?, entry.next()?.checked_mul(page)?);
                (!range.is_empty()).then(|| halted.files.push(code_area(range, offset, name)))?;
            }
        }
        _ => {}
    }
    Some(())
}

/// A core does not always say which of a file's areas hold code, so each is taken to.
fn code_area(range: Range<u64>, offset: u64, name: &[u8]) -> Area {
    let path = OsStr::from_bytes(name.strip_suffix(b" (deleted)").unwrap_or(name)).into();
    Area { range, readable: true, executable: true, offset, path, ..Area::default() }
}
