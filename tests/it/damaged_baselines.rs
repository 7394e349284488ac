//! A baseline with odd numbers, odd names, missing parts or damaged bytes gets a verdict or one error.

use std::fs;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{
    Launch, Target,
    fuzz::{CAPS, Tally, seeds},
};

/// Changes something in one thread or function, most often a key that a comparison reads.
fn change(report: &mut Value, random: &mut Rng) {
    let (list, keys) = match random.bool() {
        true => ("threads", ["exact_bytes", "exact_bytes", "name", "executable", "started_at"]),
        false => ("functions", ["frame_bytes", "most_alive", "frame_bytes", "most_alive", "name"]),
    };
    let (list, key) = (report[list].as_array_mut().unwrap(), random.choice(keys).unwrap());
    let Some(index) = random.choice(0..list.len()) else { return };
    let numbers = [0, 1, 1 << 32, 1 << 63, u64::MAX];
    let names = ["", "/", "main", "\u{1b}[2J\n漢", "*"].map(|name| name.repeat(random.choice([1, 1, 5000]).unwrap()));
    match random.u8(..16) {
        0 => drop(list.remove(index)),
        1 => list.extend(vec![list[index].clone(); 20]),
        2 => drop(list[index].as_object_mut().unwrap().remove(key)),
        3 => list[index][key] = random.choice([json!(-1), json!(1e300), json!(null), json!([[]])]).unwrap(),
        _ if list[index][key].is_number() => list[index][key] = random.choice(numbers).into(),
        _ => list[index][key] = random.choice(names).into(),
    }
}

#[test]
fn each_gets_a_verdict_or_an_error() {
    let target = Target::sample("parser").with_args(["5", "128"]).recorded(&[]).capped(CAPS);
    let (original, mut tally) = (target.json("depth", &[], 0).0, Tally::default());
    for seed in seeds(24) {
        let (mut random, mut report) = (Rng::with_seed(seed), original.clone());
        (0..=random.u8(..4)).for_each(|_| change(&mut report, &mut random));
        let mut text = report.to_string().into_bytes();
        let at = random.usize(..text.len());
        match random.u8(..16) {
            0 => text.truncate(at),
            1 => text[at] = random.u8(..),
            2 => text = ["{\"unknown\": ", &"[".repeat(1 << 20)].concat().into(),
            _ => {}
        }
        fs::write(target.file("old.json"), text).unwrap();
        let limit = random.choice(["0%", "5%", "1e300%", "0", "1M"]).unwrap();
        let format = random.choice(["text", "json"]).unwrap();
        let outcome =
            target.command("depth", &["--baseline", "old.json", "--max-growth", limit, "--format", format]).run();
        assert!(!outcome.stdout.contains('\u{1b}') && !outcome.stderr.contains('\u{1b}'), "seed {seed}");
        tally.add(seed, &outcome);
    }
    tally.assert_clean();
}
