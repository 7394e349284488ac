//! What the tests share: building programs, running commands and reading events.

#[macro_use]
pub mod case;
mod caps;
mod event;
pub mod fuzz;
mod json;
mod launch;
mod target;
mod text;
mod trace;

pub use caps::Caps;
pub use event::{Address, Call, Kind};
pub use json::{address, json_lines, list, number};
pub use launch::{Launch, Outcome, Running, wait_until};
pub use target::{DEBUG, Target, project_file, stacklens};
pub use text::{words, words_in_svg};
pub use trace::Trace;
