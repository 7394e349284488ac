//! A thread's registers and stack memory at one step.

use super::{Region, Snapshot, mirror::Mirror};
use crate::{
    binary::Modules,
    unwind::{CfiWalk, Environment, Memory, Registers},
    value::MAX_TEXT,
};
use std::{ops::Range, rc::Rc};

/// What the snapshots so far tell of a thread. Cloning it is cheap.
///
/// As [`Memory`] it gives the stack as last seen.
/// The middle of a deep stack is not read at every step; see [`Machine::is_current`].
#[derive(Clone, Default)]
pub struct Machine {
    /// The registers now.
    pub registers: Registers,
    /// At a `ret`, the registers just before the epilogue took the frame down.
    pub standing: Option<Registers>,
    /// rflags.
    pub flags: u64,
    /// xmm0 to xmm15.
    pub xmm: Rc<[u128]>,
    /// The loaded files.
    pub modules: Modules,
    /// How many snapshots of this thread there have been.
    pub step: u32,
    /// What is withheld, as far as the stack that has been seen tells.
    pub environment: Rc<Environment>,
    mirror: Mirror,
    texts: Rc<[Region]>,
}

impl Machine {
    /// Moves on to the next snapshot.
    pub fn advance(&mut self, snapshot: Snapshot, modules: &Modules) {
        self.step += 1;
        self.modules = modules.clone();
        self.absorb(snapshot);
    }

    /// Adds a snapshot of the same step.
    pub(super) fn absorb(&mut self, snapshot: Snapshot) {
        for mut region in snapshot.stack {
            // The tracer has masked its snapshots already. Those of a core file or an older recording come as they were.
            let guess = || (self.step == 1).then(|| Environment::above_stack(region.start, &region.bytes))?;
            if let Some(environment) = Environment::in_stack(region.start, &region.bytes) {
                environment.mask(region.start, &mut region.bytes);
                self.environment = environment.into();
            } else if let Some(environment) = guess() {
                self.environment = environment.into();
            }
            self.mirror.update(region, self.step);
        }
        (self.registers, self.flags) = (snapshot.registers, snapshot.flags);
        (self.xmm, self.texts) = (snapshot.xmm.into(), snapshot.texts.into());
    }

    /// Walks the stack by CFI from the registers as they are now.
    pub fn walk(&self) -> CfiWalk<'_> {
        CfiWalk::new(&self.modules, self, self.registers)
    }

    /// Whether all of `range` is stack memory that was read at this very step.
    pub fn is_current(&self, range: Range<u64>) -> bool {
        self.mirror.was_read_at(range, self.step)
    }

    /// The stack memory that was read at this very step, and no other.
    pub fn current(&self) -> impl Memory + '_ {
        Current(self)
    }

    /// The step at which a byte of `range` last changed, or 0 if none was seen to. If the bytes were not read
    /// at every step, it is the earliest step that the change can belong to.
    pub fn changed_at(&self, range: Range<u64>) -> u32 {
        self.mirror.changed_at(range)
    }

    /// The bytes that a `char` pointer leads to, if they are known for this step.
    pub fn text_at(&self, address: u64) -> Vec<u8> {
        let text = self.texts.iter().find(|text| text.start == address).map(|text| &text.bytes);
        if text.is_none_or(|text| !Environment::is_withheld(text))
            && let Some(withheld) = self.environment.text_at(address)
        {
            return withheld;
        }
        match text {
            Some(text) => text.clone(),
            None if self.is_current(address..address.saturating_add(1)) => self.bytes(address, MAX_TEXT),
            None => self.modules.text_at(address),
        }
    }
}

impl Memory for Machine {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        self.mirror.read(address, into, 0)
    }
}

struct Current<'a>(&'a Machine);

impl Memory for Current<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        if self.0.mirror.read(address, into, self.0.step) == into.len() { into.len() } else { 0 }
    }
}
