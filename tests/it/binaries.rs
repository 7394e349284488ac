//! One program, linked and packaged in many ways.

use std::fs;

use crate::support::{DEBUG, Launch, Target};

const FIB_TREE: &str = "main(fib(fib(fib fib) fib))";

fn fib(compiler: &str, flags: &[&str]) -> Target {
    Target::compile(compiler, "samples/fib.c", &[DEBUG, flags].concat())
}

fn objcopy(target: &Target, args: &[&str]) {
    target.tool("objcopy").args(args).run().succeeds();
}

/// Moves the debug info to `file`, and leaves a link to it.
fn detach_debug_info(target: &Target, file: &str) {
    objcopy(target, &["--only-keep-debug", "program", file]);
    objcopy(target, &["--strip-debug", "--add-gnu-debuglink", file, "program"]);
}

#[track_caller]
fn assert_fully_understood(target: &Target) {
    let trace = target.trace(&[]);
    assert_eq!(trace.forests(), [FIB_TREE]);
    assert_eq!(trace.call("fib", 2).arg("n"), Some("2"));
    assert_eq!(trace.result(trace.call("fib", 1)), Some("2"));
    let (report, _) = target.json("frames", &["--at", "deepest"], 0);
    let frames = report["frames"].as_array().unwrap();
    let names: Vec<_> = frames.iter().map(|frame| frame["function"].as_str().unwrap_or("?")).collect();
    assert!(names.ends_with(&["main", "fib", "fib", "fib"]), "{names:?}");
}

#[test]
fn linking() {
    for flags in [["-fPIE", "-pie"], ["-fno-PIE", "-no-pie"], ["-fno-PIE", "-static"], ["-fPIE", "-static-pie"]] {
        println!("{flags:?}");
        assert_fully_understood(&fib("cc", &flags));
    }
}

/// Call frame information moves to `.debug_frame` under `-fno-asynchronous-unwind-tables`.
const DEBUG_FORMATS: [&[&str]; 8] = [
    &["-gdwarf-4"],
    &["-gdwarf-5"],
    &["-gz"],
    &["-gdwarf-4", "-gsplit-dwarf"],
    &["-gdwarf-5", "-gsplit-dwarf"],
    &["-fno-asynchronous-unwind-tables"],
    &["-fomit-frame-pointer"],
    &["-ffunction-sections", "-Wl,--gc-sections"],
];

fn assert_debug_formats(compiler: &str) {
    for flags in DEBUG_FORMATS {
        println!("{flags:?}");
        assert_fully_understood(&fib(compiler, flags));
    }
}

#[test]
fn debug_formats() {
    assert_debug_formats("cc");
}

#[test]
#[ignore = "needs clang"]
fn debug_formats_of_clang() {
    assert_debug_formats("clang");
}

#[test]
#[ignore = "needs musl-tools"]
fn musl() {
    assert_fully_understood(&fib("musl-gcc", &[]));
    assert_fully_understood(&fib("musl-gcc", &["-static"]));
}

#[test]
fn debug_info_beside_the_program() {
    let target = fib("cc", &[]);
    detach_debug_info(&target, "program.debug");
    assert_fully_understood(&target);
}

#[test]
fn debug_info_and_symbols_in_the_debug_folder() {
    let target = fib("cc", &[]);
    fs::create_dir(target.file(".debug")).unwrap();
    detach_debug_info(&target, ".debug/program.debug");
    objcopy(&target, &["--strip-all", "--keep-section=.gnu_debuglink", "program"]);
    assert_fully_understood(&target);
}

#[test]
fn debug_info_of_another_build_is_not_believed() {
    let target = fib("cc", &[]);
    detach_debug_info(&target, "program.debug");
    let other = Target::compile("cc", "samples/abacus.c", DEBUG);
    fs::copy(&other.path, target.file("program.debug")).unwrap();
    assert_eq!(target.trace(&[]).forests(), [FIB_TREE]);
}

#[test]
fn symbols_alone_give_the_tree_with_registers_and_advice() {
    let target = fib("cc", &["-g0"]);
    let trace = target.trace(&[]);
    assert_eq!(trace.forests(), [FIB_TREE]);
    assert_eq!(trace.result(trace.call("fib", 1)), Some("2"));
    let shown = target.command("show", &[]).run().succeeds();
    assert!(shown.stdout.contains("-g") || shown.stderr.contains("-g"), "{shown:?}");
}

#[test]
fn a_name_is_looked_up_on_path() {
    let built = fib("cc", &[]);
    let tree = Target::named("program").command("tree", &[]).env("PATH", built.file("")).run().succeeds().stdout;
    assert!(tree.contains("fib(3)"), "{tree}");
}

#[test]
fn randomised_addresses() {
    for probes in ["trap", "jump"] {
        let trace = fib("cc", &[]).trace_once(&["--aslr", "--probes", probes]);
        assert_eq!(trace.forests(), [FIB_TREE]);
    }
}

#[test]
#[ignore = "needs gcc"]
fn a_nested_function_has_its_arguments() {
    let text =
        "int outer(int a) { int inner(int b) { return a + b; } return inner(2); }\nint main(void) { return outer(1); }";
    let trace = Target::from_text("gcc", text, &["-g"]).trace(&[]);
    assert_eq!((trace.call("inner", 1).arg("b"), trace.result(trace.call("inner", 1))), (Some("2"), Some("3")));
}
