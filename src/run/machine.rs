//! A thread's registers and memory at one step.

use super::{
    Derivation, Flags, Heap, Provenance, Region, Segment, Snapshot, Stamp, Writer,
    provenance::may_be_address,
    shadow::{ShadowMemory, span},
};
use crate::{
    binary::{Modules, register::Register},
    unwind::{CfiWalk, Environment, Memory, Registers},
    value::{AddressSpace, MAX_TEXT, fill_from},
};
use std::{ops::Range, rc::Rc};

/// What is known of a thread. As [`Memory`] it gives the bytes that are known, and no others. Cloning it is cheap.
#[derive(Clone, Default)]
pub struct Machine {
    /// The registers now.
    pub registers: Registers,
    /// At a `ret`, the registers just before the epilogue took the frame down.
    pub standing: Option<Registers>,
    /// CF, ZF, SF and OF.
    pub flags: Flags,
    /// xmm0 to xmm15. Those that a library has had are not known until they are set again.
    pub xmm: [Option<u128>; 16],
    /// The bases of fs and gs. The first is the thread pointer.
    pub segment_bases: [u64; 2],
    /// The loaded files.
    pub modules: Modules,
    /// Counts the steps of all threads, and so orders their writes.
    pub step: u32,
    /// Every write has been seen. Else the memory is a snapshot's, and tells only what differs from the one before.
    pub is_logged: bool,
    /// What is withheld.
    pub environment: Rc<Environment>,
    /// The rest of a stopped process's memory. Values are read from it, but no walk is.
    pub off_stack: Option<Rc<OffStack>>,
    memory: Option<Rc<ShadowMemory>>,
    /// Of each general register. It means something only if it explains the register's value.
    provenance: [Provenance; 16],
}

/// What a core file or a stopped process has beyond one thread's stack. Nothing tells where its heap blocks are.
pub struct OffStack {
    /// The statics, the heap and the other threads' stacks, as far as they were saved.
    pub memory: Box<dyn Memory>,
    /// Where the stacks of all threads are.
    pub stacks: Vec<Range<u64>>,
}

/// Masks the environment's values in `region` if it has them, and gives their places.
pub(super) fn find_environment(region: &mut Region) -> Option<Environment> {
    Environment::in_stack(region.start, &region.bytes).inspect(|found| found.mask(region.start, &mut region.bytes))
}

impl Machine {
    /// Takes the memory of a logged process.
    pub(super) fn attach(&mut self, memory: Rc<ShadowMemory>, modules: &Modules, environment: &Rc<Environment>) {
        (self.memory, self.is_logged) = (Some(memory), true);
        (self.modules, self.environment) = (modules.clone(), environment.clone());
    }

    /// Gives that back.
    pub(super) fn detach(&mut self) -> Option<Rc<ShadowMemory>> {
        std::mem::take(&mut self.is_logged).then(|| self.memory.take())?
    }

    #[inline(always)]
    pub(super) fn memory_mut(&mut self) -> &mut ShadowMemory {
        Rc::make_mut(self.memory.get_or_insert_default())
    }

    /// So many bytes at `address`, with anything above them; the step at which the first was written; their provenance.
    #[inline(always)]
    pub(super) fn load(&self, address: u64, bytes: u8) -> (Option<u64>, u32, Provenance) {
        let Some(memory) = &self.memory else { return Default::default() };
        let (value, step, provenance) = memory.load_traced(address, bytes);
        (value, step, provenance.unwrap_or_default())
    }

    /// The address at `offset` in a segment.
    #[inline(always)]
    pub(super) fn in_segment(&self, segment: Option<Segment>, offset: u64) -> u64 {
        let Some(segment) = segment else { return offset };
        offset.wrapping_add(self.segment_bases[segment as usize])
    }

    #[inline(always)]
    pub(super) fn set_register(&mut self, register: Register, value: Option<u64>, provenance: Provenance) {
        self.registers.set(register, value);
        self.provenance[register.index() % 16] = provenance;
    }

