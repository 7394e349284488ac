//! Runs stacklens beside its peers and holds each ratio against its target.
//!
//! `cargo bench [FILTER]` runs the contests whose names contain FILTER, and fails on a miss. It
//! needs Debian's duktape-dev, gcc, gdb, ltrace, uftrace, valgrind, python3.11-dbg and time.

mod commands;
mod contests;
mod cores;
mod job;
mod row;
#[path = "../../tests/workloads/mod.rs"]
mod workloads;

use std::env;
use std::process::ExitCode;

use row::Row;

fn main() -> ExitCode {
    // Cargo adds `--bench`.
    let filter = env::args().skip(1).find(|arg| !arg.starts_with('-')).unwrap_or_default();
    if filter == "commands" {
        return commands::print().map_or_else(
            |error| {
                eprintln!("{error:#}");
                ExitCode::FAILURE
            },
            |()| ExitCode::SUCCESS,
        );
    }
    let chosen: Vec<_> = contests::ALL.iter().filter(|(name, _)| name.contains(&filter)).collect();
    if chosen.is_empty() {
        let names: Vec<_> = contests::ALL.iter().map(|(name, _)| *name).collect();
        eprintln!("no contest matches {filter:?}; there are {}", names.join(", "));
        return ExitCode::FAILURE;
    }

    println!("{}", Row::heading());
    let mut all_met = true;
    for (name, contest) in chosen {
        println!("{name}");
        match contest() {
            Ok(rows) => {
                rows.iter().for_each(|row| println!("{row}"));
                all_met &= rows.iter().all(Row::is_met);
            }
            Err(error) => {
                println!("  FAILED: {error:#}");
                all_met = false;
            }
        }
    }
    if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
