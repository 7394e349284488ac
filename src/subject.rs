//! The source of a run's events: a program to launch, or a recording. Whatever comes after cannot tell which.

use crate::{
    binary::{Catalog, Files, Function, Image, ImageError, Language},
    code::landing_pads,
    process::{Launch, Stopper},
    recording::{self, LimitedReplay, Recorder, Recording, RecordingError},
    run::{About, Cutoff, Detail, Observer, Record, Replay, Signal, Sink, Status, Stream, Totals},
    tracer::{self, Options, Summary, TraceError},
};
use std::{
    cell::RefCell,
    collections::BTreeSet,
    io::{self, Write},
    path::PathBuf,
    rc::Rc,
};

/// Something that yields a run.
pub struct Subject {
    /// What is known of it so far.
    pub about: About,
    /// If set, it gets a live program's captured output as it comes.
    pub echo: Option<fn(Stream, &[u8])>,
    catalog: Rc<Catalog>,
    /// The executables and libraries that are known to be traced.
    traced: RefCell<BTreeSet<PathBuf>>,
    options: Options,
    origin: Origin,
}

enum Origin {
    Live(Launch),
    Recorded {
        recording: Recording,
        is_trusted: bool,
    },
    /// A live run that is over, and has been kept for another pass unless that failed.
    Kept(Result<Recording, String>),
}

/// How much of a live run is kept for a second pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// As far as the write log goes.
    Log,
    /// As much as [`Subject::record`] would save.
    Whole,
}

/// Once the write log has reached its limit, a recording takes so many more bytes of calls. An endless loop must not
/// fill the disk.
pub const MAX_BYTES_AFTER_LOG: u64 = 1 << 30;

/// A finished run.
pub struct Outcome {
    /// Its numbers and routines.
    pub totals: Totals,
    /// How its first process ended. A recording that is cut off does not say.
    pub status: Option<Status>,
    /// How it ended as a whole.
    pub ending: Ending,
    /// How its probes did, if it was live.
    pub summary: Option<Summary>,
}

/// How a run ended, all of its processes considered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The first process exited with this code, and no other crashed or was stopped.
    Exited(i32),
    /// A signal killed the first process, or another one crashed.
    Killed {
        /// Its number.
        signal: i32,
        /// It was the first process.
        first: bool,
    },
    /// stacklens ended a process.
    Stopped,
    /// The recording ends before the run does.
    CutOff,
}

