//! Overflows of each kind, and crashes that only look like one.

use std::fs;

use serde_json::json;

use super::{assert_adds_up, number, overflowed, stack_use};
use crate::support::{DEBUG, Launch, Target};
use crate::workloads;

const SMALL: &[&str] = &["--stack-size", "256K"];

fn each_overflow_has_its_cause(compiler: &str) {
    let cases = [
        ("endless", "recursion", "endless"),
        ("handled", "recursion", "endless"),
        ("irregular", "recursion", "value"),
        ("callback", "recursion", "compare"),
        ("huge", "frame", "char image[16777216]"),
        ("huge-alloca", "frame", "alloca"),
    ];
    for level in ["-O0", "-O2"] {
        let mut target = stack_use(compiler, level);
        for (scenario, cause, culprit) in cases {
            for (args, id, bytes) in [(&[scenario][..], 1, 256 << 10), (&[scenario, "64"], 2, 64 << 10)] {
                target = target.with_args(args);
                let (report, _) = target.json("depth", SMALL, 1);
                let thread = overflowed(&report);
                let overflow = &thread["overflow"];
                let named = match cause {
                    "frame" => &overflow["costs"][0]["variables"][0]["declaration"],
                    _ => &overflow["cycle"][0],
                };
                let found = json!([thread["thread"], thread["stack_bytes"], overflow["cause"], named]);
                assert_eq!(found, json!([id, bytes, cause, culprit]), "{compiler} {level} {args:?}: {thread:#}");
                assert_adds_up(thread);
            }
        }
    }
}

#[test]
fn overflows_are_explained() {
    each_overflow_has_its_cause("cc");
}

#[test]
#[ignore = "needs clang"]
fn overflows_are_explained_with_clang() {
    each_overflow_has_its_cause("clang");
}

#[test]
fn the_turns_fill_the_stack_and_show_gives_the_same_report() {
    let target = Target::named("sample:endless");
    let (report, _) = target.json("depth", SMALL, 1);
    let overflow = &overflowed(&report)["overflow"];
    let (turns, each) = (number(&overflow["repeats"]), number(&overflow["bytes_per_repeat"]));
    assert!((number(&overflow["bytes_before"]) + turns * each).abs_diff(256 << 10) <= each);
    assert_eq!((&overflow["began_in"]["function"], &overflow["first"]), (&json!("main"), &json!("sum_even(7)")));
    assert_eq!(overflow["last"], format!("sum_even({})", 7 - 2 * (turns as i64 - 1)));

    let text = target.command("depth", SMALL).run().exits(1).stdout;
    assert!(text.lines().count() <= 24, "{text}");
    assert!(target.text("show", SMALL).ends_with(&text[text.find("Fault").unwrap()..]));
}

#[test]
fn inlined_buffers_are_blamed_and_the_noinline_estimate_holds() {
    let overflow = |extra| {
        let target = Target::compile("gcc", "samples/parser.c", &["-g", "-O2", "-pthread", extra]);
        overflowed(&target.with_args(["100000", "64"]).json("depth", &[], 1).0)["overflow"].clone()
    };
    let inlined = overflow("-O2");
    let largest = &inlined["costs"][0]["variables"][0];
    assert_eq!((&largest["declaration"], &largest["inlined_from"]), (&json!("char msg[512]"), &json!("fail")));
    assert_eq!(inlined["noinline"], json!({"functions": ["fail", "number"], "saves_bytes": 768}));
    assert!(number(&overflow("-fno-inline")["bytes_per_repeat"]) < number(&inlined["bytes_per_repeat"]) - 700);
}

