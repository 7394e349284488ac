//! Every program of `tests/cases` against its expectation, with traps and with jumps.

use std::fs;

use crate::support::case::Case;
use crate::support::project_file;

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
        case.assert_activations(&trace);
        trace
    });
    if case.expect.repeatable != Some(false) {
        jumped.assert_repeats(&trapped);
    }
}
