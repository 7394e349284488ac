//! Every byte of every frame, over generated programs and the compiler matrix.

use std::collections::HashMap;
use std::fs;

use serde_json::Value;

use super::gdb::{ask_gdb, ask_stacklens};

use super::testimony;
use crate::support::{Target, address, list};

const FUNCTIONS: u64 = 6;
const LEVELS: [&str; 6] = ["-O0", "-Og", "-O1", "-O2", "-O3", "-Os"];
const EXTRAS: [&str; 4] =
    ["-fno-stack-protector", "-fstack-protector-all", "-fno-omit-frame-pointer", "-fomit-frame-pointer"];

const PRELUDE: &str = r#"
#define KEEP __attribute__((noinline))
struct small { short a; long b; };
struct large { long a, b; double c; int d[3]; };
volatile long sink;
void *volatile seen;
KEEP void stop(void) { volatile long leaf[5] = {1, 2, 3, 4, 5}; sink = leaf[sink & 3]; }
KEEP void litter(void) { volatile int junk[900]; for (int i = 0; i < 900; i++) junk[i] = 77 + i; }
"#;

/// A declaration of `name`, and a value for it as an initialiser and as an argument.
fn variable(random: &mut fastrand::Rng, name: &str) -> [String; 3] {
    let n = random.u64(..90);
    let (ty, value) = match random.u64(..7) {
        0 => ("short", format!("{n}")),
        1 | 2 => ("int", format!("-{n}")),
        3 => ("long", format!("{n}000000000")),
        4 => ("double", format!("{n}.5")),
        5 => ("struct small", format!("{{{n}, 2}}")),
        _ => ("struct large", format!("{{{n}, 0, 2.5, {{4, 5, 6}}}}")),
    };
    [format!("{ty} {name}"), value.clone(), format!("({ty}){value}")]
}

/// `main` calls `f6`, each `f` the one before, and `f0` calls `stop`. By then each `set` has a value, and no
/// `unset` has one, though its bytes are not zero.
fn generate(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut source, mut call) = (PRELUDE.to_owned(), "stop()".to_owned());
    for index in 0..=FUNCTIONS {
        let parameters: Vec<_> = (0..random.u64(..11)).map(|n| variable(&mut random, &format!("p{n}"))).collect();
        let (mut before, mut after) = (String::new(), String::new());
        for n in 0..1 + random.u64(..6) {
            let [declaration, value, _] = variable(&mut random, &format!("set{n}"));
            before += &match random.u64(..9) {
                0 => format!("int set{n}[{}] = {{7, 8}};\n", 2 + random.u64(..40)),
                1 => format!(
                    "int vla{n}[(sink & 0) + 3]; for (int i = 0; i < 3; i++) vla{n}[i] = i + 1; int *set{n} = vla{n};\n"
                ),
                2 => format!("_Alignas(64) {declaration} = {value};\n"),
                3 => format!("volatile long unset{n}; long set{n} = 0;\n"),
                _ => format!("{declaration} = {value};\n"),
            };
            if before.contains(&format!("unset{n}")) {
                after += &format!("unset{n} = 1;\n");
            }
            if random.u64(..2) == 0 {
                before += &format!("seen = &set{n};\n");
            }
        }
        if random.u64(..3) == 0 {
            source += &format!(
                "static inline __attribute__((always_inline)) void via{index}(void) {{\n\
                 long inner[2] = {{3, 4}}; seen = inner; {call}; sink = inner[1];\n}}\n"
            );
            call = format!("via{index}()");
        }
        let list = |column: usize| parameters.iter().map(|p| p[column].as_str()).collect::<Vec<_>>().join(", ");
        let used: String = (0..parameters.len()).filter(|n| n % 2 == 0).map(|n| format!("seen = &p{n};\n")).collect();
        source += &format!("KEEP void f{index}({}) {{\n{before}{used}{call};\n{after}sink = {index};\n}}\n", list(0));
        call = format!("f{index}({})", list(2));
    }
    source + &format!("int main(void) {{ litter(); {call}; return 0; }}\n")
}

/// Programs for each level, with the other flags taking turns.
fn programs(compiler: &str, rounds: usize, flags: &[&str]) -> impl Iterator<Item = (Target, &'static str)> {
    (0..rounds * LEVELS.len()).map(move |seed| {
        let (level, extra) = (LEVELS[seed % LEVELS.len()], EXTRAS[(seed + seed / LEVELS.len()) % EXTRAS.len()]);
        println!("seed {seed}: {compiler} {level} {extra}");
        (Target::from_text(compiler, &generate(seed as u64), &[&["-g", "-w", level, extra], flags].concat()), level)
    })
}

/// Asserts that `slots` run down from `top` with no gap and no overlap, and gives where they end.
#[track_caller]
fn tile(top: u64, slots: &[Value]) -> u64 {
    slots.iter().fold(top, |end, slot| {
        let size = slot["size"].as_u64().unwrap();
        assert!(size > 0 && address(&slot["address"]) + size == end, "{slot} should end at {end:#x}");
        end - size
    })
}

