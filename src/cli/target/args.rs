//! TARGET and the options that every tracing command shares.

use super::{Needs, Output, Target};
use crate::{
    cli::{
        build::{self, Toolchain},
        destination::{self, OldFile},
        hints, note,
        progress::{self, Hiding, Stage},
    },
    process::{Launch, Streams},
    run::{Detail, Stream},
    subject::Subject,
    tracer::{Firing, MAX_STEPS, Options, Selection},
    view::privacy::public_flags,
};
use anyhow::{Context, Result, anyhow, bail};
use globset::{Glob, GlobSet};
use std::{
    ffi::OsString,
    io::{self, IsTerminal, Write},
    mem::ManuallyDrop,
    path::{Path, PathBuf},
    time::Duration,
};

/// How long a write log lasts that is kept only to tell where pointers lead. It costs some tens of milliseconds.
const STEPS_FOR_POINTERS: u64 = 2_000_000;

#[derive(Clone, Copy, clap::ValueEnum)]
enum StreamsChoice {
    /// The program writes to raw ptys, and each line appears in the report at its step
    Capture,
    /// The program keeps its own streams
    Inherit,
}

#[derive(Clone, clap::Args)]
pub struct TargetArgs {
    /// An executable, source files in C, C++ or assembly, sample:NAME, or a recording
    #[arg(value_name = "TARGET", required_unless_present = "arguments")]
    pub targets: Vec<PathBuf>,
    /// The program's own arguments; without a TARGET, the program and then its arguments
    #[arg(last = true, value_name = "ARGUMENTS")]
    pub(super) arguments: Vec<OsString>,

    /// Trace only the functions that match
    #[arg(long, value_name = "GLOB", help_heading = "Tracing")]
    pub(super) only: Vec<Glob>,
    /// Leave out the functions that match
    #[arg(long, value_name = "GLOB", help_heading = "Tracing")]
    pub(super) skip: Vec<Glob>,
    /// Trace the shared libraries that match too, such as 'libz*'
    #[arg(long, value_name = "GLOB", help_heading = "Tracing")]
    pub(super) lib: Vec<Glob>,
    /// Show calls of library functions, such as printf, as leaves
    #[arg(long, help_heading = "Tracing")]
    libcalls: bool,
    /// How much to capture [default: the least that the command needs; for html and tui, all]
    #[arg(long, help_heading = "Tracing")]
    pub detail: Option<Detail>,
    /// Log registers and memory for about N instructions, and only calls after them [default: 1,000,000,000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=4_000_000_000), help_heading = "Tracing")]
    max_steps: Option<u64>,
    /// How the probes in the program record what it does
    #[arg(long, default_value = "auto", help_heading = "Tracing")]
    probes: Firing,
    /// Report on this thread only; threads are numbered from 1
    #[arg(long, value_name = "N", help_heading = "Tracing")]
    pub thread: Option<u32>,
    /// Say how many probes there were, and how many were traps
    #[arg(short, long, help_heading = "Tracing")]
    pub(super) verbose: bool,

    /// Where the program's output goes [default: capture; inherit for tree, depth and a record of calls]
    #[arg(long, help_heading = "Running")]
    streams: Option<StreamsChoice>,
    /// Leave address randomisation on
    #[arg(long, help_heading = "Running")]
    aslr: bool,
    /// The program's stack limit, such as 64K or 16M
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Running")]
    stack_size: Option<u64>,
    /// End the program after this many seconds, and report what there is
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = "Running")]
    pub timeout: Option<Duration>,
    /// Read a recording that you trust, however much time and memory it asks for
    #[arg(long, help_heading = "Running")]
    no_limits: bool,

    #[command(flatten)]
    pub toolchain: Toolchain,
}

