//! A stack as a list of frames, oldest first. It may have millions, so a frame is a few numbers until it is shown.
//!
//! Activations give the frames where there are any. Only untraced code is walked.

use crate::{
    binary::{Function, Image, Modules, RuntimeAddr},
    code::{Code, Footprint},
    run::{Activation, ControlStack, Machine, Origin, Packable, PackedVec, Program, RoutineId},
    unwind::{CfiWalk, Memory, Registers, WalkEnd},
};
use rustc_hash::FxHashMap;
use std::{ops::Range, rc::Rc};

/// One walked frame in so many is kept, to walk on from when another is wanted.
const CHECKPOINT: usize = 256;

/// What a piece of a stack is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameClass {
    /// A function's frame.
    Function,
    /// The frames of library code, or of functions that were left out.
    Untraced,
    /// What the kernel saves to run a signal handler.
    Signal,
    /// Data below rsp.
    RedZone,
}

/// What frames of one kind share.
pub(super) struct Kind {
    pub name: String,
    pub class: FrameClass,
    /// The function, if its file is traced.
    pub code: Option<(Rc<Image>, Rc<Function>)>,
    /// It stands for any number of untraced frames, which could not be walked.
    pub is_run: bool,
}

/// Some activations in a row, of one control stack.
pub(super) struct Activations<'a> {
    pub program: &'a Program,
    pub stack: &'a ControlStack,
    pub range: Range<usize>,
}

#[derive(Clone, Copy)]
/// A frame, or a run of untraced frames.
pub(super) struct Entry {
    /// Its top. It ends where the next begins.
    pub cfa: u64,
    /// An address inside its current instruction, or 0.
    pub pc: RuntimeAddr,
    pub source: Source,
}

#[derive(Clone, Copy)]
/// Where an entry's arguments can be found.
pub(super) enum Source {
    /// This index of the control stack.
    Activation(u32),
    /// So many frames on from a checkpoint.
    Walk(u32, u8),
    None,
}

impl Packable for Entry {
    type Fields = [u64; 5];

    fn to_fields(self) -> [u64; 5] {
        let (source, index, after) = match self.source {
            Source::Activation(index) => (0, index, 0),
            Source::Walk(checkpoint, after) => (1, checkpoint, after),
            Source::None => (2, 0, 0),
        };
        [self.cfa, self.pc.0, source, index.into(), after.into()]
    }

    fn from_fields([cfa, pc, source, index, after]: [u64; 5]) -> Self {
        let source = match source {
            0 => Source::Activation(index as u32),
            1 => Source::Walk(index as u32, after as u8),
            _ => Source::None,
        };
        Self { cfa, pc: RuntimeAddr(pc), source }
    }
}

pub(super) struct Path<'a> {
    pub modules: &'a Modules,
    pub entries: PackedVec<Entry>,
    /// For each entry, its index in `kinds`.
    pub kind_of: Vec<u32>,
    pub kinds: Vec<Kind>,
    /// Where the last entry ends.
    pub bottom: u64,
    /// Why the oldest frames are missing, if they are.
    pub broken: Option<WalkEnd>,
    /// A walk has found the frames below the newest activation.
    pub reaches_bottom: bool,
    /// The stack is one that libc has taken thread-local data from.
    pub has_thread_locals: bool,
    /// The thread's own stack, if the frames may go on to another.
    pub own_stack: Option<Range<u64>>,
    named: FxHashMap<String, u32>,
    by_pc: FxHashMap<RuntimeAddr, u32>,
    pub traced: Option<(&'a Program, &'a ControlStack)>,
    pub machine: Option<&'a Machine>,
    /// A frame's registers, and whether it was interrupted.
    pub checkpoints: Vec<(Registers, bool)>,
}

impl<'a> Path<'a> {
    fn new(modules: &'a Modules, machine: Option<&'a Machine>, bottom: u64) -> Self {
        let (entries, kind_of, kinds, named, by_pc, checkpoints) = Default::default();
        Self {
            modules,
            entries,
            kind_of,
            kinds,
            bottom,
            broken: None,
            reaches_bottom: false,
            has_thread_locals: false,
            own_stack: None,
            named,
            by_pc,
            traced: None,
            machine,
            checkpoints,
        }
    }

