//! The pages of shadow memory, by their numbers.

use super::page::Page;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use std::{cell::Cell, rc::Rc};

const HINTS: usize = 64;

/// A map that remembers where it last found a page, since nearly every access goes to one of a few.
#[derive(Clone)]
pub(super) struct PageTable {
    pages: IndexMap<u64, Rc<Page>, FxBuildHasher>,
    /// Indices in `pages`, by the low bits of a page's number. Any may be out of date.
    hints: [Cell<u32>; HINTS],
}

impl Default for PageTable {
    fn default() -> Self {
        Self { pages: IndexMap::default(), hints: [const { Cell::new(0) }; _] }
    }
}

impl PageTable {
    #[inline(always)]
    fn index_of(&self, number: u64) -> Option<usize> {
        let hint = self.hints[number as usize % HINTS].get() as usize;
        if self.pages.get_index(hint).is_some_and(|(found, _)| *found == number) {
            Some(hint)
        } else {
            self.search(number)
        }
    }

    #[cold]
    #[inline(never)]
    fn search(&self, number: u64) -> Option<usize> {
        self.pages.get_index_of(&number).inspect(|&index| self.hints[number as usize % HINTS].set(index as u32))
    }

    #[inline(always)]
    pub fn get(&self, number: u64) -> Option<&Page> {
        Some(self.pages.get_index(self.index_of(number)?)?.1)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, number: u64) -> Option<&mut Rc<Page>> {
        let index = self.index_of(number)?;
        Some(self.pages.get_index_mut(index)?.1)
    }

    pub fn insert(&mut self, number: u64, page: Rc<Page>) {
        self.pages.insert(number, page);
    }

    pub fn remove(&mut self, number: u64) -> Option<Rc<Page>> {
        self.pages.swap_remove(&number)
    }

    pub fn numbers(&self) -> impl ExactSizeIterator<Item = u64> {
        self.pages.keys().copied()
    }

    pub fn retain(&mut self, keeps: impl Fn(u64) -> bool) {
        self.pages.retain(|&number, _| keeps(number));
    }
}
