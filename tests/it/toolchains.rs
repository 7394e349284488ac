//! What linkers, C libraries and compilers' run-time libraries do differently.

use std::fs;

use crate::support::{DEBUG, Launch, Target};

const SQUARES: &str = "int square(int n) { return n * n; }\nint main(void) { return square(7) != 49; }";

const JUMP_THEN_SORT: &str = "#include <setjmp.h>\n#include <stdlib.h>\njmp_buf start;\n\
    void give_up(void) { longjmp(start, 1); }\nint by_byte(const void *a, const void *b) { return *(char *)a - *(char *)b; }\n\
    int main(void) { char text[] = \"ba\"; if (!setjmp(start)) give_up(); qsort(text, 2, 1, by_byte); }";

fn assert_imports_are_known(flags: &[&str]) {
    let target = Target::from_text("cc", JUMP_THEN_SORT, &[DEBUG, flags].concat());
    assert_eq!(target.trace(&["--libcalls"]).forests(), ["main(_setjmp give_up(longjmp) qsort(by_byte))"], "{flags:?}");
    target.command("check", &[]).run().succeeds();
}

const PLT_STYLES: [&[&str]; 4] = [&[], &["-fno-plt"], &["-Wl,-z,now"], &["-fcf-protection", "-Wl,-z,ibt"]];

#[test]
fn code_in_two_distant_segments() {
    let source = r#"__attribute__((section(".distant"))) int far(int n) { return n + 1; }
        int main(void) { return far(1) - 2; }"#;
    let target = Target::from_text("cc", source, &["-g", "-no-pie", "-Wl,--section-start=.distant=0x600000"]);
    let trace = target.trace(&["--detail", "calls"]);
    assert_eq!(trace.result(trace.call("far", 1)), Some("2"));
}

#[test]
fn each_style_of_plt() {
    PLT_STYLES.into_iter().for_each(assert_imports_are_known);
}

#[test]
#[ignore = "needs lld and mold"]
fn the_plts_of_other_linkers() {
    for flags in &PLT_STYLES[..3] {
        assert_imports_are_known(&[flags, &["-fuse-ld=lld"][..]].concat());
        assert_imports_are_known(&[flags, &["-fuse-ld=mold"][..]].concat());
    }
    assert_imports_are_known(&["-fuse-ld=lld", "-fcf-protection", "-Wl,-z,force-ibt"]);
    assert_imports_are_known(&["-fuse-ld=lld", "-Wl,-z,retpolineplt"]);
}

#[test]
#[ignore = "needs lld and mold"]
fn large_pages() {
    for linker in ["-fuse-ld=bfd", "-fuse-ld=lld", "-fuse-ld=mold"] {
        for page in ["-Wl,-z,max-page-size=0x10000", "-Wl,-z,max-page-size=0x200000"] {
            let trace = Target::from_text("cc", SQUARES, &["-g", linker, page]).trace(&[]);
            assert_eq!(trace.result(trace.call("square", 1)), Some("49"), "{linker} {page}");
        }
    }
}

#[test]
#[ignore = "needs musl-tools"]
fn musl_runs_cleanups_on_top_of_the_exiting_frames() {
    let text = "#include <pthread.h>\nvoid tidy(void *p) {}\nvoid stop(void) { pthread_exit(0); }\n\
                int main(void) { pthread_cleanup_push(tidy, 0); stop(); pthread_cleanup_pop(0); }";
    for flags in [&["-g"][..], &["-g", "-static"]] {
        let target = Target::from_text("musl-gcc", text, flags);
        let trace = target.trace(&[]);
        assert_eq!(trace.forests(), ["main(stop(tidy))"]);
        assert_eq!(trace.unwinds(), ["stop: pthread_exit", "main: pthread_exit"]);
        target.command("check", &[]).run().succeeds();
    }
}

#[test]
fn members_in_every_version_of_dwarf() {
    let text = "struct box { char tag; int width; unsigned low : 3, high : 9; };\nint area(struct box b) { return b.width; }\n\
                int main(void) { return area((struct box){'x', 640, 5, 300}) != 640; }";
    for version in ["-gdwarf-2", "-gdwarf-3", "-gdwarf-4", "-gdwarf-5"] {
        let trace = Target::from_text("cc", text, &[version]).trace(&[]);
        assert_eq!(
            trace.call("area", 1).arg("b"),
            Some("{tag = 120 'x', width = 640, low = 5, high = 300}"),
            "{version}"
        );
    }
}

