//! `check` on many submissions. Each is checked by another stacklens process, so that none can spoil another's row.

mod submissions;
mod worker;

use super::{
    build,
    destination::OldFile,
    input::Input,
    interrupt, note,
    progress::{self, Stage},
    report::Report,
    target::TargetArgs,
};
use crate::report::marks::{Mark, Standing};
use anyhow::{Context, Result, ensure};
use globset::{Glob, GlobSet};
use std::{
    ffi::OsString,
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};
use submissions::{Submission, is_built};

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// What a submission gets for its build and its report, beyond the time limit of its run.
const BUILD_LIMIT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(next_help_heading = "Marking")]
pub struct MarkingArgs {
    /// Each TARGET is one submission, and not a part of one program or a folder of submissions
    #[arg(long)]
    each: bool,
    /// A source file to build with every submission; it replaces a student's file of the same name
    #[arg(long, value_name = "FILE")]
    driver: Vec<PathBuf>,
    /// Of a student's folder, build only the files whose names match, such as 'sum.*'
    #[arg(long, value_name = "GLOB")]
    files: Vec<Glob>,
    /// Write each submission's own report to this folder
    #[arg(long, value_name = "FOLDER")]
    feedback: Option<PathBuf>,
    /// How many submissions to check at a time
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
    /// For the process that checks one submission: the files, which replace TARGET.
    #[arg(long, hide = true, requires = "worker_mark")]
    worker_file: Vec<PathBuf>,
    /// The same: where its row goes.
    #[arg(long, hide = true, requires = "worker_file")]
    worker_mark: Option<PathBuf>,
}

impl MarkingArgs {
    /// If this process is to check one submission for another, does so.
    pub fn work(&self, args: &TargetArgs) -> Option<Result<()>> {
        let path = self.worker_mark.as_ref()?;
        let mut args = TargetArgs::clone(args);
        args.targets = self.worker_file.clone();
        args.timeout.get_or_insert(TIME_LIMIT);
        // The driver and the submission may each include a header of the other's.
        let folders = args.targets.iter().filter_map(|file| file.parent());
        args.toolchain.includes = folders.map(|folder| Path::new(".").join(folder)).collect();
        Some(worker::run(&args, !self.driver.is_empty(), path))
    }

    /// Whether the command line asks for a row for each submission.
    pub fn is_wanted(&self, targets: &[PathBuf]) -> bool {
        let has_option = self.each || !self.driver.is_empty() || !self.files.is_empty() || self.feedback.is_some();
        let are_programs = targets.len() > 1 && targets.iter().all(|target| is_built(target));
        has_option || are_programs || targets.iter().any(|target| target.is_dir())
    }

    /// The submissions that `targets` name. `report` is where the marks go, which may be among them.
    fn submissions(&self, targets: &[PathBuf], report: Option<&Path>) -> Result<Vec<Submission>> {
        for path in targets.iter().chain(&self.driver).filter(|path| build::sample_name(path).is_none()) {
            ensure!(path.exists(), "{} does not exist; check the path", path.display());
        }
        let folders = targets.iter().filter(|target| target.is_dir()).count();
        ensure!(
            self.each || !self.driver.is_empty() || folders == 0 || folders == targets.len(),
            "TARGET has both files and folders; name a common file with --driver, or give --each if all are submissions"
        );
        let mut all = match targets {
            [folder] if folders == 1 && !self.each => Submission::all_in(folder)?,
            _ => targets.iter().map(|target| Submission::at(target)).collect(),
        };
        let own = self.driver.iter().chain(&self.feedback).map(PathBuf::as_path).chain(report);
        let own: Vec<_> = own.filter_map(|path| path.canonicalize().ok()).collect();
        all.retain(|submission| !submission.path.canonicalize().is_ok_and(|path| own.contains(&path)));
        ensure!(!all.is_empty(), "{} holds no submissions; check the path", targets[0].display());
        Ok(all)
    }

