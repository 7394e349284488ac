//! Numbers, lists and addresses as prose has them.

/// A number with its thousands marked.
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// Such as `1 call` or `2,500 calls`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// Such as `a, b and c`.
pub fn listed(mut parts: Vec<String>) -> String {
    let last = parts.pop().unwrap_or_default();
    if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) }
}

/// `text` with each `0x…` number in it as `spell` has it, if that has a spelling for it.
pub fn respelled(text: &str, spell: impl Fn(u64) -> Option<String>) -> String {
    let mut parts = text.split("0x");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |done, part| {
        let (digits, rest) = part.split_at(part.find(|c: char| !c.is_ascii_hexdigit()).unwrap_or(part.len()));
        done + &u64::from_str_radix(digits, 16).ok().and_then(&spell).unwrap_or_else(|| format!("0x{digits}")) + rest
    })
}
