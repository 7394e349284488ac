//! A run as data. The tracer or a recording supplies [`Record`]s and raw hits; [`Replay`] rebuilds the
//! control stacks, registers and memory from them, and shows each [`Event`] to an [`Observer`].

mod arguments;
mod arithmetic;
mod event;
mod exception;
#[doc(hidden)]
pub mod header;
mod heap;
mod log;
mod machine;
mod observer;
mod packed;
mod program;
mod provenance;
mod ranges;
mod record;
mod replay;
mod script;
mod shadow;
mod signal;
mod stack;
mod stack_note;
mod stores;
mod untyped;

pub use arguments::{Argument, Captured};
pub use arithmetic::Flags;
pub use event::{Event, Kind};
pub use exception::Exception;
pub use heap::{Heap, HeapBlock};
pub use log::Cutoff;
pub use machine::{Machine, OffStack};
pub use observer::{CountedCall, Observer};
pub use program::{Program, Routine, RoutineId};
pub(crate) use provenance::floor_since;
pub use provenance::{Access, Derivation, Provenance};
pub use record::{About, Cause, Detail, Status, Stream};
pub use replay::{OtherThreads, ThreadStack, Totals};
pub use shadow::{Stamp, Writer};
pub use signal::{Handler, Signal};
pub use stack::{Activation, ControlStack, Frames, Origin};
pub use stack_note::StackNote;
pub use stores::{Stores, Write};
pub use untyped::untyped_word;

pub(crate) use arithmetic::holds;
pub(crate) use packed::{Packable, PackedSlice, PackedVec};
pub(crate) use ranges::{overlap, word_at};
pub(crate) use record::{Escape, Landing, Region};
pub(crate) use shadow::span;
pub(crate) use signal::signal_name;

// What goes into a replay is no part of the library's interface. Tests forge it, and hold it against a real process.
#[doc(hidden)]
pub use {
    arithmetic::{Computation, Input, Move, Operation},
    heap::Allocator,
    log::{Address, Content, LOGGED_FLAGS, Op, Operand, Segment, Store, StoreKind, Stored},
    record::{Probe, Record, Role, Sink, Snapshot},
    replay::Replay,
};
