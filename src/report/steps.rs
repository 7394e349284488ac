//! What the rows of lines and instructions say.

use super::addresses::ShortAddresses;
use crate::{
    analysis::steps::{Change, Changes, Listed, SourceLine},
    binary::{RuntimeAddr, register::RBP},
    run::Event,
    value::{Style, Value, Why},
};

/// The headings of [`instruction`].
pub const INSTRUCTION_HEADINGS: [&str; 5] =
    ["or instruction, before it:", "rsp", "rbp", "push/pop", "phase of the call"];

/// Each of `changes` in words.
pub fn changes(changes: &Changes) -> impl Iterator<Item = String> {
    changes.stored.iter().map(change).chain(changes.freed.iter().map(|block| format!("freed {block}")))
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
    line.text().map(|text| text.replace('\t', " ")).map_err(|why| format!("({why})"))
}

/// The cells of an instruction, with the machine from before it.
pub fn instruction(event: &Event<'_>, listed: &Listed, addresses: ShortAddresses) -> [String; 5] {
    let spell = |word: Option<u64>| word.map_or("?".to_owned(), |word| addresses.spell(word));
    let registers = event.machine.map(|machine| machine.registers);
    let (rsp, rbp) = (spell(registers.map(|all| all.rsp())), spell(registers.and_then(|all| all.get(RBP))));
    let moved = event.machine.and_then(|machine| listed.transfer(machine)).map_or(String::new(), |transfer| {
        let return_address = transfer.word.filter(|_| listed.moves_return_address()).map(RuntimeAddr);
        return_address.and_then(|to| event.modules.describe_return(to)).unwrap_or_else(|| spell(transfer.word))
    });
    [format!("{:<+4} {}", listed.offset, listed.text), rsp, rbp, moved, listed.phase.words().to_owned()]
}
