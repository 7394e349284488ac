//! What one thread has done with each routine. A program may have thousands of both, so only pages in use take room.

use crate::{code::Footprint, run::RoutineId};

const PAGE: usize = 16;

/// One routine in one thread.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub calls: u64,
    pub max_alive: u32,
    pub greatest_frame: u64,
    pub footprint: Footprint,
    pub(super) alive: u32,
}

#[derive(Default)]
pub struct Tallies(Vec<Option<Box<[Tally; PAGE]>>>);

impl Tallies {
    #[inline(always)]
    pub fn get(&self, routine: RoutineId) -> Option<&Tally> {
        Some(&self.0.get(routine.0 as usize / PAGE)?.as_ref()?[routine.0 as usize % PAGE])
    }

    #[inline(always)]
    pub fn get_mut(&mut self, routine: RoutineId) -> Option<&mut Tally> {
        Some(&mut self.0.get_mut(routine.0 as usize / PAGE)?.as_mut()?[routine.0 as usize % PAGE])
    }

    /// Begins the tally of a routine that is about to be called.
    pub fn begin(&mut self, routine: RoutineId, footprint: Footprint) {
        let index = routine.0 as usize;
        self.0.resize(self.0.len().max(index / PAGE + 1), None);
        let tally = Tally { footprint, greatest_frame: footprint.frame, ..Tally::default() };
        self.0[index / PAGE].get_or_insert_default()[index % PAGE] = tally;
    }

    /// Those of the routines that have been called, each after its routine's number.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Tally)> {
        let pages = self.0.iter().enumerate().filter_map(|(number, page)| Some((number * PAGE.., page.as_deref()?)));
        pages.flat_map(|(numbers, page)| numbers.zip(page)).filter(|(_, tally)| tally.max_alive > 0)
    }
}
