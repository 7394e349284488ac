//! Where the write log ends early, and what it leaves out.

use std::fs;

use stacklens::binary::{Catalog, Files};
use stacklens::run::{Content, Cutoff, Detail, Record, Sink};
use stacklens::tracer::{self, Options};

use super::frames_from_main;
use super::process::assert_replay_agrees;
use crate::support::{DEBUG, Launch, Target};

#[test]
fn what_the_log_cannot_follow_ends_it_and_runs_as_it_would() {
    for kind in ["single-step", "write-through-proc"] {
        let target = Target::program("beyond_the_log.c").with_args([kind]);
        let comparison = assert_replay_agrees(&target, &[kind], Options::default());
        let ending = (kind, comparison.summary.cutoff);
        let has_its_cause = matches!(
            ending,
            ("single-step", Some(Cutoff::Instruction(_))) | ("write-through-proc", Some(Cutoff::UnseenWrites))
        );
        assert!(has_its_cause, "{comparison:?}");
        assert_eq!(comparison.output, target.native().stdout);
    }
}

#[test]
fn threads_go_on_unchanged_wherever_the_limit_falls_and_a_later_crash_is_captured() {
    let text = "#include <pthread.h>\n#include <stdio.h>\n\
                long fib(long n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }\n\
                void *work(void *n) { return (void *)fib((long)n); }\n\
                int main(void) { pthread_t threads[3]; long sum = 0; void *result;\n\
                for (long i = 0; i < 3; i++) pthread_create(threads + i, 0, work, (void *)(17 + i));\n\
                for (long i = 0; i < 3; i++) pthread_join(threads[i], &result), sum += (long)result;\n\
                dprintf(1, \"%ld\\n\", sum); return *(volatile int *)0; }";
    let target = Target::from_text("cc", text, &[DEBUG, &["-pthread"]].concat());
    for limit in ["1", "20000", "40000", "100000", "200000"] {
        let options = ["--at", "crash", "--max-steps", limit, "--streams", "inherit"];
        let (report, outcome) = target.json("frames", &options, 0);
        assert_eq!(outcome.stdout, "8362\n");
        assert_eq!(frames_from_main(&report)[0].variable("sum").value.as_deref(), Some("8362"));
    }
}

/// With a trap for each instruction, a slice often ends between an `int3` and its signal.
#[test]
fn threads_that_lose_their_turn_at_a_trap_go_on_where_they_were() {
    let text = "#include <pthread.h>\n#include <stdio.h>\n\
                long fib(long n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }\n\
                void *work(void *unused) { return (void *)fib(11); }\n\
                int main(void) { pthread_t threads[4]; void *result;\n\
                for (int i = 0; i < 4; i++) pthread_create(threads + i, 0, work, 0);\n\
                for (int i = 0; i < 4; i++) pthread_join(threads[i], &result), printf(\"%ld \", (long)result); }";
    let target = Target::from_text("cc", text, &[DEBUG, &["-pthread"]].concat());
    let trace = target.trace_once(&["--detail", "frames", "--probes", "trap", "--streams", "inherit"]);
    assert_eq!(trace.outcome.stdout, "89 89 89 89 ");
    assert_eq!(trace.counts()["fib"], 4 * 287);
}

#[test]
fn the_recording_of_an_endless_loop_stops_growing_at_the_limit() {
    let text = "int main(void) { for (volatile unsigned long n = 1;; n = n * 6364136223846793005 + 1) {} }";
    let target = Target::from_text("cc", text, DEBUG);
    let options = ["--detail", "instructions", "--max-steps", "100000", "--timeout", "1", "-o", "run.stacklens"];
    target.command("record", &options).run().exits(124);
    assert!(fs::metadata(target.file("run.stacklens")).unwrap().len() < 4 << 20);
}

/// Every byte of the log, before it is packed.
#[derive(Default)]
struct Logged(Vec<u8>);

impl Sink for Logged {
    fn record(&mut self, record: Record) {
        match record {
            Record::Memory { content: Content::Loaded(bytes) | Content::Written(bytes), .. } => self.0.extend(bytes),
            // What comes before is `env`, which has the value among its arguments.
            Record::Exec { .. } => self.0.clear(),
            Record::Fragment { thread, words, .. } => self.hits(thread, &words),
            _ => {}
        }
    }

    fn hits(&mut self, _: u32, words: &[u64]) {
        self.0.extend(words.iter().flat_map(|word| word.to_le_bytes()));
    }

    fn is_done(&self) -> bool {
        false
    }
}

#[test]
fn copies_of_the_environment_stay_out_of_the_log() {
    const SECRET: &str = "q7Zk2Wm9xR4vB8nT1cY6hJ3fL5dP0sGaEuXiKoMwNb";
    let text = "#include <fcntl.h>\n#include <signal.h>\n#include <string.h>\n#include <unistd.h>\n\
                void handle(int number) {}\n\
                int main(int argc, char **argv, char **envp) { char all[500]; struct sigaction unset;\n\
                unset.sa_handler = handle; unset.sa_flags = 0; sigaction(SIGUSR1, &unset, 0);\n\
                strrchr(*argv, '/'); raise(SIGUSR1);\n\
                for (; *envp; envp++) strdup(*envp), strdup(strchr(*envp, '=') + 1);\n\
                return read(open(\"/proc/self/environ\", O_RDONLY), all, sizeof all) < 0; }";
    let target = Target::from_text("cc", text, &["-g", "-w"]);
    let arguments = ["env".into(), "-i".into(), format!("A_TOKEN={SECRET}").into(), target.path.clone().into()];
    let launch =
        stacklens::process::Launch { path: "/usr/bin/env".into(), arguments: arguments.into(), ..Default::default() };
    let (options, mut logged) = (Options { detail: Detail::Instructions, ..Options::default() }, Logged::default());
    tracer::trace(&launch, &options, &Catalog::new(Files::on_disk()), &mut logged).unwrap();
    let text = String::from_utf8_lossy(&logged.0);
    assert!(text.matches("A_TOKEN=********").count() >= 3);
    for piece in (0..SECRET.len() - 4).map(|start| &SECRET[start..start + 5]) {
        assert!(!text.contains(piece), "{piece}");
    }
}
