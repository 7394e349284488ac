//! Numbers, lists and addresses as prose has them.

/// A number with its thousands marked.
pub fn grouped(number: u64) -> String {
    let mut digits = number.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// Such as `1 call` or `2,500 calls`.
pub fn counted(number: u64, noun: &str) -> String {
    [&*grouped(number), " ", noun, if number == 1 { "" } else { "s" }].concat()
}

/// Such as `a, b and c`.
pub fn listed(mut parts: Vec<String>) -> String {
    let last = parts.pop().unwrap_or_default();
    if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) }
}

/// A clause with a capital and a full stop.
pub fn sentence(clause: &str) -> String {
    let mut letters = clause.chars();
    let capital = letters.next().into_iter().flat_map(char::to_uppercase);
    capital.chain(letters).chain(['.']).collect()
}

/// `text` with each `0x…` number in it as `spell` has it, if that has a spelling for it.
pub fn respelled(text: &str, spell: impl Fn(u64) -> Option<String>) -> String {
    let (mut done, mut from, mut at) = (String::with_capacity(text.len()), 0, 0);
    while let Some(skipped) = text.as_bytes()[at..].windows(2).position(|pair| pair == b"0x") {
        let (start, rest) = (at + skipped, &text[at + skipped + 2..]);
        let digits = &rest[..rest.bytes().take_while(u8::is_ascii_hexdigit).count()];
        at = start + 2 + digits.len();
        if let Some(spelling) = u64::from_str_radix(digits, 16).ok().and_then(&spell) {
            done.extend([&text[from..start], &spelling]);
            from = at;
        }
    }
    done + &text[from..]
}
