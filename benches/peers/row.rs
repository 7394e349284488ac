//! One line of the table: a measurement, what it is compared with, and the target for their ratio.

use std::fmt;

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Bytes,
}

pub struct Row {
    what: String,
    unit: Unit,
    ours: f64,
    theirs: f64,
    target: f64,
}

impl Row {
    /// `ours` must be smaller than `theirs` by a factor of `target` or more.
    pub fn new(what: &str, unit: Unit, [ours, theirs]: [f64; 2], target: f64) -> Self {
        Self { what: what.to_owned(), unit, ours, theirs, target }
    }

    /// `ours` must not exceed `limit`.
    pub fn at_most(what: &str, unit: Unit, ours: f64, limit: f64) -> Self {
        Self::new(what, unit, [ours, limit], 1.0)
    }

    pub fn is_met(&self) -> bool {
        self.theirs >= self.ours * self.target
    }

    pub fn heading() -> String {
        columns(["", "stacklens", "against", "ratio", "target"])
    }

    fn quantity(&self, amount: f64) -> String {
        match self.unit {
            Unit::Seconds => format!("{:.1} ms", amount * 1e3),
            Unit::Bytes => format!("{:.1} MB", amount / 1e6),
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let line = columns([
            &self.what,
            &self.quantity(self.ours),
            &self.quantity(self.theirs),
            &format!("{:.1}x", self.theirs / self.ours),
            &format!("{}x", self.target),
        ]);
        write!(f, "{line}{}", if self.is_met() { "" } else { "  MISS" })
    }
}

fn columns([what, ours, theirs, ratio, target]: [&str; 5]) -> String {
    format!("  {what:<48}{ours:>11}{theirs:>12}{ratio:>9}{target:>8}")
}
