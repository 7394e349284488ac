//! A traced program does what it does untraced, on machines that allow a tracer less than usual too.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{DEBUG, Launch, Outcome, Target};
use crate::system_calls::many_calls;

const STACKLENS: &str = env!("CARGO_BIN_EXE_stacklens");

/// The program must print `expected` untraced, and under both kinds of probe.
#[track_caller]
fn assert_prints(target: &Target, expected: &str) {
    assert_eq!(target.native().stdout, expected, "untraced");
    for probes in ["jump", "trap"] {
        assert_eq!(
            target.trace_once(&["--probes", probes, "--streams", "inherit"]).outcome.stdout,
            expected,
            "{probes}"
        );
    }
}

/// Runs `command` through `tests/programs/restrict.c`.
fn restricted(restriction: &str, command: &Command) -> Outcome {
    let launcher = Target::program("restrict.c");
    let mut line = launcher.tool(&launcher.path);
    line.current_dir(command.get_current_dir().unwrap());
    line.arg(restriction).arg(command.get_program()).args(command.get_args()).run()
}

#[test]
fn an_ignored_signal_breaks_off_no_wait_and_no_write() {
    let mut target = Target::program("waits.c");
    for (way, expected) in [
        ("epoll", "0 0\n"),
        ("sigtimedwait", "-1 11\n"),
        ("semaphore", "-1 11\n"),
        ("socket", "-1 11\n"),
        ("answered", "5 0\n"),
        ("write", "1048576 0\n"),
    ] {
        target = target.with_args([way]);
        assert_prints(&target, expected);
    }
}

#[test]
fn an_ignored_signal_changes_the_length_of_no_datagram_and_no_read_of_a_terminal() {
    let mut target = Target::program("lengths.c");
    for (way, expected) in [("datagram", "0 not of 3 bytes\n"), ("terminal", "0 not of 6 bytes\n")] {
        target = target.with_args([way]);
        assert_prints(&target, expected);
    }
}

#[test]
fn a_handled_signal_still_breaks_off_a_wait() {
    assert_prints(&Target::program("waits.c").with_args(["handled"]), "-1 4\n");
}

#[test]
fn a_signal_for_the_process_goes_to_the_thread_that_it_would_untraced() {
    let mut target = Target::program("addressed.c");
    for way in ["alarm", "kill", "queue", "child", "blocked", "thread"] {
        target = target.with_args([way]);
        let expected = "20 handled, 0 by a wrong thread, 0 with a wrong sender\n";
        assert_eq!(target.native().stdout, expected, "{way}");
        for detail in ["calls", "lines"] {
            let outcome = target.command("record", &["--detail", detail, "-o", "run.stacklens"]).run();
            assert_eq!(outcome.stdout, expected, "{way} {detail}");
        }
    }
}

#[test]
fn a_limit_on_memory_is_left_to_the_program() {
    let mut target = Target::program("limited.c");
    for way in ["setrlimit", "exec", "prlimit", "data"] {
        target = target.with_args([way]);
        assert_prints(&target, "1 0\n");
    }
}

#[test]
fn calls_are_all_seen_after_the_pool_has_shrunk() {
    let counts = Target::program("limited.c").with_args(["setrlimit"]).trace_once(&[]).counts();
    assert_eq!((counts["main"], counts["worker"], counts["can_map"]), (1, 4, 2));
}

#[test]
fn mlockall_has_room() {
    assert_prints(&Target::program("limited.c").with_args(["mlockall"]), "0\n1 1\n");
}

#[test]
fn a_program_with_no_file_descriptor_to_spare_is_traced() {
    let text = "#include <sys/resource.h>\n#include <unistd.h>\nint twice(int n) { return 2 * n; }\n\
                int main(int argc, char **argv) { if (argc > 1) return twice(21);\n\
                setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}); execl(*argv, *argv, \"again\", (char *)0); }";
    let script = Target::from_text("cc", text, &["-g", "-static"]).trace_once(&[]).script(1);
    assert!(script.contains(&"return twice = 42".to_owned()), "{script:?}");
}

#[test]
fn ignored_and_blocked_signals_and_limits_are_inherited() {
    let target = Target::source(
        "state.c",
        "#include <signal.h>\n#include <stdio.h>\n#include <sys/resource.h>\n\
         int main(void) { sigset_t set; struct rlimit files; sigprocmask(0, 0, &set); getrlimit(RLIMIT_NOFILE, &files);\n\
         for (int n = 1; n < 32; n++) if (signal(n, SIG_DFL) == SIG_IGN) printf(\"%d \", n);\n\
         printf(\"%d %ld\\n\", sigismember(&set, SIGUSR2), (long)files.rlim_cur); }",
    );
    let command = target.command("tree", &["--streams", "inherit", "-o", "tree.txt"]);
    assert_eq!(restricted("signals", &command).succeeds().stdout, "1 2 13 17 1 200\n");
}

