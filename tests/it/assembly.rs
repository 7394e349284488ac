//! Hand-written assembly, and other code whose debug info says little.

use crate::support::Target;

#[test]
fn labels_are_functions_only_where_calls_lead() {
    for flags in [&[][..], &["-g"], &["-static"]] {
        let trace = Target::compile("cc", "tests/programs/factorial.s", flags).trace(&["--streams", "inherit"]);
        assert_eq!(trace.forests(), ["main(report(fact(fact(fact))))"], "{flags:?}");
        assert_eq!(trace.outcome.stdout, "3! = 6\n");
    }
}

#[test]
fn frames_are_walked_without_cfi() {
    let target = Target::compile("cc", "tests/programs/factorial.s", &["-g"]);
    let (report, _) = target.json("frames", &["--at", "deepest"], 0);
    let frames = report["frames"].as_array().unwrap();
    let sizes: Vec<_> = frames.iter().map(|f| (f["function"].as_str(), f["size"].as_u64().unwrap())).collect();
    let own = [("main", 16), ("report", 16), ("fact", 32), ("fact", 32), ("fact", 16)];
    assert!(sizes.ends_with(&own.map(|(name, size)| (Some(name), size))), "{sizes:?}");
    let text = target.text("frames", &[]);
    assert!(text.contains("saved rbx") && !text.contains("argument") && !text.contains("temporary"), "{text}");
}

#[test]
fn data_after_the_last_instruction_is_left_alone() {
    let target = Target::compile("cc", "tests/programs/bare.s", &["-nostdlib", "-static"]);
    let trace = target.trace(&["--streams", "inherit"]);
    assert_eq!(trace.forests(), ["_start(greet)"]);
    assert_eq!((trace.outcome.stdout.as_str(), trace.end().as_str()), ("été\n", "exit 7"));
}

#[test]
fn variables_without_debug_info_are_not_called_temporaries() {
    for level in ["-g0", "-g1"] {
        let text = Target::compile("cc", "samples/fib.c", &[level]).text("frames", &[]);
        assert!(text.contains("a local value") && !text.contains("temporary"), "{text}");
    }
}
