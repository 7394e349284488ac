//! A plan as machine code, and the map between that code and the program's own.
//!
//! Each window becomes a *stub*: its instructions, moved, with the probes between them. A trap probe is an
//! `int3` in the stub and a jump probe is code there, so both resume the same way, and nothing is ever lifted.

mod assemble;
mod copy;
mod probe;

pub(super) use assemble::Assembler;

use crate::{
    binary::register::Register,
    run::{Probe, Role},
    tracer::plan::{Door, JUMP},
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
    spots: Vec<Spot>,
    entrances: Vec<Entrance>,
    /// Each island, with the start of the window that it serves.
    islands: Vec<(u64, u64)>,
    /// The addresses that [`Patch::uncover`] has been asked for.
    uncovered: RefCell<FxHashSet<u64>>,
}

/// The start of a probe, or of a piece of moved code.
#[derive(Clone, Copy)]
struct Spot {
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
    Alike,
    Return,
    Call,
    Branch,
}

struct Entrance {
    window: Range<u64>,
    /// The first spot of its stub.
    spot: u32,
    door: Door,
}

/// What an `int3` of ours asks for.
pub(super) enum Fire {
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
    fn address(&self, spot: usize) -> u64 {
        self.start + self.spots.get(spot).map_or(self.length, |spot| spot.offset.into())
    }

    /// The spot that holds `pc`, and how far into it `pc` is.
    fn spot_at(&self, pc: u64) -> Option<(usize, u64)> {
        let offset = pc.checked_sub(self.start).filter(|&offset| offset < self.length)?;
        let spot = self.spots.partition_point(|spot| u64::from(spot.offset) <= offset).checked_sub(1)?;
        Some((spot, pc - self.address(spot)))
    }

    fn entrance(&self, address: u64) -> Option<&Entrance> {
        self.entrances[..self.entrances.partition_point(|e| e.window.start <= address)]
            .last()
            .filter(|e| e.window.contains(&address))
    }

    /// Where the program's instruction at `address` runs now, with its probes, if it has moved.
    pub fn moved_to(&self, address: u64) -> Option<u64> {
        let first = self.entrance(address)?.spot as usize;
        let at = first + self.spots[first..].partition_point(|spot| spot.original < address);
        if self.spots.get(at).is_some_and(|spot| spot.original == address) {
            return Some(self.address(at));
        }
        let run = &self.spots[at - 1];
        (run.kind == Kind::Alike).then(|| self.address(at - 1) + (address - run.original))
    }

    /// Where a loop's branch to the function that starts at `entry` leads.
    pub fn past_entry(&self, entry: u64) -> Option<u64> {
        self.past_entries.get(&entry).copied()
    }

    /// Whether `address` is past the first byte of a window, where its instruction no longer is.
    pub fn has_emptied(&self, address: u64) -> bool {
        self.entrance(address).is_some_and(|entrance| entrance.window.start < address)
    }

    /// The bytes that must become `int3`, in this order, before control can come to the instruction at `address`
    /// from anywhere. There are none unless a door or an island lies over it, and that door then becomes a trap.
    pub fn uncover(&self, address: u64) -> Vec<u64> {
        let Some(Entrance { window, door, .. }) = self.entrance(address) else { return Vec::new() };
        let over = self.islands.iter().find(|(island, _)| (*island..island + JUMP).contains(&address));
        let mut bytes = match over {
            Some(&(island, served)) => vec![served, island],
            None if (window.start + 1..window.start + door.length()).contains(&address) => {
                // A door of one byte takes the first byte of this one for its distance.
                let sharer = self.entrance(window.start - 1).map(|before| (before.window.start, before.door));
                let sharer = sharer.filter(|&(start, door)| start + door.length() > window.start);
                sharer.map(|(start, _)| start).into_iter().chain([window.start]).collect()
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

    /// The position just after a spot, with everything that a probe saves still to restore.
    fn after(&self, spot: usize) -> Position {
        let saved = if matches!(self.spots[spot].kind, Kind::Probe { .. }) { &probe::SAVED[..] } else { &[] };
        let returning = self.spots.get(spot + 1).is_some_and(|next| next.kind == Kind::Return);
        Position {
            original: self.spots[spot].original,
            resume: self.address(spot + 1),
            saved,
            pushed: false,
            returning,
        }
    }

    /// What it means that a thread trapped, or a probe faulted, at `address`.
    pub fn fire(&self, address: u64) -> Option<Fire> {
        let in_stub = self.spot_at(address);
        // The thread was on its way to an island as that was taken away.
        let is_late = in_stub.is_none() && {
            let uncovered = self.uncovered.borrow();
            !uncovered.is_empty() && !uncovered.contains(&address)
        };
        if let Some(position) = is_late.then(|| self.position(address)).flatten() {
            return Some(Fire::Enter(position));
        }
        let (spot, into) = in_stub.or_else(|| {
            // A trap past the door catches a branch that the plan did not foresee.
            self.spot_at(self.moved_to(address)?)
        })?;
        match self.spots[spot].kind {
            Kind::Trap { first, count } => {
                Some(Fire::Hit { probes: first as usize..first as usize + usize::from(count), then: self.after(spot) })
            }
            _ if in_stub.is_none() => Some(Fire::Enter(Position {
                original: address,
                resume: self.address(spot) + into,
                ..Position::default()
            })),
            Kind::Probe { commit, .. } if into >= commit.into() => Some(Fire::Full(self.after(spot))),
            Kind::Probe { index, .. } => {
                Some(Fire::Hit { probes: index as usize..index as usize + 1, then: self.after(spot) })
            }
            _ => None,
        }
    }

    /// Whether `pc` is inside a jump probe.
    pub fn is_in_probe(&self, pc: u64) -> bool {
        self.spot_at(pc).is_some_and(|(spot, _)| matches!(self.spots[spot].kind, Kind::Probe { .. }))
    }

    /// The position of a thread that was interrupted at `pc`, if that is in code of ours.
    pub fn position(&self, pc: u64) -> Option<Position> {
        let Some((spot, into)) = self.spot_at(pc) else {
            let (_, window) = self.islands.iter().find(|(island, _)| *island == pc)?;
            return Some(Position { original: *window, resume: *window, ..Position::default() });
        };
        let Spot { original, kind, .. } = self.spots[spot];
        let start = Position { original, resume: pc - into, ..Position::default() };
        Some(match kind {
            Kind::Probe { commit, .. } if into >= commit.into() => self.after(spot),
            Kind::Probe { .. } => Position {
                saved: &probe::SAVED[..probe::SAVED.len().min((into / probe::SAVE_BYTES) as usize)],
                ..start
            },
            Kind::Alike => Position { original: original + into, resume: pc, ..start },
            Kind::Call => Position { pushed: into >= copy::PUSH_BYTES, ..start },
            Kind::Return => Position { returning: true, ..start },
            Kind::Trap { .. } | Kind::Branch => Position { resume: pc, ..start },
        })
    }
}
