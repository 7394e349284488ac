//! Imports run one way, in the order that the library's front page gives.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::project_file;

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(Some(path.with_extension("rs")).filter(|rust| rust.is_file())),
    }
}

/// The top-level modules that `source` names, as `crate::a` or as `crate::{a, b::{c, d}}`.
fn imports(source: &str) -> Vec<String> {
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let first_word = |path: &str| path.trim().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let mut names: Vec<String> = Vec::new();
    for path in code.split("crate::").skip(1) {
        let Some(group) = path.strip_prefix('{') else {
            names.push(first_word(path));
            continue;
        };
        let mut depth = 1;
        let inside = group.chars().map_while(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            (depth > 0).then_some(if depth > 1 { ' ' } else { c })
        });
        names.extend(inside.collect::<String>().split(',').map(first_word));
    }
    names.retain(|name| !name.is_empty());
    names
}

#[test]
fn each_module_uses_only_those_before_it() {
    assert_eq!(imports("use crate::{a::{b, c}, d,};\n// crate::e\ncrate::f::g()"), ["a", "d", "f"]);
    let front = fs::read_to_string(project_file("src/lib.rs")).unwrap();
    let listed = front.split_once("in this list:").unwrap().1.split_once('.').unwrap().0;
    let order: Vec<_> = listed.split('`').skip(1).step_by(2).collect();
    assert_eq!(order.len(), front.lines().filter(|line| line.trim_start_matches("pub ").starts_with("mod ")).count());
    for (rank, layer) in order.iter().enumerate() {
        let files = files(&project_file("src").join(layer));
        assert!(!files.is_empty(), "{layer} has no source");
        for file in files {
            for used in imports(&fs::read_to_string(&file).unwrap()) {
                let is_source_of_runs = ["recording", "process", "tracer"].contains(&&*used);
                let is_allowed = order[..=rank].contains(&&*used) && !(*layer == "view" && is_source_of_runs);
                assert!(is_allowed, "{} uses {used}", file.display());
            }
        }
    }
}
