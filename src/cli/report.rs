//! Where a report goes. A file appears only once it is complete, so a failure never damages an older one.

use super::{destination, interrupt};
use crate::{report::words::listed, view::text::Look};
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, IsTerminal, Write},
    os::{fd::AsFd, unix::fs::PermissionsExt},
    path::{Path, PathBuf},
};
use tempfile::TempPath;

/// Where a report is going.
#[derive(Clone, Copy, Default)]
pub struct Place<'a> {
    /// None for standard output.
    pub path: Option<&'a Path>,
    /// It is text for a person, which the program's own output cannot corrupt.
    pub is_text: bool,
}

/// The options that choose a report's format and place. `F` lists the formats, the default first.
#[derive(clap::Args)]
pub struct ReportArgs<F: ValueEnum + Clone + Send + Sync + 'static> {
    /// The format [default: from the extension of FILE, else text]
    #[arg(long)]
    format: Option<F>,
    /// Write the report to FILE
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl<F: ValueEnum + Clone + Send + Sync + 'static> ReportArgs<F> {
    fn extension(&self) -> Option<String> {
        destination::extension(self.output.as_ref()?)
    }

    fn chosen(&self) -> Option<F> {
        self.format.clone().or_else(|| F::from_str(&self.extension()?, false).ok())
    }

    pub fn format(&self) -> F {
        self.chosen().unwrap_or_else(|| F::value_variants()[0].clone())
    }

    pub fn place(&self) -> Place<'_> {
        let is_text = self.format().to_possible_value().is_some_and(|format| format.get_name() == "text");
        Place { path: self.output.as_deref(), is_text }
    }

    pub fn open(&self) -> Result<Report> {
        if let (Some(path), Some(extension), None) = (&self.output, self.extension(), self.chosen()) {
            let formats =
                F::value_variants().iter().filter_map(|format| Some(format.to_possible_value()?.get_name().to_owned()));
            ensure!(
                !destination::is_own_format(&extension),
                "{} asks for {extension}, and this command writes {}; change the name, or give --format",
                path.display(),
                listed(formats.collect())
            );
        }
        Report::open(self.output.as_deref())
    }
}

/// A report that is being written.
pub struct Report {
    pub look: Look,
    /// A person is reading it as it comes.
    pub is_terminal: bool,
    out: BufWriter<File>,
    name: String,
    /// The file that is being written, and the one that it will become.
    draft: Option<(TempPath, PathBuf)>,
}

impl Report {
    /// A report in the one format of its command, which goes by `extensions`.
    pub fn open_as(path: Option<&Path>, extensions: &[&str]) -> Result<Self> {
        if let Some((path, extension)) = path.zip(path.and_then(destination::extension)) {
            ensure!(
                extensions.contains(&&*extension) || !destination::is_own_format(&extension),
                "{} asks for {extension}, which this command does not write; end the name with .{}",
                path.display(),
                extensions[0]
            );
        }
        Self::open(path)
    }

    /// A report for `path`, or for standard output.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        path.map_or(Ok(()), destination::check)?;
        let name = path.map_or("standard output".into(), Path::to_string_lossy).into_owned();
        let (file, draft) =
            Self::create(path).with_context(|| format!("cannot write {name}; check its folder and permissions"))?;
        let colour = anstream::AutoStream::choice(&file) != anstream::ColorChoice::Never;
        let width = terminal_size::terminal_size_of(&file)
            .map_or(Look::default().width, |(width, _)| usize::from(width.0).clamp(60, 160));
        Ok(Self {
            look: Look { colour, width },
            is_terminal: file.is_terminal(),
            out: BufWriter::with_capacity(1 << 16, file),
            name,
            draft,
        })
    }

    fn create(path: Option<&Path>) -> io::Result<(File, Option<(TempPath, PathBuf)>)> {
        let Some(path) = path else { return Ok((io::stdout().as_fd().try_clone_to_owned()?.into(), None)) };
        let existing = fs::metadata(path).ok();
        // A pipe or a device cannot be replaced, and has nothing to lose.
        if existing.as_ref().is_some_and(|file| !file.is_file()) || path.starts_with("/dev/") && path.is_symlink() {
            return Ok((File::options().append(true).open(path)?, None));
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let permissions = existing.map_or(Permissions::from_mode(0o666), |file| file.permissions());
        let folder = path.parent().unwrap_or(&path);
        let draft = interrupt::temporary(|| {
            tempfile::Builder::new().prefix(".stacklens").permissions(permissions).tempfile_in(folder)
        });
        let (file, draft) = draft.map_err(|error| io::Error::from(error.kind()))?.into_parts();
        Ok((file, Some((draft, path))))
    }

    /// Completes the report, given how writing it went.
    pub fn finish(mut self, written: io::Result<()>) -> Result<()> {
        let completed = written
            .and_then(|()| self.out.flush())
            .and_then(|()| self.draft.map_or(Ok(()), |(draft, path)| Ok(draft.persist(path)?)));
        completed.with_context(|| format!("cannot write {}; make room for it, or choose another place", self.name))
    }
}

impl Write for Report {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes)
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.out.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
