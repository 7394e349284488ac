//! How a timeline spells words. A slide has little room, so known addresses go by their last four digits.

use crate::{
    analysis::{label, layout::Content, scene::Scene},
    binary::RuntimeAddr,
    report::words::respelled,
    value::{Style, Value, push_hex},
};

/// The last digits of an address.
pub(super) fn tail(address: u64) -> String {
    with_tail("", address)
}

fn with_tail(lead: &str, address: u64) -> String {
    let mut text = String::with_capacity(lead.len() + 4) + lead;
    push_hex(&mut text, (address & 0xffff).into(), 4);
    text
}

/// An address of the stack or of a loaded file, shortened. Low ones are short already.
fn short(scene: &Scene, word: u64) -> Option<String> {
    let is_known =
        scene.bounds.contains(&word) || word >> 32 > 0 && scene.machine.modules.at(RuntimeAddr(word)).is_some();
    is_known.then(|| with_tail("0x…", word))
}

/// An untyped word, in decimal if it is small.
pub(super) fn word(scene: &Scene, word: u64) -> String {
    short(scene, word).unwrap_or_else(|| if word < 1_000_000 { word.to_string() } else { format!("{word:#x}") })
}

/// `text` with its known addresses shortened, up to its first string: those are the program's words.
pub(super) fn shortened(scene: &Scene, text: &str) -> String {
    let (ours, theirs) = text.split_at(text.find('"').unwrap_or(text.len()));
    respelled(ours, |address| short(scene, address)) + theirs
}

fn typed(scene: &Scene, value: &Value) -> String {
    value.spelled(Style { address: Some(&|address| short(scene, address)), ..Style::default() })
}

/// A value for a sentence.
pub(super) fn brief(scene: &Scene, value: &Value) -> String {
    label::cut(typed(scene, value))
}

/// What a slot holds, or why that is not known.
pub(super) fn spell(scene: &Scene, content: &Content) -> String {
    match content {
        Content::Value(value) => typed(scene, value),
        Content::Word(value) => word(scene, *value),
        Content::Unknown(why) => why.words().to_owned(),
        Content::Masked => String::new(),
    }
}

/// The condition flags that are set.
pub(super) fn flags(rflags: u64) -> String {
    let set = [(0, "CF"), (6, "ZF"), (7, "SF"), (11, "OF")].into_iter().filter(|(bit, _)| rflags >> bit & 1 == 1);
    let names: Vec<_> = set.map(|(_, name)| name).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(" ") }
}
