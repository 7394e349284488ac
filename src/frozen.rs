//! A process at one moment, from a core file or a short stop. Whatever comes after cannot tell which.

use crate::{
    binary::{Catalog, Files, ImageError, Mapping, Modules},
    process::{
        self, AttachError, Attached, CoreError, Halted, HaltedThread, InitialStack, ProcessMemory, SavedMemory,
        SignalInfo,
    },
    run::{About, Detail, Machine, OffStack, Region, Signal, Snapshot},
    unwind::Memory,
};
use nix::unistd::Pid;
use std::{
    cell::Cell,
    collections::BTreeMap,
    ops::Range,
    path::{Path, PathBuf},
    rc::Rc,
};

/// How much is read of a stack that is not the thread's own.
const FOREIGN_STACK: u64 = 4 << 20;

/// How much is copied of a running process's other memory. It waits meanwhile.
const MAX_COPIED_BYTES: u64 = 64 << 20;

/// The threads of a process, with their stacks.
pub struct Frozen {
    /// What the program is.
    pub about: About,
    /// The main thread, then the others in the order of their ids.
    pub threads: Vec<Thread>,
    /// Libraries that are missing or are not the ones that were loaded. No walk gets past their frames.
    pub changed: Vec<PathBuf>,
}

/// A thread that is not running.
pub struct Thread {
    /// Counted from 1.
    pub number: u32,
    /// What it has been named, if that is known.
    pub name: Option<String>,
    /// The addresses that its own stack may use, or else those that it has grown to.
    pub bounds: Range<u64>,
    /// It is the process's first.
    pub is_main: bool,
    /// The lowest byte of its stack that has ever been written, if that can be told.
    pub lowest_written: Option<u64>,
    /// A core file does not record how far the main thread's stack may grow.
    pub limit_is_known: bool,
    /// Its registers and stack.
    pub machine: Machine,
    /// The signal that stopped it.
    pub signal: Option<Signal>,
}

