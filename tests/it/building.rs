//! Source files as people name, date and save them, and the flags that they are built with.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use crate::support::{Launch, Target, list};

const ADD: &str =
    "int add(int a, int b) {\n    return a + b;\n}\nint main(int argc, char **argv) { return add(argc, -1); }\n";

#[test]
fn an_optimised_build_has_the_frames_that_the_compiler_gives_by_itself() {
    let sizes = |target: &Target, options: &[&str]| {
        let report = target.json("depth", options, 0).0;
        list(&report["functions"]).iter().map(|it| format!("{} {}", it["name"], it["frame_bytes"])).collect::<Vec<_>>()
    };
    let by_hand = Target::from_text("cc", ADD, &["-g", "-Og"]);
    assert_eq!(sizes(&Target::source("add.c", ADD), &["--cflags=-Og"]), sizes(&by_hand, &[]));
}

#[test]
fn source_that_is_dated_ahead_is_shown() {
    let target = Target::source("add.c", ADD);
    let tomorrow = SystemTime::now() + Duration::from_secs(24 * 3600);
    File::open(target.file("add.c")).unwrap().set_modified(tomorrow).unwrap();
    assert!(target.text("trace", &["--detail", "lines"]).contains("return a + b;"));
}

#[test]
#[ignore = "needs a C++ compiler"]
fn each_spelling_of_a_cxx_extension_builds() {
    for name in ["a.CPP", "a.Cpp", "a.C", "a.CC", "a.CXX", "a.cp"] {
        let target = Target::source(name, "namespace n { int f() { return 0; } } int main() { return n::f(); }");
        assert_eq!(target.text("tree", &[]), "main = 0\n└─ n::f = 0\n", "{name}");
    }
}

#[test]
fn utf_16_gets_one_error() {
    let encode = |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
    let marked = format!("\u{feff}{ADD}");
    for bytes in [encode(&marked, u16::to_le_bytes), encode(&marked, u16::to_be_bytes), encode(ADD, u16::to_le_bytes)] {
        let includer = Target::source("main.c", "#include \"add.h\"\n");
        fs::write(includer.file("add.h"), &bytes).unwrap();
        for (target, name) in [(Target::source("add.c", &bytes), "add.c"), (includer, "add.h")] {
            let error = target.command("tree", &[]).run().exits(2).stderr;
            let expected = format!("{name} is saved as UTF-16, which compilers do not read; save it as UTF-8\n");
            assert!(error.ends_with(&expected) && error.lines().count() == 1, "{error}");
        }
    }
}

#[test]
#[ignore = "needs g++"]
fn an_error_has_the_remedy_for_a_missing_file_and_for_a_name_of_another_language() {
    let refusal = |name, text| Target::source(name, text).command("tree", &[]).run().exits(2).stderr;
    assert!(refusal("a.c", "int put(void); int main(void) { put(); }").contains("needs put, which none of its files"));
    assert!(refusal("A.C", "int main(void) { int new = 0; }").contains("if it is C, rename it to .c"));
}
