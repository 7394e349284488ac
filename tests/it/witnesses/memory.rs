//! The replayed memory and registers are those of the real process.

use stacklens::run::Status;
use stacklens::tracer::{Firing, Options};

use super::process::{Comparison, assert_replay_agrees};
use super::{frames_from_main, testimony};
use crate::support::case::Case;
use crate::support::{Target, project_file};
use crate::workloads;

/// The kernel may write a thread's id and its `rseq` area at any time, and libc copies some of its own data.
const MAX_UNKNOWN_BYTES: usize = 256;
const LEVELS: [&str; 2] = ["-O0", "-O2"];

const TYPES: [&str; 6] = ["unsigned char", "unsigned short", "unsigned", "unsigned long", "float", "double"];
const PRELUDE: &str = r#"#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
struct record { char name[19]; unsigned bits : 5; long double real; } records[16];
unsigned long words[64];
_Thread_local unsigned long own[8];
__attribute__((noinline)) void moment(void) { __asm__ volatile(""); }
__attribute__((noinline)) unsigned long fold(unsigned long n, int depth) {
    volatile unsigned char bytes[1 + n % 40];
    bytes[n % 40] = n;
    return depth ? fold(n * 3 + 1, depth - 1) + bytes[n % 40] : n;
}
"#;

/// A program that runs random statements `ROUNDS` times on `THREADS` more threads and its own. Then it prints its
/// integer locals, and calls `moment`.
fn generate(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut locals, mut body, mut report) = (String::new(), String::new(), String::new());
    for (index, ty) in TYPES.iter().enumerate() {
        locals += &format!("{ty} v{index} = {};\n", random.u8(..));
    }
    for index in 0..4 {
        report += &format!("dprintf(1, \"@ v{index} %lu\\n\", (unsigned long)v{index});\n");
    }
    for _ in 0..40 {
        let [a, b] = [(); 2].map(|()| format!("v{}", random.usize(..4)));
        let (real, number) = (format!("v{}", random.usize(4..TYPES.len())), random.u16(1..));
        body += &match random.u8(..12) {
            0 => format!("words[{a} % 64] ^= {b};"),
            1 => format!("heap[{a} % 200] = {b}; own[{b} % 8] += {a};"),
            2 => format!("{real} = {real} / 3 + {a} % 1000;"),
            3 => format!("records[{a} % 16] = records[{b} % 16]; records[{b} % 16].bits = {a};"),
            4 => format!("records[{a} % 16].real = {real};"),
            5 => format!("{a} += fold({b}, {});", random.u8(..3)),
            6 => format!("memset(heap + {a} % 100, {b}, {b} % 100);"),
            7 => format!("memmove(text + {a} % 30, heap + {b} % 100, {a} % 70);"),
            8 => format!("if (round % 64 == 0) heap = realloc(heap, 200 + {a} % 3000);"),
            9 => format!("if ({a} & 4) __atomic_fetch_add(words + {b} % 64, {number}, __ATOMIC_SEQ_CST);"),
            _ => format!("{a} = {a} * {number}u + ({b} >> 3) + round + text[{b} % 100];"),
        };
        body += "\n";
    }
    format!(
        "{PRELUDE}void *work(void *is_main) {{\n{locals}unsigned char text[100] = {{1}}, *heap = calloc(200, 1);\n\
         for (unsigned round = 0; round < ROUNDS; round++) {{\n{body}}}\n\
         if (is_main) {{\n{report}moment();\n}}\nreturn heap;\n}}\n\
         int main(void) {{\npthread_t threads[THREADS + 1];\n\
         for (int i = 0; i < THREADS; i++) pthread_create(threads + i, 0, work, 0);\nwork(threads);\n\
         for (int i = 0; i < THREADS; i++) pthread_join(threads[i], 0);\n}}\n"
    )
}

fn build(compiler: &str, seed: u64, rounds: u32, threads: u32, flags: &[&str]) -> Target {
    let sizes = [format!("-DROUNDS={rounds}"), format!("-DTHREADS={threads}")];
    Target::from_text(compiler, &generate(seed), &[&["-g", "-pthread", &sizes[0], &sizes[1]], flags].concat())
}

/// The compiler's arguments that link in a timer, whose signals land at random instructions.
fn interrupter(seed: u64) -> [String; 2] {
    [project_file("tests/programs/interrupter.c").to_str().unwrap().into(), format!("-DSEED={seed}")]
}

fn firing(firing: Firing) -> Options {
    Options { firing, ..Options::default() }
}

#[track_caller]
fn assert_whole(comparison: &Comparison) {
    assert_eq!((comparison.summary.status, comparison.summary.cutoff), (Some(Status::Code(0)), None));
    assert!(comparison.stops > 0 && comparison.max_unknown_bytes <= MAX_UNKNOWN_BYTES, "{comparison:?}");
}

fn assert_generated_programs_agree(compiler: &str, seeds: std::ops::Range<u64>) {
    let mut stops_with_registers = 0;
    for seed in seeds {
        let (level, threads) = (LEVELS[seed as usize % 2], seed as u32 & 2);
        let [timer, timer_seed] = interrupter(seed);
        for (probes, rounds) in [(Firing::Jump, 1000 / (1 + threads)), (Firing::Trap, 1)] {
            println!("seed {seed}, {level}, {threads} more threads, {probes:?}");
            let target = build(compiler, seed, rounds, threads, &[level, &timer, &timer_seed]);
            let comparison = assert_replay_agrees(&target, &[], firing(probes));
            assert_whole(&comparison);
            assert_eq!(comparison.output, target.native().stdout);
            println!("{} stops, {} of them in traced code", comparison.stops, comparison.stops_with_registers);
            stops_with_registers += comparison.stops_with_registers;
        }
    }
    assert!(stops_with_registers > 0);
}

