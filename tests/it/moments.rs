//! A moment reads the same however it is reached, and a number that a report shows leads back to its step.

use serde_json::{Value, json};

use crate::page::page;
use crate::support::{Launch, Target, list, number};

/// Far more calls than any report lists, and a far deeper stack than any draws.
const LATE: u64 = 12_000;
const DEEP: u64 = 2_500;
/// The line of `moments.c` that makes the early calls.
const TICK_LINE: &str = "line:moments.c:43";

fn program(rounds: u64, depth: u64) -> Target {
    Target::program("moments.c").with_args([rounds.to_string(), depth.to_string()])
}

fn crashing_program(rounds: u64, depth: u64) -> Target {
    Target::program("moments.c").with_args([&rounds.to_string(), &depth.to_string(), "crash"])
}

/// The number of `call look` in plain `trace`.
fn seq_of_look(rounds: u64, depth: u64) -> u64 {
    let (main, ticks, first_descent, second_descent, wipe, subject) = (1, 2 * rounds, 2 * (depth + 1), depth + 1, 2, 1);
    main + ticks + first_descent + second_descent + wipe + subject + 1
}

fn frames(target: &Target, options: &[&str]) -> Value {
    target.json("frames", options, 0).0
}

fn frames_of<'a>(report: &'a Value, function: &'a str) -> impl Iterator<Item = &'a Value> {
    list(&report["frames"]).iter().filter(move |frame| frame["function"] == function)
}

/// A frame's variables by name, each with its value or the reason why it has none.
fn variables(frame: &Value) -> Value {
    let slots = list(&frame["slots"]).iter().filter(|slot| slot["role"] == "variable");
    let reading = |slot: &Value| slot.get("unavailable").unwrap_or(&slot["value"]).clone();
    slots.map(|slot| (slot["name"].as_str().unwrap(), reading(slot))).collect()
}

fn variables_of(report: &Value, function: &str) -> Value {
    variables(frames_of(report, function).next().unwrap())
}

#[test]
fn a_moment_reads_the_same_early_or_late_shallow_or_deep_live_or_recorded() {
    let expected =
        json!({"heap": "\"ada\"", "scanned": "0", "unset": "not assigned yet", "some": "{?, 0, ?}", "copy": "\"ada\""});
    let changes = |report: &Value| {
        let slots = list(&frames_of(report, "subject").next().unwrap()["slots"]).iter();
        slots.map(|slot| json!([slot["name"], slot["state"], slot["changed"]])).collect::<Vec<_>>()
    };
    let simplest = frames(&program(0, 0), &["--at", "call:look"]);
    for (rounds, depth) in [(0, 0), (LATE, 0), (0, DEEP)] {
        let live = program(rounds, depth);
        let report = frames(&live, &["--at", "call:look"]);
        assert_eq!(variables_of(&report, "subject"), expected, "{rounds} rounds, depth {depth}");
        assert_eq!(changes(&report), changes(&simplest), "{rounds} rounds, depth {depth}");

        let doubles: Vec<_> = frames_of(&report, "descend").map(|frame| variables(frame)["twice"].clone()).collect();
        assert_eq!(doubles, (0..=depth).rev().map(|levels| (2 * levels).to_string()).collect::<Vec<_>>());

        let recorded = frames(&live.recorded(&["--detail", "frames"]), &["--at", "call:look"]);
        assert_eq!(variables_of(&recorded, "subject"), expected);
        assert_eq!((changes(&recorded), &recorded["seq"]), (changes(&report), &report["seq"]));
    }
}

#[test]
fn a_late_line_has_the_values_of_its_round() {
    let live = program(LATE, 0);
    let moment = format!("{TICK_LINE}#{LATE}");
    for target in [&live, &live.recorded(&["--detail", "lines"])] {
        let locals = variables_of(&frames(target, &["--at", &moment]), "main");
        assert_eq!((&locals["count"], &locals["later"]), (&json!((LATE - 1).to_string()), &json!("not assigned yet")));
    }
}

#[test]
fn deepest_is_exact_wherever_a_moment_is_taken() {
    let (live, seq) = (program(1_000, DEEP), seq_of_look(1_000, DEEP));
    for target in [&live, &live.recorded(&["--detail", "frames"])] {
        for options in [&[][..], &["--at", "deepest"]] {
            let report = frames(target, &[options, &["--limit", "4"]].concat());
            assert_eq!((number(&report["seq"]), &report["event"].as_str().unwrap()[..9]), (seq, "call look"));
        }
        let first = &target.events(&["--from", "deepest", "--limit", "1"])[0];
        assert_eq!((number(&first["seq"]), number(&first["depth"])), (seq, DEEP + 4));
        let (_, timeline) = page(target, &["--detail", "frames", "--from", "deepest", "--steps", "5"]);
        assert_eq!(timeline.step(timeline.start).seq, seq);
        let shown = target.text("show", &[]).replace(',', "");
        assert!(shown.contains(&format!("At the deepest point event {seq}: call look")), "{shown}");
    }
}

