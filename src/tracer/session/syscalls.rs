//! System calls. Stopping at them orders output among the events, and shows libraries as they are loaded and
//! the signal state that a trap would otherwise destroy unseen.

use super::{Result, Session, Task};
use crate::{
    binary::{Mapping, Module},
    process::{self, Capture, Injector, RawRegisters, restart},
    run::{Detail, Record, Stream, header},
    tracer::{TraceError, space::Space},
    unwind::Memory,
};
use nix::libc;
use std::time::Instant;

const WRITES: [i64; 8] = [
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_pwrite64,
    libc::SYS_pwritev,
    libc::SYS_pwritev2,
    libc::SYS_sendfile,
    libc::SYS_splice,
    libc::SYS_copy_file_range,
];
/// Stands for any 32-bit call, which may be a write too.
const COMPAT_CALL: i64 = -1;
const STACK_LIMIT: u64 = libc::RLIMIT_STACK as u64;
const SPACE_LIMIT: u64 = libc::RLIMIT_AS as u64;
const ARCH_SET_GS: u64 = 0x1001;
const ARCH_SET_FS: u64 = 0x1002;
const ARCH_SHSTK_ENABLE: u64 = 0x5001;
const UNTRACED: u64 = libc::CLONE_UNTRACED as u64;

impl Session<'_> {
    pub(super) fn syscall(&mut self, task: &mut Task, registers: RawRegisters) -> Result {
        // Entries and exits alternate. Only Linux 5.3 and later can be asked which one a stop is.
        match task.syscall.take() {
            Some((number, arguments)) => {
                if let Some(result) = self.conclude(task, number, registers, false)? {
                    self.syscall_exit(task, number, arguments, result)?;
                    let restarts = restart::is_pending(&registers);
                    task.restarting = (restarts && self.options.detail == Detail::Calls).then_some(registers);
                    task.may_pass_filter = number == libc::SYS_rt_sigreturn || restarts;
                    if !task.may_pass_filter && (self.would_pass(task, number) || number == libc::SYS_munmap) {
                        self.spare_if_due(task)?;
                    }
                }
            }
            None => {
                task.restarting = None;
                let (number, arguments) = task.entered_call(&registers);
                self.note_call(task, (number, arguments), registers.rsp);
                // `mlockall` counts every mapping against a limit of a few megabytes, and would fill ours in.
                let locks = (number == libc::SYS_mlockall).then_some(0);
                let limit = locks.or_else(|| task.retry.is_none().then(|| task.new_limit())?);
                if let Some(kept) = limit.and_then(|limit| self.smaller_pool(task, limit)) {
                    Injector::postpone_call(task.tracee, &mut self.waiter)?;
                    task.may_pass_filter = true;
                    self.shrink_pool(task, kept)?;
                } else if !(task.is_spared() && self.can_miss(task, number)) {
                    task.shorten_retry(registers)?;
                    self.syscall_entry(task, number, arguments)?;
                }
            }
        }
        self.resume_or_pass(task)
    }

    /// What any call that is seen needs, whether it is followed to its exit or not.
    pub(super) fn note_call(&mut self, task: &mut Task, (number, arguments): (i64, [u64; 6]), rsp: u64) {
        self.clear_stack_for_call(task, (number, arguments), rsp);
        self.report_use_elsewhere(task, number, rsp);
        self.weigh_call(task, number, arguments, rsp);
    }

    pub(super) fn syscall_entry(&mut self, task: &mut Task, number: i64, arguments: [u64; 6]) -> Result {
        // Reading hits here would keep the program waiting, and nothing has to come after them yet.
        let is_unrecorded = self.can_miss(task, number) && (number, arguments[0]) != (libc::SYS_read, 0)
            || [libc::SYS_rt_sigaction, libc::SYS_rt_sigprocmask].contains(&number) && !self.options.streaming;
        if !(is_unrecorded && self.tasks.is_empty() && self.options.detail == Detail::Calls) {
            self.drain(task);
        }
        task.registrations.note_call(number, arguments);
        if task.is_logged() {
            self.expect_kernel_writes(task, number, arguments);
        }
        (task.syscall, task.entered_at) = (Some((number, arguments)), Instant::now());
        // An interrupt that came after this stop is still pending, and wakes the call.
        if self.turns.is_overdue(task.tracee) {
            task.process.borrow_mut().disturbed_at = task.entered_at;
        }
        match (number, arguments[0]) {
            (libc::SYS_read | libc::SYS_readv, 0) => self.sink.record(Record::AwaitsInput { thread: task.number }),
            (libc::SYS_execve | libc::SYS_execveat, _) => self.report_written(task),
            // glibc gives back most of a thread's stack just before the thread exits.
            (libc::SYS_madvise, start) if task.bounds.contains(&start.saturating_add(arguments[1]).wrapping_sub(1)) => {
                self.report_written(task)
            }
            (libc::SYS_arch_prctl, ARCH_SET_GS) if task.buffer.is_some() => return Err(TraceError::UsesGs),
            (libc::SYS_arch_prctl, ARCH_SET_FS) => self.report_loaded(task),
            (libc::SYS_ptrace, _) => self.ptrace_entry(task, arguments)?,
            // An untraced child would die at its first trap, and share its parent's buffer.
            (libc::SYS_clone, flags) if flags & UNTRACED != 0 => {
                task.tracee.set_registers(&RawRegisters { rdi: flags & !UNTRACED, ..task.tracee.registers()? })?
            }
            _ => {}
        }
        Ok(())
    }

    fn syscall_exit(&mut self, task: &mut Task, number: i64, arguments: [u64; 6], result: i64) -> Result {
        let [first, second, third, _, fd, _] = arguments;
        // This may correct what the kernel has written, so it comes before that is logged.
        if (number, first as i32, result) == (libc::SYS_rt_sigaction, libc::SIGTRAP, 0) {
            note_trap_action(task, second, third)?;
        }
        if task.is_logged() {
            self.report_kernel_writes(task, number, arguments, result)?;
        }
        if result >= 0 {
            self.report_stack_areas(task, number, arguments, result as u64);
        }
        match number {
            libc::SYS_rt_sigreturn => {
                task.note_mask()?;
                task.handlers = task.handlers.saturating_sub(1);
                self.sink.record(Record::SignalReturn { thread: task.number, rsp: task.leave_handler()? });
            }
            libc::SYS_ptrace => self.ptrace_exit(task, arguments, result),
            libc::SYS_clone => task.restore_clone_flags(Some((number, arguments)))?,
            _ if result < 0 => {}
            libc::SYS_arch_prctl if first == ARCH_SHSTK_ENABLE && task.space.borrow().has_probes() => {
                return Err(TraceError::ShadowStack);
            }
            libc::SYS_setrlimit if first == SPACE_LIMIT => self.follow_space_limit(task)?,
            libc::SYS_prlimit64 if second == SPACE_LIMIT && third != 0 => self.follow_space_limit(task)?,
            _ if number == COMPAT_CALL || WRITES.contains(&number) => self.collect_output(task),
            libc::SYS_setrlimit if first == STACK_LIMIT => self.refresh_limit(task),
            libc::SYS_prlimit64 if second == STACK_LIMIT && third != 0 => self.refresh_limit(task),
            libc::SYS_rt_sigprocmask => task.note_mask()?,
            libc::SYS_mmap if third as i32 & libc::PROT_EXEC != 0 && fd as i32 >= 0 => self.refresh_modules(task)?,
            libc::SYS_munmap if task.space.borrow().overlaps_module(&(first..first.saturating_add(second))) => {
                self.refresh_modules(task)?
            }
            _ => {}
        }
        Ok(())
    }

    /// `prlimit` can name any process. The others make room at their next system call.
    fn follow_space_limit(&mut self, task: &mut Task) -> Result {
        self.tasks.values().for_each(|other| other.space.borrow_mut().limit_changed = true);
        let kept = process::address_space_limit(task.tracee.0).and_then(|limit| self.smaller_pool(task, limit));
        kept.map_or(Ok(()), |kept| self.shrink_pool(task, kept))
    }

    pub(super) fn collect_output(&mut self, task: &mut Task) {
        let written: Vec<_> = self.captures.iter().map(Capture::take).zip([Stream::Stdout, Stream::Stderr]).collect();
        for (bytes, stream) in written.into_iter().filter(|(bytes, _)| !bytes.is_empty()) {
            if let Some(registers) = (task.is_logged() && !task.ended).then(|| task.tracee.registers().ok()).flatten() {
                self.report_snapshot(task, &registers);
            }
            self.sink.record(Record::Output { thread: task.number, stream, bytes });
        }
    }

    /// Reports the loaded files, and puts probes into any new one that is traced.
    pub(super) fn refresh_modules(&mut self, task: &mut Task) -> Result {
        self.weigh_again(task);
        let (shared, process) = (task.space.clone(), task.process.borrow().number);
        let mut space = shared.borrow_mut();
        let files = process::loaded_files(&space.memory.areas());
        let mapping = |(path, range): (std::path::PathBuf, std::ops::Range<u64>)| {
            if path.is_relative() && self.catalog.files.read(&path).is_err() {
                self.catalog
                    .files
                    .insert(path.clone(), space.memory.bytes(range.start, (range.end - range.start) as usize));
            }
            Mapping { traced: path == space.executable || self.options.selection.takes_library(&path), path, range }
        };
        let mappings: Vec<Mapping> = files.into_iter().map(mapping).collect();
        let modules = space.modules.updated(self.catalog, mappings.clone());
        let known: Vec<u64> = space.modules.iter().map(|old| old.mapping.range.start).collect();
        space.set_modules(modules);
        self.sink.record(Record::Modules { process, mappings });
        for module in
            space.traced_modules(self.options).iter().filter(|module| !known.contains(&module.mapping.range.start))
        {
            self.install(task, &mut space, module)?;
        }
        let executable = space.modules.iter().find(|module| module.mapping.path == space.executable).cloned();
        if let Some(module) =
            executable.filter(|module| !self.options.selection.libraries.is_empty() && module.image().is_some())
        {
            let jumps = self.options.jumps();
            let (options, near) = (self.options, &module.mapping.range);
            space.prepare(&mut self.patch_context(task), near, jumps)?;
            space.open_log(&mut self.patch_context(task), near, options, jumps)?;
        }
        drop(space);
        self.ensure_buffer(task)
    }

    pub(super) fn install(&mut self, task: &Task, space: &mut Space, module: &Module) -> Result {
        let options = self.options;
        let probes = space.install(&mut self.patch_context(task), module, options)?;
        if self.next_probe >= header::MAX_PROBES {
            return Err(TraceError::TooManyProbes);
        }
        self.sink.record(Record::Probes { process: task.process.borrow().number, probes });
        Ok(())
    }
}

