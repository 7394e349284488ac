//! Recordings whose checksums hold but whose items make no sense get a report or one error, in bounded memory.

mod format;
mod mutate;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use stacklens::run::Record;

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
fn what_passes_for_a_recording_is_never_run() {
    let script = b"#!/bin/sh\ntouch ran\n";
    for (name, bytes) in [
        ("run.stacklens", &script[..]),
        ("RUN.STACKLENS", script),
        ("text_mode", b"\x89STKLNS\r\n\x01\0\0\0"),
        ("recoded", "\u{fffd}STKLNS\n\x01\0\0\0".as_bytes()),
        ("short", b"\x89STK"),
    ] {
        for mode in [0o644, 0o755] {
            let target = Target::source(name, bytes);
            fs::set_permissions(target.file(name), fs::Permissions::from_mode(mode)).unwrap();
            let error = target.command("tree", &[]).run().exits(2).stderr;
            assert!(error.ends_with("or record again\n") && !target.file("ran").exists(), "{error}");
        }
    }
}

#[test]
fn a_small_file_that_asks_for_too_much_is_refused() {
    let (items, forged) = record(&Target::sample("fib"), "calls");
    let first_hits = items.iter().position(|item| matches!(item, Item::Hits { .. })).unwrap();
    let start = format::file(&format::stream(&items[..first_hits]));
    let assert_refused = |blocks: Vec<u8>, limit: &str| {
        fs::write(forged.file("forged"), [start.clone(), blocks].concat()).unwrap();
        let error = forged.command("tree", &[]).run().exits(2).stderr;
        assert!(error.contains(&format!("goes past the limit of {limit},")), "{error}");
    };
    let repeated = |item: Item, per_block, blocks| format::block(&item.encode().repeat(per_block)).repeat(blocks);
    let thread = Record::Thread { process: 1, stack: 0..0, forked_from: None };
    assert_refused(repeated(Item::Record(thread), 1000, 201), "200000 threads");
    let file = Item::File { path: Default::default(), bytes: vec![0; BLOCK_BYTES / 2].into() };
    assert_refused(repeated(file, 1, 600), "256 MiB of embedded files");
    let zeros =
        Item::Hits { thread: 1, words: 1 << 19, packed: vec![7, 0, 0, 0, 0, 0, 0, 0, 0, 248, 255, 255, 7].into() };
    assert_refused(repeated(zeros, 1000, 100), "16000000000 words of calls and returns");

    // `main` is called for ever, each time 64 KiB further up, which can only be on a new stack.
    const CALLS: usize = 60_000;
    let Item::Hits { packed, .. } = &items[first_hits] else { unreachable!() };
    let mut hit = format::unpack(packed);
    hit.truncate(2 + hit[0] as usize % 128);
    let length = hit.len() as u8;
    let (second, later, end) =
        ([6, length, 0, 0, 2, 0, 0, 2], [(length - 1) << 3 | 2, 0, 0, 2], [248, length - 2, 0, 0]);
    let batches = (0..8).flat_map(|_| {
        let packed = [&format::pack(&hit)[..], &second, &later.repeat(CALLS - 2), &end].concat().into();
        hit[1] += (CALLS as u64) << 16;
        format::block(&Item::Hits { thread: 1, words: (CALLS * hit.len()) as u32, packed }.encode())
    });
    assert_refused(batches.collect(), "250000 stacks live at once");
}

#[test]
fn a_trusted_recording_has_no_limits() {
    let (mut items, forged) = record(&Target::sample("fib"), "calls");
    let empty = Item::File { path: Default::default(), bytes: Default::default() };
    items.splice(1..1, vec![empty; 70_000]);
    fs::write(forged.file("forged"), format::file(&format::stream(&items))).unwrap();
    assert!(forged.command("tree", &[]).run().exits(2).stderr.contains("--no-limits"));
    assert_eq!(forged.text("tree", &["--no-limits"]), Target::named(forged.file("real")).text("tree", &[]));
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
    assert!(whole.stderr.contains("forged goes past the limit of 256 MiB in one item"), "{whole:?}");
    let unfinished = ending_in(&[&longest, &zeros.repeat(4000)]).succeeds();
    assert!(unfinished.stderr.contains("cut off") && unfinished.stdout.contains("fib(3) = 2"), "{unfinished:?}");
    assert!(ending_in(&[&format::block(&vec![0; 8 * BLOCK_BYTES])]).exits(2).stderr.contains("corrupt"));
    let hits = Item::Hits { thread: 1, words: u32::MAX, packed: Default::default() };
    assert!(ending_in(&[&format::block(&hits.encode())]).exits(2).stderr.contains("corrupt"));
}
