//! Programs as students really write, save and run them.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::time::{Duration, SystemTime};

use crate::support::{DEBUG, Launch, Target, project_file};

#[test]
fn several_files_a_header_and_the_maths_library() {
    let target = Target::source("main.c", "#include \"root.h\"\nint main(void) { return root(49); }\n");
    fs::write(target.file("root.h"), "double root(double x);\n").unwrap();
    fs::write(target.file("root.c"), "#include <math.h>\ndouble root(double x) { return sqrt(x); }\n").unwrap();
    for flags in [&[][..], &["--cflags", "-lm"]] {
        assert_eq!(target.text("tree", &[&["root.c", "root.h"], flags].concat()), "main = 7\n└─ root(49) = 7\n");
    }
}

const ASKS: &str = r#"#include <stdio.h>
int twice(int n) { return 2 * n; }
int main(void) { int n; printf("Number? "); scanf("%d", &n); printf("%d\n", twice(n)); }
"#;

#[test]
fn piped_input_reaches_the_program() {
    let target = Target::source("asks.c", ASKS);
    fs::write(target.file("input"), "21\n").unwrap();
    let page = target.command("trace", &[]).stdin(File::open(target.file("input")).unwrap()).run().succeeds().stdout;
    assert!(page.contains("return twice(21) = 42"), "{page}");
}

#[test]
fn a_prompt_is_visible_before_typed_input() {
    let (target, pty) = (Target::source("asks.c", ASKS), nix::pty::openpty(None, None).unwrap());
    let mut shell = target.tool("sh");
    shell.args(["-c", "exec \"$0\" tree asks.c 2>&0", env!("CARGO_BIN_EXE_stacklens")]).stdin(pty.slave);
    let (running, mut terminal) = (shell.start(None), File::from(pty.master));
    drop(shell);
    let mut prompt = [0; 8];
    terminal.read_exact(&mut prompt).unwrap();
    assert_eq!(&prompt, b"Number? ");
    terminal.write_all(b"4\n").unwrap();
    assert!(running.finish().succeeds().stdout.contains("twice(4) = 8"));
}

#[test]
fn an_endless_loop_is_shown_where_it_spins() {
    let target = Target::source("spin.c", "void spin(int from) { for (;;) from++; }\nint main(void) { spin(7); }\n");
    let page = target.text("show", &["--timeout", "1"]);
    assert!(page.contains("spin(7)") && page.contains("stopped"), "{page}");
}

#[test]
fn a_flood_of_output_arrives_whole() {
    let flood = "#include <stdio.h>\nchar block[1 << 20];\nint main(void) {\n\
                 for (int i = 0; i < 5000; i++) printf(\"é%d\\n\", i);\n\
                 for (int i = 0; i < sizeof block; i++) block[i] = 'a' + i % 26;\n\
                 fwrite(block, 1, sizeof block, stdout); }";
    let target = Target::from_text("cc", flood, DEBUG);
    let events = target.events(&[]).into_iter();
    let text: String = events.filter_map(|event| event["text"].as_str().map(str::to_owned)).collect();
    assert!(text == target.native().stdout);
    assert!(target.text("show", &[]).len() < 20_000);
}

#[test]
fn source_that_has_moved_or_changed_is_not_shown_as_if_it_were_right() {
    let scratch = Target::source("fib.c", fs::read(project_file("samples/fib.c")).unwrap());
    let target = Target::compile("cc", scratch.file("fib.c"), DEBUG);
    let lines = || {
        let outcome = target.command("trace", &["--detail", "lines"]).run().succeeds();
        outcome.stdout + &outcome.stderr
    };
    assert!(lines().contains("return fib(n - 1)"));
    fs::write(scratch.file("fib.c"), "// an impostor\n".repeat(30)).unwrap();
    File::open(scratch.file("fib.c")).unwrap().set_modified(SystemTime::now() + Duration::from_secs(5)).unwrap();
    assert!(lines().contains("edited") && !lines().contains("impostor"), "{}", lines());
    drop(scratch);
    assert!(lines().contains("not found"), "{}", lines());
}

#[test]
fn files_give_the_same_result_however_they_are_saved() {
    let clean = fs::read_to_string(project_file("samples/abacus.c")).unwrap();
    let events = |name: &str, bytes: &[u8]| {
        let events = Target::source(name, bytes).events(&["--detail", "lines"]).into_iter();
        let keys = ["kind", "function", "line", "source", "text", "value", "rsp"];
        events.map(|event| keys.map(|key| event[key].to_string())).collect::<Vec<_>>()
    };
    let expected = events("abacus.c", clean.as_bytes());
    assert_eq!(events("my exercício 1.c", clean.as_bytes()), expected);
    assert_eq!(events("crlf.c", clean.replace('\n', "\r\n").as_bytes()), expected);
    assert_eq!(events("cr.c", clean.replace('\n', "\r").as_bytes()), expected);
    assert_eq!(events("bom.c", format!("\u{feff}{clean}").as_bytes()), expected);
    assert_eq!(events("latin.c", &[b"// caf\xe9 ", clean.as_bytes()].concat()), expected);
}

#[test]
fn addresses_do_not_move_with_the_environment() {
    let page = |extra: &[(&str, &str)]| {
        Target::named("sample:fib").command("show", &[]).envs(extra.iter().copied()).run().succeeds().stdout
    };
    assert_eq!(page(&[("ONE", "1")]), page(&[]));
    assert_eq!(page(&[("ONE", "a longer value"), ("TWO", "2")]), page(&[]));
}