/// Why there is nothing to read. Each message follows the core's name or the process's id, and ends with the remedy.
#[derive(Debug, thiserror::Error)]
pub enum FrozenError {
    #[error("cannot be read: {0}; check the path and its permissions")]
    Unreadable(#[from] std::io::Error),
    #[error(transparent)]
    Core(#[from] CoreError),
    #[error(transparent)]
    Attach(#[from] AttachError),
    #[error("needs its executable, and {path} {1}", path = .0.display())]
    Executable(PathBuf, ImageError),
    #[error("is not of {}, or that has been rebuilt since; give the executable that was running as TARGET", .0.display())]
    OtherExecutable(PathBuf),
}

/// Which libraries count as the program's own.
pub type Traced<'a> = &'a dyn Fn(&Path) -> bool;

impl Frozen {
    /// Reads a core file. Without an `executable`, the one that it names is used.
    pub fn from_core(core: &Path, executable: Option<&Path>, traced: Traced<'_>) -> Result<Self, FrozenError> {
        let data = Files::on_disk().read(core)?;
        let (halted, memory) = process::read_core(&data)?;
        // Each stack is read twice, and each thread may be on a second one. A file that asks for more is forged.
        let copy = Copy::take(halted, &memory, None, data.len() as u64 * 3).ok_or(CoreError::Damaged)?;
        copy.thaw(memory, executable, traced, None)
    }

    /// Stops a process for as long as it takes to copy its stacks, and its statics and heap if it is `with_data`.
    pub fn from_process(
        pid: Pid,
        executable: Option<&Path>,
        traced: Traced<'_>,
        with_data: bool,
    ) -> Result<Self, FrozenError> {
        let attached = Attached::to(pid)?;
        let (live, memory) = (attached.live(), attached.memory()?);
        let copy = Copy::take(attached.halted(&memory), &memory, Some((live, &memory)), u64::MAX)
            .filter(|copy| !copy.halted.threads.is_empty())
            .ok_or(AttachError::Gone)?;
        let data = SavedMemory::copy(&memory, copy.data_areas(), if with_data { MAX_COPIED_BYTES } else { 0 });
        drop(attached);
        // This link holds even if the file has been replaced or deleted.
        let running = PathBuf::from(format!("/proc/{live}/exe"));
        copy.thaw(data, executable.or(Some(&running)), traced, Some(live))
    }
}

/// What is needed of the process's memory.
struct Copy {
    halted: Halted,
    /// One for each thread.
    stacks: Vec<Stack>,
    /// Each loaded file, its addresses and its first bytes.
    files: Vec<(PathBuf, Range<u64>, Vec<u8>)>,
}

struct Stack {
    mapped: Range<u64>,
    /// The parts in use, unless a core file lacks them.
    regions: Vec<Region>,
    lowest_written: Option<u64>,
}

/// The lowest byte of `stack` that is not zero.
fn lowest_nonzero(memory: &dyn Memory, stack: &Range<u64>) -> Option<u64> {
    const ZEROS: [u8; process::PAGE as usize] = [0; _];
    stack.clone().step_by(ZEROS.len()).find_map(|page| {
        let bytes = Some(memory.bytes(page, ZEROS.len())).filter(|bytes| *bytes != ZEROS)?;
        Some(page + bytes.iter().position(|&byte| byte != 0)? as u64)
    })
}

impl Copy {
    /// None if that would read more than `room` bytes. A `live` process also tells which of its pages are present.
    fn take(mut halted: Halted, memory: &dyn Memory, live: Option<(Pid, &ProcessMemory)>, room: u64) -> Option<Self> {
        let room = Cell::new(room);
        let spend = |range: &Range<u64>| {
            let length = range.end.saturating_sub(range.start);
            room.get().checked_sub(length).map(|left| room.set(left)).and(Some(length as usize))
        };
        let read = |range: Range<u64>| spend(&range).map(|length| memory.bytes(range.start, length));
        let above_guard = |stack: Range<u64>| live.map_or(stack.clone(), |(_, live)| process::above_guard(live, stack));
        let pid = halted.pid;
        halted.threads.sort_by_key(|thread| (thread.id != pid, thread.id));
        let mut stacks = Vec::new();
        for thread in &halted.threads {
            let (own, rsp) =
                (halted.stack_of(thread, memory).map(above_guard).unwrap_or_default(), thread.registers.rsp());
            let from_rsp = |area: &Range<u64>| rsp.saturating_sub(Snapshot::BELOW_RSP).max(area.start)..area.end;
            let mut wanted = vec![if own.contains(&rsp) { from_rsp(&own) } else { own.clone() }];
            // After an overflow, rsp lies below the stack that it was on.
            let is_other = |area: &Range<u64>| area.contains(&rsp) || !area.contains(&own.start);
            if let Some(other) = halted.area_from(rsp).filter(is_other).filter(|_| !own.contains(&rsp)) {
                wanted.push(from_rsp(&(other.start..other.end.min(rsp.saturating_add(FOREIGN_STACK)))));
            }
            // The top of a stack is never all zeros, but `gcore` writes those for an area that has a guard page inside.
            let top = memory.bytes(own.end.saturating_sub(process::PAGE), process::PAGE as usize);
            if !top.is_empty() && top.iter().all(|&byte| byte == 0) && own.contains(&thread.thread_pointer) {
                wanted.clear();
            }
            let regions = wanted.into_iter().map(|range| {
                let start = range.start / Snapshot::ALIGNMENT * Snapshot::ALIGNMENT;
                Some(Region { start, bytes: read(start..range.end.checked_next_multiple_of(Snapshot::ALIGNMENT)?)? })
            });
            let regions: Vec<_> = regions.collect::<Option<_>>()?;
            spend(&own)?;
            let lowest_written = match live {
                Some((pid, live)) => {
                    InitialStack::default().written_since(pid, live, &own, own.start).map(|it| it.lowest)
                }
                None => lowest_nonzero(memory, &own),
            };
            stacks.push(Stack { mapped: own, regions, lowest_written });
        }
        let files = process::loaded_files(&halted.files).into_iter().map(|(path, range)| {
            // The vDSO is no file, so all of it is kept.
            let start = match path.is_relative() {
                true => read(range.clone())?,
                false => memory.bytes(range.start, Snapshot::ALIGNMENT as usize),
            };
            Some((path, range, start))
        });
        Some(Self { stacks, files: files.collect::<Option<_>>()?, halted })
    }

    /// What a running process has written its variables to, but for the unused parts of its stacks.
    fn data_areas(&self) -> Vec<Range<u64>> {
        let in_use = self.stacks.iter().filter_map(|stack| Some((stack.mapped.start, stack.regions.first()?.start)));
        let in_use: BTreeMap<_, _> = in_use.collect();
        // A read of shared memory may be one of a device's registers.
        let private = self.halted.files.iter().filter(|area| area.readable && area.writable && !area.shared);
        let used_part = |area: &Range<u64>| {
            let start = in_use.range(area.clone()).next_back().map_or(area.start, |(_, &start)| start);
            start.clamp(area.start, area.end)..area.end
        };
        private.map(|area| used_part(&area.range)).collect()
    }

    /// `data` is what there is of the process's memory as a whole.
    fn thaw(
        self,
        mut data: SavedMemory,
        executable: Option<&Path>,
        traced: Traced<'_>,
        live: Option<Pid>,
    ) -> Result<Frozen, FrozenError> {
        // The environment lies above this. Only the main thread's own copy has it, where its values are withheld.
        data.end_at(self.halted.in_main_stack);
        let stacks = self.stacks.iter().map(|stack| stack.mapped.clone()).collect();
        let off_stack = Rc::new(OffStack { memory: Box::new(data), stacks });
        let catalog = Catalog::new(Files::on_disk());
        let (mut about, mut mappings, mut changed) = (None, Vec::new(), Vec::new());
        for (path, range, start) in self.files {
            if range.contains(&self.halted.entry) {
                let name = executable.filter(|_| live.is_none()).unwrap_or(&path).file_name().unwrap_or_default();
                let name = name.to_string_lossy().into_owned();
                let path = executable.map_or(path, |given| given.canonicalize().unwrap_or_else(|_| given.to_owned()));
                if !is_same(&catalog, &path, &start).map_err(|error| FrozenError::Executable(path.clone(), error))? {
                    return Err(FrozenError::OtherExecutable(path));
                }
                let build = catalog.image(&path).ok().and_then(|image| image.build());
                about = Some(About { name, build, detail: Detail::Frames, ..About::default() });
                mappings.push(Mapping { path, range, traced: true });
            } else if path.is_relative() {
                catalog.files.insert(path.clone(), start);
                mappings.push(Mapping { path, range, traced: false });
            } else if is_same(&catalog, &path, &start).unwrap_or(false) {
                mappings.push(Mapping { traced: traced(&path), path, range });
            } else if start.starts_with(b"\x7fELF") {
                changed.push(path);
            }
        }
        let modules = Modules::default().updated(&catalog, mappings);
        let about = about.ok_or(CoreError::Damaged)?;
        let threads = (1..).zip(self.halted.threads).zip(self.stacks).map(|((number, halted), stack)| {
            let HaltedThread { id, name, registers, flags, xmm, signal, thread_pointer } = halted;
            let Stack { mapped, regions, lowest_written } = stack;
            let is_main = id == self.halted.pid;
            let bounds = live.filter(|_| is_main).map_or(mapped.clone(), |pid| process::main_stack(pid, mapped.end));
            let limit_is_known = (live.is_some() || !is_main) && !regions.is_empty();
            let signal = signal.map(|(number, SignalInfo { code, address, .. })| Signal {
                number,
                code,
                address,
                pc: registers.pc(),
                rsp: registers.rsp(),
                handler: None,
            });
            let mut machine = Machine::default();
            machine.advance(Snapshot { registers, flags, xmm, stack: regions, texts: Vec::new() }, &modules);
            (machine.off_stack, machine.segment_bases[0]) = (Some(off_stack.clone()), thread_pointer);
            let (name, signal) =
                (name.filter(|name| !is_default_name(name, &about.name)), signal.filter(Signal::is_crash));
            Thread { number, name, bounds, is_main, lowest_written, limit_is_known, machine, signal }
        });
        Ok(Frozen { threads: threads.collect(), about, changed })
    }
}

/// The kernel names each thread after its `program`.
fn is_default_name(name: &str, program: &str) -> bool {
    const MAX_BYTES: usize = 15;
    name.bytes().eq(program.bytes().take(MAX_BYTES))
}

/// Whether the file at `path` is the one whose first bytes were `start`. They hold its segments' sizes and its
/// build id. Its ELF header is left out, which stripping changes.
fn is_same(catalog: &Rc<Catalog>, path: &Path, start: &[u8]) -> Result<bool, ImageError> {
    const ELF_HEADER: usize = 64;
    let image = catalog.image(path)?;
    Ok(image.bytes_at(image.extent().start).iter().zip(start).skip(ELF_HEADER).all(|(file, loaded)| file == loaded))
}
