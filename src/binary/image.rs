//! One ELF file, parsed as far as it is asked about.

use super::{
    Bytes, FileAddr, Files, Function, Functions, Statics, Symbol, Twin, Type, bytes,
    cfi::Cfi,
    dwarf::DebugInfo,
    separate,
    symbols::{self, Symbols},
};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, ObjectSymbolTable, RelocationTarget};
use rustc_hash::FxHashMap;
use std::{
    cell::{Cell, OnceCell, RefCell},
    io,
    ops::Range,
    path::{Path, PathBuf},
    rc::Rc,
};

/// Why a file cannot be traced. Each message ends with the remedy.
#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    /// The file could not be read.
    #[error("cannot be read: {0}; check the path and its permissions")]
    Unreadable(#[from] io::Error),
    /// It does not start as an ELF file does.
    #[error("is not an ELF executable; give a compiled program, a .c or .cpp file, or a recording")]
    NotElf,
    /// Its headers do not parse, or point outside it.
    #[error("is a cut-off or damaged ELF file; build or copy it again")]
    Damaged,
    /// It is for i386 or x32.
    #[error("is a 32-bit program; stacklens traces x86-64 only, so build it without -m32")]
    Not64Bit,
    /// It is for another architecture.
    #[error("is built for another CPU; stacklens traces x86-64 only, so build it for x86-64")]
    OtherCpu,
    /// It is neither an executable nor a shared library.
    #[error("is an object or core file, not an executable; link it first, or give a core file to `depth` or `frames`")]
    NotLinked,
}

/// An executable or a shared library.
pub struct Image {
    /// Where it was read from.
    pub path: PathBuf,
    /// The address of its first instruction.
    pub entry: FileAddr,
    pub(super) files: Rc<Files>,
    pub(super) bytes: Bytes,
    segments: Vec<Segment>,
    symbols: OnceCell<Symbols>,
    objects: OnceCell<Symbols>,
    relocations: OnceCell<Relocations>,
    cfi: OnceCell<Cfi>,
    uses_musl: OnceCell<bool>,
    pub(super) is_go: OnceCell<bool>,
    debug_file: OnceCell<Bytes>,
    debug: OnceCell<Option<Rc<DebugInfo>>>,
    functions: OnceCell<Functions>,
    statics: OnceCell<Statics>,
    pub(super) sources: super::source::Cache,
    /// The class of each vtable that has been asked about.
    pub(super) classes: RefCell<FxHashMap<FileAddr, Option<Rc<Type>>>>,
    pub(super) twin: Cell<Option<Twin>>,
}

struct Segment {
    range: Range<FileAddr>,
    data: Bytes,
    writable: bool,
    executable: bool,
}

/// What the loader will write into the file's data.
#[derive(Default)]
struct Relocations {
    /// The name behind each slot of the global offset table.
    imports: FxHashMap<FileAddr, String>,
    /// The file's own address that each relocated word will point to.
    pointers: FxHashMap<FileAddr, FileAddr>,
    /// The global offset tables, which only the loader writes.
    offset_tables: Vec<Range<FileAddr>>,
}

