//! Assembles hand-written files, for GAS or for NASM.

use super::{Build, Language};
use anyhow::{Context, Result};
use object::{Object, ObjectSymbol};
use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

impl Build<'_> {
    /// The command that assembles `source`, still without an output. `number` is its place among the sources.
    pub(super) fn assembler(&self, source: &Path, language: Language, number: usize) -> Result<Command> {
        // NASM's debug info is right only for absolute paths.
        let here = if language == Language::Nasm { std::env::current_dir()? } else { PathBuf::new() };
        let source = here.join(source);
        let readable = self.readable_copy(&source, language, number)?;
        // An assembler looks for included files in the working folder only.
        let beside = source.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        let mut command;
        if language == Language::Nasm {
            command = Command::new("nasm");
            command.current_dir(self.folder).args(["-f", "elf64", "-g", "-F", "dwarf"]);
            for folder in values(self.flags, "-I").map(Path::new).chain([beside, &here]) {
                command.arg("-I").arg(here.join(folder).join(""));
            }
            command.args(values(self.flags, "-D").flat_map(|definition| ["-D", definition]));
        } else {
            let kind = if language == Language::Gas { "assembler" } else { "assembler-with-cpp" };
            command = self.compiler();
            // `-L` keeps labels that start with `.L`, which may be called, or may mark data among the code.
            command.args(["-c", "-Wa,-L"]).args(self.flags).arg("-I").arg(beside).args(["-x", kind]);
        }
        command.arg(readable.unwrap_or(source));
        Ok(command)
    }

    /// Assemblers take a byte order mark for code, and GAS knows neither a lone CR nor clang's `.addrsig`. Such a
    /// file is read from a copy, which tells the assembler the original's name.
    fn readable_copy(&self, source: &Path, language: Language, number: usize) -> Result<Option<PathBuf>> {
        let saved =
            fs::read(source).with_context(|| format!("cannot read {}; check its permissions", source.display()))?;
        let mut text = saved.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&saved).to_vec();
        if !text.contains(&b'\n') {
            text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        for line in text.split_mut(|&byte| byte == b'\n').filter(|line| line.starts_with(b"\t.addrsig")) {
            line[0] = b'#';
        }
        let name = source.to_string_lossy().replace('\\', "\\\\");
        let origin = match language {
            _ if text == saved => return Ok(None),
            Language::Nasm => format!("%line 0+1 `{}`\n", name.replace('`', "\\`")),
            Language::Gas => format!("# 1 \"{}\"\n", name.replace('"', "\\\"")),
            _ => return Ok(None),
        };
        let copy = self.folder.join(format!("{number}.copy"));
        fs::write(&copy, [origin.into_bytes(), text].concat())
            .with_context(|| format!("cannot write {}; check TMPDIR", copy.display()))?;
        Ok(Some(copy))
    }
}

/// The values of a compiler's `option` among `flags`, whether they are joined to it or follow it.
fn values<'a>(flags: &'a [String], option: &'a str) -> impl Iterator<Item = &'a str> {
    flags.iter().enumerate().filter_map(move |(index, flag)| match flag.strip_prefix(option)? {
        "" => flags.get(index + 1).map(String::as_str),
        joined => Some(joined),
    })
}

/// The labels that an object defines and does not export.
pub fn private_labels(object: &Path) -> Vec<String> {
    let bytes = fs::read(object).unwrap_or_default();
    let Ok(elf) = object::File::parse(&*bytes) else { return Vec::new() };
    let private = elf.symbols().filter(|symbol| symbol.is_local() && symbol.section_index().is_some());
    private.filter_map(|symbol| Some(symbol.name().ok()?.to_owned())).collect()
}

/// Whether an assembler's `errors` are those that 32-bit code gets.
pub fn is_32_bit(errors: &str) -> bool {
    ["not supported in 64-bit mode", "invalid instruction suffix for `push'", "invalid instruction suffix for `pop'"]
        .iter()
        .any(|sign| errors.contains(sign))
}
