//! What the tracer reports, before anything is made of it.
//!
//! Recordings store these types, so fields and variants are only ever appended.

use super::{Content, Cutoff, Op, Signal, StackNote};
use crate::{
    binary::{Mapping, RuntimeAddr, Source},
    unwind::Registers,
};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// How much of a run is captured. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
pub enum Detail {
    /// Calls and returns, with registers, arguments and results
    #[default]
    Calls,
    /// Also every write to memory, and so the frames, the statics and the heap
    Frames,
    /// Also each source line
    Lines,
    /// Also each instruction
    Instructions,
}

impl std::fmt::Display for Detail {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// What is known of a run before it starts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct About {
    /// What the user called the program.
    pub name: String,
    /// What built it, such as `gcc 12.2 -O0`.
    pub build: Option<String>,
    /// The most that is captured.
    pub detail: Detail,
    /// Each move of rsp below a prologue's is reported.
    pub growth: bool,
}

/// Receives a run.
pub trait Sink {
    /// Something other than a hit happened.
    fn record(&mut self, record: Record);

    /// A thread hit probes. Each hit is a [`super::header`], then rsp, then a word for each of the probe's sources.
    fn hits(&mut self, thread: u32, words: &[u64]);

    /// Whether it has no use for the rest of the run.
    fn is_done(&self) -> bool;

    /// Whether it has no work under way on another thread.
    fn is_idle(&self) -> bool {
        true
    }
}

/// A place in the code that reports when it is reached.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    /// The instruction that it fires before.
    pub address: RuntimeAddr,
    /// What reaching it means.
    pub role: Role,
    /// The words that it captures.
    pub sources: Vec<Source>,
}

/// What it means to reach a probe.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// A function's first instruction. Its sources start with rbp and the return address.
    Entry {
        /// The compiler did not drop the function's result.
        keeps_result: bool,
        /// It can jump to another traced function, and no probe says when.
        tail_jumps: bool,
    },
    /// The frame is complete.
    Built,
    /// The frame is about to be taken down.
    Leaving,
    /// A `ret`. Its sources start with the return address.
    Return,
    /// A jump that may leave for untraced code. If its source is a condition, only when that holds.
    Tail,
    /// A return address, where a call that left by such a jump ends.
    Resume,
    /// A place that control can reach from any depth.
    Landing(Landing),
    /// A call that will not simply return.
    Escape(Escape),
    /// rsp has gone lower than the prologue put it.
    Grown,
    /// A call of, or a jump to, an untraced function. Its sources are rbp and, for a jump, the return
    /// address and any condition.
    LibraryCall {
        /// The callee.
        name: String,
        /// The next instruction, for a call.
        returns_to: Option<RuntimeAddr>,
    },
    /// A source line starts.
    Line,
    /// Any instruction. Only format 1 has these.
    Instruction,
    /// A run of code in the write log. The word in rsp's place is the first that its operations take.
    Run(Vec<Op>),
    /// A call of `makecontext`. Its sources are the start and the size of the context's stack.
    MakesContext,
    /// A call that throws a C++ exception. It has no sources if it throws the current one again.
    Throw,
    /// The call with which a `catch` begins.
    Catch,
}

impl Role {
    /// Whether it captures nothing, and matters only beside the write log.
    pub fn is_mark(&self) -> bool {
        matches!(self, Self::Built | Self::Leaving | Self::Line)
    }
}

/// How control reaches a [`Role::Landing`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Landing {
    /// `setjmp` returns.
    Setjmp,
    /// The unwinder runs a `catch` or a destructor.
    Pad,
    /// `swapcontext` or `getcontext` returns.
    Context,
    /// The `setjmp` of `pthread_cleanup_push` returns, as it does again when the thread is cancelled.
    Cleanup,
}

/// Where a [`Role::Escape`] leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Escape {
    /// `longjmp`.
    Longjmp,
    /// Back into the unwinder.
    Unwinder,
    /// `pthread_exit`.
    ThreadExit,
    /// Another machine stack.
    Switch,
}

/// Why an activation ended without returning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cause {
    /// `longjmp` passed over it.
    Longjmp,
    /// A C++ exception did.
    Exception,
    /// A Rust panic did.
    Panic,
    /// The process or the thread exited.
    Exit,
    /// The thread called `pthread_exit`, or was cancelled.
    PthreadExit,
    /// The process became another program.
    Exec,
    /// A signal killed the process.
    Signal,
    /// Its return address was overwritten, so its `ret` went elsewhere.
    Overwritten,
    /// stacklens ended the program.
    Stopped,
    /// Its coroutine was never resumed, and the stack was used again.
    Abandoned,
}

