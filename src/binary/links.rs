//! What the loader does for a file: the words that it fills in, the code that it runs, and the libraries that it loads.

use super::{FileAddr, Image, symbols};
use object::{
    Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget, SectionKind, SymbolKind,
    elf,
};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// What a word holds once the file is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// An address in this file.
    Own(FileAddr),
    /// A function of another file, by its index in [`Links::imports`].
    Import(u32),
    /// A variable of another file.
    ForeignData,
    /// The function that this resolver chooses for the CPU.
    Chosen(FileAddr),
}

/// The links of one file.
pub struct Links<'a> {
    image: &'a Image,
    relocated: FxHashMap<FileAddr, Link>,
    /// It can be loaded only at its own addresses, so any number may be one.
    pub is_fixed: bool,
    /// The source names of the functions that it imports.
    pub imports: Vec<String>,
    /// The file names of the libraries that it needs.
    pub libraries: Vec<String>,
    /// The functions that other files can call by name.
    pub exports: Vec<FileAddr>,
    /// What runs before `main`.
    pub constructors: Vec<FileAddr>,
    /// What runs in `exit`.
    pub destructors: Vec<FileAddr>,
    /// The sections of the program's own data. There are none if the section headers have been removed.
    pub data: Vec<Range<FileAddr>>,
    /// Sections that only the loader writes.
    sealed: Vec<Range<FileAddr>>,
    /// The sections of code. An executable segment may hold constants too.
    text: Vec<Range<FileAddr>>,
    /// The procedure linkage tables.
    stubs: Vec<Range<FileAddr>>,
    /// Its relocations are in the compact form, which leaves the addresses in the words themselves.
    is_packed: bool,
}

impl<'a> Links<'a> {
    /// Reads those of `image`.
    pub fn of(image: &'a Image) -> Self {
        let elf = image.elf();
        let libraries = elf.import_libraries().into_iter().flatten().map_while(Result::ok);
        let exported = elf.dynamic_symbols().filter(|it| it.is_definition() && it.kind() == SymbolKind::Text);
        let mut links = Self {
            image,
            relocated: FxHashMap::default(),
            is_fixed: image.is_fixed(),
            imports: Vec::new(),
            libraries: libraries.map(|library| String::from_utf8_lossy(library.name()).into_owned()).collect(),
            exports: exported.map(|symbol| FileAddr(symbol.address())).collect(),
            constructors: Vec::new(),
            destructors: Vec::new(),
            data: Vec::new(),
            sealed: Vec::new(),
            text: Vec::new(),
            stubs: Vec::new(),
            is_packed: image.has_section(".relr.dyn"),
        };
        links.read_relocations(&elf);
        links.read_sections(&elf);
        links
    }

    fn read_relocations(&mut self, elf: &object::File<'_>) {
        let mut numbers = FxHashMap::default();
        for (slot, relocation) in elf.dynamic_relocations().into_iter().flatten() {
            let addend = FileAddr(relocation.addend() as u64);
            let symbol = match relocation.target() {
                RelocationTarget::Symbol(index) => {
                    elf.dynamic_symbol_table().and_then(|it| it.symbol_by_index(index).ok())
                }
                _ => None,
            };
            let RelocationFlags::Elf { r_type } = relocation.flags() else { continue };
            let link = match (r_type, symbol) {
                (elf::R_X86_64_RELATIVE, _) => Link::Own(addend),
                (elf::R_X86_64_IRELATIVE, _) => Link::Chosen(addend),
                (elf::R_X86_64_64 | elf::R_X86_64_GLOB_DAT | elf::R_X86_64_JUMP_SLOT, Some(symbol)) => {
                    match symbol.kind() {
                        _ if !symbol.is_undefined() => Link::Own(addend + symbol.address()),
                        SymbolKind::Data | SymbolKind::Tls => Link::ForeignData,
                        _ => Link::Import(*numbers.entry(symbol.index()).or_insert_with(|| {
                            self.imports.push(symbols::source_name(symbol.name().unwrap_or_default()));
                            self.imports.len() as u32 - 1
                        })),
                    }
                }
                _ => Link::ForeignData,
            };
            self.relocated.insert(FileAddr(slot), link);
        }
    }

