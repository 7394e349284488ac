//! A program to inspect, with a scratch folder in which it is built and run.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{Caps, Launch, Outcome, Trace, json_lines};

/// The flags with which stacklens itself builds source.
pub const DEBUG: &[&str] = &["-g", "-O0", "-fno-omit-frame-pointer"];

const STACKLENS: &str = env!("CARGO_BIN_EXE_stacklens");

pub fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn stacklens() -> Command {
    let mut command = Command::new(STACKLENS);
    command.stdin(Stdio::null());
    command
}

pub struct Target {
    /// What stacklens is given as TARGET.
    pub path: PathBuf,
    args: Vec<String>,
    caps: Option<Caps>,
    folder: TempDir,
}

impl Target {
    /// Anything that needs no building here: a path, a name on PATH or `sample:NAME`.
    pub fn named(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), args: Vec::new(), caps: None, folder: TempDir::new().unwrap() }
    }

    /// A built-in sample.
    pub fn sample(name: &str) -> Self {
        Self::named(format!("sample:{name}"))
    }

    /// A source file called `name`, for stacklens to build.
    pub fn source(name: &str, text: impl AsRef<[u8]>) -> Self {
        let target = Self::named(name);
        fs::write(target.file(name), text).unwrap();
        target
    }

    /// Builds `source`, a path from the project's root, with a C, C++ or Rust compiler.
    pub fn compile(compiler: &str, source: impl AsRef<Path>, flags: &[&str]) -> Self {
        let mut target = Self::named("");
        target.path = target.file("program");
        target
            .tool(compiler)
            .arg(project_file("").join(source))
            .args(flags)
            .arg("-o")
            .arg(&target.path)
            .run()
            .succeeds();
        target
    }

    /// Builds a file of `tests/programs` without optimisation.
    pub fn program(name: &str) -> Self {
        Self::compile("cc", format!("tests/programs/{name}"), &[DEBUG, &["-pthread"]].concat())
    }

    /// Builds C source given as text.
    pub fn from_text(compiler: &str, text: &str, flags: &[&str]) -> Self {
        let source = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
        fs::write(&source, text).unwrap();
        Self::compile(compiler, &source, flags)
    }

    /// Sets the program's own arguments.
    pub fn with_args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.args = args.into_iter().map(|arg| arg.as_ref().to_str().unwrap().to_owned()).collect();
        self
    }

    /// Puts each stacklens command under limits.
    pub fn capped(self, caps: Caps) -> Self {
        Self { caps: Some(caps), ..self }
    }

    /// A path in the scratch folder.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Any command, set to run in the scratch folder.
    pub fn tool(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).stdin(Stdio::null());
        command
    }

    /// Runs the program untraced.
    pub fn native(&self) -> Outcome {
        self.tool(&self.path).args(&self.args).run()
    }

    /// `stacklens COMMAND TARGET OPTIONS -- ARGS`.
    pub fn command(&self, command: &str, options: &[&str]) -> Command {
        let mut line = self.caps.map_or_else(stacklens, |caps| caps.command(STACKLENS));
        line.current_dir(&self.folder).arg(command).arg(&self.path).args(options);
        if !self.args.is_empty() {
            line.arg("--").args(&self.args);
        }
        line
    }

    /// The text report of a command that must succeed.
    #[track_caller]
    pub fn text(&self, command: &str, options: &[&str]) -> String {
        self.command(command, options).run().succeeds().stdout
    }

    /// The JSON report of a command that must exit with `code`, and how the command ran.
    #[track_caller]
    pub fn json(&self, command: &str, options: &[&str], code: i32) -> (Value, Outcome) {
        let options = [options, &["--format", "json", "-o", "report.json"]].concat();
        let outcome = self.command(command, &options).run().exits(code);
        let report = fs::read(self.file("report.json")).unwrap();
        (serde_json::from_slice(&report).unwrap(), outcome)
    }

    /// Each line of `trace --format jsonl`, with all of its keys.
    #[track_caller]
    pub fn events(&self, options: &[&str]) -> Vec<Value> {
        json_lines(&self.text("trace", &[options, &["--format", "jsonl"]].concat()))
    }

    /// Records a run, however that ends, and gives the recording as a target.
    #[track_caller]
    pub fn recorded(&self, options: &[&str]) -> Self {
        let mut recording = Self::named("");
        recording.path = recording.file("run.stacklens");
        let outcome = self.command("record", &[options, &["-o", recording.path.to_str().unwrap()]].concat()).run();
        assert!(recording.path.exists(), "{}\nmade no recording: {}", outcome.command, outcome.stderr);
        recording
    }

    /// Traces once, for a program whose events differ from run to run.
    #[track_caller]
    pub fn trace_once(&self, options: &[&str]) -> Trace {
        let options = [options, &["--format", "jsonl", "-o", "events.jsonl"]].concat();
        let outcome = self.command("trace", &options).run().succeeds();
        Trace::read(&self.file("events.jsonl"), outcome)
    }

    /// Traces with traps and again with jumps, which must give the same events.
    #[track_caller]
    pub fn trace(&self, options: &[&str]) -> Trace {
        let trapped = self.trace_once(&[options, &["--probes", "trap"]].concat());
        let jumped = self.trace_once(&[options, &["--probes", "jump"]].concat());
        jumped.assert_repeats(&trapped);
        jumped
    }
}
