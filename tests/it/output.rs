//! The program's own streams: captured at their step, or left alone.

use std::fs::{self, File};

use crate::support::{DEBUG, Kind, Launch, Target, Trace};

fn captured(trace: &Trace) -> String {
    let texts = trace.events.iter().filter_map(|event| match &event.kind {
        Kind::Output { text, .. } => Some(text.as_str()),
        _ => None,
    });
    texts.collect()
}

#[test]
fn each_write_appears_at_its_step() {
    let mut script = Target::program("chatter.c").trace(&[]).script(1);
    script.retain(|event| !event.starts_with("return"));
    assert_eq!(
        script,
        [
            "call main()",
            "stdout buffered\n",
            "call mark(1)",
            "stderr warning\n",
            "call mark(2)",
            "stdout no newline",
            "call mark(3)",
            "stdout two parts\n",
            "call mark(4)",
            "stdout \x1b[31m\"red\"\n",
            "exit 0",
        ]
    );
}

#[test]
fn order_holds_over_many_calls() {
    let source = r#"#include <stdio.h>
        void step(int n) { if (n % 7 == 0) printf("%d\n", n); }
        int main(void) { for (int n = 0; n < 3000; n++) step(n); }"#;
    let script = Target::from_text("cc", source, DEBUG).trace(&[]).script(1);
    let mut expected = vec!["call main()".to_owned()];
    for n in 0..3000 {
        expected.push(format!("call step({n})"));
        expected.extend((n % 7 == 0).then(|| format!("stdout {n}\n")));
        expected.push("return step".to_owned());
    }
    assert_eq!(script[..expected.len()], expected);
}

#[test]
fn a_write_larger_than_the_terminal_buffer_arrives_whole() {
    let source = r#"#include <string.h>
        #include <unistd.h>
        char text[300000];
        int main(void) { return write(1, memset(text, 'x', sizeof text), sizeof text) != sizeof text; }"#;
    let trace = Target::from_text("cc", source, DEBUG).trace(&[]);
    assert_eq!(captured(&trace).len(), 300_000);
    assert_eq!(trace.end(), "exit 0");
}

#[test]
fn writes_to_other_files_are_not_output() {
    let source = r#"#include <stdio.h>
        int main(void) { puts("seen"); freopen("log", "w", stdout); puts("unseen"); }"#;
    let target = Target::from_text("cc", source, DEBUG);
    assert_eq!(captured(&target.trace(&[])), "seen\n");
    assert_eq!(fs::read_to_string(target.file("log")).unwrap(), "unseen\n");
}

#[test]
fn inherited_streams_are_left_alone() {
    let target = Target::program("chatter.c");
    let trace = target.trace(&["--streams", "inherit"]);
    assert_eq!(trace.outcome.stdout, target.native().stdout);
    assert_eq!(trace.outcome.stderr, "warning\n");
    assert_eq!(captured(&trace), "");
}

#[test]
fn json_on_stdout_sends_inherited_output_to_stderr() {
    let options = ["--streams", "inherit", "--format", "jsonl"];
    let outcome = Target::program("chatter.c").command("trace", &options).run().succeeds();
    assert!(outcome.stderr.contains("no newlinetwo parts\nbuffered\n"), "{outcome:?}");
    for line in outcome.stdout.lines() {
        serde_json::from_str::<serde_json::Value>(line).unwrap();
    }
}

#[test]
fn a_text_report_does_not_pass_on_escape_codes() {
    let report = Target::program("chatter.c").text("trace", &[]);
    assert!(report.contains("red") && !report.contains('\x1b'), "{report}");
}

#[test]
fn stdin_belongs_to_the_program() {
    let source = r#"#include <stdio.h>
        int main(void) { int n = 0; scanf("%d", &n); printf("got %d\n", n + 1); }"#;
    let target = Target::from_text("cc", source, DEBUG);
    fs::write(target.file("input"), "41\n").unwrap();
    let input = File::open(target.file("input")).unwrap();
    let report = target.command("trace", &[]).stdin(input).run().succeeds().stdout;
    assert!(report.contains("got 42"), "{report}");
}

#[test]
fn output_reaches_the_user_once_under_every_command() {
    let source = r#"#include <stdio.h>
        int main(void) { printf("%s\n", "result"); fprintf(stderr, "%s\n", "trouble"); return 1; }"#;
    let target = Target::from_text("cc", source, DEBUG);
    let lines = |text: &str, line| text.lines().filter(|it| *it == line).count();
    let counts = |text: &str| [lines(text, "result"), lines(text, "trouble")];
    for command in ["tree", "frames", "check", "depth"] {
        let outcome = target.command(command, &["--format", "json"]).run().succeeds();
        serde_json::from_str::<serde_json::Value>(&outcome.stdout).unwrap();
        assert_eq!(counts(&outcome.stderr), [1, 1], "{outcome:?}");
    }
    for command in ["tree", "frames", "check", "depth", "html", "record"] {
        let outcome = target.command(command, &["--detail", "frames", "-o", "report"]).run();
        assert_eq!((&*outcome.stdout, &*outcome.stderr), ("result\n", "trouble\n"), "{command}");
    }
    assert_eq!(counts(&target.command("trace", &["--limit", "1"]).run().stderr), [1, 1]);
    assert_eq!(counts(&target.command("compare", &["program"]).run().stderr), [2, 2]);
    let outcome = target.command("tree", &["--format", "json", "-o", "/dev/stdout"]).run();
    assert_eq!(counts(&outcome.stderr), [1, 1]);
}

#[test]
fn tree_leaves_the_streams_alone() {
    let target = Target::from_text("cc", "#include <unistd.h>\nint main(void) { return isatty(1); }", DEBUG);
    assert_eq!(target.text("tree", &[]), "main = 0\n");
}
