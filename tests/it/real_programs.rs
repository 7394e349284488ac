//! Programs of real size, and code that nobody here wrote.

use std::collections::BTreeMap;
use std::fs;

use crate::support::{Launch, Target, Trace};
use crate::workloads;

const INHERIT: &[&str] = &["--streams", "inherit"];

fn lua(level: &str) -> Target {
    Target::named(workloads::lua(level)).with_args([workloads::file("errors.lua")])
}

#[track_caller]
fn assert_unchanged(target: &Target, trace: &Trace) {
    assert_eq!(trace.outcome.stdout, target.native().succeeds().stdout);
    assert_eq!(trace.end(), "exit 0");
    trace.assert_balanced();
}

/// For programs whose events depend on the clock or the scheduler.
fn trace_each_way(target: &Target) -> [Trace; 2] {
    ["trap", "jump"].map(|probes| {
        println!("--probes {probes}");
        let trace = target.trace_once(&[INHERIT, &["--probes", probes]].concat());
        assert_unchanged(target, &trace);
        trace
    })
}

fn assert_lua_is_traced(level: &str) {
    let target = lua(level);
    let trace = target.trace(INHERIT);
    assert_unchanged(&target, &trace);
    let unwinds = trace.unwinds();
    assert!(unwinds.contains(&"luaD_throw: longjmp".to_owned()));
    assert!(unwinds.iter().all(|unwind| unwind.ends_with(": longjmp")), "{unwinds:?}");
}

#[test]
fn lua_with_errors_and_coroutines() {
    assert_lua_is_traced("-O0");
}

#[test]
#[ignore = "slow to build"]
fn optimised_lua_with_errors_and_coroutines() {
    assert_lua_is_traced("-O2");
}

#[test]
#[ignore = "slow to build"]
fn lua_has_no_unexplained_departure() {
    for level in ["-O0", "-O2"] {
        lua(level).json("check", &[], 0);
    }
}

#[test]
#[ignore = "needs valgrind"]
fn lua_makes_the_calls_that_callgrind_counts() {
    let target = lua("-O0");
    let mut valgrind = target.tool("valgrind");
    valgrind.args(["--tool=callgrind", "--separate-recs=1", "--compress-strings=no", "--callgrind-out-file=calls"]);
    valgrind.arg(&target.path).arg(workloads::file("errors.lua")).run().succeeds();
    let counted = callgrind_counts(&fs::read_to_string(target.file("calls")).unwrap());
    assert!(counted.len() > 300, "{counted:?}");

    let traced = target.trace_once(INHERIT).counts();
    for function in counted.keys().chain(traced.keys()) {
        assert_eq!(traced.get(function), counted.get(function), "{function}");
    }
}

/// Calls per function of Lua and its driver, from a callgrind profile.
fn callgrind_counts(profile: &str) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    let (mut file, mut callee_file, mut callee) = ("", None, "");
    for (key, value) in profile.lines().filter_map(|line| line.split_once('=')) {
        match key {
            "fl" | "fi" | "fe" => file = value,
            "cfi" | "cfl" => callee_file = Some(value),
            "cfn" => callee = value,
            "calls" => {
                // The name is not enough: the dynamic loader has a `check_match` too.
                let file = callee_file.take().unwrap_or(file);
                if file.contains("lua-5.4") || file.ends_with("/lua.c") {
                    let calls: u64 = value.split(' ').next().unwrap().parse().unwrap();
                    *counts.entry(callee.to_owned()).or_default() += calls;
                }
            }
            _ => {}
        }
    }
    counts
}

#[test]
#[ignore = "slow to build"]
fn sqlite() {
    let script = workloads::file("rows.sql");
    let target = Target::named(workloads::sqlite()).with_args([script.to_str().unwrap(), "20"]);
    for trace in trace_each_way(&target) {
        assert_eq!(trace.counts()["sqlite3_close"], 1);
    }
    assert_eq!(target.json("check", &[], 0).0["findings"], serde_json::json!([]));
}

#[test]
#[ignore = "needs python3.11-dbg"]
fn python() {
    let script = "import json; print(json.dumps(sorted({'b': 1, 'a': 2}.items())))";
    let target = Target::named("python3.11d").with_args(["-I", "-S", "-c", script]);
    // Millions of calls are too many for an event file, and too slow for traps.
    let stdout = target.text("tree", &[INHERIT, &["--merge", "-o", "tree.txt"]].concat());
    assert_eq!(stdout, target.native().succeeds().stdout);
    assert!(fs::read_to_string(target.file("tree.txt")).unwrap().contains("Py_BytesMain"));
}

#[test]
#[ignore = "needs g++"]
fn the_cxx_standard_library() {
    let build = |level| Target::compile("g++", "tests/programs/word_count.cpp", &["-g", level]);
    trace_each_way(&build("-O2"));
    for trace in trace_each_way(&build("-O0")) {
        assert_eq!(trace.unwinds(), ["lookup: exception"]);
        let counts = trace.counts();
        assert_eq!(counts["count"], 1);
        assert!(counts.keys().all(|name| !name.starts_with("std::")), "{counts:?}");
    }
}

#[test]
fn threaded_rust() {
    let target = Target::compile("rustc", "tests/programs/workers.rs", &["-g", "--edition=2021"]);
    for trace in trace_each_way(&target) {
        assert_eq!(trace.counts()["workers::fib"], 4 * 177);
        assert_eq!(trace.forests().len(), 6);
    }
}