fn assert_tiled(compiler: &str, rounds: usize) {
    for (target, _) in programs(compiler, rounds, &[]) {
        for moment in ["call:stop", "return:f2"] {
            let (report, _) = target.json("frames", &["--at", moment, "--all"], 0);
            let frames = list(&report["frames"]);
            let mut floor = address(&list(&report["startup"]).last().unwrap()["address"]);
            for frame in frames {
                assert_eq!(address(&frame["cfa"]), floor, "{frame}");
                floor = tile(floor, list(&frame["slots"]));
                assert_eq!(address(&frame["cfa"]) - floor, frame["size"], "{frame}");
                assert!(floor - tile(floor, list(&frame["red_zone"])) <= 128, "{frame}");
                for slot in list(&frame["slots"]) {
                    assert!(slot["overwritten"].is_null(), "{slot}");
                    let is_unset = slot["name"].as_str().is_some_and(|name| name.starts_with("unset"));
                    assert!(!is_unset || moment != "call:stop" || slot["value"].is_null(), "{slot}");
                }
            }
            assert_eq!(floor, address(&report["rsp"]));
            assert_eq!(frames.last().unwrap()["function"], moment.split_once(':').unwrap().1);
        }
    }
}

#[test]
fn slots_tile_every_frame() {
    assert_tiled("cc", 2);
}

#[test]
#[ignore = "needs clang"]
fn slots_tile_every_frame_of_clang() {
    assert_tiled("clang", 1);
}

#[test]
#[ignore = "needs gcc"]
fn sizes_are_those_of_stack_usage() {
    let mut exact = 0;
    for (target, _) in programs("gcc", 2, &["-fstack-usage"]) {
        let mut files = fs::read_dir(target.file("")).unwrap().map(|entry| entry.unwrap().path());
        let usage = fs::read_to_string(files.find(|file| file.extension() == Some("su".as_ref())).unwrap()).unwrap();
        let (report, _) = target.json("frames", &["--at", "call:stop"], 0);
        for frame in list(&report["frames"]) {
            let name = format!(":{}", frame["function"].as_str().unwrap());
            let line = usage.lines().find(|line| line.split(['\t', '.']).any(|part| part.ends_with(&name))).unwrap();
            let [_, bytes, kind] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let (bytes, size) = (bytes.parse::<u64>().unwrap(), frame["size"].as_u64().unwrap());
            let is_aligned = |slot: &Value| slot["role"] == "variable" && address(&slot["address"]).is_multiple_of(64);
            // gcc leaves out VLAs, and allows for the worst case of realignment.
            match kind {
                "dynamic" => assert!(size + 64 >= bytes, "{size} for {line}"),
                _ if size != bytes && list(&frame["slots"]).iter().any(is_aligned) => {
                    assert!(size.abs_diff(bytes) <= 64, "{size} for {line}");
                }
                _ => {
                    assert_eq!(size, bytes, "{line}");
                    exact += 1;
                }
            }
        }
    }
    assert!(exact >= 50, "only {exact} frames were compared exactly");
}

#[test]
#[ignore = "needs gdb and clang"]
fn values_are_those_of_gdb() {
    let mut counts = Vec::new();
    for (target, level) in ["gcc", "clang"].into_iter().flat_map(|compiler| programs(compiler, 1, &[])) {
        let report = ask_stacklens(&target, "frames", &["--at", "call:stop", "--format", "json"]);
        let report: Value = serde_json::from_str(&report.stdout).unwrap();
        let (frames, mut ours) = (list(&report["frames"]), HashMap::new());
        for (index, frame) in frames.iter().enumerate() {
            for variable in ["slots", "registers"].into_iter().flat_map(|key| list(&frame[key])) {
                let owner = &frames[index + usize::from(variable["role"] == "stack_argument")]["function"];
                let name = format!("{}.{}", owner.as_str().unwrap(), variable["name"].as_str().unwrap_or_default());
                ours.extend(variable["value"].as_str().map(|value| (name, value)));
            }
        }
        let gdb = ask_gdb(&target, "variables");
        let mut agreed = 0;
        for (name, theirs) in testimony(&gdb).into_iter().map(|line| line.split_once(' ').unwrap()) {
            match ours.get(name) {
                _ if theirs.contains('<') => {}
                Some(value) if level == "-O0" || !value.contains('?') => {
                    assert_eq!(*value, theirs, "{name}");
                    agreed += 1;
                }
                _ => assert!(level != "-O0" || name.contains("unset"), "{name} should be {theirs}"),
            }
        }
        counts.push(agreed);
    }
    // How much an optimiser leaves to compare depends on the program, so the floor is for all of them together.
    assert!(!counts.contains(&0) && counts.iter().sum::<usize>() >= 20 * counts.len(), "values compared: {counts:?}");
}
