//! Probes leave no mark, and nearly all of them are jumps.

use crate::support::{DEBUG, Launch, Target, case::Case};

#[test]
fn the_stack_has_the_same_bytes_as_without_probes() {
    for level in ["-O0", "-O2"] {
        let target = Target::compile("cc", "tests/programs/dumps_stack.c", &["-g", level, "-static", "-e", "start"]);
        let native = target.native().succeeds().stdout;
        assert!(native.lines().filter(|line| line.contains(|digit| digit != '0')).count() > 40, "{native}");
        for probes in ["jump", "trap"] {
            let traced = target.text("tree", &["--probes", probes, "--streams", "inherit", "-o", "tree.txt"]);
            let differences: Vec<_> = traced.lines().zip(native.lines()).filter(|(a, b)| a != b).collect();
            assert_eq!((traced.len(), differences), (native.len(), vec![]), "{level} {probes}");
        }
    }
}

#[test]
fn verbose_counts_the_traps_and_their_stops() {
    let notes =
        |probes| Target::named("sample:fib").command("tree", &["-v", "--probes", probes]).run().succeeds().stderr;
    assert!(notes("auto").contains("4 sites in 2 functions, 0 of them traps; 0 stops"), "{}", notes("auto"));
    assert!(notes("trap").contains("4 of them traps; 12 stops"), "{}", notes("trap"));
}

#[test]
fn full_buffers_lose_no_call() {
    let paths = Target::named("sample:fib").with_args(["27"]).text("tree", &["--format", "folded"]);
    let calls: u64 = paths.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum();
    // fib(n) makes 2 fib(n + 1) - 1 calls, and main is one more.
    assert_eq!(calls, 2 * 317_811);
}

#[test]
fn a_late_moment_is_reached_with_few_stops() {
    let text = "int step(int n) { return n + 1; }\nint last(int n) { return n; }\n\
                int main(void) { int n = 0; while (n < 300000) n = step(n); return last(n) != n; }";
    let target = Target::from_text("cc", text, DEBUG);
    for (moment, event) in
        [("call:last", "call last(300000)"), ("return:last", "return last(300000)"), ("500000", "call step(249999)")]
    {
        let outcome = target.command("frames", &["--at", moment, "-v"]).run().succeeds();
        assert!(outcome.stdout.contains(event) && outcome.stdout.contains("int n"), "{}", outcome.stdout);
        let stops = outcome.stderr.rsplit_once("; ").unwrap().1.split(' ').next().unwrap().replace(',', "");
        assert!(stops.parse::<u32>().unwrap() < 3000, "{}", outcome.stderr);
    }
}

#[test]
fn steps_are_the_same_among_jumps_as_among_traps() {
    for name in ["tail_chain", "tiny_functions", "loop_into_prologue", "fault_in_first_insn", "longjmp_then_deeper"] {
        let target = Case::load(name).build();
        for window in [&["--detail", "instructions"][..], &["--detail", "lines", "--from", "3", "--steps", "5"]] {
            let steps = |probes| {
                let events = target.text("trace", &[window, &["--probes", probes, "--format", "jsonl"]].concat());
                let events = events.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
                events
                    .map(|event| ["kind", "seq", "function", "line", "pc", "rsp"].map(|key| event[key].to_string()))
                    .collect::<Vec<_>>()
            };
            assert_eq!(steps("jump"), steps("trap"), "{name} {window:?}");
        }
    }
}

#[test]
fn a_loop_right_after_the_prologue_does_not_stop_at_each_turn() {
    let text = "void spin(int n) { do n--; while (n); }\nint main(void) { spin(100000); }";
    let outcome = Target::from_text("cc", text, DEBUG).command("check", &["-v"]).run().succeeds();
    assert!(outcome.stderr.contains("; 9 stops"), "{}", outcome.stderr);
}