    /// The frames that a walk of `machine` finds.
    pub fn walked(machine: &'a Machine) -> Self {
        let mut path = Self::new(&machine.modules, Some(machine), machine.registers.rsp());
        path.walk((machine.registers, true), None);
        path.trim_startup(None);
        path
    }

    /// The frames of some activations, down to `bottom`. With a `machine`, the untraced frames around them are
    /// walked. Else each run of those is one entry, and `frame_bytes` tells where a routine's frame ends.
    pub fn traced(
        Activations { program, stack, range }: Activations<'a>,
        modules: &'a Modules,
        machine: Option<&'a Machine>,
        bottom: u64,
        frame_bytes: impl Fn(RoutineId) -> u64,
    ) -> Self {
        let mut path = Self { traced: Some((program, stack)), ..Self::new(modules, machine, bottom) };
        let frames = stack.frames().slice(range.start..range.end.min(stack.depth()));
        path.kind_of.reserve(frames.len() + CHECKPOINT);
        if let Some(root) = frames.first().filter(|_| range.start == 0) {
            path.walk((root.caller(), false), None);
            path.broken = None;
            path.trim_startup(Some(root.cfa()));
        }
        let mut kinds = vec![None; program.routines().len()];
        for (index, activation) in frames.iter().enumerate() {
            let (routine, cfa) = (&program[activation.routine], activation.cfa());
            let kind = *kinds[activation.routine.0 as usize].get_or_insert_with(|| {
                path.add_kind(Kind {
                    name: routine.name.clone(),
                    class: FrameClass::Function,
                    code: routine.code.clone(),
                    is_run: false,
                })
            });
            let callee = frames.get(index + 1).filter(|callee| callee.origin != Origin::TailCall);
            let call = callee.as_ref().map_or(RuntimeAddr::NULL, Activation::call_site);
            let is_direct = routine.contains(call);
            let source = Source::Activation((range.start + index) as u32);
            path.push(kind, Entry { cfa, pc: if is_direct { call } else { RuntimeAddr::NULL }, source });
            if let Some(callee) = callee.filter(|callee| !is_direct && !path.walk((callee.caller(), false), Some(cfa)))
            {
                let own = if activation.left { 0 } else { frame_bytes(activation.routine) };
                let kind =
                    if callee.origin == Origin::Call { path.run_at(call) } else { path.marker(FrameClass::Signal) };
                path.push(
                    kind,
                    Entry {
                        cfa: cfa.saturating_sub(own).max(callee.cfa()),
                        pc: RuntimeAddr::NULL,
                        source: Source::None,
                    },
                );
            }
        }
        if let Some(machine) = machine {
            path.reaches_bottom = path.walk((machine.registers, true), frames.last().as_ref().map(Activation::cfa));
            if frames.is_empty() {
                path.trim_startup(None);
            }
            if let Some(newest) = frames.last().filter(|newest| !path.reaches_bottom && !newest.left) {
                path.add_unwalked_callee(machine, newest.cfa().saturating_sub(frame_bytes(newest.routine)));
            }
        }
        path
    }

    /// Adds running code that has no unwind tables, as musl's has none, below the last entry. That one's frame ends at
    /// `frame_end`, so the return address of its call lies just below.
    fn add_unwalked_callee(&mut self, machine: &Machine, frame_end: u64) {
        let (pc, caller) = (machine.registers.pc(), self.entries.len() - 1);
        let is_library =
            self.modules.locate(pc).is_some_and(|(image, at)| image.is_code(at)) && !self.is_in(caller, pc);
        if !is_library || machine.registers.rsp() >= frame_end {
            return;
        }
        let call = machine.word(frame_end.wrapping_sub(8)).map(|word| RuntimeAddr(word).call_site());
        if let Some((call, last)) = call.filter(|&call| self.is_in(caller, call)).zip(self.entries.last_mut()) {
            last.pc = call;
        }
        let kind = self.run_at(pc);
        self.push(kind, Entry { cfa: frame_end, pc, source: Source::None });
    }