impl Image {
    /// Reads and checks the headers of `path`.
    pub fn open(files: &Rc<Files>, path: &Path) -> Result<Self, ImageError> {
        const X86_64: [u8; 2] = [62, 0];
        const I386: [u8; 2] = [3, 0];
        let bytes = files.read(path)?;
        if !bytes.starts_with(b"\x7fELF") {
            return Err(ImageError::NotElf);
        }
        match (*bytes.get(4).ok_or(ImageError::Damaged)?, bytes.get(18..20).ok_or(ImageError::Damaged)?) {
            (2, cpu) if cpu == X86_64 => {}
            (1, cpu) if cpu == X86_64 || cpu == I386 => return Err(ImageError::Not64Bit),
            _ => return Err(ImageError::OtherCpu),
        }
        let elf = object::File::parse(&*bytes).map_err(|_| ImageError::Damaged)?;
        if !matches!(elf.kind(), object::ObjectKind::Executable | object::ObjectKind::Dynamic) {
            return Err(ImageError::NotLinked);
        }
        let segments = elf.segments().map(|segment| {
            let end = segment.address().checked_add(segment.size()).filter(|&end| end < 1 << 47)?;
            Some(Segment {
                range: FileAddr(segment.address())..FileAddr(end),
                data: part(&bytes, segment.file_range())?,
                writable: segment.permissions().writable(),
                executable: segment.permissions().executable(),
            })
        });
        Ok(Self {
            path: path.to_owned(),
            entry: FileAddr(elf.entry()),
            files: files.clone(),
            segments: segments.collect::<Option<_>>().ok_or(ImageError::Damaged)?,
            bytes: bytes.clone(),
            symbols: OnceCell::new(),
            objects: OnceCell::new(),
            relocations: OnceCell::new(),
            cfi: OnceCell::new(),
            uses_musl: OnceCell::new(),
            is_go: OnceCell::new(),
            debug_file: OnceCell::new(),
            debug: OnceCell::new(),
            functions: OnceCell::new(),
            statics: OnceCell::new(),
            sources: Default::default(),
            classes: Default::default(),
            twin: Cell::new(None),
        })
    }

