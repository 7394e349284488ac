//! What the tracer learns of a thread and its stacks, in a run that reports growth.

use serde::{Deserialize, Serialize};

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
}
