//! Programs without symbols, against the same programs with them.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Launch, Target};

/// The kind and rsp of each call and return.
fn calls_and_returns(target: &Target) -> Vec<(Value, Value)> {
    let events = target.events(&[]).into_iter();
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

#[test]
fn a_librarys_tail_calls_through_its_own_table_need_no_traps() {
    let library = "int last(int n) { return n; }
        int middle(int n) { return last(n); }
        int first(int n) { int sum = 0; while (n--) sum += middle(n); return sum; }";
    let mut target = Target::source("library.c", library);
    fs::write(target.file("main.c"), "int first(int); int main(void) { return !first(1000); }").unwrap();
    let script =
        "cc -O2 -s -shared -fPIC library.c -o libit.so && cc -s main.c -L. -lit -Wl,-rpath,\"$PWD\" -o program";
    target.tool("sh").args(["-c", script]).run().succeeds();
    target.path = target.file("program");
    let (report, outcome) = target.json("depth", &["--lib", "libit*", "--verbose"], 0);
    let calls = report["functions"].as_array().unwrap().iter().find(|it| it["name"] == "last").unwrap();
    assert_eq!(calls["calls"], 1000);
    let stops = outcome.stderr.split("; ").nth(1).and_then(|rest| rest.split(' ').next()).unwrap();
    assert!(stops.parse::<u32>().is_ok_and(|stops| stops < 10), "{}", outcome.stderr);
}
