//! Every program of `tests/cases` against its expectation, with traps and with jumps.

use std::collections::BTreeSet;
use std::fs;

use crate::support::case::Case;
use crate::support::{Trace, project_file};

macro_rules! define {
    ($($(#[$ignore:meta])? $name:ident)*) => {
        const LISTED: &[&str] = &[$(stringify!($name)),*];
        $(
            #[test]
            $(#[$ignore])?
            fn $name() {
                passes_both_ways(stringify!($name));
            }
        )*
    };
}

each_case!(define);

#[test]
fn every_case_is_listed() {
    for entry in fs::read_dir(project_file("tests/cases")).unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        let name = file.split('.').next().unwrap();
        assert!(name == "README" || LISTED.contains(&name), "add {name} to each_case!");
    }
}

fn passes_both_ways(name: &str) {
    let case = Case::load(name);
    let target = case.build();
    // A trap for each call of an endless recursion takes long.
    let stack = if case.expect.overflow.is_some() { "256K" } else { "8M" };
    let [trapped, jumped] = ["trap", "jump"].map(|probes| {
        println!("--probes {probes}");
        let trace = target.trace_once(&["--probes", probes, "--streams", "inherit", "--stack-size", stack]);
        assert_eq!(trace.outcome.stdout, case.expect.stdout);
        assert_eq!(trace.end(), case.expect.status.event());
        trace.assert_balanced();
        assert_activations(&case, &trace);
        trace
    });
    if case.expect.repeatable != Some(false) {
        jumped.assert_repeats(&trapped);
    }
}

fn assert_activations(Case { expect, .. }: &Case, trace: &Trace) {
    if let Some(forests) = &expect.threads {
        assert_eq!(&trace.forests(), forests);
    }
    if let Some(counts) = &expect.counts {
        assert_eq!(&trace.counts(), counts);
    }
    if let Some(unwinds) = &expect.unwinds {
        assert_eq!(&trace.unwinds(), unwinds);
    }
    if let Some(overflow) = &expect.overflow {
        let mut calls: Vec<_> = trace.calls().collect();
        calls.sort_by_key(|call| call.depth);
        let deepest: BTreeSet<_> = calls.iter().rev().take(100).map(|call| &call.function).collect();
        assert_eq!(deepest, overflow.cycle.iter().collect());
    }
    for values in &expect.values {
        values.assert_in(trace, true);
    }
    for values in &expect.values_if_known {
        values.assert_in(trace, false);
    }
}
