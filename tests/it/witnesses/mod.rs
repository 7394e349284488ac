//! Addresses, held against witnesses that share no code with stacklens.

mod arguments;
mod gdb;
mod generated;
mod layout;
mod log_limits;
mod memory;
mod printers;
mod process;
mod prologues;
mod provenance;
mod rust_calls;
mod timeline;

use serde::Deserialize;

use crate::support::{Address, Outcome};

#[derive(Debug, Deserialize)]
struct Frame {
    function: String,
    cfa: Address,
    size: u64,
    return_address: Address,
    slots: Vec<Slot>,
}

#[derive(Debug, Deserialize)]
struct Slot {
    address: Address,
    role: String,
    name: Option<String>,
    value: Option<String>,
}

impl Frame {
    #[track_caller]
    fn variable(&self, name: &str) -> &Slot {
        let named = |slot: &&Slot| slot.role == "variable" && slot.name.as_deref() == Some(name);
        self.slots.iter().find(named).unwrap_or_else(|| panic!("no {name} in {self:?}"))
    }
}

/// The frames from `main` on in a `frames` report.
fn frames_from_main(report: &serde_json::Value) -> Vec<Frame> {
    let frames = report["frames"].as_array().unwrap().iter();
    let own = frames.skip_while(|frame| frame["function"] != "main");
    own.map(|frame| Frame::deserialize(frame).unwrap()).collect()
}

/// The lines that a witness printed after an `@`.
fn testimony(outcome: &Outcome) -> Vec<&str> {
    outcome.stdout.lines().filter_map(|line| line.strip_prefix("@ ")).collect()
}
