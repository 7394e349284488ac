//! Damaged executables and debug info get a report or one error: never a panic, a hang or a huge allocation.

use std::fs;
use std::ops::Range;

use object::{Object, ObjectSection};

use crate::support::{
    Launch, Target,
    fuzz::{CAPS, Tally, seeds},
};

/// The parts of an executable that only tools read, and its headers.
fn metadata(file: &[u8]) -> Option<Vec<Range<usize>>> {
    let elf = object::File::parse(file).ok()?;
    let mut places = vec![0..512, file.len().saturating_sub(2048)..file.len()];
    for section in elf.sections() {
        let weight = match section.name().ok()? {
            ".debug_info" => 7,
            ".eh_frame" | ".symtab" | ".gcc_except_table" => 1,
            name => name.starts_with(".debug").into(),
        };
        let (start, size) = section.file_range().unwrap_or_default();
        places.extend(std::iter::repeat_n(start as usize..start.saturating_add(size) as usize, weight));
    }
    places.retain(|place| !place.is_empty() && place.end <= file.len());
    Some(places)
}

/// Overwrites a few bytes of an executable's metadata, or of any other file that is not empty.
pub fn damage(file: &mut [u8], random: &mut fastrand::Rng) {
    let places = metadata(file).unwrap_or_default();
    for _ in 0..random.usize(1..6) {
        let place = random.choice(&places).cloned().unwrap_or(0..file.len());
        let length = random.choice([1, 1, 1, 4, 8]).unwrap().min(place.len());
        let (at, any) = (random.usize(place.start..=place.end - length), random.u8(..));
        file[at..at + length].fill(random.choice([0, 0x7f, 0xff, any, any]).unwrap());
    }
}

fn fuzz(source: &str, level: &str) {
    const COMMANDS: [&[&str]; 6] = [
        &["show"],
        &["trace", "--detail", "instructions"],
        &["frames", "--all"],
        &["check"],
        &["depth"],
        &["bound", "--library", "*=1K"],
    ];
    let target = Target::compile("cc", source, &["-g", level]);
    let (whole, mut tally) = (fs::read(&target.path).unwrap(), Tally::default());
    for seed in seeds(40) {
        let mut damaged = whole.clone();
        damage(&mut damaged, &mut fastrand::Rng::with_seed(seed));
        let copy = Target::named(target.file(&format!("damaged-{seed}"))).capped(CAPS);
        // Another process writes the copy, because a test that forks meanwhile would keep it busy.
        fs::write(target.file("bytes"), damaged).unwrap();
        target.tool("install").arg("bytes").arg(&copy.path).run().succeeds();
        let [command, options @ ..] = COMMANDS[seed as usize % COMMANDS.len()] else { unreachable!() };
        tally.add(seed, &copy.command(command, &[options, &["--timeout", "2"]].concat()).run());
        fs::remove_file(&copy.path).unwrap();
    }
    tally.assert_clean();
}

#[test]
fn unoptimised_structs() {
    fuzz("samples/struct_return.c", "-O0");
}

#[test]
fn optimised_vlas() {
    fuzz("tests/cases/realigned_stack.c", "-O2");
}
