//! Stacks whose pages are guarded by `madvise`, huge, present from the start or already written.

use serde_json::{Value, json};

use super::overflowed;
use crate::support::{DEBUG, Launch, Target, number, stacklens};

const SIZE: u64 = 256 << 10;
const UNTRACED: [&str; 2] = ["--skip", "library_*"];

fn stack_pages() -> Target {
    // Lazy binding would go below the traced frames.
    Target::compile("cc", "tests/programs/stack_pages.c", &[DEBUG, &["-pthread", "-Wl,-z,now"]].concat())
}

/// The last thread of a run under a budget of 64 KiB.
#[track_caller]
fn last_thread(target: &Target, status: i32) -> Value {
    let (mut report, _) = target.json("depth", &[UNTRACED, ["--budget", "64K"]].concat(), status);
    report["threads"].as_array_mut().unwrap().pop().unwrap()
}

#[test]
fn a_guard_inside_the_mapping_ends_the_stack() {
    let target = stack_pages().with_args(["guarded", "endless"]);
    let (report, _) = target.json("depth", &UNTRACED, 1);
    assert_eq!(overflowed(&report)["stack_bytes"], SIZE);

    let target = target.with_args(["guarded", "countdown"]);
    assert_eq!(last_thread(&target, 0)["stack_bytes"], SIZE);

    let mut process = target.tool(&target.path).args(["guarded", "wait"]).start(None);
    process.wait_for("the thread's wait", || target.file("waiting").exists());
    let outcome = stacklens().args(["depth", "--format", "json", "--pid", &process.pid().to_string()]).run().succeeds();
    let thread = &serde_json::from_str::<Value>(&outcome.stdout).unwrap()["threads"][1];
    assert_eq!((&thread["stack_bytes"], &thread["started_at"]), (&json!(SIZE), &json!("perform")));
}

#[test]
fn pages_that_are_only_present_are_not_counted() {
    let mut target = stack_pages();
    for pages in ["plain", "huge", "populated", "locked", "locked-main"] {
        target = target.with_args([pages, "countdown"]);
        let thread = last_thread(&target, 0);
        assert!(number(&thread["traced_bytes"]) > 32_000, "{pages}: {thread:#}");
        assert_eq!((&thread["library_bytes"], &thread["over_budget"]), (&json!(0), &json!(false)), "{pages}");
    }
}

#[test]
fn a_library_breaks_a_budget_on_any_kind_of_page() {
    let mut target = stack_pages();
    let fills = ["plain", "guarded", "huge", "populated", "locked", "locked-main", "painted"].map(|it| [it, "fill"]);
    for args in fills.into_iter().chain([["plain", "clear"], ["painted", "clear"]]) {
        target = target.with_args(args);
        let thread = last_thread(&target, 1);
        let bytes = number(&thread["library_bytes"]);
        assert!(((100 << 10)..(108 << 10)).contains(&bytes), "{args:?}: {thread:#}");
    }
}

#[test]
fn a_budget_is_not_called_kept_where_old_bytes_could_hide_a_write() {
    let target = stack_pages().with_args(["painted", "countdown"]);
    let thread = last_thread(&target, 0);
    assert_eq!(thread["over_budget"], Value::Null);
    assert_eq!(number(&thread["traced_bytes"]) + number(&thread["library_bytes_at_most"]), SIZE);
    assert!(target.text("depth", &["--budget", "64K"]).contains("kept as far as was measured"));
}