#[test]
fn generated_programs_at_random_steps() {
    assert_generated_programs_agree("cc", 0..4);
}

#[test]
#[ignore = "needs clang"]
fn generated_programs_at_random_steps_under_clang() {
    assert_generated_programs_agree("clang", 4..8);
}

#[test]
fn what_libraries_the_kernel_and_rare_instructions_write() {
    for flags in [&["-O0"][..], &["-O2", "-static"]] {
        let target = Target::compile("cc", "tests/programs/writers.c", &[&["-g", "-w", "-pthread"], flags].concat());
        let comparison = assert_replay_agrees(&target, &[], Options::default());
        assert_whole(&comparison);
        assert_eq!(comparison.output, target.native().stdout);
        // It stops at each line that it prints, and at its exit.
        assert_eq!(comparison.stops, comparison.output.lines().count() + 1);
    }
}

#[test]
#[ignore = "needs g++"]
fn what_the_standard_library_of_cxx_writes() {
    let text = "#include <iostream>\n#include <map>\n#include <sstream>\n#include <vector>\n\
                int main() { std::map<std::string, std::vector<int>> seen;\n\
                for (int i = 0; i < 40; i++) try { std::ostringstream name; name << 1.0 / (i % 7) << std::string(i, 'x');\n\
                seen[name.str()].assign(i, i); seen.at(\"\"); }\n\
                catch (std::exception &error) { std::cout << seen.size() << error.what() << std::endl; } }";
    for level in LEVELS {
        let target = Target::from_text("g++", text, &["-g", level]);
        let comparison = assert_replay_agrees(&target, &[], Options::default());
        assert_whole(&comparison);
        assert_eq!(comparison.output, target.native().stdout);
    }
}

#[test]
#[ignore = "needs clang, and is slow to build"]
fn lua_at_random_steps() {
    let script = workloads::file("errors.lua");
    for (seed, (compiler, level)) in (0..).zip(["gcc", "clang"].into_iter().flat_map(|cc| LEVELS.map(|it| (cc, it)))) {
        println!("{compiler} {level}");
        let [timer, timer_seed] = interrupter(seed);
        let target = Target::named(workloads::lua_with(compiler, &[level, &timer, &timer_seed]));
        let comparison = assert_replay_agrees(&target, &[script.to_str().unwrap()], Options::default());
        assert_whole(&comparison);
        assert_eq!(comparison.output, target.with_args([&script]).native().stdout);
    }
}

/// Under each compiler and level, with the timer where the case can take one.
fn assert_case_agrees(name: &str) {
    let case = Case::load(name);
    let [timer, timer_seed] = interrupter(name.len() as u64);
    let builds = ["gcc", "clang"].into_iter().flat_map(|compiler| LEVELS.map(|level| (compiler, level)));
    let targets: Vec<_> = match case.expect.own_flags || name == "static_no_libc" {
        true => vec![case.build()],
        false => builds.map(|(cc, level)| case.build_with(cc, &[level, "-x", "c", &timer, &timer_seed])).collect(),
    };
    for target in targets {
        let comparison = assert_replay_agrees(&target, &[], Options::default());
        assert_eq!(comparison.summary.cutoff, None);
        assert!(comparison.stops > 0 || case.expect.stdout.is_empty());
    }
}

mod hazards {
    macro_rules! define {
        ($($(#[$ignore:meta])? $name:ident)*) => {$(
            #[test]
            #[ignore = "needs clang and g++, and is slow"]
            fn $name() {
                super::assert_case_agrees(stringify!($name));
            }
        )*};
    }

    each_case!(define);
}

#[test]
fn locals_are_what_the_program_says_a_million_lines_in() {
    // Each round has more than 40 lines.
    let target = build("cc", 9, 25_000, 0, &["-O0"]);
    let said = target.native();
    for subject in [&target, &target.recorded(&["--detail", "lines"])] {
        let frames = frames_from_main(&subject.json("frames", &["--at", "call:moment"], 0).0);
        let shown = (0..4).map(|index| format!("v{index}")).map(|name| {
            // A `char` has its letter after its number.
            let value = frames[1].variable(&name).value.clone().unwrap();
            format!("{name} {}", value.split(' ').next().unwrap())
        });
        assert_eq!(shown.collect::<Vec<_>>(), testimony(&said));
    }
}

#[test]
fn traps_and_jumps_give_the_same_instructions_and_values() {
    for level in LEVELS {
        let target = build("cc", 10, 3, 0, &[level, "-static", "-fno-stack-protector"]);
        let [trapped, jumped] = ["trap", "jump"]
            .map(|probes| target.text("trace", &["--detail", "instructions", "--format", "jsonl", "--probes", probes]));
        assert!(trapped.lines().count() > 500);
        trapped.lines().zip(jumped.lines()).for_each(|(trapped, jumped)| assert_eq!(trapped, jumped));
        assert_eq!(trapped.len(), jumped.len());
    }
}