    /// Checks each submission. The marks are going to `report`.
    pub fn mark(&self, args: &TargetArgs, report: Option<&Path>) -> Result<Vec<Mark>> {
        let submissions = self.submissions(&args.targets, report)?;
        OldFile::at(report).map_or(Ok(()), |old| args.spare_inputs(&old))?;
        if let Some(folder) = &self.feedback {
            fs::create_dir_all(folder).with_context(|| format!("cannot make {}; check the path", folder.display()))?;
        }
        let (wanted, input) = (GlobSet::new(&self.files)?, Input::new()?);
        let limit = args.timeout.unwrap_or(TIME_LIMIT).saturating_add(BUILD_LIMIT);
        let marks: Vec<_> = submissions.iter().map(|_| OnceLock::new()).collect();
        let next = AtomicUsize::new(0);
        let work = || {
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(submission) = submissions.get(index) else { break };
                progress::enter(Stage::Marking(index + 1, submissions.len()));
                let mark = self.mark_one(submission, &wanted, &input, limit);
                let mark = mark.unwrap_or_else(|error| Mark::unchecked(Standing::Error, &format!("{error:#}")));
                marks[index].get_or_init(|| Mark { submission: submission.name.clone(), ..mark });
            }
        };
        thread::scope(|scope| (0..self.jobs).for_each(|_| drop(scope.spawn(work))));
        progress::enter(Stage::Reporting);
        let marks: Vec<_> = marks.into_iter().filter_map(OnceLock::into_inner).collect();
        marks.iter().try_for_each(|mark| self.write_feedback(mark))?;
        let are_parts = marks.len() > 1 && marks.iter().all(|mark| mark.result == Standing::NotBuilt);
        if are_parts && !self.each && self.driver.is_empty() {
            note("each file was taken for a submission; give --each if the folder is one program, or else a --driver");
        }
        Ok(marks)
    }

    fn mark_one(&self, submission: &Submission, wanted: &GlobSet, input: &Input, limit: Duration) -> Result<Mark> {
        let name = submission.path.display();
        let mut files = submission.files(wanted).with_context(|| format!("cannot read {name}"))?;
        if submission.path.is_dir() {
            files.retain(|file| self.driver.iter().all(|driver| driver.file_name() != file.file_name()));
        }
        files.retain(|file| build::is_source(file) || self.driver.is_empty() && is_built(file));
        if files.is_empty() {
            return Ok(Mark::unchecked(Standing::NotBuilt, &format!("{name} has no source file to build")));
        }
        let folder = interrupt::temporary_folder()?;
        let path = folder.path().join("mark.json");
        let option = |name: &str, path: &Path| OsString::from_iter([name.as_ref(), path.as_os_str()]);
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("check").arg(option("--worker-mark=", &path));
        command.args(files.iter().chain(&self.driver).map(|file| option("--worker-file=", file)));
        command.args(std::env::args_os().skip(2)).env("TMPDIR", folder.path());
        command.stdin(input.fresh()?).stdout(Stdio::null()).stderr(Stdio::null());
        let status = interrupt::run_worker(&mut command, limit).context("cannot start another stacklens")?;
        Ok(match (fs::read(path).ok().and_then(|row| serde_json::from_slice(&row).ok()), status) {
            (Some(mark), _) => mark,
            (None, Some(status)) => Mark::unchecked(Standing::Error, &format!("its check ended early, with {status}")),
            (None, None) => {
                Mark::unchecked(Standing::Timeout, &format!("it was not built and run after {} s", limit.as_secs()))
            }
        })
    }

    fn write_feedback(&self, mark: &Mark) -> Result<()> {
        let Some(folder) = &self.feedback else { return Ok(()) };
        let name = mark.submission.trim_start_matches(['.', '/']).replace('/', "_");
        let mut report = Report::open(Some(&folder.join(name + ".txt")))?;
        let written = report.write_all(mark.feedback.as_bytes());
        report.finish(written)
    }
}
