//! What cannot be run gets exit status 2 and one message that says what to do.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use nix::libc;

use crate::support::{DEBUG, Launch, Target, project_file, stacklens};

/// The message must hold every one of `words`, in any case; `a|b` accepts either.
#[track_caller]
fn assert_refused(command: &mut Command, words: &[&str]) {
    let outcome = command.run().exits(2);
    let message = outcome.stderr.to_lowercase();
    for choices in words {
        assert!(choices.split('|').any(|word| message.contains(word)), "no {choices:?} in {message:?}");
    }
    assert!(!message.contains("panicked"), "{message}");
    assert_eq!(outcome.stdout, "");
}

/// Offers `bytes` as an executable called `suspect`.
#[track_caller]
fn assert_file_refused(bytes: &[u8], words: &[&str]) {
    let target = Target::named("./suspect");
    fs::write(target.file("suspect"), bytes).unwrap();
    fs::set_permissions(target.file("suspect"), Permissions::from_mode(0o755)).unwrap();
    assert_refused(&mut target.command("show", &[]), &[&["suspect"], words].concat());
}

fn fib() -> Target {
    Target::compile("cc", "samples/fib.c", DEBUG)
}

/// `stacklens tree sample:fib`, where the system call `number` is forbidden.
fn without_system_call(forbid: &Target, number: libc::c_long) -> Command {
    let mut command = forbid.tool(&forbid.path);
    command.arg(number.to_string()).arg(stacklens().get_program()).args(["tree", "sample:fib"]);
    command
}

#[test]
fn a_newcomers_slips_are_told_what_was_meant() {
    let scratch = Target::source("main.c", "int main(void) { return 0; }");
    fs::create_dir(scratch.file("project")).unwrap();
    for file in ["main.rs", "input.txt"] {
        fs::write(scratch.file(file), "text").unwrap();
    }
    for (line, hint) in [
        ("main.c", "stacklens show main.c"),
        ("sample:fib", "stacklens show sample:fib"),
        ("show main.c -O2", "--cflags=-o2"),
        ("show main.c -lm", "--cflags"),
        ("show main.c 5", "arguments after --"),
        ("show main.c input.txt", "arguments after --"),
        ("show linked_list", "sample:linked_list"),
        ("show samples:fib", "is sample:fib"),
        ("show project", "is a folder"),
        ("show main.rs", "cargo build"),
        ("show main.c --cc absent-cc", "absent-cc: no such file or directory (os error 2); install"),
    ] {
        assert_refused(scratch.tool(stacklens().get_program()).args(line.split(' ')), &[hint]);
    }
}

#[test]
fn a_missing_file() {
    for name in ["./absent", "absent", "absent.c"] {
        assert_refused(&mut Target::named(name).command("show", &[]), &["absent"]);
    }
}

#[test]
fn a_folder() {
    assert_refused(&mut Target::named(project_file("samples")).command("show", &[]), &["samples"]);
}

#[test]
fn not_an_elf() {
    assert_file_refused(b"just some words, and more of them than fit in a header", &["elf|executable"]);
    assert_file_refused(b"", &["elf|executable|empty"]);
}

#[test]
fn a_cut_off_elf() {
    let whole = fs::read(&fib().path).unwrap();
    for length in [20, 100, whole.len() / 2, whole.len() - 10] {
        assert_file_refused(&whole[..length], &["cut|truncated"]);
    }
}

#[test]
fn a_32_bit_elf() {
    let mut header = [0; 52];
    header[..7].copy_from_slice(b"\x7fELF\x01\x01\x01");
    header[16..21].copy_from_slice(&[2, 0, 3, 0, 1]); // An executable for the 386, version 1.
    assert_file_refused(&header, &["32-bit"]);
}

#[test]
fn another_cpu() {
    let mut bytes = fs::read(&fib().path).unwrap();
    bytes[18..20].copy_from_slice(&libc::EM_AARCH64.to_le_bytes());
    assert_file_refused(&bytes, &["x86-64"]);
}

#[test]
fn no_permission_to_execute() {
    let target = fib();
    fs::set_permissions(&target.path, Permissions::from_mode(0o644)).unwrap();
    assert_refused(&mut target.command("show", &[]), &["program", "chmod|permission"]);
}

