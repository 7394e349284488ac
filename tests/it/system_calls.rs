//! A program that makes many system calls is stopped only at those that matter, and still runs as it does untraced.

use crate::support::case::Case;
use crate::support::{DEBUG, Launch, Outcome, Target, Trace, project_file};

pub fn many_calls() -> String {
    project_file("tests/programs/many_calls.c").to_str().unwrap().to_owned()
}

/// Builds a file of `tests/programs` so that it begins with many calls.
fn after_many_calls(name: &str, flags: &[&str]) -> Target {
    Target::compile("cc", format!("tests/programs/{name}"), &[flags, &["-pthread", &many_calls()]].concat())
}

fn record(target: &Target) -> Outcome {
    target.command("record", &["--skip", "make_many_calls", "-o", "run.stacklens"]).run()
}

fn recorded_trace(target: &Target) -> Trace {
    Target::named(target.file("run.stacklens")).trace_once(&[])
}

fn printed_under_depth(target: &Target) -> String {
    target.command("depth", &["--streams", "inherit", "-o", "report.txt"]).run().succeeds().stdout
}

/// The kernel counts each stop as a switch away from the thread.
#[test]
fn plain_calls_make_no_stops() {
    for flags in [&[][..], &["-static"]] {
        let mut target = Target::compile("cc", "tests/programs/switches.c", &[DEBUG, &["-pthread"], flags].concat());
        for way in ["stat", "copy", "number", "thread", "thread-read", "wait", "context", "dlopen"]
            .into_iter()
            .filter(|&way| way != "dlopen" || flags.is_empty())
        {
            target = target.with_args([way]);
            assert_eq!(record(&target).succeeds().stdout, "20000 ran\n", "{way} {flags:?}");
            assert_eq!(recorded_trace(&target).counts()["turn"], 20_000, "{way} {flags:?}");
            assert_eq!(printed_under_depth(&target), "20000 ran\n", "{way} {flags:?}");
        }
    }
}

#[test]
fn the_cases_of_signals_threads_and_processes_pass_after_many_calls() {
    let names = "alternate_stack_above async_signals cancelled_thread coroutines exec_from_thread exit_from_thread \
                 fork_child_calls main_exits_first nested_handlers_jump own_sigtrap preempting_handler \
                 pthread_exit_deep realtime_signals sigtrap_blocked sigtrap_ignored spawn_self static_pie \
                 threads_same_function vfork_and_system";
    for name in names.split_whitespace() {
        let case = Case::load(name);
        let target = case.build_with("cc", &[&many_calls()]);
        assert_eq!(record(&target).stdout, case.expect.stdout, "{name}");
        let trace = recorded_trace(&target);
        assert_eq!(trace.end(), case.expect.status.event(), "{name}");
        trace.assert_balanced();
        case.assert_activations(&trace);
    }
}

#[test]
fn an_ignored_signal_breaks_off_no_call_that_the_tracer_has_missed() {
    let mut target = after_many_calls("waits.c", DEBUG);
    for (way, expected) in [("epoll", "0 0\n"), ("socket", "-1 11\n"), ("write", "1048576 0\n"), ("handled", "-1 4\n")]
    {
        target = target.with_args([way]);
        assert_eq!(record(&target).succeeds().stdout, expected, "{way}");
    }
}

#[test]
fn calls_by_number_are_followed_in_a_storm_of_signals() {
    let target = after_many_calls("forks_by_number.c", DEBUG);
    assert_eq!(record(&target).succeeds().stdout, "40 children, 0 foreign pcs, SIGTRAP still blocked\n");
    let trace = recorded_trace(&target);
    assert_eq!(trace.counts()["in_parent"], 40);
    for child in 2..=41 {
        assert!(trace.script(child).iter().any(|event| event.starts_with("call in_child")), "process {child}");
    }
}