#[test]
fn crash_is_exact_wherever_a_moment_is_taken() {
    let (live, seq) = (crashing_program(1_000, 3), seq_of_look(1_000, 3) + 1);
    for target in [&live, &live.recorded(&["--detail", "frames"])] {
        for options in [&[][..], &["--at", "crash"]] {
            let report = frames(target, options);
            assert_eq!((number(&report["seq"]), &report["event"]), (seq, &json!("signal SIGSEGV")));
            assert_eq!(variables_of(&report, "subject")["scanned"], "0");
        }
        let first = &target.events(&["--from", "crash"])[0];
        assert_eq!((number(&first["seq"]), &first["kind"]), (seq, &json!("signal")));
        let (_, timeline) = page(target, &["--detail", "frames", "--from", "crash"]);
        assert_eq!(timeline.step(timeline.crash.unwrap()).seq, seq);
    }
}

#[test]
fn a_number_leads_to_its_very_step_at_each_detail() {
    let run = program(3, 1).recorded(&["--detail", "instructions"]);
    for detail in ["frames", "lines", "instructions"] {
        let all = run.events(&["--detail", detail]);
        // The last event is the exit, which has no stack.
        for event in all[..all.len() - 1].iter().step_by(all.len() / 7) {
            let seq = event["seq"].to_string();
            let listed = &run.events(&["--detail", detail, "--from", &seq, "--limit", "1"])[0];
            let drawn = frames(&run, &["--detail", detail, "--at", &seq]);
            let (_, timeline) = page(&run, &["--detail", detail, "--from", &seq, "--steps", "1"]);
            let (newest, step) = (list(&drawn["frames"]).last().unwrap(), timeline.step(timeline.start));

            for key in ["seq", "kind", "id", "pc", "locals"] {
                assert_eq!(listed[key], event[key], "{key} of {event}");
            }
            assert_eq!((&drawn["seq"], &newest["id"]), (&event["seq"], &event["id"]), "{event}");
            assert!(event["pc"].is_null() || newest["pc"] == event["pc"], "{event}\n{newest}");
            assert_eq!((&json!(step.seq), &json!(step.kind)), (&event["seq"], &event["kind"]), "{event}");
        }
    }
}

#[test]
fn event_n_is_the_same_call_at_each_detail() {
    let (target, moment) = (program(3, 1), format!("event:{}", seq_of_look(3, 1)));
    for detail in ["calls", "lines", "instructions"] {
        let first = &target.events(&["--detail", detail, "--from", &moment, "--limit", "1"])[0];
        assert_eq!((&first["kind"], &first["function"]), (&json!("call"), &json!("look")), "{detail}");
    }
}

#[test]
fn a_number_is_taken_as_reports_group_its_digits() {
    assert_eq!(frames(&program(1_000, 0), &["--at", "1,002"])["event"], "call tick(500)");
}

#[test]
fn the_advice_to_go_on_leads_to_the_next_step() {
    let target = program(3, 0);
    // Either cut leaves out the line of `tick`, which follows its call.
    let next = &target.events(&["--from", TICK_LINE, "--limit", "3"])[2];
    for cut in [["--limit", "2"], ["--steps", "1"]] {
        let note = target.command("trace", &[&["--from", TICK_LINE], &cut[..]].concat()).run().succeeds().stderr;
        let advice = note.split_once("go on with ").unwrap().1.split_once(", or").unwrap().0;
        let options: Vec<_> = advice.split(' ').chain(["--limit", "1"]).collect();
        let first = &target.events(&options)[0];
        assert_eq!((&first["seq"], &first["pc"]), (&next["seq"], &next["pc"]), "{note}");
    }
}

#[test]
fn no_local_of_unoptimised_code_is_in_doubt() {
    let lines = program(2, 1).events(&["--detail", "lines"]);
    let locals = lines.iter().filter(|event| event["kind"] == "line").flat_map(|event| list(&event["locals"]));
    let mut reasons: Vec<_> = locals.filter_map(|local| local["unavailable"].as_str()).collect();
    reasons.dedup();
    assert_eq!(reasons, ["not assigned yet"]);
}

#[test]
fn after_the_log_has_ended_a_crash_claims_only_what_is_known() {
    let report = frames(&crashing_program(LATE, 0), &["--max-steps", "50000"]);
    let (main, subject) = (variables_of(&report, "main"), variables_of(&report, "subject"));
    assert_eq!((&report["event"], &main["count"]), (&json!("signal SIGSEGV"), &json!(LATE.to_string())));
    assert_eq!(main["later"], "not assigned yet", "no path so far has a store to it");
    for local in [&subject["unset"], &subject["scanned"], &subject["copy"]] {
        assert_eq!(local, "not known to be assigned", "{main} {subject}");
    }
}

#[test]
fn a_deepest_point_after_the_log_is_refused_with_that_reason() {
    let refusal = program(LATE, 3).command("frames", &["--max-steps", "50000", "--at", "deepest"]).run().exits(2);
    let reason = refusal.stderr.lines().last().unwrap();
    assert!(reason.contains("deepest") && reason.contains("after the write log had ended"), "{reason}");
}

#[test]
fn a_full_listing_counts_each_event_that_it_leaves_out() {
    let fib = "int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }\nint main(void) { fib(25); }";
    let listing = Target::source("fib.c", fib).command("trace", &["--limit", "3"]).run().succeeds();
    // main and 242,785 calls of fib, their returns, and the exit.
    assert!(listing.stderr.contains(" 485,570 more events not listed"), "{}", listing.stderr);
}
