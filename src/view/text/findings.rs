//! Findings, as a compiler lists its errors.

use super::{ALARM, FAINT, Look, clipped, padded, printable, wrapped};
use crate::{
    analysis::{
        crash::{Crash, CrashCause},
        findings::{Finding, Place},
    },
    report::{crash, findings},
};
use std::io::{self, Write};

/// Writes each finding, and then the crash, each after an empty line.
pub fn write(out: &mut impl Write, look: Look, all: &[Finding], crash: Option<&Crash>) -> io::Result<()> {
    for finding in all {
        entry(out, look, &findings::headline(finding), Some(&finding.place), findings::details(finding))?;
    }
    // The finding tells of control that has gone astray.
    let is_astray = |crash: &Crash| crash.cause == CrashCause::ReturnOverwritten || crash.place.is_none();
    let Some(crash) = crash.filter(|it| all.is_empty() || !is_astray(it)) else {
        return Ok(());
    };
    entry(out, look, &crash::headline(crash), crash.place.as_ref(), crash::details(crash, !all.is_empty()))
}

fn entry(
    out: &mut impl Write,
    look: Look,
    headline: &str,
    place: Option<&Place>,
    details: Vec<(&str, String)>,
) -> io::Result<()> {
    // Editors and scripts read this line, so it is never broken.
    writeln!(out, "\n{}", look.paint(ALARM.bold(), printable(headline)))?;
    if let Some(Place { line, text, .. }) = place {
        let number = line.as_ref().map(|line| line.number.to_string()).unwrap_or_default();
        writeln!(out, "{}", clipped(&format!("{number:>6} | {}", printable(&text.replace('\t', " "))), look.width))?;
    }
    for (heading, text) in details {
        let lead = format!("  {}", padded(heading, 7));
        writeln!(out, "{}{}", look.paint(FAINT, &lead), &wrapped(&lead, &text, look.width)[lead.len()..])?;
    }
    Ok(())
}
