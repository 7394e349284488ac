//! One page of shadow memory.

use super::{Backing, PAGE, Stamp};
use crate::run::{Provenance, provenance::may_be_address};
use std::ops::Range;

#[derive(Clone)]
pub(super) struct Page {
    /// Apart from the rest, since the allocator rounds any larger block up by a quarter.
    pub bytes: Box<[u8; PAGE]>,
    pub stamps: Stamps,
    /// Which bytes are not known, if any.
    pub unknown: Option<Box<[bool; PAGE]>>,
    pub is_shared: bool,
    pub pointers: Option<Box<Pointers>>,
}

/// The provenance of the pointers that traced code has stored in a page.
#[derive(Clone)]
pub(super) struct Pointers {
    /// For each aligned word: its place in `entries`, or none.
    places: [u16; PAGE / 8],
    /// Each with the step of its store, so that no other store need clear it.
    entries: Vec<(u32, Provenance)>,
}

impl Default for Pointers {
    fn default() -> Self {
        Self { places: [u16::MAX; _], entries: Vec::new() }
    }
}

impl Pointers {
    #[inline(always)]
    pub fn get(&self, offset: usize, stored_at: u32) -> Option<Provenance> {
        let (step, provenance) = self.entries.get(usize::from(self.places[offset / 8]))?;
        (*step == stored_at).then_some(*provenance)
    }

    #[inline(always)]
    pub fn set(&mut self, offset: usize, stored_at: u32, provenance: Provenance) {
        let place = &mut self.places[offset / 8];
        match self.entries.get_mut(usize::from(*place)) {
            Some(entry) => *entry = (stored_at, provenance),
            None => {
                *place = self.entries.len() as u16;
                self.entries.push((stored_at, provenance));
            }
        }
    }
}

#[derive(Clone)]
pub(super) enum Stamps {
    Runs(Box<[Run]>),
    Bytes(Box<[Stamp; PAGE]>),
}

/// Bytes with the same stamp. A deep stack has several for each frame, so it has no padding.
#[derive(Clone, Copy)]
#[repr(Rust, packed(2))]
pub(super) struct Run {
    pub end: u16,
    pub stamp: Stamp,
}

#[inline(never)]
fn stamp_in_runs(runs: &[Run], offset: usize) -> Stamp {
    runs[runs.partition_point(|run| usize::from(run.end) <= offset)].stamp
}

impl Stamps {
    pub fn uniform(stamp: Stamp) -> Self {
        Self::Runs([Run { end: PAGE as u16, stamp }].into())
    }

    #[inline(always)]
    pub fn at(&self, offset: usize) -> Stamp {
        match self {
            Self::Runs(runs) => stamp_in_runs(runs, offset),
            Self::Bytes(stamps) => stamps[offset],
        }
    }

    pub fn expand(&mut self) {
        let Self::Runs(runs) = self else { return };
        let mut stamps = Vec::with_capacity(PAGE);
        runs.iter().for_each(|&Run { end, stamp }| stamps.resize(end.into(), stamp));
        *self = Self::Bytes(stamps.try_into().expect("the last run ends with the page"));
    }

    pub fn compress(&mut self) {
        let Self::Bytes(stamps) = self else { return };
        let runs = stamps.chunk_by(PartialEq::eq).scan(0, |end, run| {
            *end += run.len() as u16;
            Some(Run { end: *end, stamp: run[0] })
        });
        *self = Self::Runs(runs.collect());
    }
}

impl Page {
    pub fn known(bytes: [u8; PAGE], stamp: Stamp) -> Self {
        Self { bytes: bytes.into(), stamps: Stamps::uniform(stamp), unknown: None, is_shared: false, pointers: None }
    }

    pub fn backed_by(backing: Option<Backing>) -> Self {
        let unknown = backing.is_none().then(|| Box::new([true; PAGE]));
        Self { unknown, is_shared: backing == Some(Backing::Shared), ..Self::known([0; PAGE], Stamp::default()) }
    }

    /// The provenance of `value`, which was stored at `offset` in `step`. One that a library wrote was first seen then.
    #[inline(always)]
    pub fn provenance(&self, offset: usize, step: u32, value: u64) -> Option<Provenance> {
        (step > 0 && may_be_address(value)).then_some(())?;
        let Some(pointers) = &self.pointers else { return Some(Provenance::seen(value, step)) };
        Some(pointers.get(offset, step).unwrap_or(Provenance::seen(value, step)))
    }

    /// How many bytes at the start of `part` are known.
    pub fn known_bytes(&self, part: Range<usize>) -> usize {
        match &self.unknown {
            _ if self.is_shared => 0,
            Some(unknown) => unknown[part.clone()].iter().position(|&unknown| unknown).unwrap_or(part.len()),
            None => part.len(),
        }
    }
}