    /// Adds the frames from `start` up to the last entry, which has the CFA `until`, or else up to the oldest.
    /// Says whether it did: a walk that misses the last entry is left out.
    fn walk(&mut self, start: (Registers, bool), until: Option<u64>) -> bool {
        let Some(machine) = self.machine else { return false };
        let (mut walk, mut met) = (walk_from(machine, start), None);
        let (mut newest_first, mut kinds) = (PackedVec::default(), Vec::new());
        for (index, frame) in walk.by_ref().enumerate() {
            if Some(frame.cfa) == until && !frame.signal {
                met = Some(frame.lookup_address());
                break;
            }
            self.checkpoints.extend(index.is_multiple_of(CHECKPOINT).then_some((frame.registers, frame.interrupted)));
            let source = Source::Walk(self.checkpoints.len() as u32 - 1, (index % CHECKPOINT) as u8);
            let kind =
                if frame.signal { self.marker(FrameClass::Signal) } else { self.kind_at(frame.lookup_address()) };
            newest_first.push(Entry { cfa: frame.cfa, pc: frame.lookup_address(), source });
            kinds.push(kind);
        }
        match (until, met) {
            (None, _) => self.broken = walk.failure(),
            (_, None) => return false,
            (_, Some(pc)) if self.is_in(self.entries.len() - 1, pc) => {
                if let Some(last) = self.entries.last_mut() {
                    last.pc = pc;
                }
            }
            // The activation has jumped to untraced code, which has its frame now.
            (Some(cfa), Some(pc)) => {
                let kind = self.kind_at(pc);
                self.push(kind, Entry { cfa, pc, source: Source::None });
            }
        }
        newest_first.as_slice().iter().rev().for_each(|entry| self.entries.push(entry));
        self.kind_of.extend(kinds.iter().rev());
        true
    }

    /// Drops the entries before the program's own, if they are few and small enough to be only what starts a thread.
    /// `root` is where an activation will follow the last entry, if one will.
    fn trim_startup(&mut self, root: Option<u64>) {
        const MAX_FRAMES: usize = 32;
        const MAX_BYTES: u64 = 4096;
        let is_own = |&index: &usize| self.kind(index).code.as_ref().is_some_and(|(_, function)| function.own);
        let first_own = (0..self.entries.len()).find(is_own).map(|index| (index, self.top(index)));
        let Some((count, end)) = first_own.or(root.map(|cfa| (self.entries.len(), cfa))) else { return };
        if (1..=MAX_FRAMES).contains(&count) && self.top(0).saturating_sub(end) <= MAX_BYTES {
            self.entries = self.entries.as_slice().slice(count..).iter().collect();
            self.kind_of.drain(..count);
        }
    }

    /// Ends the path with something that is no function's frame, from `top` down.
    pub fn end_with(&mut self, class: FrameClass, top: u64) {
        let kind = self.marker(class);
        self.push(kind, Entry { cfa: top, pc: RuntimeAddr::NULL, source: Source::None });
    }

    /// A fault can come while the newest frame is being built. This gives it the size that it was to have,
    /// with its red zone.
    pub fn complete_newest_frame(&mut self) {
        let Some(newest) = self.entries.len().checked_sub(1) else { return };
        if let Some((image, function)) = self.code(newest) {
            let Footprint { frame, red_zone, .. } = Code::of(function, image).footprint();
            self.bottom = self.bottom.min(self.top(newest).saturating_sub(frame.saturating_add(red_zone)));
        }
    }

    pub fn truncate(&mut self, length: usize) {
        self.entries.truncate(length);
        self.kind_of.truncate(length);
    }

    fn is_in(&self, index: usize, pc: RuntimeAddr) -> bool {
        let own = self.kind(index).code.as_ref().map(|(_, function)| function);
        own.zip(self.modules.function_at(pc)).is_some_and(|(own, found)| Rc::ptr_eq(own, found))
    }

    #[inline]
    fn push(&mut self, kind: u32, entry: Entry) {
        self.entries.push(entry);
        self.kind_of.push(kind);
    }

    fn add_kind(&mut self, kind: Kind) -> u32 {
        self.kinds.push(kind);
        self.kinds.len() as u32 - 1
    }

    fn intern(&mut self, key: String, kind: Kind) -> u32 {
        let number = self.named.get(&key).copied().unwrap_or_else(|| self.add_kind(kind));
        *self.named.entry(key).or_insert(number)
    }

