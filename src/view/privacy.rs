//! Keeps the user's folders and the values of `-D` flags out of pages and figures, which are made to be shared.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    path::{Path, PathBuf},
};

/// Paths in these say nothing of the user.
const SYSTEM_FOLDERS: [&str; 9] = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/dev", "/proc", "/sys"];
/// Nor do these themselves, though a folder in one does.
const SHARED_FOLDERS: [&str; 4] = ["/", "/tmp", "/var", "/home"];

/// A compiler's `flags`, as a title may show them: those that shape the code, and macros without their values.
pub fn public_flags<'a>(flags: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    const SHOWN: [&str; 12] =
        ["-O", "-f", "-m", "-g", "-l", "-U", "-std", "-static", "-no", "-pie", "-pthread", "-shared"];
    let (mut flags, mut shown) = (flags.into_iter(), Vec::new());
    while let Some(flag) = flags.next() {
        if let Some(joined) = flag.strip_prefix("-D") {
            let definition = if joined.is_empty() { flags.next().unwrap_or_default() } else { joined };
            shown.push(definition.split_once('=').map_or(format!("-D{definition}"), |(name, _)| format!("-D{name}=…")));
        } else if SHOWN.iter().any(|start| flag.starts_with(start)) && !flag.contains('/') {
            shown.push(flag.to_owned());
        }
    }
    shown
}

/// The value of `--cflags`, with only its [`public_flags`].
pub fn without_private_flags(flags: &str) -> String {
    let flags = shlex::split(flags).unwrap_or_default();
    public_flags(flags.iter().map(String::as_str)).join(" ")
}

/// The folders that a page or a figure spells as `…`.
#[derive(Default)]
pub struct PrivateFolders(BTreeSet<String>);

impl FromIterator<PathBuf> for PrivateFolders {
    fn from_iter<I: IntoIterator<Item = PathBuf>>(folders: I) -> Self {
        let is_private = |folder: &PathBuf| {
            folder.is_absolute()
                && !SHARED_FOLDERS.iter().any(|shared| folder == Path::new(shared))
                && !SYSTEM_FOLDERS.iter().any(|system| folder.starts_with(system))
        };
        let plain = |folder: PathBuf| PathBuf::from_iter(folder.components()).to_string_lossy().into_owned();
        Self(folders.into_iter().filter(is_private).map(plain).collect())
    }
}

impl PrivateFolders {
    /// `text` without these folders. Of a path that leads elsewhere, the part that it shares with one goes.
    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let (mut hidden, mut copied) = (String::new(), 0);
        for (at, _) in text.match_indices('/') {
            let starts_path = at >= copied && !text[..at].ends_with(|c: char| c.is_alphanumeric() || c == '.');
            if starts_path && let Some(length) = self.0.iter().filter_map(|it| private_length(it, &text[at..])).max() {
                hidden.extend([&text[copied..at], if text[at + length..].starts_with('…') { "" } else { "…" }]);
                copied = at + length;
            }
        }
        if copied == 0 { text.into() } else { (hidden + &text[copied..]).into() }
    }

    /// Takes these folders out of each of `texts`, which must not have been broken into lines or escaped yet.
    pub fn hide_in<'a>(&self, texts: impl IntoIterator<Item = &'a mut String>) {
        for text in texts {
            if let Cow::Owned(hidden) = self.hide(text) {
                *text = hidden;
            }
        }
    }
}

/// How much of the start of `text` gives away `folder`: all of it, two or more of its names, or as much as there
/// is before a long string was cut.
fn private_length(folder: &str, text: &str) -> Option<usize> {
    let shared: usize = folder.chars().zip(text.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum();
    let (folder_rest, rest) = (&folder[shared..], &text[shared..]);
    let is_cut = rest.is_empty() || rest.starts_with(['…', '"']);
    let ends_name = (folder_rest.is_empty() || folder_rest.starts_with('/'))
        && !rest.starts_with(|c: char| c.is_alphanumeric() || "-_.".contains(c));
    let length = if is_cut || ends_name { shared } else { folder[..shared].rfind('/')? };
    (length == folder.len() || folder[..length].matches('/').count() >= 2).then_some(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_users_folders_are_hidden() {
        let folders: PrivateFolders =
            ["/home/ada/work/", "/root", "/usr/bin", "/tmp", "."].map(PathBuf::from).into_iter().collect();
        for (text, hidden) in [
            ("f(\"/home/ada/work/fib\", \"/root\")", "f(\"…/fib\", \"…\")"),
            ("/home/ada/notes.txt", "…/notes.txt"),
            ("f(\"/home/ad…", "f(\"…"),
            ("\"/home/ada/wo\"...", "\"…\"..."),
        ] {
            assert_eq!(folders.hide(text), hidden);
        }
        for text in ["/home/adam/x", "/rootless", "/usr/bin/ls", "/tmp/x", "a/root", "n / 2"] {
            assert_eq!(folders.hide(text), text);
        }
    }
}
