//! The source of a run's events: a program to launch, or a recording. Whatever comes after cannot tell which.

use crate::{
    binary::{Catalog, Files},
    process::Launch,
    run::{Detail, Observer, Replay, Status, Totals},
    tracer::{self, Options, Summary, TraceError},
};
use std::rc::Rc;

/// What is known of a run before it starts.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct About {
    /// What the user called the program.
    pub name: String,
    /// What built it, such as `gcc 12.2 -O0`.
    pub build: Option<String>,
    /// The most that is captured.
    pub detail: Detail,
    /// Each move of rsp below a prologue's is reported.
    pub growth: bool,
}

/// Something that yields a run.
pub struct Subject {
    /// What is known of it so far.
    pub about: About,
    catalog: Rc<Catalog>,
    launch: Launch,
    options: Options,
}

/// A finished run.
pub struct Outcome {
    /// Its numbers and routines.
    pub totals: Totals,
    /// How its first process ended.
    pub status: Option<Status>,
    /// How its probes did, if it was live.
    pub summary: Option<Summary>,
}

/// Why there is no run. Each message follows the subject's name, and ends with the remedy.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum SubjectError {
    #[error(transparent)]
    Image(#[from] crate::binary::ImageError),
    #[error(transparent)]
    Trace(#[from] TraceError),
}

impl Subject {
    /// An executable or a script, which is checked now and launched by [`Subject::observe`].
    pub fn program(name: &str, launch: Launch, options: Options) -> Result<Self, SubjectError> {
        let catalog = Catalog::new(Files::on_disk());
        let path = launch.path.canonicalize().map_err(crate::binary::ImageError::from)?;
        let is_script = Files::on_disk().read(&path).is_ok_and(|bytes| bytes.starts_with(b"#!"));
        let image = if is_script { None } else { Some(catalog.image(&path)?) };
        let build =
            image.and_then(|image| image.functions().iter().filter(|f| f.own).find_map(|f| f.compiler.describe()));
        let about = About { name: name.to_owned(), build, detail: options.detail, growth: options.growth };
        Ok(Self { about, catalog, launch, options })
    }

    /// Shows `observer` the whole run.
    pub fn observe<O: Observer + ?Sized>(&self, observer: &mut O) -> Result<Outcome, SubjectError> {
        let mut replay = Replay::new(&self.catalog, observer);
        let summary = tracer::trace(&self.launch, &self.options, &self.catalog, &mut replay)?;
        Ok(Outcome { totals: replay.finish(), status: summary.status, summary: Some(summary) })
    }
}
