//! Traces a native x86-64 Linux program, and rebuilds its real control stack and activation tree.
//!
//! Data flows one way, and each module uses only those before it in this list:
//! [`binary`], [`value`], `code`, [`unwind`], [`run`], `recording`, [`process`], [`tracer`], [`subject`], `frozen`,
//! [`analysis`], `report`, `view`, [`cli`].
//!
//! A [`subject::Subject`] is a program or a recording, and shows its events to any [`run::Observer`]:
//!
//! ```
//! use stacklens::{
//!     analysis::tree::{Limits, Tree},
//!     process::Launch,
//!     run::{Event, Kind, Observer},
//!     subject::Subject,
//!     tracer::Options,
//! };
//!
//! struct Deepest(usize);
//!
//! impl Observer for Deepest {
//!     fn event(&mut self, event: &Event<'_>) {
//!         if let Kind::Call = event.kind {
//!             self.0 = self.0.max(event.stack.depth());
//!         }
//!     }
//! }
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("fib");
//! # std::process::Command::new("cc").args(["-g", "samples/fib.c", "-o"]).arg(&path).status()?;
//! let launch = Launch { path, arguments: vec!["fib".into(), "3".into()], ..Launch::default() };
//! let mut observers = (Deepest(0), Tree::new(Limits::NONE));
//! Subject::open(launch, Options::default())?.observe(&mut observers)?;
//!
//! let (Deepest(depth), tree) = observers;
//! let labels: Vec<_> = tree.nodes.iter().map(|node| node.label.as_str()).collect();
//! assert_eq!(labels, ["main", "fib(3)", "fib(2)", "fib(1)", "fib(0)", "fib(1)"]);
//! assert_eq!(depth, 4);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![deny(missing_docs)]

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
compile_error!("stacklens runs on x86-64 Linux only; docs/installing.md says what works on other machines");

pub mod analysis;
pub mod binary;
pub mod cli;
mod code;
mod frozen;
pub mod process;
mod recording;
#[doc(hidden)]
pub mod report;
pub mod run;
pub mod subject;
pub mod tracer;
pub mod unwind;
pub mod value;
#[doc(hidden)]
pub mod view;
