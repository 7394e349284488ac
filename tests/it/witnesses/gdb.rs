//! gdb, stopped at the same place in the same program.

use super::{frames_from_main, testimony};
use crate::support::{Launch, Outcome, Target, Trace, project_file};

pub fn ask_gdb(target: &Target, question: &str) -> Outcome {
    let mut gdb = target.tool("gdb");
    gdb.args(["-batch", "-nx", "-x"]).arg(project_file("tests/programs/witness.py"));
    gdb.args(["-ex", &format!("python {question}()")]).arg(&target.path).run().succeeds()
}

pub fn ask_stacklens(target: &Target, command: &str, options: &[&str]) -> Outcome {
    target.command(command, options).env_clear().run().succeeds()
}

fn builds(variants: &[&str]) -> impl Iterator<Item = Target> {
    ["gcc", "clang"].into_iter().flat_map(move |compiler| {
        variants.iter().map(move |variant| {
            println!("{compiler} {variant}");
            Target::compile(compiler, "samples/fib.c", &["-g", variant])
        })
    })
}

#[test]
#[ignore = "needs gdb and clang"]
fn registers_at_each_entry() {
    for target in builds(&["-O0", "-Og", "-O2", "-no-pie"]) {
        let gdb = ask_gdb(&target, "entries");
        assert!(!testimony(&gdb).is_empty(), "{gdb:?}");
        for probes in ["trap", "jump"] {
            let options = ["--only", "fib", "--probes", probes, "-o", "events.jsonl"];
            let outcome = ask_stacklens(&target, "trace", &options);
            let seen: Vec<_> = Trace::read(&target.file("events.jsonl"), outcome)
                .calls()
                .map(|call| format!("{:?} {:?} {:?}", call.rsp, call.rbp, call.return_address.unwrap()))
                .collect();
            assert_eq!(seen, testimony(&gdb));
        }
    }
}

#[test]
#[ignore = "needs gdb and clang"]
fn frames_at_the_deepest_call() {
    for target in builds(&["-O0", "-fomit-frame-pointer", "-no-pie"]) {
        let report = ask_stacklens(&target, "frames", &["--at", "call:fib(1)", "--format", "json"]);
        let frames = frames_from_main(&serde_json::from_str(&report.stdout).unwrap());
        let seen = frames.iter().rev().map(|frame| {
            let variable = frame.variable(if frame.function == "fib" { "n" } else { "argc" });
            format!(
                "{} {:?} {} {:?} {:?} {}",
                frame.function,
                frame.cfa,
                frame.size,
                frame.return_address,
                variable.address,
                variable.value.as_deref().unwrap_or("?")
            )
        });
        assert_eq!(seen.collect::<Vec<_>>(), testimony(&ask_gdb(&target, "frames")));
    }
}
