//! A straight run of steps, and where it leads.

use super::{
    flow::{Action, Condition, Flow},
    step::{Step, Word},
};
use crate::{
    binary::{
        Source,
        register::{RCX, Register},
    },
    run::header,
};

/// Keeps a run's steps countable in a byte.
const MAX_STEPS: usize = 64;
/// The words of one entry: as many as a hit can have.
const MAX_WORDS: usize = 1 + header::MAX_SOURCES;

/// The probes at an instruction that have fired already, or must not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Skip {
    #[default]
    Nothing,
    /// A loop's branch to a function's first byte is no call.
    Entry,
    /// The instruction was interrupted, and runs again.
    Probes,
}

/// A way to begin an instruction. Each has its own translation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Point {
    pub address: u64,
    pub skip: Skip,
    /// It is traced code, and control comes from where registers are not logged.
    pub arriving: bool,
    /// A probe there has faulted, so the tracer must capture its words.
    pub trapped: bool,
}

impl Point {
    pub fn at(address: u64) -> Self {
        Self { address, skip: Skip::Nothing, arriving: false, trapped: false }
    }
}

/// How a run ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Jump(Point),
    Branch {
        condition: Condition,
        taken: Point,
        otherwise: Point,
    },
    /// To the target that the last step has put aside.
    Indirect,
    /// To the program's own instruction at this address, which enters the kernel or faults.
    Native(u64),
    /// The log must end here.
    Unsupported(u64),
}

/// Steps that share one entry in the log.
pub struct Run {
    pub steps: Vec<Step>,
    pub exit: Exit,
    /// It has one step, whose words the tracer captures at a trap.
    pub trapped: bool,
    /// Where its code starts, and where the tracer lets a thread in once it has done what the first step needs.
    pub start: u64,
    pub ready: u64,
}

impl Step {
    /// Whether only the tracer can log it, even where probes are jumps.
    pub fn needs_tracer(&self) -> bool {
        self.opaque || self.point.trapped || self.words.len() > MAX_WORDS
    }

    /// Whether its code needs a register beside the cursor's, which is `cursor`.
    fn needs_temporary(&self, cursor: Option<Register>) -> bool {
        let is_direct = |word: &Word| match *word {
            Word::Source(Source::Register(register)) => Some(register) != cursor,
            Word::Source(Source::XmmHigh(_)) | Word::Flags => true,
            _ => false,
        };
        self.instruction.is_ip_rel_memory_operand()
            || self.action == Action::Push
            || matches!(self.flow, Flow::Indirect(_))
            || cursor.is_some() && !self.words.iter().all(is_direct)
    }
}

impl Run {
    /// Whether `step` can follow `steps` in one run.
    pub fn has_room(steps: &[Step], step: &Step) -> bool {
        let uses = steps.iter().fold(step.uses, |uses, step| uses | step.uses);
        let words: usize = steps.iter().chain([step]).map(|step| step.words.len()).sum();
        steps.len() < MAX_STEPS && words <= MAX_WORDS && uses.count_zeros() >= 2 && !step.is_tail
    }

    /// Whether its own code writes an entry.
    pub fn has_entry(&self) -> bool {
        !self.trapped && self.steps.iter().any(|step| !step.ops.is_empty())
    }

    /// The registers that its code borrows: for the cursor, and for all else. No step uses either.
    pub fn scratch(&self) -> [Option<Register>; 2] {
        let uses = self.steps.iter().fold(0, |uses, step| uses | step.uses);
        // The test for a full buffer needs the cursor in rcx.
        let candidates = [RCX].into_iter().chain((0..16).rev().map(Register).filter(|&register| register != RCX));
        let mut free = candidates.filter(|register| uses >> register.0 & 1 == 0);
        let cursor = self.has_entry().then(|| free.next()).flatten();
        [cursor, self.steps.iter().any(|step| step.needs_temporary(cursor)).then(|| free.next()).flatten()]
    }

    /// Whether its last step is traced code.
    pub fn ends_in_own_code(&self) -> bool {
        self.steps.last().is_some_and(|last| last.own)
    }
}