/// Parses a number of bytes, with K, M or G for powers of 1,024.
pub fn size(text: &str) -> Result<u64> {
    let upper = text.trim().to_ascii_uppercase();
    let (digits, unit) = upper.split_at(upper.find(|c: char| !c.is_ascii_digit()).unwrap_or(upper.len()));
    let power = ["", "K", "M", "G"]
        .iter()
        .position(|known| *known == unit.trim_start().trim_end_matches('B').trim_end_matches('I'));
    let bytes = digits.parse::<u64>().ok().zip(power).and_then(|(number, power)| number.checked_mul(1 << (10 * power)));
    bytes.context("give a whole number of bytes, or one with K, M or G, such as 48K")
}

fn seconds(text: &str) -> Result<Duration> {
    let parsed = text.trim_end_matches('s').parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    parsed.context("give a number of seconds, such as 2 or 0.5")
}

impl TargetArgs {
    /// Builds or finds the program, or opens the recording.
    pub fn open(&self, needs: Needs<'_>) -> Result<Target<'_>> {
        hints::check_targets(&self.targets)?;
        let first = &self.targets[0];
        let old = OldFile::at(needs.place.path);
        old.iter().try_for_each(|old| self.spare_inputs(old))?;
        progress::enter(Stage::Compiling);
        let built = build::is_source(first).then(|| self.toolchain.build(&self.targets, old.as_ref())).transpose()?;
        progress::enter(Stage::Reading);
        if let (None, Some(extra)) = (&built, self.targets.get(1)) {
            bail!("{} is a second TARGET; put the program's own arguments after --", extra.display());
        }
        if built.is_none() {
            self.toolchain.ensure_unused(first.display())?;
        }
        let path = built.as_ref().map_or_else(|| find_program(first), |built| Ok(built.path.clone()))?;
        let detail = self.detail.unwrap_or_default().max(needs.detail);
        let selection = self.selection()?;
        let options = Options {
            detail,
            firing: self.probes,
            selection,
            growth: needs.growth,
            sampling: needs.sampling,
            max_steps: self.max_steps.unwrap_or(MAX_STEPS),
            streaming: needs.streaming,
            ..Options::default()
        };
        let chooses_inherit = self.streams.map(|choice| matches!(choice, StreamsChoice::Inherit));
        let may_share = needs.place.is_text && (needs.shares_stdout || chooses_inherit == Some(true));
        let claims_stdout = destination::is_stdout(needs.place.path) && !may_share;
        let streams = match chooses_inherit.unwrap_or(needs.output == Output::Unused) {
            false => Streams::Capture,
            true if claims_stdout => Streams::Aside,
            true => Streams::Inherit,
        };
        old.iter().try_for_each(|old| old.spare([&path]))?;
        let argv0 = if built.is_some() { path.file_name().unwrap_or_default() } else { first.as_os_str() };
        let arguments = [argv0.to_owned()].into_iter().chain(self.arguments.iter().cloned()).collect();
        let launch =
            Launch { path, arguments, streams, aslr: self.aslr, stack_limit: self.stack_size, pad: built.is_some() };
        let mut subject = Subject::open_with(launch, options, self.no_limits)
            .map_err(|error| anyhow!("{} {error}", first.display()))?;
        old.iter().try_for_each(|old| old.spare(subject.files()))?;
        let is_left_open = self.detail.is_none() && self.probes == Firing::Auto && !self.verbose;
        let max_steps = self.max_steps.unwrap_or(STEPS_FOR_POINTERS);
        let logs_for_pointers = needs.names_targets && is_left_open && subject.log_for_pointers(max_steps);
        if let Some(built) = &built {
            subject.about.name = first.file_name().unwrap_or_default().to_string_lossy().into_owned();
            subject.about.build = subject.about.build.take().map(|build| describe_build(&build, &built.flags));
        }
        if let Some(option) = subject.recorded_detail().and(self.live_option()) {
            bail!("{} is a recording, so {option} cannot apply; give that to `stacklens record`", first.display());
        }
        if subject.recorded_detail().is_some() {
            self.note_idle_options(&format!("{} is a recording", first.display()));
            subject.about.build = subject.about.build.as_deref().map(public_build);
        } else if needs.output != Output::Listed {
            subject.echo = Some(if claims_stdout { echo_aside } else { echo });
        }
        let lists_output = subject.recorded_detail().is_none() && needs.output == Output::Listed;
        Ok(Target {
            subject: ManuallyDrop::new(subject),
            timeout: self.timeout,
            args: self,
            lists_output,
            needs_calls: !needs.sampling,
            is_reviewed: false,
            logs_for_pointers,
            targets_end: None,
            log_end: None,
            reports_to_terminal: needs.place.is_text && needs.place.path.is_none() && io::stdout().is_terminal(),
            old,
            built,
        })
    }

    /// Fails if `old` is a TARGET, or one of the program's arguments.
    pub fn spare_inputs(&self, old: &OldFile) -> Result<()> {
        old.spare(&self.targets)?;
        old.spare(&self.arguments)?;
        old.spare(self.arguments.iter().filter_map(|argument| argument.to_str()).flat_map(build::paths_in))
    }

    /// Which functions the options choose.
    pub fn selection(&self) -> Result<Selection> {
        Ok(Selection {
            only: GlobSet::new(&self.only)?,
            skip: GlobSet::new(&self.skip)?,
            libraries: GlobSet::new(&self.lib)?,
            library_calls: self.libcalls,
        })
    }

    /// An option that was given, and that would change what a live run captures.
    pub fn live_option(&self) -> Option<&'static str> {
        let given = [
            ("--only", !self.only.is_empty()),
            ("--skip", !self.skip.is_empty()),
            ("--lib", !self.lib.is_empty()),
            ("--libcalls", self.libcalls),
            ("--max-steps", self.max_steps.is_some()),
            ("--aslr", self.aslr),
            ("--stack-size", self.stack_size.is_some()),
            ("the program's arguments", !self.arguments.is_empty()),
        ];
        given.into_iter().find(|(_, given)| *given).map(|(option, _)| option)
    }

