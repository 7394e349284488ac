//! Numbers and lists as prose has them.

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_lists_read_as_prose() {
        assert_eq!([0, 999, 1000, 1_234_567].map(grouped), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!([1, 2500].map(|number| counted(number, "call")), ["1 call", "2,500 calls"]);
        assert_eq!(listed(["a", "b", "c"].map(String::from).into()), "a, b and c");
        assert_eq!(sentence("it ended"), "It ended.");
    }
}
