//! Programs without symbols, against the same programs with them.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Launch, Target};

/// The kind and rsp of each call and return.
fn calls_and_returns(target: &Target) -> Vec<(Value, Value)> {
    target.command("trace", &["--format", "jsonl", "-o", "events"]).run().succeeds();
    let text = fs::read_to_string(target.file("events")).unwrap();
    let events = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let calls = events.filter(|event| ["call", "return", "unwind"].iter().any(|kind| event["kind"] == *kind));
    calls.map(|event| (event["kind"].clone(), event["rsp"].clone())).collect()
}

#[test]
fn stripping_changes_no_call() {
    for case in ["cold_partition", "switch_table", "tail_chain", "longjmp_then_deeper", "computed_goto"] {
        for flags in [&["-O0", "-no-pie"][..], &["-O2"]] {
            let target = Target::compile("cc", format!("tests/cases/{case}.c"), flags);
            let with_symbols = calls_and_returns(&target);
            assert!(with_symbols.len() >= 4, "{case}");
            target.tool("strip").arg(&target.path).run().succeeds();
            assert_eq!(calls_and_returns(&target), with_symbols, "{case} {flags:?}");
        }
    }
}

#[test]
fn a_function_goes_by_its_exported_name_or_else_by_its_address() {
    let source = "int outer(int n);
        static int inner(int n) { return outer(n + 1) + 1; }
        int outer(int n) { return inner(n) + 1; }
        int main(void) { return outer(0); }";
    let target = Target::from_text("cc", source, &["-rdynamic"]);
    let symbols = target.tool("nm").arg(&target.path).run().stdout;
    let address = symbols.lines().find_map(|line| line.strip_suffix(" t inner")).unwrap().trim_start_matches('0');
    target.tool("strip").arg(&target.path).run().succeeds();
    let thread = &target.json("depth", &["--stack-size", "256K"], 1).0["threads"][0];
    assert_eq!(thread["started_at"], "main");
    assert_eq!(thread["overflow"]["cycle"], json!(["outer", format!("program+0x{address}")]));
    assert_eq!(thread["overflow"]["bytes_per_repeat"], 64);
}
