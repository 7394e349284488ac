//! Compiles source files, or a sample, in a temporary folder.

mod assembly;
mod source;

pub use source::{Language, included_names, is_source_file, is_utf16};

use super::{destination::OldFile, interrupt, samples::Sample};
use crate::view::privacy::public_flags;
use anyhow::{Context, Result, ensure};
use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};
use tempfile::TempDir;

const FLAGS: [&str; 2] = ["-g", "-O0"];
/// These mistakes leave a wrong value and no other trace, and gcc does not warn of them in C unless it is asked.
const WARNINGS: [&str; 2] = ["-Wreturn-type", "-Wformat"];
const MAX_WARNINGS: usize = 5;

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
    /// More folders in which to look for included files.
    #[arg(skip)]
    pub includes: Vec<PathBuf>,
}

/// The source is at fault, and not the tools or the machine.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotBuilt(String);

/// An executable that lasts as long as this does.
pub struct Built {
    pub path: PathBuf,
    /// The flags that differ from the usual ones, as a title may show them.
    pub flags: Vec<String>,
    /// The compiler's first warnings, in a line each.
    pub warnings: Vec<String>,
    _folder: TempDir,
}

/// Whether a TARGET names something to compile.
pub fn is_source(target: &Path) -> bool {
    sample_name(target).is_some() || is_source_file(target)
}

/// The NAME of `sample:NAME`.
pub fn sample_name(target: &Path) -> Option<&str> {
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
        let folder = interrupt::temporary_folder()?;
        let (mut sources, mut flags) = (Vec::new(), Vec::new());
        for target in targets {
            if let Some(name) = sample_name(target) {
                let sample = Sample::named(name)?;
                let path = folder.path().join(sample.file);
                fs::write(&path, sample.source)
                    .with_context(|| format!("cannot write {}; check TMPDIR", path.display()))?;
                sources.push(path);
                flags.push(sample.cflags());
            } else {
                ensure!(target.is_file(), "{} is not a file; check the path", target.display());
                // A name that starts with a dash must not become a flag.
                sources.extend((Language::named_by(target) != Some(Language::Header)).then(|| {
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
            .with_context(|| format!("{} is a header; give the files that include it too", targets[0].display()))?;
        let split = |text: &str| shlex::split(text).with_context(|| format!("--cflags {text} has an unclosed quote"));
        let flags = flags.into_iter().chain(self.cflags.iter().map(String::as_str)).map(split);
        let (flags, column_flags) = (flags.collect::<Result<Vec<_>>>()?.concat(), split(&self.column_flags)?);
        let path = folder.path().join(first.file_stem().unwrap_or_default());
        let sources: Vec<_> = sources.iter().map(|path| Source { path, language: Language::of(path) }).collect();
        let has_cxx = sources.iter().any(|source| source.language == Some(Language::Cxx));
        let includes: Vec<_> = self.includes.iter().map(|folder| format!("-I{}", folder.display())).collect();
        let build = Build {
            name: &targets[0],
            sources: &sources,
            compiler: self.cc.as_deref().unwrap_or(if has_cxx { "c++" } else { "cc" }),
            flags: &[&flags[..], &column_flags, &includes].concat(),
            folder: folder.path(),
        };
        let mut warnings = build.make(&path)?;
        // A sample's mistakes are its point.
        warnings.retain(|line| !line.starts_with(&*folder.path().to_string_lossy()));
        old.map_or(Ok(()), |old| build.spare(old))?;
        let flags = [public_flags(flags.iter().map(String::as_str)), column_flags].concat();
        Ok(Built { path, flags, warnings, _folder: folder })
    }
}

struct Source<'a> {
    path: &'a Path,
    /// None for what only the linker reads, such as an object file.
    language: Option<Language>,
}

impl Source<'_> {
    fn assembly(&self) -> Option<Language> {
        self.language.filter(|language| language.is_assembly())
    }
}

/// The steps from source files to one executable.
struct Build<'a> {
    /// What an error calls the program.
    name: &'a Path,
    sources: &'a [Source<'a>],
    compiler: &'a str,
    flags: &'a [String],
    folder: &'a Path,
}