/// Why there is no run. Each message follows the subject's name, and ends with the remedy.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each has its message")]
pub enum SubjectError {
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error(transparent)]
    Trace(#[from] TraceError),
    #[error(transparent)]
    Recording(#[from] RecordingError),
    #[error("was recorded with --detail {saved}, and this needs {needed}; record it again with --detail {needed}")]
    TooLittleDetail { saved: Detail, needed: Detail },
    #[error("is a recording already; copy the file instead")]
    AlreadyRecorded,
    #[error("could not be kept for a second pass: {0}; set TMPDIR to a folder with room")]
    NotKept(String),
}

impl Subject {
    /// Opens the executable, script or recording at [`Launch::path`]. Nothing runs until [`Subject::observe`].
    ///
    /// Of a recording, only the `options`' detail and stopper count.
    pub fn open(launch: Launch, options: Options) -> Result<Self, SubjectError> {
        Self::open_with(launch, options, false)
    }

    /// Like [`Subject::open`], but a recording that `is_trusted` may take any time and memory.
    pub fn open_with(launch: Launch, options: Options, is_trusted: bool) -> Result<Self, SubjectError> {
        let path = launch.path.canonicalize().map_err(ImageError::from)?;
        let file = Files::on_disk().read(&path).map_err(ImageError::from)?;
        let (echo, traced) = (None, RefCell::<BTreeSet<_>>::default());
        if [&launch.path, &path].into_iter().any(|name| recording::claims_to_be_one(name, &file)) {
            let recording = Recording::open(file, is_trusted)?;
            let (saved, needed) = (recording.about.detail, options.detail);
            if saved < needed {
                return Err(SubjectError::TooLittleDetail { saved, needed });
            }
            let (about, catalog) =
                (About { detail: needed, ..recording.about.clone() }, Catalog::new(Files::archive()));
            let origin = Origin::Recorded { recording, is_trusted };
            return Ok(Self { about, echo, catalog, traced, options, origin });
        }
        let catalog = Catalog::new(Files::on_disk());
        let image = if file.starts_with(b"#!") { None } else { Some(catalog.image(&path)?) };
        image.iter().for_each(|image| image.start_twin());
        let build = image.and_then(|image| image.build());
        let name = launch.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let about = About { name, build, detail: options.detail, growth: options.growth };
        traced.borrow_mut().insert(path);
        Ok(Self { about, echo, catalog, traced, options, origin: Origin::Live(launch) })
    }

    /// The program's files, as far as they are known yet: all that have been read, and all that debug info names.
    pub fn files(&self) -> BTreeSet<PathBuf> {
        let mut files = BTreeSet::from_iter(self.catalog.files.paths());
        for image in self.traced.borrow().iter().filter_map(|path| self.catalog.image(path).ok()) {
            files.extend(image.source_files().into_iter().map(PathBuf::from));
        }
        files
    }

    /// The executable that would be run, unless it is a script or a recording.
    pub(crate) fn image(&self) -> Option<Rc<Image>> {
        let Origin::Live(launch) = &self.origin else { return None };
        self.catalog.image(&launch.path.canonicalize().ok()?).ok()
    }

    /// Whether the next pass runs the program.
    pub fn is_live(&self) -> bool {
        matches!(self.origin, Origin::Live(_))
    }

    /// The detail that a recording has, if this is one.
    pub fn recorded_detail(&self) -> Option<Detail> {
        if let Origin::Recorded { recording, .. } = &self.origin { Some(recording.about.detail) } else { None }
    }

    /// Whether it is a recording of format 1, whose lines and instructions are only those of a window.
    pub fn has_window(&self) -> bool {
        matches!(&self.origin, Origin::Recorded { recording, .. } if recording.has_window())
    }

    /// Takes all that there is: instructions of a live run, or whatever a recording has.
    pub fn use_finest_detail(&mut self) {
        self.about.detail = self.recorded_detail().unwrap_or(Detail::Instructions);
        self.options.detail = self.about.detail;
    }

    /// Has a live run at `--detail calls` begin with a write log of `max_steps`, if the program is small and its
    /// functions pass pointers: only the log tells where those lead. Says whether it will.
    pub fn log_for_pointers(&mut self, max_steps: u64) -> bool {
        /// A larger program takes long to translate, and nobody reads its calls one by one.
        const MAX_FUNCTIONS: usize = 500;
        let Origin::Live(launch) = &self.origin else { return false };
        let Some(image) = launch.path.canonicalize().ok().and_then(|path| self.catalog.image(&path).ok()) else {
            return false;
        };
        let mut own = image.functions().iter().filter(|function| function.own);
        let passes_pointers = |function: &Rc<Function>| {
            let signature = function.signature(&image);
            let mut passed = signature.parameters.iter().chain(&signature.result);
            function.name != "main" && signature.known && passed.any(|it| it.ty.has_pointers())
        };
        // What is thrown lies in the heap.
        let may_catch = |function: &Rc<Function>| {
            function.compiler.language == Language::Cxx && !landing_pads(&image, function).is_empty()
        };
        let is_small = image.functions().iter().filter(|function| function.own).nth(MAX_FUNCTIONS).is_none();
        let is_worthwhile =
            self.options.detail == Detail::Calls && is_small && own.any(|it| passes_pointers(it) || may_catch(it));
        if is_worthwhile {
            (self.about.detail, self.options.detail, self.options.max_steps) =
                (Detail::Frames, Detail::Frames, max_steps);
        }
        is_worthwhile
    }

    /// Ends the run early, from any thread.
    pub fn stopper(&self) -> &Stopper {
        &self.options.stopper
    }

    /// Shows `observer` the whole run.
    pub fn observe<O: Observer>(&self, observer: &mut O) -> Result<Outcome, SubjectError> {
        self.observe_beside(None, observer)
    }

    /// The same, but a live run is kept in a temporary file, so that it is the same run that is observed next.
    pub fn observe_and_keep<O: Observer>(&mut self, keep: Keep, observer: &mut O) -> Result<Outcome, SubjectError> {
        if !self.is_live() {
            return self.observe(observer);
        }
        let file = tempfile::tempfile().map_err(|error| SubjectError::NotKept(error.to_string()))?;
        let (outcome, written) = std::thread::scope(|scope| {
            let mut recorder = Recorder::new(scope, &file, &self.about, None);
            let room = if keep == Keep::Log { 0 } else { MAX_BYTES_AFTER_LOG };
            let outcome = self.observe_beside(Some(Saving { recorder: &mut recorder, room, full_at: None }), observer);
            (outcome, recorder.finish(None))
        });
        let bytes = written.and_then(|()| Files::mapped(&file)).map_err(|error| error.to_string());
        self.origin =
            Origin::Kept(bytes.and_then(|bytes| Recording::open(bytes, true).map_err(|error| error.to_string())));
        self.echo = None;
        outcome
    }

    fn observe_beside<O: Observer>(
        &self,
        saving: Option<Saving<'_, '_>>,
        observer: &mut O,
    ) -> Result<Outcome, SubjectError> {
        let mut replay = Replay::new(&self.catalog, self.about.detail, observer);
        let (status, ending, summary) = match &self.origin {
            Origin::Live(launch) => {
                let (summary, ending) = self.trace(launch, saving, Some(&mut replay))?;
                (summary.status, ending, Some(summary))
            }
            Origin::Recorded { recording, is_trusted: true } | Origin::Kept(Ok(recording)) => {
                let (status, ending) = self.play(recording, &mut replay)?;
                (status, ending, None)
            }
            Origin::Recorded { recording, is_trusted: false } => {
                let mut limited = LimitedReplay::new(&mut replay, recording);
                let (status, ending) = self.play(recording, &mut limited)?;
                limited.verdict?;
                (status, ending, None)
            }
            Origin::Kept(Err(error)) => return Err(SubjectError::NotKept(error.clone())),
        };
        Ok(Outcome { totals: replay.finish(), status, ending, summary })
    }

    fn trace(
        &self,
        launch: &Launch,
        saving: Option<Saving<'_, '_>>,
        replay: Option<&mut dyn Sink>,
    ) -> Result<(Summary, Ending), TraceError> {
        let mut relay = Relay { saving, replay, subject: self, other_ending: None };
        let summary = tracer::trace(launch, &self.options, &self.catalog, &mut relay)?;
        Ok((summary, relay.ending(summary.status)))
    }

    fn play(&self, recording: &Recording, sink: &mut dyn Sink) -> Result<(Option<Status>, Ending), RecordingError> {
        // What stopped the first pass does not stop the second.
        let was_stopped = self.stopper().is_stopped();
        let mut relay = Relay { saving: None, replay: Some(sink), subject: self, other_ending: None };
        let status = recording.play(&self.catalog.files, &mut relay, || !was_stopped && self.stopper().is_stopped())?;
        Ok((status, relay.ending(status)))
    }

    /// Runs the program and saves the run to `out`. Gives how tracing went, how the run ended and how writing went.
    pub fn record(&self, out: impl Write + Send) -> Result<(Summary, Ending, io::Result<()>), SubjectError> {
        let Origin::Live(launch) = &self.origin else { return Err(SubjectError::AlreadyRecorded) };
        std::thread::scope(|scope| {
            let mut recorder = Recorder::new(scope, out, &self.about, Some(&self.catalog));
            let saving = Saving { recorder: &mut recorder, room: MAX_BYTES_AFTER_LOG, full_at: None };
            let (summary, ending) = self.trace(launch, Some(saving), None)?;
            Ok((summary, ending, recorder.finish(summary.status)))
        })
    }
}

/// A recorder, with the bytes that it may take once the write log has reached its limit.
struct Saving<'a, 'scope> {
    recorder: &'a mut Recorder<'scope>,
    room: u64,
    full_at: Option<u64>,
}

/// Passes a run on to a recorder, to a replay, or to both.
struct Relay<'a, 'b, 'c, 'scope> {
    saving: Option<Saving<'a, 'scope>>,
    replay: Option<&'b mut dyn Sink>,
    subject: &'c Subject,
    /// The first stop or crash of any process.
    other_ending: Option<Ending>,
}

impl Relay<'_, '_, '_, '_> {
    /// How the run ended, given how its first process did.
    fn ending(&self, status: Option<Status>) -> Ending {
        match status {
            Some(Status::Code(code)) => self.other_ending.unwrap_or(Ending::Exited(code)),
            Some(Status::Signal(signal)) => Ending::Killed { signal, first: true },
            Some(Status::Stopped) => Ending::Stopped,
            None => Ending::CutOff,
        }
    }

    /// A recorder that can take no more is dropped if there is a replay to go on with, and else ends the run.
    fn check_room(&mut self) {
        let is_full =
            |it: &Saving<'_, '_>| it.recorder.is_done() || it.full_at.is_some_and(|end| it.recorder.bytes() >= end);
        match &self.replay {
            _ if !self.saving.as_ref().is_some_and(is_full) => {}
            Some(_) => self.saving = None,
            None => self.subject.stopper().stop(),
        }
    }

    fn notice(&mut self, record: &Record) {
        match *record {
            Record::Modules { ref mappings, .. } => {
                let traced = mappings.iter().filter(|mapping| mapping.traced);
                self.subject.traced.borrow_mut().extend(traced.map(|mapping| mapping.path.clone()));
            }
            Record::Output { stream, ref bytes, .. } => self.subject.echo.iter().for_each(|echo| echo(stream, bytes)),
            Record::LogEnds { cutoff: Cutoff::Limit(_), .. } => {
                self.saving.iter_mut().for_each(|it| _ = it.full_at.get_or_insert(it.recorder.bytes() + it.room));
            }
            Record::Exit { status: Status::Stopped, .. } => _ = self.other_ending.get_or_insert(Ending::Stopped),
            Record::Exit { status: Status::Signal(signal), .. } if Signal::CRASHES.contains(&signal) => {
                self.other_ending.get_or_insert(Ending::Killed { signal, first: false });
            }
            _ => {}
        }
    }
}

impl Sink for Relay<'_, '_, '_, '_> {
    fn record(&mut self, record: Record) {
        self.notice(&record);
        match (&mut self.saving, &mut self.replay) {
            (Some(saving), Some(replay)) => {
                saving.recorder.record(record.clone());
                replay.record(record);
            }
            (Some(saving), None) => saving.recorder.record(record),
            (None, Some(replay)) => replay.record(record),
            (None, None) => {}
        }
        self.check_room();
    }

    fn hits(&mut self, thread: u32, words: &[u64]) {
        self.saving.iter_mut().for_each(|saving| saving.recorder.hits(thread, words));
        self.replay.iter_mut().for_each(|replay| replay.hits(thread, words));
        self.check_room();
    }

    fn is_done(&self) -> bool {
        self.replay.as_ref().is_some_and(|replay| replay.is_done())
    }

    fn is_idle(&self) -> bool {
        self.saving.as_ref().is_none_or(|saving| saving.recorder.is_idle())
    }
}
