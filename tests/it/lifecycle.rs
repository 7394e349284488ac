//! Being a good citizen of the shell: pipes, timeouts, job control and colour.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};

use nix::pty::openpty;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use crate::support::{Launch, Running, Target, Trace, stacklens, wait_until};

/// `ticker.c` under stacklens, in a process group of their own, as a shell would start them.
struct Job {
    target: Target,
    stacklens: Running,
    program: Pid,
}

impl Job {
    fn start(probes: &str) -> Self {
        let target = Target::program("ticker.c");
        let options = ["--probes", probes, "--streams", "inherit", "-o", "events.jsonl"];
        let mut stacklens = target.command("trace", &options).process_group(0).start(None);
        stacklens.wait_for("the first tick", || target.file("pid").is_symlink());
        Self { program: pid_of(&target), target, stacklens }
    }

    fn finish(self) -> Trace {
        let outcome = self.stacklens.finish().succeeds();
        wait_until_gone(self.program);
        Trace::read(&self.target.file("events.jsonl"), outcome)
    }
}

fn each_job(test: impl Fn(Job)) {
    for probes in ["trap", "jump"] {
        println!("--probes {probes}");
        test(Job::start(probes));
    }
}

fn pid_of(ticker: &Target) -> Pid {
    let link = fs::read_link(ticker.file("pid")).unwrap();
    Pid::from_raw(link.to_str().unwrap().parse().unwrap())
}

/// The letter that `ps` shows, or none if there is no such process.
fn state(pid: Pid) -> Option<char> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.chars().next()
}

/// A zombie counts, because a container's first process may never reap it.
fn wait_until_gone(pid: Pid) {
    wait_until("the program to end", || matches!(state(pid), None | Some('Z')));
}

#[track_caller]
fn assert_report_so_far(trace: &Trace) {
    assert_eq!(trace.result(trace.call("tick", 1)), Some("1"));
    assert_eq!(trace.unwinds().last().unwrap(), "main: stopped");
    trace.assert_balanced();
}

#[test]
fn a_timeout_gives_the_report_so_far() {
    for probes in ["trap", "jump"] {
        let target = Target::program("ticker.c");
        assert_report_so_far(&target.trace_once(&["--timeout", "0.5", "--probes", probes]));
        wait_until_gone(pid_of(&target));
    }
}

const REQUESTS_TO_END: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

#[test]
fn a_signal_to_the_group_gives_the_report_so_far() {
    for signal in REQUESTS_TO_END {
        each_job(|job| {
            killpg(job.stacklens.pid(), signal).unwrap();
            assert_report_so_far(&job.finish());
        });
    }
}

#[test]
fn a_signal_to_stacklens_alone_gives_the_report_so_far() {
    for signal in REQUESTS_TO_END {
        each_job(|job| {
            kill(job.stacklens.pid(), signal).unwrap();
            assert_report_so_far(&job.finish());
        });
    }
}

#[test]
fn a_signal_that_comes_twice_ends_a_command_once() {
    for (line, code) in [("record", 143), ("check", 1), ("depth --budget 1M", 1), ("compare program", 0)] {
        let (target, words) = (Target::program("ticker.c"), Vec::from_iter(line.split(' ')));
        let mut running = target.command(words[0], &words[1..]).args(["-o", "report"]).process_group(0).start(None);
        running.wait_for("the first tick", || target.file("pid").is_symlink());
        // As `timeout` does.
        kill(running.pid(), Signal::SIGTERM).and(killpg(running.pid(), Signal::SIGTERM)).unwrap();
        running.finish().exits(code);
        assert_eq!(names_in(&target), ["pid", "program", "report"]);
    }
}

