//! What `frames` and `show` say of a stack, and how they draw it.

use serde_json::{Value, json};

use crate::support::{Launch, Target, words};

fn report(target: &Target, options: &[&str]) -> Value {
    target.json("frames", options, 0).0
}

/// The newest slot whose `key` is `value`.
#[track_caller]
fn slot<'a>(report: &'a Value, key: &str, value: &str) -> &'a Value {
    let frames = report["frames"].as_array().unwrap().iter();
    let mut slots = frames.flat_map(|frame| ["slots", "red_zone"].map(|key| frame[key].as_array().unwrap())).flatten();
    slots.rfind(|slot| slot[key] == value).unwrap_or_else(|| panic!("no {value} in {report}"))
}

#[track_caller]
fn assert_has(page: &str, parts: &[&str]) {
    let words = words(page);
    parts.iter().for_each(|part| assert!(words.contains(part), "no {part:?} in\n{page}"));
}

#[test]
fn a_local_says_whether_it_is_assigned() {
    let report = report(&Target::program("locals.c"), &["--at", "call:look"]);
    for (name, state, value) in [
        ("same", "assigned", json!("0")),
        ("never", "not assigned yet", json!(null)),
        ("scanned", "assigned", json!("7")),
        ("unscanned", "not assigned yet", json!(null)),
        ("half", "partly assigned", json!("{5, 5, ?, ?}")),
    ] {
        let slot = slot(&report, "name", name);
        assert_eq!((&slot["state"], &slot["value"]), (&json!(state), &value), "{name}");
    }
}

#[test]
fn a_pointer_names_its_target() {
    let report = report(&Target::program("locals.c"), &["--at", "call:look"]);
    let targets =
        ["element", "member", "global", "function"].map(|name| &slot(&report, "name", name)["target"]["name"]);
    assert_eq!(targets, ["states.half[1]", "states.point.y", "table[2]", "stale"]);
}

#[test]
fn a_dangling_pointer_names_the_frame_that_it_outlived() {
    let page = Target::sample("dangling").text("frames", &["--at", "call:reuse"]);
    assert_has(&page, &["int *p → dead frame of stash"]);
    assert_has(&Target::sample("dangling").text("frames", &["--at", "return:stash"]), &["int *p → stash.secret"]);
}

#[test]
fn stack_arguments_are_in_the_callers_frame() {
    let report = report(&Target::sample("eight_args"), &[]);
    let slots = report["frames"][0]["slots"].as_array().unwrap().iter();
    let arguments = slots.filter(|slot| slot["role"] == "stack_argument").map(|slot| [&slot["name"], &slot["value"]]);
    assert_eq!(arguments.collect::<Vec<_>>(), [["h", "8"], ["g", "7"]]);
}

#[test]
fn a_dangling_pointer_does_not_name_a_later_frame_that_died_in_the_same_place() {
    let source = "int *stash(void) { int secret = 1; int *volatile at = &secret; return at; }
        void other(void) { volatile int a = 2, b = 3, c = 4; }
        int main(void) { int *p = stash(); other();
            return p == 0; }";
    let page = Target::source("later.c", source).text("frames", &["--at", "line:later.c:4"]);
    assert_has(&page, &["int *p → dead frame of stash"]);
}

#[test]
fn a_crash_at_a_ret_has_the_registers_that_the_epilogue_left() {
    let source =
        "void smash(void) { long *frame = __builtin_frame_address(0); frame[0] = 0x1234; frame[1] = 1L << 62; }
        int main(void) { smash(); }";
    let report = report(&Target::from_text("cc", source, crate::support::DEBUG), &["--at", "crash"]);
    assert_eq!(
        (&report["rbp"], &report["rsp"]),
        (&json!("0x1234"), &slot(&report, "role", "return_address")["address"])
    );
}

#[test]
fn a_crash_is_the_default_and_shows_the_smashed_frame_standing() {
    let report = report(&Target::sample("overrun"), &[]);
    assert_eq!(slot(&report, "name", "buffer")["value"], "\"Augusta \"");
    let smashed = slot(&report, "role", "return_address");
    assert!(smashed["overwritten"]["original"].is_string(), "{smashed}");
    assert_has(smashed["note"].as_str().unwrap(), &["→ main+"]);
}

#[test]
fn an_unwind_shows_the_frames_that_survive_it() {
    let report = report(&Target::sample("longjmp"), &["--at", "4"]);
    assert!(report["event"].as_str().unwrap().starts_with("unwind"), "{report}");
    let frames = report["frames"].as_array().unwrap().iter();
    assert_eq!(
        frames.map(|frame| (&frame["function"], &frame["id"])).collect::<Vec<_>>(),
        [(&json!("main"), &json!(1))]
    );
}

#[test]
fn only_what_changed_is_marked() {
    let report = report(&Target::sample("abacus"), &["--at", "return:computer"]);
    assert_eq!(slot(&report, "name", "rc")["changed"], false);
    let swapped = self::report(&Target::sample("swap"), &["--at", "return:swap"]);
    let marked = swapped["frames"][0]["slots"].as_array().unwrap().iter().filter(|slot| slot["changed"] == true);
    assert_eq!(marked.map(|slot| &slot["role"]).collect::<Vec<_>>(), ["variable"; 2]);
}

