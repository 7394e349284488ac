//! Pairs the allocator's calls with their returns, and so keeps the heap.

use super::Cursor;
use crate::{
    binary::{Modules, RuntimeAddr},
    run::{Allocator, HeapBlock, Machine, Observer, Stamp},
    unwind::Memory,
};
use std::ops::Range;

/// A call of the allocator that has not returned.
#[derive(Clone)]
pub(super) struct PendingCall {
    function: Allocator,
    rsp: u64,
    arguments: [u64; 3],
    stamp: Stamp,
    /// For `realloc`: the offsets in the block that have no values, whatever it copies there.
    unassigned: Vec<Range<u64>>,
}

/// The offsets from the end of the block at `address` on, and those in it that have not been assigned.
fn unassigned(machine: &Machine, address: u64) -> Option<Vec<Range<u64>>> {
    /// A larger block is taken to be full, so that growing it costs no more than it does the program.
    const MAX_SEARCHED: u64 = 4096;
    let block = machine.heap()?.at(address).filter(|block| block.address == address)?;
    let searched = if block.size <= MAX_SEARCHED { block.range() } else { 0..0 };
    let mut runs: Vec<Range<u64>> = Vec::new();
    for (offset, _) in
        (0..).zip(machine.writes(searched)).filter(|&(offset, stamp)| !block.has_assigned(address + offset, stamp))
    {
        match runs.last_mut().filter(|run| run.end == offset) {
            Some(run) => run.end += 1,
            None => runs.push(offset..offset + 1),
        }
    }
    runs.push(block.size..u64::MAX);
    Some(runs)
}

/// Whether the allocator's `caller` makes a buffer for stdio, or is the loader, which makes each thread's tables.
fn keeps_for_itself(modules: &Modules, caller: RuntimeAddr) -> bool {
    let Some(module) = modules.at(caller).filter(|module| !module.mapping.traced) else { return false };
    let symbol = module.locate(caller).and_then(|(image, address)| image.symbol_at(address));
    let is_loader = module.mapping.path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-"));
    is_loader || symbol.is_some_and(|symbol| symbol.name.ends_with("file_doallocate"))
}

impl<O: Observer + ?Sized> Cursor<'_, O> {
    #[inline(never)]
    pub(super) fn enter_allocator(&mut self, function: Allocator, [rsp, arguments @ ..]: [u64; 4], stamp: Stamp) {
        if function == Allocator::Free {
            let heap = self.thread.machine.memory_mut().heap_mut();
            heap.free(arguments[0], stamp);
            return self.thread.stores.note_freed(heap.at(arguments[0]), stamp);
        }
        let unassigned =
            (function == Allocator::Realloc).then(|| unassigned(&self.thread.machine, arguments[0])).flatten();
        let pending = &mut self.thread.logged.allocator_calls;
        // A call with the same rsp is a tail call, and does the work of the one before.
        while pending.pop_if(|outer| outer.rsp <= rsp).is_some() {}
        pending.push(PendingCall { function, rsp, arguments, stamp, unassigned: unassigned.unwrap_or_default() });
    }

    #[inline(never)]
    pub(super) fn leave_allocator(&mut self, [rsp, result]: [u64; 2]) -> Option<()> {
        let (pending, machine) = (&mut self.thread.logged.allocator_calls, &mut self.thread.machine);
        while pending.pop_if(|call| call.rsp < rsp).is_some() {}
        let PendingCall { function, arguments: [first, second, third], stamp, unassigned, .. } =
            pending.pop_if(|call| call.rsp == rsp)?;
        let (address, size) = match function {
            Allocator::Malloc | Allocator::Free => (result, first),
            Allocator::Calloc => (result, first.checked_mul(second)?),
            Allocator::Realloc | Allocator::AlignedAlloc => (result, second),
            Allocator::PosixMemalign => (machine.word(first).filter(|_| result as u32 == 0)?, third),
        };
        let (caller, given_at) = (RuntimeAddr(machine.word(rsp).unwrap_or(0)), machine.step);
        let number = u32::from(!keeps_for_itself(&machine.modules, caller));
        let filled = if function == Allocator::Calloc { size } else { 0 };
        let block = HeapBlock {
            serial: 0,
            number,
            address,
            size,
            allocated: stamp,
            caller,
            given_at,
            clean_at: given_at,
            filled,
            freed: None,
        };
        for run in unassigned.into_iter().filter(|run| address != 0 && run.start < size) {
            machine.memory_mut().unstamp(address.checked_add(run.start)?..address.checked_add(run.end.min(size))?);
        }
        let heap = machine.memory_mut().heap_mut();
        match (function, address) {
            (Allocator::Realloc, 0) if size == 0 => heap.free(first, stamp),
            (_, 0) => {}
            (Allocator::Realloc, _) => heap.reallocate(first, block),
            _ => heap.allocate(block),
        }
        let given_up = heap.at(first).filter(|_| function == Allocator::Realloc);
        self.thread.stores.note_freed(given_up, stamp);
        Some(())
    }
}
