//! Runs that do not overflow.

use std::fs;

use serde_json::{Value, json};

use super::{assert_adds_up, number, overflowed, stack_use};
use crate::support::{DEBUG, Launch, Target};

fn peak_is_where_the_program_says(compiler: &str) {
    for level in ["-O0", "-O2"] {
        let mut target = stack_use(compiler, level);
        for scenario in ["alloca", "vla", "red-zone", "signal"] {
            for (args, index) in [(&[scenario][..], 0), (&[scenario, "128"], 1)] {
                target = target.with_args(args);
                let (report, outcome) = target.json("depth", &[], 0);
                let thread = &report["threads"][index];
                let lowest = number(&thread["stack_top"]) - number(&thread["traced_bytes"]);
                assert_eq!(lowest, number(&outcome.stdout.into()), "{compiler} {level} {args:?}: {thread:#}");
                assert_adds_up(thread);
            }
        }
    }
}

#[test]
fn the_traced_peak_is_exact() {
    peak_is_where_the_program_says("cc");
}

#[test]
#[ignore = "needs clang"]
fn the_traced_peak_is_exact_with_clang() {
    peak_is_where_the_program_says("clang");
}

#[test]
fn frames_are_as_large_as_gcc_says() {
    for (sample, level) in [("parser", "-O0"), ("parser", "-O2"), ("eight_args", "-O0"), ("fib", "-O1")] {
        let target = Target::compile("gcc", format!("samples/{sample}.c"), &["-g", level, "-pthread", "-fstack-usage"]);
        let usage = fs::read_to_string(target.file(&format!("program-{sample}.su"))).unwrap();
        let (report, _) = target.json("depth", &[], 0);
        let functions = report["functions"].as_array().unwrap();
        assert!(functions.len() >= 2);
        for function in functions {
            let line = format!(":{}\t{}\t", function["name"].as_str().unwrap(), function["frame_bytes"]);
            assert!(usage.contains(&line), "{sample} {level}: {function} is not in\n{usage}");
        }
    }
}

#[test]
fn calls_and_depths_are_counted_and_a_recording_gives_the_same() {
    let target = Target::compile("cc", "samples/fib.c", DEBUG).with_args(["15"]);
    let (report, _) = target.json("depth", &[], 0);
    let fib = &report["functions"][0];
    assert_eq!([&fib["name"], &fib["calls"], &fib["most_alive"]], [&json!("fib"), &json!(1973), &json!(15)]);
    assert_eq!(report["threads"][0]["max_depth"], 16);
    assert_eq!(report["threads"][0]["path"][1]["last"], "fib(1)");
    assert_eq!(target.json("depth", &["--probes", "trap"], 0).0, report);

    assert_eq!(target.recorded(&[]).json("depth", &[], 0).0, report);
}

#[test]
fn a_library_counts_in_the_margin_but_not_for_the_next_thread_on_its_stack() {
    let (report, _) = stack_use("cc", "-O0").with_args(["library", "256"]).json("depth", &[], 0);
    let (first, second) = (&report["threads"][1], &report["threads"][2]);
    assert_eq!(first["stack_bytes"], 256 << 10);
    assert!(number(&first["library_bytes"]) > 9000, "regcomp recurses 100 times: {first:#}");
    assert_eq!(number(&first["peak_bytes"]) + number(&first["margin_bytes"]), 256 << 10);
    assert_eq!(second["stack_top"], first["stack_top"]);
    // What ends a thread goes a little below its first function.
    assert!(number(&second["peak_bytes"]) <= number(&second["traced_bytes"]) + 8192, "{second:#}");
    assert!(number(&second["library_bytes_at_most"]) > 9000, "{second:#}");
}

#[test]
#[ignore = "needs valgrind"]
fn a_threads_total_is_within_a_page_of_drds() {
    // Lazy binding saves every vector register, and valgrind's processor has other ones.
    let mut target = Target::compile("cc", "tests/programs/stack_use.c", &["-g", "-pthread", "-Wl,-z,now"]);
    for scenario in ["alloca", "countdown", "library"] {
        let mut drd = target.tool("valgrind");
        let drd = drd.args(["--tool=drd", "--show-stack-usage=yes"]).arg(&target.path).args([scenario, "256"]).run();
        let used = drd.stderr.split("thread 2 finished and used ").nth(1).and_then(|rest| rest.split(' ').next());
        let theirs: u64 = used.unwrap().parse().unwrap();
        target = target.with_args([scenario, "256"]);
        let thread = &target.json("depth", &[], 0).0["threads"][1];
        // drd starts counting below the thread-local data.
        let ours = number(&thread["peak_bytes"]) - number(&thread["base_bytes"]);
        assert!(ours.abs_diff(theirs) <= 4096 + 512, "{scenario}: {ours} against {theirs}");
    }
}

#[test]
fn an_unlimited_stack_has_a_peak_and_no_margin() {
    let target = stack_use("cc", "-O0");
    let mut shell = target.tool("sh");
    let script = r#"ulimit -s unlimited && "$0" depth ./program --format json -- huge"#;
    let outcome = shell.args(["-c", script, env!("CARGO_BIN_EXE_stacklens")]).run().succeeds();
    let thread = &serde_json::from_str::<Value>(&outcome.stdout).unwrap()["threads"][0];
    assert_eq!((&thread["stack_bytes"], &thread["margin_bytes"]), (&Value::Null, &Value::Null));
    assert_eq!(number(&thread["peak_bytes"]) >> 20, 16);
}

#[test]
fn a_budget_holds_to_the_byte_and_names_the_path_that_breaks_it() {
    let target = stack_use("cc", "-O0").with_args(["alloca", "128"]);
    let peak = number(&target.json("depth", &[], 0).0["threads"][1]["peak_bytes"]);
    target.json("depth", &["--budget", &peak.to_string()], 0);
    let text = target.command("depth", &["--budget", &(peak - 1).to_string()]).run().exits(1).stdout;
    assert!(text.contains("Over budget: thread 2") && text.contains("dynamic(40000)"), "{text}");
    assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
}

#[test]
fn the_estimate_is_within_a_hundredth_of_a_real_overflow() {
    let mut cases = vec![("fib", "-O0", vec!["20"], vec!["100000000"])];
    for level in ["-O0", "-O2"] {
        cases.push(("parser", level, vec!["20"], vec!["1000000"]));
        cases.push(("parser", level, vec!["20", "64"], vec!["1000000", "64"]));
    }
    for (sample, level, shallow, deep) in cases {
        let target =
            Target::compile("cc", format!("samples/{sample}.c"), &["-g", level, "-pthread"]).with_args(&shallow);
        let estimate =
            target.json("depth", &["--stack-size", "2M"], 0).0["threads"][shallow.len() - 1]["estimate"].take();
        let target = target.with_args(&deep);
        let (report, _) = target.json("depth", &["--stack-size", "2M"], 1);
        let real = overflowed(&report);
        for (predicted, real) in
            [("overflow_repeats", &real["overflow"]["repeats"]), ("overflow_depth", &real["max_depth"])]
        {
            let (predicted, real) = (number(&estimate[predicted]), number(real));
            assert!(100 * predicted.abs_diff(real) <= real, "{sample} {level} {deep:?}: {predicted} against {real}");
        }
        if let [_, kib] = deep[..] {
            // The outermost expression is a turn too.
            target.with_args([&(number(&estimate["safe_repeats"]) - 1).to_string(), kib]).native().succeeds();
        }
    }
}
