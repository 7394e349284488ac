//! TARGET and the options that every tracing command shares.

use super::{
    build::{self, Built, Toolchain},
    destination::{self, OldFile},
    front::Front,
    interrupt, note, progress,
    report::Place,
};
use crate::{
    analysis::{
        climax::{Landmark, Landmarks},
        finder::Finder,
        moment::Moment,
        scene::Scene,
    },
    process::{Launch, Streams},
    report::{events, log_end::LogEnd},
    run::{About, Detail, Observer, Program, Status, Stream},
    subject::{Ending, Keep, Outcome, Subject, SubjectError},
    tracer::{Firing, MAX_STEPS, Options, Selection, Summary},
    view::{
        privacy::{PrivateFolders, public_flags},
        text::{counted, grouped},
    },
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use globset::{Glob, GlobSet};
use std::{
    ffi::OsString,
    io::{self, IsTerminal, Write},
    mem::ManuallyDrop,
    path::{Path, PathBuf},
    time::Duration,
};

#[derive(Clone, Copy, clap::ValueEnum)]
enum StreamsChoice {
    /// The program writes to raw ptys, and each line appears in the report at its step
    Capture,
    /// The program keeps its own streams
    Inherit,
}

#[derive(Clone, clap::Args)]
pub struct TargetArgs {
    /// An executable, C or C++ source files, sample:NAME, or a recording
    #[arg(value_name = "TARGET", required = true)]
    pub targets: Vec<PathBuf>,
    /// The program's own arguments
    #[arg(last = true, value_name = "ARGUMENTS")]
    arguments: Vec<OsString>,

    /// Trace only the functions that match
    #[arg(long, value_name = "GLOB", help_heading = "Tracing")]
    only: Vec<Glob>,
    /// Leave out the functions that match
    #[arg(long, value_name = "GLOB", help_heading = "Tracing")]
    skip: Vec<Glob>,
    /// Trace the shared libraries that match too, such as 'libz*'
    #[arg(long, value_name = "GLOB", help_heading = "Tracing")]
    lib: Vec<Glob>,
    /// Show calls of library functions, such as printf, as leaves
    #[arg(long, help_heading = "Tracing")]
    libcalls: bool,
    /// How much to capture [default: the least that the command needs; for html and tui, all]
    #[arg(long, help_heading = "Tracing")]
    pub detail: Option<Detail>,
    /// Log registers and memory for about N instructions, and only calls after them [default: 1,000,000,000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=4_000_000_000), help_heading = "Tracing")]
    max_steps: Option<u64>,
    /// How probes fire
    #[arg(long, default_value = "auto", help_heading = "Tracing")]
    probes: Firing,
    /// Report on this thread only; threads are numbered from 1
    #[arg(long, value_name = "N", help_heading = "Tracing")]
    pub thread: Option<u32>,
    /// Say how many probes there were, and how many were traps
    #[arg(short, long, help_heading = "Tracing")]
    verbose: bool,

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
    timeout: Option<Duration>,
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

/// What a command's report makes of the program's output.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Output {
    /// It counts the writes as events, or compares them. They are captured, and passed on too.
    #[default]
    Used,
    /// It is where the user reads them.
    Listed,
    /// Nothing, so the program keeps its own streams.
    Unused,
}

/// What a command needs of a run.
#[derive(Clone, Copy, Default)]
pub struct Needs<'a> {
    /// The least detail that will do.
    pub detail: Detail,
    /// See [`Options::growth`].
    pub growth: bool,
    /// `--streams` overrides what this implies.
    pub output: Output,
    /// Where the report goes.
    pub place: Place<'a>,
    /// A text report on standard output may follow the program's own output there.
    pub shares_stdout: bool,
    /// See [`Options::streaming`]. A progress line would get in the report's way.
    pub streaming: bool,
}

/// A TARGET that is ready to run.
pub struct Target<'a> {
    /// Never dropped: freeing a large program's debug info takes longer than a short run does.
    pub subject: ManuallyDrop<Subject>,
    /// How long the run may take.
    pub timeout: Option<Duration>,
    args: &'a TargetArgs,
    /// The report lists the program's output, so the user sees none that it leaves out.
    lists_output: bool,
    /// A pass has been made, and all that there is to say of the run has been said.
    is_reviewed: bool,
    /// What the first pass found, if the write log ended before the run did. Every report must say so.
    pub log_end: Option<LogEnd>,
    /// The report is text on a terminal, where a note that repeats it would be in the way.
    reports_to_terminal: bool,
    old: Option<OldFile>,
    _built: Option<Built>,
}

