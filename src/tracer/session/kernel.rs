//! What the log must hold beside the program's own stores: the memory that it begins with, and what the kernel
//! writes, maps and unmaps.

use super::{Result, Session, Task};
use crate::{
    process::{self, Area, PAGE, calls::MADV_GUARD_INSTALL, outputs},
    run::{Content, Record},
    unwind::Memory,
};
use nix::libc;
use std::{fs, ops::Range};

/// A call that [`outputs`] does not list is taken to write at most so far behind each of its arguments.
const UNLISTED_BYTES: u64 = 4096;
/// So many words at an `ioctl`'s argument may be pointers to more.
const IOCTL_WORDS: u64 = 16;
/// The executable's thread-local data lies just below the thread pointer. What lies further down is unknown.
const MAX_THREAD_LOCAL_BYTES: u64 = 1 << 20;
/// The rest of a mapped file is unknown. A library's data is writable, and anything else may be of any size.
const MAX_WRITABLE_FILE_BYTES: u64 = 64 << 20;
const MAX_FILE_BYTES: u64 = 64 << 10;
/// So much is read for one record.
const PIECE_BYTES: u64 = 1 << 20;
/// The kernel's largest signal frame, with all the vector registers.
const MAX_SIGNAL_FRAME: u64 = 16 << 10;

/// Memory as it was before something that may write it.
pub(super) type Before = Vec<(u64, Vec<u8>)>;

fn pages(start: u64, length: u64) -> Range<u64> {
    start..start.saturating_add(length).checked_next_multiple_of(PAGE).unwrap_or(u64::MAX)
}

impl Task {
    /// Reads `ranges`, for [`Session::report_differences`].
    pub(super) fn read_before(&mut self, ranges: impl Iterator<Item = Range<u64>>) {
        let memory = self.memory();
        self.before =
            ranges.map(|range| (range.start, memory.bytes(range.start, (range.end - range.start) as usize))).collect();
    }

    /// Reads what a system call that [`outputs`] does not list may write.
    fn read_before_unlisted(&mut self, number: i64, arguments: [u64; 6]) {
        let mut candidates = arguments.to_vec();
        if number == libc::SYS_ioctl {
            // Many requests take a structure that points to their buffers.
            let (memory, structure) = (self.memory(), arguments[2]);
            candidates = (0..IOCTL_WORDS).map_while(|index| memory.word(structure.wrapping_add(8 * index))).collect();
            candidates.push(structure);
        }
        // Reading below the stack would make it grow.
        let unused =
            self.bounds.start..self.tracee.registers().map_or(0, |registers| registers.rsp.saturating_sub(128));
        let pointers =
            candidates.into_iter().filter(|word| (1 << 16..1 << 47).contains(word) && !unused.contains(word));
        self.read_before(pointers.map(|pointer| pointer..pointer + UNLISTED_BYTES));
    }

    /// Learns which pieces of the environment lie in `range`, where vector registers may have been saved.
    fn note_spills(&self, range: Range<u64>) {
        let (mut unmasked, start) = (self.memory(), range.start.next_multiple_of(8));
        unmasked.environment = Default::default();
        self.secrets().note_spills(&unmasked.bytes(start, range.end.saturating_sub(start) as usize));
    }

    /// Whether a call that has just succeeded lets memory change behind the log's back from now on.
    fn is_unfollowable(&self, number: i64, [_, second, third, ..]: [u64; 6], result: u64) -> bool {
        let can_write_memory = |flags: u64| {
            let file = || fs::read_link(format!("/proc/{}/fd/{result}", self.tracee.0));
            flags as i32 & libc::O_ACCMODE != libc::O_RDONLY
                && file().is_ok_and(|path| path.starts_with("/proc") && path.ends_with("mem"))
        };
        match number {
            libc::SYS_io_uring_setup | libc::SYS_io_uring_enter | libc::SYS_io_submit => true,
            libc::SYS_process_vm_writev => true,
            libc::SYS_open => can_write_memory(second),
            libc::SYS_openat => can_write_memory(third),
            _ => false,
        }
    }
}

