//! The card of a frame: what every view says of it beside its slots.

use super::{events::folded_stack, wording::Wording, words::counted};
use crate::analysis::{
    layout::{Entry, FrameLayout, Local},
    walk::Evidence,
};

/// About how many columns the tail callers of a frame may take. A loop of tail calls can leave millions.
const TAIL_CALLERS: usize = 100;

/// A variable that is in registers, in a caller's frame, or that only the compiler knows.
pub struct OffStack {
    /// Such as `in ebx`.
    pub place: String,
    /// Such as `3`.
    pub value: String,
    /// Such as `int n (arrived in edi)`.
    pub meaning: String,
}

/// Where a variable without a slot is, such as `in ebx`, unless it has neither a place nor a value.
pub fn place_of(local: &Local, wording: Wording<'_>) -> Option<String> {
    match (local.memory().next(), local.place()) {
        (Some(range), _) if local.homes.len() == 1 => Some(format!("at {}", wording.word(range.start))),
        (_, Some(place)) => Some(format!("in {place}")),
        _ => local.value.is_known().then(|| "not stored".to_owned()),
    }
}

/// Of a frame that these `callers` have handed on.
pub fn taken_over(callers: &str) -> String {
    format!("taken over by tail call from {callers}")
}

/// Such as `n = 3`.
pub fn assignment(name: &str, value: &str) -> String {
    [name, " = ", value].concat()
}

/// The variables of `frame` that have a place or a value, but no slot.
pub fn off_stack(frame: &FrameLayout, wording: Wording<'_>) -> Vec<OffStack> {
    let row = |local: &Local| {
        let place = place_of(local, wording)?;
        Some(OffStack { place, value: wording.content(&local.content()), meaning: wording.local_meaning(local) })
    };
    frame.off_stack().filter_map(row).collect()
}

/// Which variables are nowhere and why, and how the frame came to be.
pub fn remarks(frame: &FrameLayout, wording: Wording<'_>) -> Vec<String> {
    let absent: Vec<_> = frame.off_stack().filter(|local| local.place().is_none() && !local.value.is_known()).collect();
    let mut remarks = Vec::new();
    for same in absent.chunk_by(|a, b| a.value == b.value) {
        let names: Vec<_> = same.iter().map(|local| local.name.as_str()).collect();
        remarks.extend(same[0].value.why().map(|why| format!("{why}: {}", names.join(", "))));
    }
    if !frame.inlined.is_empty() {
        remarks.push(format!("now in inlined {}", frame.inlined.join(" > ")));
    }
    if !frame.tail_callers.is_empty() {
        let label = |index: usize| wording.label(&frame.tail_callers[index]);
        let callers = folded_stack(frame.tail_callers.len(), TAIL_CALLERS, label);
        remarks.push(taken_over(&callers));
    }
    if frame.evidence != Evidence::Walked && !wording.blank {
        remarks.push("the stack no longer leads here; known from its call".to_owned());
    }
    remarks
}

/// What a field of the textbook's record has if it has no entry.
pub const NO_ENTRY: &str = "none";

/// One entry in a field of the textbook's record, such as `n = 3`.
pub fn record_entry(entry: Entry<'_>, wording: Wording<'_>) -> String {
    match entry {
        // That a variable has no value yet is an answer too.
        Entry::Variable(local) if wording.blank => assignment(&local.name, super::wording::BLANK),
        Entry::Variable(local) => assignment(&local.name, &wording.content(&local.content())),
        Entry::Result(result) => result.content().map_or("not yet".to_owned(), |content| wording.content(&content)),
        Entry::Link(slot) => match &slot.target {
            Some(target) => wording.pointee(&target.pointee),
            None => wording.content(&slot.content),
        },
        Entry::Unlinked => NO_ENTRY.to_owned(),
        Entry::Unknown => "not known: no debug info".to_owned(),
        Entry::Saved(slot) => assignment(slot.name.as_deref().unwrap_or_default(), &wording.content(&slot.content)),
    }
}

/// Where the machine keeps that entry.
pub fn record_place(entry: Entry<'_>, frame: &FrameLayout, wording: Wording<'_>) -> String {
    let in_frame = |address| format!("{}, {}", wording.word(address), frame.offset(address));
    match entry {
        Entry::Variable(local) => match local.memory().next() {
            Some(range) if range.start >= frame.cfa => format!("{}, caller's frame", wording.word(range.start)),
            Some(range) => in_frame(range.start),
            None => local.place().unwrap_or_else(|| "nowhere".to_owned()),
        },
        Entry::Result(result) => result.place.clone(),
        Entry::Link(slot) | Entry::Saved(slot) => in_frame(slot.address),
        Entry::Unlinked => "no frame pointer".to_owned(),
        Entry::Unknown => String::new(),
    }
}

/// The title of a run of library frames, whose `functions` come oldest first.
pub fn library_title(mut functions: Vec<String>) -> String {
    // Only a frame outside all code goes by its address.
    if let [address] = &functions[..]
        && address.starts_with("0x")
    {
        let pointer = if address == "0x0" { "a null pointer".to_owned() } else { format!("the bad pointer {address}") };
        return format!("a call through {pointer}");
    }
    let count = counted(functions.len() as u64, "library frame");
    functions.dedup();
    format!("{count}: {}", functions.join(" > "))
}

/// The title of so many frames that are left out.
pub fn fold_title(frames: u64) -> String {
    format!("… {} not shown", counted(frames, "frame"))
}