impl Cause {
    /// The word that reports use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Longjmp => "longjmp",
            Self::Exception => "exception",
            Self::Panic => "panic",
            Self::Exit => "exit",
            Self::PthreadExit => "pthread_exit",
            Self::Exec => "exec",
            Self::Signal => "signal",
            Self::Overwritten => "overwritten",
            Self::Stopped => "stopped",
            Self::Abandoned => "abandoned",
        }
    }
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    /// It exited with this code.
    Code(i32),
    /// This signal killed it.
    Signal(i32),
    /// stacklens killed it: time ran out, the user interrupted, or the report was complete.
    Stopped,
}

/// One of the program's output streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// Bytes of the program's memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Region {
    pub start: u64,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// A stopped thread. It belongs to the hits, the signal or the end that the thread reports next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// With rip as the program would have it, never inside a probe.
    pub registers: Registers,
    /// rflags.
    pub flags: u64,
    /// xmm0 to xmm15.
    pub xmm: Vec<u128>,
    /// Stack memory.
    pub stack: Vec<Region>,
    /// What `char` pointers lead to outside the stack.
    pub texts: Vec<Region>,
}

impl Snapshot {
    /// How far below rsp one reads: the red zone, and enough more to show a frame that has just died.
    pub const BELOW_RSP: u64 = 512;
    /// Its stack memory starts at a multiple of this.
    pub const ALIGNMENT: u64 = 1024;
}

/// Everything that happens in a run but hits. Processes, threads and probes are numbered in order of
/// appearance: the first two from 1, probes from 0.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[doc(hidden)]
pub enum Record {
    /// A thread starts. If its process is new too, it is a copy of the thread that it was `forked_from`.
    Thread {
        process: u32,
        stack: Range<u64>,
        forked_from: Option<u32>,
    },
    /// A thread's process has a new program, and the thread a new stack.
    Exec {
        thread: u32,
        path: String,
        stack: Range<u64>,
    },
    /// The files that a process has loaded have changed.
    Modules {
        process: u32,
        mappings: Vec<Mapping>,
    },
    /// More probes, in modules that this process has.
    Probes {
        process: u32,
        probes: Vec<Probe>,
    },
    /// All that is known of a thread that is not logged: at its crash, or in format 1 at each event.
    Snapshot {
        thread: u32,
        snapshot: Snapshot,
    },
    /// A logged thread is stopped, perhaps in a library. The snapshot has no memory.
    Registers {
        thread: u32,
        snapshot: Snapshot,
    },
    Signal {
        thread: u32,
        signal: Signal,
    },
    /// A handler has returned, and the thread goes on with this rsp.
    SignalReturn {
        thread: u32,
        rsp: u64,
    },
    Output {
        thread: u32,
        stream: Stream,
        bytes: Vec<u8>,
    },
    /// A thread is about to read standard input.
    AwaitsInput {
        thread: u32,
    },
    ThreadEnd {
        thread: u32,
        cause: Cause,
    },
    /// A process has ended. `thread` was its main thread.
    Exit {
        thread: u32,
        status: Status,
    },
    /// See [`super::Kind::Written`].
    Written {
        thread: u32,
        lowest: u64,
        stale: bool,
    },
    /// A main thread has changed its stack limit.
    Bounds {
        thread: u32,
        stack: Range<u64>,
    },
    /// From now on, each write to the memory of the thread's process is logged.
    LogBegins {
        thread: u32,
    },
    LogEnds {
        thread: u32,
        cutoff: Cutoff,
    },
    /// A new process has the very memory of the thread that made it, as after `vfork`.
    SharesMemory {
        thread: u32,
        with: u32,
    },
    Memory {
        thread: u32,
        start: u64,
        content: Content,
    },
    /// An entry of the log that the tracer has made: of a run that was interrupted, or of a step at a trap.
    Fragment {
        thread: u32,
        ops: Vec<Op>,
        words: Vec<u64>,
    },
    /// The bases of fs and gs.
    Segments {
        thread: u32,
        bases: [u64; 2],
    },
    Stack {
        thread: u32,
        note: StackNote,
    },
}