impl Session<'_> {
    /// At the entry of a system call.
    pub(super) fn expect_kernel_writes(&mut self, task: &mut Task, number: i64, arguments: [u64; 6]) {
        if number == libc::SYS_exit {
            for address in task.registrations.written_at_exit(&task.memory()) {
                self.report_memory(task, address, Content::Unknown(4));
            }
        } else if !outputs::is_known(number, arguments) {
            task.read_before_unlisted(number, arguments);
        }
    }

    fn report_memory(&mut self, task: &Task, start: u64, mut content: Content) {
        if let Content::Loaded(bytes) | Content::Written(bytes) = &mut content {
            task.secrets().mask_bytes(bytes);
        }
        self.sink.record(Record::Memory { thread: task.number, start, content });
    }

    fn report_bytes(&mut self, task: &Task, range: Range<u64>, content: fn(Vec<u8>) -> Content) {
        let memory = task.memory();
        for start in range.clone().step_by(PIECE_BYTES as usize) {
            let bytes = memory.bytes(start, (range.end - start).min(PIECE_BYTES) as usize);
            if bytes.is_empty() {
                break;
            }
            self.steps += bytes.len() as u64 / 8;
            self.report_memory(task, start, content(bytes));
        }
    }

    /// Reports what has changed since [`Task::read_before`].
    pub(super) fn report_differences(&mut self, task: &mut Task) {
        for (start, before) in std::mem::take(&mut task.before) {
            let mut now = task.memory().bytes(start, before.len());
            if now == before {
                continue;
            }
            let differs: Vec<bool> = before.iter().zip(&now).map(|(old, new)| old != new).collect();
            // A copy can be recognised only while it is whole.
            task.note_spills(start..start + now.len() as u64);
            task.secrets().mask_bytes(&mut now);
            let mut offset = 0;
            for run in differs.chunk_by(PartialEq::eq) {
                if run[0] {
                    self.report_memory(
                        task,
                        start + offset as u64,
                        Content::Written(now[offset..][..run.len()].into()),
                    );
                }
                offset += run.len();
            }
            // The kernel may have changed that meanwhile, and will again.
            if (start..start + now.len() as u64).contains(&task.registrations.rseq.start) {
                self.forget_rseq(task);
            }
        }
    }

    /// Anonymous memory: zeros, but for the pages that have been touched.
    fn report_anonymous(&mut self, task: &Task, range: Range<u64>, mapped: &Range<u64>) {
        self.report_memory(task, range.start, Content::Zeros(range.end - range.start));
        for touched in process::touched(&task.memory(), mapped) {
            self.report_bytes(task, touched, Content::Loaded);
        }
    }

    /// The stack, the heap, the thread-local data and the data of the traced files. The libraries' own data may
    /// hold secrets, and no report needs it.
    pub(super) fn report_first_memory(&mut self, task: &Task) {
        let (areas, modules) = (task.memory().areas(), task.space.borrow().modules.clone());
        let Ok(registers) = task.tracee.registers() else { return };
        for shared in areas.iter().filter(|area| area.shared) {
            self.report_memory(task, shared.range.start, Content::Shared(shared.range.end - shared.range.start));
        }
        let traced = modules.iter().filter(|module| module.mapping.traced);
        let extents: Vec<_> = traced.filter_map(|module| module.extent()).collect();
        for (index, area) in areas.iter().enumerate().filter(|(_, area)| area.readable && !area.shared) {
            // The loader makes the start of a file's data read-only once it has relocated it.
            let is_data = area.writable || !area.executable && areas.get(index + 1).is_some_and(|next| next.writable);
            let extent = extents.iter().find(|extent| extent.start < area.range.end && area.range.start < extent.end);
            match (area.path.to_str(), extent.filter(|_| is_data)) {
                (Some("[stack]"), _) => {
                    task.note_spills(area.range.start..registers.rsp);
                    self.report_anonymous(task, task.bounds.start.min(area.range.start)..area.range.end, &area.range)
                }
                (Some("[heap]"), _) => self.report_anonymous(task, area.range.clone(), &area.range),
                (Some(""), Some(extent)) => {
                    let zeroed = pages(area.range.start, extent.end.min(area.range.end) - area.range.start);
                    self.report_anonymous(task, zeroed.clone(), &zeroed);
                }
                (_, Some(_)) => self.report_bytes(task, area.range.clone(), Content::Loaded),
                (Some(""), None) if area.range.contains(&registers.fs_base) => {
                    let start = area.range.start.max(registers.fs_base.saturating_sub(MAX_THREAD_LOCAL_BYTES));
                    self.report_bytes(task, start..registers.fs_base, Content::Loaded);
                }
                _ => {}
            }
        }
        self.forget_rseq(task);
        task.space.borrow_mut().log.iter_mut().for_each(|log| log.heap = heap(&areas));
    }

    fn forget_rseq(&mut self, task: &Task) {
        let Range { start, end } = task.registrations.rseq;
        self.report_memory(task, start, Content::Unknown(end - start));
    }

    /// What the kernel has put on the stack for a handler that starts with this `rsp`, up to the `interrupted` one.
    pub(super) fn report_signal_frame(&mut self, task: &Task, rsp: u64, interrupted: u64) {
        /// Where the frame has the address of the saved vector registers, and where those have their size.
        const VECTORS: u64 = 8 + 224;
        const SIZE: u64 = 468;
        let memory = task.memory();
        let size = |vectors: u64| memory.word(vectors.wrapping_add(SIZE)).map(|size| size as u32);
        let end = memory.word(rsp + VECTORS).and_then(|vectors| vectors.checked_add(size(vectors)?.max(512).into()));
        let frame = rsp..end.unwrap_or(interrupted).clamp(rsp, rsp + MAX_SIGNAL_FRAME);
        task.note_spills(frame.clone());
        self.report_bytes(task, frame, Content::Written);
    }

    /// The words that the kernel keeps for a new `child`, and may write at any time: those that hold its id.
    pub(super) fn report_clone(&mut self, parent: &Task, child: &mut Task) {
        let memory = parent.memory();
        let [flags, of_parent, of_child] = match parent.syscall {
            Some((libc::SYS_clone, [flags, _, of_parent, of_child, ..])) => [flags, of_parent, of_child],
            Some((libc::SYS_clone3, [at, ..])) => [0, 24, 16].map(|offset| memory.word(at + offset).unwrap_or(0)),
            _ => return,
        };
        if flags as i32 & (libc::CLONE_PARENT_SETTID | libc::CLONE_PIDFD) != 0 {
            self.report_bytes(parent, of_parent..of_parent.saturating_add(4), Content::Written);
        }
        if flags as i32 & (libc::CLONE_CHILD_SETTID | libc::CLONE_CHILD_CLEARTID) != 0 {
            self.report_memory(child, of_child, Content::Unknown(4));
        }
        if flags as i32 & libc::CLONE_CHILD_CLEARTID != 0 {
            child.registrations.cleared_id = of_child;
        }
    }

    /// At the exit of a system call.
    pub(super) fn report_kernel_writes(
        &mut self,
        task: &mut Task,
        number: i64,
        arguments: [u64; 6],
        result: i64,
    ) -> Result {
        let memory = task.memory();
        match (outputs::Returned { number, arguments, result, memory: &memory }).outputs() {
            Some(written) => written.into_iter().for_each(|range| self.report_bytes(task, range, Content::Written)),
            None => self.report_differences(task),
        }
        let Ok(result) = u64::try_from(result) else { return Ok(()) };
        if task.is_unfollowable(number, arguments, result) {
            task.space.borrow_mut().log.iter_mut().for_each(|log| log.has_unseen_writes = true);
        }
        let [first, second, third, flags, ..] = arguments;
        let remapped = match number {
            // Reading the map takes time for each area, and a program that maps memory often has many.
            libc::SYS_mmap
                if flags as i32 & (libc::MAP_TYPE | libc::MAP_ANONYMOUS) == libc::MAP_PRIVATE | libc::MAP_ANONYMOUS =>
            {
                self.report_memory(task, result, Content::Zeros(pages(0, second).end));
                pages(result, second)
            }
            libc::SYS_mmap => {
                self.report_mapping(task, pages(result, second));
                pages(result, second)
            }
            libc::SYS_munmap => {
                self.report_memory(task, first, Content::Unknown(pages(0, second).end));
                pages(first, second)
            }
            libc::SYS_mremap => {
                let (old, new) = (pages(0, second).end, pages(0, third).end);
                self.report_memory(task, first + new.min(old), Content::Unknown(old.saturating_sub(new)));
                self.report_memory(task, result, Content::Moved { from: first, length: new.min(old) });
                self.report_mapping(task, result + new.min(old)..result + new);
                pages(first, second)
            }
            libc::SYS_mprotect | libc::SYS_pkey_mprotect => pages(first, second),
            _ => {
                self.report_other_change(task, number, arguments, result);
                return Ok(());
            }
        };
        Ok(task.space.borrow_mut().log.iter_mut().try_for_each(|log| log.invalidate(&memory, &remapped))?)
    }

    fn report_other_change(&mut self, task: &Task, number: i64, [first, second, third, ..]: [u64; 6], result: u64) {
        match (number, third as i32) {
            (libc::SYS_brk, _) => {
                let now = heap(&task.memory().areas());
                let before =
                    task.space.borrow_mut().log.as_mut().map(|log| std::mem::replace(&mut log.heap, now.clone()));
                let before = before.unwrap_or_default();
                match if before.is_empty() { now.start } else { before.end } {
                    _ if now.is_empty() => {
                        self.report_memory(task, before.start, Content::Unknown(before.end - before.start))
                    }
                    end if end <= now.end => self.report_memory(task, end, Content::Zeros(now.end - end)),
                    end => self.report_memory(task, now.end, Content::Unknown(end - now.end)),
                }
            }
            // Each thread does this to its stack and guard page as it ends, and the map has areas for all of them.
            (libc::SYS_madvise, libc::MADV_DONTNEED)
                if first + PAGE >= task.bounds.start && task.bounds.contains(&pages(first, second).end) =>
            {
                self.report_memory(task, first, Content::Zeros(pages(0, second).end))
            }
            (libc::SYS_madvise, libc::MADV_DONTNEED | libc::MADV_REMOVE | MADV_GUARD_INSTALL) => {
                self.report_mapping(task, pages(first, second));
            }
            // The kernel may take these pages back at any time.
            (libc::SYS_madvise, libc::MADV_FREE) => {
                self.report_memory(task, first, Content::Unknown(pages(0, second).end))
            }
            // A child gets zeros there.
            (libc::SYS_madvise, libc::MADV_WIPEONFORK) => {
                self.report_memory(task, first, Content::Shared(pages(0, second).end))
            }
            (libc::SYS_shmat, _) => {
                let area = task.memory().areas().into_iter().find(|area| area.range.start == result);
                area.into_iter().for_each(|area| self.report_mapping(task, area.range));
            }
            (libc::SYS_rseq, _) => self.forget_rseq(task),
            _ => {}
        }
    }

    /// `range` has been mapped afresh.
    fn report_mapping(&mut self, task: &Task, range: Range<u64>) {
        let areas = if range.is_empty() { Vec::new() } else { task.memory().areas() };
        for area in areas.iter().filter(|area| area.range.start < range.end && range.start < area.range.end) {
            let (start, end) = (area.range.start.max(range.start), area.range.end.min(range.end));
            if area.shared {
                self.report_memory(task, start, Content::Shared(end - start));
            } else if !area.path.is_absolute() {
                self.report_memory(task, start, Content::Zeros(end - start));
            } else {
                self.report_memory(task, start, Content::Unknown(end - start));
                let most = if area.writable { MAX_WRITABLE_FILE_BYTES } else { MAX_FILE_BYTES };
                if area.readable && !area.executable {
                    self.report_bytes(task, start..end.min(start + most), Content::Loaded);
                }
            }
        }
    }
}

fn heap(areas: &[Area]) -> Range<u64> {
    let parts = areas.iter().filter(|area| area.path.as_os_str() == "[heap]").map(|area| area.range.clone());
    parts.reduce(|first, last| first.start..last.end).unwrap_or_default()
}