    #[inline(always)]
    pub(super) fn carried_by(&self, register: Register) -> Provenance {
        self.provenance[register.index() % 16]
    }

    /// The provenance of `value`, which has been read at `address`.
    #[inline(always)]
    pub(super) fn stored_provenance(&self, address: u64, value: u64) -> Provenance {
        let seen = Provenance::seen(value, self.step);
        let (Some(memory), true) = (&self.memory, may_be_address(value)) else { return seen };
        memory.provenance(address, value).unwrap_or(seen)
    }

    /// Where the pointer in a general register comes from, if the log tells.
    pub fn provenance_in(&self, register: Register) -> Option<Provenance> {
        let value = self.registers.get(register).filter(|_| self.is_logged)?;
        Some(self.checked(self.carried_by(register), value))
    }

    /// Where the pointer that is stored at `address` comes from, if the log tells.
    pub fn provenance_at(&self, address: u64) -> Option<Provenance> {
        let value = self.word(address).filter(|_| self.is_logged)?;
        Some(self.checked(self.stored_provenance(address, value), value))
    }

    fn checked(&self, provenance: Provenance, value: u64) -> Provenance {
        if provenance.explains(value) { provenance } else { Provenance::seen(value, self.step) }
    }

    /// The heap's blocks, as far as the log has seen them allocated.
    pub fn heap(&self) -> Option<&Heap> {
        self.memory.as_ref().filter(|_| self.is_logged).map(|memory| &*memory.heap)
    }

    pub(super) fn set_registers(&mut self, snapshot: &Snapshot) {
        for (number, provenance) in (0..).zip(&mut self.provenance) {
            let (old, new) = (self.registers.get(Register(number)), snapshot.registers.get(Register(number)));
            if old != new {
                *provenance = Provenance::seen(new.unwrap_or(0), self.step);
            }
        }
        (self.registers, self.flags) = (snapshot.registers, Flags::Known(snapshot.flags));
        self.xmm = std::array::from_fn(|number| snapshot.xmm.get(number).copied());
    }

    /// Becomes what `snapshot` shows. What differs from the last one has been written in this step.
    pub fn advance(&mut self, mut snapshot: Snapshot, modules: &Modules) {
        let is_first = self.memory.is_none();
        (self.step, self.modules) = (self.step.wrapping_add(1), modules.clone());
        self.set_registers(&snapshot);
        for region in &mut snapshot.stack {
            // The tracer has masked its snapshots already. Those of a core file or an older recording come as they were.
            let found = find_environment(region);
            let guess = || is_first.then(|| Environment::above_stack(region.start, &region.bytes))?;
            found.or_else(guess).into_iter().for_each(|environment| self.environment = environment.into());
        }
        let stamp = Stamp::new(self.step, Writer::Unseen);
        let (memory, Snapshot { stack, texts, .. }) = (self.memory_mut(), snapshot);
        let covers = |region: &Region, page: &Range<u64>| {
            region.start <= page.start && page.end <= span(region.start, region.bytes.len()).end
        };
        memory.retain(|page| stack.iter().any(|region| covers(region, &page)));
        stack.into_iter().for_each(|region| memory.update(region.start, &region.bytes, stamp));
        texts.iter().for_each(|text| memory.store(text.start, &text.bytes, stamp));
    }