    /// Says which options do nothing, since nothing runs. They choose only how a run is captured, so they do no harm.
    pub fn note_idle_options(&self, reason: &str) {
        for (option, given) in [("--streams", self.streams.is_some()), ("--probes", self.probes != Firing::Auto)] {
            if given {
                note(&format!("{reason}, so {option} has no effect"));
            }
        }
    }
}

/// The compiler, the optimisation level, and the other flags that were added.
fn describe_build(from_dwarf: &str, flags: &[String]) -> String {
    let compiler = from_dwarf.split(" -O").next().unwrap_or_default();
    let (levels, others): (Vec<&str>, Vec<&str>) =
        flags.iter().map(String::as_str).partition(|flag| flag.starts_with("-O"));
    let level = levels.last().copied().or((!compiler.starts_with("as ")).then_some("-O0"));
    [vec![compiler], level.into_iter().collect(), others].concat().join(" ")
}

/// A recording's description of its build. Earlier releases kept every flag there.
fn public_build(build: &str) -> String {
    let (compiler, flags) = build.split_at(build.find(" -").unwrap_or(build.len()));
    [vec![compiler.to_owned()], public_flags(flags.split(' '))].concat().join(" ")
}

/// Passes the program's output on. If that fails, the report is still worth making.
fn echo(stream: Stream, bytes: &[u8]) {
    match stream {
        Stream::Stdout => drop(Hiding(io::stdout()).write_all(bytes).and_then(|()| io::stdout().flush())),
        Stream::Stderr => drop(Hiding(io::stderr()).write_all(bytes)),
    }
}

fn echo_aside(_: Stream, bytes: &[u8]) {
    echo(Stream::Stderr, bytes);
}

/// A bare name is a file here if there is one, and else a program on PATH.
pub fn find_program(target: &Path) -> Result<PathBuf> {
    if target.components().count() > 1 {
        return Ok(target.to_owned());
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut places =
        [PathBuf::from(".")].into_iter().chain(std::env::split_paths(&path)).map(|folder| folder.join(target));
    places.find(|place| place.is_file()).with_context(|| hints::no_program(target))
}
