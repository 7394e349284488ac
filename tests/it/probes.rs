//! Probes leave no mark, and nearly all of them are jumps.

use std::collections::BTreeSet;

use crate::support::{
    DEBUG, Launch, Target,
    case::{Case, Status},
    list, project_file,
};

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
        assert!(stops(&outcome.stderr) < 3000, "{}", outcome.stderr);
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
    assert!(outcome.stderr.contains("; 0 stops"), "{}", outcome.stderr);
}

/// The laws' tallies, each departure and each damaged slot, and how often the program was stopped.
fn verdict(target: &Target, probes: &str, code: i32) -> (String, u32) {
    let options = ["--probes", probes, "--streams", "inherit", "--stack-size", "256K", "-v"];
    let (report, outcome) = target.json("check", &options, code);
    let departures = list(&report["departures"]).iter().map(|each| format!("{} {}", each["kind"], each["function"]));
    let verdict = format!("{} {:?} {}", report["laws"], departures.collect::<BTreeSet<_>>(), report["damage"]);
    (verdict + &outcome.stdout, stops(&outcome.stderr))
}

fn stops(verbose: &str) -> u32 {
    verbose.rsplit_once("; ").unwrap().1.split(' ').next().unwrap().replace(',', "").parse().unwrap()
}

#[test]
fn stacks_that_probes_copy_give_the_verdict_of_those_read_at_stops() {
    let warm_up = project_file("tests/programs/warm_up.c");
    let names = [
        "alloca_and_vla",
        "alternate_stack_above",
        "coroutines",
        "fork_child_calls",
        "huge_local_array",
        "live_scratch_registers",
        "longjmp_then_deeper",
        "realigned_stack",
        "red_zone",
        "smashed_return",
        "stacks_inside_frame",
        "tail_chain",
    ];
    for name in names {
        let case = Case::load(name);
        let target = case.build_with("cc", &[warm_up.to_str().unwrap()]);
        let code = i32::from(case.expect.damaged || matches!(case.expect.status, Status::Signal(_)));
        assert_eq!(verdict(&target, "jump", code).0, verdict(&target, "trap", code).0, "{name}");
    }
}

#[test]
fn check_sees_every_event_of_a_long_run_with_few_stops() {
    let (verdict, stops) = verdict(&Target::named("sample:fib").with_args(["20"]), "auto", 0);
    // fib(20) makes 21,891 calls, main is one more, and the stack is walked at each call and return.
    assert!(verdict.contains("\"checked\":43784") && !verdict.contains("\"holds\":false"), "{verdict}");
    assert!(stops < 5000, "{stops}");
}

#[test]
fn signals_and_threads_do_not_disturb_a_probe_that_copies() {
    for arguments in [["signals", "300", "200"], ["threads", "8", "2000"]] {
        let (report, outcome) = Target::program("crowds.c").with_args(arguments).json("check", &["-v"], 0);
        let laws = list(&report["laws"]);
        assert!(laws.iter().all(|law| law["failed"] == 0), "{report}");
        // Without copies, each walk of the stack would take two stops.
        assert!(laws[1]["checked"].as_u64() > Some(stops(&outcome.stderr).into()), "{report} {}", outcome.stderr);
    }
}

#[test]
fn a_jump_into_the_middle_of_an_earlier_function_finds_a_door() {
    let text = r#"__asm__(".text\n.type first, @function\nfirst: xor %edi, %edi\n1: lea 1(%rdi), %eax; nop; nop; ret\n"
                          ".size first, . - first\n.type second, @function\nsecond: add $1, %edi; jmp 1b\n.size second, . - second");
                  int first(void), second(int);
                  int main(void) { int n = first(); for (int i = 0; i < 100; i++) n = second(n); return n; }"#;
    let outcome = Target::from_text("cc", text, DEBUG).command("tree", &["-v"]).run().succeeds();
    assert!(outcome.stdout.contains("201") && stops(&outcome.stderr) < 10, "{outcome:?}");
}

#[test]
fn check_tests_every_event_again_after_a_deep_recursion() {
    let text = r#"int deep(int n) { return n ? 1 + deep(n - 1) : 0; }
                  __attribute__((naked)) void spoils_rbx(void) { __asm__("inc %rbx; nop; nop; ret"); }
                  int main(void) { deep(3000); spoils_rbx(); __asm__("dec %rbx"); }"#;
    let target = Target::from_text("cc", text, DEBUG);
    let (jumped, _) = verdict(&target, "auto", 1);
    assert!(jumped.contains("spoils_rbx"), "{jumped}");
    assert_eq!(jumped, verdict(&target, "trap", 1).0);
}
