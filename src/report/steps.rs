//! What the rows of lines and instructions say.

use super::{
    addresses::ShortAddresses,
    wording::{BLANK, SHORT_BLANK},
};
use crate::{
    analysis::steps::{Change, Changes, Listed, SourceLine},
    binary::{RuntimeAddr, register::RBP},
    code::{CallPhase, FunctionPart},
    run::Event,
    value::{Style, Value, Why},
};

/// The headings of [`instruction`].
pub const INSTRUCTION_HEADINGS: [&str; 5] = ["or instruction, before it:", "rsp", "rbp", "word", "phase of the call"];

/// Each of `changes` in words. A worksheet, which is `blank`, asks for the values.
pub fn changes(changes: &Changes, blank: bool) -> impl Iterator<Item = String> {
    let stored =
        changes.stored.iter().map(move |it| if blank { format!("{} = {SHORT_BLANK}", it.name) } else { change(it) });
    stored.chain(changes.freed.iter().map(move |block| format!("freed {}", if blank { SHORT_BLANK } else { block })))
}

/// Such as `rc: 0 → 1` or `list = →node#2 (was NULL)`. A long value goes without the one before it.
fn change(change: &Change) -> String {
    const SHORT: usize = 24;
    let spell = |value: &Value| value.spelled(Style { targets: true, counts_repeats: true, ..Style::default() });
    let (name, before, after) = (&change.name, spell(&change.before), spell(&change.after));
    let has_arrow = before.starts_with('→') || after.starts_with('→');
    let text = match change.before.why() {
        None if has_arrow && before == after => format!("{name} = {after} (as before)"),
        None if has_arrow => format!("{name} = {after} (was {before})"),
        None if before.len() <= SHORT && !before.contains('?') => format!("{name}: {before} → {after}"),
        Some(Why::NotAssigned) if after.len() <= SHORT && !after.contains('→') => {
            format!("{name}: unassigned → {after}")
        }
        _ => format!("{name} = {after}"),
    };
    match change.alias.as_ref().filter(|_| !change.is_on_heap) {
        Some(through) => format!("{text}, as {through}"),
        None => text,
    }
}

/// The text of a line, or else why there is none.
pub fn source(line: &SourceLine) -> Result<String, String> {
    // Assembly is written in columns, which would leave no room for what a line changes.
    let tidy = |text: &str| match line.line.is_assembly() {
        true => Vec::from_iter(text.split_whitespace()).join(" "),
        false => text.replace('\t', " "),
    };
    line.text().map(tidy).map_err(|why| format!("({why})"))
}

/// An instruction's phase of the call, led by the textbook's word if it is in a prologue or an epilogue.
pub fn phase(listed: &Listed) -> &'static str {
    match (listed.part, listed.phase) {
        (FunctionPart::Prologue, CallPhase::Pass) => "prologue: keep argument",
        (FunctionPart::Prologue, _) => "prologue: build frame",
        (FunctionPart::Epilogue, _) if !listed.moves_return_address() => "epilogue: undo frame",
        (_, phase) => phase.words(),
    }
}

/// The cells of an instruction, with the machine from before it. A worksheet, which is `blank`, asks for that
/// and for the phase.
pub fn instruction(event: &Event<'_>, listed: &Listed, addresses: ShortAddresses, blank: bool) -> [String; 5] {
    let spell = |word: Option<u64>| word.map_or("?".to_owned(), |word| addresses.spell(word));
    let registers = event.machine.map(|machine| machine.registers);
    let (rsp, rbp) = (spell(registers.map(|all| all.rsp())), spell(registers.and_then(|all| all.get(RBP))));
    let moved = event.machine.and_then(|machine| listed.transfer(machine)).map(|transfer| {
        let return_address = transfer.word.filter(|_| listed.moves_return_address()).map(RuntimeAddr);
        return_address.and_then(|to| event.modules.describe_return(to)).unwrap_or_else(|| spell(transfer.word))
    });
    let stored = || Some(addresses.spell(listed.stored_word(event.machine?, event.bounds)?));
    let ask = |answer: String| if blank && !answer.is_empty() { SHORT_BLANK.to_owned() } else { answer };
    let word = moved.or_else(stored).unwrap_or_default();
    let phase = if blank { BLANK.repeat(2) } else { phase(listed).to_owned() };
    [format!("{:<+4} {}", listed.offset, listed.text), ask(rsp), ask(rbp), ask(word), phase]
}
