//! Runs a program and reports what it does to a [`Sink`].
//!
//! `plan` decides which instructions get probes. At `--detail calls`, `patch` puts those into the program's code. Above
//! it, `log` translates all the code that runs. `session` installs either, and serves the program's stops.

mod buffer;
mod call_traps;
mod log;
mod patch;
mod plan;
mod secrets;
mod session;
mod snapshot;
mod space;
mod stack_copy;
mod x86;

use crate::{
    binary::{Catalog, Function, Image},
    process::{Launch, LaunchError, Stopper},
    run::{Cutoff, Detail, Sink, Status, header},
};
use globset::GlobSet;
use std::{
    path::{Path, PathBuf},
    rc::Rc,
};

/// How probes fire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Firing {
    /// Jumps, unless the program leaves no room for them
    #[default]
    Auto,
    /// An int3 and a stop at every probe
    Trap,
    /// Jumps to code that records without a stop
    Jump,
}

/// Which functions are traced.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// If any, only the functions that match one of these.
    pub only: GlobSet,
    /// None of the functions that match one of these.
    pub skip: GlobSet,
    /// The shared libraries to trace too, by file name or path.
    pub libraries: GlobSet,
    /// Show calls of untraced functions as leaves.
    pub library_calls: bool,
}

impl Selection {
    fn takes(&self, function: &Function) -> bool {
        let is_in = |set: &GlobSet| function.names().any(|name| set.is_match(name));
        let is_wanted = if self.only.is_empty() { function.own } else { function.can_be_traced() && is_in(&self.only) };
        is_wanted && !is_in(&self.skip)
    }

    /// Whether the shared library at `path` is traced.
    pub fn takes_library(&self, path: &Path) -> bool {
        self.libraries.is_match(path) || path.file_name().is_some_and(|name| self.libraries.is_match(name))
    }
}

/// The usual [`Options::max_steps`].
pub const MAX_STEPS: u64 = 1_000_000_000;

/// What to capture, and how.
#[derive(Clone, Debug)]
pub struct Options {
    /// The most that is captured.
    pub detail: Detail,
    /// How probes fire.
    pub firing: Firing,
    /// Which functions have them.
    pub selection: Selection,
    /// Report each time that a function moves rsp below where its prologue left it.
    pub growth: bool,
    /// Sample each stack as it grows in code without probes.
    pub sampling: bool,
    /// The write log ends after about so many steps: traced instructions, and writes by other code.
    pub max_steps: u64,
    /// The observer shows events as they come, so none may be held back while the program waits.
    pub streaming: bool,
    /// Ends the run early.
    pub stopper: Stopper,
}

impl Default for Options {
    fn default() -> Self {
        let (detail, firing, selection, stopper) = Default::default();
        Self {
            detail,
            firing,
            selection,
            growth: false,
            sampling: false,
            max_steps: MAX_STEPS,
            streaming: false,
            stopper,
        }
    }
}

impl Options {
    /// Whether an executable gets probes. A stripped one that is not the TARGET is most often a shell or a tool, whose
    /// calls would bury those that matter, and with `--lib` it is only the libraries' host. Where samples will do, a
    /// large one without debug info is not worth the time that its probes take.
    fn takes_executable(&self, program: &Image, is_subject: bool) -> bool {
        const MAX_STRIPPED_BYTES: u64 = 512 << 10;
        const MAX_NAMED_BYTES: u64 = 4 << 20;
        let is_chosen = !self.selection.only.is_empty();
        if program.is_stripped() {
            let is_left_to_samples = self.sampling && program.code_bytes() > MAX_STRIPPED_BYTES;
            return is_subject && (is_chosen || self.selection.libraries.is_empty() && !is_left_to_samples);
        }
        let undescribed = program.functions().iter().filter(|it| !it.has_debug_info() && self.selection.takes(it));
        let bytes = undescribed.flat_map(|function| &function.ranges).map(|range| range.end - range.start);
        is_chosen || !self.sampling || bytes.sum::<u64>() <= MAX_NAMED_BYTES
    }

    fn jumps(&self) -> bool {
        self.firing != Firing::Trap && buffer::pool_bytes().is_some()
    }
}

/// How a run went.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    /// How the first process ended.
    pub status: Option<Status>,
    /// How many functions had probes.
    pub functions: u64,
    /// How many instructions had probes.
    pub sites: u64,
    /// How many of them fire by a trap.
    pub trap_sites: u64,
    /// How often a trap stopped a thread.
    pub traps: u64,
    /// Why the write log ended before the run did.
    pub cutoff: Option<Cutoff>,
}

/// Why a program could not be traced. Each message ends with the remedy.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each has its message")]
pub enum TraceError {
    #[error(transparent)]
    Launch(#[from] LaunchError),
    #[error("could not be traced: {0}; if it limits its own memory or system calls, try --probes trap")]
    System(#[from] nix::Error),
    #[error("has more than {0} threads and processes at once; trace it with --probes trap")]
    TooManyThreads(usize),
    #[error(
        "needs more than {} probes; narrow them with --only or --skip, or ask for less --detail",
        header::MAX_PROBES
    )]
    TooManyProbes,
    #[error("sets the gs register, which jump probes need; trace it with --probes trap")]
    UsesGs,
    #[error("controls a process with ptrace, and a process can have only one tracer; trace that process by itself")]
    UsesPtrace,
    #[error("would run {} without its setuid rights or capabilities; run stacklens as root", .0.display())]
    Privileged(PathBuf),
    #[error("turns on a shadow stack, which probes would break; run it without glibc.cpu.hwcaps=SHSTK")]
    ShadowStack,
}

/// Runs a program to the end of its last process.
///
/// It reaps any child that the calling thread has, so give it a thread of its own if there are others.
#[doc(hidden)]
pub fn trace(
    launch: &Launch,
    options: &Options,
    catalog: &Rc<Catalog>,
    sink: &mut dyn Sink,
) -> Result<Summary, TraceError> {
    session::run(launch, options, catalog, sink)
}
