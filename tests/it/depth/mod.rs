//! `depth`, against what programs, compilers and valgrind say of the same stacks.

mod crashes;
mod frozen;
mod other_stacks;
mod overflows;
mod owners;
mod pages;
mod peaks;

use serde_json::Value;

use crate::support::{Target, number};

/// `tests/programs/stack_use.c`, which takes a scenario and perhaps a thread's stack size.
fn stack_use(compiler: &str, level: &str) -> Target {
    Target::compile(compiler, "tests/programs/stack_use.c", &["-g", level, "-pthread", "-fno-stack-clash-protection"])
}

/// The only thread that overflowed.
#[track_caller]
fn overflowed(report: &Value) -> &Value {
    let threads: Vec<_> = report["threads"].as_array().unwrap().iter().filter(|it| !it["overflow"].is_null()).collect();
    assert_eq!(threads.len(), 1, "{report:#}");
    threads[0]
}

/// Every byte down to the traced peak, or to a sample, belongs to one entry of the path.
#[track_caller]
fn assert_adds_up(thread: &Value) {
    let frames: u64 = thread["path"].as_array().unwrap().iter().map(|part| number(&part["bytes"])).sum();
    let end = if thread["path_is_sampled"] == true { "path_bytes" } else { "traced_bytes" };
    assert_eq!(number(&thread["base_bytes"]) + frames, number(&thread[end]), "{thread:#}");
}
