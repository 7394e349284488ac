//! The runner form: with no TARGET before `--`, what follows is the program and its arguments.

use std::fs;

use crate::support::{DEBUG, Launch, Outcome, Target, stacklens};

const ECHO: &str = r#"#include <stdio.h>
    int main(int count, char **words) {
        for (int i = 1; i < count; i++) printf("[%s]", words[i]);
        puts("");
        return count == 2 ? 3 : 0;
    }"#;

fn run(target: &Target, words: &[&str]) -> Outcome {
    stacklens().current_dir(target.file("")).args(words).run()
}

#[test]
fn every_command_passes_any_arguments_on() {
    let target = Target::from_text("cc", ECHO, DEBUG);
    let commands: [&[&str]; 8] = [
        &["show"],
        &["trace"],
        &["tree"],
        &["frames"],
        &["depth", "--budget", "1M"],
        &["check"],
        &["record", "-o", "run.stacklens"],
        &["html", "-o", "run.html"],
    ];
    for command in commands {
        let outcome = run(&target, &[command, &["--", "./program", "--help", "--", "", "-o", "a b"]].concat());
        let Outcome { stdout, stderr, .. } = outcome.succeeds();
        assert!((stdout + &stderr).contains("[--help][--][][-o][a b]"), "{command:?}");
    }
}

#[test]
fn it_means_what_the_usual_form_does() {
    let target = Target::sample("fib");
    let usual = run(&target, &["tree", "sample:fib", "--cflags", "-O0", "--", "4"]).succeeds().stdout;
    assert_eq!(run(&target, &["tree", "--cflags", "-O0", "--", "sample:fib", "4"]).succeeds().stdout, usual);
    assert!(run(&target, &["tree", "--"]).exits(2).stderr.contains("TARGET"));
}

#[test]
fn a_program_may_be_named_like_an_option() {
    let target = Target::from_text("cc", ECHO, DEBUG);
    fs::rename(&target.path, target.file("-v")).unwrap();
    assert!(run(&target, &["depth", "--", "-v", "x", "y"]).succeeds().stdout.starts_with("[x][y]\n"));
}

#[test]
fn as_a_runner_depth_hides_no_failure() {
    let target = Target::from_text("cc", ECHO, DEBUG);
    let outcome = run(&target, &["depth", "--", "./program", "fail"]).exits(1);
    assert_eq!(outcome.stderr, "stacklens: the program exited with 3\n");
}
