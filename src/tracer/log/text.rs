//! The program's code, as its memory has it.

use crate::{
    code::MAX_INSTRUCTION_BYTES,
    process::{Area, PAGE, ProcessMemory},
    unwind::Memory,
};
use rustc_hash::FxHashMap;
use std::{ops::Range, rc::Rc};

#[derive(Clone, Default)]
pub struct Text {
    /// The executable areas, as last seen.
    areas: Vec<Area>,
    /// The pages that have been translated from, by address. None can change without a system call.
    pages: FxHashMap<u64, Rc<[u8]>>,
}

/// The bytes that an instruction may have.
pub struct Fetched {
    bytes: [u8; MAX_INSTRUCTION_BYTES],
    length: usize,
    /// The program can rewrite them at any time.
    pub is_volatile: bool,
}

impl Fetched {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

impl Text {
    fn area(&self, address: u64) -> Option<&Area> {
        self.areas.iter().find(|area| area.range.contains(&address))
    }

    /// Whether the processor would run what is at `address`.
    pub fn is_executable(&mut self, memory: &ProcessMemory, address: u64) -> bool {
        if self.area(address).is_none() {
            self.areas = memory.areas().into_iter().filter(|area| area.executable).collect();
        }
        self.area(address).is_some()
    }

    /// The code at `address`, if that is known to be executable.
    pub fn fetch(&mut self, memory: &ProcessMemory, address: u64) -> Option<Fetched> {
        let mut fetched = Fetched { bytes: [0; MAX_INSTRUCTION_BYTES], length: 0, is_volatile: false };
        self.area(address)?;
        while fetched.length < MAX_INSTRUCTION_BYTES {
            let at = address.wrapping_add(fetched.length as u64);
            let Some(is_volatile) = self.area(at).map(|area| area.writable || area.shared) else { break };
            let (page, rest) = (at / PAGE * PAGE, &mut fetched.bytes[fetched.length..]);
            let read = if is_volatile {
                memory.read(at, rest)
            } else {
                let bytes = self.pages.entry(page).or_insert_with(|| memory.bytes(page, PAGE as usize).into());
                let known = bytes.get((at - page) as usize..).unwrap_or_default();
                rest.iter_mut().zip(known).map(|(to, from)| *to = *from).count()
            };
            (fetched.length, fetched.is_volatile) = (fetched.length + read, fetched.is_volatile || is_volatile);
            if read == 0 {
                break;
            }
        }
        Some(fetched)
    }

    /// Forgets what it knows of `range`. If any of that has been translated, it forgets all, and says so.
    pub fn invalidate(&mut self, range: &Range<u64>) -> bool {
        let overlaps = |other: &Range<u64>| other.start < range.end && range.start < other.end;
        if !self.areas.iter().any(|area| overlaps(&area.range)) {
            return false;
        }
        let is_stale = self.pages.keys().any(|&page| overlaps(&(page..page + PAGE)));
        self.pages.retain(|_, _| !is_stale);
        // An area that has been translated from must stay listed, or a later change of it would go unseen.
        let (starts, ends) = (self.areas.iter().cloned(), self.areas.iter().cloned());
        let below = starts.map(|area| Area { range: area.range.start..area.range.end.min(range.start), ..area });
        let above = ends.map(|area| Area { range: area.range.start.max(range.end)..area.range.end, ..area });
        self.areas = below.chain(above).filter(|area| !area.range.is_empty()).collect();
        is_stale
    }
}