impl TargetArgs {
    /// Builds or finds the program, or opens the recording.
    pub fn open(&self, needs: Needs<'_>) -> Result<Target<'_>> {
        let first = &self.targets[0];
        let old = OldFile::at(needs.place.path);
        if let Some(old) = &old {
            old.spare(&self.targets)?;
            old.spare(&self.arguments)?;
            old.spare(self.arguments.iter().filter_map(|argument| argument.to_str()).flat_map(build::paths_in))?;
        }
        let built = build::is_source(first).then(|| self.toolchain.build(&self.targets, old.as_ref())).transpose()?;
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
        let shares_terminal = needs.streaming && io::stdout().is_terminal();
        subject.progress = (io::stderr().is_terminal() && !shares_terminal).then(Default::default);
        Ok(Target {
            subject: ManuallyDrop::new(subject),
            timeout: self.timeout,
            args: self,
            lists_output,
            is_reviewed: false,
            log_end: None,
            reports_to_terminal: needs.place.is_text && needs.place.path.is_none() && io::stdout().is_terminal(),
            old,
            _built: built,
        })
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
    [vec![compiler, levels.last().unwrap_or(&"-O0")], others].concat().join(" ")
}

/// A recording's description of its build. Earlier releases kept every flag there.
fn public_build(build: &str) -> String {
    let (compiler, flags) = build.split_at(build.find(" -").unwrap_or(build.len()));
    [vec![compiler.to_owned()], public_flags(flags.split(' '))].concat().join(" ")
}

/// Passes the program's output on. If that fails, the report is still worth making.
fn echo(stream: Stream, bytes: &[u8]) {
    match stream {
        Stream::Stdout => drop(io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())),
        Stream::Stderr => drop(io::stderr().write_all(bytes)),
    }
}

fn echo_aside(_: Stream, bytes: &[u8]) {
    echo(Stream::Stderr, bytes);
}

/// The folders of `files`, and the user's home and working folders.
pub fn private_folders(files: impl IntoIterator<Item = PathBuf>) -> PrivateFolders {
    let folders = files.into_iter().filter_map(|file| Some(file.parent()?.to_owned()));
    let shells = std::env::var_os("PWD").map(PathBuf::from);
    folders.chain([std::env::home_dir(), std::env::current_dir().ok(), shells].into_iter().flatten()).collect()
}

/// A bare name is a file here if there is one, and else a program on PATH.
pub fn find_program(target: &Path) -> Result<PathBuf> {
    if target.components().count() > 1 {
        return Ok(target.to_owned());
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut places =
        [PathBuf::from(".")].into_iter().chain(std::env::split_paths(&path)).map(|folder| folder.join(target));
    places
        .find(|place| place.is_file())
        .with_context(|| format!("{} is not a file here or on PATH; check the name", target.display()))
}

impl Target<'_> {
    pub fn about(&self) -> &About {
        &self.subject.about
    }

    /// Whether the program runs now, and its output reaches the user only through the report.
    pub fn lists_output(&self) -> bool {
        self.lists_output
    }

    /// After the run: the folders that a page or a figure must not name.
    pub fn private_folders(&self) -> PrivateFolders {
        let arguments = self.args.arguments.iter().map(PathBuf::from);
        let given = arguments.filter(|path| path.parent().is_some_and(Path::exists)).chain(self.args.targets.clone());
        private_folders(self.subject.files().into_iter().chain(given))
    }

    /// Does `work` on the subject, with Ctrl-C, the timeout and the progress line.
    fn attend<T>(&mut self, work: impl FnOnce(&mut Subject) -> Result<T, SubjectError>) -> Result<T> {
        let (progress, stopper) = (self.subject.progress.clone(), self.subject.stopper().clone());
        let (timeout, subject) = (self.timeout.filter(|_| !self.is_reviewed), &mut self.subject);
        let result = progress::during(progress.as_ref(), || interrupt::during(&stopper, timeout, || work(subject)));
        let result = result.map_err(|error| anyhow!("{} {error}", self.args.targets[0].display()))?;
        // Only now are the libraries known, and the programs that it started.
        self.old.iter().try_for_each(|old| old.spare(self.subject.files()))?;
        Ok(result)
    }

    /// Reports on the probes if asked to, and fails if there were none.
    fn review(&self, summary: Summary) -> Result<()> {
        let name = self.args.targets[0].display();
        if self.args.verbose {
            let (sites, functions) = (counted(summary.sites, "site"), counted(summary.functions, "function"));
            let (traps, stops) = (grouped(summary.trap_sites), counted(summary.traps, "stop"));
            note(&format!("{sites} in {functions}, {traps} of them traps; {stops} at a trap"));
        }
        if summary.functions == 0 && summary.status != Some(Status::Stopped) {
            ensure!(
                self.args.only.is_empty() && self.args.skip.is_empty(),
                "no function of {name} is left to trace; check --only and --skip"
            );
            bail!(
                "{name} has no function that can be traced: it is stripped, or runs only stripped programs; build it with -g"
            );
        }
        Ok(())
    }

    /// Saves the run to `out`. Gives how tracing went, how the run ended and how writing went.
    pub fn record(&mut self, out: impl Write + Send) -> Result<(Summary, Ending, io::Result<()>)> {
        ensure!(
            self.args.thread.is_none(),
            "a recording keeps every thread; give --thread to the command that reads it"
        );
        let (summary, ending, written) = self.attend(|subject| subject.record(out))?;
        self.review(summary).map(|()| (summary, ending, written))
    }

    /// Shows `observer` the run. A run with nothing in it is an error.
    pub fn observe(&mut self, observer: &mut impl Observer) -> Result<Outcome> {
        self.pass(None, observer)
    }

    /// The same, so that [`Target::visit`] can follow.
    pub fn survey(&mut self, observer: &mut impl Observer) -> Result<Outcome> {
        self.pass(Some(Keep::Log), observer)
    }

    /// A name for `moment` by which the next pass knows it as it comes.
    pub fn resolve(&mut self, moment: &Moment) -> Result<Moment> {
        if !moment.needs_hindsight() {
            return Ok(moment.clone());
        }
        let mut landmarks = Landmarks::new(Detail::Calls);
        self.pass(Some(Keep::Whole), &mut landmarks)?;
        Ok(landmarks.find(moment)?.moment)
    }

    /// The scene of a moment that is known when it comes, with the routines that it names.
    pub fn visit(&mut self, moment: Moment) -> Result<(Scene, Program)> {
        let mut finder = Finder::new(moment);
        self.lists_output &= !self.is_reviewed;
        let outcome = self.observe(&mut finder)?;
        Ok((finder.finish().map_err(events::explain_miss)?, outcome.totals.program))
    }

    /// The scene of what a survey has found. It takes a second pass, unless the first one had it with `program`.
    pub fn scene_of(&mut self, landmark: Landmark, program: Program) -> Result<(Scene, Program)> {
        landmark.scene.map_or_else(|| self.visit(landmark.moment), |scene| Ok((scene, program)))
    }

    fn pass(&mut self, keep: Option<Keep>, observer: &mut impl Observer) -> Result<Outcome> {
        // A pass that only finds where the next one starts leaves the program's output to that.
        let (prompts, shows_aside) =
            (self.lists_output && !self.is_reviewed, self.lists_output && keep != Some(Keep::Whole));
        let mut front = Front::new(observer, self.args.thread, shows_aside, prompts);
        let outcome = self.attend(|subject| match keep {
            Some(keep) => subject.observe_and_keep(keep, &mut front),
            None => subject.observe(&mut front),
        })?;
        if !std::mem::replace(&mut self.is_reviewed, true) {
            // The replay stops numbering lines and instructions once the observer has no use for them.
            let detail = self.about().detail;
            let numbers_all = detail <= Detail::Frames || observer.needs() >= Some(detail);
            let cutoff = outcome.totals.cutoff.filter(|_| detail > Detail::Calls);
            self.log_end = cutoff.map(|(cutoff, seq)| LogEnd { cutoff, seq: numbers_all.then_some(seq) });
            self.review_outcome(&outcome)?;
        }
        Ok(outcome)
    }

    fn review_outcome(&self, outcome: &Outcome) -> Result<()> {
        let name = self.args.targets[0].display();
        match (outcome.summary, outcome.status) {
            (Some(summary), _) => self.review(summary)?,
            (None, None) => note(&format!(
                "{name} is cut off; this is the run up to its last whole block, event {}",
                outcome.totals.events
            )),
            (None, Some(_)) => {}
        }
        if self.subject.has_window() && self.about().detail >= Detail::Lines {
            note(&format!("{name} is in format 1, and has only the steps that --from and --steps chose for it"));
        }
        if let Some(log_end) = self.log_end.filter(|_| !self.reports_to_terminal) {
            note(&log_end.clause());
        }
        let routines = outcome.totals.program.routines();
        if !routines.is_empty()
            && routines.iter().all(|routine| {
                routine.code.as_ref().is_none_or(|(image, function)| image.line_at(function.entry).is_none())
            })
        {
            let lacking = if self.args.lib.is_empty() { name.to_string() } else { "what is traced".to_owned() };
            note(&format!("{lacking} has no debug info, so only names are shown; -g adds values and lines"));
        }
        let threads = outcome.totals.threads;
        ensure!(
            self.args.thread.is_none_or(|thread| (1..=threads).contains(&thread)),
            "{name} had {}; check --thread",
            counted(threads.into(), "thread")
        );
        Ok(())
    }
}
