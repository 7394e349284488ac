//! Statics, the heap, where pointers lead, and what each line stores.

mod generated;
mod listing;
mod pointers;
mod stores;

use serde_json::Value;

use crate::support::{DEBUG, Target, list, words};

fn program(compiler: &str) -> Target {
    Target::compile(compiler, "tests/programs/objects.c", &[DEBUG, &["-w", "-pthread"]].concat())
}

/// The newest variable called `name` in a report of `frames`.
#[track_caller]
fn variable<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut slots =
        list(&report["frames"]).iter().flat_map(|frame| ["slots", "red_zone"].map(|key| list(&frame[key]))).flatten();
    slots.rfind(|slot| slot["name"] == name).unwrap_or_else(|| panic!("no {name} in {report}"))
}

/// The static or the block that targets call `label`.
#[track_caller]
fn object<'a>(report: &'a Value, label: &str) -> &'a Value {
    let objects = list(&report["objects"]);
    objects.iter().find(|object| object["label"] == label).unwrap_or_else(|| panic!("no {label} in {objects:#?}"))
}

/// Asserts that `page` has the `parts` in this order, however it spaces them.
#[track_caller]
fn assert_reads(page: &str, parts: &[&str]) {
    let words = words(page);
    parts
        .iter()
        .fold(&*words, |rest, part| rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in\n{page}")).1);
}
