//! `check`: each law has a program that breaks it, each departure one that shows it, and damage is accounted for.

use std::fs;

use serde_json::{Value, json};

use crate::support::case::Case;
use crate::support::{DEBUG, Target, list, number, project_file};

/// Each departure, as `kind: function`.
fn departures(report: &Value) -> Vec<String> {
    let text = |departure: &Value, key: &str| departure[key].as_str().unwrap().to_owned();
    list(&report["departures"]).iter().map(|each| text(each, "kind") + ": " + &text(each, "function")).collect()
}

fn laws_where(report: &Value, test: impl Fn(&Value) -> bool) -> Vec<&str> {
    list(&report["laws"]).iter().filter(|law| test(law)).map(|law| law["name"].as_str().unwrap()).collect()
}

fn lawless(what: &str) -> Target {
    Target::compile("cc", "tests/programs/lawless.c", &[DEBUG, &["-fcf-protection=none"]].concat()).with_args([what])
}

fn vandal(what: &str) -> Target {
    let flags = [DEBUG, &["-fstack-protector-all"]].concat();
    Target::compile("cc", "tests/programs/vandal.c", &flags).with_args([what])
}

#[test]
fn the_textbook_build_obeys_every_law_at_every_event() {
    for (n, calls) in [("1", 2), ("3", 6), ("10", 178)] {
        let (report, _) = Target::named("sample:fib").with_args([n]).json("check", &[], 0);
        let checked: Vec<_> = list(&report["laws"]).iter().map(|law| law["checked"].as_u64().unwrap()).collect();
        assert_eq!(checked, [calls, 2 * calls, 2 * calls, calls, calls]);
        assert_eq!(laws_where(&report, |law| law["holds"] == true).len(), 5);
        assert_eq!(report["departures"], json!([]));
    }
}

#[test]
fn each_law_has_a_program_that_breaks_it() {
    let culprits: [(&str, &str, &[&str]); 5] = [
        // Its `ret` is not that of the activation which it ends, so the path is wrong there too.
        ("nesting", "returns_for_its_caller", &["nesting", "stack_is_path"]),
        ("stack_is_path", "uncalled", &["stack_is_path"]),
        ("walks_agree", "saves_a_wrong_rbp", &["walks_agree"]),
        ("returns_to_caller", "spoils_rbx", &["returns_to_caller"]),
        ("grows_down_aligned", "calls_libc", &["grows_down_aligned"]),
    ];
    for (law, function, broken) in culprits {
        let (report, _) = lawless(law).json("check", &[], 1);
        assert_eq!(laws_where(&report, |law| law["failed"] != 0), broken, "{report}");
        assert!(departures(&report).contains(&format!("unexplained: {function}")), "{report}");
        assert_eq!(report["damage"], json!([]));
    }
}

#[test]
fn each_kind_of_damage_breaks_the_laws_that_rest_on_its_slot() {
    let expected: [(&str, &[&str]); 4] = [
        ("return_address", &["nesting", "stack_is_path", "returns_to_caller"]),
        ("rbp", &["stack_is_path", "walks_agree", "returns_to_caller"]),
        ("rbx", &["returns_to_caller"]),
        ("canary", &[]),
    ];
    for (what, broken) in expected {
        let (report, _) = vandal(what).json("check", &["--streams", "inherit"], 1);
        assert_eq!(laws_where(&report, |law| law["failed"] != 0), broken, "{what}: {report}");
    }
}

/// The program never returns to the damaged frame, so only a test of the whole stack can see it.
#[test]
fn a_smashed_rbp_breaks_the_chain_at_any_depth_until_it_is_mended() {
    let source = "#include <stdlib.h>
        void **record;
        void tick(void) {}
        void descend(int n) {
            if (n) descend(n - 1);
            void *saved = *record;
            *record = &saved;
            tick();
            tick();
            *record = saved;
            tick();
            exit(0);
        }
        void victim(int n) { record = __builtin_frame_address(0); descend(n); }
        int main(int argc, char **argv) { victim(atoi(argv[1])); }";
    let mut target = Target::from_text("cc", source, DEBUG);
    for depth in ["0", "30", "5000"] {
        target = target.with_args([depth]);
        let (report, _) = target.json("check", &[], 1);
        let failed: Vec<_> = list(&report["laws"]).iter().map(|law| number(&law["failed"])).collect();
        assert_eq!(failed, [0, 4, 4, 0, 0], "{depth}: {report}");
        assert_eq!(report["damage"][0]["slots"][0]["function"], "victim");
    }
}

