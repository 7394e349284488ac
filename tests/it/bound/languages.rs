//! C++, Rust and assembly.

use super::{open, path, program, root, roots, starts};
use crate::support::number;

#[test]
#[ignore = "needs g++ and clang++"]
fn cxx_calls_go_through_vtables_and_exception_tables() {
    for (compiler, level) in [("g++", "-O0"), ("g++", "-O2"), ("clang++", "-O2")] {
        let target = program(compiler, "shapes.cpp", &["-g", level, "-pthread"]);
        let (measure, build) = (root(&target, "measure", &[]), format!("{compiler} {level}"));
        // `draw` is larger, but in another slot.
        assert!((9000..9200).contains(&number(&measure["own_bytes"])), "{build}: {measure:#}");
        let roots = roots(&target, &["--run"]);
        assert_eq!((path(&roots[0]), open(&roots[0])), ("main > catches > rescue".to_owned(), vec![]), "{build}");
        assert_eq!(roots[0]["own_bytes"], roots[0]["measured_bytes"], "{build}");
        assert_eq!(roots.len(), 3, "{build}: {:?}", starts(&roots));
        assert!(roots[1]["kind"] == "thread" && path(&roots[1]).ends_with("work"), "{build}");
        assert_eq!(starts(&roots[2..]), ["constructor Table::Table"], "{build}");
    }
}

#[test]
fn rust_calls_go_through_trait_objects_and_formatters() {
    for flags in [&["-g"][..], &["-O"]] {
        let target = program("rustc", "shapes.rs", flags);
        let largest = root(&target, "shapes::largest", &[]);
        assert!((50_000..52_000).contains(&number(&largest["own_bytes"])), "{flags:?}: {largest:#}");
        let roots = roots(&target, &["--run"]);
        assert_eq!(roots.len(), 2, "{flags:?}: {:?}", starts(&roots));
        assert!(path(&roots[0]).contains("_print > <shapes::Square as core::fmt::Display>::fmt"), "{:#}", roots[0]);
        assert!(roots[1]["kind"] == "thread" && path(&roots[1]).contains("shapes::work"), "{:#}", roots[1]);
        assert!(number(&roots[1]["own_bytes"]) >= number(&roots[1]["measured_bytes"]), "{:#}", roots[1]);
    }
}

#[test]
fn assembly_needs_no_symbols() {
    for flags in [&["-nostdlib", "-static"][..], &["-nostdlib", "-static", "-s"]] {
        let start = &roots(&program("cc", "bare.s", flags), &[])[0];
        assert_eq!(start["total_bytes"], 8 + 48 + 16 + 48, "{flags:?}: {start:#}");
    }
    assert_eq!(open(&root(&program("cc", "bare.s", &["-nostdlib", "-static"]), "pushes", &[])), ["dynamic pushes"]);
    let chooses = root(&program("cc", "bare.s", &["-nostdlib", "-static"]), "chooses", &[]);
    assert_eq!((path(&chooses).as_str(), number(&chooses["total_bytes"])), ("chooses > unseen", 1016));
}
