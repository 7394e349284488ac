//! The most stack that a program can use, from its file alone.
//!
//! Each function gets a `summary` from a `walk` with the interpreter of `state`, and `program` holds them all.
//! `tables` and `taken` find where pointers can lead.
//! `graph` joins the functions from the `roots` on, `cycles` finds the recursions, `longest` the deepest paths, and
//! `account` gathers what is said of each root.

mod account;
mod assumptions;
mod cycles;
mod graph;
mod known;
mod longest;
mod observer;
mod program;
mod roots;
mod state;
mod summary;
mod tables;
mod taken;
mod value;
mod walk;

pub use assumptions::{Assumptions, Targets, fits};
pub use observer::Observed;

use super::gate::Budget;
use crate::binary::{Image, Line, Links};
use account::Accounts;
use globset::GlobMatcher;
use graph::{Builder, Key};
use program::Program;
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use taken::Taken;

/// What stands for the functions whose addresses a library gives the program.
const FOREIGN: &str = "(by-pointer)";
/// Only so many roots have savings, and only so many functions of a cycle are named.
const MAX_SUGGESTING: usize = 8;
const MAX_CYCLE: usize = 50;

/// A function at which a stack begins, with its worst case.
pub struct Root {
    /// Its name.
    pub function: String,
    /// Why it is a root.
    pub kind: RootKind,
    /// The worst case through the program's own code, unless that has a gap.
    pub own_bytes: Option<u64>,
    /// The worst case with the libraries, unless there is any gap.
    pub bytes: Option<u64>,
    /// What the path takes. Open gaps count as nothing, and each open recursion is gone through once.
    pub at_least: u64,
    /// The deepest path.
    pub path: Vec<PathFrame>,
    /// What the analysis cannot see, by kind.
    pub gaps: Vec<Gap>,
    /// What is worth shrinking, the greatest saving first.
    pub savings: Vec<Saving>,
    /// From its CFA to the lowest frame of a run.
    pub measured: Option<u64>,
    /// What it may use.
    pub budget: Option<u64>,
}

/// Why a stack begins at a function. The first that applies is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RootKind {
    /// `main`, or a bare program's entry.
    Main,
    /// A thread starts there.
    Thread,
    /// It handles a signal.
    Handler,
    /// It is given to `makecontext`.
    Coroutine,
    /// It runs before `main`.
    Constructor,
    /// It runs in `exit`.
    Exit,
    /// A shared library exports it.
    Export,
    /// Its address is taken, and only a library can call it.
    Callback,
    /// The user asked for it.
    Chosen,
}

/// A frame of a path.
pub struct PathFrame {
    /// Whose it is.
    pub function: String,
    /// Its size. One that makes a tail call has none.
    pub bytes: u64,
    /// How many such frames there are, in a recursion.
    pub times: u64,
    /// It is the deepest of the functions that a pointer may lead to.
    pub is_indirect: bool,
    /// It stands for a library, and its size is the user's.
    pub is_library: bool,
    /// Where the function is declared.
    pub line: Option<Line>,
}

/// What a path would lose with one frame empty.
pub struct Saving {
    /// Whose frame it is.
    pub function: String,
    /// Its size now.
    pub frame_bytes: u64,
    /// How much lower the root's worst case would be.
    pub saves: u64,
    /// The largest frame of another path, if that would be the deepest then.
    pub rival: Option<String>,
    /// The declaration of a variable that takes much of the frame.
    pub variable: Option<String>,
}

/// Something that the code does not tell.
pub struct Gap {
    /// What.
    pub kind: GapKind,
    /// Where: the first function of a recursion, the one with the pointer or the `alloca`, or the library's.
    pub function: String,
    /// What stands in for it. Without one the gap is open.
    pub closure: Option<Closure>,
    /// Of an open recursion.
    pub turn: Option<Turn>,
    /// Of an open call through a pointer.
    pub doubt: Option<Doubt>,
    /// Of a library's function: the nearest function that calls it.
    pub caller: Option<String>,
}

/// What the code does not tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GapKind {
    /// How often a cycle of calls goes round.
    Recursion,
    /// How large a frame is.
    Dynamic,
    /// Where a call through a pointer leads.
    Indirect,
    /// What a library takes.
    Library,
}

