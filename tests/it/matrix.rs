//! Every case under both compilers and five optimisation levels. The optimiser decides the tree,
//! so these tests ask for unchanged behaviour, no wrong value, and laws that hold or are explained.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;

use crate::support::case::{Case, Status};
use crate::support::{Outcome, Target, list};

const LEVELS: [&str; 5] = ["-Og", "-O1", "-O2", "-O3", "-Os"];

/// A small stack makes the overflows short; `check` walks it at every event.
const OPTIONS: &[&str] = &["--streams", "inherit", "--stack-size", "256K"];

macro_rules! define {
    ($($(#[$ignore:meta])? $name:ident)*) => {
        $(
            #[test]
            #[ignore = "slow; needs gcc, g++ and clang"]
            fn $name() {
                cross(stringify!($name));
            }
        )*
    };
}

each_case!(define);

fn cross(name: &str) {
    let case = Case::load(name);
    inspect(&case, &case.build());
    if case.expect.own_flags {
        return;
    }
    for compiler in ["gcc", "clang"] {
        for level in LEVELS {
            println!("{compiler} {level}");
            inspect(&case, &case.build_with(compiler, &[level]));
        }
    }
}

fn inspect(Case { expect, .. }: &Case, target: &Target) {
    let native = target.native();
    let trace = target.trace_once(OPTIONS);
    assert_eq!(trace.outcome.stdout, native.stdout);
    assert_eq!(trace.end(), status(&native).event());
    trace.assert_balanced();

    // Only in the labelled tree does "the nth call" still mean the same call.
    if expect.threads.as_ref().is_some_and(|forests| *forests == trace.forests()) {
        for values in expect.values.iter().chain(&expect.values_if_known) {
            values.assert_in(&trace, false);
        }
    }

    let fails = expect.damaged || native.status.signal().is_some();
    let (report, checked) = target.json("check", OPTIONS, fails.into());
    assert_eq!(checked.stdout, native.stdout);
    let [laws, departures] = ["laws", "departures"].map(|key| report[key].as_array().unwrap());
    assert!(laws.iter().any(|law| law["checked"].as_u64() > Some(0)), "{report}");
    for law in laws {
        let is_cited = departures.iter().any(|departure| list(&departure["laws"]).contains(&law["name"]));
        assert_eq!(law["holds"], !is_cited, "{law} in {report}");
        assert!(expect.damaged || law["failed"] == 0, "{law} in {report}");
    }
    let damaged = departures.iter().any(|departure| departure["kind"] == "overwritten");
    assert_eq!(damaged, expect.damaged, "{report}");
}

fn status(outcome: &Outcome) -> Status {
    match outcome.status.signal() {
        Some(number) => Status::Signal(Signal::try_from(number).unwrap().to_string()),
        None => Status::Exit(outcome.status.code().unwrap()),
    }
}
