//! `-o` loses no file, and fills none with another format than its name promises.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::support::{Launch, Target};

const SOURCE: &str = "#include \"the answer\"\n#include \"twice.def\"\nint main(void) { return twice(ANSWER) - 42; }\n";

/// `main.c` and its build `program`, with two headers whose names do not say what they are.
fn project() -> Target {
    let target = Target::source("main.c", SOURCE);
    fs::write(target.file("the answer"), "#define ANSWER 21\n").unwrap();
    fs::write(target.file("twice.def"), "int twice(int n) { return 2 * n; }\n").unwrap();
    target.tool("cc").args(["-g", "main.c", "-o", "program"]).run().succeeds();
    target
}

fn stacklens(target: &Target, line: &str) -> Command {
    let mut command = target.tool(crate::support::stacklens().get_program());
    command.args(shlex::split(line).unwrap());
    command
}

#[track_caller]
fn assert_spared(target: &Target, command: &mut Command, name: &str) {
    let (before, count) = (fs::read(target.file(name)).unwrap(), fs::read_dir(target.file("")).unwrap().count());
    let outcome = command.run().exits(2);
    assert!(outcome.stderr.contains("another name"), "{outcome:?}");
    assert_eq!(fs::read(target.file(name)).unwrap(), before);
    assert_eq!(fs::read_dir(target.file("")).unwrap().count(), count);
}

#[test]
fn source_headers_and_programs_are_spared_under_any_name() {
    let target = project();
    symlink("twice.def", target.file("soft")).unwrap();
    fs::hard_link(target.file("main.c"), target.file("hard")).unwrap();
    fs::write(target.file("flags"), "-Wall").unwrap();
    fs::write(target.file("script"), "#!/bin/sh\n./program\n").unwrap();
    fs::set_permissions(target.file("script"), Permissions::from_mode(0o755)).unwrap();
    for (line, name) in [
        ("html ./program", "main.c"),
        ("record ./program", "twice.def"),
        ("check ./program", "soft"),
        ("depth ./program", "hard"),
        ("compare main.c", "the answer"),
        ("trace main.c --cflags @flags", "flags"),
        ("show main.c", "program"),
        ("tree ./script", "script"),
        ("tree ./script", "twice.def"),
    ] {
        assert_spared(&target, stacklens(&target, line).args(["-o", name]), name);
    }
}

#[test]
fn input_recordings_and_read_only_files_are_spared() {
    let target = project();
    fs::write(target.file("input"), "5\n").unwrap();
    let input = File::open(target.file("input")).unwrap();
    assert_spared(&target, stacklens(&target, "tree ./program -o input").stdin(input), "input");
    assert_spared(&target, &mut stacklens(&target, "tree ./program -o input -- --from=input"), "input");
    stacklens(&target, "record ./program -o run").run().succeeds();
    assert_spared(&target, &mut stacklens(&target, "compare ./program run -o run"), "run");

    stacklens(&target, "tree ./program -o input").run().succeeds();
    assert_eq!(fs::read_to_string(target.file("input")).unwrap(), "main = 0\n└─ twice(21) = 42\n");
    fs::set_permissions(target.file("input"), Permissions::from_mode(0o444)).unwrap();
    assert_spared(&target, &mut stacklens(&target, "trace ./program -o input"), "input");
    symlink("main.c", target.file("stacklens-show.1")).unwrap();
    assert_spared(&target, &mut stacklens(&target, "man ."), "main.c");
}

#[test]
fn a_name_that_promises_another_format_is_refused() {
    let target = Target::sample("fib");
    for (command, name) in [
        ("frames", "f.tex"),
        ("tree", "f.JPG"),
        ("depth", "f.csv"),
        ("show", "f.stacklens"),
        ("html", "f.svg"),
        ("record", "f.json"),
    ] {
        let outcome = target.command(command, &["-o", name]).run().exits(2);
        assert!(outcome.stderr.contains(&format!("{name} asks for")), "{outcome:?}");
        assert!(!target.file(name).exists());
    }
}
