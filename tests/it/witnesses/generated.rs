//! Generated programs in which every function prints where it is.

use super::{frames_from_main, testimony};
use crate::support::{Address, Outcome, Target};

const FUNCTIONS: u64 = 7;

/// Prints the function's name, its frame address, its caller's rbp, its return address and the
/// address of `local`. Asking for the frame address forces a frame pointer at any level.
const PRELUDE: &str = r#"#include <stdio.h>
#define WORD(x) (unsigned long)(x)
#define REPORT dprintf(1, "@ %s 0x%lx 0x%lx 0x%lx 0x%lx\n", __func__, WORD(__builtin_frame_address(0)), \
    WORD(*(void **)__builtin_frame_address(0)), WORD(__builtin_return_address(0)), WORD(local))
"#;

/// Functions `f0`, `f1`, ... with random parameters and frame sizes. Each calls the one before it
/// and some earlier ones; `main` comes last.
fn generate(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut source = PRELUDE.to_owned();
    let mut calls: Vec<String> = Vec::new();
    for index in 0..=FUNCTIONS {
        let is_main = index == FUNCTIONS;
        let name = if is_main { "main".to_owned() } else { format!("f{index}") };
        let count = if is_main { 0 } else { random.u64(..12) };
        let parameters: Vec<_> = (0..count)
            .map(|n| format!("{} p{n}", ["char", "int", "long", "double"][random.u64(..4) as usize]))
            .collect();
        let callees = (0..index).filter(|callee| callee + 1 == index || random.u64(..3) == 0);
        let body: String = callees.map(|callee| calls[callee as usize].as_str()).collect();
        source += &format!(
            "__attribute__((noinline)) int {name}({}) {{\n\
             volatile char local[{}];\nlocal[0] = 0;\nREPORT;\n{body}return local[0];\n}}\n",
            parameters.join(", "),
            1 + random.u64(..300),
        );
        let args: Vec<_> = (0..count).map(|_| random.u64(..100).to_string()).collect();
        calls.push(format!("local[0] += {name}({});\n", args.join(", ")));
    }
    source
}

struct Report<'a> {
    function: &'a str,
    frame: u64,
    callers_rbp: Address,
    return_address: Address,
    local: Address,
}

fn reports(outcome: &Outcome) -> Vec<Report<'_>> {
    let lines = testimony(outcome).into_iter().map(|line| {
        let words: Vec<_> = line.split(' ').collect();
        let [frame, callers_rbp, return_address, local] = [1, 2, 3, 4].map(|n| Address::parse(words[n]).unwrap());
        Report { function: words[0], frame: frame.0, callers_rbp, return_address, local }
    });
    lines.collect()
}

fn programs() -> impl Iterator<Item = Target> {
    (0..12).zip(["-O0", "-O1", "-O2"].into_iter().cycle()).map(|(seed, level)| {
        println!("seed {seed}, {level}");
        Target::from_text("cc", &generate(seed), &["-g", level])
    })
}

#[test]
fn calls_are_where_the_program_says() {
    for target in programs() {
        let trace = target.trace(&["--streams", "inherit"]);
        let seen = trace.calls().map(|call| (call.function.as_str(), call.rsp, call.rbp, call.return_address));
        let said = reports(&trace.outcome).into_iter().map(|report| {
            (report.function, Address(report.frame + 8), report.callers_rbp, Some(report.return_address))
        });
        assert_eq!(seen.collect::<Vec<_>>(), said.collect::<Vec<_>>());
    }
}

#[test]
fn each_call_that_the_program_reports_is_checked_and_obeys_the_laws() {
    for target in programs() {
        let (report, outcome) = target.json("check", &["--streams", "inherit"], 0);
        assert_eq!(report["laws"][3]["checked"], reports(&outcome).len(), "{report}");
        assert_eq!(report["departures"], serde_json::json!([]));
    }
}

#[test]
fn frames_are_where_the_program_says() {
    for target in programs() {
        // f0 is the only leaf, so all who spoke before its first return are still on the stack.
        let (report, outcome) = target.json("frames", &["--at", "return:f0", "--streams", "inherit"], 0);
        let mut said = reports(&outcome);
        said.truncate(1 + said.iter().position(|report| report.function == "f0").unwrap());
        let said = said
            .iter()
            .map(|report| (report.function, Address(report.frame + 16), report.return_address, report.local));
        let frames = frames_from_main(&report);
        let seen = frames
            .iter()
            .map(|frame| (frame.function.as_str(), frame.cfa, frame.return_address, frame.variable("local").address));
        assert_eq!(seen.collect::<Vec<_>>(), said.collect::<Vec<_>>());
    }
}
