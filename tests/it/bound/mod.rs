//! `bound`, against gcc's call graph and against what runs use.

mod generated;
mod kinds;
mod languages;

use serde_json::Value;

use crate::support::{Target, list, number};

/// A file of `tests/programs/bound`.
fn program(compiler: &str, name: &str, flags: &[&str]) -> Target {
    Target::compile(compiler, format!("tests/programs/bound/{name}"), flags)
}

/// The roots of a report. The path of each must add up.
#[track_caller]
fn roots(target: &Target, options: &[&str]) -> Vec<Value> {
    let roots = list(&target.json("bound", options, 0).0["roots"]).to_vec();
    for root in &roots {
        let frames: u64 = list(&root["path"]).iter().map(|frame| number(&frame["bytes"])).sum();
        assert_eq!(frames, number(&root["at_least"]), "{root:#}");
    }
    roots
}

/// The root of this name, which is made one if it is none.
#[track_caller]
fn root(target: &Target, name: &str, options: &[&str]) -> Value {
    roots(target, &[&["--root", name], options].concat()).remove(0)
}

/// Such as `main > parse > fill`.
fn path(root: &Value) -> String {
    list(&root["path"]).iter().map(|frame| frame["function"].as_str().unwrap()).collect::<Vec<_>>().join(" > ")
}

/// Such as `recursion walk`, for all but the libraries.
fn open(root: &Value) -> Vec<String> {
    let gaps = list(&root["open"]).iter().filter(|gap| gap["kind"] != "library");
    gaps.map(|gap| format!("{} {}", gap["kind"].as_str().unwrap(), gap["function"].as_str().unwrap())).collect()
}

/// Such as `thread worker`, in order of name.
fn starts(roots: &[Value]) -> Vec<String> {
    let start = |root: &Value| format!("{} {}", root["kind"].as_str().unwrap(), root["function"].as_str().unwrap());
    let mut starts: Vec<_> = roots.iter().map(start).collect();
    starts.sort();
    starts
}
