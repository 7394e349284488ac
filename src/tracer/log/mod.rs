//! Writes the write log. Above `--detail calls` the program runs from a *code cache*: a translation of its code,
//! libraries included, that logs each store as it goes. Its own code stays as it is, and its stack holds its own
//! return addresses.
//!
//! `step` says what one instruction logs and `derive` what it need not, `translate` joins steps into runs, `emit` makes
//! machine code of a run, and `cache` links the runs. Code is translated when it is first reached.

mod allocator;
mod cache;
mod derive;
mod emit;
mod flow;
mod layout;
mod operands;
mod probes;
mod run;
mod step;
mod text;
mod translate;

pub(super) use cache::Position;
pub(super) use emit::Phase;
pub(super) use layout::Layout;
pub(super) use operands::operand_of;
pub(super) use probes::Numbering;
pub(super) use run::{Exit, Point, Run, Skip};
pub(super) use step::{Step, Word};

use super::{plan::Plan, x86};
use crate::{
    binary::{Module, Modules, RuntimeAddr},
    process::ProcessMemory,
    run::Detail,
    unwind::Memory,
};
use allocator::Allocators;
use cache::Cache;
use probes::Probes;
use std::ops::Range;
use text::Text;

/// The log of one address space.
#[derive(Clone)]
pub(super) struct Log {
    pub cache: Cache,
    /// Whether runs write their own entries. Else the tracer captures every word at a trap.
    pub jumps: bool,
    /// How often code that the program can rewrite has been translated.
    pub volatile_runs: u32,
    /// The program has made a system call after which memory can change unseen.
    pub has_unseen_writes: bool,
    /// The addresses of the heap that `brk` manages, as last seen.
    pub heap: Range<u64>,
    probes: Probes,
    allocators: Allocators,
    text: Text,
    /// Until the log begins, the program runs as it is, with a trap at each traced function's entry. These are the
    /// entries of each file, with the bytes that the traps hide.
    traps: Option<Vec<Vec<(u64, u8)>>>,
}

impl Log {
    pub fn new(layout: Layout, detail: Detail, jumps: bool) -> Self {
        let (cache, probes, text) = (Cache::new(layout), Probes::new(detail), Text::default());
        Self {
            cache,
            jumps,
            volatile_runs: 0,
            has_unseen_writes: false,
            heap: 0..0,
            probes,
            allocators: Allocators::default(),
            text,
            traps: Some(Vec::new()),
        }
    }

    pub fn has_begun(&self) -> bool {
        self.traps.is_none()
    }

    /// Whether the log begins with a trap at `address`.
    pub fn begins_at(&self, address: u64) -> bool {
        self.traps.iter().flatten().any(|traps| traps.binary_search_by_key(&address, |(at, _)| *at).is_ok())
    }

    /// Takes the traps out.
    pub fn begin(&mut self, memory: &ProcessMemory) -> nix::Result<()> {
        self.traps.take().iter_mut().flatten().try_for_each(|traps| exchange(memory, traps))
    }

    /// Follows the loaded files, and forgets those that are gone.
    pub fn set_modules(&mut self, modules: &Modules) {
        self.probes.set_modules(modules);
        self.allocators.retain(modules);
        self.traps
            .iter_mut()
            .for_each(|traps| traps.retain(|traps| traps.iter().all(|(at, _)| modules.at(RuntimeAddr(*at)).is_some())));
    }

    /// Adds the probes of a traced file.
    pub fn add(
        &mut self,
        memory: &ProcessMemory,
        module: &Module,
        plan: Plan,
        numbering: &mut Numbering<'_>,
    ) -> nix::Result<()> {
        let entries = self.probes.add(module, plan, numbering);
        let Some(traps) = &mut self.traps else { return Ok(()) };
        let mut new: Vec<_> = entries.into_iter().map(|entry| (entry, x86::INT3)).collect();
        new.sort_unstable();
        new.dedup();
        exchange(memory, &mut new)?;
        traps.push(new);
        Ok(())
    }

    /// Makes sure that a return to `address` is seen.
    pub fn watch_return(
        &mut self,
        memory: &ProcessMemory,
        address: u64,
        numbering: &mut Numbering<'_>,
    ) -> nix::Result<()> {
        if self.probes.watch_return(address, numbering) {
            self.cache.withdraw(address);
        }
        let (offset, entry) = x86::return_table_entry(address);
        memory.write(self.cache.layout.returns() + offset, &entry)
    }

    /// The return addresses that have got probes since the plans were made.
    pub fn watched_returns(&self) -> Vec<u64> {
        self.probes.watched_returns()
    }

    /// The program has unmapped, replaced or protected these addresses.
    pub fn invalidate(&mut self, memory: &ProcessMemory, range: &Range<u64>) -> nix::Result<()> {
        if self.text.invalidate(range) { self.cache.flush(memory) } else { Ok(()) }
    }
}

/// Swaps each of `bytes` with the program's byte at its address. They are in order of address.
fn exchange(memory: &ProcessMemory, bytes: &mut [(u64, u8)]) -> nix::Result<()> {
    /// Bytes this close share one read and one write.
    const NEAR: u64 = crate::process::PAGE;
    for group in bytes.chunk_by_mut(|(one, _), (next, _)| next - one < NEAR) {
        let (start, last) = (group[0].0, group[group.len() - 1].0);
        let mut text = memory.bytes(start, (last + 1 - start) as usize);
        for (address, byte) in group {
            std::mem::swap(text.get_mut((*address - start) as usize).ok_or(nix::Error::ESRCH)?, byte);
        }
        memory.write(start, &text)?;
    }
    Ok(())
}
