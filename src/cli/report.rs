//! Where a report goes. A file appears only once it is complete, so a failure never damages an older one.

use super::{
    destination::{self, OldFile},
    interrupt,
    medium::{Converter, Medium},
    preface,
    progress::Hiding,
};
use crate::{
    report::words::listed,
    view::{
        figure::{self, Canvas, pdf::Paper},
        text::Look,
    },
};
use anyhow::{Context, Result, ensure};
use clap::{
    ValueEnum,
    builder::{PossibleValue, PossibleValuesParser},
};
use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, IsTerminal, Write},
    marker::PhantomData,
    os::{fd::AsFd, unix::fs::PermissionsExt},
    path::{Path, PathBuf},
};
use tempfile::TempPath;

/// What a page holds in small type.
const HANDOUT_COLUMNS: usize = 100;

/// Where a report is going.
#[derive(Clone, Copy, Default)]
pub struct Place<'a> {
    /// None for standard output.
    pub path: Option<&'a Path>,
    /// It is text for a person, which the program's own output cannot corrupt.
    pub is_text: bool,
}

/// The options that choose a report's format and place. `F` lists the command's own formats, text first.
/// A [`Medium`] that it lacks is made from its SVG, if that is a picture and it has one, and else from its text.
#[derive(clap::Args)]
pub struct ReportArgs<F: ValueEnum + Clone + Send + Sync + 'static> {
    /// The format [default: from the extension of FILE, else text]
    #[arg(long, value_parser = PossibleValuesParser::new(formats::<F>()))]
    format: Option<String>,
    /// Write the report to FILE
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write text or Markdown in plain ASCII
    #[arg(long, help_heading = "Handouts")]
    ascii: bool,
    /// Put this file above the report: a worksheet's questions, or source with its line numbers; repeat it
    #[arg(long, value_name = "FILE", help_heading = "Handouts")]
    preface: Vec<PathBuf>,
    /// Fit a PDF on a sheet of this size, for printing [default: cut to the report's size]
    #[arg(long, help_heading = "Handouts")]
    paper: Option<Paper>,
    #[arg(skip)]
    own: PhantomData<F>,
}

fn formats<F: ValueEnum>() -> Vec<PossibleValue> {
    let mut all: Vec<_> = F::value_variants().iter().filter_map(F::to_possible_value).collect();
    let media = Medium::value_variants().iter().filter_map(Medium::to_possible_value);
    all.extend(media.filter(|medium| F::from_str(medium.get_name(), false).is_err()));
    all
}

impl<F: ValueEnum + Clone + Send + Sync + 'static> ReportArgs<F> {
    /// The name of the format that is asked for, which may be none that exists.
    fn asked(&self) -> String {
        self.format.clone().or_else(|| destination::extension(self.output.as_ref()?)).unwrap_or_default()
    }

    fn own(&self) -> Option<F> {
        F::from_str(&self.asked(), false).ok()
    }

    fn medium(&self) -> Option<Medium> {
        Medium::from_str(&self.asked(), false).ok().filter(|_| self.own().is_none())
    }

    fn is_picture(&self) -> bool {
        matches!(self.medium(), Some(Medium::Pdf | Medium::Png))
    }

    /// What the command is to write.
    pub fn format(&self) -> F {
        let figure = || F::from_str("svg", false).ok().filter(|_| self.is_picture());
        self.own().or_else(figure).unwrap_or_else(|| F::value_variants()[0].clone())
    }

    fn writes(&self, name: &str) -> bool {
        self.format().to_possible_value().is_some_and(|format| format.get_name() == name)
    }

    pub fn place(&self) -> Place<'_> {
        Place { path: self.output.as_deref(), is_text: self.writes("text") && self.medium().is_none() }
    }

    pub fn open(&self) -> Result<Report> {
        if let (Some(path), None, None) = (&self.output, self.own(), self.medium()) {
            ensure!(
                !destination::is_own_format(&self.asked()),
                "{} asks for {}, and this command writes {}; change the name, or give --format",
                path.display(),
                self.asked(),
                listed(formats::<F>().iter().map(|format| format.get_name().to_owned()).collect())
            );
        }
        ensure!(
            !self.ascii || self.writes("text") || self.writes("md"),
            "--ascii is for text and Markdown, and this is {}; leave it out",
            self.asked()
        );
        ensure!(
            self.paper.is_none() || self.medium() == Some(Medium::Pdf),
            "--paper is for a PDF; leave it out, or name a file such as -o sheet.pdf"
        );
        ensure!(
            self.preface.is_empty() || ["text", "md", "svg"].iter().any(|format| self.writes(format)),
            "--preface is for text, Markdown and pictures, and this is {}; leave it out",
            self.asked()
        );
        OldFile::at(self.output.as_deref()).map_or(Ok(()), |old| old.spare(&self.preface))?;
        let preface = preface::lines(&self.preface, HANDOUT_COLUMNS)?;
        let mut report = Report::open(self.output.as_deref())?;
        ensure!(
            !report.is_terminal || !self.is_picture(),
            "a picture is not for a terminal; name a file with -o, such as -o figure.{}",
            self.asked()
        );
        if self.medium().is_some() {
            report.look = Look { colour: false, width: HANDOUT_COLUMNS };
        }
        report.converter = Converter::new(self.medium(), self.ascii, self.paper);
        if self.writes("svg") {
            report.preface = preface;
        } else {
            // In Markdown, so much indentation makes a block of code.
            let indent = if self.writes("md") { "    " } else { "" };
            let mut lines = preface.iter().map(|line| format!("{indent}{line}"));
            lines.try_for_each(|line| writeln!(report, "{}", line.trim_end()))?;
        }
        Ok(report)
    }
}

/// A report that is being written.
pub struct Report {
    pub look: Look,
    /// A person is reading it as it comes.
    pub is_terminal: bool,
    converter: Option<Converter>,
    /// The lines that go above a figure.
    preface: Vec<String>,
    out: BufWriter<Hiding<File>>,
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
            converter: None,
            preface: Vec::new(),
            out: BufWriter::with_capacity(1 << 16, Hiding(file)),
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

    /// Makes a figure the report.
    pub fn draw(&mut self, canvas: Canvas) -> io::Result<()> {
        let canvas = canvas.under(&self.preface);
        let Some(converter) = &mut self.converter else { return figure::svg::write(self, &canvas) };
        converter.figure = Some(canvas);
        Ok(())
    }

    /// Completes the report, given how writing it went.
    pub fn finish(mut self, mut written: io::Result<()>) -> Result<()> {
        if let Some(converter) = self.converter.take().filter(|_| written.is_ok()) {
            written = converter.finish(&mut self.out, &self.name)?;
        }
        let completed = written
            .and_then(|()| self.out.flush())
            .and_then(|()| self.draft.map_or(Ok(()), |(draft, path)| Ok(draft.persist(path)?)));
        completed.with_context(|| format!("cannot write {}; make room for it, or choose another place", self.name))
    }
}

impl Write for Report {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &mut self.converter {
            None => self.out.write_all(bytes),
            Some(converter) => converter.write(&mut self.out, bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
