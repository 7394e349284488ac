//! Crashes that are no overflow, and runs that only look like either.

use serde_json::{Value, json};

use crate::support::{Launch, Target, list, number, stacklens};

fn crashing(scenario: &str) -> Target {
    Target::program("crashes.c").with_args([scenario])
}

fn traced_functions(path: &Value) -> Value {
    list(path).iter().filter(|part| part["kind"] == "frame").map(|part| part["function"].clone()).collect()
}

#[test]
fn a_crash_has_its_own_frames_and_not_those_of_the_peak() {
    let mut target = crashing("null");
    for (scenario, cause, function) in [
        ("null", "null_pointer", "poke"),
        ("handler-exits", "null_pointer", "poke"),
        ("library-exits", "null_pointer", "poke"),
        ("survives-and-aborts", "abort", "give_up"),
    ] {
        target = target.with_args([scenario]);
        let crash = target.json("depth", &[], 0).0["threads"][0]["crash"].take();
        assert_eq!((&crash["cause"], traced_functions(&crash["path"])), (&json!(cause), json!(["main", function])));
    }
    let text = target.text("depth", &[]);
    assert!(text.contains("Bytes in each frame at the crash") && !text.contains("descend"), "{text}");
}

#[test]
fn the_way_to_a_signal_stack_takes_no_bytes() {
    let path = crashing("in-handler").json("depth", &[], 0).0["threads"][0]["crash"]["path"].take();
    assert_eq!(traced_functions(&path), json!(["main", "crash_on_a_signal_stack", "careless", "poke"]));
    assert_eq!(list(&path).iter().find(|part| part["kind"] == "signal_frame").unwrap()["bytes"], 0);
}

#[test]
fn a_fault_that_the_program_survives_is_no_crash_and_its_end_is_told() {
    for (scenario, ending) in [("survives-and-fails", "exited with 3"), ("survives-and-is-killed", "killed by SIGKILL")]
    {
        let text = crashing(scenario).text("depth", &[]);
        assert!(text.contains("Stack use of thread 1") && text.ends_with(&format!("{ending}.\n")), "{text}");
    }
}

#[test]
fn a_stripped_program_behind_a_wrapper_crashes_once_at_an_address_that_addr2line_takes() {
    let target = crashing("null");
    target.tool("strip").args(["program", "-o", "stripped"]).run().succeeds();
    let mut depth = stacklens();
    depth.args(["depth", "timeout", "--format", "json", "--", "60"]).arg(target.file("stripped")).arg("null");
    let report: Value = serde_json::from_str(&depth.run().succeeds().stdout).unwrap();
    let crashed: Vec<_> = list(&report["threads"]).iter().filter(|thread| !thread["crash"].is_null()).collect();
    assert_eq!(json!(Vec::from_iter(crashed.iter().map(|it| &it["executable"]))), json!([target.file("stripped")]));
    let addresses = list(&crashed[0]["crash"]["path"]).iter().map(|frame| frame["file_address"].as_str().unwrap());
    let located = target.tool("addr2line").args(["-fspe", "program"]).args(addresses).run().succeeds();
    let places: Vec<_> = located.stdout.lines().filter_map(|line| line.split(" (").next()).collect();
    assert_eq!(places, ["main at crashes.c:55", "poke at crashes.c:19"]);
}

#[test]
fn a_stack_that_is_a_piece_of_an_array_has_no_limit_and_not_its_neighbours_writes() {
    let thread = crashing("clone").json("depth", &[], 0).0["threads"][1].take();
    assert_eq!(
        json!([thread["started_at"], thread["stack"], thread["stack_bytes"]]),
        json!(["bare_thread", "own", null])
    );
    assert!((3000..3300).contains(&number(&thread["peak_bytes"])), "{thread:#}");
}

#[test]
fn a_handler_may_unmap_what_lies_below_its_stack() {
    let source = "#include <signal.h>
        #include <sys/mman.h>
        static char *memory;
        static void handler(int number) { munmap(memory, 1 << 16); }
        int main(void) {
            memory = mmap(0, 2 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            sigaltstack(&(stack_t){.ss_sp = memory + (1 << 16), .ss_size = 1 << 16}, 0);
            sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, 0);
            return raise(SIGUSR1);
        }";
    let (report, _) = Target::from_text("cc", source, &["-g", "-Wl,-z,now"]).json("depth", &[], 0);
    assert!(number(&report["threads"][0]["other_stacks"][0]["peak_bytes"]) < 16 << 10, "{report:#}");
}

#[test]
fn the_tightest_thread_is_told_of_first() {
    let text = Target::sample("parser").with_args(["50", "128"]).text("depth", &[]);
    assert!(text.find("Stack use of thread 2").unwrap() < text.find("Stack use of thread 1").unwrap(), "{text}");
}

#[test]
fn a_crash_in_a_library_without_unwind_tables_is_that_librarys_under_the_line_that_called_it() {
    let target = Target::source("main.c", "void poke(int *);\nint main(void) {\n    poke(0);\n}\n");
    let script = "echo 'void poke(int *place) { *place = 1; }' |
        cc -x c - -shared -fPIC -fno-asynchronous-unwind-tables -o libpoke.so &&
        cc -g main.c -L. -lpoke -Wl,-rpath,\"$PWD\" -o program";
    target.tool("sh").args(["-c", script]).run().succeeds();
    let crash = Target::named(target.file("program")).json("depth", &[], 0).0["threads"][0]["crash"].take();
    assert_eq!(json!([crash["own_line"]["line"], crash["path"][1]["kind"]]), json!(["main.c:3", "untraced"]));
    assert_eq!(crash["message"], "main called poke, which followed a NULL pointer, to address 0x0");
}
