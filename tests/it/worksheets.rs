//! Handouts with blanks, their keys, and the table of registers.

use crate::support::{Launch, Target, address, list};

/// Asserts that `command` with `--blank` has each of `questions`, no `answers`, and the events of its key.
#[track_caller]
fn check(target: &Target, command: &str, options: &[&str], questions: &[&str], answers: &[&str]) {
    let (key, sheet) = (target.text(command, options), target.text(command, &[options, &["--blank"]].concat()));
    assert!(questions.iter().all(|question| sheet.contains(question)), "{sheet}");
    assert!(answers.iter().all(|answer| key.contains(answer) && !sheet.contains(answer)), "{key}\n{sheet}");
    let is_numbered = |line: &&str| line.split_whitespace().next().is_some_and(|first| first.parse::<u8>().is_ok());
    let rows = |page: &str| page.lines().filter(is_numbered).filter(|line| !line.contains(" | ")).count();
    assert_eq!(rows(&sheet), rows(&key), "{key}\n{sheet}");
}

#[test]
fn an_event_table_asks_for_arguments_results_and_stacks() {
    let fib = Target::sample("fib");
    let questions = ["call fib(_____)", "return fib(_____) = _____", "stdout │ ____"];
    for command in ["trace", "show"] {
        check(&fib, command, &[], &questions, &["fib(1)", "fib(3)", "= 2", "main, fib", "│ 2"]);
    }
    check(&Target::sample("abacus"), "trace", &["--detail", "lines"], &["rc = _____"], &["rc: 1 → 3"]);
    check(&Target::sample("assembly"), "trace", &[], &["rax=_____"], &["rax=6", "rdi=3"]);
}

#[test]
fn one_part_of_a_worksheet_does_not_answer_another() {
    check(&Target::sample("fib"), "show", &[], &["return address → ____"], &["fib+", "main+"]);
    check(&Target::sample("fib"), "frames", &[], &["call fib(_____)"], &["fib(1)"]);
    check(&Target::sample("tail_call"), "frames", &[], &["square_next(_____)"], &["square_next(3)"]);
    let instructions = ["--detail", "instructions", "--from", "call:b", "--limit", "20"];
    check(&Target::sample("nested"), "trace", &instructions, &["main+"], &["b+", "epilogue", "restore"]);
}

#[test]
fn a_worksheet_does_not_tell_what_has_gone_wrong() {
    let answers = [", overwritten", "no longer leads", "past the end"];
    check(&Target::sample("overrun"), "show", &[], &["char buffer[8]"], &answers);
    check(&Target::sample("endless"), "show", &["--stack-size", "64K"], &["sum_even(_____)"], &["sum_even(7)"]);
    let red = "#fde3e0";
    for (sample, moment) in [("overrun", "crash"), ("dangling", "line:17"), ("linked_list", "line:29#2")] {
        check(&Target::sample(sample), "frames", &["--at", moment, "--format", "svg"], &[], &[red]);
    }
}

#[test]
fn a_tree_asks_for_arguments_results_and_counts() {
    let fib = Target::sample("fib");
    for format in ["text", "svg", "dot"] {
        check(&fib, "tree", &["--format", format], &["fib(_____)", "= _____"], &["fib(1)", "= 2"]);
    }
    check(&fib, "tree", &["--merge"], &["fib × _____"], &["× 2"]);
}

#[test]
fn a_worksheet_is_not_for_programs() {
    let fib = Target::sample("fib");
    assert!(fib.command("trace", &["--blank", "--format", "jsonl"]).run().exits(2).stderr.contains("--blank"));
    assert!(fib.command("trace", &["--registers=rdi,rzx"]).run().exits(2).stderr.contains("rzx"));
}

fn cells(table: &str) -> Vec<Vec<&str>> {
    let rows = table.lines().skip_while(|line| !line.trim_start().starts_with('#'));
    rows.map(|row| row.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect()).collect()
}

#[test]
fn registers_are_as_each_instruction_finds_them() {
    let sample = Target::sample("assembly");
    let options = ["--registers=rdi,%RBX,eax", "--from", "call:factorial(1)", "--limit", "10"];
    let table = sample.text("trace", &options);
    let rows: Vec<_> = cells(&table).into_iter().map(|row| row[2..].join(" | ")).collect();
    let expected = [
        "instruction | rdi | rbx | eax",
        "push %rbx | 1 | 2 | 1",
        "mov %rdi,%rbx | 1 | 2 | 1",
        "mov $1,%eax | 1 | 1 | 1",
        "cmp $1,%rdi | 1 | 1 | 1",
        "jle factorial+27 | 1 | 1 | 1",
        "pop %rbx | 1 | 1 | 1",
        "ret | 1 | 2 | 1",
        "imul %rbx,%rax | 1 | 2 | 1",
        "pop %rbx | 1 | 2 | 2",
        "ret | 1 | 3 | 2",
    ];
    assert_eq!(rows, expected);

    let sheet = sample.text("trace", &[&options[..], &["--blank"]].concat());
    let (sheet, key) = (cells(&sheet), cells(&table));
    assert_eq!(sheet[..2], key[..2]);
    assert!(
        sheet[2..].iter().zip(&key[2..]).all(|(blank, full)| blank[..3] == full[..3] && blank[3..] == ["_____"; 3])
    );
}

#[test]
fn a_table_has_the_registers_that_its_instructions_use() {
    let table = Target::sample("fib").text("trace", &["--registers", "--from", "call:fib(1)", "--limit", "9"]);
    let rows = cells(&table);
    assert_eq!(rows[0][3..], ["edi", "eax", "rbx", "rbp", "rsp", "*rsp"], "{table}");
    assert!(rows[1].last().unwrap().starts_with("fib+") && rows.len() == 10, "{table}");
}

#[test]
fn under_csapp_a_return_address_moves_to_the_caller_and_keeps_its_offset() {
    for (sample, offset) in [("nested", "rbp+8"), ("assembly", "rsp+8")] {
        let target = Target::sample(sample);
        let (report, _) = target.json("frames", &[], 0);
        let newest = address(&list(&report["frames"]).last().unwrap()["slots"][0]["address"]);
        for command in ["frames", "show"] {
            for (grow, towards_callee) in [("down", 1), ("up", -1)] {
                let page = target.text(command, &["--boundary", "csapp", "--grow", grow]);
                let lines: Vec<_> = page.lines().filter(|line| !line.starts_with("         ")).collect();
                let row = lines.iter().rposition(|line| line.starts_with(&format!("{:04x}", newest & 0xffff))).unwrap();
                assert!(lines[row].contains(offset) && lines[row].contains("return address"), "{page}");
                assert!(lines[row.strict_add_signed(towards_callee)].contains("├─"), "{page}");
            }
        }
    }
}

#[test]
fn files_of_one_name_are_told_apart() {
    let target = Target::source("main.c", "int outer(void); int main(void) { return outer(); }");
    for (folder, text) in
        [("net", "int inner(void); int outer(void) { return inner(); }"), ("disk", "int inner(void) { return 0; }")]
    {
        std::fs::create_dir(target.file(folder)).unwrap();
        std::fs::write(target.file(folder).join("util.c"), text).unwrap();
    }
    let (report, _) = target.json("frames", &["net/util.c", "disk/util.c", "--at", "line:disk/util.c:1"], 0);
    let files: Vec<_> = list(&report["frames"]).iter().map(|frame| &frame["file"]).collect();
    assert_eq!(files, ["main.c", "net/util.c", "disk/util.c"]);
}
