//! `check` names each misuse of a local, and nothing in correct code.

use std::fs;

use crate::support::{Target, project_file};

const MISUSED: &str = "tests/programs/misused_locals.c";

/// Line, kind and subject.
type Finding = (u64, String, String);

fn findings(target: &Target, code: i32) -> Vec<Finding> {
    let (report, _) = target.json("check", &[], code);
    let text = |value: &serde_json::Value| value.as_str().unwrap_or("-").to_owned();
    let found = report["findings"].as_array().unwrap().iter();
    let mut found: Vec<_> =
        found.map(|it| (it["line"].as_u64().unwrap(), text(&it["kind"]), text(&it["subject"]))).collect();
    found.sort();
    found
}

fn marks() -> Vec<Finding> {
    let source = fs::read_to_string(project_file(MISUSED)).unwrap();
    let mark = |(number, line): (u64, &str)| {
        let (kind, subject) = line.split_once("; /* ")?.1.strip_suffix(" */")?.split_once(' ')?;
        Some((number, kind.to_owned(), subject.to_owned()))
    };
    (1..).zip(source.lines()).filter_map(mark).collect()
}

fn assert_marks_are_found(compiler: &str) {
    assert_eq!(findings(&Target::compile(compiler, MISUSED, &["-g", "-w"]), 1), marks());
}

fn assert_no_false_alarm(compiler: &str) {
    for flags in [&["-O0"][..], &["-O0", "-fstack-protector-all"], &["-O2"], &["-O2", "-D_FORTIFY_SOURCE=2"]] {
        let target =
            Target::compile(compiler, "tests/programs/sound_locals.c", &[flags, &["-g", "-w", "-pthread"]].concat());
        assert_eq!(findings(&target, 0), [], "{compiler} {flags:?}");
    }
}

#[test]
fn each_misuse_is_found_at_its_line() {
    assert_marks_are_found("cc");
}

#[test]
fn correct_code_that_looks_wrong_has_no_finding() {
    assert_no_false_alarm("cc");
}

#[test]
#[ignore = "needs clang"]
fn both_hold_under_clang() {
    assert_marks_are_found("clang");
    assert_no_false_alarm("clang");
}

#[test]
fn an_overrun_names_what_it_hits_even_in_optimised_code() {
    let source = "#include <string.h>\nint main(int argc, char **argv) {\n char name[8];\n\
                  strcpy(name, argv[1]);\n return strlen(name) + name[argc];\n}";
    for level in ["-O0", "-O2"] {
        let flags = [level, "-g", "-fno-builtin", "-U_FORTIFY_SOURCE", "-fstack-protector-all"];
        let target = Target::from_text("cc", source, &flags).with_args(["twelve bytes"]);
        let (report, _) = target.json("check", &[], 1);
        let message = "main calls strcpy, which writes 5 bytes past the end of char name[8], into the canary";
        assert_eq!(report["findings"][0]["message"], message, "{level}");
    }
}

#[test]
fn a_temporary_in_the_bytes_of_a_smaller_variable_is_no_overrun() {
    let source = "#include <string.h>\n__attribute__((noinline)) int first(volatile char *bytes) { return *bytes; }\n\
                  char zeros[256];\nint main(int argc, char **argv) {\n int sum = 0;\n\
                  { char small[8] = \"\"; sum += first(small); }\n\
                  { sum += first(memmove((char[256]){0}, zeros + argc, 199 + argc)); }\n return sum;\n}";
    let target = Target::from_text("cc", source, &["-O2", "-g", "-fno-builtin", "-U_FORTIFY_SOURCE"]);
    assert_eq!(findings(&target, 0), []);
}

#[test]
fn the_canary_of_a_realigned_frame_is_guarded() {
    let source = "#include <string.h>\nvoid fill(int n) { _Alignas(64) char line[64]; memset(line, 'A', n); }\n\
                  int main(void) { fill(128); }";
    let (report, _) = Target::from_text("cc", source, &["-g", "-fstack-protector-strong"]).json("check", &[], 1);
    assert_eq!(report["damage"][0]["slots"][0]["role"], "canary", "{report:#}");
}

#[test]
fn a_function_that_jumps_into_a_dead_frame_does_not_return() {
    let source = "#include <setjmp.h>\njmp_buf place;\nint mark(void) { return setjmp(place); }\n\
                  void leave(void) { longjmp(place, 1); }\nint main(void) { if (!mark()) leave(); }";
    let trace = Target::from_text("cc", source, &["-g"]).text("trace", &[]);
    assert!(trace.lines().any(|line| line.contains("leave") && line.contains("longjmp")), "{trace}");
}

#[test]
#[ignore = "needs g++"]
fn a_dead_local_is_not_reached_through_the_standard_library() {
    let source = "#include <functional>\n#include <iostream>\n#include <string>\n\
        std::function<int()> counter() { int n = 0;\n return [&n] { return n; }; }\n\
        std::string *word() { std::string text = \"a\", *address = &text; return address; }\n\
        int main() { int live = 1; std::function<int()> sound = [&] { return live; }; sound(); counter()();\n\
        std::cout << word();\n return word()->size() * 0; }";
    let target = Target::source("dead.cpp", source);
    let dangling = |line, subject: &str| (line, "dangling_pointer".to_owned(), subject.to_owned());
    assert_eq!(findings(&target, 1), [dangling(5, "-"), dangling(9, "text")]);
    let message = &target.json("check", &[], 1).0["findings"][1]["message"];
    assert!(message.as_str().unwrap().contains("string::size, which uses a pointer"), "{message}");
}
