//! What the fuzzers share. `STACKLENS_FUZZ_ROUNDS` makes a longer search of each, and `STACKLENS_FUZZ_SEED` another.

use std::ops::Range;

use super::{Caps, Outcome};

/// Far more than any small input needs. With less address space, there would be no jump probes.
pub const CAPS: Caps = Caps { cpu_seconds: 20, address_space_mib: 1024 };

/// A seed for each round.
pub fn seeds(usual_rounds: u64) -> Range<u64> {
    let setting = |name, usual| std::env::var(name).map_or(usual, |number| number.parse().unwrap());
    let first = setting("STACKLENS_FUZZ_SEED", 0);
    first..first + setting("STACKLENS_FUZZ_ROUNDS", usual_rounds)
}

/// Counts how commands end, and gathers those that end in neither a report nor an error message.
#[derive(Default)]
pub struct Tally {
    pub by_status: [u64; 3],
    faults: Vec<String>,
}

impl Tally {
    pub fn add(&mut self, seed: u64, Outcome { command, status, stderr, .. }: &Outcome) {
        let is_explained = stderr.contains("stacklens: ") || stderr.starts_with("error: ");
        match status.code() {
            Some(code @ 0..=2) if code < 2 || is_explained => self.by_status[code as usize] += 1,
            _ => self.faults.push(format!("seed {seed}: {command}\n{status}\n{stderr}")),
        }
    }

    /// Fails on any fault, and if the damage was so coarse that no report was made.
    #[track_caller]
    pub fn assert_clean(&self) {
        println!("commands by exit status: {:?}", self.by_status);
        assert!(self.faults.is_empty(), "{}", self.faults.join("\n"));
        assert!(self.by_status[0] > 0, "{:?}", self.by_status);
    }
}