#[test]
fn masks_are_followed_without_stops_in_a_storm_of_signals() {
    let target = after_many_calls("masks.c", DEBUG);
    assert_eq!(record(&target).succeeds().stdout, "0 wrong masks, 0 foreign pcs, 1 trap\n");
    assert_eq!(printed_under_depth(&target), "0 wrong masks, 0 foreign pcs, 1 trap\n");
}

/// With two stops at each of its five calls and one for the thread, it would make 11.
#[test]
fn starting_a_thread_makes_few_stops() {
    let mut target = after_many_calls("thread_switches.c", DEBUG);
    for way in ["together", "in-turn"] {
        target = target.with_args([way]);
        let stops: u32 = record(&target).succeeds().stdout.trim().parse().unwrap();
        assert!(stops < 7, "{way}: {stops}");
        let trace = recorded_trace(&target);
        assert_eq!(trace.counts()["work"], 500);
        trace.assert_balanced();
    }
}

#[test]
fn a_new_library_breaks_off_no_read_of_another_thread() {
    let mut target = after_many_calls("blocked_read.c", DEBUG);
    for way in ["pipe", "timeout", "inherited"] {
        target = target.with_args([way]);
        assert_eq!(record(&target).succeeds().stdout, "5 0\n", "{way}");
    }
}

#[test]
fn a_long_read_of_a_device_stays_whole() {
    let mut target = after_many_calls("long_read.c", DEBUG);
    for args in [["/dev/zero", "dlopen"], ["/dev/urandom", "dlopen"], ["/dev/urandom", "signal"]] {
        target = target.with_args(args);
        assert_eq!(record(&target).succeeds().stdout, "67108864 bytes, 0 pages left\n", "{args:?}");
    }
}

#[test]
fn an_ignored_signal_cuts_no_transfer_short_whichever_thread_takes_it() {
    let mut target = after_many_calls("transfers.c", DEBUG);
    for way in ["write", "writev", "send", "sendmsg", "sendfile", "recv", "recvmsg", "readv", "getrandom"] {
        target = target.with_args([way]);
        assert_eq!(target.native().stdout, "0 short, 0 wrong\n", "{way}");
        for detail in ["calls", "lines"] {
            let options = ["--detail", detail, "--skip", "make_many_calls", "-o", "run.stacklens"];
            assert_eq!(target.command("record", &options).run().stdout, "0 short, 0 wrong\n", "{way} {detail}");
        }
    }
}

#[test]
fn a_signal_that_another_thread_has_taken_still_ends_a_pause() {
    let target = after_many_calls("pauses.c", DEBUG);
    assert_eq!(record(&target).succeeds().stdout, "0 slept through\n");
    assert_eq!(printed_under_depth(&target), "0 slept through\n");
}

#[test]
fn a_stack_is_known_though_its_mapping_has_no_stop_at_its_exit() {
    let mut target = Target::compile("cc", "tests/programs/handed_stacks.c", &[DEBUG, &["-pthread"]].concat());
    for args in [&[][..], &["signals"]] {
        target = target.with_args(args.iter().copied());
        let (report, _) = target.json("depth", &[], 0);
        let stacks = report["threads"][1]["other_stacks"].as_array().unwrap();
        let sizes: Vec<_> = stacks.iter().map(|stack| stack["stack_bytes"].as_u64()).collect();
        assert_eq!(sizes, Vec::from_iter((4..204).map(|pages| Some(pages << 12))), "{args:?}");
    }
}

#[test]
fn the_kernel_can_write_to_a_watched_stack() {
    assert_eq!(printed_under_depth(&after_many_calls("kernel_fills_frame.c", &["-g", "-O2"])), "0\n");
}

#[test]
fn captured_output_keeps_its_place() {
    let source = r#"#include <unistd.h>
        void before(void) {}
        void after(void) {}
        int main(void) { before(); write(1, "between\n", 8); after(); }"#;
    let target = Target::from_text("cc", source, &[DEBUG, &[&many_calls()]].concat());
    let listing = target.text("trace", &["--detail", "calls"]);
    let places = ["before", "between", "after"].map(|word| listing.rfind(word).unwrap());
    assert!(places.is_sorted(), "{listing}");
}