#[test]
fn an_overflow_needs_no_signal_no_traced_recursion_and_no_thread_stack() {
    let target = stack_use("cc", "-O0").with_args(["jump-guard", "64"]);
    target.native().succeeds();
    let (report, _) = target.json("depth", &[], 1);
    let overflow = &overflowed(&report)["overflow"];
    assert_eq!((&overflow["fault"], &overflow["costs"][0]["function"]), (&json!(null), &json!("jump_guard")));

    let target = target.with_args(["regex"]);
    let (report, _) = target.json("depth", SMALL, 1);
    assert_eq!(overflowed(&report)["overflow"]["turn"][0]["kind"], "untraced");

    let target = target.with_args(["coroutine-library"]);
    let (report, _) = target.json("depth", &[], 1);
    let overflow = &overflowed(&report)["overflow"];
    assert_eq!((&overflow["own_stack"], &overflow["turn"][0]["kind"]), (&json!(false), &json!("untraced")));

    let (report, _) = target.with_args(["coroutine"]).json("depth", &[], 1);
    let overflow = &overflowed(&report)["overflow"];
    assert_eq!((&overflow["own_stack"], &overflow["cycle"]), (&json!(false), &json!(["endless"])));
}

#[test]
fn nothing_else_is_an_overflow() {
    let mut target = stack_use("cc", "-O0");
    let cases = [
        (&["null"][..], json!("SIGSEGV")),
        (&["handled-null"], json!("SIGSEGV")),
        (&["wild", "64"], json!("SIGSEGV")),
        (&["abort"], json!("SIGABRT")),
        (&["coroutine-ends"], json!(null)),
        (&["raised-limit"], json!(null)),
    ];
    for (args, signal) in cases {
        target = target.with_args(args);
        let (report, _) = target.json("depth", &[], 0);
        assert_eq!(report["threads"][args.len() - 1]["crash"]["signal"], signal, "{args:?}");
        assert_eq!(report["threads"][0]["used_other_stacks"], ["handled-null", "coroutine-ends"].contains(&args[0]));
    }
    for case in ["smashed_return", "asm_context_switch", "coroutines", "alternate_stack_above", "stacks_inside_frame"] {
        Target::compile("cc", format!("tests/cases/{case}.c"), &["-g", "-fno-stack-protector"]).json("depth", &[], 0);
    }
}

#[test]
#[ignore = "builds Lua"]
fn luas_parser_overflows_a_small_stack() {
    let target = Target::named(workloads::lua("-O0")).with_args(["nested.lua"]);
    fs::write(target.file("nested.lua"), format!("return {}{}", "{".repeat(190), "}".repeat(190))).unwrap();
    let (report, _) = target.json("depth", &["--stack-size", "48K"], 1);
    let mut cycle: Vec<String> = serde_json::from_value(overflowed(&report)["overflow"]["cycle"].clone()).unwrap();
    cycle.sort();
    assert_eq!(cycle, ["constructor", "expr", "field", "listfield", "simpleexp", "subexpr"]);
}

#[test]
#[ignore = "needs python3.11-dbg"]
fn pythons_json_module_overflows_between_traced_frames() {
    let script = "import sys, json; sys.setrecursionlimit(10**6); json.loads('[' * 10**5)";
    let (report, _) = Target::named("python3.11-dbg").with_args(["-S", "-c", script]).json("depth", SMALL, 1);
    assert_eq!(overflowed(&report)["overflow"]["cycle"], json!(["scan_once_unicode", "_parse_array_unicode"]));
}

#[test]
fn a_deep_overflow_takes_memory_for_two_copies_of_its_stack_at_most() {
    const STACK_MIB: u64 = 64;
    let source = "int down(int n) { return down(n + 1) + 1; }\nint main(void) { return down(0); }";
    let target = Target::from_text("cc", source, DEBUG);
    let (report, outcome) = target.json("depth", &["--stack-size", &format!("{STACK_MIB}M")], 1);
    let overflow = &overflowed(&report)["overflow"];
    let turns = number(&overflow["repeats"]);
    assert!((number(&overflow["bytes_before"]) + 32 * turns).abs_diff(STACK_MIB << 20) <= 32, "{overflow:#}");
    assert_eq!((&overflow["first"], &overflow["last"]), (&json!("down(0)"), &json!(format!("down({})", turns - 1))));
    // The stack may have been sampled on the way down, and a sample is a second copy.
    assert!(outcome.peak_kib >> 10 < 2 * STACK_MIB + 100, "{} MiB", outcome.peak_kib >> 10);
}
