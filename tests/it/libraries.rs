//! Choosing what is traced: `--lib`, `--libcalls`, `--only` and `--skip`.

use std::fs;

use crate::support::{DEBUG, Target, case::Case};

/// The shapes library, as `libshapes.so`.
fn library() -> Target {
    let flags = [DEBUG, &["-shared", "-fPIC"]].concat();
    let mut library = Target::compile("cc", "tests/programs/shapes.c", &flags);
    let path = library.file("libshapes.so");
    fs::rename(&library.path, &path).unwrap();
    library.path = path;
    library
}

fn linked_to(library: &Target) -> Target {
    let flags = [DEBUG, &[library.path.to_str().unwrap()]].concat();
    Target::compile("cc", "tests/programs/uses_shapes.c", &flags)
}

fn abacus(options: &[&str]) -> Vec<String> {
    Target::named("sample:abacus").trace(options).forests()
}

#[test]
fn libraries_are_left_out_by_default() {
    let library = library();
    assert_eq!(linked_to(&library).trace(&[]).forests(), ["main(square)"]);
}

#[test]
fn lib_traces_a_linked_library() {
    let library = library();
    let trace = linked_to(&library).trace(&["--lib", "libshapes*"]);
    assert_eq!(trace.forests(), ["main(square(area(multiply)))"]);
    assert_eq!(trace.call("area", 1).arg("height"), Some("3"));
    assert_eq!(trace.end(), "exit 9");
}

#[test]
fn lib_traces_a_library_each_time_it_is_loaded() {
    let library = library();
    let flags = [DEBUG, &["-ldl"]].concat();
    let target = Target::compile("cc", "tests/programs/loads_shapes.c", &flags).with_args([&library.path]);
    let trace = target.trace(&["--lib", "libshapes*"]);
    assert_eq!(trace.forests(), ["main(visit(area(multiply)) visit(area(multiply)))"]);
    assert_eq!(trace.result(trace.call("multiply", 2)), Some("9"));
    assert_eq!(trace.end(), "exit 13");
}

#[test]
fn libcalls_are_leaves_however_they_are_bound() {
    for binding in ["-Wl,-z,lazy", "-Wl,-z,now", "-fno-plt"] {
        let target = Target::compile("cc", "samples/fib.c", &[DEBUG, &[binding]].concat());
        let trace = target.with_args(["2"]).trace(&["--libcalls"]);
        assert_eq!(trace.forests(), ["main(atoi fib(fib fib) printf)"], "{binding}");
    }
}

#[test]
fn a_callback_is_a_child_of_its_libcall() {
    let source = "#include <stdlib.h>
        int compare(const void *a, const void *b) { return 0; }
        int main(void) { int cells[2] = {0}; qsort(cells, 2, sizeof *cells, compare); }";
    let trace = Target::from_text("cc", source, DEBUG).trace(&["--libcalls"]);
    assert_eq!(trace.forests(), ["main(qsort(compare))"]);
}

#[test]
fn only_keeps_the_functions_that_match() {
    assert_eq!(abacus(&["--only", "c*"]), ["computer(calculator)"]);
    assert_eq!(abacus(&["--only", "main", "--only", "calc*"]), ["main(calculator)"]);
}

#[test]
fn skip_hands_children_to_the_nearest_traced_caller() {
    assert_eq!(abacus(&["--skip", "computer"]), ["main(abacus(calculator))"]);
}

#[test]
fn skip_narrows_only() {
    assert_eq!(abacus(&["--only", "c*", "--skip", "calc*"]), ["computer"]);
}

#[test]
#[ignore = "needs libc6-dbg"]
fn libc_is_traced_with_the_debug_info_that_its_build_id_names() {
    let trace = Target::named("sample:nested").trace_once(&["--lib", "libc.*"]);
    assert!(trace.forests()[0].contains("main(b(a"), "{:?}", trace.forests());
    assert_eq!(trace.call("exit", 1).arg("status"), Some("0"));
    assert_eq!(trace.end(), "exit 0");
}

/// The unwinds, apart from those of libc's way out.
fn early_unwinds(target: &Target, options: &[&str]) -> Vec<String> {
    target.trace_once(options).unwinds().into_iter().filter(|unwind| !unwind.ends_with(": exit")).collect()
}

#[test]
#[ignore = "needs libc6-dbg"]
fn the_loader_ends_no_frame_as_it_binds_longjmp() {
    let target = Target::compile("cc", "samples/longjmp.c", &[DEBUG, &["-Wl,-z,lazy"]].concat());
    assert_eq!(early_unwinds(&target, &["--lib", "ld-*"]), ["inner: longjmp", "outer: longjmp"]);
}

#[test]
#[ignore = "needs libc6-dbg"]
fn a_failed_dlsym_really_is_a_longjmp() {
    let text = "#include <dlfcn.h>\nint main(void) { return dlsym(0, \"missing\") != 0; }";
    let unwinds = early_unwinds(&Target::from_text("cc", text, &["-g", "-ldl"]), &["--lib", "*"]);
    assert_eq!([&unwinds[0], unwinds.last().unwrap()], ["_dl_signal_exception: longjmp", "dlsym_doit: longjmp"]);
}

#[test]
#[ignore = "needs g++ and libc6-dbg"]
fn tracing_what_the_unwinder_calls_changes_no_activation_of_the_program() {
    let target = Case::load("cxx_unwind_cleanup").build();
    for library in ["*", "libc.*", "libgcc*"] {
        let trace = target.trace_once(&["--lib", library]);
        let is_wrong = |unwind: &String| unwind.ends_with("longjmp") || unwind.starts_with("main");
        assert_eq!(trace.unwinds().into_iter().find(is_wrong), None, "{library}");
        assert_eq!(trace.call("release", 1).parent, Some(trace.call("borrow", 3).id), "{library}");
        assert_eq!(trace.call("fallback", 1).parent, Some(trace.call("main", 1).id), "{library}");
    }
}
