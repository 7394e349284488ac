//! Recordings whose checksums hold but whose items make no sense get a report or one error, in bounded memory.

mod format;
mod mutate;
mod operations;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use stacklens::run::{Address, Content, Op, Probe, Record, Role, Store, StoreKind, Stored, header};

use crate::support::{
    Launch, Target,
    case::Case,
    fuzz::{CAPS, Tally, seeds},
    project_file,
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
    let options = ["--detail", detail, "--streams", "capture", "-o"];
    program.command("record", &[&options[..], &[forged.file("real").to_str().unwrap()]].concat()).run();
    (format::read(&fs::read(forged.file("real")).unwrap()), forged)
}

/// A real recording: its items, a target to save forgeries as, and its detail.
type Original = (Vec<Item>, Target, &'static str);

fn fuzz_with(forge: fn(&[Item], &mut fastrand::Rng) -> Vec<u8>, originals: &[Original]) {
    let mut tally = Tally::default();
    for seed in seeds(8) {
        let mut random = fastrand::Rng::with_seed(seed);
        let (items, forged, detail) = &originals[seed as usize % originals.len()];
        fs::write(forged.file("forged"), format::file(&forge(items, &mut random))).unwrap();
        for (command, forms) in &COMMANDS[..if *detail == "calls" { OF_CALLS } else { COMMANDS.len() }] {
            let options: Vec<_> = random.choice(*forms).unwrap().split_whitespace().collect();
            tally.add(seed, &forged.command(command, &options).run());
        }
    }
    tally.assert_clean();
}

fn fuzz(originals: &[Original]) {
    fuzz_with(mutate::forge, originals);
}

fn original(program: &Target, detail: &'static str) -> Original {
    let (items, forged) = record(program, detail);
    (items, forged, detail)
}

fn sample(name: &str, detail: &'static str) -> Original {
    original(&Target::sample(name), detail)
}

fn case(name: &str, detail: &'static str) -> Original {
    original(&Case::load(name).build(), detail)
}

fn fixture(name: &str, detail: &'static str) -> Original {
    let (path, forged) =
        (project_file(&format!("tests/recordings/{name}.stacklens")), Target::named("forged").capped(CAPS));
    fs::copy(&path, forged.file("real")).unwrap();
    (format::read(&fs::read(path).unwrap()), forged, detail)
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
fn the_snapshots_of_format_1() {
    fuzz(&[fixture("version-1", "instructions"), fixture("version-1-smash", "lines")]);
}

#[test]
fn operations_and_memory_of_the_write_log() {
    let originals = [
        sample("overrun", "instructions"),
        sample("signal", "lines"),
        case("fork_child_calls", "frames"),
        sample("linked_list", "lines"),
    ];
    fuzz_with(mutate::forge_log, &originals);
}

#[test]
fn a_write_log_that_asks_for_too_much_is_refused() {
    const GIB: u64 = 1 << 30;
    let (items, forged) = record(&Target::sample("fib"), "frames");
    let first_hits = items.iter().position(|item| matches!(item, Item::Hits { .. })).unwrap();
    let start = &items[..=first_hits];
    let assert_refused = |more: Vec<Item>, limit: &str| {
        fs::write(forged.file("forged"), format::file(&format::stream(&[start, &more].concat()))).unwrap();
        let error = forged.command("check", &[]).run().exits(2).stderr;
        assert!(error.contains(&format!("forged goes past the limit of {limit},")), "{error}");
    };
    let fragment = |ops, words| Item::Record(Record::Fragment { thread: 1, ops, words });
    let zeros = Item::Record(Record::Memory { thread: 1, start: 64 * GIB, content: Content::Zeros(64 * GIB) });
    let copy = |to: u64, from, length| vec![zeros.clone(), fragment(vec![Op::Copy(1)], vec![to, from, to + length])];
    assert_refused(copy(8 * GIB, 64 * GIB, 3 * GIB), "1536 MiB of memory for its write log");
    assert_refused(copy(65 * GIB, 65 * GIB - 1, GIB), "16000000000 operations in its write log");
    assert_refused(vec![fragment(vec![Op::Depart; 40_000], vec![])], "32768 operations in one run of code");

    // Each entry writes one byte to a new page, which leaves no room for a copy that would fit by itself.
    let count = |item: &Item| if let Item::Record(Record::Probes { probes, .. }) = item { probes.len() } else { 0 };
    let header = header::of(start.iter().map(count).sum::<usize>() as u32, 0);
    let store = Store { address: Address::Logged(None), bytes: 1, value: Stored::Constant(1), kind: StoreKind::Other };
    let probe = Probe { address: Default::default(), role: Role::Run(vec![Op::Store(store)]), sources: Vec::new() };
    let words: Vec<_> = (0..1 << 16).flat_map(|page| [header, GIB + page * 4096]).collect();
    let scattered = vec![
        Item::Record(Record::Probes { process: 1, probes: vec![probe.clone()] }),
        Item::Hits { thread: 1, words: words.len() as u32, packed: format::pack(&words).into() },
    ];
    assert_refused([scattered, copy(8 * GIB, 64 * GIB, 1500 << 20)].concat(), "1536 MiB of memory for its write log");

    let long_run = Probe { role: Role::Run(vec![Op::Depart; 30_000]), ..probe };
    let probes = Item::Record(Record::Probes { process: 1, probes: vec![long_run; 40] });
    assert_refused(vec![probes], "1048576 operations in one item");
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
        if let Item::Hits { words, packed, .. } = item {
            **packed = format::pack(&format::unpack(packed, *words));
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
    let mut start = format::file(&format::stream(&items[..first_hits]));
    // Version 2 packs a long run into fewer bytes.
    start[8] = 2;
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
    let Item::Hits { words, packed, .. } = &items[first_hits] else { unreachable!() };
    let mut hit = format::unpack(packed, *words);
    hit.truncate(2 + hit[0] as usize % 128);
    let length = hit.len() as u8;
    let (second, later, end) =
        ([6, length, 0, 0, 2, 0, 0, 2], [(length - 1) << 3 | 2, 0, 0, 2], [248, length - 2, 0, 0]);
    let batches = (0..8).flat_map(|_| {
        let packed = [&format::pack_bytewise(&hit)[..], &second, &later.repeat(CALLS - 2), &end].concat().into();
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
