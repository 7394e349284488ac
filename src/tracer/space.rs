//! One address space: its modules, and the code that has been put into it.

use super::{
    Firing, Options, Summary,
    buffer::{self, Pool},
    call_traps::CallTraps,
    log::{Layout, Log, Numbering, Point, Skip},
    patch::{Assembler, Patch},
    plan::{Plan, RESULT_REGISTERS},
    secrets::Secrets,
    x86::RETURN_TABLE_BYTES,
};
use crate::{
    binary::{Module, Modules, RuntimeAddr},
    code,
    process::{self, Injector, PAGE, ProcessMemory, SYSCALL, SharedMemory, Tracee, Userfault, Waiter},
    run::{Detail, Probe, Role},
    unwind::Memory,
};
use nix::{Result, errno::Errno, libc};
use rustc_hash::FxHashMap;
use std::{fs::File, ops::Range, path::PathBuf, rc::Rc};

/// An area starts with a page for injected calls: a `syscall`, a loop, a name, and room for a structure.
const IDLE_LOOP: u64 = 8;
const NAME: u64 = 16;
const SCRATCH: u64 = 64;
const STUB_AREA_BYTES: u64 = 256 << 10;
/// Room for one moved instruction and a few of ours.
pub(super) const STUB_BYTES: u64 = 64;

/// An address space. A fork copies it, and a vfork or a thread shares it.
#[derive(Clone, Default)]
pub(super) struct Space {
    pub memory: ProcessMemory,
    pub secrets: Rc<Secrets>,
    pub executable: PathBuf,
    /// The name that the kernel gave its first thread.
    pub first_name: Option<String>,
    /// The executable is the one that the user has named, and not one that it starts.
    pub is_subject: bool,
    pub modules: Modules,
    pub userfault: Option<Rc<Userfault>>,
    pub pool: Option<Rc<Pool>>,
    /// The part of the pool that the program has mapped.
    pub mapped: Range<usize>,
    /// Its limit on address space may have been changed by another process.
    pub limit_changed: bool,
    /// The pool could not be mapped.
    traps_only: bool,
    /// The page for injected calls, at the start of the first area that was mapped.
    call_page: Option<u64>,
    /// The patch of each traced module, by where the module starts.
    patches: Vec<(u64, Rc<Patch>)>,
    /// The patches of single return addresses, and the free parts of the areas that hold them.
    returns: FxHashMap<u64, Rc<Patch>>,
    stub_areas: Vec<Range<u64>>,
    /// Above `--detail calls`, this takes the patches' place until it ends.
    pub log: Option<Log>,
    log_has_ended: bool,
    pub call_traps: CallTraps,
}

/// What patching a space needs: a stopped thread to inject system calls into, and the run's counts of probes.
pub(super) struct PatchContext<'a> {
    pub tracee: Tracee,
    pub waiter: &'a mut Waiter,
    pub next_probe: &'a mut u32,
    pub summary: &'a mut Summary,
}

impl Space {
    /// The space of a program that has just been started.
    pub fn new(executable: PathBuf, memory: ProcessMemory, secrets: Secrets) -> Self {
        Self { executable, memory, secrets: secrets.into(), ..Self::default() }
    }

    /// Every patch, with those of return addresses first, since they lie over the others.
    pub fn patches(&self, address: u64) -> impl Iterator<Item = &Rc<Patch>> {
        self.returns
            .get(&address)
            .into_iter()
            .chain(self.patches.iter().map(|(_, patch)| patch))
            .chain(self.returns.values())
    }

    /// Whether the program has unmapped or replaced a loaded file, by changing these addresses.
    pub fn overlaps_module(&self, range: &Range<u64>) -> bool {
        self.modules
            .iter()
            .any(|module| range.start <= module.mapping.range.start && module.mapping.range.start < range.end)
    }

    pub fn set_modules(&mut self, modules: Modules) {
        self.patches.retain(|(start, _)| modules.iter().any(|module| module.mapping.range.start == *start));
        self.returns.retain(|address, _| modules.at(RuntimeAddr(*address)).is_some());
        self.call_traps.retain(|address| modules.at(RuntimeAddr(address)).is_some());
        self.log.iter_mut().for_each(|log| log.set_modules(&modules));
        self.modules = modules;
    }

