//! Control that goes where no call or return takes it: the program runs unchanged, and nothing false is said of it.

use crate::support::{DEBUG, Kind, Launch, Target};

#[test]
fn a_function_can_be_entered_in_its_middle() {
    for flags in [["-fPIE", "-pie"], ["-fno-PIE", "-no-pie"]] {
        let target = Target::compile("cc", "tests/programs/side_entries.c", &flags);
        let trace = target.trace(&["--streams", "inherit"]);
        assert_eq!((trace.outcome.stdout.as_str(), trace.end().as_str()), ("7 8 9\n", "exit 0"));
    }
}

#[test]
fn interrupted_code_can_be_resumed_without_sigreturn() {
    let target = Target::program("diverted.c");
    let trace = target.trace_once(&["--streams", "inherit", "--probes", "jump"]);
    assert_eq!((trace.outcome.stdout.as_str(), trace.end().as_str()), ("21\n21\n", "exit 0"));
    assert_eq!(trace.counts()["load_all"], 2);
}

#[test]
fn a_restorer_of_the_programs_own_is_no_call_and_leads_to_the_interrupted_frames() {
    for flags in [["-DON_STACK=0", "-DREGISTER=eax"], ["-DON_STACK=SA_ONSTACK", "-DREGISTER=rax"]] {
        let target = Target::compile("cc", "tests/programs/own_restorer.c", &[DEBUG, &flags].concat());
        let trace = target.trace(&[]);
        assert_eq!(trace.forests(), ["main(work(handler after handler))"], "{flags:?}");
        assert!(trace.unwinds().is_empty(), "{:?}", trace.unwinds());
        target.command("check", &[]).run().succeeds();
        target.command("depth", &[]).run().succeeds();
        let frames = target.command("frames", &["--at", "call:handler"]).run().succeeds().stdout;
        assert!(frames.contains("int secret") && !frames.contains("no longer leads"), "{frames}");
    }
}

#[test]
fn small_stacks_side_by_side_are_told_apart() {
    for sized in ["-DSIZED", "-USIZED"] {
        let target = Target::compile("cc", "tests/programs/small_stacks.c", &[DEBUG, &[sized]].concat());
        let trace = target.trace(&[]);
        let of = |function: &'static str| trace.calls().filter(move |call| call.function == function);
        let workers: Vec<_> = of("worker").map(|call| (call.stack, call.parent)).collect();
        assert_eq!(workers, [(2, None), (3, None), (4, None)], "{sized}");
        let parents: Vec<_> = of("add").map(|call| call.parent).collect();
        assert_eq!(parents, of("worker").map(|call| Some(call.id)).collect::<Vec<_>>().repeat(2), "{sized}");
        assert!(trace.unwinds().iter().all(|unwind| unwind.ends_with(": exit")), "{:?}", trace.unwinds());
        target.command("check", &[]).run().succeeds();
    }
}

#[test]
fn labels_that_run_on_loop_or_share_an_epilogue_lose_no_frame() {
    let text = r#"__asm__(".text; .globl main, twice, once, count, again, outer, other\n"
        "main: push %rbx; mov $3, %edi; call twice; mov %eax, %edi; call count; call outer; pop %rbx; xor %eax, %eax; ret\n"
        "twice: add %edi, %edi\n"
        "once: lea 1(%rdi), %eax; ret\n"
        "count: push %rbx; mov %edi, %ebx\n"
        "again: dec %ebx; jnz again; pop %rbx; ret\n"
        "outer: push %rbx; jmp 1f\n"
        "other: push %rbx; xor %eax, %eax; 1: pop %rbx; ret\n");"#;
    let target = Target::from_text("cc", text, &[]);
    let trace = target.trace(&[]);
    assert_eq!(trace.forests(), ["main(twice(once) count outer)"]);
    assert!(trace.events.iter().all(|event| !matches!(event.kind, Kind::Unwind { .. })));
    target.command("check", &[]).run().succeeds();
}

#[test]
fn a_function_may_end_in_a_call_just_before_the_entry_point() {
    let text = r#"#include <stdlib.h>
        void finish(void) { exit(0); }
        __asm__(".text; .globl main, start; .type main, @function; .type start, @function\n"
            "main: .cfi_startproc; push %rbx; .cfi_def_cfa_offset 16; call finish; .cfi_endproc; .size main, . - main\n"
            "start: jmp _start; .size start, . - start\n");"#;
    let target = Target::from_text("cc", text, &["-Wl,--entry=start"]);
    let (report, _) = target.json("check", &["--skip", "start"], 0);
    assert_eq!(report["laws"][1]["holds"], true, "{report}");
}

#[test]
fn a_thread_that_spins_through_probes_starves_no_other() {
    let text = "#include <pthread.h>\n#include <unistd.h>\nvolatile int done;\nint is_done(void) { return done; }\n\
                void *work(void *p) { for (int i = 0; i < 3; i++) getppid(); done = 1; return p; }\n\
                int main(void) { pthread_t t; pthread_create(&t, 0, work, 0); while (!is_done()) {} return pthread_join(t, 0); }";
    let (report, _) = Target::from_text("cc", text, &["-g", "-pthread"]).json("depth", &[], 0);
    assert_eq!(report["threads"].as_array().unwrap().len(), 2);
}

#[test]
#[ignore = "needs go"]
fn a_go_program_runs_unchanged_and_has_no_overflow() {
    let text = "package main\nimport \"fmt\"\n\
        //go:noinline\nfunc down(n int) int { var room [64]int; room[n%64] = 1; if n == 0 { return 0 }; return down(n-1) + room[n%64] }\n\
        func main() { done := make(chan int); for i := 0; i < 4; i++ { go func() { done <- down(2000) }() }\n\
        fmt.Println(<-done + <-done + <-done + <-done) }\n";
    let mut target = Target::source("down.go", text);
    target.tool("go").args(["build", "-trimpath", "down.go"]).run().succeeds();
    target.path = target.file("down");
    for _ in 0..3 {
        let (report, outcome) = target.json("depth", &[], 0);
        assert_eq!(outcome.stdout, "8000\n", "{outcome:?}");
        // Go takes the stacks of its other threads from its heap, where nothing shows their ends.
        let limits: Vec<_> = report["threads"].as_array().unwrap().iter().map(|it| &it["stack_bytes"]).collect();
        assert!(limits.len() > 1 && limits[1..].iter().all(|limit| limit.is_null()), "{limits:?}");
    }
    assert_eq!(target.json("check", &[], 0).0["findings"], serde_json::json!([]));
}
