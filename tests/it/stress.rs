//! Crowds, storms and sudden deaths: no event lost or doubled, no hang, no stray process, and
//! bounded memory.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::CommandExt;
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Caps, Launch, Outcome, Target, Trace, project_file, wait_until};

/// They only end a runaway. With less address space, the jump probes would get a smaller pool than users have.
const CAPS: Caps = Caps { cpu_seconds: 60, address_space_mib: 8 << 10 };

#[track_caller]
fn assert_fits(outcome: &Outcome, most_mib: u64) {
    println!("{} KiB: {}", outcome.peak_kib, outcome.command);
    assert!((1..most_mib << 10).contains(&outcome.peak_kib), "stacklens had {} KiB resident", outcome.peak_kib);
}

fn crowds(kind: &str, crowd: u64, calls: u64) -> Target {
    Target::program("crowds.c").with_args([kind.to_owned(), crowd.to_string(), calls.to_string()]).capped(CAPS)
}

/// What the program printed, and the calls of each function in all threads and processes.
fn count(target: &Target, options: &[&str], most_mib: u64) -> (Vec<u64>, BTreeMap<String, u64>) {
    let (tree, outcome) = target.json("tree", &[&["--merge", "--streams", "inherit"], options].concat(), 0);
    assert_fits(&outcome, most_mib);
    let mut calls = BTreeMap::new();
    for path in tree["paths"].as_array().unwrap() {
        *calls.entry(path["function"].as_str().unwrap().to_owned()).or_default() += path["calls"].as_u64().unwrap();
    }
    (outcome.stdout.split_whitespace().map(|number| number.parse().unwrap()).collect(), calls)
}

#[test]
fn two_hundred_threads() {
    for (probes, each) in [("jump", 20_000), ("trap", 50)] {
        let (_, calls) = count(&crowds("threads", 200, each), &["--probes", probes], 128);
        assert_eq!((calls["worker"], calls["unit"]), (200, 200 * each), "{probes}");
    }
}

#[test]
fn many_threads_among_many_functions() {
    let functions: String = (0..4000).map(|number| format!("void unused{number}(void) {{}}\n")).collect();
    let source = functions + &fs::read_to_string(project_file("tests/programs/thread_switches.c")).unwrap();
    let target = Target::from_text("cc", &source, &["-g", "-pthread"]).capped(CAPS);
    let (report, outcome) = target.json("depth", &[], 0);
    assert_eq!(report["threads"].as_array().unwrap().len(), 501);
    // A tally of every function for each thread would take 96 MB.
    assert_fits(&outcome, 80);
}

#[test]
#[ignore = "slow"]
fn the_page_of_a_function_with_thousands_of_variables_leaves_a_gap() {
    let variables: String = (1..3000).map(|number| format!("int v{number} = v{} + 1;\n", number - 1)).collect();
    let source = format!("int main(int v0, char **argv) {{ {variables} return 0; }}");
    let target = Target::from_text("cc", &source, &["-g"]).capped(CAPS);
    let outcome = target.command("html", &["-o", target.file("run.html").to_str().unwrap()]).run().succeeds();
    assert!(outcome.stderr.contains("are left out"), "{}", outcome.stderr);
}

#[test]
fn a_thousand_forks() {
    for (probes, each) in [("jump", 3000), ("trap", 5)] {
        let (failures, calls) = count(&crowds("forks", 1000, each), &["--probes", probes], 64);
        assert_eq!((failures, calls["main"], calls["unit"]), (vec![0], 1, 1000 * each), "{probes}");
    }
}

#[test]
fn a_storm_of_signals() {
    for (probes, each) in [("jump", 5000), ("trap", 5)] {
        let (printed, calls) = count(&crowds("signals", 2000, each), &["--probes", probes], 64);
        assert_eq!((calls["unit"], calls["on_signal"]), (printed[0] * each, printed[1]), "{probes}");
    }
}

#[test]
fn a_million_frames() {
    let target = crowds("frames", 1_000_000, 0);
    let outcome = target.command("tree", &["--stack-size", "64M"]).run().succeeds();
    assert_fits(&outcome, 256);
    let tree = outcome.stdout;
    assert!(tree.contains("down to depth 1,000,003") && tree.lines().count() < 40, "{tree}");
}

#[test]
#[ignore = "slow"]
fn a_hundred_million_calls() {
    assert_eq!(count(&crowds("threads", 2, 50_000_000), &[], 64).1["unit"], 100_000_000);
}

/// Whether any process that is not a zombie is in the process group.
/// Its text is several times what is kept in memory.
#[test]
fn a_long_tree_in_json_has_every_call_after_its_parent() {
    let (report, _) = Target::sample("fib").with_args(["24"]).json("tree", &["--detail", "calls"], 0);
    let activations = report["activations"].as_array().unwrap();
    assert_eq!(activations.len(), 150_050);
    assert_eq!(activations[1]["value"], "46368");
    for (id, activation) in (1..).zip(activations) {
        assert!(activation["id"] == id && activation["parent"].as_u64() < Some(id) && activation["value"].is_string());
    }
}

fn group_is_alive(group: Pid) -> bool {
    fs::read_dir("/proc").unwrap().flatten().any(|entry| {
        let stat = fs::read_to_string(entry.path().join("stat")).unwrap_or_default();
        let fields: Vec<_> = stat.rsplit_once(") ").map_or(Vec::new(), |(_, rest)| rest.split(' ').collect());
        fields.len() > 2 && fields[0] != "Z" && fields[2] == group.to_string()
    })
}

#[test]
fn sigkill_of_either_side_at_random_moments() {
    let (target, mut random) = (crowds("churn", 0, 30), fastrand::Rng::with_seed(11));
    for round in 0..24 {
        let (kills_program, probes) = (round % 2 == 0, ["jump", "trap"][round / 2 % 2]);
        let options = ["--probes", probes, "--streams", "inherit", "-o", "events.jsonl"];
        let printed = fs::File::create(target.file("pid")).unwrap();
        let mut running = target.command("trace", &options).process_group(0).start(Some(printed.into()));
        let (group, pid) = (running.pid(), || fs::read_to_string(target.file("pid")).unwrap().trim().parse().ok());
        running.wait_for("the program's pid", || pid().is_some());
        sleep(Duration::from_micros(random.u64(..20_000)));

        kill(if kills_program { Pid::from_raw(pid().unwrap()) } else { group }, Signal::SIGKILL).unwrap();
        let outcome = running.finish();
        // A kill inside libc has its debug info read, which takes 40 MiB where it is installed.
        assert!(outcome.peak_kib < 128 << 10, "{outcome:?}");
        if kills_program {
            let trace = Trace::read(&target.file("events.jsonl"), outcome.succeeds());
            assert_eq!(trace.end(), "exit SIGKILL");
            trace.assert_balanced();
        }
        wait_until("every process to end", || !group_is_alive(group));
    }
}

#[test]
fn folded_paths_of_a_deep_stack_keep_every_call_in_few_lines() {
    let target = crowds("frames", 5000, 0);
    let folded = |options: &[&str]| {
        let outcome = target.command("tree", &[&["--format", "folded"], options].concat()).run().succeeds();
        let counts = outcome.stdout.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap());
        (outcome.stdout.lines().count(), counts.sum::<u64>(), outcome.stderr.contains("deeper than 2,000"))
    };
    assert_eq!(folded(&[]), (2000, 5003, true));
    assert_eq!(folded(&["--max-depth", "6000"]), (5003, 5003, false));
}
