//! `tui`, driven through a pty.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::pty::openpty;
use nix::sys::signal::{Signal, kill};
use nix::sys::termios::{FlowArg, LocalFlags, tcflow, tcgetattr};
use stacklens::report::timeline::{Action, Grain, Sentence, Thread, Timeline};

use crate::support::{DEBUG, Launch, Running, Target, wait_until};

pub struct Terminal {
    master: File,
    slave: File,
    parser: vt100::Parser,
    running: Option<Running>,
}

impl Terminal {
    /// Starts `tui` with the program's input redirected.
    fn start(target: &Target, input: &str, no_color: &str) -> Self {
        fs::write(target.file("input"), input).unwrap();
        let mut command = target.tool("setsid");
        command.args(["--ctty", "sh", "-c", r#"exec "$0" tui "$1" <input"#, env!("CARGO_BIN_EXE_stacklens")]);
        Self::around(command.arg(&target.path).env("NO_COLOR", no_color))
    }

    /// Starts `tui` with `options`, which may end with the program's arguments.
    pub fn with_options(target: &Target, options: &[&str]) -> Self {
        let mut command = target.tool("setsid");
        Self::around(command.args(["--ctty", env!("CARGO_BIN_EXE_stacklens"), "tui"]).arg(&target.path).args(options))
    }

    /// Starts a command on 80×24, and waits for the stepper's first screen.
    fn around(command: &mut Command) -> Self {
        let pty = openpty(None, None).unwrap();
        fcntl(&pty.master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
        for end in [&pty.master, &pty.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        let mut terminal =
            Self { master: pty.master.into(), slave: pty.slave.into(), parser: Default::default(), running: None };
        terminal.resize(80, 24);
        command.env("TERM", "xterm").stdin(terminal.stream());
        terminal.running = Some(command.start(Some(terminal.stream())));
        terminal.press("", &["q quit"]);
        terminal
    }

    fn stream(&self) -> Stdio {
        self.slave.try_clone().unwrap().into()
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        self.parser.screen_mut().set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        let size = ["cols".to_owned(), columns.to_string(), "rows".to_owned(), rows.to_string()];
        Command::new("stty").args(size).stdin(self.stream()).run().succeeds();
    }

    pub fn screen(&mut self) -> &vt100::Screen {
        let mut bytes = Vec::new();
        // It ends by saying that it would block.
        self.master.read_to_end(&mut bytes).ok();
        self.parser.process(&bytes);
        self.parser.screen()
    }

    /// Types `keys`, and waits until the screen has all of `texts`.
    #[track_caller]
    pub fn press(&mut self, keys: &str, texts: &[&str]) {
        self.master.write_all(keys.as_bytes()).unwrap();
        wait_until(&format!("{texts:?}"), || texts.iter().all(|text| self.screen().contents().contains(text)));
    }

    fn has_colour(&mut self) -> bool {
        let screen = self.screen();
        (0..24 * 80).any(|at| screen.cell(at / 80, at % 80).unwrap().fgcolor() != vt100::Color::Default)
    }

    #[track_caller]
    fn ends_restored(mut self, code: i32) {
        self.running.take().unwrap().finish().exits(code);
        wait_until("the usual screen", || !self.screen().alternate_screen() && !self.screen().hide_cursor());
        assert!(tcgetattr(&self.master).unwrap().local_flags.contains(LocalFlags::ICANON | LocalFlags::ECHO));
    }
}

#[test]
fn keys_step_through_the_run_at_any_size() {
    let mut terminal = Terminal::start(&Target::named("sample:fib"), "", "");
    terminal.press("cd", &["depth 4", "┌ fib(1)", "saved rbp → fib(2)", "◄ rsp", "2 waiting"]);
    assert!(terminal.has_colour());
    terminal.press("\x1b[C", &["fib(1) returns 1", "fib(1) = 1"]);
    terminal.press("UU", &["depth 3", "called fib(2)"]);
    terminal.press("o", &["fib(2) returns 1"]);
    terminal.press("\t\t\t\t\x1b[B\x1b[B\r", &["called fib(0)", "┌ fib(0)", "●", "saved rbp → fib(2)", "◄ rsp"]);
    let screen = terminal.screen().contents();
    let link = screen.lines().find(|row| row.contains("saved rbp → fib(2)")).unwrap();
    assert!(link.contains('●'), "it is new, though fib(1) had the same word there: {screen}");
    terminal.press("b", &["link to the caller"]);
    terminal.press("?", &["Over calls"]);
    terminal.resize(20, 5);
    terminal.press("", &["small"]);
    terminal.resize(150, 40);
    terminal.press("", &["Over calls"]);
    terminal.press("?bi", &["Assembly fib", "Activation tree", "┌ main"]);
    terminal.press("q", &[]);
    terminal.ends_restored(0);
}

#[test]
fn keys_that_come_with_a_resize_or_in_a_burst_are_all_taken() {
    let mut terminal = Terminal::start(&Target::named("sample:fib"), "", "");
    // While it cannot draw, the next resize and the key pile up, and it finds both at once.
    tcflow(&terminal.slave, FlowArg::TCOOFF).unwrap();
    terminal.resize(100, 30);
    terminal.resize(120, 40);
    terminal.press("d", &[]);
    tcflow(&terminal.slave, FlowArg::TCOON).unwrap();
    terminal.press("", &["depth 4"]);
    terminal.press(&format!("{}?", "\x1b[A".repeat(400)), &["Over calls"]);
}

#[test]
fn the_heap_is_an_outline_whose_fields_lead_to_their_stores() {
    let mut terminal = Terminal::with_options(&Target::program("linked.c"), &["--from", "line:40"]);
    terminal.resize(200, 60);
    terminal.press("", &["Statics and heap", "✖ item#3 freed", "→ item#2", "node#4 key 50"]);
    terminal.press("w", &["Choose a slot"]);
    terminal.press("\t", &[]);
    terminal.press(&"\x1b[A".repeat(40), &["struct item *head 8 B at"]);
    terminal.press("w", &["Line 38 set head to →item#2"]);
    terminal.press("w", &["Line 15 set head to →item#3"]);
    terminal.press("WW", &["No later step stores to it."]);
}

#[test]
fn looking_at_the_other_threads_and_back_changes_nothing() {
    let source = "#include <pthread.h>
        int twice(int n) { return 2 * n; }
        void *work(void *it) { twice(4); return it; }
        int main(void) { pthread_t thread; pthread_create(&thread, 0, work, 0); pthread_join(thread, 0); }";
    let mut terminal = Terminal::with_options(&Target::from_text("cc", source, DEBUG), &["--from", "return:twice"]);
    terminal.press("", &["Thread 2", "twice(4) returns 8"]);
    terminal.press("t", &["Thread 1", "┌ main"]);
    terminal.press("t", &["Thread 2", "twice(4) returns 8"]);
}

#[test]
fn escape_codes_stay_text_while_the_program_has_its_own_input() {
    let source = "#include <stdio.h>\nint main(void) { // \x1b[31m\n char line[16]; puts(fgets(line, 16, stdin)); }";
    let mut target = Target::from_text("cc", "int main(void) {}", DEBUG);
    target.path = target.file("\x1b[32m.c");
    fs::write(&target.path, source).unwrap();
    let mut terminal = Terminal::start(&target, "\x1b[33mq", "1");
    terminal.press("", &[r"// \u{1b}[31m", r"\u{1b}[32m.c"]);
    terminal.press("\x1b[F", &["exited", r"\u{1b}[33mq"]);
    terminal.press("p", &["┌ main"]);
    assert!(!terminal.has_colour());
    terminal.press("\x03", &[]);
    terminal.ends_restored(0);
}

#[test]
fn a_signal_to_quit_restores_the_terminal() {
    let target = Target::compile("cc", "samples/swap.c", DEBUG);
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP] {
        let terminal = Terminal::start(&target, "", "");
        kill(terminal.running.as_ref().unwrap().pid(), signal).unwrap();
        terminal.ends_restored(128 + signal as i32);
    }
}

/// No run is known to make it panic, so this test runs itself again, to show a timeline whose last step is broken.
#[test]
fn a_panic_restores_the_terminal() {
    const INSIDE: &str = "SHOW_BROKEN_TIMELINE";
    if std::env::var_os(INSIDE).is_some() {
        let threads = vec![Thread { number: 0, process: 1 }];
        let mut timeline = Timeline { steps: vec![0, 1], grains: vec![Grain::Call], threads, ..Timeline::default() };
        timeline.actions.extend([0, 1].map(|sentence| Action { grains: Grain::ALL, sentence, ..Action::default() }));
        timeline.sentences.push(Sentence::default());
        timeline.places.insert(Default::default());
        timeline.lists.insert(Vec::new());
        return stacklens::view::tui::run(&timeline, true).unwrap();
    }
    let mut command = Command::new("setsid");
    command.arg("--ctty").arg(std::env::current_exe().unwrap()).env(INSIDE, "1").env("RUST_BACKTRACE", "0");
    let mut terminal = Terminal::around(command.args(["--exact", "tui::a_panic_restores_the_terminal"]));
    assert!(terminal.screen().alternate_screen() && terminal.screen().hide_cursor());
    terminal.press("\x1b[F", &["panicked at"]);
    terminal.ends_restored(101);
}

#[test]
fn it_refuses_without_a_terminal() {
    let outcome = Target::named("sample:fib").command("tui", &[]).run().exits(2);
    assert!(outcome.stderr.contains("needs a terminal") && outcome.stdout.is_empty());
}

#[test]
fn it_opens_at_the_step_of_from_and_says_that_the_log_ended() {
    let target = Target::compile("cc", "samples/fib.c", DEBUG);
    let options = ["--max-steps", "20000", "--from", "900", "--steps", "9", "--", "22"];
    let mut terminal = Terminal::with_options(&target, &options);
    terminal.press("", &["Step 900 ", "The write log ended at the limit of 20,000 steps"]);
    terminal.press("q", &[]);
    terminal.ends_restored(0);
}