/// What closes a gap.
#[derive(Clone, Copy)]
pub enum Closure {
    /// The user says how often one path enters the function.
    Depth(u64),
    /// The user says what it takes.
    Bytes(u64),
    /// The user names the targets.
    Functions,
    /// The targets are taken to be those of a run.
    Recording,
}

/// Why a call through a pointer is open.
#[derive(Clone, Copy, PartialEq)]
pub enum Doubt {
    /// It may lead to code that the file does not show.
    Unknown,
    /// One of the functions that it may lead to leads back to it.
    MayRecurse,
}

/// Once round a recursion, by its dearest route.
#[derive(Clone)]
pub struct Turn {
    /// The first functions on the way.
    pub cycle: Vec<String>,
    /// What all of them take.
    pub bytes: u64,
    /// It depends on no call through a pointer.
    pub is_certain: bool,
    nodes: std::rc::Rc<[usize]>,
}

impl PathFrame {
    /// What all its frames take.
    pub fn total(&self) -> u64 {
        self.bytes.saturating_mul(self.times)
    }
}

impl Turn {
    /// How many functions are on the way.
    pub fn length(&self) -> usize {
        self.nodes.len()
    }
}

impl Root {
    /// The gaps that nothing closes.
    pub fn open(&self) -> impl Iterator<Item = &Gap> {
        self.gaps.iter().filter(|gap| gap.closure.is_none())
    }

    /// Takes the one of `budgets` that is for it.
    pub fn set_budget(&mut self, budgets: &[Budget]) {
        self.budget = Budget::choose(budgets, |names| self.goes_by(names));
    }

    /// Whether `names` matches its function. Rust's `app::main` is `main` too.
    pub fn goes_by(&self, names: &GlobMatcher) -> bool {
        fits(names, &self.function) || self.kind == RootKind::Main && names.is_match("main")
    }

    /// Whether it can use more than its budget, or None if an open gap could decide that.
    pub fn verdict(&self) -> Option<bool> {
        let is_over = self.budget.is_some_and(|budget| self.at_least > budget);
        (is_over || self.budget.is_none() || self.bytes.is_some()).then_some(is_over)
    }
}

/// The roots of `image`, by kind and then the deepest first. If any are `chosen`, they are the only ones.
///
/// Fails with a pattern of `chosen`, or of the targets in `assumptions`, that no function fits.
pub fn bound(
    image: &Image,
    chosen: &[GlobMatcher],
    assumptions: &Assumptions,
    observed: &Observed,
) -> Result<Vec<Root>, String> {
    let links = Links::of(image);
    let program = Program::read(image, &links);
    if let Some(names) = chosen.iter().chain(assumptions.targets()).find(|it| program.named(it).next().is_none()) {
        return Err(names.glob().to_string());
    }
    let first = roots::first_functions(&program);
    let is_library = first.iter().all(|&(_, kind)| kind != RootKind::Main);
    let starts = first.iter().map(|&(entry, _)| entry).chain(links.destructors.iter().copied());
    let taken = Taken::find(&program, starts, is_library);
    let build = |narrowed: &FxHashSet<_>| {
        let builder = Builder::new((&program, &taken), assumptions, (observed, narrowed));
        let (mut graph, roots) = builder.build(&first, chosen);
        let components = cycles::order(&mut graph);
        (graph, roots, components)
    };
    let mut built = build(&FxHashSet::default());
    // A run shows only some of the targets, so it is believed only where the code gives no bound.
    if observed.image.is_some() {
        let doubted = built.0.iter().filter(|(_, node)| node.doubt.is_some());
        built =
            build(&doubted.filter_map(|(key, _)| if let Key::Function(at) = key { Some(*at) } else { None }).collect());
    }
    let (graph, mut roots, components) = built;
    let accounts = Accounts::new(&program, &graph, &components);
    roots.sort_by_key(|&(node, kind)| (kind, Reverse(accounts.bytes(node))));
    let account = |(index, (node, kind))| accounts.root(node, kind, observed, index < MAX_SUGGESTING);
    Ok(roots.into_iter().enumerate().map(account).collect())
}