fn names_in(target: &Target) -> Vec<String> {
    let entries = fs::read_dir(target.file("")).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_signal_during_the_build_leaves_nothing_behind() {
    for signal in REQUESTS_TO_END {
        let target = Target::sample("fib");
        let compiler = "#!/bin/sh\ntouch \"$TMPDIR/half.o\"\nsleep 200 &\nln -s $! pid\nwait\n";
        fs::write(target.file("slow"), compiler).unwrap();
        fs::set_permissions(target.file("slow"), Permissions::from_mode(0o755)).unwrap();
        let mut command = target.command("html", &["--cc", "./slow", "-o", "page.html"]);
        let mut running = command.env("TMPDIR", target.file("")).start(None);
        running.wait_for("the compiler", || target.file("pid").is_symlink());
        kill(running.pid(), signal).unwrap();
        running.finish().exits(128 + signal as i32);
        wait_until_gone(pid_of(&target));
        assert_eq!(names_in(&target), ["pid", "slow"]);
    }
}

#[test]
fn a_signal_that_was_ignored_stays_ignored() {
    let target = Target::program("ticker.c");
    let mut shell = target.tool("sh");
    shell.args(["-c", "trap '' INT TERM HUP; exec \"$0\" check ./program"]).arg(stacklens().get_program());
    let mut running = shell.process_group(0).start(None);
    running.wait_for("the first tick", || target.file("pid").is_symlink());
    REQUESTS_TO_END.into_iter().for_each(|signal| killpg(running.pid(), signal).unwrap());
    File::create(target.file("stop")).unwrap();
    assert!(running.finish().succeeds().stdout.contains("exit 0"));
}

#[test]
fn killing_stacklens_leaves_no_program() {
    each_job(|job| {
        kill(job.stacklens.pid(), Signal::SIGKILL).unwrap();
        wait_until_gone(job.program);
    });
}

#[test]
fn ctrl_z_and_fg_lose_and_repeat_no_call() {
    each_job(|job| {
        let group = job.stacklens.pid();
        killpg(group, Signal::SIGTSTP).unwrap();
        wait_until("stacklens to stop", || state(group) == Some('T'));
        wait_until("the program to stop", || matches!(state(job.program), Some('t' | 'T')));
        killpg(group, Signal::SIGCONT).unwrap();
        File::create(job.target.file("stop")).unwrap();
        let trace = job.finish();
        assert_eq!(trace.outcome.stdout, format!("{}\n", trace.counts()["tick"]));
        assert_eq!(trace.end(), "exit 0");
    });
}

#[test]
fn a_closed_pipe_ends_an_endless_run_quietly() {
    let target = Target::program("ticker.c");
    let (mut reader, writer) = io::pipe().unwrap();
    let mut running = target.command("trace", &["--format", "jsonl"]).start(Some(writer.into()));
    running.wait_for("the first tick", || target.file("pid").is_symlink());
    reader.read_exact(&mut [0]).unwrap();
    drop(reader);
    let outcome = running.finish();
    assert!(outcome.status.success() || outcome.status.signal() == Some(Signal::SIGPIPE as i32), "{outcome:?}");
    assert_eq!(outcome.stderr, "");
    wait_until_gone(pid_of(&target));
}

/// What `stacklens tree` writes to a terminal, with only `variables` to say whether to colour it.
fn on_a_terminal(variables: &[(&str, &str)]) -> String {
    let terminal = openpty(None, None).unwrap();
    let target = Target::named("sample:fib");
    let mut command = target.command("tree", &[]);
    for name in ["NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE"] {
        command.env_remove(name);
    }
    command.env("TERM", "xterm").envs(variables.iter().copied());
    command.start(Some(terminal.slave.into())).finish().succeeds();
    drop(command);
    // One read, not all: commands that other tests started may hold the terminal open.
    let mut screen = [0; 4096];
    let length = File::from(terminal.master).read(&mut screen).unwrap();
    String::from_utf8_lossy(&screen[..length]).into_owned()
}

#[test]
fn colour_is_for_terminals_that_want_it() {
    assert!(on_a_terminal(&[]).contains('\x1b'));
    assert!(!on_a_terminal(&[("NO_COLOR", "1")]).contains('\x1b'));
    assert!(!Target::named("sample:fib").text("show", &[]).contains('\x1b'));
}
