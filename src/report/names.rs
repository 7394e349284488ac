//! Long names of C++ and Rust, made short enough to share a line.

use super::columns::Width;

/// A longer name is cut where it shares a line.
pub const MAX_NAME: usize = 40;

/// A name with its template or generic arguments left out, the innermost first, until it is short.
pub fn short(name: &str) -> String {
    let without = |name: &str, levels: usize| {
        let mut depth = 0_usize;
        let keep = |c: char| {
            let before = depth;
            depth = (depth + usize::from(c == '<')).saturating_sub(usize::from(c == '>'));
            match (before.min(depth) > levels, c == '<' && before == levels) {
                (true, _) => String::new(),
                (_, true) => "<…".to_owned(),
                _ => c.to_string(),
            }
        };
        name.chars().map(keep).collect::<String>()
    };
    // An operator's name has brackets that do not pair up.
    if name.width() <= MAX_NAME || name.contains("operator<") || name.contains("operator>") {
        return name.to_owned();
    }
    let unqualified = with_bare_arguments(name);
    let tries = [(name, 2), (name, 1), (&unqualified, 2), (&unqualified, 1)];
    let mut shortened = tries.into_iter().map(|(name, levels)| without(name, levels));
    shortened.find(|name| name.width() <= MAX_NAME).unwrap_or_else(|| without(name, 0))
}

/// A name without the modules and namespaces of what is in its brackets.
fn with_bare_arguments(name: &str) -> String {
    let mut bare = String::new();
    for piece in name.split_inclusive("::") {
        bare += piece;
        if piece.ends_with("::") && bare.matches('<').count() > bare.matches('>').count() {
            bare.truncate(bare[..bare.len() - 2].trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len());
        }
    }
    bare
}

#[cfg(test)]
mod tests {
    use super::short;

    #[test]
    fn long_names_lose_their_innermost_arguments_first() {
        assert_eq!(short("max<std::pair<int, int> >"), "max<std::pair<int, int> >");
        assert_eq!(short("walk<std::map<std::string, std::vector<Node> > >"), "walk<std::map<…> >");
        assert_eq!(short("std::unique_ptr<Node, std::default_delete<Node> >::reset"), "std::unique_ptr<…>::reset");
        assert_eq!(short("<app::list::Node as core::ops::drop::Drop>::drop"), "<Node as Drop>::drop");
    }
}
