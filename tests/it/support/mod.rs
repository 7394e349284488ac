//! What the tests share: building programs, running commands and reading events.

#[macro_use]
pub mod case;
mod caps;
mod event;
pub mod fuzz;
mod json;
mod launch;
mod target;
mod trace;

pub use caps::Caps;
pub use event::{Address, Call, Kind};
pub use json::{address, list, number};
pub use launch::{Launch, Outcome, Running, wait_until};
pub use target::{DEBUG, Target, project_file, stacklens};
pub use trace::Trace;
