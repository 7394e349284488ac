//! Memory as the program may rely on it: without leftovers, and without what has been freed.

use super::{Locator, Object, Region, frames::index_holding};
use crate::{
    binary::{Modules, Type},
    run::{HeapBlock, Machine, Stamp, span},
    value::{self, AddressSpace, Destination, MAX_TEXT, Pointer, Storage, Value, Why},
};
use std::{ops::Range, rc::Rc};

impl Locator<'_> {
    /// Whether `block` had been freed by the step that this answers for.
    pub(super) fn has_freed(&self, block: &HeapBlock) -> bool {
        block.freed.is_some_and(|freed| self.until.is_none_or(|until| freed.step <= until))
    }

    /// The block whose bytes `address` is among.
    fn block_holding(&self, address: u64) -> Option<&HeapBlock> {
        self.heap()?.at(address).filter(|block| block.range().contains(&address))
    }

    /// The last step before the frame that holds `address` was entered. Older writes are leftovers.
    fn frame_start(&self, address: u64) -> Option<u32> {
        let index = self.thread.bounds.contains(&address).then(|| index_holding(self.thread, address))??;
        Some(self.thread.stack.frames().at(index).entered_at)
    }

    /// Forgets those of the `bytes` from `address` on that mean nothing.
    fn mask(&self, machine: &Machine, address: u64, bytes: &mut [Option<u8>]) {
        let (block, frame_start) = (self.block_holding(address), self.frame_start(address));
        if block.is_none() && frame_start.is_none() && self.until.is_none() {
            return;
        }
        machine.with_writes(address, bytes, |byte, at, stamp| {
            let is_late = self.until.is_some_and(|until| stamp.step > until);
            let is_leftover = frame_start.is_some_and(|start| stamp.step <= start);
            if is_late
                || is_leftover
                || block.is_some_and(|block| self.has_freed(block) || !block.has_assigned(at, stamp))
            {
                *byte = None;
            }
        });
    }
}

impl AddressSpace for Locator<'_> {
    fn fill(&self, address: u64, into: &mut [Option<u8>]) {
        let Some(machine) = self.machine else { return self.modules.fill(address, into) };
        machine.fill(address, into);
        if machine.is_logged {
            self.mask(machine, address, into);
        }
    }

    fn text_at(&self, address: u64) -> Vec<u8> {
        let Some(machine) = self.machine else { return self.modules.text_at(address) };
        if !machine.is_logged || machine.environment.text_at(address).is_some() {
            return machine.text_at(address);
        }
        let mut bytes = [None; MAX_TEXT];
        self.fill(address, &mut bytes);
        let text: Vec<_> = bytes.into_iter().map_while(|byte| byte).collect();
        // The start of a string that has changed since is not worth more than its place.
        if self.until.is_some() && text.len() < MAX_TEXT && !text.contains(&0) { Vec::new() } else { text }
    }

    fn block_at(&self, address: u64, home: Option<u64>) -> Option<Range<u64>> {
        let now = self.machine?.block_at(address, home)?;
        let made_for = now.is_empty().then(|| self.block_of(self.origin(address, home))).flatten();
        let block = made_for.filter(|block| !self.has_freed(block));
        Some(block.map_or(now, HeapBlock::range))
    }

    fn modules(&self) -> Option<&Modules> {
        Some(self.modules)
    }

    fn target(&self, pointer: &Pointer<'_>) -> Option<Rc<Destination>> {
        let passed = self.passed.filter(|_| pointer.home.is_none() && pointer.address != 0);
        let origin = passed.and_then(|origin_of| origin_of(pointer.address));
        self.destination(pointer, origin.unwrap_or_else(|| self.origin(pointer.address, pointer.home)))
    }
}

/// The bytes of one object, and the memory around them.
pub struct Contents<'a> {
    locator: Locator<'a>,
    object: &'a Object,
    /// What to take instead of memory, for the time before some writes: each byte with its last write then.
    earlier: &'a dyn Fn(u64) -> Option<(Option<u8>, Stamp)>,
}

impl<'a> Contents<'a> {
    /// As they are now.
    pub fn of(locator: &Locator<'a>, object: &'a Object) -> Self {
        Self { locator: *locator, object, earlier: &|_| None }
    }

