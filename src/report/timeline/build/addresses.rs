//! How a timeline spells addresses. A slide has little room, so known ones go by their last four digits.

use crate::{analysis::scene::Scene, binary::RuntimeAddr, report::wording::Wording, value::push_hex};

fn last_digits(address: u64) -> String {
    let mut text = String::with_capacity(9) + "0x…";
    push_hex(&mut text, (address & 0xffff).into(), 4);
    text
}

/// Shortens the addresses of the scene's stack, of its heap and of its loaded files. Low ones are short already.
pub(super) fn shortener(scene: &Scene) -> impl Fn(u64) -> Option<String> {
    |word| {
        let is_in_file = || scene.machine.modules.at(RuntimeAddr(word)).is_some();
        let is_in_heap = || scene.machine.heap().is_some_and(|heap| heap.at(word).is_some());
        (scene.bounds.contains(&word) || word > u32::MAX.into() && (is_in_file() || is_in_heap()))
            .then(|| last_digits(word))
    }
}

/// What a register holds. A small number there is seldom an address, so it is in decimal.
pub(super) fn register(scene: &Scene, word: u64) -> String {
    const MAX_DECIMAL: u64 = 999_999;
    if word <= MAX_DECIMAL { word.to_string() } else { Wording::new(&shortener(scene)).word(word) }
}
