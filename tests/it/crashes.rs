//! `check` and `show` name the line and the cause of a crash, and the line at which a program was stopped.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Launch, Target, project_file};

const CRASHES: &str = "tests/programs/fatal_mistakes.c";

fn crash(target: &Target, options: &[&str]) -> Value {
    target.json("check", options, 1).0["crash"].take()
}

#[test]
fn each_crash_has_its_line_and_its_kind() {
    let mut target = Target::compile("cc", CRASHES, &["-g", "-w"]);
    let source = fs::read_to_string(project_file(CRASHES)).unwrap();
    let marks = (1..).zip(source.lines()).filter_map(|(line, text)| Some((line, text.split_once("} // ")?.1)));
    for (line, mark) in marks {
        let (name, kind) = mark.split_once(' ').unwrap();
        target = target.with_args([name]);
        let limits = ["--timeout", if name == "loop" { "2" } else { "20" }, "--stack-size", "256K"];
        let crash = crash(&target, &[&limits[..], &["--max-steps", "1000000"]].concat());
        assert_eq!((&crash["kind"], &crash["line"]), (&json!(kind), &json!(line)), "{crash:#}");
        match name {
            "ampersand" => assert_eq!(crash["library_call"], "sscanf"),
            "divide" => {
                assert_eq!(crash["values"], json!([{"name": "sum", "value": "9"}, {"name": "zero", "value": "0"}]))
            }
            "loop" => assert_eq!(crash["values"], json!([{"name": "end", "value": "3"}, {"name": "i", "value": "0"}])),
            "wild" => assert_eq!(crash["message"], "peek used address 0xabababababababab, which it may not"),
            _ => {}
        }
    }
}

#[test]
fn check_and_show_give_the_same_account() {
    let target = Target::compile("cc", CRASHES, &["-g", "-w"]).with_args(["null"]);
    let parts = [
        "\nfatal_mistakes.c:11: SIGSEGV: second_key followed a NULL pointer, to address 0x0\n    11 | int second_key(",
        "\n  Values list = →main.last\n         *list = {key = 4, next = NULL}\n",
        "  Calls  second_key(→main.last), called at fatal_mistakes.c:27\n         main\n  Cure ",
    ];
    for page in [target.command("check", &[]).run().exits(1).stdout, target.text("show", &[])] {
        parts.iter().for_each(|part| assert!(page.contains(part), "{part}: {page}"));
    }
    assert!(!target.text("show", &["--blank"]).contains("NULL pointer"));
    assert_eq!(target.with_args(["none"]).json("check", &[], 0).0["crash"], Value::Null);
}

#[test]
fn a_crash_in_assembly_has_the_registers_that_it_read() {
    let crash_of = |code: &str| crash(&Target::source("a.s", format!(".globl main\nmain: {code}\n ret\n")), &[]);
    let division = crash_of("mov $1, %eax; mov $7, %ecx; mov $9, %edx\n div %ecx");
    let values = [("rax", "1"), ("rdx", "9"), ("rcx", "7")].map(|(name, value)| json!({"name": name, "value": value}));
    assert_eq!((&division["line"], &division["values"]), (&json!(3), &json!(values)));
    assert_eq!(crash_of("movaps (%rsp), %xmm0")["kind"], "misaligned_operand");
    assert_eq!(crash_of("hlt")["kind"], "bad_instruction");
}

#[test]
#[ignore = "needs g++"]
fn what_a_library_throws_is_placed_at_its_call() {
    let source = "#include <vector>\nint main() {\n std::vector<int> v(2);\n return v.at(2);\n}";
    let crash = crash(&Target::source("at.cpp", source), &[]);
    assert_eq!(crash["message"], "main called std::vector::at, which threw an exception that nothing catches");
    assert_eq!((&crash["line"], &crash["values"][0]["value"]), (&json!(4), &json!("{0, 0}")));
}

#[test]
fn the_compilers_warnings_are_passed_on() {
    let source = "int sign(int x) {\n if (x) return 1;\n}\nint main(void) { sign(1); }";
    let target = Target::source("sign.c", source);
    for command in ["check", "show"] {
        let notes = target.command(command, &[]).run().succeeds().stderr;
        assert!(notes.starts_with("stacklens: sign.c:3:1: warning: ") && notes.lines().count() == 1, "{notes}");
    }
    assert_eq!(target.command("check", &["--cflags", "-w"]).run().succeeds().stderr, "");
    assert_eq!(Target::sample("dangling").command("show", &[]).run().succeeds().stderr, "");
}
