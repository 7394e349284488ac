//! A TARGET that is open, and the passes that a command makes over its run.

mod args;

pub use args::{TargetArgs, find_program, size};

use super::{
    build::Built,
    destination::OldFile,
    filter::Filter,
    interrupt, note,
    progress::{self, Counting, Stage},
    report::Place,
};
use crate::{
    analysis::{
        finder::Finder,
        landmarks::{Landmark, Landmarks},
        moment::Moment,
        scene::Scene,
    },
    report::{events, log_end::LogEnd},
    run::{About, Detail, Observer, Program, Status},
    subject::{Ending, Keep, Outcome, Subject, SubjectError},
    tracer::Summary,
    view::{
        privacy::PrivateFolders,
        text::{counted, grouped},
    },
};
use anyhow::{Result, anyhow, ensure};
use std::{
    io::{self, Write},
    mem::ManuallyDrop,
    path::{Path, PathBuf},
    time::Duration,
};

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
    /// See [`crate::tracer::Options::growth`].
    pub growth: bool,
    /// See [`crate::tracer::Options::sampling`]. There is then a report even if no function is traced.
    pub sampling: bool,
    /// `--streams` overrides what this implies.
    pub output: Output,
    /// Its calls say where their pointers lead, if that comes cheap.
    pub names_targets: bool,
    /// Where the report goes.
    pub place: Place<'a>,
    /// A text report on standard output may follow the program's own output there.
    pub shares_stdout: bool,
    /// See [`crate::tracer::Options::streaming`].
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
    /// See [`Needs::sampling`].
    needs_calls: bool,
    /// A pass has been made, and all that there is to say of the run has been said.
    is_reviewed: bool,
    /// What the first pass found, if the write log ended before the run did. Every report must say so.
    pub log_end: Option<LogEnd>,
    /// The write log is there only for [`Needs::names_targets`], so its end is no [`Target::log_end`].
    pub logs_for_pointers: bool,
    /// The last event in that log, if it ended before the run did.
    targets_end: Option<u64>,
    /// The report is text on a terminal, where a note that repeats it would be in the way.
    reports_to_terminal: bool,
    old: Option<OldFile>,
    built: Option<Built>,
}

/// The folders of `files`, and the user's home and working folders.
pub fn private_folders(files: impl IntoIterator<Item = PathBuf>) -> PrivateFolders {
    let folders = files.into_iter().filter_map(|file| Some(file.parent()?.to_owned()));
    let shells = std::env::var_os("PWD").map(PathBuf::from);
    folders.chain([std::env::home_dir(), std::env::current_dir().ok(), shells].into_iter().flatten()).collect()
}

impl Target<'_> {
    pub fn about(&self) -> &About {
        &self.subject.about
    }

    /// Whether the program runs now, and its output reaches the user only through the report.
    pub fn lists_output(&self) -> bool {
        self.lists_output
    }

    /// Passes on what the compiler has said of the source.
    pub fn note_warnings(&self) {
        self.built.iter().flat_map(|built| &built.warnings).for_each(|warning| note(warning));
    }

    /// After the run: says so if a report whose last event is `last_seq` has pointers that could not be followed.
    pub fn note_unnamed_targets(&self, last_seq: u64) {
        if let Some(end) = self.targets_end.filter(|&end| end < last_seq) {
            note(&format!(
                "after event {} pointers are shown as addresses; --detail frames follows them further",
                grouped(end)
            ));
        }
    }

    /// After the run: the folders that a page or a figure must not name.
    pub fn private_folders(&self) -> PrivateFolders {
        let arguments = self.args.arguments.iter().map(PathBuf::from);
        let given = arguments.filter(|path| path.parent().is_some_and(Path::exists)).chain(self.args.targets.clone());
        private_folders(self.subject.files().into_iter().chain(given))
    }

    /// Does `work` on the subject, with Ctrl-C, the timeout and the progress line.
    fn attend<T>(&mut self, stage: Stage, work: impl FnOnce(&mut Subject) -> Result<T, SubjectError>) -> Result<T> {
        let stopper = self.subject.stopper().clone();
        let (timeout, subject) = (self.timeout.filter(|_| !self.is_reviewed), &mut self.subject);
        progress::enter(stage);
        let result = interrupt::during(&stopper, timeout, || work(subject));
        progress::enter(Stage::Reporting);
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
            ensure!(
                !self.needs_calls,
                "{name} has no function to trace; if it is a script, give the program that it runs as TARGET, or else build it with -g"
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
        let (summary, ending, written) = self.attend(Stage::Recording, |subject| subject.record(Counting(out)))?;
        self.review(summary).map(|()| (summary, ending, written))
    }

    /// Shows `observer` the run. A run with nothing in it is an error.
    pub fn observe(&mut self, observer: &mut impl Observer) -> Result<Outcome> {
        self.pass(None, observer)
    }

    /// The same, so that [`Target::visit`] can follow.
    pub fn observe_and_keep(&mut self, observer: &mut impl Observer) -> Result<Outcome> {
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

    /// The scene of what the first pass has found. It takes a second pass, unless the first one had it with `program`.
    pub fn scene_of(&mut self, landmark: Landmark, program: Program) -> Result<(Scene, Program)> {
        landmark.scene.map_or_else(|| self.visit(landmark.moment), |scene| Ok((scene, program)))
    }

    fn pass(&mut self, keep: Option<Keep>, observer: &mut impl Observer) -> Result<Outcome> {
        // A pass that only finds where the next one starts leaves the program's output to that.
        let (prompts, shows_aside) =
            (self.lists_output && !self.is_reviewed, self.lists_output && keep != Some(Keep::Whole));
        let mut filter = Filter::new(observer, self.args.thread, shows_aside, prompts);
        let stage = if self.subject.is_live() { Stage::Running } else { Stage::Replaying };
        let outcome = self.attend(stage, |subject| match keep {
            Some(keep) => subject.observe_and_keep(keep, &mut filter),
            None => subject.observe(&mut filter),
        })?;
        if !std::mem::replace(&mut self.is_reviewed, true) {
            // The replay stops numbering lines and instructions once the observer has no use for them.
            let detail = self.about().detail;
            let numbers_all = detail <= Detail::Frames || observer.needs() >= Some(detail);
            let cutoff = outcome.totals.cutoff.filter(|_| detail > Detail::Calls);
            self.targets_end = cutoff.filter(|_| self.logs_for_pointers).map(|(_, seq)| seq);
            self.log_end = cutoff
                .filter(|_| !self.logs_for_pointers)
                .map(|(cutoff, seq)| LogEnd { cutoff, seq: numbers_all.then_some(seq) });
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
            note(&format!(
                "{lacking} has no debug info, so only registers and bare words are shown; -g adds names, types and lines"
            ));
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