    pub(super) fn elf(&self) -> object::File<'_> {
        object::File::parse(&*self.bytes).expect("it parsed when it was opened")
    }

    /// The addresses that the file occupies, from the start of its first page.
    pub fn extent(&self) -> Range<FileAddr> {
        let start = self.segments.iter().map(|s| s.range.start).min().unwrap_or_default();
        FileAddr(start.0 & !0xfff)..self.segments.iter().map(|s| s.range.end).max().unwrap_or_default()
    }

    fn segment(&self, address: FileAddr) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.range.contains(&address))
    }

    /// The file's bytes from `address` to the end of their segment.
    pub fn bytes_at(&self, address: FileAddr) -> &[u8] {
        self.segment(address).and_then(|s| s.data.get((address - s.range.start) as usize..)).unwrap_or_default()
    }

    /// Like [`Image::bytes_at`], but only bytes that a running program cannot change.
    pub fn constant_at(&self, address: FileAddr) -> &[u8] {
        if self.segment(address).is_some_and(|s| !s.writable) { self.bytes_at(address) } else { &[] }
    }

    /// Whether `address` holds instructions.
    pub fn is_code(&self, address: FileAddr) -> bool {
        self.segment(address).is_some_and(|segment| segment.executable)
    }

    /// The size of its executable segments.
    pub fn code_bytes(&self) -> u64 {
        self.segments.iter().filter(|segment| segment.executable).map(|it| it.range.end - it.range.start).sum()
    }

    /// Its sections of instructions, unless it lists none.
    pub fn code_sections(&self) -> Option<Vec<Range<FileAddr>>> {
        let elf = self.elf();
        let code = elf.sections().filter(|section| section.kind() == object::SectionKind::Text);
        let ranges: Vec<_> = code.map(|it| FileAddr(it.address())..FileAddr(it.address()) + it.size()).collect();
        (!ranges.is_empty()).then_some(ranges)
    }

    /// Whether the file needs no loader, and so carries its own libc.
    pub fn is_static(&self) -> bool {
        self.elf().dynamic_symbols().all(|symbol| !symbol.is_undefined() || symbol.name() == Ok(""))
    }

    /// Whether it is a program whose C library is musl.
    pub fn uses_musl(&self) -> bool {
        *self.uses_musl.get_or_init(|| {
            let loader = self.elf().section_by_name(".interp").and_then(|section| section.data().ok());
            match loader {
                Some(path) => String::from_utf8_lossy(path).contains("/ld-musl-"),
                None => self.symbols().all.iter().any(|symbol| symbol.name == "_start_c"),
            }
        })
    }

    /// Whether it can be loaded only at its own addresses.
    pub fn is_fixed(&self) -> bool {
        self.elf().kind() == object::ObjectKind::Executable
    }

    /// The words of its data that point into its code, as those of a table of labels do.
    pub fn code_pointers(&self) -> impl Iterator<Item = FileAddr> {
        let data = self.segments.iter().filter(|segment| !segment.executable);
        let stored = data.flat_map(|segment| {
            let aligned = segment.data.get(segment.range.start.0.wrapping_neg() as usize % 8..).unwrap_or_default();
            aligned.as_chunks().0.iter().map(|&word| FileAddr(u64::from_le_bytes(word)))
        });
        // In a file that can be loaded anywhere, each such word has a relocation.
        let is_fixed = self.is_fixed();
        let words = stored.take_while(move |_| is_fixed).chain(self.relocations().pointers.values().copied());
        let extent = self.extent();
        words.filter(move |word| extent.contains(word) && self.is_code(*word))
    }

    /// Whether the file has a section of this name.
    pub fn has_section(&self, name: &str) -> bool {
        self.elf().section_by_name(name).is_some()
    }

    /// The functions whose names `select` knows, without the cost of reading all symbols.
    pub fn functions_named<T>(&self, select: impl Fn(&[u8]) -> Option<T>) -> impl Iterator<Item = (FileAddr, T)> {
        let elf = self.elf();
        let is_function = |symbol: &object::Symbol<'_, '_>| symbol.kind() == object::SymbolKind::Text;
        let defined =
            elf.symbols().chain(elf.dynamic_symbols()).filter(|it| is_function(it) && it.section_index().is_some());
        let selected =
            defined.filter_map(|symbol| Some((FileAddr(symbol.address()), select(symbol.name_bytes().ok()?)?)));
        selected.collect::<Vec<_>>().into_iter()
    }

    /// Its function symbols, from the separate debug file if that has them.
    pub(super) fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| {
            let separate = object::File::parse(&**self.debug_file()).ok().filter(|elf| elf.symbol_table().is_some());
            Symbols::read(&separate.unwrap_or_else(|| self.elf()))
        })
    }

    /// Whether it names only the functions that it exports.
    pub fn is_stripped(&self) -> bool {
        self.symbols().stripped && self.debug().is_none()
    }

    /// The function symbol that covers `address`.
    pub fn symbol_at(&self, address: FileAddr) -> Option<&Symbol> {
        self.symbols().at(address)
    }

    /// The first address from `address` on that belongs to a function or to a function's symbol.
    pub fn next_named(&self, address: FileAddr) -> FileAddr {
        self.functions().next_covered(address).min(self.symbols().next_covered(address))
    }

    /// The data symbol that covers `address`.
    pub fn object_at(&self, address: FileAddr) -> Option<&Symbol> {
        self.objects.get_or_init(|| Symbols::of_kind(&self.elf(), object::SymbolKind::Data)).at(address)
    }

    /// Such as `table` or `table+8`, for the data at `address`.
    pub fn object_name(&self, address: FileAddr) -> Option<String> {
        let object = self.object_at(address)?;
        let offset = address - object.range.start;
        Some(if offset == 0 { object.source_name() } else { format!("{}+{offset}", object.source_name()) })
    }

    fn relocations(&self) -> &Relocations {
        self.relocations.get_or_init(|| {
            let elf = self.elf();
            let tables = [".got", ".got.plt"].into_iter().filter_map(|name| elf.section_by_name(name));
            let offset_tables =
                tables.map(|table| FileAddr(table.address())..FileAddr(table.address()) + table.size()).collect();
            let mut relocations = Relocations { offset_tables, ..Relocations::default() };
            for (slot, relocation) in elf.dynamic_relocations().into_iter().flatten() {
                let slot = FileAddr(slot);
                let RelocationTarget::Symbol(index) = relocation.target() else {
                    relocations.pointers.insert(slot, FileAddr(relocation.addend() as u64));
                    continue;
                };
                let name = elf.dynamic_symbol_table().and_then(|table| table.symbol_by_index(index).ok()?.name().ok());
                relocations.imports.extend(name.map(|name| (slot, symbols::source_name(name))));
            }
            relocations
        })
    }

    /// Where each global offset table starts.
    pub(super) fn offset_tables(&self) -> impl Iterator<Item = FileAddr> {
        self.relocations().offset_tables.iter().map(|table| table.start)
    }

    /// Whether `slot` lies in a global offset table.
    pub(super) fn is_offset_table(&self, slot: FileAddr) -> bool {
        self.relocations().offset_tables.iter().any(|table| table.contains(&slot))
    }

    /// The name of the function whose address the loader puts at `slot`.
    pub fn import_at(&self, slot: FileAddr) -> Option<&str> {
        self.relocations().imports.get(&slot).map(String::as_str)
    }

    /// Whether it imports or defines a function of this name.
    pub fn refers_to(&self, name: &str) -> bool {
        self.relocations().imports.values().any(|import| import == name)
            || self.symbols().all.iter().any(|symbol| symbol.name == name)
    }

    /// The address in this file that the word at `slot` holds once it is loaded.
    pub fn pointer_at(&self, slot: FileAddr) -> Option<FileAddr> {
        let stored = || self.bytes_at(slot).first_chunk().map(|&word| FileAddr(u64::from_le_bytes(word)));
        self.relocations().pointers.get(&slot).copied().or_else(stored)
    }

    /// The call frame information.
    pub fn cfi(&self) -> &Cfi {
        self.cfi.get_or_init(|| Cfi::read(&self.bytes, self.debug_file.get().unwrap_or(&self.bytes)))
    }

    /// This file, or the separate one that holds its debug info.
    pub(super) fn debug_file(&self) -> &Bytes {
        self.debug_file.get_or_init(|| separate::debug_file(self).unwrap_or_else(|| self.bytes.clone()))
    }

    pub(super) fn debug(&self) -> Option<&DebugInfo> {
        self.debug.get_or_init(|| DebugInfo::load(self)).as_deref()
    }

    /// Every function, from DWARF where there is any and else from the symbol table.
    pub fn functions(&self) -> &Functions {
        self.functions.get_or_init(|| Functions::index(self))
    }

    /// The globals, static locals and thread-locals that DWARF describes.
    pub fn statics(&self) -> &Statics {
        self.statics.get_or_init(|| Statics::read(self))
    }

    /// What built the program's own code, such as `gcc 12.2 -O0`.
    pub fn build(&self) -> Option<String> {
        self.debug()?;
        self.functions().iter().filter(|function| function.own).find_map(|function| function.compiler.describe())
    }

    /// The function whose code holds `address`.
    pub fn function_at(&self, address: FileAddr) -> Option<&Rc<Function>> {
        self.functions().at(address)
    }
}

/// The `size` bytes at `offset` of `file`, if it is that long.
fn part(file: &Bytes, (offset, size): (u64, u64)) -> Option<Bytes> {
    let end = offset.checked_add(size).filter(|&end| end <= file.len() as u64)?;
    Some(file.range(offset as usize..end as usize))
}

/// A section's address and its contents, decompressed if need be.
pub(super) fn section(file: &Bytes, elf: &object::File<'_>, name: &str) -> Option<(u64, Bytes)> {
    /// No compressor reaches this on debug info, so a header that claims more is damaged.
    const MAX_RATIO: u64 = 1000;
    let section = elf.section_by_name(name)?;
    let stored = section.compressed_file_range().ok()?;
    let data = match stored.format {
        object::CompressionFormat::None => part(file, (stored.offset, stored.compressed_size))?,
        _ if stored.uncompressed_size / MAX_RATIO > stored.compressed_size.min(file.len() as u64) => return None,
        _ => bytes::owned(section.uncompressed_data().ok()?.into_owned()),
    };
    Some((section.address(), data))
}
