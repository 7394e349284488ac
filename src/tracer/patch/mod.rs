//! A plan as machine code, and the map between that code and the program's own.
//!
//! Each region becomes a *stub*: its instructions, moved, with the probes between them. A trap probe is an
//! `int3` in the stub and a jump probe is code there, so both resume the same way, and nothing is ever lifted.

mod assemble;
mod copy;
mod probe;

pub(super) use assemble::Assembler;
pub(super) use copy::copy;

use crate::{
    binary::register::Register,
    code::JUMP,
    run::{Probe, Role},
    tracer::plan::Springboard,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::{cell::RefCell, ops::Range};

/// Stubs, and where they came from. All addresses are the program's.
#[derive(Default)]
pub(super) struct Patch {
    /// The first byte of the stubs.
    pub start: u64,
    pub length: u64,
    /// Where jump probes look up the return addresses that have probes.
    pub table: u64,
    pub probes: Vec<Probe>,
    /// The run's number for the first of them.
    pub first_probe: u32,
    /// For each function whose first byte a loop branches to: where that goes on, past the entry probe.
    past_entries: FxHashMap<u64, u64>,
    /// In order of both their addresses.
    stretches: Vec<Stretch>,
    moved_regions: Vec<MovedRegion>,
    /// Each island, with the start of the region that it serves.
    islands: Vec<(u64, u64)>,
    /// The addresses that [`Patch::uncover`] has been asked for.
    uncovered: RefCell<FxHashSet<u64>>,
}

/// The start of a probe, or of a piece of moved code.
#[derive(Clone, Copy)]
struct Stretch {
    original: u64,
    /// From [`Patch::start`].
    offset: u32,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// An `int3` that fires so many probes.
    Trap {
        first: u32,
        count: u16,
    },
    /// A jump probe, which commits so many bytes in.
    Probe {
        index: u32,
        commit: u16,
    },
    /// Instructions that have kept their lengths.
    SameLength,
    Return,
    Call,
    Branch,
}

struct MovedRegion {
    region: Range<u64>,
    /// The first stretch of its stub.
    stretch: u32,
    springboard: Springboard,
}

/// What an `int3` of ours asks for.
pub(super) enum TrapAction {
    /// Capture these probes' hits, then go on from here.
    Hit { probes: Range<usize>, then: Position },
    /// The thread's buffer is full.
    Full(Position),
    /// Nothing but to go on in the stub.
    Enter(Position),
}

/// Where a thread in a stub is, and how to put it between two of the program's instructions.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Position {
    /// The program's next instruction.
    pub original: u64,
    /// Where to go on.
    pub resume: u64,
    /// The registers that a probe holds in the thread's buffer.
    pub saved: &'static [Register],
    /// A moved call has pushed its return address, and will push it again.
    pub pushed: bool,
    /// The next instruction is a `ret` that has already been reported.
    pub returning: bool,
}

impl Patch {
    fn address(&self, stretch: usize) -> u64 {
        self.start + self.stretches.get(stretch).map_or(self.length, |stretch| stretch.offset.into())
    }

    /// The stretch that holds `pc`, and how far into it `pc` is.
    fn stretch_at(&self, pc: u64) -> Option<(usize, u64)> {
        let offset = pc.checked_sub(self.start).filter(|&offset| offset < self.length)?;
        let stretch = self.stretches.partition_point(|stretch| u64::from(stretch.offset) <= offset).checked_sub(1)?;
        Some((stretch, pc - self.address(stretch)))
    }

    fn moved_region(&self, address: u64) -> Option<&MovedRegion> {
        self.moved_regions[..self.moved_regions.partition_point(|e| e.region.start <= address)]
            .last()
            .filter(|e| e.region.contains(&address))
    }

    /// Where the program's instruction at `address` runs now, with its probes, if it has moved.
    pub fn moved_to(&self, address: u64) -> Option<u64> {
        let first = self.moved_region(address)?.stretch as usize;
        let at = first + self.stretches[first..].partition_point(|stretch| stretch.original < address);
        if self.stretches.get(at).is_some_and(|stretch| stretch.original == address) {
            return Some(self.address(at));
        }
        let run = &self.stretches[at - 1];
        (run.kind == Kind::SameLength).then(|| self.address(at - 1) + (address - run.original))
    }

    /// Where a loop's branch to the function that starts at `entry` leads.
    pub fn past_entry(&self, entry: u64) -> Option<u64> {
        self.past_entries.get(&entry).copied()
    }

    /// Whether `address` is past the first byte of a region, where its instruction no longer is.
    pub fn is_overwritten(&self, address: u64) -> bool {
        self.moved_region(address).is_some_and(|moved_region| moved_region.region.start < address)
    }