    fn marker(&mut self, class: FrameClass) -> u32 {
        let name = match class {
            FrameClass::Signal => "signal frame",
            FrameClass::RedZone => "red zone",
            FrameClass::Function | FrameClass::Untraced => "library code",
        };
        self.intern(
            name.to_owned(),
            Kind { name: name.to_owned(), class, code: None, is_run: class == FrameClass::Untraced },
        )
    }

    /// The kind of a run of untraced frames, the newest of which is at `pc`. A library's goes by the file's name.
    fn run_at(&mut self, pc: RuntimeAddr) -> u32 {
        let own = self.modules.function_at(pc).map(|function| function.name.clone());
        let name = own.or_else(|| Some(self.modules.at(pc)?.name())).unwrap_or_else(|| format!("{pc:#x}"));
        self.intern(name.clone(), Kind { name, class: FrameClass::Untraced, code: None, is_run: true })
    }

    /// The kind of a walked frame.
    fn kind_at(&mut self, pc: RuntimeAddr) -> u32 {
        if let Some(&kind) = self.by_pc.get(&pc) {
            return kind;
        }
        let code = self
            .modules
            .locate_traced(pc)
            .and_then(|(image, at)| Some((image.clone(), image.function_at(at)?.clone())));
        let name = name_at(self.modules, pc).unwrap_or_else(|| format!("{pc:#x}"));
        let key = format!("{name} {:?}", code.as_ref().map(|(_, function)| function.entry));
        let has_probes = self.traced.is_some_and(|(program, _)| !program.routines().is_empty());
        let is_own = !has_probes && code.as_ref().is_some_and(|(_, function)| function.own);
        let kind = self.intern(
            key,
            Kind { name, class: if is_own { FrameClass::Function } else { FrameClass::Untraced }, code, is_run: false },
        );
        *self.by_pc.entry(pc).or_insert(kind)
    }

    pub fn kind(&self, index: usize) -> &Kind {
        &self.kinds[self.kind_of[index] as usize]
    }

    /// The function of an entry. A library's is looked up only now, since that reads its debug info.
    pub fn code(&self, index: usize) -> Option<(&Rc<Image>, &Rc<Function>)> {
        let in_library = || {
            let (image, at) = self.modules.locate(self.entries.at(index).pc)?;
            Some((image, image.function_at(at)?))
        };
        self.kind(index).code.as_ref().map(|(image, function)| (image, function)).or_else(in_library)
    }

    /// What the entries take that stand for frames which could not be walked.
    pub fn bytes_in_runs(&self) -> u64 {
        let runs = (0..self.entries.len()).filter(|&index| self.kind(index).is_run);
        runs.fold(0, |sum, index| sum.saturating_add(self.bytes(index)))
    }

    /// Where an entry begins, or the path ends.
    pub fn top(&self, index: usize) -> u64 {
        self.entries.as_slice().get(index).map_or(self.bottom, |entry| entry.cfa)
    }

    /// Whether a step ends on another stack than it begins on, so that its size is not known.
    pub fn switches_stacks(&self, index: usize) -> bool {
        let [top, bottom] = [index, index + 1].map(|index| self.top(index).wrapping_sub(1));
        self.own_stack.as_ref().is_some_and(|own| own.contains(&top) != own.contains(&bottom))
    }

    pub fn bytes(&self, index: usize) -> u64 {
        self.top(index).saturating_sub(self.top(index + 1))
    }
}

/// The function at `pc`. One without a symbol goes by where it starts, such as `libc+0xe8b20`.
pub(super) fn name_at(modules: &Modules, pc: RuntimeAddr) -> Option<String> {
    modules.name_at(pc).or_else(|| {
        let module = modules.at(pc)?;
        let by_address =
            module.locate(pc).and_then(|(image, at)| Some(image.name_by_address(image.cfi().start_of(at)?)));
        Some(by_address.unwrap_or_else(|| module.name()))
    })
}

pub(super) fn walk_from(machine: &Machine, (registers, interrupted): (Registers, bool)) -> CfiWalk<'_> {
    let mut walk = CfiWalk::new(&machine.modules, machine, registers);
    if !interrupted {
        walk.restart_at(registers);
    }
    walk
}
