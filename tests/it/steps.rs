//! `trace --detail lines` and `--detail instructions`, and the choice of steps to list.

use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::support::{DEBUG, Launch, Target, address};

fn events(target: &Target, options: &[&str]) -> Vec<Value> {
    let events = target.events(options);
    let is_whole = !options.contains(&"--steps");
    assert!(!is_whole || events.iter().zip(1..).all(|(event, number)| event["seq"] == number), "{events:#?}");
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
        assert!(pushed.len() >= if level == "-O0" { 4 } else { 1 }, "{level}");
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
fn an_excerpt_is_a_slice_of_the_whole_and_keeps_every_call_and_number() {
    let target = Target::named("sample:fib").with_args(["4"]);
    let summary = |event: &Value| ["seq", "kind", "id", "pc", "rsp", "rbp", "locals"].map(|key| event[key].clone());
    let is_step = |event: &&Value| event["pc"].is_string();
    let whole = events(&target, &["--detail", "instructions"]);
    let calls: Vec<_> = whole.iter().filter(|event| !is_step(event)).collect();
    let by_number = (0..whole.len() - 30).step_by(41).map(|index| ((index + 1).to_string(), &whole[index]));
    let by_call = (0..calls.len() - 3).step_by(5).map(|index| (format!("event:{}", index + 1), calls[index]));
    for (from, first) in by_number.chain(by_call) {
        let excerpt = events(&target, &["--detail", "instructions", "--steps", "12", "--from", &from]);
        let listed_calls = excerpt.iter().filter(|event| !is_step(event)).map(summary);
        assert!(listed_calls.eq(calls.iter().copied().map(summary)), "{from}");
        let expected = whole.iter().skip_while(|event| *event != first).filter(is_step).take(12).map(summary);
        assert_eq!(Vec::from_iter(excerpt.iter().filter(is_step).map(summary)), Vec::from_iter(expected), "{from}");
    }
}

#[test]
fn an_excerpt_says_how_to_go_on_and_when_it_never_begins() {
    let target = Target::named("sample:fib");
    let whole = events(&target, &["--detail", "lines"]);
    let start = of_kind(&whole, "line").filter(|line| line["line"] == 7).nth(1).unwrap();
    let next = of_kind(&whole, "line").skip_while(|line| *line != start).nth(2).unwrap();
    let short = target.command("trace", &["--from", "line:fib.c:7#2", "--steps", "2"]).run().succeeds();
    assert!(short.stdout.contains(&format!("{}  fib.c:7", start["seq"])), "{short:?}");
    assert!(short.stderr.contains(&format!("--from {},", next["seq"])), "{short:?}");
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
