//! `--core` and `--pid`.

use std::fs;

use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

use super::{assert_adds_up, number, overflowed, stack_use};
use crate::support::{
    Launch, Target,
    fuzz::{CAPS, Tally, seeds},
    list, stacklens,
};

const CORE: &[&str] = &["--core", "core"];

/// Has gdb run the program until it dies, and dump it as `core`. Where the kernel's dumps go is up to the system.
fn dump(target: &Target, args: &str) {
    let mut gdb = target.tool("gdb");
    let on_fault = if args.contains("handled") { "handle SIGSEGV nostop" } else { "handle SIGSEGV stop" };
    gdb.args(["-batch", "-nx", "-ex", on_fault]);
    gdb.args(["-ex", &format!("run {args}"), "-ex", "gcore core"]).arg(&target.path).run().succeeds();
}

#[test]
#[ignore = "needs gdb"]
fn a_core_tells_what_a_run_does() {
    let mut target = stack_use("cc", "-O0");
    for scenario in ["endless", "handled", "irregular", "huge"] {
        dump(&target, &format!("{scenario} 64"));
        let (from_core, _) = target.json("depth", CORE, 1);
        target = target.with_args([scenario, "64"]);
        let (live, _) = target.json("depth", &[], 1);
        target = target.with_args([""; 0]);
        let (from_core, live) = (overflowed(&from_core), overflowed(&live));
        for key in ["thread", "stack_bytes", "base_bytes"] {
            assert_eq!(from_core[key], live[key], "{scenario}: {key}");
        }
        for key in ["cause", "cycle", "repeats", "bytes_per_repeat", "first", "costs"] {
            assert_eq!(from_core["overflow"][key], live["overflow"][key], "{scenario}: {key}");
        }
    }

    dump(&target, "coroutine");
    let overflow = overflowed(&target.json("depth", CORE, 1).0)["overflow"].clone();
    assert_eq!((&overflow["own_stack"], &overflow["cycle"]), (&json!(false), &json!(["endless"])));
    dump(&target, "coroutine-aborts");
    let thread = target.json("depth", CORE, 0).0["threads"][0].take();
    assert_eq!((&thread["other_stacks"][0]["stack"], &thread["used_other_stacks"]), (&json!("unknown"), &json!(true)));

    dump(&target, "null");
    assert_eq!(target.json("depth", CORE, 0).0["threads"][0]["crash"]["function"], "poke");
    assert_eq!(functions(&target.json("frames", CORE, 0).0), ["main", "play", "poke"]);
    let rebuilt = stack_use("cc", "-O2");
    let refused = rebuilt.command("depth", &["--core", target.file("core").to_str().unwrap()]).run().exits(2);
    assert!(refused.stderr.contains("has been rebuilt"), "{}", refused.stderr);
}

