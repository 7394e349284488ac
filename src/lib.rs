//! Traces a native x86-64 Linux program, and rebuilds its real control stack and activation tree.
//!
//! Data flows one way, and each module uses only those before it in this list:
//! [`binary`], [`unwind`], [`run`], [`process`], [`tracer`], [`subject`], [`analysis`], [`view`], [`cli`].
#![warn(missing_docs)]

pub mod analysis;
pub mod binary;
pub mod cli;
pub mod process;
pub mod run;
pub mod subject;
pub mod tracer;
pub mod unwind;
pub mod view;
