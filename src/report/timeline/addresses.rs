//! How a timeline spells addresses. A slide has little room, so known ones go by their last four digits.

use crate::{analysis::scene::Scene, binary::RuntimeAddr, report::wording::Wording, value::push_hex};

/// The last digits of an address, after `lead`.
pub(super) fn last_digits(lead: &str, address: u64) -> String {
    let mut text = String::with_capacity(lead.len() + 4) + lead;
    push_hex(&mut text, (address & 0xffff).into(), 4);
    text
}

/// Shortens the addresses of the scene's stack and of its loaded files. Low ones are short already.
pub(super) fn shortener(scene: &Scene) -> impl Fn(u64) -> Option<String> {
    |word| {
        let is_in_file = || word > u32::MAX.into() && scene.machine.modules.at(RuntimeAddr(word)).is_some();
        (scene.bounds.contains(&word) || is_in_file()).then(|| last_digits("0x…", word))
    }
}

/// What a register holds. A small number there is seldom an address, so it is in decimal.
pub(super) fn register(scene: &Scene, word: u64) -> String {
    const MAX_DECIMAL: u64 = 999_999;
    if word <= MAX_DECIMAL { word.to_string() } else { Wording::new(&shortener(scene)).word(word) }
}
