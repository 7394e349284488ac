//! Assembles hand-written files, for GAS or for NASM.

use super::{Build, Language, source};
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
        let readable = readable_copy(&source, language, &self.folder.join(format!("{number}.copy")))?;
        // An assembler looks for included files in the working folder only.
        let beside = source.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        let mut command;
        if language == Language::Nasm {
            self.copy_includes(&source, beside)?;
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

    /// Puts readable copies of the files that `source` includes from `beside` it where NASM looks first.
    fn copy_includes(&self, source: &Path, beside: &Path) -> Result<()> {
        let names = source::included_names(&String::from_utf8_lossy(&read(source)?));
        let is_beside = |name: &&PathBuf| name.file_name() == Some(name.as_os_str()) && beside.join(name).is_file();
        for name in names.iter().filter(is_beside) {
            readable_copy(&beside.join(name), Language::Nasm, &self.folder.join(name))?;
        }
        Ok(())
    }
}

fn read(source: &Path) -> Result<Vec<u8>> {
    fs::read(source).with_context(|| format!("cannot read {}; check its permissions", source.display()))
}

/// Assemblers take a byte order mark for code, and GAS knows neither a lone CR nor clang's `.addrsig`. NASM places a
/// macro's code at its definition. Such a file is read from a `copy`, which tells the assembler the original's name.
fn readable_copy(source: &Path, language: Language, copy: &Path) -> Result<Option<PathBuf>> {
    let saved = read(source)?;
    let mut text = saved.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&saved).to_vec();
    if !text.contains(&b'\n') {
        text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
    }
    for line in text.split_mut(|&byte| byte == b'\n').filter(|line| line.starts_with(b"\t.addrsig")) {
        line[0] = b'#';
    }
    if language == Language::Nasm {
        text = text.split_inclusive(|&byte| byte == b'\n').flat_map(with_nolist).collect();
    }
    let name = source.to_string_lossy().replace('\\', "\\\\");
    let origin = match language {
        _ if text == saved => return Ok(None),
        Language::Nasm => format!("%line 0+1 `{}`\n", name.replace('`', "\\`")),
        Language::Gas => format!("# 1 \"{}\"\n", name.replace('"', "\\\"")),
        _ => return Ok(None),
    };
    fs::write(copy, [origin.into_bytes(), text].concat())
        .with_context(|| format!("cannot write {}; check TMPDIR", copy.display()))?;
    Ok(Some(copy.to_owned()))
}

/// If `line` begins a NASM macro, adds the `.nolist` that gives the macro's code the line that uses it.
fn with_nolist(line: &[u8]) -> Vec<u8> {
    let code = line.split(|&byte| byte == b';').next().unwrap_or(line);
    let mut words = code.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let is_macro = |word: &[u8]| word.eq_ignore_ascii_case(b"%macro") || word.eq_ignore_ascii_case(b"%imacro");
    let count = words.next().is_some_and(is_macro).then(|| words.nth(1)).flatten();
    // A count that is written with spaces, or has its `.nolist`, is left alone.
    let is_whole = |count: &&[u8]| {
        let goes_on = words.clone().next().is_some_and(|next| b"-+.".contains(&next[0]));
        count.iter().all(|byte| b"0123456789-*+".contains(byte)) && !count.ends_with(b"-") && !goes_on
    };
    let Some(count) = count.filter(is_whole) else { return line.to_vec() };
    let end = count.as_ptr_range().end.addr() - line.as_ptr().addr();
    [&line[..end], b".nolist", &line[end..]].concat()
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

#[cfg(test)]
mod tests {
    use super::with_nolist;

    #[test]
    fn nolist_follows_the_count_of_a_macros_parameters() {
        let changed = |line: &str| String::from_utf8(with_nolist(line.as_bytes())).unwrap();
        assert_eq!(changed("%macro write 2; text\r\n"), "%macro write 2.nolist; text\r\n");
        assert_eq!(changed("  %IMACRO die 0-1+ \"oh\"\n"), "  %IMACRO die 0-1+.nolist \"oh\"\n");
        for same in ["%macro f 1.nolist", "%macro f 1 - 2", "; %macro f 1", "%macro f", "mov eax, 1"] {
            assert_eq!(changed(same), same);
        }
    }
}
