//! A row for each submission.

use super::{ALARM, CALL, FAINT, Look, STRONG, Width, padded, printable};
use crate::report::marks::{self, Mark, Standing};
use std::io::{self, Write};

const HEADINGS: [&str; 5] = ["submission", "result", "mistakes", "exit", "reason"];

fn cells(mark: &Mark) -> [String; 5] {
    let mistakes = mark.ending.as_ref().map(|_| mark.findings.len().to_string());
    let [mistakes, exit] = [mistakes, mark.exit_code.map(|code| code.to_string())].map(Option::unwrap_or_default);
    let result = mark.result.name().replace('_', " ");
    [mark.submission.clone(), result, mistakes, exit, mark.reason.clone().unwrap_or_default()]
}

/// Writes the table, and how many there are of each result.
pub fn write(out: &mut impl Write, look: Look, marks: &[Mark]) -> io::Result<()> {
    let (headings, rows) = (HEADINGS.map(str::to_owned), Vec::from_iter(marks.iter().map(cells)));
    let width = |column: usize| rows.iter().chain([&headings]).map(|row| printable(&row[column]).width()).max();
    let widths: Vec<_> = (0..HEADINGS.len() - 1).filter_map(width).chain([0]).collect();
    let line = |row: &[String; 5]| {
        let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, &width)| padded(cell, width)).collect();
        cells.join("  ").trim_end().to_owned()
    };
    writeln!(out, "{}", look.paint(FAINT, line(&headings)))?;
    for (mark, row) in marks.iter().zip(&rows) {
        writeln!(out, "{}", look.paint(if mark.result == Standing::Pass { CALL } else { ALARM }, line(row)))?;
    }
    writeln!(out, "\n{}", look.paint(STRONG, marks::summary(marks)))
}
