//! The account of overwritten slots, as `check` and `show` give it.

use super::{ALARM, FAINT, Look, clipped, padded, wrapped};
use crate::{
    analysis::damage::{Incident, Slot},
    report::damage,
};
use std::io::{self, Write};

const MAX_INCIDENTS: usize = 4;
const MAX_SLOTS: usize = 6;

fn slot(out: &mut impl Write, look: Look, slot: &Slot) -> io::Result<()> {
    writeln!(out, "  {}", look.paint(ALARM, damage::slot_heading(slot)))?;
    for [when, digits, note] in damage::slot_words(slot) {
        writeln!(out, "{}", clipped(format!("    {when:6}  {digits}  {note}").trim_end(), look.width))?;
    }
    Ok(())
}

fn incident(out: &mut impl Write, look: Look, incident: &Incident) -> io::Result<()> {
    writeln!(out, "\n{}", look.paint(ALARM.bold(), damage::heading(incident)))?;
    incident.slots.iter().take(MAX_SLOTS).try_for_each(|each| slot(out, look, each))?;
    if incident.slots.len() > MAX_SLOTS {
        writeln!(out, "  {}", look.paint(FAINT, format!("… {} more", incident.slots.len() - MAX_SLOTS)))?;
    }
    writeln!(out)?;
    for (heading, text) in damage::circumstances(incident) {
        writeln!(out, "{}", wrapped(&format!("  {}", padded(heading, 9)), &text, look.width))?;
    }
    Ok(())
}

/// Writes the first few incidents, each after an empty line.
pub fn write(out: &mut impl Write, look: Look, incidents: &[Incident]) -> io::Result<()> {
    incidents.iter().take(MAX_INCIDENTS).try_for_each(|each| incident(out, look, each))?;
    if incidents.len() > MAX_INCIDENTS {
        writeln!(out, "\n{}", look.paint(FAINT, "More damage followed; `check --format json` lists it"))?;
    }
    Ok(())
}
