//! Marks for a spreadsheet.

use crate::report::{columns::printable, marks::Mark};
use std::{
    collections::BTreeSet,
    io::{self, Write},
};

/// A cell that is read as the text that it is, and never as a formula.
fn cell(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    let text = format!("{guard}{}", printable(text));
    if text.contains([',', ';', '"']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

/// Writes a heading, and a line for each submission.
pub fn write_marks(out: &mut impl Write, marks: &[Mark]) -> io::Result<()> {
    writeln!(out, "submission,result,mistakes,exit_code,kinds,reason")?;
    for mark in marks {
        let kinds: BTreeSet<_> = mark.findings.iter().filter_map(|finding| finding["kind"].as_str()).collect();
        let cells = [
            cell(&mark.submission),
            mark.result.name().to_owned(),
            mark.ending.as_ref().map(|_| mark.findings.len().to_string()).unwrap_or_default(),
            mark.exit_code.map(|code| code.to_string()).unwrap_or_default(),
            Vec::from_iter(kinds).join(" "),
            cell(mark.reason.as_deref().unwrap_or_default()),
        ];
        writeln!(out, "{}", cells.join(","))?;
    }
    Ok(())
}
