//! Generated programs: the bound is gcc's longest path, and no run goes below it.

use std::collections::HashMap;
use std::fs;

use regex_lite::Regex;

use super::roots;
use crate::support::{Launch, Target, fuzz::seeds, number};

const FUNCTIONS: usize = 24;

/// Notes the lowest stack pointer, which the program prints as its distance from the top of `main`'s frame.
const PRELUDE: &str = r#"#include <stdio.h>
#define KEPT __attribute__((noinline))
static char *lowest = (char *)-1;
static volatile int choice = 1;
#define NOTE do { char *rsp; __asm__ volatile("mov %%rsp, %0" : "=r"(rsp)); if (rsp < lowest) lowest = rsp; } while (0)
"#;

/// Functions with random frames and parameters, each of which calls some of the earlier ones. `is_wild` adds what
/// gcc's graph cannot follow: tables, callbacks, tail calls, aligned frames and recursion.
fn generate(seed: u64, is_wild: bool) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut source, mut calls, mut simple) = (PRELUDE.to_owned(), Vec::<String>::new(), Vec::new());
    source += "KEPT static int apply(int (*function)(int)) { NOTE; return function(1) + 1; }\n";
    for index in 0..FUNCTIONS {
        let count = if random.bool() { 1 } else { random.usize(1..12) };
        let parameters: Vec<_> = (0..count).map(|number| format!("int p{number}")).collect();
        let size = 1 << random.u32(..15);
        let aligned = if is_wild && random.u8(..8) == 0 { "_Alignas(64) " } else { "" };
        let mut body =
            format!("{aligned}volatile char local[{}];\nlocal[choice - 1] = p0;\nNOTE;\n", 1 + random.u32(..size));
        let arguments = vec!["choice"; count].join(", ");
        for _ in 0..random.usize(..3).min(index) {
            let call = random.choice(&calls).unwrap();
            let pointers = random.choice(&simple).zip(random.choice(&simple)).filter(|_| is_wild);
            body += &match (random.u8(..7), pointers) {
                (0, _) => format!("if (choice) local[0] += {call};\n"),
                (1, _) => format!(
                    "switch (choice) {{ case 0: local[0]++; case 1: local[0] += {call}; break; case 2: choice = 5; \
                     case 3: choice++; break; case 4: return 7; case 5: choice *= 3; }}\n"
                ),
                (2, Some((a, b))) => {
                    format!("{{ static int (*const table[])(int) = {{f{a}, f{b}}}; local[0] += table[choice](1); }}\n")
                }
                (3, Some((a, b))) => format!("local[0] += (choice ? f{a} : f{b})(1);\n"),
                (4, Some((a, _))) => format!("local[0] += apply(f{a});\n"),
                _ => format!("local[0] += {call};\n"),
            };
        }
        let ending = match random.choice(&calls).filter(|_| is_wild).zip(Some(random.u8(..6))) {
            Some((call, 0 | 1)) => call.clone(),
            Some((_, 2)) => {
                format!("({{ static int n; if (++n < 3) local[0] += f{index}({arguments}); n--; local[0]; }})")
            }
            _ => "local[0]".to_owned(),
        };
        source += &format!("KEPT int f{index}({}) {{\n{body}return {ending};\n}}\n", parameters.join(", "));
        calls.push(format!("f{index}({arguments})"));
        simple.extend((count == 1).then_some(index));
    }
    let last_calls = calls[FUNCTIONS - 4..].join(";\n");
    source
        + &format!(
            "int main(void) {{\n{last_calls};\nprintf(\"%ld\", (char *)__builtin_frame_address(0) + 16 - lowest);\n}}\n"
        )
}

/// The longest path from `main` in a file of `-fcallgraph-info=su`.
fn longest_path(graph: &str) -> u64 {
    let nodes = Regex::new(r#"node: \{ title: "([^"]+)".*\\n(\d+) bytes"#).unwrap();
    let edges = Regex::new(r#"sourcename: "([^"]+)" targetname: "([^"]+)""#).unwrap();
    let frames: HashMap<_, u64> =
        nodes.captures_iter(graph).map(|it| (it[1].to_owned(), it[2].parse().unwrap())).collect();
    let mut longest = frames.clone();
    for _ in 0..=FUNCTIONS {
        for edge in edges.captures_iter(graph) {
            let through = frames[&edge[1]] + longest.get(&edge[2]).unwrap_or(&0);
            longest.entry(edge[1].to_owned()).and_modify(|bytes| *bytes = through.max(*bytes));
        }
    }
    longest["main"]
}

#[test]
#[ignore = "needs gcc"]
fn the_bound_is_the_longest_path_of_gccs_call_graph() {
    let builds = ["-O0", "-O1 -s", "-O2 -fstack-clash-protection", "-Os -static", "-O3 -no-pie -fno-pie", "-O2 -s"];
    for (seed, build) in seeds(6).zip(builds.into_iter().cycle()) {
        // gcc leaves out the red zone, and counts a tail call as any other.
        let witness = ["-fcallgraph-info=su", "-mno-red-zone", "-fno-optimize-sibling-calls", "-dumpbase", "graph"];
        let target = Target::from_text("gcc", &generate(seed, false), &Vec::from_iter(build.split(' ').chain(witness)));
        let files = fs::read_dir(target.file("")).unwrap().map(|entry| entry.unwrap().path());
        let graph = files.into_iter().find(|path| path.extension().is_some_and(|it| it == "ci")).unwrap();
        let expected = longest_path(&fs::read_to_string(graph).unwrap());
        assert_eq!(roots(&target, &[])[0]["own_bytes"], expected, "seed {seed}, {build}");
    }
}

fn assert_no_run_goes_below_the_bound(compiler: &str) {
    let builds = ["-O0 -g", "-O2 -s", "-O1 -no-pie -fno-pie", "-O2 -g -fstack-clash-protection", "-Os -static"];
    for (seed, build) in seeds(5).zip(builds.into_iter().cycle()) {
        let target = Target::from_text(compiler, &generate(seed, true), &Vec::from_iter(build.split(' ')));
        let said: u64 = target.tool(&target.path).run().succeeds().stdout.parse().unwrap();
        // No function is entered more than three times on a path, except `apply`.
        let closing = ["--recursion", "*=24", "--library", "*=0"];
        let closed = &roots(&target, &closing)[0];
        assert!(closed["total_bytes"].as_u64() >= Some(said), "seed {seed}, {build}: {said}; {}", closed["open"]);
        let beside_run = &roots(&target, &[&closing[..], &["--run"]].concat())[0];
        assert!(number(&beside_run["measured_bytes"]) <= number(&closed["own_bytes"]), "seed {seed}, {build}");
    }
}

#[test]
fn no_run_goes_below_a_closed_bound() {
    assert_no_run_goes_below_the_bound("cc");
}

#[test]
#[ignore = "needs clang"]
fn no_run_of_clangs_code_goes_below_a_closed_bound() {
    assert_no_run_goes_below_the_bound("clang");
}
