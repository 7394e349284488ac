//! What CI holds a run against: budgets, and the report of an earlier run.

mod growth;

pub use growth::{Baseline, FrameGrowth, Growth, MaxGrowth, ThreadGrowth};

use super::depth::{Below, Depth, ThreadUse};
use globset::GlobMatcher;

/// How much stack some threads may use.
#[derive(Clone)]
pub struct Budget {
    /// Their names. None stands for all the others.
    pub names: Option<GlobMatcher>,
    /// How much.
    pub bytes: u64,
}

impl Budget {
    /// The last of `budgets` that is for all threads.
    pub fn general(budgets: &[Self]) -> Option<u64> {
        budgets.iter().rfind(|budget| budget.names.is_none()).map(|budget| budget.bytes)
    }

    /// The last of `budgets` whose pattern `fits`, or else the general one.
    pub fn choose(budgets: &[Self], fits: impl Fn(&GlobMatcher) -> bool) -> Option<u64> {
        let named = budgets.iter().rfind(|budget| budget.names.as_ref().is_some_and(&fits));
        named.map(|budget| budget.bytes).or_else(|| Self::general(budgets))
    }
}

impl Depth {
    /// Gives each thread its budget, which holds on each of its stacks.
    pub fn set_budgets(&mut self, budgets: &[Budget]) {
        for thread in &mut self.threads {
            thread.budget = Budget::choose(budgets, |names| thread.goes_by(names));
            thread.other_stacks.iter_mut().for_each(|other| other.budget = thread.budget);
        }
    }
}

impl ThreadUse {
    /// Whether `names` matches its name, or the function that it started at. A process's first thread is `main` too.
    pub fn goes_by(&self, names: &GlobMatcher) -> bool {
        /// The kernel cuts a name off here.
        const MAX_NAME_BYTES: usize = 15;
        let is_cut_from = |name: &str| name.len() == MAX_NAME_BYTES && names.glob().glob().starts_with(name);
        let name = self.name.as_deref().or(self.program());
        let all = [name, self.path.root(), (self.environment() > 0).then_some("main")];
        all.into_iter().flatten().any(|name| names.is_match(name)) || name.is_some_and(is_cut_from)
    }

    /// The name of its executable, without the folders.
    pub fn program(&self) -> Option<&str> {
        self.executable.as_deref()?.rsplit('/').next()
    }

    /// What the environment and the arguments take. Where that was not noted, it includes the start-up code.
    pub fn environment(&self) -> u64 {
        self.environment_bytes.unwrap_or(if self.path.root() == Some("main") { self.path.base_bytes } else { 0 })
    }

    /// Its peak without the environment, and to the byte. Whole pages would move with the environment's size.
    pub fn exact_bytes(&self) -> u64 {
        self.traced_bytes.max(self.written_bytes.unwrap_or(0).min(self.peak_bytes())).saturating_sub(self.environment())
    }

    /// What counts against its budget.
    pub fn budgeted_bytes(&self) -> u64 {
        if self.environment() > 0 { self.exact_bytes() } else { self.peak_bytes() }
    }

    /// Whether it used more than its budget.
    pub fn is_over_budget(&self) -> bool {
        self.budget.is_some_and(|budget| self.budgeted_bytes() > budget)
    }

    /// Whether it did on any of its stacks, or None if what was not measured of this one could decide that.
    pub fn verdict(&self) -> Option<bool> {
        let is_certain = match (self.below, self.budget) {
            (Below::Measured(_) | Below::Resident(_), _) | (_, None) => true,
            (Below::Between(_, at_most), Some(budget)) => {
                self.traced_bytes.saturating_add(at_most).saturating_sub(self.environment()) <= budget
            }
            (Below::Unknown, _) => false,
        };
        Some(self.stacks().any(Self::is_over_budget)).filter(|&is_over| is_over || is_certain)
    }
}
