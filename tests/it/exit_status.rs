//! A status of 0 from `check`, `depth --budget` or `record` means that the run was whole and went well.

use std::{fs, io};

use crate::support::{DEBUG, Launch, Target};

#[track_caller]
fn assert_both_fail(target: &Target, options: &[&str], why: &str) {
    let check = target.command("check", options).run().exits(1);
    assert!(check.stdout.ends_with(&format!("\nThe check fails: {why}.\n")), "{check:?}");
    let depth = target.command("depth", &[options, &["--budget", "1M"]].concat()).run().exits(1);
    assert!(depth.stderr.ends_with(&format!("the budget check fails: {why}\n")), "{depth:?}");
    assert!(!depth.stdout.contains("kept"), "{depth:?}");
}

/// Records `target`, which must end `record` with `code`.
fn recording(target: &Target, options: &[&str], code: i32) -> Target {
    target.command("record", &[options, &["--detail", "frames", "-o", "run"]].concat()).run().exits(code);
    Target::named(target.file("run"))
}

#[test]
fn a_crash_fails() {
    let live = Target::program("endings.c").with_args(["fault"]);
    for target in [&live, &recording(&live, &[], 139)] {
        assert_both_fail(target, &[], "the program was killed by SIGSEGV");
        assert_eq!(target.json("check", &[], 1).0["ending"], "killed by SIGSEGV");
    }
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    live.command("check", &[]).start(Some(writer.into())).finish().exits(1);
}

#[test]
fn a_child_that_crashes_or_is_stopped_fails() {
    let parent = |child| {
        let source = format!("#include <stdlib.h>\n#include <unistd.h>\nint main(void) {{ if (!fork()) {child}; }}");
        Target::from_text("cc", &source, DEBUG)
    };
    assert_both_fail(&parent("abort()"), &[], "one of the program's processes was killed by SIGABRT");
    assert_both_fail(&parent("sleep(200)"), &["--timeout", "0.5"], "the program was stopped before its end");
}

#[test]
fn a_timeout_fails() {
    let (live, timeout) = (Target::program("ticker.c"), ["--timeout", "0.3"]);
    assert_both_fail(&live, &timeout, "the program was stopped before its end");
    assert_both_fail(&recording(&live, &timeout, 124), &[], "the program was stopped before its end");
}

#[test]
fn a_recording_that_is_cut_off_fails() {
    let live = Target::sample("fib");
    let cut = recording(&live, &[], 0);
    let bytes = fs::read(&cut.path).unwrap();
    fs::write(&cut.path, &bytes[..bytes.len() - 1]).unwrap();
    assert_both_fail(&cut, &[], "the recording is cut off");
    assert!(cut.json("check", &[], 1).0["ending"].is_null());
}

#[test]
fn a_check_that_tested_nothing_fails() {
    let target = Target::from_text("cc", "void unused(void) {} int main(void) {}", DEBUG);
    let outcome = target.command("check", &["--only", "unused"]).run().exits(1);
    assert!(outcome.stdout.ends_with("The check fails: no law could be tested.\n"), "{outcome:?}");
}

#[test]
fn an_exit_code_fails_only_a_budget() {
    let target = Target::program("endings.c").with_args(["exit"]);
    let outcome = target.command("depth", &["--budget", "1M"]).run().exits(1);
    assert!(outcome.stderr.contains("the program exited with 3"), "{outcome:?}");
    assert_eq!(target.json("depth", &["--budget", "1M"], 1).0["run_failure"], "the program exited with 3");
    target.text("depth", &[]);
    assert_eq!(target.json("check", &[], 0).0["ending"], "exit 3");
}
