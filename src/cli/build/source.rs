//! What kind of source a file is, and the ways of saving one that tools do not read.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

/// Extensions, in any case. A capital `C` alone is C++ too.
const CXX: [&str; 5] = ["cpp", "cc", "cxx", "c++", "cp"];
const GAS: [&str; 2] = ["s", "sx"];
const NASM: [&str; 2] = ["asm", "nasm"];
const HEADERS: [&str; 10] = ["h", "hpp", "hh", "hxx", "h++", "tpp", "ipp", "inl", "inc", "mac"];

/// Words that start a line in one assembler's syntax only.
const GAS_DIRECTIVES: [&str; 7] = [".globl", ".global", ".section", ".text", ".data", ".intel_syntax", ".include"];
const NASM_DIRECTIVES: [&str; 8] = ["global", "extern", "section", "segment", "bits", "default", "%include", "%macro"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
    /// For the GNU assembler, in either syntax.
    Gas,
    /// The same, after the C preprocessor.
    PreprocessedGas,
    Nasm,
    /// Something that other files include.
    Header,
}

impl Language {
    /// What the name of `path` says.
    pub fn named_by(path: &Path) -> Option<Self> {
        let extension = path.extension()?.to_str()?;
        let is_among = |known: &[&str]| known.iter().any(|known| extension.eq_ignore_ascii_case(known));
        Some(match extension {
            "c" => Self::C,
            "s" => Self::Gas,
            _ if extension == "C" || is_among(&CXX) => Self::Cxx,
            _ if is_among(&GAS) => Self::PreprocessedGas,
            _ if is_among(&NASM) => Self::Nasm,
            _ if is_among(&HEADERS) => Self::Header,
            _ => return None,
        })
    }

    /// Courses give `.s` and `.asm` to the files of either assembler, so the directives decide between those.
    pub fn of(path: &Path) -> Option<Self> {
        let named = Self::named_by(path)?;
        let text = named.is_assembly().then(|| fs::read(path).ok()).flatten().unwrap_or_default();
        Some(match assembler_of(&String::from_utf8_lossy(&text)) {
            Some(Self::Gas) if named == Self::PreprocessedGas => named,
            found => found.unwrap_or(named),
        })
    }

    pub fn is_assembly(self) -> bool {
        matches!(self, Self::Gas | Self::PreprocessedGas | Self::Nasm)
    }
}

/// The assembler whose directives `text` has, unless it has both kinds or neither.
fn assembler_of(text: &str) -> Option<Language> {
    let has_any = |directives: &[&str]| {
        let lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches(['\u{feff}', ' ', '\t', '[']));
        let mut first_words = lines.filter_map(|line| line.split_whitespace().next());
        first_words.any(|word| directives.iter().any(|directive| word.eq_ignore_ascii_case(directive)))
    };
    match (has_any(&GAS_DIRECTIVES), has_any(&NASM_DIRECTIVES)) {
        (true, false) => Some(Language::Gas),
        (false, true) => Some(Language::Nasm),
        _ => None,
    }
}

/// Whether `path` has the name of a source file or a header.
pub fn is_source_file(path: &Path) -> bool {
    Language::named_by(path).is_some()
}

/// Whether a file starts with UTF-16's byte order mark, or with an ASCII character in two bytes.
pub fn is_utf16(path: &Path) -> bool {
    let mut start = [0; 2];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && matches!(start, [0xff, 0xfe] | [0xfe, 0xff] | [0, 1..=127] | [1..=127, 0])
}

/// The first line that a tool's `errors` blame, as `FILE:LINE`, if it has a no-break space.
pub fn no_break_space(errors: &str) -> Option<String> {
    let (file, number) = errors.lines().filter(|line| line.to_lowercase().contains("error")).find_map(|line| {
        let mut parts = line.split(':');
        Some((parts.next()?, parts.next()?.parse::<usize>().ok()?))
    })?;
    let text = fs::read_to_string(Some(file).filter(|file| Path::new(file).is_file())?).ok()?;
    let code = text.lines().nth(number.checked_sub(1)?)?.split(['"', ';', '#', '/']).next()?;
    code.contains('\u{a0}').then(|| format!("{file}:{number}"))
}

/// The files that `text` includes, in C, GAS or NASM.
pub fn included_names(text: &str) -> Vec<PathBuf> {
    let name = |line: &str| {
        let directive = line.trim_start_matches(['\u{feff}', ' ', '\t']).strip_prefix(['#', '.', '%'])?;
        Some(directive.strip_prefix("include")?.split(['"', '\'']).nth(1)?.into())
    };
    text.split(['\n', '\r']).filter_map(name).collect()
}

#[cfg(test)]
mod tests {
    use super::{Language, assembler_of};

    #[test]
    fn directives_tell_the_assembler_and_labels_do_not() {
        assert_eq!(assembler_of("\u{feff}[BITS 64]\r.text:\r ret"), Some(Language::Nasm));
        assert_eq!(assembler_of("\t.globl f\ndefault:\n ret"), Some(Language::Gas));
        assert_eq!(assembler_of("/* a\n global counter */\n.text"), None);
        assert_eq!(assembler_of("ret"), None);
    }
}
