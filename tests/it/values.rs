//! Values as trees: what is said of their parts does not depend on how they are spelled.

use crate::support::{Launch, Target};

#[test]
#[ignore = "needs g++"]
fn a_comma_in_a_templates_name_is_no_element() {
    let text = "template <class A, class B> struct Pair { A first; B second; };\n\
                struct Span : Pair<int, long> { union { int used; }; };\n\
                int main() {\nSpan span = {};\nspan.second = 7;\nspan.used = 2;\nreturn 0;\n}";
    let report = Target::source("span.cpp", text).text("trace", &["--detail", "lines"]);
    assert!(report.contains("span.second: 0 → 7") && report.contains("span.used: 0 → 2"), "{report}");
}

#[test]
fn a_typedef_hides_no_array() {
    let text = "#include <string.h>\ntypedef char Name[8];\n\
                void fill(const char *text) { Name name; memcpy(name, text, 40); }\n\
                int main(void) { fill(\"0123456789012345678901234567890123456789\"); }";
    let target = Target::from_text("cc", text, &["-g", "-w", "-fno-stack-protector"]);
    let report = target.command("check", &[]).run().exits(1).stdout;
    assert!(report.contains("past the end of Name name"), "{report}");
}

#[test]
fn wide_reals_have_the_digits_that_the_c_library_reads_back() {
    let text = "#define _GNU_SOURCE\n#include <stdlib.h>\n\
                int same(long double x, __float128 y, char **texts) { return !texts[1] || (x == strtold(texts[1], 0) && y == strtof128(texts[2], 0)); }\n\
                int main(int argc, char **argv) { return !same(2.0L / 3, (__float128)1 / 7, argv); }";
    let target = Target::from_text("cc", text, &["-g"]);
    let trace = target.trace(&[]);
    let texts = ["x", "y"].map(|name| trace.call("same", 1).arg(name).unwrap());
    assert_eq!(texts, ["0.6666666666666666667", "0.14285714285714285714285714285714285"]);
    target.with_args(texts).native().succeeds();
}

#[test]
fn a_moment_tells_arguments_apart_by_their_whole_values() {
    let text = "struct pair { int a, b; };\nvoid say(const char *text, struct pair p) {}\n\
                int main(void) { struct pair p = {1, 2}; say(\"a, b\", p); say(\"a,b\", p);\n\
                say(\"a string that is too long for a label: 1\", p); say(\"a string that is too long for a label: 2\", p); }";
    let target = Target::from_text("cc", text, &["-g"]);
    let seq =
        |text: &str| target.json("frames", &["--at", &format!("call:say({text},{{a = 1,b = 2}})")], 0).0["seq"].take();
    assert_eq!(["\"a, b\"", "\"a,b\"", "\"a string that is too long for a label: 2\""].map(seq), [2, 4, 8]);
}

#[test]
fn each_slot_names_the_line_that_last_wrote_it() {
    let source = "#include <stdio.h>
        void set(int *to) { *to = 7; }
        void look(void) {}
        int main(void) {
            int twice = 1, through_pointer, scanned, never;
            twice = 2;
            set(&through_pointer);
            sscanf(\"9\", \"%d\", &scanned);
            look();
            return &never == 0;
        }";
    let (report, _) = Target::source("writers.c", source).json("frames", &["--at", "call:look"], 0);
    let slots = report["frames"][0]["slots"].as_array().unwrap();
    let writer = |name: &str| slots.iter().find(|slot| slot["name"] == name).unwrap()["written_by"].clone();
    let by = |line: u32, library: bool| serde_json::json!({"file": "writers.c", "line": line, "library": library});
    assert_eq!(writer("twice"), by(6, false));
    assert_eq!(writer("through_pointer"), by(2, false));
    assert_eq!(writer("scanned"), by(8, true));
    assert!(writer("never").is_null());
    assert_eq!(report["frames"][1]["slots"][0]["written_by"], by(9, false), "the call pushed the return address");
}