impl Build<'_> {
    fn compiler(&self) -> Command {
        let mut command = Command::new(self.compiler);
        // The compiler's own temporary files then go when the folder does. Its messages are read here, in English.
        command.env("TMPDIR", self.folder).env("LANGUAGE", "C").args(FLAGS);
        command
    }

    fn object(&self, number: usize) -> PathBuf {
        self.folder.join(format!("{number}.object.o"))
    }

    /// The command that compiles the sources, and links them with the objects of those in assembly.
    fn linker(&self) -> Command {
        let mut command = self.compiler();
        // Hand-written code often has absolute addresses, which no position-independent executable can hold.
        let has_assembly = self.sources.iter().any(|source| source.assembly().is_some());
        if has_assembly && !self.flags.iter().any(|flag| flag == "-pie" || flag == "-static-pie") {
            command.arg("-no-pie");
        }
        for (number, source) in self.sources.iter().enumerate() {
            match source.language {
                _ if source.assembly().is_some() => command.arg(self.object(number)),
                // A compiler knows only some spellings of the extensions of C++.
                Some(Language::Cxx) => command.args(["-x", "c++"]).arg(source.path).args(["-x", "none"]),
                _ => command.arg(source.path),
            };
        }
        command.args(self.flags);
        command
    }

    /// Gives the first warnings about lines of C or C++.
    fn make(&self, executable: &Path) -> Result<Vec<String>> {
        for (number, source) in self.sources.iter().enumerate() {
            let Some(language) = source.assembly() else { continue };
            let mut assembler = self.assembler(source.path, language, number)?;
            let done = run(assembler.arg("-o").arg(self.object(number)), source.path)?;
            ensure!(done.status.success(), self.failure(source.path, "assemble", &assembler, &done));
        }
        let mut linker = self.linker();
        linker.arg("-o").arg(executable);
        // Courses assume the maths library. It is linked only if it is used.
        if !self.flags.iter().any(|flag| flag == "-nostdlib") {
            linker.args(["-Wl,--as-needed", "-lm"]);
        }
        if !self.flags.iter().any(|flag| flag.starts_with("-Werror") || flag.starts_with("-Wno-")) {
            linker.args(WARNINGS);
        }
        let mut done = run(&mut linker, self.name)?;
        // The program's own `_start` replaces the C library's.
        if !done.status.success() && is_defined_twice(&String::from_utf8_lossy(&done.stderr), "_start") {
            done = run(linker.arg("-nostartfiles"), self.name)?;
        }
        ensure!(done.status.success(), self.failure(self.name, "compile", &linker, &done));
        let said = String::from_utf8_lossy(&done.stderr);
        let has_line = |place: &str| place.rsplit(':').next().is_some_and(|number| number.parse::<u32>().is_ok());
        let is_warning = |line: &&str| line.split_once(": warning: ").is_some_and(|(place, _)| has_line(place));
        Ok(said.lines().filter(is_warning).take(MAX_WARNINGS).map(str::to_owned).collect())
    }

    /// Why `tool` could not `verb` the file `name`: a cause that its own words would hide, or else those words.
    fn failure(&self, name: &Path, verb: &str, tool: &Command, done: &Output) -> NotBuilt {
        let errors = String::from_utf8_lossy(&done.stderr);
        let blamed = errors.lines().filter_map(|line| Some(Path::new(line.split_once(':')?.0)));
        let mut files = self.sources.iter().map(|source| source.path).chain(blamed);
        if let Some(file) = files.find(|file| source::is_utf16(file)) {
            return NotBuilt(format!(
                "{} is saved as UTF-16, which compilers do not read; save it as UTF-8",
                file.display()
            ));
        }
        if let Some(place) = source::no_break_space(&errors) {
            return NotBuilt(format!(
                "{place} has a no-break space, as text pasted from a slide does; type a plain one"
            ));
        }
        if let Some(error) = self.unexported_label(&errors) {
            return error;
        }
        let lacks_main = errors.lines().any(|line| line.contains("undefined") && last_symbol(line) == "main");
        let missing = errors.lines().find_map(|line| line.split_once("undefined reference to `")?.1.strip_suffix('\''));
        let cause = match () {
            _ if assembly::is_32_bit(&errors) => "seems to be 32-bit code, and only x86-64 is traced\n".to_owned(),
            _ if is_defined_twice(&errors, "main") => {
                "and the files with it have several mains; leave some out, or mark each alone with `check --each`\n"
                    .to_owned()
            }
            _ if lacks_main => "has no main; give the file that has it too\n".to_owned(),
            _ if let Some(name) = missing => {
                format!("needs {name}, which none of its files defines; check the name, or give the file that has it\n")
            }
            _ if name.extension().is_some_and(|extension| extension == "C") => {
                "does not compile as C++, which a capital .C stands for; if it is C, rename it to .c\n".to_owned()
            }
            _ => format!("does not {verb}; "),
        };
        // The linker's remarks on an executable stack are never the cause.
        let is_remark = |line: &&str| line.contains(".note.GNU-stack") || line.contains("NOTE: This behaviour");
        let mut said = errors.lines().filter(|line| !is_remark(line)).collect::<Vec<_>>().join("\n");
        for (number, source) in self.sources.iter().enumerate() {
            said = said.replace(&*self.object(number).to_string_lossy(), &source.path.to_string_lossy());
        }
        NotBuilt(format!("{} {cause}{} says:\n{said}", name.display(), tool.get_program().display()))
    }

    /// The error for a label that the linker misses although an assembly file has it.
    fn unexported_label(&self, errors: &str) -> Option<NotBuilt> {
        let undefined = || errors.lines().filter(|line| line.contains("undefined"));
        let is_missed = |name: &str| undefined().any(|line| last_symbol(line) == name);
        self.sources.iter().enumerate().find_map(|(number, source)| {
            let directive = if source.assembly()? == Language::Nasm { "global" } else { ".globl" };
            let mut labels = assembly::private_labels(&self.object(number)).into_iter();
            let label = labels.find(|label| is_missed(if label == "_start" { "main" } else { label }))?;
            Some(NotBuilt(format!(
                "{} does not export {label}; add the line `{directive} {label}`",
                source.path.display()
            )))
        })
    }

    /// Fails if the build has read `old`.
    fn spare(&self, old: &OldFile) -> Result<()> {
        old.spare(self.flags.iter().flat_map(|flag| paths_in(flag)))?;
        // Debug info leaves out a header that has only macros.
        let mut commands = vec![self.linker()];
        for (number, source) in self.sources.iter().enumerate() {
            commands
                .extend(source.assembly().map(|language| self.assembler(source.path, language, number)).transpose()?);
        }
        commands.iter_mut().try_for_each(|command| {
            old.spare(prerequisites(&String::from_utf8_lossy(&run(command.arg("-M"), self.name)?.stdout)))
        })
    }
}

/// Runs a compiler or an assembler, which `source` needs.
fn run(tool: &mut Command, source: &Path) -> Result<Output> {
    interrupt::run_tool(tool).with_context(|| match tool.get_program().to_string_lossy() {
        name if name == "nasm" => {
            format!("cannot run nasm, the assembler that {} needs; install the package nasm", source.display())
        }
        name => format!("cannot run the compiler {name}; install the package gcc or clang, or name one with --cc"),
    })
}

/// Whether the linker's `errors` say so of `symbol`.
fn is_defined_twice(errors: &str, symbol: &str) -> bool {
    errors.contains(&format!("multiple definition of `{symbol}'"))
        || errors.lines().any(|line| line.contains("duplicate symbol") && last_symbol(line) == symbol)
}

/// The symbol at the end of a linker's message.
fn last_symbol(line: &str) -> &str {
    line.rsplit([' ', '`']).next().unwrap_or_default().trim_end_matches('\'')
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
