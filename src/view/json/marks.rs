//! A row for each submission.

use crate::report::marks::Mark;
use serde_json::json;
use std::io::{self, Write};

/// Writes them as one object.
pub fn write(out: &mut impl Write, marks: &[Mark]) -> io::Result<()> {
    writeln!(out, "{}", json!({"submissions": marks}))
}