    /// As they were at `step`. Of the bytes that have been written since, only those that `earlier` gives are known.
    pub fn before(self, step: u32, earlier: &'a dyn Fn(u64) -> Option<(Option<u8>, Stamp)>) -> Self {
        Self { earlier, locator: Locator { until: Some(step), ..self.locator }, ..self }
    }

    /// The bytes at `addresses` that have no type: as a number if there are few, and else one by one.
    pub fn untyped(&self, addresses: Range<u64>, max_bytes: usize) -> Value {
        let length = addresses.end - addresses.start;
        let mut bytes = vec![None; length.min(max_bytes as u64) as usize];
        self.fill(addresses.start, &mut bytes);
        let number = bytes.iter().rev().try_fold(0, |sum: u128, byte| Some(sum << 8 | u128::from((*byte)?)));
        let element =
            |byte: &Option<u8>| byte.map_or(Value::Unknown(Why::NotAssigned), |byte| Value::Unsigned(byte.into()));
        match number {
            Some(number) if length == 8 && self.locator.leads_anywhere(number as u64) => {
                Value::Pointer { address: number as u64, target: None }
            }
            Some(number) if matches!(length, 1 | 2 | 4 | 8) => Value::Unsigned(number),
            _ if bytes.iter().all(Option::is_none)
                && (length <= max_bytes as u64 || self.is_untouched(addresses.clone())) =>
            {
                Value::Unknown(Why::NotAssigned)
            }
            _ => Value::Array { elements: bytes.iter().map(element).collect(), cut: (bytes.len() as u64) < length },
        }
    }

    /// The value of the `ty` at `address`. If nothing of it is assigned, it is unknown as a whole.
    pub fn value(
        &self,
        ty: &Type,
        address: u64,
        read: impl FnOnce(&Type, Storage<'_>, Why, &dyn AddressSpace) -> Value,
    ) -> Value {
        if self.object.block().is_some_and(|block| block.freed.is_some()) {
            return Value::Unknown(Why::Freed);
        }
        let is_known = self.locator.machine.is_some_and(|machine| machine.knows(span(address, 1)));
        let missing = if is_known { Why::NotAssigned } else { Why::NotRecorded };
        let value = read(ty, Storage::at(address), missing, self);
        if (value.is_blank() || value.why() == Some(missing))
            && (!value.is_cut() || self.is_untouched(address..address + ty.size))
        {
            Value::Unknown(missing)
        } else {
            value
        }
    }

    /// The same with the usual limits.
    pub fn brief(&self, ty: &Type, address: u64) -> Value {
        self.value(ty, address, value::read)
    }

    fn is_untouched(&self, addresses: Range<u64>) -> bool {
        self.locator.machine.is_some_and(|machine| machine.written_at(addresses) <= self.born())
    }

    /// The last step whose writes to the object are leftovers.
    fn born(&self) -> u32 {
        match self.object.region {
            Region::Stack(step) => step,
            Region::Heap(block) => block.clean_at,
            Region::Static(_) | Region::ThreadLocal(_) | Region::Pointee => 0,
        }
    }
}

impl AddressSpace for Contents<'_> {
    fn fill(&self, address: u64, into: &mut [Option<u8>]) {
        let machine = self.locator.logged().filter(|_| self.object.range.contains(&address));
        let Some(machine) = machine else { return self.locator.fill(address, into) };
        machine.fill(address, into);
        machine.with_writes(address, into, |byte, at, stamp| {
            let (known, stamp) = (self.earlier)(at).unwrap_or((*byte, stamp));
            let is_assigned = match &self.object.region {
                Region::Heap(block) => block.has_assigned(at, stamp),
                _ => self.born() == 0 || stamp.step > self.born(),
            };
            *byte = known.filter(|_| is_assigned);
        });
    }

    fn text_at(&self, address: u64) -> Vec<u8> {
        self.locator.text_at(address)
    }

    fn block_at(&self, address: u64, home: Option<u64>) -> Option<Range<u64>> {
        self.locator.block_at(address, home)
    }

    fn modules(&self) -> Option<&Modules> {
        self.locator.modules()
    }

    fn target(&self, pointer: &Pointer<'_>) -> Option<Rc<Destination>> {
        match pointer.home.and_then(self.earlier) {
            Some((_, stamp)) => {
                self.locator.destination(pointer, super::target::Origin::seen(pointer.address, stamp.step))
            }
            None => self.locator.target(pointer),
        }
    }
}
