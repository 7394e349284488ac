//! Running commands, so that a hang fails one test and leaves nothing behind.

use std::fs;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use tempfile::NamedTempFile;

/// Only a hang takes this long, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `done` holds, and fails the test if it never does.
#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep(Duration::from_millis(2));
    }
}

pub trait Launch {
    /// Starts the command; its stdout goes to `stdout` if given, else into the outcome.
    fn start(&mut self, stdout: Option<Stdio>) -> Running;

    #[track_caller]
    fn run(&mut self) -> Outcome {
        self.start(None).finish()
    }
}

impl Launch for Command {
    fn start(&mut self, redirect: Option<Stdio>) -> Running {
        // Unlike pipes, files never fill up, so nobody has to drain them.
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let command = format!("{self:?}");
        let child = self
            .stdout(redirect.unwrap_or_else(|| stdout.reopen().unwrap().into()))
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command}: {error}"));
        Running { command, child, stdout, stderr }
    }
}

/// A started command, killed when dropped.
pub struct Running {
    command: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    /// Polls until `done` holds, and fails the test at once if the command ends first.
    #[track_caller]
    pub fn wait_for(&mut self, what: &str, done: impl Fn() -> bool) {
        wait_until(what, || done() || self.child.try_wait().unwrap().is_some());
        assert!(done(), "{} ended before {what}: {:?}", self.command, fs::read_to_string(&self.stderr));
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        let mut peak_kib = 0;
        wait_until(&self.command, || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            if !has_ended {
                peak_kib = peak_kib.max(resident_peak_kib(self.child.id()).unwrap_or(0));
            }
            has_ended
        });
        let text = |file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        Outcome {
            command: self.command.clone(),
            status: self.child.wait().unwrap(),
            stdout: text(&self.stdout),
            stderr: text(&self.stderr),
            peak_kib,
        }
    }
}

fn resident_peak_kib(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail harmlessly if the command has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// The most memory that was resident, up to the last poll, without the command's children.
    pub peak_kib: u64,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(
            self.status.code() == Some(code),
            "{}\nshould exit with {code}, but ended with {}\n{}",
            self.command,
            self.status,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }
}
