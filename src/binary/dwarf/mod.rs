//! DWARF, lowered on demand to the plain types of the parent module.

mod declarations;
mod die;
mod functions;
mod lazy;
mod library;
mod load;
mod records;
mod scopes;
mod statics;
mod types;

pub(super) use die::DieRef;
pub(crate) use functions::Prototype;
pub(crate) use lazy::LazyType;

use super::{Bytes, Compiler, FileAddr, Line, Type, file_names::FileNames};
use rustc_hash::FxHashMap;
use std::{
    cell::{Cell, OnceCell, RefCell},
    ops::Range,
    rc::{Rc, Weak},
    sync::Arc,
};

type Dwarf = Arc<gimli::Dwarf<Bytes>>;

/// The debug info of one file, with its split and supplementary parts.
pub(super) struct DebugInfo {
    /// For the types that are lowered later.
    this: Weak<Self>,
    dwarf: Dwarf,
    /// The units of one section stand together, in order of offset.
    units: Vec<Unit>,
    lines: OnceCell<Option<addr2line::Context<Bytes>>>,
    /// A line of each file that one has been asked of.
    first_lines: RefCell<FxHashMap<Rc<str>, Line>>,
    file_names: OnceCell<FileNames>,
    /// The true path of each file that the line tables misplace.
    moved_files: FxHashMap<Rc<str>, Rc<str>>,
    types: RefCell<FxHashMap<DieRef, Rc<Type>>>,
    /// How many types are being lowered, each inside the last.
    lowering: Cell<usize>,
    /// The definitions of records, by their names without scopes or template arguments.
    records: OnceCell<FxHashMap<String, Vec<DieRef>>>,
}

struct Unit {
    dwarf: Dwarf,
    unit: gimli::Unit<Bytes>,
    compiler: Rc<Compiler>,
    /// The paths that `decl_file` and `call_file` number.
    files: Vec<Option<Rc<str>>>,
    is_debug_build: OnceCell<bool>,
    scopes: OnceCell<Vec<scopes::Scope>>,
}

impl DebugInfo {
    fn lines(&self) -> Option<&addr2line::Context<Bytes>> {
        self.lines.get_or_init(|| addr2line::Context::from_arc_dwarf(self.dwarf.clone()).ok()).as_ref()
    }

    /// The files that the line tables name, some of them many times.
    pub fn file_names(&self) -> impl Iterator<Item = &str> {
        self.units.iter().flat_map(|unit| unit.files.iter().flatten()).map(|name| &**name)
    }

    pub fn line_at(&self, address: FileAddr) -> Option<Line> {
        self.line(&self.lines()?.find_location(address.0).ok()??)
    }

    pub fn lines_in(&self, range: &Range<FileAddr>) -> Vec<(FileAddr, Line)> {
        let rows = self.lines().and_then(|lines| lines.find_location_range(range.start.0, range.end.0).ok());
        rows.into_iter()
            .flatten()
            .filter_map(|(address, _, location)| Some((FileAddr(address), self.line(&location)?)))
            .collect()
    }

    fn line(&self, location: &addr2line::Location<'_>) -> Option<Line> {
        let (path, number) = (location.file?, location.line.filter(|&number| number > 0)?);
        Some(self.line_of(self.moved_files.get(path).map_or(path, |path| path), number))
    }

    /// The line of this `number` in the file at `path`.
    fn line_of(&self, path: &str, number: u32) -> Line {
        if let Some(known) = self.first_lines.borrow().get(path) {
            return Line { number, ..known.clone() };
        }
        let names = self
            .file_names
            .get_or_init(|| FileNames::new(self.units.iter().flat_map(|unit| unit.files.iter().flatten())));
        let line = Line { file: path.into(), number, name_start: names.start_of(path) as u32 };
        self.first_lines.borrow_mut().insert(line.file.clone(), line.clone());
        line
    }
}
