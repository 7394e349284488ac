//! Recordings whose checksums hold but whose items make no sense get a report or one error, in bounded memory.

mod format;
mod mutate;

use std::fs;

use crate::support::{
    Launch, Target,
    case::Case,
    fuzz::{CAPS, Tally, seeds},
};
use format::{BLOCK_BYTES, Item};

/// Each command that reads a recording, with the forms that it takes by turns.
const COMMANDS: [(&str, &[&str]); 9] = [
    ("trace", &["", "--format jsonl", "--from 3 --limit 20"]),
    ("tree", &["", "--merge", "--format json", "--format svg", "--format dot", "--format folded", "--format mermaid"]),
    ("depth", &["", "--format json", "--format svg"]),
    ("compare", &["forged", "real", "real --format json"]),
    ("show", &[""]),
    ("frames", &["--all --raw", "--record", "--format json", "--format svg", "--at 4", "--at return:main"]),
    ("check", &["", "--format json"]),
    ("html", &["-o page.html"]),
    (
        "trace",
        &[
            "--detail frames",
            "--detail lines",
            "--detail lines --format jsonl",
            "--detail instructions",
            "--detail instructions --format jsonl",
        ],
    ),
];
/// So many of them need no more than calls.
const OF_CALLS: usize = 4;

/// The items of a real recording, and a target to save forgeries as.
fn record(program: &Target, detail: &str) -> (Vec<Item>, Target) {
    let forged = Target::named("forged").capped(CAPS);
    let options = ["--detail", detail, "--steps", "150", "--streams", "capture", "-o"];
    program.command("record", &[&options[..], &[forged.file("real").to_str().unwrap()]].concat()).run();
    (format::read(&fs::read(forged.file("real")).unwrap()), forged)
}

fn fuzz(programs: &[(Target, &str)]) {
    let recordings: Vec<_> = programs.iter().map(|(program, detail)| (record(program, detail), *detail)).collect();
    let mut tally = Tally::default();
    for seed in seeds(8) {
        let mut random = fastrand::Rng::with_seed(seed);
        let ((items, forged), detail) = &recordings[seed as usize % recordings.len()];
        fs::write(forged.file("forged"), format::file(&mutate::forge(items, &mut random))).unwrap();
        for (command, forms) in &COMMANDS[..if *detail == "calls" { OF_CALLS } else { COMMANDS.len() }] {
            let options: Vec<_> = random.choice(*forms).unwrap().split_whitespace().collect();
            tally.add(seed, &forged.command(command, &options).run());
        }
    }
    tally.assert_clean();
}

fn sample(name: &str, detail: &'static str) -> (Target, &'static str) {
    (Target::sample(name), detail)
}

fn case(name: &str, detail: &'static str) -> (Target, &'static str) {
    (Case::load(name).build(), detail)
}

#[test]
fn plain_calls_and_values() {
    fuzz(&[
        sample("fib", "instructions"),
        sample("struct_return", "lines"),
        sample("tail_call", "instructions"),
        case("alloca_and_vla", "frames"),
    ]);
}

#[test]
fn jumps_signals_and_crashes() {
    fuzz(&[
        sample("longjmp", "lines"),
        sample("overrun", "instructions"),
        case("nested_handlers_jump", "frames"),
        case("coroutines", "frames"),
    ]);
}

#[test]
fn threads_processes_and_overflows() {
    fuzz(&[
        case("fork_child_calls", "lines"),
        case("exec_from_thread", "frames"),
        case("pthread_exit_deep", "frames"),
        case("overflow_thread", "calls"),
    ]);
}

#[test]
fn a_stack_at_the_edge_of_memory() {
    let ((items, forged), mut tally) = (record(&Target::sample("struct_return"), "lines"), Tally::default());
    for edge in mutate::EDGES {
        let mut items = items.clone();
        mutate::move_stack(&mut items, edge);
        fs::write(forged.file("forged"), format::file(&format::stream(&items))).unwrap();
        for command in ["html", "show", "check"] {
            tally.add(edge, &forged.command(command, &["-o", "report"]).run());
        }
    }
    tally.assert_clean();
}

#[test]
fn the_documented_format_is_the_real_one() {
    let (mut items, forged) = record(&Target::sample("fib").with_args(["9"]), "calls");
    for item in &mut items {
        if let Item::Hits { packed, .. } = item {
            **packed = format::pack(&format::unpack(packed));
        }
    }
    fs::write(forged.file("forged"), format::file(&format::stream(&items))).unwrap();
    assert_eq!(forged.text("trace", &[]), Target::named(forged.file("real")).text("trace", &[]));
}

#[test]
fn bombs_are_refused_or_never_unpacked() {
    let (items, forged) = record(&Target::sample("fib"), "calls");
    let start = format::file(&format::stream(&items[..items.len() - 1]));
    let ending_in = |blocks: &[&[u8]]| {
        fs::write(forged.file("forged"), [&[&start[..]], blocks].concat().concat()).unwrap();
        forged.command("tree", &[]).run()
    };
    let (longest, zeros) = (format::block(&u32::MAX.to_le_bytes()), format::block(&vec![0; BLOCK_BYTES]));

    let whole = ending_in(&[&longest, &zeros.repeat(4096)]).exits(2);
    assert!(whole.stderr.contains("forged holds an item of 4096 MiB"), "{whole:?}");
    let unfinished = ending_in(&[&longest, &zeros.repeat(4000)]).succeeds();
    assert!(unfinished.stderr.contains("cut off") && unfinished.stdout.contains("fib(3) = 2"), "{unfinished:?}");
    assert!(ending_in(&[&format::block(&vec![0; 8 * BLOCK_BYTES])]).exits(2).stderr.contains("corrupt"));
    let hits = Item::Hits { thread: 1, words: u32::MAX, packed: Default::default() };
    assert!(ending_in(&[&format::block(&hits.encode())]).exits(2).stderr.contains("corrupt"));
}
