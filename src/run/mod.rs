//! A run as data. The tracer or a recording supplies [`Record`]s and raw hits; [`Replay`] rebuilds the
//! control stacks from them and shows each [`Event`] to an [`Observer`].

mod event;
pub mod header;
mod machine;
mod mirror;
mod packed;
mod program;
mod record;
mod replay;
mod signal;
mod stack;

pub use event::{Argument, Captured, Event, Glance, Kind, Observer};
pub use machine::Machine;
pub use mirror::MIRROR_PAGE;
pub use packed::{Packable, PackedSlice, PackedVec};
pub use program::{Program, Routine, RoutineId};
pub use record::{
    About, Cause, Demand, Detail, Escape, Landing, Probe, Record, Region, Role, Sink, Snapshot, Status, Stream,
};
pub use replay::{MissingSteps, Replay, Totals};
pub use signal::{Handler, Signal, signal_name};
pub use stack::{Activation, ControlStack, Frames, Origin};
