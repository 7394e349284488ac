//! The stacks of signal handlers and coroutines, and those that a program maps.

use serde_json::{Value, json};

use super::{assert_adds_up, number, overflowed};
use crate::support::{DEBUG, Target};

const SIZE: u64 = 64 << 10;

fn other_stacks() -> Target {
    // Lazy binding would go below the traced frames.
    Target::compile("cc", "tests/programs/other_stacks.c", &[DEBUG, &["-Wl,-z,now", "-fno-stack-protector"]].concat())
}

#[test]
fn each_stack_has_its_own_peak_and_limit() {
    let mut target = other_stacks();
    let cases = [
        ("signal", "signal", json!(SIZE)),
        ("signal-local", "signal", json!(SIZE)),
        ("coroutine", "coroutine", json!(SIZE)),
        ("coroutine-local", "coroutine", json!(SIZE)),
        ("mapped", "mapped", json!(SIZE)),
        ("static", "unknown", Value::Null),
    ];
    for (place, kind, limit) in cases {
        target = target.with_args([place, "20"]);
        let (report, outcome) = target.json("depth", &[], 0);
        let [stack] = &report["threads"][0]["other_stacks"].as_array().unwrap()[..] else { panic!("{report:#}") };
        let printed: Vec<u64> = outcome.stdout.lines().map(|line| number(&line.into())).collect();
        assert_eq!((&stack["stack"], &stack["stack_bytes"]), (&json!(kind), &limit), "{place}");
        assert_eq!(number(&stack["peak_bytes"]), printed[0] - printed[1], "{place}: {stack:#}");
        assert_eq!((&stack["path"][1]["repeats"], &stack["max_depth"]), (&json!(20), &json!(21)), "{place}");
        assert_adds_up(stack);
    }
}

#[test]
fn a_budget_holds_on_each_stack() {
    let target = other_stacks().with_args(["coroutine", "60"]);
    let stderr = target.json("depth", &["--budget", "32K"], 1).1.stderr;
    assert!(stderr.contains("thread 1, on a coroutine's stack (started at task) used 61,"), "{stderr}");
}

#[test]
fn running_off_a_stack_is_an_overflow_with_or_without_a_fault() {
    let mut target = other_stacks();
    for (place, kind, faults) in [
        ("signal", "signal", false),
        ("coroutine", "coroutine", false),
        ("mapped", "mapped", true),
        ("mapped-signal", "signal", true),
    ] {
        target = target.with_args([place, "80"]);
        let (report, _) = target.json("depth", &[], 1);
        let (thread, overflow) = (overflowed(&report), &overflowed(&report)["overflow"]);
        let found = json!([thread["stack"], thread["stack_bytes"], overflow["cycle"], !overflow["fault"].is_null()]);
        assert_eq!(found, json!([kind, SIZE, ["descend"], faults]), "{place}");
    }
}

#[test]
fn a_library_that_runs_off_a_stack_is_an_overflow() {
    let mut target = other_stacks();
    // The frames alone leave over 4 KiB, even beside the largest signal frame.
    for (place, levels) in [("signal", 48), ("coroutine", 59)] {
        target = target.with_args([place, &levels.to_string()]);
        let (report, _) = target.json("depth", &[], 0);
        let fitting = levels + number(&report["threads"][0]["other_stacks"][0]["margin_bytes"]) / 1024 - 2;
        target = target.with_args([place, &fitting.to_string(), "library"]);
        let (report, _) = target.json("depth", &[], 1);
        let path = overflowed(&report)["path"].as_array().unwrap();
        assert_eq!(path.last().unwrap()["function"], "library code", "{place}: {report:#}");
    }
}
