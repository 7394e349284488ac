//! A recording of each format still opens whole. `tests/recordings/README.md` says how the files were made.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Target, json_lines, list, project_file};

fn recording(name: &str) -> Target {
    Target::named(project_file(&format!("tests/recordings/{name}.stacklens")))
}

/// Whether `now` says all that `then` did. A later release may add keys.
fn keeps(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, then)| now.get(key).is_some_and(|now| keeps(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| keeps(now, then))
        }
        _ => now == then,
    }
}

/// An event of `smash.c` as it reads now: a change is a store, and a string ends where the leftovers start.
fn in_todays_words(then: &Value) -> Value {
    let mut event = then.clone();
    // `fill` has stored this many letters. Its last line has no `i`.
    let locals = then["locals"].as_array().into_iter().flatten();
    let mut turn =
        locals.filter(|local| local["name"] == "i").map(|i| i["value"].as_str().map_or(0, |it| it.parse().unwrap()));
    let letters: usize = turn.next_back().unwrap_or(if then["kind"] == "call" { 0 } else { 24 });
    for key in ["args", "locals"] {
        let variables = event.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten();
        for to in variables.filter(|variable| variable["name"] == "to") {
            match letters {
                0 => to["value"] = "0x7fffffffee0c".into(),
                1..8 | 20.. => to["value"] = format!("{:?}...", "A".repeat(letters)).into(),
                _ => {}
            }
        }
    }
    if let Some(changes) = event.get_mut("changed").and_then(Value::as_array_mut) {
        let was_filled = changes.iter().any(|change| change["name"] == "to");
        changes.retain(|change| change["name"] != "to");
        for name in changes.iter_mut().filter(|change| change["name"] == "greet.name") {
            *name = json!({"name": format!("greet.name[{}]", letters - 1), "value": "65 'A'"});
        }
        changes.extend((was_filled && letters == 24).then(|| json!({"name": "i", "value": "24"})));
    }
    event
}

#[test]
fn each_file_lists_the_events_that_its_own_release_listed() {
    let files = [
        ("version-1-calls", "calls"),
        ("version-1-frames", "frames"),
        ("version-1-lines", "lines"),
        ("version-1", "instructions"),
        ("version-1-smash", "lines"),
        ("version-2", "instructions"),
        ("version-2-smash", "lines"),
        ("version-3", "instructions"),
    ];
    for (name, detail) in files {
        let now = recording(name).events(&["--detail", detail]);
        let then = json_lines(&fs::read_to_string(project_file(&format!("tests/recordings/{name}.jsonl"))).unwrap());
        assert_eq!(now.len(), then.len(), "{name}");
        for (now, then) in now.iter().zip(&then) {
            let then = if name == "version-2-smash" { in_todays_words(then) } else { then.clone() };
            assert!(keeps(now, &then), "{name}:\n{now}\n{then}");
        }
    }
}

#[test]
fn each_file_gives_the_same_tree_and_depth() {
    for name in ["version-1-calls", "version-1-frames", "version-1-lines", "version-1", "version-2", "version-3"] {
        let tree = recording(name).text("tree", &[]);
        for call in ["fib(2) = 1", "fib(0) = 0", r#"say("done\n")"#, "kernel(1, 1, 4202496, 5) = 5"] {
            assert!(tree.contains(call), "{name}: {tree}");
        }
        assert_eq!(recording(name).json("depth", &[], 0).0["threads"][0]["max_depth"], 3, "{name}");
    }
}

#[test]
fn memory_gives_the_frames_and_the_laws() {
    for name in ["version-1-frames", "version-1-lines", "version-1", "version-2", "version-3"] {
        let (report, _) = recording(name).json("frames", &["--at", "call:fib(1)"], 0);
        let variables = |frame: &Value| {
            let slots = list(&frame["slots"]).iter().filter(|slot| slot["role"] == "variable");
            Value::from_iter(slots.map(|slot| json!([slot["address"], slot["name"], slot["value"], slot["state"]])))
        };
        let expected = json!([
            [["0x7fffffffee1c", "x", null, "not assigned yet"]],
            [["0x7fffffffedec", "n", "2", "assigned"]],
            [["0x7fffffffedbc", "n", "1", "assigned"]],
        ]);
        assert_eq!(Value::from_iter(list(&report["frames"]).iter().map(variables)), expected, "{name}");

        let (report, _) = recording(name).json("check", &[], 0);
        let checked: Vec<_> = list(&report["laws"]).iter().map(|law| &law["checked"]).collect();
        assert_eq!(checked, [7, 12, 11, 5, 6], "{name}");
        assert!(recording(name).text("show", &[]).contains("saved rbp → fib(2)"), "{name}");
    }
}

#[test]
fn snapshots_still_show_damage_and_its_line() {
    let (report, _) = recording("version-1-smash").json("check", &["--detail", "lines"], 1);
    let damage = json!([{
        "line": "smash.c:3",
        "above": "char name[8]",
        "intact_at": {"seq": 20, "event": "line smash.c:3"},
        "found_at": {"seq": 21, "event": "line smash.c:3"},
        "returned_to": "0x41414141",
        "slots": [
            {"address": "0x7fffffffee18", "before": "0x7fffffffee28", "after": "0x4141414141414141", "name": "rbp"},
            {"address": "0x7fffffffee20", "before": "0x401063", "after": "0x41414141", "role": "return_address"},
        ],
        "callers": [{"function": "fill"}, {"function": "greet"}, {"function": "_start"}],
    }]);
    assert!(keeps(&report["damage"], &damage), "{report}");
}

#[test]
fn a_write_log_names_the_line_without_being_asked_for_lines() {
    let (report, _) = recording("version-2-smash").json("check", &[], 1);
    let damage = json!([{
        "line": "smash.c:3",
        "returned_to": "0x41414141",
        "slots": [{"address": "0x7fffffffee18", "name": "rbp"}, {"address": "0x7fffffffee20", "before": "0x401063"}],
    }]);
    assert!(keeps(&report["damage"], &damage), "{report}");
}