    /// Walks the stack by CFI from the registers as they are now.
    pub fn walk(&self) -> CfiWalk<'_> {
        CfiWalk::new(&self.modules, self, self.registers)
    }

    /// Whether every byte of `range` is known.
    pub fn knows(&self, range: Range<u64>) -> bool {
        self.memory.as_ref().is_some_and(|memory| memory.knows(range))
    }

    /// The last write of each byte of `range`.
    pub fn writes(&self, range: Range<u64>) -> impl Iterator<Item = Stamp> + '_ {
        self.memory.iter().flat_map(move |memory| memory.stamps(range.clone()))
    }

    /// Shows `visit` each of the `bytes` from `address` on, with its address and its last write.
    #[inline]
    pub fn with_writes<T>(&self, address: u64, bytes: &mut [T], mut visit: impl FnMut(&mut T, u64, Stamp)) {
        // A `zip` would step through the pages' iterators anew for each byte.
        let Some(memory) = &self.memory else { return };
        let stamps = memory.stamps(span(address, bytes.len())).enumerate();
        stamps.for_each(|(index, stamp)| visit(&mut bytes[index], address + index as u64, stamp));
    }

    /// The last write to any byte of `range`, if there has been one.
    pub fn last_write(&self, range: Range<u64>) -> Option<Stamp> {
        self.writes(range).filter(|stamp| stamp.step > 0).max_by_key(|stamp| stamp.step)
    }

    /// The step of that write, or else 0.
    pub fn written_at(&self, range: Range<u64>) -> u32 {
        self.written_between(range).1
    }

    /// The step of the last write of one byte, or else 0.
    #[inline(always)]
    pub(super) fn step_at(&self, address: u64) -> u32 {
        let Some(memory) = &self.memory else { return 0 };
        memory.step_at(address)
    }

    /// Of the last writes of the bytes of `range`: the earliest step and the latest.
    pub fn written_between(&self, range: Range<u64>) -> (u32, u32) {
        self.memory.as_ref().map_or((0, 0), |memory| memory.steps(range))
    }

    /// As [`Memory::read`], but a value may lie off the stack too.
    #[inline]
    fn read_value(&self, address: u64, into: &mut [u8]) -> usize {
        match (self.read(address, into), &self.off_stack) {
            (0, Some(off_stack)) => off_stack.memory.read(address, into),
            (known, _) => known,
        }
    }

    /// The bytes that a `char` pointer leads to, as far as they are known.
    pub fn text_at(&self, address: u64) -> Vec<u8> {
        let known = || {
            let mut bytes = [0; MAX_TEXT];
            let length = self.read_value(address, &mut bytes);
            (length > 0).then(|| bytes[..length].to_vec())
        };
        let constant = || {
            let bytes = self.modules.constant_at(address);
            bytes[..bytes.len().min(MAX_TEXT)].into()
        };
        self.environment.text_at(address).or_else(known).unwrap_or_else(constant)
    }
}

/// The bytes that are known, or else those of a file's constants.
impl AddressSpace for Machine {
    fn fill(&self, address: u64, into: &mut [Option<u8>]) {
        let mut buffer = [0; 64];
        for start in (0..into.len()).step_by(buffer.len()) {
            let wanted = buffer.len().min(into.len() - start);
            let known = self.read_value(address.saturating_add(start as u64), &mut buffer[..wanted]);
            if start + known == 0 {
                return fill_from(self.modules.constant_at(address), into);
            }
            fill_from(&buffer[..known], &mut into[start..]);
            if known < wanted {
                break;
            }
        }
    }

    fn text_at(&self, address: u64) -> Vec<u8> {
        self.text_at(address)
    }

    fn block_at(&self, address: u64, home: Option<u64>) -> Option<Range<u64>> {
        let seen_at = match home.and_then(|home| self.provenance_at(home)).map(Provenance::derivation) {
            Some(Derivation::Frame { .. }) => return None,
            Some(Derivation::Seen(step)) => step,
            None => self.step,
        };
        let heap = self.heap()?;
        let block = heap.at_step(address, seen_at).or_else(|| heap.at(address))?;
        Some(if block.freed.is_some() { address..address } else { block.range() })
    }

    fn modules(&self) -> Option<&Modules> {
        Some(&self.modules)
    }
}

impl Memory for Machine {
    #[inline]
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        self.memory.as_ref().map_or(0, |memory| memory.read(address, into))
    }

    #[inline(always)]
    fn word(&self, address: u64) -> Option<u64> {
        self.memory.as_ref()?.load(address, 8)
    }
}
