//! Measuring whole processes, each in an empty folder of its own.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::pty::{Winsize, openpty};
use tempfile::TempDir;

/// Short jobs are noisy, so they get more rounds, as many as fit in the budget.
const MIN_ROUNDS: usize = 3;
const MAX_ROUNDS: usize = 31;
const BUDGET: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Job {
    words: Vec<OsString>,
    exit_code: i32,
    /// What it draws on a terminal before it waits for a key.
    prompt: Option<&'static str>,
}

impl Job {
    /// A job from words without spaces, such as `ltrace -L`.
    pub fn new(words: &str) -> Self {
        Self { words: Vec::new(), exit_code: 0, prompt: None }.words(words)
    }

    pub fn program(path: impl AsRef<OsStr>) -> Self {
        Self::new("").arg(path)
    }

    pub fn stacklens(words: &str) -> Self {
        Self::program(env!("CARGO_BIN_EXE_stacklens")).words(words)
    }

    pub fn words(mut self, words: &str) -> Self {
        self.words.extend(words.split_whitespace().map(Into::into));
        self
    }

    pub fn arg(mut self, word: impl AsRef<OsStr>) -> Self {
        self.words.push(word.as_ref().to_owned());
        self
    }

    /// Appends the command line of the job to be run under this one.
    pub fn running(mut self, inner: &Self) -> Self {
        self.words.extend_from_slice(&inner.words);
        self
    }

    /// The same for stacklens, which wants `--` between a program and its arguments.
    pub fn tracing(mut self, inner: &Self) -> Self {
        let (program, args) = inner.words.split_first().expect("a program");
        self = self.arg(program).arg("--");
        self.words.extend_from_slice(args);
        self
    }

    pub fn exiting_with(self, exit_code: i32) -> Self {
        Self { exit_code, ..self }
    }

    /// Runs on a terminal of its own, and is sent `q` as soon as it has drawn `prompt`.
    pub fn quitting_at(self, prompt: &'static str) -> Self {
        Self { prompt: Some(prompt), ..Self::new("env TERM=xterm setsid --ctty").running(&self) }
    }

    pub fn run(&self) -> Result<Run> {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?;
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).current_dir(&folder).stdin(Stdio::null());
        let start = Instant::now();
        let output = match self.prompt {
            Some(prompt) => on_terminal(command, prompt),
            None => command.output(),
        };
        let output = output.with_context(|| format!("cannot run {:?}", self.words))?;
        let seconds = start.elapsed().as_secs_f64();
        ensure!(
            output.status.code() == Some(self.exit_code),
            "{:?} ended with {}: {}",
            self.words,
            output.status,
            String::from_utf8_lossy(&output.stderr)
        );
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        Ok(Run { seconds, text, folder })
    }

    /// The peak resident size of the job's largest process, in bytes.
    pub fn peak_memory(&self) -> Result<f64> {
        let timed = Self::new("time --quiet -f %M -o peak").running(self);
        let run = timed.exiting_with(self.exit_code).run()?;
        Ok(fs::read_to_string(run.file("peak"))?.trim().parse::<f64>()? * 1024.0)
    }
}

fn on_terminal(mut command: Command, prompt: &str) -> io::Result<Output> {
    let pty = openpty(&Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
    let child = command.stdin(pty.slave.try_clone()?).stdout(pty.slave).stderr(Stdio::piped()).spawn()?;
    // With the terminal open only in the child, reading fails if that ends early.
    drop(command);
    let (mut keyboard, mut drawn) = (File::from(pty.master), Vec::new());
    let mut screen = BufReader::new(keyboard.try_clone()?).bytes();
    while !drawn.ends_with(prompt.as_bytes()) {
        drawn.push(screen.next().ok_or(io::ErrorKind::UnexpectedEof)??);
    }
    keyboard.write_all(b"q")?;
    screen.map_while(Result::ok).for_each(drop);
    child.wait_with_output()
}

/// A finished job; its files last as long as this does.
pub struct Run {
    pub seconds: f64,
    /// Its stdout, then its stderr.
    text: String,
    folder: TempDir,
}

impl Run {
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The size of the files that the job wrote.
    pub fn bytes_written(&self) -> Result<f64> {
        Ok(size(self.folder.path())? as f64)
    }

    pub fn must_not_print(&self, text: &str) -> Result<()> {
        ensure!(!self.text.to_lowercase().contains(text), "{text:?} was printed");
        Ok(())
    }

    /// A job that did less than its rival would win unfairly, so each must show its work.
    pub fn must_print(&self, text: &str, least: usize) -> Result<()> {
        let times = self.text.matches(text).count();
        ensure!(times >= least, "{text:?} was printed {times} times, not {least}");
        Ok(())
    }
}

fn size(path: &Path) -> Result<u64> {
    if path.is_dir() { fs::read_dir(path)?.map(|entry| size(&entry?.path())).sum() } else { Ok(path.metadata()?.len()) }
}

/// Runs the jobs in turns, so that noise meets them alike. Gives each one's last run, with the
/// median of its times.
pub fn race<const N: usize>(jobs: [&Job; N]) -> Result<[Run; N]> {
    let mut times = [const { Vec::new() }; N];
    let mut last = [const { None }; N];
    let start = Instant::now();
    for round in 0..MAX_ROUNDS {
        if round >= MIN_ROUNDS && start.elapsed() > BUDGET {
            break;
        }
        for (index, job) in jobs.iter().enumerate() {
            times[index].push(last[index].insert(job.run()?).seconds);
        }
    }
    Ok(std::array::from_fn(|index| {
        let seconds = median(std::mem::take(&mut times[index]));
        Run { seconds, ..last[index].take().expect("one round or more") }
    }))
}

pub fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
