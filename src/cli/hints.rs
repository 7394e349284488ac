//! What to tell a newcomer whose command line has one of the usual slips.

use super::{build, samples::Sample};
use anyhow::{Result, ensure};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use std::path::{Path, PathBuf};

/// How the flags of a compiler start, where stacklens has no option of that letter.
const COMPILER_FLAGS: [&str; 10] = ["-O", "-g", "-l", "-L", "-D", "-I", "-W", "-f", "-m", "-s"];

/// Puts a better tip in place of clap's own, for a TARGET without a command and for a compiler's flag.
pub fn improve(mut error: clap::Error) -> clap::Error {
    let word = |kind| match error.get(kind) {
        Some(ContextValue::String(word)) => Some(word.as_str()),
        _ => None,
    };
    let tip = match error.kind() {
        ErrorKind::InvalidSubcommand => word(ContextKind::InvalidSubcommand)
            .filter(|word| build::is_source(Path::new(word)) || Path::new(word).is_file())
            .map(|target| format!("a command comes first, as in 'stacklens show {target}'")),
        ErrorKind::UnknownArgument => {
            word(ContextKind::InvalidArg).filter(|word| COMPILER_FLAGS.contains(word)).map(|_| {
                "a compiler's flag goes in --cflags, as in --cflags=-O2, and the program's own after --".to_owned()
            })
        }
        _ => None,
    };
    if let Some(tip) = tip {
        error.remove(ContextKind::SuggestedSubcommand);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

/// Fails if `targets` are a folder, Rust source, or source with the program's arguments after it.
pub fn check_targets(targets: &[PathBuf]) -> Result<()> {
    let [first, others @ ..] = targets else { return Ok(()) };
    let has_extension = |path: &Path, wanted| path.extension().is_some_and(|extension| extension == wanted);
    ensure!(
        !has_extension(first, "rs"),
        "{} is Rust source, which stacklens does not build; give the executable from `cargo build` or `rustc -g`",
        first.display()
    );
    for other in others.iter().filter(|other| build::is_source(first) && !build::is_source(other)) {
        ensure!(
            other.is_file() && !has_extension(other, "txt"),
            "{} is no source file, object or library; put the program's own arguments after --",
            other.display()
        );
    }
    Ok(())
}

/// Why `name` names no program, with what may have been meant.
pub fn no_program(name: &Path) -> String {
    let text = name.to_string_lossy();
    let bare = text.rsplit(':').next().unwrap_or_default();
    match () {
        () if name.is_dir() => format!("{text} is a folder; give the executable or the source files in it"),
        () if Sample::named(bare).is_ok() => {
            format!("{text} is not a file here or on PATH; the sample is sample:{bare}")
        }
        () => format!("{text} is not a file here or on PATH; check the name"),
    }
}
