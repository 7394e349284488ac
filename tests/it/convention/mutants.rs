//! Correct functions are generated, and then broken in one line.

use fastrand::Rng;

use super::{Assembler, build, findings};
use crate::support::fuzz::seeds;

const CALLEE_SAVED: [&str; 6] = ["rbx", "rbp", "r12", "r13", "r14", "r15"];

/// A function of seven arguments that saves some registers, keeps locals across a call, and uses them all.
fn generate(random: &mut Rng) -> Vec<String> {
    let mut saved = CALLEE_SAVED.to_vec();
    random.shuffle(&mut saved);
    saved.truncate(random.usize(2..=6));
    let locals = 2 * random.usize(1..3) + usize::from(saved.len().is_multiple_of(2));
    let mut lines: Vec<_> = saved.iter().map(|register| format!("push {register}")).collect();
    lines.push(format!("sub rsp, {}", 8 * locals));
    lines.extend(saved.iter().map(|register| format!("lea {register}, [r9 + {}]", random.u8(..))));
    lines.extend((0..locals).map(|local| format!("mov [rsp + {}], rsi", 8 * local)));
    lines.push("call twice".to_owned());
    lines.extend(saved.iter().map(|register| format!("add rax, {register}")));
    lines.extend((0..locals).map(|local| format!("add rax, [rsp + {}]", 8 * local)));
    lines.push(format!("add rax, [rsp + {}]", 8 * (locals + saved.len() + 1)));
    lines.push(format!("add rsp, {}", 8 * locals));
    lines.extend(saved.iter().rev().map(|register| format!("pop {register}")));
    lines.push("ret".to_owned());
    lines
}

/// Breaks the function, and gives the indices of the lines at which the mistake may be reported.
fn mutate(lines: &mut [String], how: u64, random: &mut Rng) -> Vec<usize> {
    let starting = |start: &str| Vec::from_iter((0..lines.len()).filter(|&index| lines[index].starts_with(start)));
    let [pushes, pops, stores, loads] = ["push", "pop", "mov [", "add rax, ["].map(starting);
    let (give_back, ret) = (starting("add rsp")[0], lines.len() - 1);
    let with_number = |line: &str, change: i64| {
        let number: i64 =
            line.split(|c: char| !c.is_ascii_digit()).rfind(|it| !it.is_empty()).unwrap().parse().unwrap();
        line.replace(&format!(" {number}"), &format!(" {}", number + change))
    };
    match how % 6 {
        // A line that is gone cannot be named, so the first write of its register is.
        0 => {
            let register = std::mem::take(&mut lines[random.choice(pushes).unwrap()]).replace("push", "lea");
            Vec::from_iter(lines.iter().position(|line| line.starts_with(&register)))
        }
        1 => {
            lines[random.choice(pops).unwrap()].clear();
            vec![ret]
        }
        2 => {
            let first = random.usize(pops[0]..ret - 1);
            lines.swap(first, random.usize(first + 1..ret));
            vec![first]
        }
        3 => {
            lines[give_back] = with_number(&lines[give_back], if random.bool() { 8 } else { -8 });
            vec![give_back]
        }
        4 => {
            let argument = loads[loads.len() - 1];
            lines[argument] = with_number(&lines[argument], random.choice([-16, -8, 8]).unwrap());
            vec![argument]
        }
        // The store hits a saved register or the return address, and leaves its own local unset.
        _ => {
            let store = stores[stores.len() - 1];
            lines[store] = with_number(&lines[store], 8 * random.i64(1..=pushes.len() as i64 + 1));
            vec![store, loads[stores.len() - 1]]
        }
    }
}

#[test]
fn each_mutant_is_caught_at_its_line_and_its_original_is_not() {
    let (mut text, mut cases) = (vec![".intel_syntax noprefix".to_owned()], Vec::new());
    for seed in seeds(24) {
        let mut random = Rng::with_seed(seed);
        let original = generate(&mut random);
        let mut mutant = original.clone();
        let culprits = mutate(&mut mutant, seed, &mut random);
        for (name, lines) in [("original", original), ("mutant", mutant)] {
            text.push(format!(".globl seven_{name}_{seed}; seven_{name}_{seed}:"));
            cases.extend((name == "mutant").then(|| (seed, culprits.iter().map(|it| text.len() + 1 + it).collect())));
            text.extend(lines);
        }
    }
    let originals = cases.iter().map(|(seed, _)| format!("seven_original_{seed}"));
    let mut target = build(&(text.join("\n") + "\n"), Assembler::Gas, true).with_args(originals);
    assert_eq!(findings(&target.json("check", &[], 0).0), []);
    for (seed, culprits) in cases {
        target = target.with_args([format!("seven_mutant_{seed}")]);
        let (report, _) = target.json("check", &["--timeout", "20"], 1);
        let lines: Vec<_> = findings(&report).iter().map(|(line, ..)| line.unwrap() as usize).collect();
        let culprits: Vec<usize> = culprits;
        let is_right = lines.contains(&culprits[0]) && lines.iter().all(|line| culprits.contains(line));
        assert!(is_right, "seed {seed}: {culprits:?}, but {}", report["findings"]);
    }
}
