//! A recording gives what the live run gave, without the program, and survives what files suffer.

use std::fs;

use crate::support::{DEBUG, Launch, Target, case::Case, project_file};

/// A recording of many blocks.
fn long_recording(target: &Target) -> (Target, Vec<u8>) {
    let recording = target.recorded(&["--detail", "frames"]);
    let bytes = fs::read(&recording.path).unwrap();
    (recording, bytes)
}

#[test]
fn every_detail_replays_the_live_events() {
    for name in ["longjmp_then_deeper", "tail_chain", "coroutines", "own_sigtrap", "struct_by_value", "dwarf5_split"] {
        let target = Case::load(name).build();
        let recording = target.recorded(&["--detail", "lines", "--streams", "capture"]);
        for detail in ["calls", "frames"] {
            let options = ["--detail", detail];
            println!("{name} {detail}");
            recording.trace_once(&options).assert_repeats(&target.trace_once(&options));
        }
    }
}

#[test]
fn it_opens_after_the_program_and_its_source_are_gone() {
    let scratch = Target::named("");
    fs::copy(project_file("samples/abacus.c"), scratch.file("abacus.c")).unwrap();
    let target = Target::compile("cc", scratch.file("abacus.c"), DEBUG);
    let reports = |of: &Target| [of.text("trace", &["--detail", "lines"]), of.text("tree", &[]), of.text("show", &[])];
    let (live, recording) = (reports(&target), target.recorded(&["--detail", "lines"]));
    fs::remove_file(&target.path).unwrap();
    drop(scratch);
    assert!(live[0].contains("computer(info)"), "{}", live[0]);
    assert_eq!(reports(&recording), live);
}

#[test]
fn record_passes_on_the_programs_status_and_streams() {
    let outcome = Case::load("exit_deep_hooks").build().command("record", &["-o", "run"]).run().exits(5);
    assert_eq!(outcome.stdout, "early\nhook\nlate\n");
    Case::load("smashed_return").build().command("record", &["-o", "run"]).run().exits(128 + 11);
}

#[test]
fn too_little_detail_says_how_to_record_more() {
    let target = Target::named("sample:fib");
    let message = target.recorded(&[]).command("trace", &["--detail", "lines"]).run().exits(2).stderr;
    assert!(message.contains("run.stacklens") && message.contains("again with --detail lines"), "{message}");
}

#[test]
fn a_recording_has_every_step_whatever_excerpt_was_asked_for() {
    let target = Target::sample("fib").with_args(["5"]);
    let recording = target.recorded(&["--detail", "lines", "--from", "10", "--steps", "8", "--streams", "capture"]);
    let options = ["--detail", "lines", "--format", "jsonl"];
    let numbers = |of: &Target| of.text("trace", &options).lines().filter(|line| line.contains(r#""line""#)).count();
    assert_eq!(numbers(&recording), numbers(&target));
    assert!(numbers(&recording) > 30);
    recording.command("frames", &["--at", "line:fib.c:7#7"]).run().succeeds();
}

#[test]
fn options_that_only_steer_a_live_run_are_said_to_do_nothing() {
    let target = Target::sample("fib");
    let recording = target.recorded(&[]);
    let outcome = recording.command("tree", &["--streams", "capture", "--probes", "trap"]).run().succeeds();
    assert_eq!(outcome.stdout, recording.text("tree", &[]));
    assert!(["--streams has no effect", "--probes has no effect"].iter().all(|note| outcome.stderr.contains(note)));
}

#[test]
fn a_cut_off_file_opens_up_to_its_last_whole_block() {
    // Values that do not repeat fill several blocks.
    let source = "long mix(long n) { return n * 6364136223846793005 + 1; }
        int main(void) { long n = 1; for (int i = 0; i < 20000; i++) n = mix(n); }";
    let target = Target::from_text("cc", source, &["-g", "-fwrapv"]);
    let (recording, whole) = long_recording(&target);
    let all = recording.trace_once(&[]).script(1);
    fs::write(&recording.path, &whole[..whole.len() - 5]).unwrap();
    let cut = recording.trace_once(&[]);
    assert!(cut.outcome.stderr.contains("cut off"), "{:?}", cut.outcome);
    assert!((100..all.len()).contains(&cut.events.len()) && all.starts_with(&cut.script(1)));

    fs::write(&recording.path, &whole[..20]).unwrap();
    assert!(recording.command("tree", &[]).run().exits(2).stderr.contains("cut off"));
}

#[test]
fn any_damaged_byte_is_refused() {
    let target = Target::named("sample:fib");
    let (recording, whole) = long_recording(&target);
    let mut random = fastrand::Rng::with_seed(7);
    for at in (8..40).chain(std::iter::repeat_with(|| random.usize(40..whole.len())).take(20)) {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x10;
        fs::write(&recording.path, damaged).unwrap();
        let outcome = recording.command("trace", &[]).run().exits(2);
        assert!(outcome.stderr.contains(if at < 12 { "newer stacklens" } else { "corrupt" }), "{at}: {outcome:?}");
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn a_full_disk_is_an_error_that_spares_the_old_file() {
    let target = Target::compile("cc", "samples/fib.c", DEBUG);
    assert!(target.command("record", &["-o", "/dev/full"]).run().exits(2).stderr.contains("No space"));

    fs::write(target.file("old"), "precious").unwrap();
    let limited = "trap '' XFSZ; ulimit -f 1; exec \"$0\" record ./program --probes trap -o old";
    let outcome = target.tool("sh").args(["-c", limited, env!("CARGO_BIN_EXE_stacklens")]).run().exits(2);
    assert!(outcome.stderr.contains("cannot write old"), "{outcome:?}");
    assert_eq!(fs::read_to_string(target.file("old")).unwrap(), "precious");
    assert_eq!(fs::read_dir(target.file("")).unwrap().count(), 2);
}

/// `tests/recordings/README.md` says how the file was made.
#[test]
fn format_version_1_still_opens_whole() {
    let recording = Target::named(project_file("tests/recordings/version-1.stacklens"));
    let script = ["call _start()", "call fib(2)", "call fib(1)", "return fib = 1", "call fib(0)", "return fib = 0"];
    let trace = recording.trace_once(&[]);
    assert_eq!(trace.script(1)[..6], script);
    assert_eq!((trace.call("say", 1).arg("text"), trace.end().as_str()), (Some("\"done\\n\""), "exit 1"));
    let instructions = recording.text("trace", &["--detail", "instructions"]);
    assert!(
        ["return fib(n - 1) + fib(n - 2);", "push", "stdout │ done"].iter().all(|text| instructions.contains(text))
    );
    assert!(recording.text("frames", &[]).contains("saved rbp → fib(2)"));
    assert_eq!(recording.json("depth", &[], 0).0["threads"][0]["max_depth"], 3);
}
