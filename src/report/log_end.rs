//! What every report says when the write log has ended before the run did.

use super::words::{counted, grouped, sentence};
use crate::run::Cutoff;

/// The early end of the write log.
#[derive(Clone, Copy, Debug)]
pub struct LogEnd {
    /// Why it ended.
    pub cutoff: Cutoff,
    /// The last event that it covers, if the pass that met it was still numbering events.
    pub seq: Option<u64>,
}

impl LogEnd {
    /// The cause, what is lost, and the remedy if there is one.
    pub fn clause(self) -> String {
        let (why, remedy) = match self.cutoff {
            Cutoff::Limit(steps) => {
                (format!("at the limit of {}", counted(steps, "step")), "; --max-steps raises the limit")
            }
            Cutoff::Instruction(address) => (format!("at an instruction that it cannot follow, at {address:#x}"), ""),
            Cutoff::GeneratedCode => ("because the program keeps running code that it can rewrite".to_owned(), ""),
            Cutoff::UnseenWrites => {
                ("at a system call that lets memory change unseen, such as io_uring's".to_owned(), "")
            }
        };
        let when = self.seq.map_or("that".to_owned(), |seq| format!("event {}", grouped(seq)));
        format!("the write log ended {why}, so after {when} only calls and the run's end are known{remedy}")
    }

    /// The same, to stand alone.
    pub fn sentence(self) -> String {
        sentence(&self.clause())
    }

    /// The cause, as JSON names it.
    pub fn reason(self) -> &'static str {
        match self.cutoff {
            Cutoff::Limit(_) => "max_steps",
            Cutoff::Instruction(_) => "instruction",
            Cutoff::GeneratedCode => "generated_code",
            Cutoff::UnseenWrites => "unseen_writes",
        }
    }
}