#[test]
#[ignore = "needs clang"]
fn old_dwarf_does_not_hide_that_clang_dropped_an_argument() {
    let text = "static __attribute__((noinline)) int next(int unused, int n) { return n + 1; }\n\
                int main(int argc, char **argv) { return next(argc + 50, argc) + next(argc + 60, argc + 1) != 5; }";
    for version in [&["-gdwarf-2"][..], &["-gdwarf-3"], &["-gdwarf-4", "-gstrict-dwarf"]] {
        for (level, unused) in [("-O0", Some("51")), ("-O2", None)] {
            let trace = Target::from_text("clang", text, &[version, &[level]].concat()).trace(&[]);
            let call = trace.call("next", 1);
            assert_eq!((call.arg("unused"), call.arg("n")), (unused, Some("1")), "{version:?} {level}");
        }
    }
}

#[test]
#[ignore = "needs clang and its run-time libraries"]
fn run_time_libraries_are_not_the_programs_own() {
    let builds: [(_, &[&str]); 7] = [
        ("clang", &["-g", "-fsanitize=address"]),
        ("clang", &["-fsanitize=thread"]),
        ("clang", &["-g", "-fsanitize=memory"]),
        ("clang", &["-fsanitize=undefined"]),
        ("clang", &["-g", "--coverage"]),
        ("gcc", &["-g", "-fsanitize=address", "-static-libasan"]),
        ("gcc", &["-g", "--coverage"]),
    ];
    for (compiler, flags) in builds {
        let target = Target::from_text(compiler, SQUARES, flags);
        assert_eq!(target.trace_once(&[]).forests(), ["main(square)"], "{compiler} {flags:?}");
    }
}

#[test]
fn each_crate_of_a_release_build_is_traced_and_std_is_not() {
    let mut target =
        Target::source("app.rs", "fn main() { println!(\"{:?}\", steps::climb(std::hint::black_box(2))) }");
    let library = "#[inline(never)] pub fn climb(n: u8) -> Vec<u8> { if n == 0 { vec![] } else { [climb(n - 1), vec![n]].concat() } }";
    fs::write(target.file("steps.rs"), library).unwrap();
    target.tool("rustc").args(["-O", "--crate-type=rlib", "steps.rs"]).run().succeeds();
    let link = ["-O", "-Cstrip=debuginfo", "--edition=2021", "--extern", "steps=libsteps.rlib", "app.rs"];
    target.tool("rustc").args(link).run().succeeds();
    target.path = target.file("app");
    assert_eq!(target.trace(&[]).forests(), ["app::main(steps::climb(steps::climb(steps::climb)))"]);
}

fn assert_named_as_both(compiler: &str, flags: &[&str]) {
    let text = "#define TWIN(name) static __attribute__((noinline)) int name(int n) { return n * 5 + 2; }\n\
                TWIN(first) TWIN(second)\nint main(int argc, char **argv) { return first(argc) + second(argc + 1) != 19; }";
    let target = Target::from_text(compiler, text, flags);
    let trace = target.trace(&["--only", "second"]);
    let both = &trace.calls().next().unwrap().function;
    assert!(["first/second", "second/first"].contains(&both.as_str()), "{both} with {flags:?}");
    assert_eq!(trace.result(trace.call(both, 2)), Some("12"));
    assert!(target.text("frames", &["--at", "call:second(2)"]).contains(&format!("{both}(2)")));
}

#[test]
#[ignore = "needs gcc"]
fn functions_that_gcc_folds_have_both_names() {
    assert_named_as_both("gcc", &["-g", "-O2"]);
}

#[test]
#[ignore = "needs lld and mold"]
fn functions_that_a_linker_folds_have_both_names() {
    for linker in ["-fuse-ld=lld", "-fuse-ld=mold", "-fuse-ld=gold"] {
        assert_named_as_both("cc", &["-g", "-ffunction-sections", linker, "-Wl,--icf=all"]);
    }
}

#[test]
#[ignore = "needs clang"]
fn a_section_for_each_block() {
    for flags in [["-g", "-O0"], ["-g0", "-O0"]] {
        let target = Target::compile("clang", "samples/fib.c", &[&flags[..], &["-fbasic-block-sections=all"]].concat());
        assert_eq!(target.trace(&[]).forests(), ["main(fib(fib(fib fib) fib))"]);
        target.command("check", &[]).run().succeeds();
    }
}
