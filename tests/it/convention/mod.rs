//! `check` names each mistake in assembly at its line, once, and nothing in correct code.

mod listings;
mod mutants;

use std::fs;

use serde_json::Value;

use crate::support::{Launch, Target, list, project_file};

/// Line, kind and subject.
type Finding = (Option<u64>, String, String);

fn findings(report: &Value) -> Vec<Finding> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let each = list(&report["findings"]).iter();
    let mut found: Vec<_> = each.map(|it| (it["line"].as_u64(), text(&it["kind"]), text(&it["subject"]))).collect();
    found.sort();
    found
}

fn source(name: &str) -> String {
    fs::read_to_string(project_file("tests/programs/convention").join(name)).unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Assembler {
    Gas,
    Nasm,
}

/// The test programs as NASM has them, line for line.
fn for_nasm(text: &str) -> String {
    let line = |line: &str| match line.split_once(['.', ':']) {
        _ if line.starts_with(".intel_syntax") => {
            let names = "twice, nothing, half, make_pair, make_point, fill, apply, total, pass_wide, pass_format";
            format!("extern {names}, puts, printf, strcpy, ldiv, signal, exit, _setjmp, longjmp")
        }
        Some(("", "data" | "text")) => format!("section {line}"),
        _ if line.contains(".asciz") => line.replace(".asciz", "db") + ", 0",
        _ => {
            let words = [(".globl", "global"), (".quad", "dq"), (".balign", "align"), (".zero", "resb"), ("#", ";")];
            let operands = [(" ptr ", " "), ("[rip + ", "[rel "), ("@PLT", " wrt ..plt")];
            words.iter().chain(&operands).fold(line.to_owned(), |line, (from, to)| line.replace(from, to))
        }
    };
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}

/// Links the assembly `text` with the driver. Only the assembly may lack line information.
fn build(text: &str, assembler: Assembler, has_lines: bool) -> Target {
    let mut target = Target::named("");
    let (name, text, tool, flags): (_, _, _, &[&str]) = match assembler {
        Assembler::Gas => ("lab.s", text.to_owned(), "cc", &["-c"]),
        Assembler::Nasm => ("lab.asm", for_nasm(text), "nasm", &["-felf64", "-Fdwarf"][..1 + usize::from(has_lines)]),
    };
    fs::write(target.file(name), text).unwrap();
    target.tool(tool).args(flags).args(has_lines.then_some("-g")).args([name, "-o", "lab.o"]).run().succeeds();
    let driver = project_file("tests/programs/convention/driver.c");
    target.tool("cc").args(["-g", "-rdynamic", "-no-pie", "lab.o", "-o", "lab"]).arg(driver).run().succeeds();
    target.path = target.file("lab");
    target
}

/// Each exported function, with the marks in it and in the helpers just before it.
fn cases(text: &str) -> Vec<(&str, Vec<Finding>)> {
    let (mut cases, mut marks, mut name) = (Vec::new(), Vec::new(), None);
    for (number, line) in (1..).zip(text.lines().chain([""])).skip(2) {
        name = line.strip_prefix(".globl ").or(name);
        if let Some((kind, subject)) = line.split_once("#! ").and_then(|(_, mark)| mark.split_once(' ')) {
            marks.push((Some(number), kind.to_owned(), subject.to_owned()));
        }
        cases.extend(name.take_if(|_| line.is_empty()).map(|name| (name, std::mem::take(&mut marks))));
    }
    cases
}

fn assert_marks_are_found(assembler: Assembler, has_lines: bool) {
    let text = source("mistakes.s");
    let mut target = build(&text, assembler, has_lines);
    for (name, mut marks) in cases(&text) {
        marks.iter_mut().for_each(|(line, ..)| *line = line.filter(|_| has_lines));
        marks.sort();
        target = target.with_args([name]);
        let (report, _) = target.json("check", &["--timeout", "20"], i32::from(!marks.is_empty()));
        assert_eq!(findings(&report), marks, "{name}, {assembler:?}");
    }
}

fn assert_no_false_alarm(assembler: Assembler, has_lines: bool) {
    let text = source("sound.s");
    let target = build(&text, assembler, has_lines).with_args(cases(&text).iter().map(|(name, _)| name));
    for detail in ["frames", "instructions"] {
        assert_eq!(findings(&target.json("check", &["--detail", detail], 0).0), []);
    }
}

#[test]
fn each_mistake_is_found_once_at_its_line() {
    assert_marks_are_found(Assembler::Gas, true);
}

#[test]
fn correct_code_that_looks_wrong_has_no_finding() {
    assert_no_false_alarm(Assembler::Gas, true);
    assert_no_false_alarm(Assembler::Gas, false);
}

#[test]
#[ignore = "needs nasm"]
fn both_hold_under_nasm_and_without_lines() {
    assert_marks_are_found(Assembler::Nasm, false);
    assert_no_false_alarm(Assembler::Nasm, true);
}

#[test]
fn a_finding_tells_the_line_the_rule_the_calls_and_the_cure_before_the_laws() {
    let text = source("mistakes.s");
    let line = text.lines().position(|line| line == "unsaved:").unwrap() + 2;
    let target = build(&text, Assembler::Gas, true).with_args(["unsaved"; 3]);
    let page = target.command("check", &[]).run().exits(1).stdout;
    let (found, _) = page.split_once("Activations nest").unwrap();
    let headline = format!("\nlab.s:{line}: error: unsaved changes rbx without saving it\n");
    for part in [&headline, "| mov rbx, rdi", "must hand back rbx", "called at driver.c:", "3 times", "Push rbx"] {
        assert!(found.contains(part), "{part}: {page}");
    }
    let (report, _) = target.json("check", &[], 1);
    let finding = &report["findings"][0];
    assert_eq!([&finding["file"], &finding["function"]], ["lab.s", "unsaved"]);
    assert_eq!([&finding["seq"], &finding["count"]], [3, 3]); // Its first call follows those of main and with_two.
}

#[test]
fn show_marks_a_finding_between_the_events_around_it() {
    let page = build(&source("mistakes.s"), Assembler::Gas, true).with_args(["unsaved"]).text("show", &[]);
    let at = |part| page.find(part).unwrap_or_else(|| panic!("{part}: {page}"));
    assert!((at("call unsaved")..at("return unsaved")).contains(&at("error: unsaved changes rbx")), "{page}");
    assert!(at("Activation tree") < at("Push rbx"), "{page}");
}

#[test]
fn the_first_function_has_nowhere_to_return_to() {
    for (ending, kind) in [("ret", "return_from_start"), ("syscall", "missing_ret")] {
        let target = Target::source("start.s", format!(".globl _start\n_start:\nmov $39, %eax\n{ending}\n"));
        let (report, _) = target.json("check", &[], 1);
        let [(line, found, _)] = &findings(&report)[..] else { panic!("{report}") };
        assert_eq!((*line, &**found), (Some(4), kind));
        assert_eq!(list(&report["damage"]).len(), 0);
    }
}

#[test]
fn inline_assembly_must_step_over_the_red_zone_and_clear_the_direction_flag() {
    let text = r#"long pushes(long n) { volatile long kept[2] = {n, n};
            __asm__ volatile("pushfq; pushfq; popq %%rcx; popq %%rcx" ::: "rcx", "memory");
            return kept[1]; }
        long steps_over(long n) { volatile long kept = n;
            __asm__ volatile("sub $128, %%rsp; pushq $1; popq %%rcx; add $128, %%rsp; std; cld" ::: "rcx", "memory");
            return kept; }
        void backwards(void) { __asm__ volatile("std"); }
        int main(int argc, char **argv) { pushes(argc); steps_over(argc); backwards(); __asm__ volatile("cld"); }"#;
    for level in ["-O0", "-O2"] {
        let (report, _) = Target::from_text("cc", text, &["-g", level, "-fno-inline"]).json("check", &[], 1);
        let found: Vec<_> = findings(&report).into_iter().map(|(line, kind, _)| (line.unwrap(), kind)).collect();
        assert_eq!(found, [(2, "red_zone".to_owned()), (7, "direction_flag".to_owned())], "{level}");
    }
}
