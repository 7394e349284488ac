//! `html`, as far as it can be tested without a browser. `tests/page` drives the page in one.

use std::collections::HashMap;

use base64::Engine;
use serde_json::Value;

use crate::support::{DEBUG, Launch, Target};

/// The page's size, and the timeline in it.
pub fn page(target: &Target, options: &[&str]) -> (usize, Value) {
    let page = target.text("html", options);
    let packed = page.split_once("application/octet-stream\">").unwrap().1.split_once('<').unwrap().0;
    let bytes = base64::engine::general_purpose::STANDARD.decode(packed).unwrap();
    (page.len(), serde_json::from_reader(std::io::BufReader::new(flate2::read::GzDecoder::new(&*bytes))).unwrap())
}

pub fn entry<'a>(timeline: &'a Value, table: &str, id: &Value) -> &'a Value {
    &timeline[table][id.as_u64().unwrap() as usize]
}

/// The frames of a step, newest first.
pub fn frames<'a>(timeline: &'a Value, step: &Value) -> impl Iterator<Item = &'a Value> {
    let link = |id: &Value| id.is_number().then(|| entry(timeline, "links", id));
    std::iter::successors(link(&step["stack"]), move |newer| link(&newer["older"]))
        .map(|link| entry(timeline, "frames", &link["frame"]))
}

pub fn slots<'a>(timeline: &'a Value, frame: &'a Value) -> impl Iterator<Item = &'a Value> {
    frame["slots"].as_array().unwrap().iter().map(|id| entry(timeline, "slots", id))
}