    /// The bytes that must become `int3`, in this order, before control can come to the instruction at `address`
    /// from anywhere. There are none unless a springboard or an island lies over it, and that springboard then
    /// becomes a trap.
    pub fn uncover(&self, address: u64) -> Vec<u64> {
        let Some(MovedRegion { region, springboard, .. }) = self.moved_region(address) else { return Vec::new() };
        let over = self.islands.iter().find(|(island, _)| (*island..island + JUMP).contains(&address));
        let mut bytes = match over {
            Some(&(island, served)) => vec![served, island],
            None if (region.start + 1..region.start + springboard.length()).contains(&address) => {
                // A springboard of one byte takes the first byte of this one for its distance.
                let sharer =
                    self.moved_region(region.start - 1).map(|before| (before.region.start, before.springboard));
                let sharer = sharer.filter(|&(start, springboard)| start + springboard.length() > region.start);
                sharer.map(|(start, _)| start).into_iter().chain([region.start]).collect()
            }
            None => return Vec::new(),
        };
        self.uncovered.borrow_mut().insert(address);
        bytes.push(address);
        bytes
    }

    pub fn has_resume_probe(&self, address: u64) -> bool {
        let from = self.probes.partition_point(|probe| probe.address.0 < address);
        self.probes.get(from).is_some_and(|probe| probe.address.0 == address && probe.role == Role::Resume)
    }

    /// The position just after a stretch, with everything that a probe saves still to restore.
    fn after(&self, stretch: usize) -> Position {
        let saved = if matches!(self.stretches[stretch].kind, Kind::Probe { .. }) { &probe::SAVED[..] } else { &[] };
        let returning = self.stretches.get(stretch + 1).is_some_and(|next| next.kind == Kind::Return);
        Position {
            original: self.stretches[stretch].original,
            resume: self.address(stretch + 1),
            saved,
            pushed: false,
            returning,
        }
    }

    /// What it means that a thread trapped, or a probe faulted, at `address`.
    pub fn fire(&self, address: u64) -> Option<TrapAction> {
        let in_stub = self.stretch_at(address);
        // The thread was on its way to an island as that was taken away.
        let is_late = in_stub.is_none() && {
            let uncovered = self.uncovered.borrow();
            !uncovered.is_empty() && !uncovered.contains(&address)
        };
        if let Some(position) = is_late.then(|| self.position(address)).flatten() {
            return Some(TrapAction::Enter(position));
        }
        let (stretch, into) = in_stub.or_else(|| {
            // A trap past the springboard catches a branch that the plan did not foresee.
            self.stretch_at(self.moved_to(address)?)
        })?;
        match self.stretches[stretch].kind {
            Kind::Trap { first, count } => Some(TrapAction::Hit {
                probes: first as usize..first as usize + usize::from(count),
                then: self.after(stretch),
            }),
            _ if in_stub.is_none() => Some(TrapAction::Enter(Position {
                original: address,
                resume: self.address(stretch) + into,
                ..Position::default()
            })),
            Kind::Probe { commit, .. } if into >= commit.into() => Some(TrapAction::Full(self.after(stretch))),
            Kind::Probe { index, .. } => {
                Some(TrapAction::Hit { probes: index as usize..index as usize + 1, then: self.after(stretch) })
            }
            _ => None,
        }
    }

    /// Whether `pc` is inside a jump probe.
    pub fn is_in_probe(&self, pc: u64) -> bool {
        self.stretch_at(pc).is_some_and(|(stretch, _)| matches!(self.stretches[stretch].kind, Kind::Probe { .. }))
    }

    /// The position of a thread that was interrupted at `pc`, if that is in code of ours.
    pub fn position(&self, pc: u64) -> Option<Position> {
        let Some((stretch, into)) = self.stretch_at(pc) else {
            let (_, region) = self.islands.iter().find(|(island, _)| *island == pc)?;
            return Some(Position { original: *region, resume: *region, ..Position::default() });
        };
        let Stretch { original, kind, .. } = self.stretches[stretch];
        let start = Position { original, resume: pc - into, ..Position::default() };
        Some(match kind {
            Kind::Probe { commit, .. } if into >= commit.into() => self.after(stretch),
            Kind::Probe { .. } => Position {
                saved: &probe::SAVED[..probe::SAVED.len().min((into / probe::SAVE_BYTES) as usize)],
                ..start
            },
            Kind::SameLength => Position { original: original + into, resume: pc, ..start },
            Kind::Call => Position { pushed: into >= copy::PUSH_BYTES, ..start },
            Kind::Return => Position { returning: true, ..start },
            Kind::Trap { .. } | Kind::Branch => Position { resume: pc, ..start },
        })
    }
}