impl Task {
    /// The number and the arguments of the call that it is entering.
    pub(super) fn entered_call(&self, registers: &RawRegisters) -> (i64, [u64; 6]) {
        const CODE_SEGMENT_64: u64 = 0x33;
        const INT_0X80: [u8; 2] = [0xcd, 0x80];
        let RawRegisters { cs, rip, orig_rax, .. } = *registers;
        if cs != CODE_SEGMENT_64 || self.memory().bytes(rip.wrapping_sub(2), 2) == INT_0X80 {
            return (COMPAT_CALL, [0; 6]);
        }
        (orig_rax as i64, arguments_in(registers))
    }

    /// Undoes the change to a `clone` that asked not to be traced.
    pub(super) fn restore_clone_flags(&self, call: Option<(i64, [u64; 6])>) -> Result {
        if let Some((libc::SYS_clone, [rdi, ..])) = call.filter(|(_, [flags, ..])| flags & UNTRACED != 0) {
            self.tracee.set_registers(&RawRegisters { rdi, ..self.tracee.registers()? })?;
        }
        Ok(())
    }

    /// The limit on its address space, if that may have changed since it was last asked for.
    fn new_limit(&self) -> Option<u64> {
        std::mem::take(&mut self.space.borrow_mut().limit_changed)
            .then(|| process::address_space_limit(self.tracee.0))?
    }
}

pub(super) fn arguments_in(&RawRegisters { rdi, rsi, rdx, r10, r8, r9, .. }: &RawRegisters) -> [u64; 6] {
    [rdi, rsi, rdx, r10, r8, r9]
}

fn note_trap_action(task: &Task, new: u64, old: u64) -> Result {
    let memory = task.memory();
    let words = [0, 8, 16, 24].map(|offset| memory.word(new.wrapping_add(offset)).unwrap_or(0));
    if old != 0 && task.ignores_trap() && memory.is_open() {
        memory.write(old, &(libc::SIG_IGN as u64).to_le_bytes())?;
    }
    if new != 0 {
        task.process.borrow_mut().trap_action = words;
    }
    Ok(())
}
