//! `depth` as a gate for CI: budgets, baselines, folded stacks, and the runners of cargo and ctest.

use std::fs;

use serde_json::{Value, json};

use crate::support::{DEBUG, Launch, Target, list, number, project_file};

const STACKLENS: &str = env!("CARGO_BIN_EXE_stacklens");

fn service(buffer: u32) -> Target {
    Target::compile("cc", "tests/programs/service.c", &["-g", "-pthread", &format!("-DBUFFER={buffer}")])
}

fn column(report: &Value, key: &str) -> Value {
    list(&report["threads"]).iter().map(|thread| thread[key].clone()).collect()
}

#[test]
fn a_thread_has_the_last_budget_that_names_it_or_else_the_general_one() {
    let target = service(256);
    let budgets = |budgets: &[&str], code| {
        let options: Vec<_> = budgets.iter().flat_map(|budget| ["--budget", budget]).collect();
        let (report, outcome) = target.json("depth", &options, code);
        (column(&report, "budget_bytes"), outcome.stderr)
    };
    assert_eq!(budgets(&["compactor*=1M", "64K"], 0).0, json!([65536, 65536, 1 << 20]));
    assert_eq!(budgets(&["work=1M", "reader-?=32K", "main=16K"], 0).0, json!([16384, 32768, 1 << 20]));
    let (_, errors) = budgets(&["compactor-of-the-log=100K", "writer=1"], 1);
    assert!(errors.contains("no thread is named writer"), "{errors}");
    assert!(errors.contains(r#"program, thread 3 "compactor-of-th" (started at work) used 20"#), "{errors}");
}

#[test]
fn the_size_of_the_environment_does_not_move_a_budget() {
    let source = "#include <stdio.h>\nint main(void) { return puts(\"hello\") < 0; }";
    let target = Target::from_text("cc", source, DEBUG);
    let counted = [0, 1000, 2000, 3008, 40_000].map(|length| {
        let mut depth = target.command("depth", &["--budget", "32K", "--format", "json"]);
        let report = depth.env_clear().env("LD_LIBRARY_PATH", "/none:".repeat(length / 6 + 1)).run().succeeds().stdout;
        let thread = &serde_json::from_str::<Value>(&report).unwrap()["threads"][0];
        assert!(number(&thread["environment_bytes"]) > length as u64);
        number(&thread["exact_bytes"])
    });
    // The dynamic linker aligns its frame to 64 bytes.
    assert!(counted.iter().all(|bytes| bytes.abs_diff(counted[0]) < 64), "{counted:?}");
}

#[test]
fn a_report_names_the_executable_that_broke_the_budget() {
    let target = service(256);
    fs::rename(&target.path, target.file("heavy_suite")).unwrap();
    let words = ["depth", "--budget", "100K", "--", "sh", "-c", "./heavy_suite; true"];
    let outcome = target.tool(STACKLENS).args(words).run().exits(1);
    let headline = outcome.stdout.lines().find(|line| line.starts_with("Over budget")).unwrap();
    assert!(headline.contains("compactor") && outcome.stderr.contains("heavy_suite, thread"), "{outcome:?}");
    assert!(outcome.stdout.contains("heavy_suite"));
}

#[test]
fn a_baseline_lists_what_grew_and_limits_it() {
    let (old, new) = (service(256), service(8192));
    let before = number(&old.json("depth", &[], 0).0["threads"][0]["exact_bytes"]);
    let baseline = old.file("report.json");
    let against = |limit| ["--baseline", baseline.to_str().unwrap(), "--max-growth", limit];

    let (report, outcome) = new.json("depth", &against("5%"), 1);
    let main = json!({"thread": 1, "before_bytes": before, "after_bytes": before + 7936, "over_limit": true});
    assert_eq!(report["growth"]["threads"][0], main);
    assert!(outcome.stderr.contains("program, thread 1 (started at main) grew by more than 5%"), "{outcome:?}");
    new.json("depth", &against("7935"), 1);
    assert!(new.text("depth", &against("7936")).contains("+7,936  logmsg 272 → 8,208\n"));
    assert!(old.text("depth", &against("0%")).contains("No frame grew"));

    let deeper = new.with_args(["3"]).json("depth", &against("1M"), 0).0;
    let grown = list(&deeper["growth"]["functions"]).iter().map(|it| json!([it["name"], it["after_alive"]]));
    assert_eq!(Value::from_iter(grown), json!([["descend", 3], ["logmsg", 1]]));
}

#[test]
fn a_baseline_that_proves_nothing_is_refused_and_none_is_replaced() {
    let target = Target::sample("fib");
    let run = |text: &str, more: &[&str], code| {
        fs::write(target.file("old.json"), text).unwrap();
        let options = [&["--baseline", "old.json", "--max-growth", "5%"], more].concat();
        target.command("depth", &options).run().exits(code).stderr
    };
    let empty = "\u{feff}{\"threads\": [],\r\n\"functions\": []}";
    assert!(run(empty, &[], 1).contains("old.json has none of this run's threads"));
    assert!(run(empty, &["-o", "old.json"], 2).contains("would be replaced"));
    assert!(run("{\"roots\": []}", &[], 2).contains("old.json is no report of depth"));
}

#[test]
fn folded_stacks_add_up_to_each_peak() {
    let target = service(256).with_args(["100"]);
    let (report, folded) = (target.json("depth", &[], 0).0, target.text("depth", &["--format", "folded"]));
    let lines: Vec<_> = folded.lines().map(|line| line.rsplit_once(' ').unwrap()).collect();
    for thread in list(&report["threads"]) {
        let own = lines.iter().filter(|(path, _)| path.starts_with(&format!("program, thread {} ", thread["thread"])));
        assert_eq!(own.map(|(_, bytes)| bytes.parse::<u64>().unwrap()).sum::<u64>(), number(&thread["peak_bytes"]));
    }
    let bytes_of = |end: &str| lines.iter().find(|(path, _)| path.ends_with(end)).map(|(_, bytes)| *bytes);
    assert_eq!([";main;descend", ";main;descend;logmsg"].map(bytes_of), [Some("803200"), Some("272")], "{folded}");
}

#[test]
fn cargo_runs_the_tests_of_a_project_under_a_budget() {
    let scratch = Target::named("");
    let test = |budget: &str, arguments: &[&str]| {
        let mut cargo = scratch.tool(env!("CARGO"));
        let runner = json!([STACKLENS, "depth", "--budget", "1M", "--budget", budget, "--"]);
        cargo.args(["test", "--offline", "--target-dir=target", "--manifest-path"]);
        cargo.arg(project_file("tests/projects/brackets/Cargo.toml"));
        cargo.args(["--config", &format!("target.x86_64-unknown-linux-gnu.runner = {runner}")]);
        cargo.args(["--lib", "--", "--test-threads=2"]).args(arguments).run()
    };
    assert!(test("tests::flat=64K", &["--nocapture"]).succeeds().stdout.contains("2 passed"));
    let broken = test("tests::deeply_nested=64K", &[]).exits(1);
    assert!(broken.stderr.contains("stacklens: brackets-") && broken.stderr.contains("\"tests::deeply_n\""));
    assert!(broken.stdout.contains("Over budget") && broken.stdout.contains("brackets::depth"), "{broken:?}");
    assert!(test("1M", &["--ignored"]).exits(1).stderr.contains("the program exited with 101"));
}

#[test]
#[ignore = "needs cmake"]
fn ctest_launches_its_tests_under_a_budget() {
    let scratch = Target::named("");
    let source = project_file("tests/programs/service.c");
    let lists = format!(
        "cmake_minimum_required(VERSION 3.20)\nproject(service C)\nenable_testing()\n\
         add_executable(service \"{}\")\ntarget_link_libraries(service pthread)\n\
         add_test(NAME shallow COMMAND service 1 --help -- \"a b\")\nadd_test(NAME deep COMMAND service 100)\n",
        source.display()
    );
    fs::write(scratch.file("CMakeLists.txt"), lists).unwrap();
    // CMake has had a launcher since 3.29. Before that, the emulator does the same.
    let launchers = ["TEST_LAUNCHER", "CROSSCOMPILING_EMULATOR"];
    let launchers = launchers.map(|name| format!("-DCMAKE_{name}={STACKLENS};depth;--budget;512K;--"));
    let version = scratch.tool("cmake").arg("--version").run().stdout;
    let mut numbers = version.split([' ', '.']).filter_map(|word| word.parse::<u32>().ok());
    let is_old = (numbers.next(), numbers.next()) < (Some(3), Some(29));
    scratch.tool("cmake").args([".", &launchers[usize::from(is_old)]]).run().succeeds();
    scratch.tool("cmake").args(["--build", "."]).run().succeeds();
    let report = scratch.tool("ctest").arg("--output-on-failure").run().exits(8).stdout;
    assert!(report.contains("1 tests failed out of 2") && report.contains("service, thread 1"), "{report}");
}
