//! Findings, as a compiler lists its errors.

use super::{ALARM, FAINT, Look, clipped, padded, printable, wrapped};
use crate::{analysis::findings::Finding, report::findings};
use std::io::{self, Write};

/// Writes each finding, after an empty line.
pub fn write(out: &mut impl Write, look: Look, all: &[Finding]) -> io::Result<()> {
    for finding in all {
        // Editors and scripts read this line, so it is never broken.
        writeln!(out, "\n{}", look.paint(ALARM.bold(), printable(&findings::headline(finding))))?;
        let number = finding.place.line.as_ref().map(|line| line.number.to_string()).unwrap_or_default();
        let text = finding.place.text.replace('\t', " ");
        writeln!(out, "{}", clipped(&format!("{number:>6} | {}", printable(&text)), look.width))?;
        for (heading, text) in findings::details(finding) {
            let lead = format!("  {}", padded(heading, 7));
            writeln!(out, "{}{}", look.paint(FAINT, &lead), &wrapped(&lead, &text, look.width)[lead.len()..])?;
        }
    }
    Ok(())
}
