//! The source of a run's events: a program to launch, or a recording. Whatever comes after cannot tell which.

use crate::{
    binary::{Catalog, Files, ImageError},
    process::{Launch, Stopper},
    recording::{MAGIC, Recorder, Recording, RecordingError},
    run::{About, Demand, Detail, Observer, Record, Replay, Sink, Status, Totals, header},
    tracer::{self, Options, Summary, TraceError},
};
use std::{
    io::{self, Write},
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
    catalog: Rc<Catalog>,
    options: Options,
    origin: Origin,
}

enum Origin {
    Live(Launch),
    Recorded(Recording),
}

/// A finished run.
pub struct Outcome {
    /// Its numbers and routines.
    pub totals: Totals,
    /// How its first process ended. A recording that is cut off does not say.
    pub status: Option<Status>,
    /// How its probes did, if it was live.
    pub summary: Option<Summary>,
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
        let path = launch.path.canonicalize().map_err(ImageError::from)?;
        let file = Files::on_disk().read(&path).map_err(ImageError::from)?;
        if file.starts_with(MAGIC) {
            let recording = Recording::open(file)?;
            let (saved, needed) = (recording.about.detail, options.detail);
            if saved < needed {
                return Err(SubjectError::TooLittleDetail { saved, needed });
            }
            let (about, catalog) =
                (About { detail: needed, ..recording.about.clone() }, Catalog::new(Files::archive()));
            return Ok(Self { about, progress: None, catalog, options, origin: Origin::Recorded(recording) });
        }
        let catalog = Catalog::new(Files::on_disk());
        let image = if file.starts_with(b"#!") { None } else { Some(catalog.image(&path)?) };
        let build = image.and_then(|image| image.build());
        let name = launch.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let about = About { name, build, detail: options.detail, growth: options.growth };
        Ok(Self { about, progress: None, catalog, options, origin: Origin::Live(launch) })
    }

    /// The detail that a recording has, if this is one.
    pub fn recorded_detail(&self) -> Option<Detail> {
        if let Origin::Recorded(recording) = &self.origin { Some(recording.about.detail) } else { None }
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
        let mut sink = Relay { sinks: vec![&mut replay], progress: self.progress.as_deref() };
        let (status, summary) = match &self.origin {
            Origin::Live(launch) => tracer::trace(launch, &self.options, &self.catalog, &mut sink)
                .map(|summary| (summary.status, Some(summary)))?,
            Origin::Recorded(recording) => {
                (recording.play(&self.catalog.files, &mut sink, || self.stopper().is_stopped())?, None)
            }
        };
        Ok(Outcome { totals: replay.finish(), status, summary })
    }

    /// Runs the program and saves the run to `out`. Gives how tracing went, then how writing went.
    ///
    /// `steering` chooses the lines and instructions that are saved. It costs a replay, so calls are saved
    /// faster without one.
    pub fn record(
        &self,
        out: impl Write + Send,
        steering: Option<&mut dyn Observer>,
    ) -> Result<(Summary, io::Result<()>), SubjectError> {
        let Origin::Live(launch) = &self.origin else { return Err(SubjectError::AlreadyRecorded) };
        std::thread::scope(|scope| {
            let mut recorder = Recorder::new(scope, out, &self.about, &self.catalog);
            let mut replay = steering.map(|observer| Replay::new(&self.catalog, self.about.detail, observer));
            let mut sink = Relay { sinks: vec![&mut recorder], progress: self.progress.as_deref() };
            sink.sinks.extend(replay.as_mut().map(|replay| replay as &mut dyn Sink));
            let summary = tracer::trace(launch, &self.options, &self.catalog, &mut sink)?;
            Ok((summary, recorder.finish(summary.status)))
        })
    }
}

/// Passes a run on to one or more sinks. The last of them steers, but any can end the run.
struct Relay<'a> {
    sinks: Vec<&'a mut dyn Sink>,
    progress: Option<&'a AtomicU64>,
}

impl Sink for Relay<'_> {
    fn record(&mut self, record: Record) {
        if let Some((last, others)) = self.sinks.split_last_mut() {
            others.iter_mut().for_each(|sink| sink.record(record.clone()));
            last.record(record);
        }
    }

    fn hits(&mut self, thread: u32, words: &[u64]) {
        self.sinks.iter_mut().for_each(|sink| sink.hits(thread, words));
        if let Some(progress) = self.progress {
            progress.fetch_add(words.iter().filter(|&&word| header::is_one(word)).count() as u64, Ordering::Relaxed);
        }
    }

    fn demand(&self, thread: u32) -> Demand {
        let demands = self.sinks.iter().map(|sink| sink.demand(thread));
        demands.reduce(|earlier, last| Demand { done: earlier.done || last.done, ..last }).unwrap_or_default()
    }
}
