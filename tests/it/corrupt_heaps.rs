//! Containers and linked structures whose words have been overwritten get a report, in bounded time and memory.

use crate::support::{
    Launch, Target,
    fuzz::{CAPS, Tally, seeds},
};

/// Each round takes the next of these. All read what is in the heap.
const COMMANDS: [&str; 6] = [
    "frames --unfold",
    "trace --detail lines --format jsonl --only *main --only *look",
    "html -o page.html --only *main --only *look",
    "frames --format json --at call:*look#6",
    "frames --elements",
    "check --only *main --only *look",
];

fn fuzz(mut target: Target, look: &str) {
    let mut tally = Tally::default();
    target = target.capped(CAPS);
    for seed in seeds(2) {
        let line = COMMANDS[seed as usize % COMMANDS.len()].replace("*look", look);
        let words: Vec<_> = line.split(' ').collect();
        target = target.with_args([seed.to_string()]);
        tally.add(seed, &target.command(words[0], &words[1..]).run());
    }
    tally.assert_clean();
    assert_eq!(tally.by_status[2], 0);
}

const CXX: &str = "tests/programs/corrupt_heap.cpp";

#[test]
#[ignore = "needs g++"]
fn libstdcxx() {
    fuzz(Target::compile("g++", CXX, &["-g", "-std=c++17"]), "look");
}

#[test]
#[ignore = "needs clang and libc++"]
fn libcxx() {
    fuzz(Target::compile("clang++", CXX, &["-g", "-std=c++17", "-stdlib=libc++", "-fstandalone-debug"]), "look");
}

#[test]
fn rust() {
    fuzz(Target::compile("rustc", "tests/programs/corrupt_heap.rs", &["-g", "--edition=2021"]), "corrupt_heap::look");
}

/// No block has a known size there, so only a container's own rules end a read.
#[test]
#[ignore = "needs g++ and gdb"]
fn in_a_core() {
    let (target, mut tally) = (Target::compile("g++", CXX, &["-g", "-std=c++17"]).capped(CAPS), Tally::default());
    for seed in seeds(1) {
        let mut gdb = target.tool("gdb");
        gdb.args(["-batch", "-nx", "-readnever", "-ex", &format!("run {seed}"), "-ex", "gcore core"]);
        gdb.arg(&target.path).run().succeeds();
        tally.add(seed, &target.command("frames", &["--core", "core", "--unfold"]).run());
    }
    tally.assert_clean();
}