    /// Makes system calls in a stopped thread. They run on our own page if there is one, since the program's may be trapped.
    pub fn inject<T>(
        &self,
        context: &mut PatchContext<'_>,
        work: impl FnOnce(&mut Injector<'_>) -> Result<T>,
    ) -> Result<T> {
        if let Some(call_page) = self.call_page {
            return Injector::with(context.tracee, context.waiter, call_page, work);
        }
        let (memory, pc) = (self.memory.clone(), context.tracee.registers()?.rip);
        let last_call = pc - SYSCALL.len() as u64;
        if memory.bytes(last_call, SYSCALL.len()) == SYSCALL {
            return Injector::with(context.tracee, context.waiter, last_call, work);
        }
        // The program is at its start and has one thread, so its next instruction can be borrowed.
        let displaced = memory.bytes(pc, SYSCALL.len());
        memory.write(pc, &SYSCALL)?;
        let result = Injector::with(context.tracee, context.waiter, pc, work);
        memory.write(pc, &displaced).and(result)
    }

    /// Maps `bytes` of code within reach of `near`, but far from where the kernel and `brk` will put things.
    fn map_area(&mut self, context: &mut PatchContext<'_>, near: &Range<u64>, bytes: u64) -> Result<u64> {
        const GIB: u64 = 1 << 30;
        let step = bytes.next_multiple_of(1 << 20);
        let highest =
            near.start.checked_sub(GIB).filter(|&below| below > GIB).unwrap_or(near.start + GIB + GIB / 2 + GIB / 4)
                & !0xfffff;
        let (protection, flags) =
            (libc::PROT_READ | libc::PROT_EXEC, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE);
        let area = self.inject(context, |injector| {
            let places = (1..).map(|i| highest - i * step).take_while(|place| highest - place < GIB / 2 + GIB / 4);
            let mut tries = places.map(|place| {
                injector.syscall(libc::SYS_mmap, &[place, bytes, protection as u64, flags as u64, u64::MAX])
            });
            tries.find(|result| *result != Err(Errno::EEXIST)).unwrap_or(Err(Errno::ENOMEM))
        })?;
        if self.call_page.is_none() {
            let mut page = [0; SCRATCH as usize];
            page[..2].copy_from_slice(&SYSCALL);
            page[IDLE_LOOP as usize..][..2].copy_from_slice(&[0xeb, 0xfe]);
            page[NAME as usize..][..9].copy_from_slice(b"stacklens");
            self.memory.write(area, &page)?;
            self.call_page = Some(area);
        }
        Ok(area)
    }

    fn map_pool(&mut self, context: &mut PatchContext<'_>, call_page: u64) -> Result<()> {
        /// Far below the libraries, and inside what the sanitizers leave to the program.
        const PLACE: u64 = 0x7f00_0000_0000;
        let (pid, bytes) = (context.tracee.0, buffer::pool_bytes().ok_or(Errno::ENOMEM)?);
        let mapped = buffer::affordable(process::address_space_limit(pid));
        let (offset, length) = (mapped.start as u64, mapped.len() as u64);
        let pool = self.inject(context, |injector| {
            let fd = injector.syscall(libc::SYS_memfd_create, &[call_page + NAME, libc::MFD_CLOEXEC.into()])?;
            let file = File::options().read(true).write(true).open(format!("/proc/{pid}/fd/{fd}"));
            let ours = file.and_then(|file| SharedMemory::map(&file, bytes));
            let ours = ours.map_err(|error| Errno::from_raw(error.raw_os_error().unwrap_or(libc::EIO)));
            let (protection, flags) = ((libc::PROT_READ | libc::PROT_WRITE) as u64, libc::MAP_SHARED as u64);
            let both = ours.and_then(|ours| {
                Ok((ours, injector.syscall(libc::SYS_mmap, &[PLACE + offset, length, protection, flags, fd, offset])?))
            });
            injector.syscall(libc::SYS_close, &[fd])?;
            let (ours, address) = both?;
            injector.syscall(libc::SYS_madvise, &[address, length, libc::MADV_DONTDUMP as u64])?;
            Ok(Pool::new(ours, address - offset))
        })?;
        (self.pool, self.mapped) = (Some(pool), mapped);
        Ok(())
    }

    /// None where the kernel is older than 5.11, or a container forbids the call.
    pub fn open_userfault(&self, context: &mut PatchContext<'_>) -> Option<Rc<Userfault>> {
        let pid = context.tracee.0;
        let opened = self.inject(context, |injector| {
            let fd = injector.syscall(libc::SYS_userfaultfd, &[Userfault::FLAGS])?;
            let ours = Userfault::adopt(pid, fd as i32);
            injector.syscall(libc::SYS_close, &[fd]).map(|_| ours)
        });
        opened.ok()?.ok().map(Rc::new)
    }

    /// Maps the pool up to `end`, if it has been cut short.
    pub fn grow_pool(&mut self, context: &mut PatchContext<'_>, end: usize) -> Result<()> {
        let Some(pool) = self.pool.as_ref().filter(|_| end > self.mapped.end) else { return Ok(()) };
        let (last_page, more) = (pool.address + self.mapped.end as u64 - PAGE, (end - self.mapped.end) as u64);
        self.inject(context, |injector| injector.syscall(libc::SYS_mremap, &[last_page, PAGE, PAGE + more]))?;
        self.mapped.end = end;
        Ok(())
    }

    /// Unmaps all of the pool but `kept`.
    pub fn shrink_pool(&mut self, context: &mut PatchContext<'_>, kept: Range<usize>) -> Result<()> {
        let Some(pool) = &self.pool else { return Ok(()) };
        for part in [self.mapped.start..kept.start, kept.end..self.mapped.end].iter().filter(|part| !part.is_empty()) {
            let arguments = [pool.address + part.start as u64, part.len() as u64];
            self.inject(context, |injector| injector.syscall(libc::SYS_munmap, &arguments))?;
        }
        self.mapped = kept;
        Ok(())
    }

    /// Maps what every thread must have before the second one starts, in case a library needs it later.
    pub fn prepare(&mut self, context: &mut PatchContext<'_>, near: &Range<u64>, jumps: bool) -> Result<()> {
        let call_page = self.call_page.map_or_else(|| self.map_area(context, near, PAGE), Ok)?;
        if jumps && self.pool.is_none() && !self.traps_only {
            // The program may have no file descriptor to spare, or a seccomp filter.
            self.traps_only = self.map_pool(context, call_page).is_err();
        }
        Ok(())
    }

    /// Whether the file that holds `address` has been patched.
    pub fn is_patched(&self, address: RuntimeAddr) -> bool {
        let module = self.modules.at(address);
        module.is_some_and(|module| self.patches.iter().any(|(start, _)| *start == module.mapping.range.start))
    }

    pub fn has_probes(&self) -> bool {
        !self.patches.is_empty() || self.log.is_some()
    }

    /// The address of a `syscall` instruction, once there is any code of ours.
    pub fn system_call_address(&self) -> Option<u64> {
        self.call_page
    }

    /// The address of an instruction that jumps to itself, once there is any code of ours.
    pub fn idle_loop(&self) -> Option<u64> {
        self.call_page.map(|call_page| call_page + IDLE_LOOP)
    }

    /// The loaded files that are to have probes.
    pub fn traced_modules(&self, options: &Options) -> Vec<Rc<Module>> {
        let is_taken = |module: &&Rc<Module>| {
            let is_library = module.mapping.path != self.executable;
            module.image().is_some_and(|image| is_library || options.takes_executable(image, self.is_subject))
        };
        self.modules.iter().filter(|module| module.mapping.traced).filter(is_taken).cloned().collect()
    }

    /// Whether threads have run in the cache, and so may be anywhere in the program's code when they stop.
    pub fn has_been_logged(&self) -> bool {
        self.log_has_ended || self.log.as_ref().is_some_and(Log::has_begun)
    }

    /// Maps the code cache, if a log is wanted and there is none yet. It is sized for the file that lies `near`.
    pub fn open_log(
        &mut self,
        context: &mut PatchContext<'_>,
        near: &Range<u64>,
        options: &Options,
        jumps: bool,
    ) -> Result<()> {
        const MIN_CODE_BYTES: u64 = 4 << 20;
        const MAX_CODE_BYTES: u64 = 256 << 20;
        /// The translation of traced code is about so many times as long.
        const EXPANSION: u64 = 12;
        if options.detail == Detail::Calls || self.log.is_some() || self.log_has_ended {
            return Ok(());
        }
        self.prepare(context, near, jumps)?;
        let bytes = Layout::FIXED_BYTES + MAX_CODE_BYTES.min(MIN_CODE_BYTES + EXPANSION * (near.end - near.start));
        let start = self.map_area(context, near, bytes)?;
        let (layout, writable) = (Layout(start..start + bytes), (libc::PROT_READ | libc::PROT_WRITE) as u64);
        self.inject(context, |injector| {
            injector.syscall(libc::SYS_mprotect, &[layout.writable().start, PAGE, writable])
        })?;
        self.log.insert(Log::new(layout, options.detail, self.pool.is_some())).set_modules(&self.modules);
        Ok(())
    }

    /// Drops the log, and gives the return addresses that it has been watching.
    pub fn end_log(&mut self) -> Vec<u64> {
        self.log_has_ended = true;
        self.log.take().map(|log| log.watched_returns()).unwrap_or_default()
    }

    /// Where a thread goes on at `point`, outside the cache.
    pub fn resume_address(&self, Point { address, skip, .. }: Point) -> u64 {
        let moved = |patch: &Rc<Patch>| match skip {
            Skip::Nothing => patch.moved_to(address).filter(|_| patch.is_overwritten(address)),
            _ => patch.past_entry(address).or_else(|| patch.moved_to(address)),
        };
        self.patches.iter().find_map(|(_, patch)| moved(patch)).unwrap_or(address)
    }

    /// Plans and installs a module's probes, and gives them. No thread may be running the module's code yet.
    pub fn install(
        &mut self,
        context: &mut PatchContext<'_>,
        module: &Module,
        options: &Options,
    ) -> Result<Vec<Probe>> {
        let Some(image) = module.image() else { return Ok(Vec::new()) };
        let plan = Plan::new(image, options);
        if plan.regions.is_empty() {
            return Ok(Vec::new());
        }
        self.prepare(context, &module.mapping.range, plan.jumps)?;
        if plan.jumps && self.traps_only {
            return self.install(context, module, &Options { firing: Firing::Trap, ..options.clone() });
        }
        context.summary.functions += plan.functions.iter().filter(|planned| planned.traced).count() as u64;
        self.open_log(context, &module.mapping.range, options, plan.jumps)?;
        if let Some(log) = &mut self.log {
            let mut numbering = Numbering { next: context.next_probe, new: Vec::new() };
            log.add(&self.memory, module, plan, &mut numbering)?;
            let sites = numbering.new.chunk_by(|a, b| a.address == b.address).count() as u64;
            context.summary.sites += sites;
            context.summary.trap_sites += if log.jumps { 0 } else { sites };
            return Ok(numbering.new);
        }
        let area =
            self.map_area(context, &module.mapping.range, PAGE + RETURN_TABLE_BYTES + Assembler::max_bytes(&plan))?;
        let assembler = Assembler::new(area + PAGE + RETURN_TABLE_BYTES, area + PAGE, *context.next_probe);
        let built = assembler.plan(module, image, &plan);
        built.write(&self.memory)?;

        context.summary.sites += built.sites;
        context.summary.trap_sites += built.trap_sites;
        *context.next_probe += built.patch.probes.len() as u32;
        let probes = built.patch.probes.clone();
        self.patches.push((module.mapping.range.start, Rc::new(built.patch)));
        Ok(probes)
    }

    /// Sets `bytes` of code aside within a jump's reach of `address`, and gives where.
    pub fn reserve_stub(&mut self, context: &mut PatchContext<'_>, address: u64, bytes: u64) -> Result<u64> {
        let serves = |free: &Range<u64>| free.end - free.start >= bytes && free.start.abs_diff(address) < 0x7800_0000;
        if !self.stub_areas.iter().any(serves) {
            let area = self.map_area(context, &(address..address), STUB_AREA_BYTES)?;
            self.stub_areas.push(area + PAGE..area + STUB_AREA_BYTES);
        }
        let free = self.stub_areas.iter_mut().find(|free| serves(free)).ok_or(Errno::ENOMEM)?;
        free.start += bytes;
        Ok(free.start - bytes)
    }

    /// Makes sure that a return to `address` is seen, and gives the probe if that takes a new one. Only one byte
    /// of the program changes, so other threads may be running.
    pub fn probe_return(&mut self, context: &mut PatchContext<'_>, address: u64) -> Result<Option<Probe>> {
        let is_return_address =
            || self.modules.locate(RuntimeAddr(address)).is_some_and(|(image, address)| image.follows_call(address));
        if self.returns.contains_key(&address)
            || self.patches.iter().any(|(_, patch)| patch.has_resume_probe(address))
            || !is_return_address()
        {
            return Ok(None);
        }
        let memory = self.memory.clone();
        let bytes = memory.bytes(address, code::MAX_INSTRUCTION_BYTES);
        let Some(instruction) = code::decode(&bytes, address).next().filter(|i| !i.is_invalid()) else {
            return Ok(None);
        };

        let stub = self.reserve_stub(context, address, STUB_BYTES)?;
        let probe = Probe { address: RuntimeAddr(address), role: Role::Resume, sources: RESULT_REGISTERS.into() };
        let moved = self.patches.iter().find_map(|(_, patch)| patch.moved_to(address));
        let built = Assembler::new(stub, 0, *context.next_probe).single(
            probe.clone(),
            &instruction,
            &bytes[..instruction.len()],
            moved,
        );
        built.write(&memory)?;
        self.returns.insert(address, Rc::new(built.patch));
        *context.next_probe += 1;
        context.summary.sites += 1;
        context.summary.trap_sites += 1;
        Ok(Some(probe))
    }

    /// Sets SIGTRAP's action, given as the kernel's `struct sigaction`.
    pub fn set_trap_action(&self, context: &mut PatchContext<'_>, action: &[u64; 4]) -> Result<()> {
        let Some(call_page) = self.call_page.filter(|_| self.memory.is_open()) else { return Ok(()) };
        self.memory.write(call_page + SCRATCH, action.map(u64::to_le_bytes).as_flattened())?;
        self.inject(context, |injector| {
            injector.syscall(libc::SYS_rt_sigaction, &[libc::SIGTRAP as u64, call_page + SCRATCH, 0, 8]).map(drop)
        })
    }
}
