//! The account of overwritten slots.

use super::{
    columns::clipped,
    wording::Wording,
    words::{counted, listed},
};
use crate::analysis::damage::{Callers, Content, EventRef, Incident, Slot};

/// Such as `Stack damage: 2 slots overwritten`.
pub fn heading(incident: &Incident) -> String {
    let thread = if incident.thread > 1 { format!(" in thread {}", incident.thread) } else { String::new() };
    format!("Stack damage{thread}: {} overwritten", counted(incident.slots.len() as u64, "slot"))
}

/// An incident in one sentence.
pub fn summary(incident: &Incident) -> String {
    const MAX_FRAMES: usize = 2;
    let frames = incident.slots.chunk_by(|a, b| a.function == b.function);
    let of_frame = |slots: &[Slot]| {
        format!("the {} of {}", listed(slots.iter().map(|slot| slot.content.to_string()).collect()), slots[0].function)
    };
    let mut parts: Vec<_> = frames.clone().take(MAX_FRAMES).map(of_frame).collect();
    let more = frames.skip(MAX_FRAMES).flatten().count() as u64;
    parts.extend((more > 0).then(|| counted(more, "more slot")));
    let culprit = incident.line.as_ref().map_or("Something".to_owned(), |(line, _)| format!("Line {}", line.number));
    let overrun = incident.neighbour.as_ref().map(|array| format!(" wrote past the end of {}, and", array.declaration));
    format!("{culprit}{} overwrote {}.", overrun.unwrap_or_default(), parts.join(", and "))
}

/// Such as `return address of greet, at 0x7fffffffe3c8`.
pub fn slot_heading(slot: &Slot) -> String {
    format!("{} of {}, at {:#x}", slot.content, clipped(&slot.function, 36), slot.address)
}

/// The word before the damage and after it: each with when, its digits, and what it reads as.
pub fn slot_words(slot: &Slot) -> [[String; 3]; 2] {
    let is_canary = slot.content == Content::Canary;
    let changed = slot.before ^ slot.after;
    // A canary differs from run to run, so only the bytes that were written are shown. Its lowest is always 0.
    let before = digits(slot.before, |_| !is_canary);
    let after = digits(slot.after, |byte| !is_canary || byte == 0 || changed >> (8 * byte) != 0);
    let [led, leads] = slot.leads.each_ref().map(|place| place.as_ref().map(|place| format!("→ {place}")));
    let was = led.or(is_canary.then(|| "random".to_owned())).unwrap_or_default();
    let is = leads.or_else(|| as_text(slot.after)).unwrap_or_default();
    [["before".to_owned(), before, was], ["after".to_owned(), after, is]]
}

fn digits(word: u64, shows_byte: impl Fn(u32) -> bool) -> String {
    let spell = |byte| if shows_byte(byte) { format!("{:02x}", (word >> (8 * byte)) as u8) } else { "··".to_owned() };
    (0..8).rev().map(spell).fold("0x".to_owned(), |text, byte| text + &byte)
}

/// How it came about and what followed: rows of a heading, which may be empty, and a text.
pub fn circumstances(incident: &Incident) -> Vec<(&'static str, String)> {
    let mut rows = Vec::new();
    if let Some((line, text)) = &incident.line {
        rows.push(("Line", format!("{line}  {}", text.as_deref().unwrap_or_default())));
    } else {
        let since = incident.intact_at.as_ref().map(|event| format!("after {}, ", cite(event))).unwrap_or_default();
        rows.push(("When", format!("{since}before {}", cite(&incident.found_at))));
    }
    if let Some(callee) = &incident.library_call {
        rows.push(("Writer", format!("{callee}, in a library")));
    }
    if let Some((neighbour, first)) = incident.neighbour.as_ref().zip(incident.slots.first()) {
        let distance = match first.address - neighbour.end {
            0 => "just".to_owned(),
            bytes => counted(bytes, "byte"),
        };
        rows.push((
            "Where",
            format!("the {} lies {distance} past the end of {}", first.content, neighbour.declaration),
        ));
    }
    if let Some((owner, to)) = &incident.hijack {
        rows.push(("Then", format!("{owner} tried to return to {to:#x}")));
    }
    rows.extend(callers("Callers", &incident.callers));
    rows
}

/// A row for each caller. The first has the `heading`.
pub fn callers(heading: &'static str, callers: &Callers) -> Vec<(&'static str, String)> {
    let newest = callers.newest.iter().map(|caller| {
        let place = caller.called_at.as_ref().map(|line| format!(", called at {line}")).unwrap_or_default();
        format!("{}{place}", caller.label)
    });
    let older = (callers.older > 0).then(|| format!("… {}", counted(callers.older as u64, "more caller")));
    [heading].into_iter().chain(std::iter::repeat("")).zip(newest.chain(older)).collect()
}

fn cite(event: &EventRef) -> String {
    match event.what.as_ref().map(|what| Wording::FULL.event(what)) {
        Some(what) if event.is_numbered => format!("event {} ({what})", event.seq),
        Some(what) => what,
        None => format!("event {}", event.seq),
    }
}

/// The bytes of a word in memory's order, if they read as text.
fn as_text(word: u64) -> Option<String> {
    let bytes = word.to_le_bytes();
    let length = bytes.iter().take_while(|byte| (b' '..=b'~').contains(byte)).count();
    (length >= 4).then(|| format!("\"{}\"", bytes[..length].escape_ascii()))
}
