//! Tests of the `stacklens` command, through its arguments and its JSON alone.
//!
//! `cargo test` needs only a C compiler. Tests that need more are ignored, with the reason;
//! `cargo test -- --include-ignored` runs them too.

#[macro_use]
mod support;
#[path = "../workloads/mod.rs"]
mod workloads;

mod assembly;
mod bad_input;
mod binaries;
mod bound;
mod building;
mod cases;
mod compare;
mod control_flow;
mod convention;
mod corrupt_heaps;
mod crashes;
mod damaged_baselines;
mod damaged_files;
mod depth;
mod environment;
mod exit_status;
mod figures;
mod forged_recordings;
mod format_versions;
mod frames;
mod gate;
mod handouts;
mod languages;
mod laws;
mod layers;
mod libraries;
mod lifecycle;
mod locals;
mod log_end;
mod manual;
mod marking;
mod matrix;
mod moments;
mod nameless;
mod objects;
mod option_values;
mod output;
mod overwriting;
mod page;
mod probes;
mod processes;
mod progress;
mod real_programs;
mod recordings;
mod runner;
mod rust_programs;
mod samples;
mod sharing;
mod steps;
mod stress;
mod stripped;
mod students;
mod system_calls;
mod toolchains;
mod tui;
mod unchanged;
mod unwinds;
mod values;
mod witnesses;
mod wording;
mod worksheets;
