//! The shortest names that tell a program's source files apart.

use super::ownership::is_system;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// The program's own files, by their names without folders.
pub(super) struct FileNames(FxHashMap<Box<str>, Vec<Rc<str>>>);

/// The parts of `path` from the last to the first, without those that `.` and `..` cancel. Each comes with its start.
fn parts(path: &str) -> impl Iterator<Item = (usize, &str)> {
    let (mut end, mut cancelled) = (path.len() + 1, 0);
    path.rsplit('/').filter_map(move |part| {
        end -= part.len() + 1;
        match part {
            "" | "." => {}
            ".." => cancelled += 1,
            _ if cancelled > 0 => cancelled -= 1,
            _ => return Some((end, part)),
        }
        None
    })
}

impl FileNames {
    pub fn new<'a>(paths: impl Iterator<Item = &'a Rc<str>>) -> Self {
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        let distinct: rustc_hash::FxHashSet<_> = paths.collect();
        for path in distinct.into_iter().filter(|path| !is_system(path)) {
            by_name.entry(parts(path).next().unwrap_or_default().1.into()).or_default().push(path.clone());
        }
        Self(by_name)
    }

    /// Where the name of the file at `path` starts.
    pub fn start_of(&self, path: &str) -> usize {
        let (start, name) = parts(path).next().unwrap_or_default();
        let namesakes = self.0.get(name).filter(|all| all.len() > 1).into_iter().flatten();
        // A file needs no folder to tell it from those in the folders under its own.
        let namesakes = namesakes.filter(|other| !other.starts_with(&path[..start]));
        let first_difference = |other: &Rc<str>| Some(parts(path).zip(parts(other)).find(|(a, b)| a.1 != b.1)?.0.0);
        namesakes.filter_map(first_difference).fold(start, usize::min)
    }
}

#[cfg(test)]
mod tests {
    use super::FileNames;
    use std::rc::Rc;

    #[test]
    fn a_name_has_only_the_folders_that_it_needs() {
        let cases = [
            ("/p/main.c", "main.c"),
            ("/p/util.c", "util.c"),
            ("/p/net/util.c", "net/util.c"),
            ("/p/a/disk/util.c", "a/disk/util.c"),
            ("/p/b/disk/util.c", "b/disk/util.c"),
            ("/p/net/../include/list.h", "list.h"),
            ("/p/./include/list.h", "list.h"),
            ("/p/time.h", "time.h"),
        ];
        let paths: Vec<Rc<str>> =
            cases.iter().map(|(path, _)| *path).chain(["/usr/include/time.h"]).map(Rc::from).collect();
        let names = FileNames::new(paths.iter());
        for (path, name) in cases {
            assert_eq!(&path[names.start_of(path)..], name);
        }
    }
}