    fn read_sections(&mut self, elf: &object::File<'_>) {
        for section in elf.sections().filter(|section| section.address() != 0) {
            let start = FileAddr(section.address());
            let range = start..start + section.size().min(self.image.bytes_at(start).len() as u64);
            self.text.extend((section.kind() == SectionKind::Text).then(|| range.clone()));
            match section.name().unwrap_or_default() {
                ".preinit_array" | ".init_array" => self.constructors.extend(self.addresses_in(range)),
                ".fini_array" => self.destructors.extend(self.addresses_in(range)),
                // A static program has no dynamic section, and applies these itself.
                ".rela.plt" | ".rela.iplt" | ".rela.dyn" if self.image.is_static() => self.read_resolvers(range),
                ".got" | ".got.plt" => self.sealed.push(range),
                ".plt" | ".plt.got" | ".plt.sec" | ".iplt" => self.stubs.push(range),
                ".eh_frame" | ".eh_frame_hdr" | ".gcc_except_table" => {}
                name if matches!(section.kind(), SectionKind::Data | SectionKind::ReadOnlyData | SectionKind::Tls) => {
                    self.sealed.extend(name.starts_with(".data.rel.ro").then(|| range.clone()));
                    self.data.push(range);
                }
                _ => {}
            }
        }
    }

    fn read_resolvers(&mut self, table: Range<FileAddr>) {
        let words: Vec<_> = slots(table).filter_map(|slot| self.stored(slot)).collect();
        for &[slot, kind, resolver] in words.as_chunks().0 {
            if kind == u64::from(elf::R_X86_64_IRELATIVE.0) {
                self.relocated.insert(FileAddr(slot), Link::Chosen(FileAddr(resolver)));
            }
        }
    }

    fn addresses_in(&self, range: Range<FileAddr>) -> Vec<FileAddr> {
        slots(range)
            .filter_map(|slot| if let Link::Own(address) = self.at(slot)? { Some(address) } else { None })
            .collect()
    }

    /// The word at `slot` as the file has it.
    pub fn stored(&self, slot: FileAddr) -> Option<u64> {
        self.image.bytes_at(slot).first_chunk().map(|&word| u64::from_le_bytes(word))
    }

    /// What the word at `slot` starts out as, unless it is no address.
    pub fn at(&self, slot: FileAddr) -> Option<Link> {
        self.relocated.get(&slot).copied().or_else(|| {
            let may_be_address = self.is_fixed || self.is_packed && slot.0.is_multiple_of(8);
            let word = FileAddr(self.stored(slot).filter(|_| may_be_address)?);
            self.is_address(word).then_some(Link::Own(word))
        })
    }

    /// Whether a number lies in the file's code or initialised data. The first page has only headers.
    pub fn is_address(&self, number: FileAddr) -> bool {
        number.0 >= 0x400 && !self.image.bytes_at(number).is_empty()
    }

    /// Each word of the program's data that starts out as an address, in order.
    pub fn pointers(&self) -> Vec<(FileAddr, Link)> {
        let is_data = |slot: &FileAddr| self.data.iter().any(|section| section.contains(slot));
        let mut found: Vec<_> = self.relocated.keys().copied().filter(is_data).collect();
        for section in self.data.iter().filter(|_| self.is_fixed || self.is_packed) {
            // A packed struct may have a pointer at any offset.
            let words = self.image.bytes_at(section.start)[..(section.end - section.start) as usize].array_windows();
            let extent = self.image.extent();
            let inside = words.zip(0..).filter(|(word, _)| extent.contains(&FileAddr(u64::from_le_bytes(**word))));
            found.extend(inside.map(|(_, offset)| section.start + offset));
        }
        found.sort_unstable();
        found.dedup();
        found.into_iter().filter_map(|slot| Some((slot, self.at(slot)?))).collect()
    }

    /// Whether the running program cannot change the word at `slot`.
    pub fn is_constant(&self, slot: FileAddr) -> bool {
        self.sealed.iter().any(|section| section.contains(&slot)) || !self.image.constant_at(slot).is_empty()
    }

    /// Whether `address` lies in a section of code.
    pub fn is_text(&self, address: FileAddr) -> bool {
        self.text.iter().any(|section| section.contains(&address))
            || self.text.is_empty() && self.image.is_code(address)
    }

    /// Where a call of `address` ends up, past any entry of a procedure linkage table.
    pub fn past_stub(&self, address: FileAddr) -> Link {
        let is_stub = self.stubs.iter().any(|section| section.contains(&address));
        is_stub.then(|| self.at(self.image.stub_slot(address)?)).flatten().unwrap_or(Link::Own(address))
    }
}

/// The address of each word in `range`.
pub fn slots(range: Range<FileAddr>) -> impl Iterator<Item = FileAddr> {
    (range.start.0..range.end.0).step_by(8).map(FileAddr)
}
