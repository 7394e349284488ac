//! The source of a run's events: a program to launch, or a recording. Whatever comes after cannot tell which.

use crate::{
    binary::{Catalog, Files, ImageError},
    process::{Launch, Stopper},
    recording::{self, LimitedReplay, Recorder, Recording, RecordingError},
    run::{About, Demand, Detail, Observer, Record, Replay, Signal, Sink, Status, Stream, Totals, header},
    tracer::{self, Options, Summary, TraceError},
};
use std::{
    cell::RefCell,
    collections::BTreeSet,
    io::{self, Write},
    path::PathBuf,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

/// Something that yields a run.
pub struct Subject {
    /// What is known of it so far.
    pub about: About,
    /// If set, it counts the probes' hits as they come, for another thread to show.
    pub progress: Option<Arc<AtomicU64>>,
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
    Recorded { recording: Recording, is_trusted: bool },
}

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
    /// A signal killed the `first` process, or another one crashed.
    #[allow(missing_docs)]
    Killed { signal: i32, first: bool },
    /// stacklens ended a process.
    Stopped,
    /// The recording ends before the run does.
    CutOff,
}

/// Why there is no run. Each message follows the subject's name, and ends with the remedy.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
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
        let (progress, echo, traced) = (None, None, RefCell::<BTreeSet<_>>::default());
        if [&launch.path, &path].into_iter().any(|name| recording::claims_to_be_one(name, &file)) {
            let recording = Recording::open(file, is_trusted)?;
            let (saved, needed) = (recording.about.detail, options.detail);
            if saved < needed {
                return Err(SubjectError::TooLittleDetail { saved, needed });
            }
            let (about, catalog) =
                (About { detail: needed, ..recording.about.clone() }, Catalog::new(Files::archive()));
            let origin = Origin::Recorded { recording, is_trusted };
            return Ok(Self { about, progress, echo, catalog, traced, options, origin });
        }
        let catalog = Catalog::new(Files::on_disk());
        let image = if file.starts_with(b"#!") { None } else { Some(catalog.image(&path)?) };
        let build = image.and_then(|image| image.build());
        let name = launch.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let about = About { name, build, detail: options.detail, growth: options.growth };
        traced.borrow_mut().insert(path);
        Ok(Self { about, progress, echo, catalog, traced, options, origin: Origin::Live(launch) })
    }

    /// The program's files, as far as they are known yet: all that have been read, and all that debug info names.
    pub fn files(&self) -> BTreeSet<PathBuf> {
        let mut files = BTreeSet::from_iter(self.catalog.files.paths());
        for image in self.traced.borrow().iter().filter_map(|path| self.catalog.image(path).ok()) {
            files.extend(image.source_files().into_iter().map(PathBuf::from));
        }
        files
    }

    /// The detail that a recording has, if this is one.
    pub fn recorded_detail(&self) -> Option<Detail> {
        if let Origin::Recorded { recording, .. } = &self.origin { Some(recording.about.detail) } else { None }
    }

    /// Takes all that there is: instructions of a live run, or whatever a recording has.
    pub fn use_finest_detail(&mut self) {
        self.about.detail = self.recorded_detail().unwrap_or(Detail::Instructions);
        self.options.detail = self.about.detail;
    }

    /// Ends the run early, from any thread.
    pub fn stopper(&self) -> &Stopper {
        &self.options.stopper
    }

    /// Shows `observer` the whole run.
    pub fn observe<O: Observer + ?Sized>(&self, observer: &mut O) -> Result<Outcome, SubjectError> {
        let mut replay = Replay::new(&self.catalog, self.about.detail, observer);
        if self.recorded_detail().is_some() {
            replay = replay.of_recording();
        }
        let (status, ending, summary) = match &self.origin {
            Origin::Live(launch) => {
                let (summary, ending) = self.trace(launch, vec![&mut replay])?;
                (summary.status, ending, Some(summary))
            }
            Origin::Recorded { recording, is_trusted: true } => {
                let (status, ending) = self.play(recording, &mut replay)?;
                (status, ending, None)
            }
            Origin::Recorded { recording, is_trusted: false } => {
                let mut limited = LimitedReplay::new(&mut replay, recording);
                let (status, ending) = self.play(recording, &mut limited)?;
                limited.verdict?;
                (status, ending, None)
            }
        };
        Ok(Outcome { totals: replay.finish(), status, ending, summary })
    }

    fn trace<'a>(&'a self, launch: &Launch, sinks: Vec<&'a mut dyn Sink>) -> Result<(Summary, Ending), TraceError> {
        let mut relay = Relay { sinks, subject: self, other_ending: None };
        let summary = tracer::trace(launch, &self.options, &self.catalog, &mut relay)?;
        Ok((summary, relay.ending(summary.status)))
    }

    fn play(&self, recording: &Recording, sink: &mut dyn Sink) -> Result<(Option<Status>, Ending), RecordingError> {
        let mut relay = Relay { sinks: vec![sink], subject: self, other_ending: None };
        let status = recording.play(&self.catalog.files, &mut relay, || self.stopper().is_stopped())?;
        Ok((status, relay.ending(status)))
    }

    /// Runs the program and saves the run to `out`. Gives how tracing went, how the run ended and how writing went.
    ///
    /// `steering` chooses the lines and instructions that are saved. It costs a replay, so calls are saved
    /// faster without one.
    pub fn record(
        &self,
        out: impl Write + Send,
        steering: Option<&mut dyn Observer>,
    ) -> Result<(Summary, Ending, io::Result<()>), SubjectError> {
        let Origin::Live(launch) = &self.origin else { return Err(SubjectError::AlreadyRecorded) };
        std::thread::scope(|scope| {
            let mut recorder = Recorder::new(scope, out, &self.about, &self.catalog);
            let mut replay = steering.map(|observer| Replay::new(&self.catalog, self.about.detail, observer));
            let mut sinks: Vec<&mut dyn Sink> = vec![&mut recorder];
            sinks.extend(replay.as_mut().map(|replay| replay as &mut dyn Sink));
            let (summary, ending) = self.trace(launch, sinks)?;
            Ok((summary, ending, recorder.finish(summary.status)))
        })
    }
}