#[test]
fn a_departure_in_an_old_frame_counts_at_every_event_above_it() {
    let source = "int descend(int n) { return n ? descend(n - 1) + 1 : 0; }
        __attribute__((optimize(\"omit-frame-pointer\"))) int bare(void) { return descend(99) + 1; }
        int main(void) { return bare() - 100; }";
    let (report, _) = Target::from_text("cc", source, DEBUG).json("check", &[], 0);
    assert_eq!(departures(&report), ["no_frame_pointer: bare"]);
    assert_eq!(report["laws"][2]["explained"], 200, "{report}");
}

#[test]
fn untraced_frames_between_activations_are_walked_too() {
    let source = "void leaf(void) {}
        void skipped(int n) { leaf(); if (n) skipped(n - 1); leaf(); }
        int main(void) { skipped(499); }";
    let (report, _) = Target::from_text("cc", source, DEBUG).json("check", &["--skip", "skipped"], 0);
    assert_eq!([&report["laws"][1]["checked"], &report["laws"][2]["checked"]], [2002, 2002]);
    assert_eq!(report["departures"], json!([]));
}

#[test]
fn each_departure_is_explained_and_is_no_failure() {
    let shows = |target: Target, options: &[&str], departure: &str, law: Option<&str>| {
        let (report, _) = target.json("check", options, 0);
        assert!(departures(&report).iter().any(|found| found == departure), "{report}");
        let departed = laws_where(&report, |law| law["holds"] == false);
        assert!(law.is_none_or(|law| departed.contains(&law)), "{report}");
    };
    shows(Target::sample("fib"), &["--cflags=-fomit-frame-pointer"], "no_frame_pointer: fib", Some("walks_agree"));
    shows(Target::sample("tail_call"), &[], "tail_call: square_next", Some("stack_is_path"));
    shows(Target::sample("parser"), &["--cflags=-O2"], "inlined: number", None);
    shows(Target::sample("longjmp"), &[], "longjmp: inner", Some("nesting"));
    shows(Target::sample("signal"), &[], "signal: handler", Some("returns_to_caller"));
    shows(Case::load("stacks_inside_frame").build(), &[], "stack_switch: body", Some("nesting"));
    shows(Case::load("alternate_stack_above").build(), &[], "signal: handler", Some("grows_down_aligned"));
    shows(lawless("leaf"), &[], "unaligned_leaf: leaf", Some("grows_down_aligned"));
}

#[test]
#[ignore = "needs g++"]
fn an_exception_is_explained() {
    let (report, _) = Case::load("cxx_unwind_cleanup").build().json("check", &[], 0);
    assert!(departures(&report).iter().any(|found| found.starts_with("exception: ")), "{report}");
}

#[test]
fn finer_detail_and_narrower_tracing_raise_no_alarm() {
    let options: [&[&str]; 4] =
        [&["--detail", "instructions"], &["--detail", "lines"], &["--libcalls"], &["--skip", "*e*"]];
    for name in ["tail_chain", "nested_handlers_jump", "callback_tail_calls_libc", "realigned_stack", "coroutines"] {
        let target = Case::load(name).build();
        for options in options {
            target.json("check", options, 0);
        }
    }
}

#[test]
fn damage_is_as_the_program_itself_reports_it() {
    let source = fs::read_to_string(project_file("tests/programs/vandal.c")).unwrap();
    let line = source.lines().position(|line| line.ends_with("// the write")).unwrap() + 1;
    let slots = [
        ("return_address", "return_address"),
        ("rbp", "saved_register"),
        ("rbx", "saved_register"),
        ("canary", "canary"),
    ];
    for (what, role) in slots {
        let (report, outcome) = vandal(what).json("check", &["--streams", "inherit"], 1);
        let [incident] = list(&report["damage"]) else { panic!("{report}") };
        let printed = outcome.stdout.replace("(nil)", "0x0");
        let printed: Vec<_> = printed.split_whitespace().collect();
        let slot = json!({
            "address": printed[0], "before": printed[1], "after": printed[2],
            "role": role, "name": (what != role).then_some(what), "function": "victim",
        });
        assert_eq!(incident["slots"], json!([slot]));
        assert_eq!(incident["line"], format!("vandal.c:{line}"));
        assert_eq!(incident["above"], "char buffer[24]");
        let callers: Vec<_> = list(&incident["callers"]).iter().map(|caller| &caller["function"]).collect();
        assert_eq!(callers, ["poke", "victim", "outer", "main"]);
        assert_eq!(incident["returned_to"], json!((what == "return_address").then_some(printed[2])));
        assert!(departures(&report).iter().all(|found| !found.starts_with("unexplained")), "{report}");
    }
}

#[test]
fn damage_lies_between_two_events() {
    let (report, _) = vandal("rbx").json("check", &["--streams", "inherit"], 1);
    let incident = &report["damage"][0];
    assert_eq!([&incident["intact_at"]["seq"], &incident["found_at"]["seq"]], [4, 5]);
    let words = ["intact_at", "found_at"].map(|key| incident[key]["event"].as_str().unwrap());
    assert!(words[0].starts_with("call poke(") && words[1].starts_with("return poke("), "{words:?}");
}

#[test]
fn a_slot_that_is_rewritten_unchanged_is_still_watched() {
    let source = "#include <stdlib.h>
        void put(void **slot, void *value) { *slot = value; }
        void victim(void) {
            void **record = __builtin_frame_address(0);
            put(record, *record);
            put(record, 0);
            exit(0);
        }
        int main(void) { victim(); }";
    let (report, _) = Target::from_text("cc", source, DEBUG).json("check", &[], 1);
    let [incident] = list(&report["damage"]) else { panic!("{report}") };
    assert_eq!([&incident["intact_at"]["seq"], &incident["found_at"]["seq"]], [5, 6]);
    assert_eq!(report["laws"][2]["failed"], 1, "{report}");
}

#[test]
fn damage_to_another_threads_stack_is_found_in_either_direction() {
    let source = "#include <pthread.h>
        #include <stdlib.h>
        pthread_barrier_t barrier;
        void **record;
        void tick(void) {}
        void victim(void) {
            record = __builtin_frame_address(0);
            pthread_barrier_wait(&barrier);
            pthread_barrier_wait(&barrier);
            tick();
            exit(0);
        }
        void *play(void *is_victim) {
            if (is_victim) victim();
            pthread_barrier_wait(&barrier);
            *record = 0;
            pthread_barrier_wait(&barrier);
            return (void *)(long)pthread_barrier_wait(&barrier);
        }
        int main(int argc, char **argv) {
            pthread_t thread;
            pthread_barrier_init(&barrier, 0, 2);
            pthread_create(&thread, 0, play, *argv[1] == '2' ? argv : 0);
            play(*argv[1] == '1' ? argv : 0);
        }";
    let mut target = Target::from_text("cc", source, &[DEBUG, &["-pthread"]].concat());
    for thread in [1, 2] {
        target = target.with_args([thread.to_string()]);
        let (report, _) = target.json("check", &[], 1);
        let [incident] = list(&report["damage"]) else { panic!("{report}") };
        assert_eq!((number(&incident["thread"]), &incident["slots"][0]["function"]), (thread, &json!("victim")));
        assert!(incident["line"].as_str().unwrap().ends_with(".c:16"), "{report}");
    }
}

#[test]
fn a_constant_index_can_hit_the_canary() {
    let source = "void victim(void) {
            long one[1] = {1};
            one[1] = 2;
        }
        int main(void) { victim(); }";
    let flags = [DEBUG, &["-fstack-protector-all", "-w"]].concat();
    let (report, _) = Target::from_text("cc", source, &flags).json("check", &[], 1);
    let incident = &report["damage"][0];
    assert_eq!([&incident["slots"][0]["role"], &incident["slots"][0]["after"]], ["canary", "0x2"], "{report}");
    assert!(incident["line"].as_str().unwrap().ends_with(".c:3"), "{report}");
}

#[test]
fn show_gives_the_account_of_a_crash() {
    let page = Target::named("sample:overrun").text("show", &[]);
    for part in ["return address of greet", "main+", "\", Counte\"", "char buffer[8]", "called at overrun.c:14"] {
        assert!(page.split_once("Stack damage").unwrap().1.contains(part), "{part}: {page}");
    }
}

#[test]
fn show_finds_the_damage_of_a_long_run() {
    let source = "#include <string.h>
        int idle(int n) { return n; }
        void smash(char *text) { char small[8]; strcpy(small, text); }
        int main(void) { for (int n = 0; n < 9000; n++) idle(n); smash(\"0123456789abcdefZZZZZZZ\"); }";
    let page = Target::from_text("cc", source, &[DEBUG, &["-fno-stack-protector"]].concat()).text("show", &[]);
    assert!(page.contains("return address of smash") && page.contains("\"ZZZZZZZ\""), "{page}");
}

#[test]
fn the_line_and_the_library_call_are_named_early_and_late() {
    let source = r#"#include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        int idle(int n) { return n; }
        int compare(const void *a, const void *b) { return *(char *)b - *(char *)a; }
        void smash(char how, char *text, int length, int *pipe) {
            char small[8];
            if (how == 'c') strcpy(small, text);
            if (how == 's') sscanf(text, "%s", small);
            if (how == 'r') read(pipe[0], small, length);
            if (how == 'q') qsort(small, length, 1, compare);
            if (how == 'l') while (length--) text = small + length, *text = 'x';
            _exit(0);
        }
        int main(int argc, char **argv) {
            int ends[2];
            pipe(ends), write(ends[1], "0123456789abcdefZZZZZZZ", 24);
            for (int n = atoi(argv[2]); n > 0; n--) idle(n);
            smash(*argv[1], "0123456789abcdefZZZZZZZ", 24, ends);
        }"#;
    let mut target = Target::from_text("cc", source, &[DEBUG, &["-fno-stack-protector", "-w"]].concat());
    let culprits = [
        ("c", 9, Some("strcpy")),
        ("s", 10, Some("sscanf")),
        ("r", 11, Some("read")),
        ("q", 12, Some("qsort")),
        ("l", 13, None),
    ];
    for ((how, line, call), idle_calls) in culprits.into_iter().flat_map(|it| [(it, "0"), (it, "6000")]) {
        target = target.with_args([how, idle_calls]);
        let (report, _) = target.json("check", &[], 1);
        let incident = &report["damage"][0];
        assert!(incident["line"].as_str().is_some_and(|it| it.ends_with(&format!(".c:{line}"))), "{how}: {report}");
        assert_eq!(incident["library_call"].as_str(), call, "{report}");
        let page = target.text("show", &[]);
        let account = page.split_once("Stack damage").unwrap().1;
        assert!(account.contains(&format!(".c:{line}\n")), "{page}");
        assert!(call.is_none_or(|call| account.contains(&format!("Writer   {call},"))), "{page}");
    }
}

#[test]
fn a_runaway_recursion_is_checked_at_every_call() {
    let (report, _) = Target::named("sample:endless").json("check", &["--stack-size", "256K"], 1);
    let [paths, chains, calls] = [1, 2, 4].map(|law| number(&report["laws"][law]["checked"]));
    assert!(calls > 7000 && paths == calls && chains == calls, "{report}");
    assert_eq!(departures(&report), ["killed: sum_even", "killed: main"]);
}

#[test]
fn a_long_chain_of_tail_calls_is_one_frame() {
    let source = "int odd(int n);
        __attribute__((noinline)) int even(int n) { return n ? odd(n - 1) : 1; }
        __attribute__((noinline)) int odd(int n) { return n ? even(n - 1) : 0; }
        int main(int argc, char **argv) { return 7 * even(49999 + argc); }";
    let (report, _) = Target::from_text("cc", source, &["-g", "-O2"]).json("check", &[], 0);
    assert_eq!(report["laws"][4]["explained"], 50_000, "{report}");
}

#[test]
fn a_library_may_switch_between_small_stacks_that_lie_side_by_side() {
    let library = "#include <ucontext.h>
        static ucontext_t home, contexts[3];
        static char stacks[3][6000];
        static int current;
        void create(int n, void (*body)(void)) {
            getcontext(&contexts[n]);
            contexts[n].uc_stack = (stack_t){.ss_sp = stacks[n], .ss_size = sizeof stacks[n]};
            makecontext(&contexts[n], body, 0);
        }
        void resume(int n) { swapcontext(&home, &contexts[current = n]); }
        void yield(void) { swapcontext(&contexts[current], &home); }";
    let source = "void create(int, void (*)(void)), resume(int), yield(void);
        void step(void) { yield(); }
        void body(void) { for (;;) step(); }
        void drive(int n) { resume(n); }
        int main(void) {
            for (int n = 0; n < 3; n++) create(n, body);
            for (int n = 9; n > 0; n--) drive(n % 3);
        }";
    let library = Target::from_text("cc", library, &["-shared", "-fPIC", "-Wl,-z,now"]);
    let target = Target::from_text("cc", source, &[DEBUG, &[library.path.to_str().unwrap()]].concat());
    let (report, _) = target.json("check", &[], 0);
    assert!(departures(&report).contains(&"stack_switch: body".to_owned()), "{report}");
}

#[test]
#[ignore = "needs musl-tools"]
fn musl_may_cancel_a_thread_at_any_instruction() {
    let source = "#include <pthread.h>
        volatile int is_spinning;
        void clean(void *unused) {}
        void spin(void) { for (is_spinning = 1;;); }
        void *work(void *unused) {
            pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, 0);
            pthread_cleanup_push(clean, 0);
            spin();
            pthread_cleanup_pop(0);
        }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, 0, work, 0);
            while (!is_spinning) sched_yield();
            pthread_cancel(thread);
            return pthread_join(thread, 0);
        }";
    let (report, _) = Target::from_text("musl-gcc", source, DEBUG).json("check", &[], 0);
    assert!(departures(&report).contains(&"exit: spin".to_owned()), "{report}");
}

#[test]
fn damage_that_no_other_rule_accounts_for_is_a_finding() {
    let (report, _) = vandal("rbx").json("check", &["--streams", "inherit"], 1);
    let [finding] = list(&report["findings"]) else { panic!("{report}") };
    assert_eq!(format!("vandal.c:{}", finding["line"]), report["damage"][0]["line"].as_str().unwrap());
    assert_eq!([&finding["kind"], &finding["subject"]], ["overwrite", "rbx"]);
}
