//! Compiles source files, or a sample, in a temporary folder.

use super::{destination::OldFile, interrupt, samples::Sample};
use crate::view::privacy::public_flags;
use anyhow::{Context, Result, bail, ensure};
use std::{
    ffi::OsStr,
    fmt::Display,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
    process::Command,
};
use tempfile::TempDir;

const FLAGS: [&str; 2] = ["-g", "-O0"];
/// Extensions, in any case. A capital `C` alone is C++ too.
const CXX: [&str; 5] = ["cpp", "cc", "cxx", "c++", "cp"];
const OTHER_SOURCES: [&str; 3] = ["c", "s", "sx"];
const HEADERS: [&str; 8] = ["h", "hpp", "hh", "hxx", "h++", "tpp", "ipp", "inl"];

/// How source is compiled.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Building source")]
pub struct Toolchain {
    /// The compiler [default: cc, or c++ for C++]
    #[arg(long, value_name = "PROGRAM")]
    pub cc: Option<String>,
    /// Flags to add after `-g -O0`, such as '-O2 -lz'
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    pub cflags: Vec<String>,
    /// The flags of one of `compare`'s builds. They head its column, so they are shown as they are.
    #[arg(skip)]
    pub column_flags: String,
}

/// An executable that lasts as long as this does.
pub struct Built {
    pub path: PathBuf,
    /// The flags that differ from the usual ones, as a title may show them.
    pub flags: Vec<String>,
    _folder: TempDir,
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}

fn is_cxx(path: &Path) -> bool {
    has_extension(path, &CXX) || path.extension().is_some_and(|extension| extension == "C")
}

/// Whether `path` has the name of a source file or a header.
pub fn is_source_file(path: &Path) -> bool {
    [&CXX[..], &OTHER_SOURCES, &HEADERS].iter().any(|kind| has_extension(path, kind))
}

/// Whether a TARGET names something to compile.
pub fn is_source(target: &Path) -> bool {
    sample_name(target).is_some() || is_source_file(target)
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

    /// Builds `targets`, unless the build reads `old`.
    pub fn build(&self, targets: &[PathBuf], old: Option<&OldFile>) -> Result<Built> {
        let folder = interrupt::temporary(|| tempfile::Builder::new().prefix("stacklens").tempdir())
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
        let split = |text: &str| shlex::split(text).with_context(|| format!("--cflags {text} has an unclosed quote"));
        let flags = flags.into_iter().chain(self.cflags.iter().map(String::as_str)).map(split);
        let (flags, column_flags) = (flags.collect::<Result<Vec<_>>>()?.concat(), split(&self.column_flags)?);
        let compiler = self.cc.as_deref().unwrap_or(if sources.iter().any(|it| is_cxx(it)) { "c++" } else { "cc" });
        let path = folder.path().join(first.file_stem().unwrap_or_default());

        let run = |last: &[&OsStr]| {
            let mut command = Command::new(compiler);
            // The compiler's own temporary files then go when the folder does.
            command.env("TMPDIR", folder.path()).args(FLAGS);
            for source in &sources {
                // A compiler knows only some spellings of the extensions of C++.
                match is_cxx(source) {
                    true => command.args(["-x", "c++"]).arg(source).args(["-x", "none"]),
                    false => command.arg(source),
                };
            }
            interrupt::run_tool(command.args(&flags).args(&column_flags).args(last)).with_context(|| {
                format!("cannot run the compiler {compiler}; install gcc or clang, or name one with --cc")
            })
        };
        // Courses assume the maths library. It is linked only if it is used.
        let has_libraries = !flags.iter().chain(&column_flags).any(|flag| flag == "-nostdlib");
        let maths = ["-Wl,--as-needed", "-lm"].into_iter().filter(|_| has_libraries).map(OsStr::new);
        let done = run(&Vec::from_iter(["-o".as_ref(), path.as_os_str()].into_iter().chain(maths)))?;
        if !done.status.success() {
            let errors = String::from_utf8_lossy(&done.stderr);
            let blamed = errors.lines().filter_map(|line| Some(Path::new(line.split_once(':')?.0)));
            if let Some(file) = sources.iter().map(PathBuf::as_path).chain(blamed).find(|file| is_utf16(file)) {
                bail!("{} is saved as UTF-16, which compilers do not read; save it as UTF-8", file.display());
            }
            bail!("{} does not compile; {compiler} says:\n{}", targets[0].display(), errors.trim_end());
        }
        if let Some(old) = old {
            old.spare(flags.iter().chain(&column_flags).flat_map(|flag| paths_in(flag)))?;
            // Debug info leaves out a header that has only macros.
            old.spare(prerequisites(&String::from_utf8_lossy(&run(&["-M".as_ref()])?.stdout)))?;
        }
        let flags = [public_flags(flags.iter().map(String::as_str)), column_flags].concat();
        Ok(Built { path, flags, _folder: folder })
    }
}

/// What may be a path in a flag such as `@flags`, `-Tlayout` or `-Wl,--version-script=exports`.
pub fn paths_in(flag: &str) -> impl Iterator<Item = &str> {
    flag.split([',', '=', '@']).map(|part| part.strip_prefix("-T").unwrap_or(part)).chain([flag])
}

/// The words of the rules for make that `cc -M` prints.
fn prerequisites(rules: &str) -> Vec<String> {
    let words = rules.replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
    words.split_ascii_whitespace().map(|word| word.replace('\0', " ")).collect()
}

/// Whether a file starts with UTF-16's byte order mark, or with an ASCII character in two bytes.
fn is_utf16(path: &Path) -> bool {
    let mut start = [0; 2];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && matches!(start, [0xff, 0xfe] | [0xfe, 0xff] | [0, 1..=127] | [1..=127, 0])
}
