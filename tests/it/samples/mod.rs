//! The built-in samples, which are what a new user sees first.

mod course;

use std::fs;

use crate::support::{Launch, Target, project_file, stacklens};

#[test]
fn fib_event_by_event() {
    let trace = Target::sample("fib").trace(&[]);
    assert_eq!(
        trace.script(1),
        [
            "call main(1, ptr)",
            "call fib(3)",
            "call fib(2)",
            "call fib(1)",
            "return fib = 1",
            "call fib(0)",
            "return fib = 0",
            "return fib = 1",
            "call fib(1)",
            "return fib = 1",
            "return fib = 2",
            "stdout 2\n",
            "return main = 0",
            "exit 0",
        ]
    );
    let places: Vec<_> = trace.calls().map(|call| (call.id, call.parent, call.depth)).collect();
    assert_eq!(
        places,
        [(1, None, 1), (2, Some(1), 2), (3, Some(2), 3), (4, Some(3), 4), (5, Some(3), 4), (6, Some(2), 3)]
    );
}

#[test]
fn abacus_event_by_event() {
    assert_eq!(
        Target::sample("abacus").trace(&[]).script(1),
        [
            "call main()",
            "call abacus(0)",
            "stdout abacus one\n",
            "call computer(0)",
            "stdout computer one\n",
            "call calculator(1)",
            "stdout calculator\n",
            "return calculator = 2",
            "stdout computer two\n",
            "return computer = 2",
            "stdout abacus two, rc = 3\n",
            "return abacus = 3",
            "stdout result = 3\n",
            "return main = 0",
            "exit 0",
        ]
    );
}

#[test]
fn nested_event_by_event() {
    assert_eq!(
        Target::sample("nested").trace(&[]).script(1),
        ["call main()", "call b()", "call a()", "return a = 1", "return b = 2", "return main = 0", "exit 0"]
    );
}

#[test]
fn fib_takes_an_argument() {
    let trace = Target::sample("fib").with_args(["10"]).trace(&[]);
    assert_eq!(trace.counts()["fib"], 177);
    assert_eq!(trace.result(trace.call("fib", 1)), Some("55"));
}

/// The address and value of each variable called `name` at `moment`, oldest first.
fn variables(target: &Target, moment: &str, name: &str) -> Vec<[String; 2]> {
    let (report, _) = target.json("frames", &["--at", moment], 0);
    let frames = report["frames"].as_array().unwrap();
    frames
        .iter()
        .flat_map(|frame| frame["slots"].as_array().unwrap())
        .filter(|slot| slot["role"] == "variable" && slot["name"] == name)
        .map(|slot| ["address", "value"].map(|key| slot[key].as_str().unwrap_or("?").to_owned()))
        .collect()
}

#[test]
fn the_deepest_stack_of_fib_holds_three_values_of_n() {
    let found = variables(&Target::sample("fib"), "deepest", "n");
    let values: Vec<_> = found.iter().map(|[_, value]| value).collect();
    assert_eq!(values, ["3", "2", "1"]);
}

#[test]
fn namesakes_in_abacus_are_different_variables() {
    for (moment, name, values) in [("call:calculator", "data", ["0", "1"]), ("return:computer", "rc", ["1", "2"])] {
        let [outer, inner] = variables(&Target::sample("abacus"), moment, name).try_into().unwrap();
        assert_ne!(outer[0], inner[0]);
        assert_eq!([&outer[1], &inner[1]], values);
    }
}

#[test]
fn a_sample_is_built_with_its_own_flags() {
    let trace = Target::sample("tail_call").trace(&[]);
    assert_eq!(
        trace.script(1)[1..5],
        ["call square_next(3)", "tail-call square(4)", "return square = 16", "return square_next = 16"]
    );
}

#[test]
fn source_is_a_target() {
    let page = Target::named(project_file("samples/fib.c")).text("show", &[]);
    assert!(page.contains("main, fib(3), fib(2), fib(1)"), "{page}");
}

#[test]
fn every_sample_is_listed_printed_and_shown() {
    let list = stacklens().arg("samples").run().succeeds().stdout;
    let entries = fs::read_dir(project_file("samples")).unwrap().map(|entry| entry.unwrap().path());
    for path in entries.filter(|path| path.is_file()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let source = fs::read_to_string(&path).unwrap();
        let description = source.lines().next().unwrap().trim_start_matches(['/', '#', ' ']);
        assert!(description.len() <= 60, "{name}'s description would wrap");
        assert!(list.lines().any(|line| line.contains(name) && line.contains(description)), "{name}");
        assert_eq!(stacklens().args(["samples", name]).run().succeeds().stdout, source);
        assert!(Target::sample(name).text("show", &["--stack-size", "256K"]).contains("main"), "{name}");
    }
}