/// Passes a run on to one or more sinks. The last of them steers, but any can end the run.
struct Relay<'a> {
    sinks: Vec<&'a mut dyn Sink>,
    subject: &'a Subject,
    /// The first stop or crash of any process.
    other_ending: Option<Ending>,
}

impl Relay<'_> {
    /// How the run ended, given how its first process did.
    fn ending(&self, status: Option<Status>) -> Ending {
        match status {
            Some(Status::Code(code)) => self.other_ending.unwrap_or(Ending::Exited(code)),
            Some(Status::Signal(signal)) => Ending::Killed { signal, first: true },
            Some(Status::Stopped) => Ending::Stopped,
            None => Ending::CutOff,
        }
    }

    fn notice(&mut self, record: &Record) {
        match *record {
            Record::Modules { ref mappings, .. } => {
                let traced = mappings.iter().filter(|mapping| mapping.traced);
                self.subject.traced.borrow_mut().extend(traced.map(|mapping| mapping.path.clone()));
            }
            Record::Output { stream, ref bytes, .. } => self.subject.echo.iter().for_each(|echo| echo(stream, bytes)),
            Record::Exit { status: Status::Stopped, .. } => _ = self.other_ending.get_or_insert(Ending::Stopped),
            Record::Exit { status: Status::Signal(signal), .. } if Signal::CRASHES.contains(&signal) => {
                self.other_ending.get_or_insert(Ending::Killed { signal, first: false });
            }
            _ => {}
        }
    }
}

impl Sink for Relay<'_> {
    fn record(&mut self, record: Record) {
        self.notice(&record);
        if let Some((last, others)) = self.sinks.split_last_mut() {
            others.iter_mut().for_each(|sink| sink.record(record.clone()));
            last.record(record);
        }
    }

    fn hits(&mut self, thread: u32, words: &[u64]) {
        self.sinks.iter_mut().for_each(|sink| sink.hits(thread, words));
        if let Some(progress) = &self.subject.progress {
            progress.fetch_add(words.iter().filter(|&&word| header::is_one(word)).count() as u64, Ordering::Relaxed);
        }
    }

    fn demand(&self, thread: u32) -> Demand {
        let demands = self.sinks.iter().map(|sink| sink.demand(thread));
        demands.reduce(|earlier, last| Demand { done: earlier.done || last.done, ..last }).unwrap_or_default()
    }
}
