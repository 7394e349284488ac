//! The course: its files, its sheets, and whether its written answers are true.

use std::fs;

use crate::support::{Launch, Target, list, project_file, stacklens};

/// A scratch folder with the course in `my course`.
fn unpacked() -> Target {
    let scratch = Target::named("");
    stacklens().arg("course").arg(scratch.file("my course")).run().succeeds();
    scratch
}

fn text(course: &Target, file: &str) -> String {
    fs::read_to_string(course.file("my course").join(file)).unwrap()
}

/// The course's program in `file`, with one text in place of another.
fn edited(course: &Target, file: &str, old: &str, new: &str) -> Target {
    let source = text(course, file);
    assert!(source.contains(old), "{source}");
    Target::source(file.rsplit('/').next().unwrap(), source.replacen(old, new, 1))
}

#[test]
fn the_executable_holds_every_file_and_replaces_none() {
    let course = unpacked();
    let mut diff = course.tool("diff");
    diff.args(["-r", "-x", "README.md", "-x", "handouts.sh", "my course"]).arg(project_file("samples/course"));
    diff.run().succeeds();
    let lessons = text(&course, "README.md");
    assert!(lessons.contains("## 6. ") && !lessons.contains(".md"), "{lessons}");

    fs::write(course.file("my course/README.md"), "mine").unwrap();
    assert!(stacklens().arg("course").arg(course.file("my course")).run().exits(2).stderr.contains("new folder"));
    assert_eq!(text(&course, "README.md"), "mine");
}

#[test]
fn each_key_has_the_answers_that_its_worksheet_keeps_back() {
    let course = unpacked();
    course.tool("sh").args(["my course/handouts.sh", "txt"]).run().succeeds();
    let lessons: [(&str, &str, &[&str]); 6] = [
        ("1-activations", "  5      int with", &["└─ pick(2, 1) = 2", "main, pick(3, 1), pick(2, 1), pick(1, 0)"]),
        ("2-call", "  2      return x * x;", &["square(5) = 25", "epilogue: undo frame", "main+1"]),
        ("3-pointers", " 13      free(f);", &["→ main.x", "freed at boxes.c:13", "dead frame of blue", "7   "]),
        ("4-lab", "  1  triple: mov", &["4   12", "4   16"]),
        ("5-overrun", "  8      strcpy", &["overwritten", "\"ABCDEFGH\"", "no longer leads"]),
        ("6-overflow", "  2      if (n == 1)", &["digits(2)", "digits(0)", "One turn costs 32 bytes"]),
    ];
    for (folder, source_line, answers) in lessons {
        let [sheet, key] = ["worksheet", "key"].map(|name| text(&course, &format!("{folder}/{name}.txt")));
        assert!(sheet.starts_with("Worksheet") && sheet.contains(source_line), "{sheet}");
        let report = sheet.split_once(" is short for ").unwrap().1;
        for answer in answers {
            assert!(key.contains(answer) && !report.contains(answer), "{answer}\n{key}\n{sheet}");
        }
    }
}

#[test]
fn the_written_answers_hold() {
    let course = unpacked();
    let ending = |program: Target, code| {
        program.json("check", &["--cflags=-fno-stack-protector"], code).0["ending"].as_str().unwrap().to_owned()
    };
    let triple = |new: &str| {
        let old = "mov     %rdi, %rbx\n        lea     (%rbx,%rbx,2), %rax";
        edited(&course, "4-lab/warm_up.s", old, &new.replace("OLD", old))
    };
    assert_eq!(ending(triple("OLD"), 1), "exit 16");
    assert_eq!(ending(triple("push %rbx; OLD; pop %rbx"), 0), "exit 22");
    assert_eq!(ending(triple("lea (%rdi,%rdi,2), %rax"), 0), "exit 22");

    let door = |typed| edited(&course, "5-overrun/door.c", "ABCDEFGHIJKLMNOPQRSTUVWXYZ", typed);
    assert_eq!(ending(door("ABCDEFGH"), 1), "exit 0");
    assert_eq!(ending(door("ABCDEFGHI"), 1), format!("exit {}", b'I'));

    assert_eq!(ending(edited(&course, "6-overflow/digits.c", "n == 1", "n < 10"), 0), "exit 2");
}

#[test]
#[ignore = "needs clang"]
fn the_overrun_lands_alike_with_either_compiler() {
    let course = unpacked();
    for compiler in ["gcc", "clang"] {
        let options = ["--at", "line:9", "--cc", compiler, "--cflags=-fno-stack-protector"];
        let page = Target::named(course.file("my course/5-overrun/door.c")).text("frames", &options);
        assert!(page.contains("allowed, as text \"IJKL\"") && page.contains("with \"UVWXYZ\""), "{page}");
    }
}

#[test]
fn the_labs_starter_builds_and_is_wrong_only_in_its_answers() {
    let course = unpacked();
    let starter = Target::named(course.file("my course/4-lab/sum.s"));
    let (report, _) = starter.json("check", &[course.file("my course/4-lab/driver.c").to_str().unwrap()], 0);
    assert!(report["ending"] == "exit 5" && list(&report["findings"]).is_empty(), "{report}");
}
