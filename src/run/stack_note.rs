//! What the tracer learns of a thread and its stacks, in a run that reports growth.

use super::Snapshot;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Recordings store this, so variants are only ever appended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum StackNote {
    /// The thread has begun, or has a new program.
    Began {
        /// The file that its process runs.
        executable: String,
        /// What the kernel put at the top of its stack: the environment and the arguments.
        environment_bytes: u64,
    },
    /// The thread is about to end, and has been given this name.
    Named(String),
    /// The thread has given its signal handlers this stack.
    SignalStack(Range<u64>),
    /// The thread has given a coroutine this stack.
    CoroutineStack(Range<u64>),
    /// The thread has mapped this memory, which may be for a stack.
    Mapped(Range<u64>),
    /// The thread has made these pages of a mapping unusable.
    Guard(Range<u64>),
    /// The thread's stack is deeper than it has ever been, and a sample has been taken.
    Sampled,
    /// The last of those samples.
    LastSample(Box<Snapshot>),
    /// The thread makes a system call with this rsp, which is not on its own stack.
    Reached(u64),
    /// A handler is ending, and has written no lower than this on the signal stack whose top is given.
    HandlerWrote {
        /// The top of the stack.
        top: u64,
        /// An address on it, or past its end.
        lowest: u64,
    },
    /// The dynamic linker has found the libraries, and what it wrote on the way has been reported.
    Loaded,
}