#[test]
fn neither_process_vm_readv_nor_a_new_kernel_is_needed() {
    let target = Target::from_text("cc", "int twice(int n) { return 2 * n; } int main(void) { twice(21); }", DEBUG);
    let report = restricted("calls", &target.command("trace", &["--probes", "trap"])).succeeds().stdout;
    assert!(report.contains("twice(21)") && report.contains("42") && !report.contains("SIG"), "{report}");
}

#[test]
fn an_undumpable_program_and_its_fork_are_read_and_stay_undumpable() {
    let text = "#include <stdio.h>\n#include <sys/prctl.h>\n#include <sys/wait.h>\n#include <unistd.h>\n\
                int show(char *text) { return printf(\"%s %d\\n\", text, prctl(PR_GET_DUMPABLE)); }\n\
                int main(void) { char child[] = \"child\", parent[] = \"parent\"; prctl(PR_SET_DUMPABLE, 0);\n\
                if (fork()) wait(0), show(parent); else show(child); }";
    let target = Target::from_text("cc", text, DEBUG);
    let report = restricted("rights", &target.command("trace", &["--detail", "frames"])).succeeds().stdout;
    for expected in ["show(\"child\")", "child 0", "show(\"parent\")", "parent 0"] {
        assert!(report.contains(expected), "{expected} in {report}");
    }
    restricted("rights", &target.command("check", &[])).succeeds();

    // After many calls, `fork` has a trap in place of its `syscall`.
    let target = Target::from_text("cc", text, &[DEBUG, &[&many_calls()]].concat());
    let options = ["--detail", "calls", "--skip", "make_many_calls"];
    let report = restricted("rights", &target.command("trace", &options)).succeeds().stdout;
    assert!(report.contains("child 0") && report.contains("parent 0"), "{report}");
}

#[test]
fn a_program_can_attach_to_itself_and_is_traced_afterwards() {
    let target = Target::program("self_tracer.c");
    assert_prints(&target, "0 1 42\n");
    assert_eq!(target.trace_once(&[]).forests(), ["main(twice)"]);
}

#[test]
fn a_debugger_is_refused() {
    let outcome = Target::program("self_tracer.c").with_args(["debug"]).command("tree", &[]).run().exits(2);
    assert!(outcome.stderr.contains("only one tracer"), "{outcome:?}");
}

#[test]
#[ignore = "needs root, to give a file away"]
fn a_program_that_would_lose_its_setuid_rights_is_refused() {
    let target = Target::from_text("cc", "#include <unistd.h>\nint main(void) { return geteuid() != 65534; }", DEBUG);
    std::os::unix::fs::chown(&target.path, Some(65534), None).unwrap();
    fs::set_permissions(&target.path, fs::Permissions::from_mode(0o4755)).unwrap();
    let outcome = restricted("rights", &target.command("tree", &[])).exits(2);
    assert!(outcome.stderr.contains("without its setuid rights"), "{outcome:?}");
}

#[test]
#[ignore = "needs the AddressSanitizer runtimes of gcc and clang"]
fn address_sanitizer_keeps_its_verdict() {
    let text = "#include <pthread.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n\
                void *idle(void *kept) { for (;;) pause(); }\nvoid *lose(void *size) { malloc((size_t)size); return 0; }\n\
                int main(int argc, char **argv) { pthread_t thread; pthread_create(&thread, 0, idle, malloc(8));\n\
                if (argc > 1) pthread_create(&thread, 0, lose, (void *)77), pthread_join(thread, 0); puts(\"done\"); }";
    for compiler in ["gcc", "clang"] {
        let target = Target::from_text(compiler, text, &["-g", "-w", "-pthread", "-fsanitize=address"]);
        let record = |arguments: &[&str]| {
            let mut command = target.tool(STACKLENS);
            command.env_remove("ASAN_OPTIONS").args(["record", "./program", "-o", "run.stacklens", "--"]);
            command.args(arguments).run()
        };
        assert_eq!(record(&[]).succeeds().stdout, "done\n", "{compiler}");
        let leaked = record(&["leak"]).exits(1);
        assert!(leaked.stderr.contains("77 byte(s) leaked in 1 allocation(s)"), "{leaked:?}");
    }
}
