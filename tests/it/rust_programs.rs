//! Rust programs: their names, their own calling convention, and panics.

use crate::support::{Target, Trace};

fn geometry(flags: &[&str]) -> Trace {
    let target = Target::compile("rustc", "tests/programs/geometry.rs", &[&["-g", "--edition=2021"], flags].concat());
    let trace = target.trace_once(&["--streams", "inherit"]);
    assert_eq!(trace.outcome.stdout, "42 2.5 (10, 9)\n");
    assert_eq!(trace.end(), "exit 3");
    trace.assert_balanced();
    trace
}

#[test]
fn the_tree_has_demangled_names_and_none_of_std() {
    for mangling in [&[][..], &["-Csymbol-mangling-version=v0"]] {
        assert_eq!(
            geometry(mangling).forests(),
            ["geometry::main(geometry::shapes::Square::scaled(geometry::shapes::area) \
              geometry::half geometry::split geometry::attempt(geometry::refuse) geometry::recover)"]
        );
    }
}

#[test]
fn scalar_results_are_known() {
    let trace = geometry(&[]);
    assert_eq!(trace.result(trace.call("geometry::shapes::area", 1)), Some("42"));
    assert_eq!(trace.result(trace.call("geometry::half", 1)), Some("2.5"));
}

#[test]
fn arguments_are_right_or_unavailable() {
    let trace = geometry(&[]);
    for (function, name, value) in
        [("geometry::shapes::area", "height", "7"), ("geometry::half", "x", "5"), ("geometry::split", "at", "9")]
    {
        let got = trace.call(function, 1).arg(name);
        assert!(got.is_none_or(|got| got == value), "{name} of {function} is {got:?}");
    }
}

#[test]
fn a_panic_is_named_as_the_cause() {
    assert_eq!(
        geometry(&[]).unwinds(),
        ["geometry::refuse: panic", "geometry::attempt: panic", "geometry::main: exit"]
    );
}

#[test]
fn optimised_code_runs_unchanged() {
    assert!(geometry(&["-O"]).counts().contains_key("geometry::main"));
}
