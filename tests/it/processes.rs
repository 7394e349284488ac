//! Following fork, vfork, posix_spawn and exec.

use crate::support::{DEBUG, Target, Trace, project_file};

/// A whole run of the `nested` sample, begun by an exec.
const NESTED: &[&str] = &[
    "exec program",
    "call main()",
    "call b()",
    "call a()",
    "return a = 1",
    "return b = 2",
    "return main = 0",
    "exit 0",
];

fn nested() -> Target {
    Target::compile("cc", "samples/nested.c", DEBUG)
}

fn start_child(way: &str) -> Trace {
    let child = nested();
    let trace = Target::program("children.c").with_args([way, child.path.to_str().unwrap()]).trace(&[]);
    trace.assert_balanced();
    trace
}

#[track_caller]
fn assert_ends_with(script: &[String], tail: &[&str]) {
    assert_eq!(&script[script.len().saturating_sub(tail.len())..], tail);
}

#[test]
fn a_forked_child_returns_through_inherited_frames() {
    let trace = start_child("fork");
    assert_eq!(
        trace.script(2),
        [
            "inherit main(3, ptr)",
            "inherit in_child()",
            "return in_child = 1",
            "call twice(4)",
            "return twice = 8",
            "return main = 8",
            "exit 8",
        ]
    );
    assert_eq!(trace.forests(), ["main(in_child twice)"]);
    assert_eq!(trace.end(), "exit 16");
}

#[test]
fn a_child_is_followed_after_its_parent_has_gone() {
    let trace = start_child("orphan");
    assert_ends_with(&trace.script(2), &["return twice = 10", "return main = 10", "exit 10"]);
}

#[test]
fn exec_goes_on_in_the_new_program() {
    let script = start_child("exec").script(1);
    assert_eq!(script, [&["call main(3, ptr)", "unwind main: exec"], NESTED].concat());
}

#[test]
fn vfork_is_followed() {
    let trace = start_child("vfork");
    assert_ends_with(&trace.script(2), NESTED);
    assert_eq!(trace.forests(), ["main(twice)"]);
}

#[test]
fn posix_spawn_is_followed() {
    let trace = start_child("spawn");
    assert_ends_with(&trace.script(2), NESTED);
    assert_eq!(trace.forests(), ["main(twice)"]);
}

#[test]
fn a_wrapper_script_is_a_target() {
    let program = nested();
    let script = Target::named(project_file("tests/programs/wrapper.sh")).with_args([&program.path]);
    // Some shells export their functions, whose arguments need not repeat.
    for probes in ["trap", "jump"] {
        let trace = script.trace_once(&["--probes", probes]);
        assert_ends_with(&trace.script(2), NESTED);
        assert_ends_with(&trace.script(1), NESTED);
    }
}
