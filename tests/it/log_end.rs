//! When the write log ends before the run does, every report says so itself.

use serde_json::Value;

use crate::page::page;
use crate::support::{DEBUG, Launch, Target, words, words_in_svg};

const LIMIT: [&str; 2] = ["--max-steps", "20000"];
const SAYS: &str = "The write log ended at the limit of 20,000 steps, so after ";

fn long_run() -> Target {
    Target::compile("cc", "samples/fib.c", DEBUG).with_args(["22"])
}

#[test]
fn text_and_figures_say_it_once() {
    let target = long_run();
    for line in [
        "show",
        "frames",
        "frames --format svg",
        "trace --detail frames --limit 3",
        "trace --detail lines --from event:100000 --limit 3",
        "tree --detail frames",
        "tree --detail frames --format svg",
        "tree --detail frames --format dot",
        "tree --detail frames --format mermaid",
        "depth --detail frames",
        "depth --detail frames --format svg",
    ] {
        let (command, options) = line.split_once(' ').unwrap_or((line, ""));
        let options: Vec<_> = options.split_whitespace().chain(LIMIT).collect();
        let report = target.text(command, &options);
        let report = if line.ends_with("svg") { words_in_svg(&report) } else { words(&report) };
        assert_eq!(report.matches(SAYS).count(), 1, "{line}: {report}");
    }
    let compared = Target::sample("fib").with_args(["22"]).text("compare", &["--detail", "frames", LIMIT[0], LIMIT[1]]);
    assert!(words(&compared).contains(&format!("Build 1: {SAYS}")), "{compared}");
    assert!(page(&target, &LIMIT).1.notices.iter().any(|notice| notice.starts_with(SAYS)));
}

#[test]
fn json_says_it_and_is_null_for_a_whole_run() {
    let (target, options) = (long_run(), ["--detail", "frames", LIMIT[0], LIMIT[1]]);
    let lines = target.events(&options);
    let at = lines.iter().position(|line| line["kind"] == "log_ended").unwrap();
    assert_eq!(lines[at]["after"], lines[at - 1]["seq"]);
    assert!(lines[at]["message"].as_str().unwrap().starts_with(SAYS));

    let short = Target::named(&target.path).with_args(["3"]);
    for (command, code) in [("frames", 0), ("check", 1), ("tree", 0), ("depth", 0)] {
        let ended = &target.json(command, &options, code).0["log_ended"];
        assert_eq!((&ended["message"], &ended["reason"]), (&lines[at]["message"], &"max_steps".into()), "{command}");
        assert_eq!(short.json(command, &["--detail", "frames"], 0).0.get("log_ended"), Some(&Value::Null));
    }
    let (compared, _) = Target::sample("fib").with_args(["22"]).json("compare", &options, 0);
    assert_eq!(compared["builds"][0]["log_ended"]["reason"], "max_steps");
}

#[test]
fn check_gives_no_verdict_on_the_part_that_it_did_not_see() {
    let target = long_run();
    let text = target.command("check", &LIMIT).run().exits(1).stdout;
    assert!(words(&text).contains(SAYS) && text.lines().last().unwrap().starts_with("No verdict"), "{text}");
    assert!(!text.lines().any(|line| line.ends_with("holds")), "{text}");
    let (report, _) = target.json("check", &LIMIT, 1);
    assert!(report["laws"].as_array().unwrap().iter().all(|law| law["holds"].is_null()), "{report}");
}

#[test]
fn show_still_lists_the_calls_when_the_log_ends_at_once() {
    let text = long_run().text("show", &["--max-steps", "1"]);
    assert!(text.contains("call fib(22)") && text.contains("The write log ended at the limit of 1 step,"), "{text}");
}