fn functions(report: &Value) -> Vec<&str> {
    let own = report["frames"].as_array().unwrap().iter().filter(|frame| frame["own"] == true);
    own.map(|frame| frame["function"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs gdb"]
fn a_damaged_core_gets_a_report_or_an_error() {
    let target = stack_use("cc", "-O0").capped(CAPS);
    dump(&target, "handled 64");
    let core = fs::read(target.file("core")).unwrap();
    let word = |at: usize| u64::from_le_bytes(core[at..at + 8].try_into().unwrap()) as usize;
    // gdb lists the notes first. The words of the headers and the notes are those that steer the reader.
    let notes = word(64 + 8)..word(64 + 8) + word(64 + 32);
    let steering: Vec<usize> = (0..2048).chain(notes).step_by(4).filter(|&at| core[at..at + 4] != [0; 4]).collect();
    let mut tally = Tally::default();
    for seed in seeds(150) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut roll = |bound: usize| random.usize(..bound);
        let mut damaged = core.clone();
        for _ in 0..1 + roll(12) {
            let at = steering[roll(steering.len())];
            let bytes = [u64::MAX, 0, 1 << 63, 1 << 40, roll(1 << 16) as u64][roll(5)].to_le_bytes();
            let length = [1, 4, 8][roll(3)].min(core.len() - at);
            damaged[at..at + length].copy_from_slice(&bytes[..length]);
        }
        damaged.truncate(if seed % 15 == 0 { roll(core.len()) } else { core.len() });
        fs::write(target.file("damaged"), damaged).unwrap();
        tally.add(seed, &target.command(["depth", "frames"][seed as usize % 2], &["--core", "damaged"]).run());
    }
    tally.assert_clean();
    assert!(tally.by_status.iter().all(|&count| count > 5), "{:?}", tally.by_status);
}

#[test]
#[ignore = "needs gdb"]
fn a_stack_that_a_core_lacks_is_unknown() {
    let target = stack_use("cc", "-O0");
    dump(&target, "endless 64");
    let top = number(&overflowed(&target.json("depth", CORE, 1).0)["stack_top"]) as usize;
    // This is what gdb 13 makes of a stack whose guard page is inside its mapping.
    let mut core = fs::read(target.file("core")).unwrap();
    let word = |at: usize| u64::from_le_bytes(core[at..at + 8].try_into().unwrap()) as usize;
    let headers = (0..word(56) & 0xffff).map(|index| word(32) + 56 * index);
    let mut segments = headers.map(|header| [8, 16, 32].map(|field| word(header + field)));
    let [offset, start, _] = segments.find(|&[_, start, size]| (start..start + size).contains(&(top - 1))).unwrap();
    core[offset + top - start - (64 << 10)..][..64 << 10].fill(0);
    fs::write(target.file("core"), core).unwrap();

    let (report, _) = target.json("depth", CORE, 1);
    let thread = overflowed(&report);
    assert_eq!((&thread["overflow"]["cause"], &thread["stack_bytes"]), (&json!("unknown"), &json!(64 << 10)));
    assert!(thread["path_broken"].is_string(), "{thread:#}");
}

/// Reverses a core's segments and its table of files. With `kernel.core_sort_vma`, they are in order of size.
fn reverse(core: &mut [u8]) {
    const HEADER: usize = 56;
    const ROW: usize = 24;
    let int = |core: &[u8], at: usize| u32::from_le_bytes(core[at..at + 4].try_into().unwrap()) as usize;
    let note = core.windows(8).position(|bytes| bytes == b"ELIFCORE").unwrap();
    let (length, files) = (int(core, note - 4), int(core, note + 12));
    let (rows, names) = core[note + 12..][..length][16..].split_at_mut(files * ROW);
    rows.as_chunks_mut::<ROW>().0.reverse();
    let reversed: Vec<u8> = names.split_inclusive(|&byte| byte == 0).rev().flatten().copied().collect();
    names.copy_from_slice(&reversed);
    let (table, segments) = (int(core, 32), int(core, 56) & 0xffff);
    core[table..][..segments * HEADER].as_chunks_mut::<HEADER>().0.reverse();
}

#[test]
#[ignore = "needs gdb"]
fn the_order_of_a_cores_segments_does_not_matter() {
    let target = stack_use("cc", "-O0");
    dump(&target, "endless 64");
    let mut core = fs::read(target.file("core")).unwrap();
    reverse(&mut core);
    fs::write(target.file("reversed"), core).unwrap();
    assert_eq!(target.json("depth", &["--core", "reversed"], 1).0, target.json("depth", CORE, 1).0);
}

#[test]
fn what_is_no_core_and_no_process_is_refused() {
    let target = Target::program("waiters.c");
    let refusal = |options: &[&str]| target.command("depth", options).run().exits(2).stderr;
    assert!(refusal(&["--core", "program"]).contains("program is not an x86-64 core file"));
    assert!(refusal(&["--core", "missing"]).contains("missing cannot be read"));
    assert!(refusal(&["--core", "program", "--aslr"]).contains("--aslr cannot apply"));
    // The kernel's ids end at 2^22.
    assert!(refusal(&["--pid", "2000000000"]).contains("process 2000000000 is not running"));
}

#[test]
fn a_process_goes_on_unharmed_whether_it_was_waiting_or_stopped() {
    let target = Target::program("waiters.c");
    let mut process = target.tool(&target.path).start(None);
    let pid = process.pid();
    let states = || -> String {
        let tasks = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
        let stats = tasks.filter_map(|task| fs::read_to_string(task.path().join("stat")).ok());
        stats.filter_map(|stat| stat.rsplit_once(") ")?.1.chars().next()).collect()
    };
    let read = |command: &[&str]| -> Value {
        let outcome = stacklens().args(command).args(["--format", "json", "--pid", &pid.to_string()]).run().succeeds();
        serde_json::from_str(&outcome.stdout).unwrap()
    };
    let check = || {
        let report = read(&["depth"]);
        for (thread, function, turns) in [(1, "in_epoll", 31), (2, "in_read", 41)] {
            let thread = &report["threads"][thread];
            assert_eq!(
                (&thread["path"][1]["cycle"], number(&thread["path"][1]["repeats"])),
                (&json!([function]), turns)
            );
            assert_eq!(thread["path"][1]["first"], format!("{function}({})", turns - 1));
            assert_adds_up(thread);
        }
    };
    process.wait_for("both threads waiting", || states().ends_with("SS") && states().len() == 3);
    (0..10).for_each(|_| check());
    assert_eq!(functions(&read(&["frames", "--thread", "3"])).len(), 1 + 41);
    fs::write(target.file("go"), "").unwrap();
    process.finish().succeeds();

    // SIGSTOP itself breaks off epoll_wait, so this half needs a process of its own.
    let mut sleeper = target.tool("sleep").arg("1000").start(None);
    let pid = sleeper.pid();
    let is_in = |state| fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(&format!("(sleep) {state}"));
    sleeper.wait_for("the sleep", || is_in('S'));
    kill(pid, Signal::SIGSTOP).unwrap();
    sleeper.wait_for("the stop", || is_in('T'));
    stacklens().args(["depth", "--pid", &pid.to_string()]).run().succeeds();
    sleeper.wait_for("still being stopped", || is_in('T'));
    kill(pid, Signal::SIGCONT).unwrap();
    sleeper.wait_for("the sleep going on", || is_in('S'));
}

/// `pool.c` without lazy binding, which would go below its arrays.
fn pool() -> Target {
    Target::compile("cc", "tests/programs/pool.c", &["-g", "-pthread", "-Wl,-z,now"])
}

#[track_caller]
fn assert_has_high_water_mark(target: &Target, report: &Value) {
    let (thread, lowest) = (&report["threads"][4], fs::read_to_string(target.file("lowest")).unwrap());
    // The call of `memset` has pushed its return address below the array.
    let page = (number(&lowest.into()) - 8) / 4096 * 4096;
    assert_eq!(number(&thread["peak_bytes"]), number(&thread["stack_top"]) - page, "{thread:#}");
    assert_eq!(number(&thread["peak_bytes"]) + number(&thread["margin_bytes"]), 256 << 10);
    let group = &report["groups"][0];
    assert_eq!((&group["count"], &group["max_peak_bytes"]), (&json!(4), &thread["peak_bytes"]));
    assert_eq!(number(&group["suggested_bytes"]), (2 * number(&thread["peak_bytes"])).next_multiple_of(16 << 10));
}

#[test]
fn a_process_and_a_run_have_high_water_marks_names_and_groups() {
    let target = pool();
    let mut process = target.tool(&target.path).start(None);
    process.wait_for("the threads", || target.file("lowest").exists());
    let (attached, _) = target.json("depth", &["--pid", &process.pid().to_string()], 0);
    assert_has_high_water_mark(&target, &attached);
    let target = target.with_args(["abort"]);
    let (run, _) = target.json("depth", &[], 0);
    assert_has_high_water_mark(&target, &run);
    for report in [attached, run] {
        let names = [&report["threads"][0]["name"], &report["threads"][4]["name"], &report["groups"][0]["name"]];
        assert_eq!(json!(names), json!([null, "worker-4", "worker-*"]));
    }
}

#[test]
#[ignore = "needs gdb"]
fn a_core_has_high_water_marks() {
    let target = pool();
    dump(&target, "abort");
    assert_has_high_water_mark(&target, &target.json("depth", CORE, 0).0);
}

#[test]
#[ignore = "needs gdb"]
fn a_core_whose_handler_had_no_stack_is_of_an_overflow() {
    let source = "#include <signal.h>
        static void handler(int number) {}
        int down(int n) { return down(n + 1) + 1; }
        int main(void) { signal(SIGSEGV, handler); return down(0); }";
    let target = Target::from_text("cc", source, &["-g"]);
    // gdb needs the same limit. It reads below the full stack, and the kernel then grows that within the reader's limit.
    let mut gdb = target.tool("prlimit");
    gdb.args(["--stack=1048576", "gdb", "-batch", "-nx", "-ex", "run", "-ex", "continue"]);
    gdb.args(["-ex", "gcore core"]).arg(&target.path).run().succeeds();
    let (report, _) = target.json("depth", CORE, 1);
    let thread = overflowed(&report);
    assert_eq!(thread["overflow"]["cycle"], json!(["down"]));
    assert_eq!(thread["stack_bytes"], 1 << 20);
}

#[track_caller]
fn assert_has_data(report: &Value) {
    let objects = list(&report["objects"]).iter().map(|it| {
        let value = it["value"].as_str().unwrap_or_default();
        // An address differs from run to run.
        format!("{} {} {}", it["region"], it["label"], value.split("0x").next().unwrap())
    });
    let expected = [
        r#""static" "requests" 42"#,
        r#""static" "spare" "#,
        r#""thread_local" "mine" 7"#,
        r#""heap" "node#1" {key = 1, name = "first", next = "#,
        r#""heap" "node#2" {key = 9, name = "spare", next = "#,
        r#""heap" "node#3" {key = 2, name = "second", next = "#,
    ];
    assert_eq!(objects.filter(|it| !it.contains("aborts")).collect::<Vec<_>>(), expected);
    assert!(!report.to_string().contains("hunter2"));
}

#[test]
fn a_process_has_its_statics_and_what_its_pointers_lead_to() {
    let target = Target::program("stopped_data.c");
    let mut process = target.tool(&target.path).env("SECRET", "hunter2").start(None);
    process.wait_for("the thread", || target.file("ready").exists());
    assert_has_data(&target.json("frames", &["--pid", &process.pid().to_string(), "--thread", "2"], 0).0);
}

#[test]
#[ignore = "needs gdb"]
fn a_core_has_them_too_and_may_be_given_as_target() {
    let target = Target::program("stopped_data.c");
    let mut gdb = target.tool("gdb");
    gdb.env("SECRET", "hunter2").args(["-batch", "-nx", "-ex", "run abort", "-ex", "gcore core"]);
    gdb.arg(&target.path).run().succeeds();
    assert_has_data(&target.json("frames", &["core"], 0).0);
    assert_eq!(Target::named(target.file("core")).text("depth", &[]), target.text("depth", CORE));
}
