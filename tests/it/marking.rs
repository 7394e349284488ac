//! `check` on many submissions.

use std::fs::{self, File};
use std::io::Write;
use std::process::Stdio;

use serde_json::Value;

use crate::support::{Launch, Target, list};

const DRIVER: &str =
    "#include <stdio.h>\n#include \"lab.h\"\nint main(void) { printf(\"%d\\n\", answer()); return 0; }\n";
const RIGHT: &str = ".globl answer\nanswer: mov $42, %eax\n ret\n";

/// A folder `class` with `files`, beside a driver and its header.
fn class(files: &[(&str, &str)]) -> Target {
    let target = Target::named("class");
    for (name, text) in files {
        let path = target.file("class").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    fs::write(target.file("driver.c"), DRIVER).unwrap();
    fs::write(target.file("lab.h"), "int answer(void);").unwrap();
    target
}

/// The `key` of each row, after its name.
fn column(report: &Value, key: &str) -> Vec<String> {
    let rows = list(&report["submissions"]).iter();
    rows.map(|row| format!("{} {}", row["submission"].as_str().unwrap(), row[key].as_str().unwrap().trim())).collect()
}

#[test]
fn no_submission_spoils_another() {
    let class = class(&[
        ("crashes.s", ".globl answer\nanswer: mov 0, %eax\n ret\n"),
        ("essay.pdf", "%PDF"),
        ("floods.c", "#include <stdio.h>\nint answer(void) { for (;;) printf(\"%4000d\", 1); }"),
        ("hangs.s", ".globl answer\nanswer: jmp answer\n"),
        ("right.s", RIGHT),
        ("typo.s", ".globl answer\nanswer: mvo $1, %eax\n"),
    ]);
    let (report, outcome) = class.json("check", &["--driver", "driver.c", "--timeout", "2", "--jobs", "2"], 1);
    let expected = [
        "crashes.s crash",
        "essay.pdf not_built",
        "floods.c timeout",
        "hangs.s timeout",
        "right.s pass",
        "typo.s not_built",
    ];
    assert_eq!(column(&report, "result"), expected);
    assert_eq!(column(&report, "output")[4], "right.s 42");
    assert!(report["submissions"][2]["output"].as_str().unwrap().len() <= 1 << 16);
    assert!(report["submissions"][5]["reason"].as_str().unwrap().contains("typo.s:2:"));
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str()), ("", ""));
}

#[test]
fn a_folder_is_built_without_its_clutter() {
    let class = class(&[
        ("a/driver.c", "an edited copy"),
        ("a/src/answer.s", RIGHT),
        ("a/src/._answer.s", "Finder's"),
        ("b/answer.s", ".include \"parts.s\"\n"),
        ("b/parts.s", RIGHT),
        ("c/answer.c", "#include \"lab.h\"\nint answer(void) { return 42; }"),
        ("c/try.c", "int main(void) { return 0; }"),
        ("marks.json", "an earlier report"),
    ]);
    let options = ["--driver", "driver.c", "-o", "class/marks.json", "--feedback", "class/feedback"];
    let marks = |more: &[&str], code| {
        class.command("check", &[&options, more].concat()).run().exits(code);
        serde_json::from_slice(&fs::read(class.file("class/marks.json")).unwrap()).unwrap()
    };
    assert_eq!(column(&marks(&[], 1), "result"), ["a pass", "b pass", "c not_built"]);
    assert!(fs::read_to_string(class.file("class/feedback/c.txt")).unwrap().contains("several mains"));
    assert_eq!(column(&marks(&["--files", "answer.*"], 0), "output"), ["a 42", "b 42", "c 42"]);
}

#[test]
fn each_submission_reads_all_of_the_input() {
    let reader = "#include <stdio.h>\nint main(void) { int n = 0; scanf(\"%d\", &n); return n; }";
    let class = class(&[("a.c", reader), ("b.c", reader)]);
    fs::write(class.file("input"), "7\n").unwrap();
    assert_eq!(column(&class.json("check", &[], 0).0, "ending"), ["a.c exit 0", "b.c exit 0"]);
    // The pipe stays open, as a terminal's or a CI job's does.
    let (pipe, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"7\n").unwrap();
    for input in [Stdio::from(File::open(class.file("input")).unwrap()), pipe.into()] {
        let table = class.command("check", &["--format", "csv"]).stdin(input).run().succeeds().stdout;
        assert_eq!(table, "submission,result,mistakes,exit_code,kinds,reason\na.c,pass,0,7,,\nb.c,pass,0,7,,\n");
    }
}

#[test]
fn a_name_is_no_formula_and_no_option() {
    let class = class(&[("=1+1,\"x\".s", RIGHT), ("-o.s", RIGHT)]);
    let table = class.text("check", &["--driver", "driver.c", "--format", "csv"]);
    assert_eq!(Vec::from_iter(table.lines().skip(1)), ["'-o.s,pass,0,0,,", "\"'=1+1,\"\"x\"\".s\",pass,0,0,,"]);
}

#[test]
fn several_sources_are_one_program_unless_each_is_given() {
    let target = Target::source("a.s", ".globl _start\n_start: ret\n");
    fs::write(target.file("b.c"), "int main(void) { return 0; }").unwrap();
    let (one, _) = target.json("check", &["b.c"], 1);
    let (each, _) = target.json("check", &["b.c", "--each"], 1);
    assert_eq!(column(&each, "result"), ["a.s crash", "b.c pass"]);
    assert_eq!(each["submissions"][0]["findings"][0]["message"], one["findings"][0]["message"]);
    assert_eq!(each["submissions"][0]["findings"][0]["line"], 2);
}

#[test]
fn a_missing_tool_is_not_held_against_a_submission() {
    let class = class(&[("a.asm", "global main\nmain: ret\n")]);
    let table = class.command("check", &[]).env("PATH", "/nowhere").run().exits(1).stdout;
    assert!(table.contains("install the package nasm") && table.ends_with("1 submission: 1 error\n"), "{table}");
}

#[test]
fn a_driver_that_does_not_exit_with_0_has_found_wrong_answers() {
    let class = class(&[("right.s", RIGHT), ("wrong.s", &RIGHT.replace("42", "41"))]);
    fs::write(class.file("driver.c"), "int answer(void);\nint main(void) { return answer() != 42; }").unwrap();
    let (report, _) = class.json("check", &["--driver", "driver.c"], 1);
    assert_eq!(column(&report, "result"), ["right.s pass", "wrong.s wrong"]);
    assert!(column(&report, "feedback")[1].ends_with("the driver did not exit with 0."));
}

#[test]
fn a_folder_that_is_one_program_gets_the_command_for_that() {
    let class =
        class(&[("main.c", "int f(void);\nint main(void) { return f(); }"), ("f.c", "int f(void) { return 0; }")]);
    assert!(class.command("check", &[]).run().exits(1).stderr.contains("give --each if the folder is one program"));
    class.command("check", &["--each"]).run().succeeds();
}
