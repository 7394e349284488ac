//! The line that shows a long job to be alive.

use crate::support::{DEBUG, Launch, Target};
use nix::pty::openpty;
use std::{
    fs::File,
    io::{BufRead, BufReader, Write},
};

/// It makes an event every 20 ms, until it has input.
const TICKS: &str = "#include <poll.h>\n#include <stdio.h>\n\
                     int main(void) { while (!poll(&(struct pollfd){0, POLLIN}, 1, 20)) puts(\"tick\"); }";

#[test]
fn a_long_run_shows_its_progress_on_the_terminal_and_leaves_no_trace() {
    let (target, pty) = (Target::from_text("cc", TICKS, DEBUG), openpty(None, None).unwrap());
    let check = target.command("check", &[]);
    let mut shell = target.tool("sh");
    shell.args(["-c", "\"$@\" 2>&0 -o report.txt >/dev/null; echo END >&0", "sh"]);
    shell.arg(check.get_program()).args(check.get_args()).env("TERM", "xterm").stdin(pty.slave);
    let (running, mut keyboard) = (shell.start(None), File::from(pty.master));
    drop(shell);
    let (mut terminal, mut screen) = (BufReader::new(keyboard.try_clone().unwrap()), vt100::Parser::default());
    let mut read_until = |wanted: &str| {
        while !screen.screen().contents().contains(wanted) {
            let length = terminal.fill_buf().inspect(|bytes| screen.process(bytes)).unwrap().len();
            terminal.consume(length);
        }
        screen.screen().contents()
    };
    assert!(read_until("running, event ").trim_start().starts_with("running, event "));
    keyboard.write_all(b"\x04").unwrap();
    assert_eq!(read_until("END").trim(), "END");
    running.finish().succeeds();
    let report = std::fs::read_to_string(target.file("report.txt")).unwrap();
    assert!(!report.contains('\x1b') && !report.contains("Ctrl-C"), "{report}");
}
