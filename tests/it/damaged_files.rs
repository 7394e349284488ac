//! Damaged executables and debug info get a report or one error: never a panic or a hang.

use std::fs;

use object::{Object, ObjectSection};

use crate::support::{Launch, Target};

/// `STACKLENS_FUZZ_ROUNDS` makes a longer search of it.
fn rounds() -> u64 {
    std::env::var("STACKLENS_FUZZ_ROUNDS").map_or(40, |rounds| rounds.parse().unwrap())
}

/// The parts of an executable that only tools read, and its headers.
fn metadata(file: &[u8]) -> Vec<std::ops::Range<usize>> {
    let elf = object::File::parse(file).unwrap();
    let is_metadata =
        |name: &str| name.starts_with(".debug") || [".eh_frame", ".symtab", ".gcc_except_table"].contains(&name);
    let sections = elf.sections().filter(|section| section.name().is_ok_and(is_metadata));
    let ranges = sections
        .filter_map(|section| section.file_range())
        .map(|(start, size)| start as usize..(start + size) as usize);
    let debug_info = elf.section_by_name(".debug_info").and_then(|section| section.file_range()).unwrap();
    let weighted = std::iter::repeat_n(debug_info.0 as usize..(debug_info.0 + debug_info.1) as usize, 6);
    ranges.chain(weighted).chain([0..512, file.len() - 2048..file.len()]).collect()
}

fn fuzz(source: &str, level: &str) {
    const COMMANDS: [&[&str]; 5] =
        [&["show"], &["trace", "--detail", "instructions"], &["frames", "--all"], &["check"], &["depth"]];
    let target = Target::compile("cc", source, &["-g", level]);
    let whole = fs::read(&target.path).unwrap();
    let places = metadata(&whole);
    for seed in 0..rounds() {
        let (mut random, mut damaged) = (fastrand::Rng::with_seed(seed), whole.clone());
        for _ in 0..random.usize(1..6) {
            let place = random.choice(&places).unwrap().clone();
            let length = random.choice([1, 1, 1, 4, 8]).unwrap().min(place.len());
            let (at, any) = (random.usize(place.start..=place.end - length), random.u8(..));
            damaged[at..at + length].fill(random.choice([0, 0x7f, 0xff, any, any]).unwrap());
        }
        let copy = Target::named(target.file(&format!("damaged-{seed}")));
        // Another process writes the copy, because a test that forks meanwhile would keep it busy.
        fs::write(target.file("bytes"), damaged).unwrap();
        target.tool("install").arg("bytes").arg(&copy.path).run().succeeds();
        let [command, options @ ..] = COMMANDS[seed as usize % COMMANDS.len()] else { unreachable!() };
        let outcome = copy.command(command, &[options, &["--timeout", "2"]].concat()).run();
        assert!(matches!(outcome.status.code(), Some(0..=2)), "{source} {level}, seed {seed}: {}", outcome.stderr);
        fs::remove_file(&copy.path).unwrap();
    }
}

#[test]
fn unoptimised_structs() {
    fuzz("samples/struct_return.c", "-O0");
}

#[test]
fn optimised_vlas() {
    fuzz("tests/cases/realigned_stack.c", "-O2");
}
