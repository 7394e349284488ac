//! What the user says of the things that a bound cannot see.

use super::GapKind::{self, *};
use globset::GlobMatcher;
use std::cell::Cell;

/// One for each [`super::GapKind`].
#[derive(Default)]
pub struct Assumptions {
    /// How often one path enters a function.
    pub recursion: ByName<u64>,
    /// Where a function's calls through pointers lead.
    pub indirect: ByName<Targets>,
    /// What a function allocates at run time, in all.
    pub dynamic: ByName<u64>,
    /// What a library's function takes, with all that it calls.
    pub library: ByName<u64>,
}

impl Assumptions {
    /// The patterns that name targets.
    pub(super) fn targets(&self) -> impl Iterator<Item = &GlobMatcher> {
        self.indirect.0.iter().flat_map(|(_, targets, _)| match targets {
            Targets::Functions(names) => &names[..],
            Targets::Bytes(_) => &[],
        })
    }

    /// The patterns that no function has matched, each after its kind.
    pub fn unused(&self) -> impl Iterator<Item = (GapKind, &str)> {
        let sized = [(Recursion, &self.recursion), (Dynamic, &self.dynamic), (Library, &self.library)];
        let sized = sized.into_iter().flat_map(|(kind, all)| all.unused().map(move |names| (kind, names)));
        sized.chain(self.indirect.unused().map(|names| (Indirect, names)))
    }
}

/// Where calls through a pointer lead.
#[derive(Clone)]
pub enum Targets {
    /// To code that takes no more than this.
    Bytes(u64),
    /// To functions of these names.
    Functions(Vec<GlobMatcher>),
}

/// Values for the functions whose names match. The last pattern that does decides.
pub struct ByName<T>(Vec<(GlobMatcher, T, Cell<bool>)>);

impl<T> Default for ByName<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> FromIterator<(GlobMatcher, T)> for ByName<T> {
    fn from_iter<I: IntoIterator<Item = (GlobMatcher, T)>>(all: I) -> Self {
        Self(all.into_iter().map(|(names, value)| (names, value, Cell::new(false))).collect())
    }
}

/// Whether `names` is `name`, which may have brackets, or is a pattern for it.
pub fn fits(names: &GlobMatcher, name: &str) -> bool {
    names.is_match(name) || names.glob().glob() == name
}

impl<T> ByName<T> {
    pub(super) fn get(&self, name: &str) -> Option<&T> {
        let matching = self.0.iter().filter(|(names, ..)| fits(names, name));
        matching.fold(None, |_, (_, value, is_used)| {
            is_used.set(true);
            Some(value)
        })
    }

    fn unused(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(.., is_used)| !is_used.get()).map(|(names, ..)| names.glob().glob())
    }
}
