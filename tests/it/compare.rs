//! `compare`.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Launch, Target};

/// Each activation in the order of the report, as `fib(3): call, inlined`.
fn fates(report: &Value) -> Vec<String> {
    let joined = |list: &Value, pick: fn(&Value) -> &Value| {
        list.as_array().unwrap().iter().map(|each| pick(each).as_str().unwrap_or("?")).collect::<Vec<_>>().join(", ")
    };
    let line = |it: &Value| {
        let (arguments, fates) = (joined(&it["args"], |arg| &arg["value"]), joined(&it["builds"], |fate| fate));
        format!("{}({arguments}): {fates}", it["function"].as_str().unwrap())
    };
    report["activations"].as_array().unwrap().iter().skip(1).map(line).collect()
}

#[test]
fn a_missing_call_gets_the_reason_that_the_code_proves() {
    let target = Target::source(
        "program.c",
        "#define KEEP __attribute__((noinline))
        volatile int sink;
        KEEP void store(int n) { sink = n; }
        KEEP void forward(int n) { store(n + 1); }
        static void small(int n) { sink = n; forward(n); sink = n; }
        KEEP void count(int n) { if (!n) return; sink = n; count(n - 1); }
        static int unused(int n) { return n; }
        int main(int argc, char **argv) {
            small(argc);
            count(argc);
            unused(argc);
            return 0;
        }",
    );
    let (report, _) = target.json("compare", &["--build", "-O2"], 0);
    let expected = [
        "small(1): call, inlined",
        "count(1): call, call",
        "unused(1): call, no_call",
        "forward(1): call, call",
        "count(0): call, loop",
        "store(2): call, tail_call",
    ];
    assert_eq!(fates(&report), expected);
}

#[test]
fn executables_have_the_frames_that_the_compiler_reports() {
    let builds = ["-O0", "-Og"].map(|level| Target::compile("cc", "samples/fib.c", &["-g", level, "-fstack-usage"]));
    let (report, _) = builds[0].json("compare", &[builds[1].path.to_str().unwrap()], 0);
    let fib = &report["functions"][1];
    for (index, build) in builds.iter().enumerate() {
        let files = fs::read_dir(build.file("")).unwrap().map(|entry| entry.unwrap().path());
        let usage = fs::read_to_string(files.into_iter().find(|path| path.extension() == Some("su".as_ref())).unwrap())
            .unwrap();
        let bytes = usage.lines().find(|line| line.contains(":fib\t")).unwrap().split('\t').nth(1).unwrap();
        assert_eq!(fib["builds"][index]["frame_bytes"].to_string(), bytes);
        assert_eq!([&fib["builds"][index]["calls"], &report["builds"][index]["max_depth"]], [5, 4]);
        assert_eq!(fib["builds"][index]["rbp_chain"], index == 0);
    }
    let home = |build: usize| fib["builds"][build]["variables"][0]["homes"][0].as_str().unwrap();
    assert!(home(0).starts_with("rbp-") && !home(1).contains(['-', '+']), "{fib}");
}

#[test]
fn calls_are_matched_whatever_order_they_are_made_in() {
    let target = Target::source(
        "program.c",
        "int f(int n) { return n > 1 ? f(n - 1) : n; }
        int main(void) { f(FIRST); f(3 - FIRST); return 0; }",
    );
    let (report, _) = target.json("compare", &["--build", "-DFIRST=2", "--build", "-DFIRST=1"], 0);
    assert_eq!(fates(&report), ["f(2): call, call", "f(1): call, call", "f(1): call, call"]);
}

#[test]
fn each_build_reads_the_same_input() {
    let target = Target::source(
        "program.c",
        "#include <stdio.h>
        __attribute__((noinline)) int echo(int n) { return printf(\"%d\\n\", n); }
        int main(void) { int n = 0; if (scanf(\"%d\", &n) == 1) echo(n); return 0; }",
    );
    fs::write(target.file("input"), "42\n").unwrap();
    // The pipe stays open, as a parent's often does.
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"42\n").unwrap();
    for input in [Stdio::from(reader), fs::File::open(target.file("input")).unwrap().into()] {
        let outcome = target.command("compare", &["--format", "json"]).stdin(input).run().succeeds();
        assert_eq!(fates(&serde_json::from_str(&outcome.stdout).unwrap()), ["echo(42): call, call, call"]);
    }
}

#[test]
fn different_results_and_output_are_pointed_out() {
    let target = Target::source(
        "program.c",
        "#include <stdio.h>\nint f(void) { return N; }\nint main(void) { printf(\"%d\", f()); }",
    );
    let (report, _) = target.json("compare", &["--build", "-DN=1", "--build", "-DN=2"], 0);
    assert_eq!(report["activations"][1]["results"], json!(["1", "2"]));
    assert_eq!(report["builds"][1]["same_output"], false);
}

#[test]
fn a_long_run_fits_a_page() {
    let page = Target::named("sample:fib").with_args(["22"]).text("compare", &[]);
    assert!(page.lines().count() < 60 && page.lines().all(|line| line.chars().count() <= 80), "{page}");
    assert!(page.contains("× 57,313") && page.contains("fib(20)"), "{page}");
}

#[test]
fn a_crash_that_becomes_an_endless_loop_is_stopped() {
    let target = Target::source("program.c", "int main(void) { if (CRASH) __builtin_trap(); for (;;); }");
    let (report, _) = target.json("compare", &["--build", "-DCRASH=1", "--build", "-DCRASH=0"], 0);
    assert_eq!([0, 1].map(|build| &report["builds"][build]["ending"]), ["killed by SIGILL", "stopped by stacklens"]);
}

#[test]
fn one_executable_is_not_enough() {
    let outcome = Target::program("ticker.c").command("compare", &[]).run().exits(2);
    assert!(outcome.stderr.contains("give a second executable"), "{outcome:?}");
}
