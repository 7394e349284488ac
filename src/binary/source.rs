//! Source lines and source text.

use super::{FileAddr, Image};
use rustc_hash::FxHashMap;
use std::{cell::RefCell, fmt, path::Path, rc::Rc};

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    /// The file's path when it was compiled.
    pub file: Rc<str>,
    /// Counted from 1.
    pub number: u32,
    /// Where in the path its [`Line::file_name`] starts.
    pub(super) name_start: u32,
}

impl Line {
    /// Whether its file is in assembly language.
    pub fn is_assembly(&self) -> bool {
        self.file.rsplit_once('.').is_some_and(|(_, extension)| ["s", "S", "sx", "asm", "nasm"].contains(&extension))
    }

    /// The file's name, with as many folders as tell it from the program's other files: `main.c`, or `net/util.c`.
    pub fn file_name(&self) -> &str {
        &self.file[self.name_start as usize..]
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file_name(), self.number)
    }
}

/// A source file's lines, the first at index 0.
pub type SourceText = Rc<[String]>;

/// Why a source file is not shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoSource {
    /// It cannot be read at the path that it was compiled from.
    #[error("source not found")]
    Missing,
    /// It has changed, so its line numbers may no longer match.
    #[error("source edited since the build")]
    Edited,
}

pub(super) type Cache = RefCell<FxHashMap<String, Result<SourceText, NoSource>>>;

impl Image {
    /// The source line that the instruction at `address` was compiled from.
    pub fn line_at(&self, address: FileAddr) -> Option<Line> {
        self.debug()?.line_at(address)
    }

    /// Each address in `range` at which the line table has a row, with that row's line.
    pub fn lines_in(&self, range: &std::ops::Range<FileAddr>) -> Vec<(FileAddr, Line)> {
        self.debug().map(|debug| debug.lines_in(range)).unwrap_or_default()
    }

    fn source_bytes(&self, file: &str) -> Result<super::Bytes, NoSource> {
        let path = Path::new(file);
        if self.files.modified(&self.path).is_some_and(|built| self.files.is_written_since(path, built)) {
            return Err(NoSource::Edited);
        }
        self.files.read(path).map_err(|_| NoSource::Missing)
    }

    /// The source files and headers that the debug info names.
    pub fn source_files(&self) -> rustc_hash::FxHashSet<&str> {
        self.debug().into_iter().flat_map(|debug| debug.file_names()).collect()
    }

    /// Reads each of the program's own source files, so that a recording gets them.
    pub fn read_sources(&self) {
        self.source_files()
            .into_iter()
            .filter(|file| !super::ownership::is_system(file))
            .for_each(|file| drop(self.source_bytes(file)));
    }

    /// The text of one of this file's sources, unless its lines may no longer be the compiled ones.
    pub fn source(&self, file: &str) -> Result<SourceText, NoSource> {
        let read = || {
            let bytes = self.source_bytes(file)?;
            let mut text = String::from_utf8_lossy(&bytes);
            // The C preprocessor and NASM end a line at a lone CR too. GAS and rustc do not.
            if !text.contains('\n') || ![".s", ".rs"].iter().any(|extension| file.ends_with(extension)) {
                text = text.replace("\r\n", "\n").replace('\r', "\n").into();
            }
            Ok(text.trim_start_matches('\u{feff}').lines().map(str::to_owned).collect())
        };
        let known = self.sources.borrow().get(file).cloned();
        known.unwrap_or_else(|| self.sources.borrow_mut().entry(file.to_owned()).or_insert_with(read).clone())
    }
}