#[test]
fn a_page_repeats_unless_it_is_raw() {
    let page = |options: &[&str]| {
        Target::sample("abacus").text("frames", &[&["--cflags=-fstack-protector-all"], options].concat())
    };
    assert_has(&page(&[]), &["· canary"]);
    assert_eq!(page(&["--all"]), page(&["--all"]));
    assert_ne!(page(&["--raw"]), page(&["--raw"]));
}

#[test]
fn all_reaches_the_arguments_but_shows_no_environment() {
    let target = Target::sample("fib").with_args(["2"]);
    let page = target.command("frames", &["--all", "--raw"]).env("KEY", "hunter2").run().succeeds().stdout;
    assert_has(&page, &["2 argc", "argv[1] → \"2\"", "_start"]);
    assert!(!page.contains("hunter2") && !page.contains("68 75 6e 74"), "{page}");
}

#[test]
fn handouts_rearrange_one_page() {
    let page = |options: &[&str]| Target::sample("fib").text("frames", &[&["--at", "return:fib(2)"], options].concat());
    let addresses = |page: String| -> Vec<String> {
        page.lines().filter_map(|line| u16::from_str_radix(line.get(..4)?, 16).ok()).map(|a| a.to_string()).collect()
    };
    let key = addresses(page(&[]));
    assert!(key.len() > 10);
    assert_eq!(addresses(page(&["--boundary", "csapp"])), key);
    assert_eq!(addresses(page(&["--blank"])), key);
    assert_eq!(addresses(page(&["--grow", "up"])), key.into_iter().rev().collect::<Vec<_>>());
    assert_has(&page(&["--record"]), &["parameters n = 2", "result 1 eax", "link to the caller fib(3)"]);
    let worksheet = page(&["--blank", "--record"]);
    assert!(["fib(3)", "fib+", "n = 2", "= 1\n"].iter().all(|answer| !worksheet.contains(answer)), "{worksheet}");
    assert!(page(&["--record", "--raw", "--all"]).lines().all(|line| line.chars().count() <= 80));
}

#[test]
fn a_deep_stack_is_folded_and_counted() {
    let options = ["--stack-size", "256K"];
    let whole = report(&Target::sample("endless"), &options)["frames"].as_array().unwrap().len();
    let folded = report(&Target::sample("endless"), &[&options[..], &["--limit", "8"]].concat());
    assert!(whole > 1000);
    assert_eq!(folded["frames"][0]["function"], "main");
    assert_eq!(folded["frames"].as_array().unwrap().len(), 8);
    assert_eq!(folded["folded"]["frames"], whole - 8);
}

#[test]
fn a_crash_deep_in_a_library_keeps_its_caller_on_the_page() {
    let source = "#include <assert.h>\nvoid f(int n) { assert(n < 20); f(n + 1); }\nint main(void) { f(0); }";
    let page = Target::from_text("cc", source, &["-g"]).text("show", &["--limit", "1"]);
    assert_has(&page, &["At the crash", "20 int n", "19 int n"]);
}

#[test]
fn a_long_run_keeps_its_output_and_its_end() {
    let page = Target::sample("fib").with_args(["20"]).text("show", &[]);
    assert_has(&page, &["stdout │ 6765", "exit 0", "◄ deepest", "… 43,743 events"]);
    assert!(page.lines().count() < 200 && page.lines().all(|line| line.chars().count() <= 80), "{page}");
}

#[test]
fn a_long_run_is_seldom_stopped() {
    let stderr = Target::sample("fib").with_args(["27"]).command("show", &["-v"]).run().succeeds().stderr;
    let stops = stderr.split("; ").nth(1).and_then(|rest| rest.split(' ').next()?.replace(',', "").parse::<u32>().ok());
    assert!(stops.is_some_and(|stops| stops < 15_000), "of 1.3 million events: {stderr}");
}

#[test]
fn a_stopped_run_shows_where_it_was() {
    let source = "void spin(int n) { for (;;); }\nint main(void) { spin(7); }";
    let target = Target::from_text("cc", source, &["-g"]);
    // With traps, the time is most likely to run out while the tracer is serving a stop.
    for probes in ["auto", "trap"] {
        assert_has(&target.text("show", &["--timeout", "1", "--probes", probes]), &["Where it was stopped", "7 int n"]);
    }
}

#[test]
fn a_moment_names_a_call_as_its_label_does() {
    let source = "int sum(int n, ...) { return n; }\nint main(void) { return sum(1, 5) + sum(2, 5, 6) - 3; }\n";
    let report = report(&Target::from_text("cc", source, &["-g"]), &["--at", "call:sum(2, ...)"]);
    assert_eq!(report["event"], "call sum(2, ...)");
}

#[test]
fn show_numbers_only_what_it_lists() {
    let table = |options: &[&str]| Target::sample("fib").text("show", options);
    assert_eq!(table(&["--detail", "lines"]), table(&[]));
}

#[test]
fn show_of_an_overflow_shortens_the_addresses_of_its_events() {
    let page = Target::named("sample:endless").text("show", &["--stack-size", "256K"]);
    assert!(page.lines().next().unwrap().contains(" is short for 0x7ff"), "{page}");
}

#[test]
fn a_small_limit_still_logs_the_first_steps() {
    let report = report(&Target::sample("fib"), &["--max-steps", "1000", "--at", "call:main"]);
    assert_eq!(slot(&report, "name", "argc")["value"], "1");
}