fn sentences(timeline: &Value) -> Vec<&str> {
    timeline["steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| entry(timeline, "sentences", &step["sentence"]).as_str().unwrap())
        .collect()
}

#[test]
fn a_small_run_makes_a_small_page_that_tells_its_story() {
    let (bytes, timeline) = page(&Target::named("sample:abacus"), &[]);
    assert!(bytes < 300_000, "{bytes}");
    let told = sentences(&timeline);
    for sentence in [
        "Line 17 set rc to 1; line 18 is next.",
        "Line 18 printed “abacus one”; line 19 is next.",
        "abacus(0) returns 3 to main, and gives up its frame.",
        "The process exited with status 0.",
    ] {
        assert!(told.contains(&sentence), "{sentence} is not in {told:#?}");
    }
}

/// A timeline lays out only the newest frame while its callers stand still; `frames` starts afresh each time.
#[test]
fn a_store_into_a_caller_shows_at_its_very_instruction() {
    let target = Target::named("sample:swap");
    let (_, timeline) = page(&target, &[]);
    let in_swap = |step: &&Value| step["depth"] == 2 && step["kind"] == "instruction";
    let mut seen = Vec::new();
    for step in timeline["steps"].as_array().unwrap().iter().filter(in_swap).skip(8) {
        let main = frames(&timeline, step).last().unwrap();
        let shown: HashMap<_, _> =
            slots(&timeline, main).map(|slot| (slot["address"].as_u64().unwrap(), &slot["value"])).collect();
        let (witness, _) = target.json("frames", &["--detail", "instructions", "--at", &step["seq"].to_string()], 0);
        let variables =
            witness["frames"][0]["slots"].as_array().unwrap().iter().filter(|slot| slot["role"] == "variable");
        let values: Vec<_> = variables
            .map(|slot| {
                let address = crate::support::Address::parse(slot["address"].as_str().unwrap()).unwrap().0;
                assert_eq!(shown[&address], &slot["value"], "{step}");
                slot["value"].clone()
            })
            .collect();
        seen.push(values);
    }
    seen.dedup();
    assert_eq!(seen.len(), 3, "{seen:?}");
}

/// Nothing in the caller's frame changes here: only the bytes that its pointers lead to.
#[test]
fn a_callers_string_changes_when_its_callee_writes_it() {
    let source = "#include <string.h>
        struct name { char *text; };
        void shout(char *text) { text[0] = 'B'; }
        int main(void) { char *word = strdup(\"bee\"); struct name name = { word }; shout(name.text); }";
    let (_, timeline) = page(&Target::from_text("cc", source, DEBUG), &[]);
    let value = |frame, declaration: &str| {
        let slot = slots(&timeline, frame).find(|slot| slot["declaration"] == declaration && slot["known"] == true)?;
        slot["value"].as_str()
    };
    let mut seen = Vec::new();
    for step in timeline["steps"].as_array().unwrap() {
        let [shout, main] = frames(&timeline, step).collect::<Vec<_>>()[..] else { continue };
        let Some(text) = value(shout, "char *text") else { continue };
        assert_eq!(value(main, "char *word"), Some(text), "{step}");
        assert_eq!(value(main, "struct name name"), Some(&*format!("{{text = {text}}}")), "{step}");
        seen.push(text);
    }
    seen.dedup();
    assert_eq!(seen, [r#""bee""#, r#""Bee""#]);
}

#[test]
fn a_long_run_keeps_its_window_its_deepest_point_and_its_end() {
    let target = Target::named("sample:fib").with_args(["12"]);
    let (_, timeline) = page(&target, &["--from", "call:fib(8)#3", "--steps", "30"]);
    let steps = timeline["steps"].as_array().unwrap();
    assert!(steps.len() <= 62 && steps.windows(2).all(|pair| pair[0]["seq"].as_u64() < pair[1]["seq"].as_u64()));
    assert_eq!(frames(&timeline, entry(&timeline, "steps", &timeline["deepest"])).count(), 13);
    assert_eq!(sentences(&timeline).last(), Some(&"The process exited with status 0."));
    assert_eq!(timeline["output"][0]["text"], "144\n");
    assert!(timeline["notices"].to_string().contains("after 30 steps"), "{}", timeline["notices"]);
}

#[test]
fn a_recording_gives_the_same_timeline_with_what_detail_it_has() {
    let target = Target::named("sample:fib");
    target.command("record", &["--detail", "lines", "-o", "run"]).run().succeeds();
    let (_, recorded) = page(&Target::named(target.file("run")), &[]);
    assert_eq!(recorded["grains"], serde_json::json!(["call", "line"]));
    assert_eq!(recorded, page(&target, &["--detail", "lines"]).1);
}

#[test]
fn at_every_instruction_the_frames_tile_the_stack_down_to_rsp() {
    for sample in ["eight_args", "struct_return", "red_zone", "tail_call", "mutual", "longjmp", "dangling"] {
        for flags in ["--cflags=-O0", "--cflags=-O2 -fomit-frame-pointer"] {
            let (_, timeline) = page(&Target::sample(sample), &[flags, "--steps", "150"]);
            let steps = timeline["steps"].as_array().unwrap().iter().filter(|step| step["kind"] == "instruction");
            assert!(steps.clone().count() > 3);
            for step in steps {
                let number = |slot: &Value, key: &str| slot[key].as_u64().unwrap();
                let oldest_first = frames(&timeline, step).collect::<Vec<_>>().into_iter().rev();
                let all: Vec<_> = oldest_first.flat_map(|frame| slots(&timeline, frame)).collect();
                let meet = |pair: &[&Value]| number(pair[1], "address") + number(pair[1], "size") == pair[0]["address"];
                assert!(all.windows(2).all(meet), "{sample} {flags} {step}");
                assert!(all.iter().any(|slot| slot["address"] == step["rsp"]), "{sample} {flags} {step}");
                assert_eq!(entry(&timeline, "nodes", &step["node"])["depth"], step["depth"], "{sample} {flags}");
            }
        }
    }
}

#[test]
fn a_page_opens_at_the_very_step_that_from_names() {
    let target = Target::compile("cc", "samples/fib.c", DEBUG).with_args(["14"]);
    let listed = target.text("trace", &["--detail", "instructions", "--format", "jsonl"]);
    let events: Vec<Value> = listed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for kind in ["call", "return", "line", "instruction", "output"] {
        let seq = &events.iter().rfind(|event| event["kind"] == kind).unwrap()["seq"];
        assert!(seq.as_u64().unwrap() > 20_000, "that is beyond a page without --from");
        let (_, timeline) = page(&target, &["--from", &seq.to_string(), "--steps", "20"]);
        let start = entry(&timeline, "steps", &timeline["start"]);
        assert_eq!((&start["seq"], &start["kind"]), (seq, &kind.into()));
    }
    let (_, timeline) = page(&target, &["--from", "deepest", "--steps", "20"]);
    assert_eq!(timeline["start"], timeline["deepest"]);
    assert_eq!(entry(&timeline, "steps", &timeline["start"])["depth"], 15);

    let (_, timeline) = page(&Target::sample("endless"), &["--stack-size", "64K", "--from", "crash"]);
    assert_eq!(timeline["start"], timeline["crash"]);
}

/// The byte before each `ud2` belongs to the line before, or to the function before.
#[test]
fn a_frame_that_a_signal_interrupts_is_at_the_interrupted_instruction() {
    let source = r#"#include <signal.h>
        #include <unistd.h>
        void handler(int number) { _exit(0); }
        __attribute__((naked)) void at_entry(void) { __asm__("ud2"); }
        void mid_body(int n) {
            n += 1;
            __asm__("ud2");
        }
        int main(int count, char **words) { signal(SIGILL, handler); count > 1 ? at_entry() : mid_body(1); }"#;
    for (arguments, function, line) in [(&["entry"][..], "at_entry", 4), (&[], "mid_body", 7)] {
        let target = Target::from_text("cc", source, DEBUG).with_args(arguments);
        let (report, _) = target.json("frames", &["--all", "--at", "call:handler"], 0);
        let mut all = report["frames"].as_array().unwrap().iter().flat_map(|frame| frame["slots"].as_array().unwrap());
        let saved_rip = all.rfind(|slot| slot["note"].as_str().unwrap().starts_with("saved rip")).unwrap();
        let name = saved_rip["target"]["name"].as_str().unwrap();
        assert!(name.starts_with(function) && name.ends_with(&format!(", line {line}")), "{name}");

        let (_, timeline) = page(&target, &[]);
        let step = timeline["steps"].as_array().unwrap().iter().find(|step| step["depth"] == 3).unwrap();
        let line_of = |place: &Value| &entry(&timeline, "places", place)["line"][1];
        let link = |id: &Value| id.is_number().then(|| entry(&timeline, "links", id));
        let mut links = std::iter::successors(link(&step["stack"]), |newer| link(&newer["older"]));
        assert_eq!(line_of(&links.find(|link| link["depth"] == 2).unwrap()["place"]), line);
    }
}

#[test]
fn every_call_has_its_stack_with_or_without_a_prologue() {
    let source = "#include <sys/wait.h>
        #include <unistd.h>
        __attribute__((noinline)) int leaf(int n) { return n + 1; }
        __attribute__((noinline)) int spawn(void) { int child = fork(); return child ? leaf(wait(0)) : leaf(0) - 1; }
        int main(void) { return spawn() < 0; }";
    for level in ["-O0", "-O2"] {
        let (_, timeline) = page(&Target::from_text("cc", source, &["-g", level]), &[]);
        let calls: Vec<_> =
            timeline["steps"].as_array().unwrap().iter().filter(|step| step["kind"] == "call").collect();
        assert!(calls.len() >= 4, "{level}");
        for call in calls {
            let newest = frames(&timeline, call).next().unwrap_or_else(|| panic!("{level}: {call} has no stack"));
            assert!(slots(&timeline, newest).count() > 0 || newest["kind"] == "foreign", "{level}: {call}");
        }
    }
}
