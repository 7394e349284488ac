//! A run as data. The tracer or a recording supplies [`Record`]s and raw hits; [`Replay`] rebuilds the
//! control stacks, registers and memory from them, and shows each [`Event`] to an [`Observer`].

mod arithmetic;
mod event;
pub mod header;
mod log;
mod machine;
mod packed;
mod program;
mod record;
mod replay;
mod shadow;
mod signal;
mod stack;

pub use arithmetic::{Computation, Flags, Input, Move, Operation};
pub use event::{Argument, Captured, Event, Glance, Kind, Observer};
pub use log::{Address, Content, Cutoff, LOGGED_FLAGS, Op, Operand, Segment, Store, StoreKind, Stored};
pub use machine::Machine;
pub use packed::{Packable, PackedSlice, PackedVec};
pub use program::{Program, Routine, RoutineId};
pub use record::{About, Cause, Detail, Escape, Landing, Probe, Record, Region, Role, Sink, Snapshot, Status, Stream};
pub use replay::{Replay, Totals};
pub use shadow::{Stamp, Writer};
pub use signal::{Handler, Signal, signal_name};
pub use stack::{Activation, ControlStack, Frames, Origin};