#[test]
fn a_program_without_symbols_or_unwind_tables() {
    let target = Target::compile("cc", "samples/nested.c", &["-s", "-fno-asynchronous-unwind-tables"]);
    assert_refused(&mut target.command("show", &[]), &["program", "-g"]);
}

#[test]
fn a_compile_error_is_shown_in_the_compilers_words() {
    let target = Target::named("broken.c");
    fs::write(target.file("broken.c"), "int main(void) { return nowhere; }\n").unwrap();
    assert_refused(&mut target.command("show", &[]), &["broken.c:1", "nowhere", "undeclared"]);
}

#[test]
fn no_compiler() {
    let target = Target::named("sample:fib");
    assert_refused(target.command("show", &[]).env("PATH", target.file("")), &["compiler", "cc"]);
    assert_refused(&mut target.command("show", &["--cc", "absent-cc"]), &["absent-cc"]);
}

#[test]
fn an_unknown_sample() {
    assert_refused(stacklens().args(["show", "sample:absent"]), &["absent", "samples|abacus"]);
}

#[test]
fn a_filter_that_leaves_nothing() {
    assert_refused(&mut fib().command("show", &["--only", "absent"]), &["--only"]);
}

#[test]
fn a_moment_that_never_comes() {
    assert_refused(&mut fib().command("frames", &["--at", "call:fib(9)"]), &["fib(9)"]);
}

#[test]
fn a_report_that_cannot_be_written() {
    assert_refused(&mut fib().command("trace", &["-o", "absent/report.txt"]), &["absent/report.txt"]);
}

#[test]
fn ptrace_forbidden() {
    let forbid = Target::program("forbid.c");
    let words = ["ptrace", "sandbox", "--cap-add", "virtual machine", "dev container", "a page"];
    assert_refused(&mut without_system_call(&forbid, libc::SYS_ptrace), &words);
    assert_refused(without_system_call(&forbid, libc::SYS_ptrace).env("FATAL", "1"), &words);
}

#[test]
#[ignore = "needs qemu-user"]
fn user_mode_emulation_reads_recordings_and_says_why_it_runs_nothing() {
    let target = fib();
    let emulated = |arguments: [&str; 2]| {
        let mut command = target.tool("qemu-x86_64");
        command.arg(stacklens().get_program()).args(arguments);
        command
    };
    assert_refused(&mut emulated(["tree", "sample:fib"]), &["emulation", "virtual machine", "dev container", "a page"]);
    target.command("record", &["-o", "fib.stacklens"]).run().succeeds();
    assert!(emulated(["tree", "fib.stacklens"]).run().succeeds().stdout.contains("fib(3) = 2"));
}

#[test]
fn aslr_that_cannot_be_turned_off_is_no_error() {
    let forbid = Target::program("forbid.c");
    let tree = without_system_call(&forbid, libc::SYS_personality).run().succeeds().stdout;
    assert!(tree.contains("fib(3)"), "{tree}");
}

#[test]
fn a_report_that_would_replace_its_target() {
    let target = Target::source("keep.c", "int main(void) {}\n");
    for command in ["tree", "html", "record"] {
        assert_refused(&mut target.command(command, &["-o", "./keep.c"]), &["keep.c", "-o"]);
    }
    assert_eq!(fs::read_to_string(target.file("keep.c")).unwrap(), "int main(void) {}\n");
}

#[test]
fn an_extension_that_promises_another_format() {
    let target = fib();
    assert_refused(&mut target.command("trace", &["-o", "run.json"]), &["run.json", "jsonl", "--format"]);
    target.text("trace", &["-o", "run.json", "--format", "jsonl"]);
    target.text("trace", &["-o", "run.log"]);
}

#[test]
fn compiler_options_for_what_is_built_already() {
    assert_refused(&mut fib().command("tree", &["--cflags", "-O2"]), &["program", "--cflags", "source"]);
    assert_refused(&mut fib().command("tree", &["--cc", "cc"]), &["program", "--cc", "source"]);
}

#[test]
fn a_limit_that_the_format_cannot_keep() {
    assert_refused(&mut fib().command("tree", &["--format", "folded", "--limit", "2"]), &["--limit", "--max-depth"]);
}
