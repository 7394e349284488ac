//! A compiler's own assembly, handed in as if a person had written it.

use std::fs;

use super::findings;
use crate::support::{Launch, Target, project_file};

/// gcc keeps `n` in a caller-saved register across the call of `triple`, and does not align rsp for it.
const KNOWS_ITS_CALLEE: &str = "#include <stdio.h>
    static __attribute__((noinline)) int triple(int x) { return 3 * x; }
    __attribute__((noinline)) int both(int n, int m) { return triple(n) + n * m; }
    int main(int argc, char **argv) { printf(\"%d\\n\", both(argc, argc + 4)); }";

fn listing(compiler: &str, text: &str, flags: &[&str]) -> String {
    let target = Target::source("unit.c", text);
    target.tool(compiler).args(["-S", "-w", "unit.c"]).args(flags).run().succeeds();
    fs::read_to_string(target.file("unit.s")).unwrap()
}

fn assert_no_false_alarm(compiler: &str) {
    let programs = ["sound_locals.c", "convention/compiled.c"].map(|name| project_file("tests/programs").join(name));
    let texts = programs.map(|path| fs::read_to_string(path).unwrap());
    for text in texts.iter().map(String::as_str).chain([KNOWS_ITS_CALLEE]) {
        for level in ["-O0", "-O2"] {
            let target = Target::source("unit.s", listing(compiler, text, &[level]));
            assert_eq!(findings(&target.json("check", &["--cc", compiler], 0).0), [], "{compiler} {level}");
        }
    }
}

#[test]
fn gccs_output_has_no_finding() {
    assert_no_false_alarm("gcc");
}

#[test]
#[ignore = "needs clang"]
fn clangs_output_has_no_finding() {
    assert_no_false_alarm("clang");
}

#[test]
fn only_a_compiler_may_count_on_what_its_callee_leaves_alone() {
    let signed = listing("gcc", KNOWS_ITS_CALLEE, &["-O2"]);
    let unsigned: Vec<_> = signed.lines().filter(|line| !line.contains(".file") && !line.contains(".ident")).collect();
    let (report, _) = Target::source("unit.s", unsigned.join("\n") + "\n").json("check", &[], 1);
    assert!(findings(&report).iter().all(|(_, kind, _)| kind == "caller_saved"), "{report}");
}

#[test]
fn an_edit_of_a_compilers_output_is_checked() {
    let text = listing("gcc", KNOWS_ITS_CALLEE, &["-O2"]).replace("triple:\n", "triple:\nxor %ebx, %ebx\n");
    let line = text.lines().position(|line| line == "triple:").unwrap() as u64 + 2;
    let (report, _) = Target::source("unit.s", text).json("check", &[], 1);
    assert_eq!(findings(&report), [(Some(line), "callee_saved".to_owned(), "rbx".to_owned())]);
}
