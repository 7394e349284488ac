//! Pairs the allocator's calls with their returns, and so keeps the heap.

use super::Cursor;
use crate::{
    binary::RuntimeAddr,
    run::{Allocator, HeapBlock, Observer, Stamp},
    unwind::Memory,
};

/// A call of the allocator that has not returned.
#[derive(Clone, Copy)]
pub(super) struct PendingCall {
    function: Allocator,
    rsp: u64,
    arguments: [u64; 3],
    stamp: Stamp,
}

impl<O: Observer + ?Sized> Cursor<'_, O> {
    #[inline(never)]
    pub(super) fn enter_allocator(&mut self, function: Allocator, [rsp, arguments @ ..]: [u64; 4], stamp: Stamp) {
        if function == Allocator::Free {
            return self.thread.machine.memory_mut().heap_mut().free(arguments[0], stamp);
        }
        let pending = &mut self.thread.logged.allocator_calls;
        // A call with the same rsp is a tail call, and does the work of the one before.
        while pending.pop_if(|outer| outer.rsp <= rsp).is_some() {}
        pending.push(PendingCall { function, rsp, arguments, stamp });
    }

    #[inline(never)]
    pub(super) fn leave_allocator(&mut self, [rsp, result]: [u64; 2]) -> Option<()> {
        let (pending, machine) = (&mut self.thread.logged.allocator_calls, &mut self.thread.machine);
        while pending.pop_if(|call| call.rsp < rsp).is_some() {}
        let PendingCall { function, arguments: [first, second, third], stamp, .. } =
            pending.pop_if(|call| call.rsp == rsp)?;
        let (address, size) = match function {
            Allocator::Malloc | Allocator::Free => (result, first),
            Allocator::Calloc => (result, first.checked_mul(second)?),
            Allocator::Realloc | Allocator::AlignedAlloc => (result, second),
            Allocator::PosixMemalign => (machine.word(first).filter(|_| result as u32 == 0)?, third),
        };
        let (caller, is_zeroed) = (RuntimeAddr(machine.word(rsp).unwrap_or(0)), function == Allocator::Calloc);
        let block = HeapBlock { serial: 0, address, size, allocated: stamp, caller, is_zeroed, freed: None };
        let heap = machine.memory_mut().heap_mut();
        match (function, address) {
            (Allocator::Realloc, 0) if size == 0 => heap.free(first, stamp),
            (_, 0) => {}
            (Allocator::Realloc, _) => heap.reallocate(first, block),
            _ => heap.allocate(block),
        }
        Some(())
    }
}
