//! The account of overwritten slots, as `check` and `show` give it.

use super::{ALARM, FAINT, Look, clipped, counted, padded, wrapped};
use crate::{
    analysis::damage::{Content, Incident, Mark, Slot},
    report::wording::Wording,
};
use std::io::{self, Write};

const MAX_INCIDENTS: usize = 4;
const MAX_SLOTS: usize = 6;

fn cite(mark: &Mark) -> String {
    match mark.what.as_ref().map(|what| Wording::FULL.event(what)) {
        Some(what) if mark.is_numbered => format!("event {} ({what})", mark.seq),
        Some(what) => what,
        None => format!("event {}", mark.seq),
    }
}

/// The bytes of a word in memory's order, if they read as text.
fn as_text(word: u64) -> Option<String> {
    let bytes = word.to_le_bytes();
    let length = bytes.iter().take_while(|byte| (b' '..=b'~').contains(byte)).count();
    (length >= 4).then(|| format!("\"{}\"", bytes[..length].escape_ascii()))
}

fn slot(out: &mut impl Write, look: Look, slot: &Slot) -> io::Result<()> {
    let heading = format!("{} of {}, at {:#x}", slot.content, clipped(&slot.function, 36), slot.address);
    writeln!(out, "  {}", look.paint(ALARM, heading))?;
    let changed = slot.before ^ slot.after;
    let notes = [
        slot.leads[0].as_ref().map(|place| format!("→ {place}")),
        slot.leads[1].as_ref().map(|place| format!("→ {place}")).or_else(|| as_text(slot.after)),
    ];
    for ((when, word), note) in [("before", slot.before), ("after", slot.after)].into_iter().zip(notes) {
        // A canary differs from run to run, so only the bytes that were written are shown.
        let digits = (0..8).rev().map(|byte| match slot.content {
            Content::Canary if when == "before" || changed >> (8 * byte) == 0 && byte > 0 => "··".to_owned(),
            _ => format!("{:02x}", (word >> (8 * byte)) as u8),
        });
        let note = note.or((slot.content == Content::Canary && when == "before").then(|| "random".to_owned()));
        let line = format!("    {when:6}  0x{}  {}", digits.collect::<String>(), note.unwrap_or_default());
        writeln!(out, "{}", clipped(line.trim_end(), look.width))?;
    }
    Ok(())
}

fn incident(out: &mut impl Write, look: Look, incident: &Incident) -> io::Result<()> {
    let thread = if incident.thread > 1 { format!(" in thread {}", incident.thread) } else { String::new() };
    let slots = counted(incident.slots.len() as u64, "slot");
    writeln!(out, "\n{}", look.paint(ALARM.bold(), format!("Stack damage{thread}: {slots} overwritten")))?;
    incident.slots.iter().take(MAX_SLOTS).try_for_each(|each| slot(out, look, each))?;
    if incident.slots.len() > MAX_SLOTS {
        writeln!(out, "  {}", look.paint(FAINT, format!("… {} more", incident.slots.len() - MAX_SLOTS)))?;
    }
    writeln!(out)?;
    let mut row = |heading: &str, text: &str| writeln!(out, "{}", wrapped(&padded(heading, 11), text, look.width));
    if let Some((line, text)) = &incident.line {
        row("  Line", &format!("{line}  {}", text.as_deref().unwrap_or_default()))?;
    } else {
        let since = incident.intact_at.as_ref().map(|mark| format!("after {}, ", cite(mark))).unwrap_or_default();
        row("  When", &format!("{since}before {}", cite(&incident.found_at)))?;
    }
    if let Some((neighbour, first)) = incident.neighbour.as_ref().zip(incident.slots.first()) {
        let distance = match first.address - neighbour.end {
            0 => "just".to_owned(),
            bytes => counted(bytes, "byte"),
        };
        row("  Where", &format!("the {} lies {distance} past the end of {}", first.content, neighbour.declaration))?;
    }
    if let Some((owner, to)) = &incident.hijack {
        row("  Then", &format!("{owner} tried to return to {to:#x}"))?;
    }
    for (index, caller) in incident.callers.iter().enumerate() {
        let place = caller.called_at.as_ref().map(|line| format!(", called at {line}")).unwrap_or_default();
        row(if index == 0 { "  Callers" } else { "" }, &format!("{}{place}", caller.label))?;
    }
    if incident.older_callers > 0 {
        row("", &format!("… {}", counted(incident.older_callers as u64, "more caller")))?;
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
