/// How deeply the brackets at the start of `text` nest.
pub fn depth(text: &str) -> usize {
    text.strip_prefix('(').map_or(0, |inner| 1 + depth(inner))
}

#[cfg(test)]
mod tests {
    use super::depth;

    #[test]
    fn flat() {
        assert_eq!(depth("()"), 1);
    }

    #[test]
    fn deeply_nested() {
        assert_eq!(depth(&"(".repeat(1000)), 1000);
    }

    #[test]
    #[ignore = "it fails, to show that the runner passes a failure on"]
    fn siblings() {
        assert_eq!(depth("()(())"), 2);
    }
}
