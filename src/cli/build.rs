//! Compiles source files, or a sample, in a temporary folder.

use super::samples::Sample;
use anyhow::{Context, Result, bail, ensure};
use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};
use tempfile::TempDir;

const FLAGS: [&str; 2] = ["-g", "-O0"];
const CXX: [&str; 5] = ["cpp", "cc", "cxx", "c++", "C"];
const OTHER_SOURCES: [&str; 3] = ["c", "s", "S"];
const HEADERS: [&str; 3] = ["h", "hpp", "hh"];

/// How source is compiled.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Building source")]
pub struct Toolchain {
    /// The compiler [default: cc, or c++ for C++]
    #[arg(long, value_name = "PROGRAM")]
    pub cc: Option<String>,
    /// Flags to add after `-g -O0 -fno-omit-frame-pointer`, such as '-O2 -lz'
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    pub cflags: Vec<String>,
    /// Leave it to the optimisation level whether there is a frame pointer.
    #[arg(skip)]
    pub may_omit_frame_pointer: bool,
}

/// An executable that lasts as long as this does.
pub struct Built {
    pub path: PathBuf,
    /// The flags that differ from the usual ones.
    pub flags: Vec<String>,
    _folder: TempDir,
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|extension| found == *extension))
}

/// Whether a TARGET names something to compile.
pub fn is_source(target: &Path) -> bool {
    sample_name(target).is_some() || [&CXX[..], &OTHER_SOURCES, &HEADERS].iter().any(|kind| has_extension(target, kind))
}

fn sample_name(target: &Path) -> Option<&str> {
    target.to_str()?.strip_prefix("sample:")
}

impl Toolchain {
    /// Fails if an option was given, since `name` needs no building.
    pub fn ensure_unused(&self, name: impl Display) -> Result<()> {
        let is_unused = self.cc.is_none() && self.cflags.is_empty();
        ensure!(
            is_unused,
            "{name} is built already, so --cc and --cflags cannot apply; they need source files or a sample"
        );
        Ok(())
    }

    pub fn build(&self, targets: &[PathBuf]) -> Result<Built> {
        let folder = tempfile::Builder::new()
            .prefix("stacklens")
            .tempdir()
            .context("cannot make a temporary folder; check TMPDIR")?;
        let (mut sources, mut flags) = (Vec::new(), Vec::new());
        for target in targets {
            if let Some(name) = sample_name(target) {
                let sample = Sample::named(name)?;
                let path = folder.path().join(sample.name).with_extension("c");
                fs::write(&path, sample.source)
                    .with_context(|| format!("cannot write {}; check TMPDIR", path.display()))?;
                sources.push(path);
                flags.push(sample.cflags());
            } else {
                ensure!(target.is_file(), "{} is not a file; check the path", target.display());
                // A name that starts with a dash must not become a flag.
                sources.extend((!has_extension(target, &HEADERS)).then(|| {
                    if target.to_string_lossy().starts_with(['-', '@']) {
                        Path::new(".").join(target)
                    } else {
                        target.clone()
                    }
                }));
            }
        }
        let first = sources
            .first()
            .with_context(|| format!("{} is a header; give the .c or .cpp files too", targets[0].display()))?;
        let flags = flags
            .into_iter()
            .chain(self.cflags.iter().map(String::as_str))
            .map(|text| shlex::split(text).with_context(|| format!("--cflags {text} has an unclosed quote")));
        let flags: Vec<String> = flags.collect::<Result<Vec<_>>>()?.concat();
        let usual = if sources.iter().any(|source| has_extension(source, &CXX)) { "c++" } else { "cc" };
        let compiler = self.cc.as_deref().unwrap_or(usual);
        let path = folder.path().join(first.file_stem().unwrap_or_default());

        let mut command = Command::new(compiler);
        command.args(FLAGS).args((!self.may_omit_frame_pointer).then_some("-fno-omit-frame-pointer"));
        command.args(&sources).args(&flags).arg("-o").arg(&path).stdin(Stdio::null());
        // Courses assume the maths library. It is linked only if it is used.
        command.args(["-Wl,--as-needed", "-lm"].iter().filter(|_| !flags.iter().any(|flag| flag == "-nostdlib")));
        let done = command.output().with_context(|| {
            format!("cannot run the compiler {compiler}; install gcc or clang, or name one with --cc")
        })?;
        if !done.status.success() {
            bail!(
                "{} does not compile; {compiler} says:\n{}",
                targets[0].display(),
                String::from_utf8_lossy(&done.stderr).trim_end()
            );
        }
        Ok(Built { path, flags, _folder: folder })
    }
}
