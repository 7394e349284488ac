//! The files that `--preface` puts above a report: a worksheet's questions, and its program.

use super::{
    build::{is_source_file, is_utf16, sample_name},
    samples::Sample,
};
use crate::{
    report::columns::printable,
    view::text::{self, Width},
};
use anyhow::{Context, Result, ensure};
use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

/// Many pages of text.
const MAX_BYTES: u64 = 1 << 16;
const TAB: usize = 8;

/// The lines of each of `files`, and an empty one after each. Source has its name and the numbers of its lines.
/// Prose is broken into lines of `width` columns.
pub fn lines(files: &[PathBuf], width: usize) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for file in files {
        let (name, content) = match sample_name(file) {
            Some(name) => Sample::named(name).map(|sample| (Path::new(sample.file), sample.source.to_owned()))?,
            None => (file.as_path(), read(file)?),
        };
        let own = content.trim_end().lines().map(shown);
        if is_source_file(name) {
            lines.push(shown(&name.file_name().unwrap_or_default().to_string_lossy()));
            lines.extend((1..).zip(own).map(|(number, line)| format!("{number:>3}  {line}").trim_end().to_owned()));
        } else {
            let broken = |line: String| if line.width() > width { text::lines(&line, width) } else { vec![line] };
            lines.extend(own.flat_map(broken));
        }
        lines.push(String::new());
    }
    Ok(lines)
}

fn read(path: &Path) -> Result<String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the preface {name}; check the path"))?;
    ensure!(!is_utf16(path) && !bytes.contains(&0), "the preface {name} is not plain text; save it as UTF-8");
    ensure!(bytes.len() as u64 <= MAX_BYTES, "the preface {name} has more than 64 KiB; give a shorter file");
    // What is not UTF-8 is taken for Latin-1, whose bytes are their characters' numbers.
    let text = String::from_utf8(bytes).unwrap_or_else(|it| it.as_bytes().iter().copied().map(char::from).collect());
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// A line with spaces for its tabs, and no control character.
fn shown(line: &str) -> String {
    let mut shown = String::new();
    for (index, piece) in line.split('\t').enumerate() {
        if index > 0 {
            shown.push_str(&" ".repeat(TAB - shown.width() % TAB));
        }
        shown.push_str(&printable(piece));
    }
    shown
}
