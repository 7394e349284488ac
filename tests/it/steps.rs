//! `trace --detail lines` and `--detail instructions`, and their window.

use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::support::{DEBUG, Launch, Target, address};

fn events(target: &Target, options: &[&str]) -> Vec<Value> {
    let report = target.text("trace", &[options, &["--format", "jsonl"]].concat());
    let events: Vec<Value> = report.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.windows(2).all(|pair| pair[0]["seq"].as_u64().unwrap() + 1 == pair[1]["seq"]), "{report}");
    events
}

fn of_kind<'a>(events: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    events.iter().filter(move |event| event["kind"] == kind)
}

/// Each value that a variable is said to change to.
fn history<'a>(events: &'a [Value], function: &str, thread: u32, name: &str) -> Vec<&'a str> {
    let lines = of_kind(events, "line").filter(|line| line["function"] == function && line["thread"] == thread);
    let changes = lines.flat_map(|line| line["changed"].as_array().unwrap());
    changes.filter(|change| change["name"] == name).map(|change| change["value"].as_str().unwrap()).collect()
}

#[test]
fn lines_locals_and_output_share_one_timeline() {
    let text = Target::named("sample:abacus").text("trace", &["--detail", "lines"]);
    let mut rest = &*text;
    for part in
        ["int rc = 1;", "rc: unassigned → 1", "│ abacus one", "rc: 1 → 3", "result: unassigned → 3", "│ result = 3"]
    {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("{part} is missing or out of order:\n{text}")).1;
    }
}

#[test]
fn lines_follow_loops_callers_handlers_and_threads() {
    let events = events(&Target::program("busy_lines.c"), &["--detail", "lines"]);
    assert_eq!(history(&events, "triangle", 1, "sum"), ["0", "1", "3", "6", "10"]);
    assert_eq!(history(&events, "triangle", 2, "sum"), ["0", "1"]);
    assert_eq!(history(&events, "triangle", 3, "sum"), ["0", "1", "3", "6", "10"]);
    assert_eq!(history(&events, "fill", 1, "main.squares[2]"), ["9"]);
    assert_eq!(history(&events, "on_signal", 1, "copy"), ["10"]);
    let first = of_kind(&events, "line").find(|line| line["function"] == "triangle").unwrap();
    assert_eq!(first["source"], "int sum = 0;");
    assert!(
        first["locals"]
            .as_array()
            .unwrap()
            .iter()
            .any(|v| v["name"] == "sum" && v["unavailable"] == "not assigned yet")
    );
}

/// The word that an instruction is said to move is worked out before it runs; the next stop is the witness.
#[test]
fn pushes_and_pops_agree_with_what_the_machine_does_next() {
    for level in ["-O0", "-O2"] {
        let target = Target::compile("cc", "tests/programs/busy_lines.c", &["-g", "-pthread", level]);
        let events = events(&target, &["--detail", "instructions", "--syntax", "intel"]);
        let own: Vec<_> = of_kind(&events, "instruction").filter(|step| step["thread"] == 1).collect();
        let mut pushed = Vec::new();
        for pair in own.windows(2) {
            let [step, next] = [pair[0], pair[1]];
            let (text, rsp) = (step["text"].as_str().unwrap(), address(&step["rsp"]));
            if text.starts_with("push") || ["call fill", "call triangle"].contains(&text) {
                assert_eq!(address(&next["rsp"]), rsp - 8, "{step}");
                pushed.push((rsp - 8, &step["pushes"]));
            } else if step["pops"].is_string() && step["function"] != "on_signal" {
                let slot = address(&next["rsp"]) - 8;
                assert_eq!(pushed.iter().rfind(|(at, _)| *at == slot).unwrap().1, &step["pops"], "{step}");
                assert!(text != "ret" || step["pops"] == next["pc"], "{step}");
            }
        }
        assert!(pushed.len() >= 4, "{level}");
    }
}

#[test]
fn a_call_goes_through_the_textbook_s_phases() {
    let target = Target::named("sample:eight_args");
    let events = events(&target, &["--detail", "instructions"]);
    let steps: Vec<_> = of_kind(&events, "instruction").collect();
    let call = steps.iter().position(|step| step["text"] == "call sum").unwrap();
    assert!(steps[call - 8..call].iter().all(|step| step["phase"] == "pass the arguments"));
    let callee = steps.iter().filter(|step| step["function"] == "sum");
    let mut phases: Vec<_> = callee.map(|step| step["phase"].as_str().unwrap()).collect();
    phases.dedup();
    assert_eq!(phases[0], "save the caller's state");
    assert!(phases.ends_with(&["pass the arguments", "run the body", "hand back the result", "restore and resume"]));
    let text = target.text("trace", &["--detail", "instructions"]);
    assert!(text.contains("mov %rsp,%rbp") && text.lines().all(|line| line.chars().count() <= 80), "{text}");
}

#[test]
fn a_window_is_a_slice_of_the_whole_and_keeps_every_call() {
    let target = Target::named("sample:fib").with_args(["4"]);
    let plain = events(&target, &[]);
    let unnumbered = |event: &Value| ["kind", "id", "pc", "rsp", "rbp", "locals"].map(|key| event[key].clone());
    let is_step = |event: &&Value| event["pc"].is_string();
    let whole = events(&target, &["--detail", "instructions"]);
    for from in (1..plain.len() - 2).step_by(3) {
        let options = ["--detail", "instructions", "--steps", "12", "--from", &from.to_string()];
        let window = events(&target, &options);
        let calls = window.iter().filter(|event| !is_step(event));
        assert!(calls.map(unnumbered).eq(plain.iter().map(unnumbered)), "{from}");
        assert_eq!(window.iter().position(|event| is_step(&event)), Some(from));
        let start = (0..whole.len()).filter(|&at| !is_step(&&whole[at])).nth(from - 1).unwrap();
        let expected: Vec<_> = whole[start..].iter().filter(is_step).take(12).map(|step| &step["pc"]).collect();
        assert_eq!(window.iter().filter(is_step).map(|step| &step["pc"]).collect::<Vec<_>>(), expected, "{from}");
    }
}

#[test]
fn a_window_says_where_it_ends_and_when_it_never_opens() {
    let target = Target::named("sample:fib");
    let short = target.command("trace", &["--from", "line:fib.c:7#2", "--steps", "2"]).run().succeeds();
    assert!(short.stdout.contains("4  fib.c:7") && short.stdout.contains("window of 2 steps ends"), "{short:?}");
    assert!(short.stderr.contains("--from 4,"), "{short:?}");
    let never = target.command("trace", &["--detail", "lines", "--from", "call:fib(9)"]).run().exits(2);
    assert!(never.stderr.contains("fib(3), fib(2)"), "{never:?}");
}

#[test]
fn an_edited_source_is_not_shown() {
    let scratch = Target::named("");
    let source = scratch.file("edited.c");
    fs::write(&source, "int main(void) {\n    return 0;\n}\n").unwrap();
    let target = Target::compile("cc", &source, DEBUG);
    fs::write(&source, "int main(void) {\n    return 1;\n}\n").unwrap();
    let later = SystemTime::now() + Duration::from_secs(60);
    fs::File::options().write(true).open(&source).unwrap().set_modified(later).unwrap();
    let text = target.text("trace", &["--detail", "lines"]);
    assert!(text.contains("edited.c:2   (source edited since the build)") && !text.contains("return 1"), "{text}");
}
