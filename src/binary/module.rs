//! Files as a process has them loaded: the one place where file and run-time addresses meet.

use super::{Catalog, FileAddr, Function, Image, Line, RuntimeAddr};
use serde::{Deserialize, Serialize};
use std::{cell::OnceCell, ops::Range, path::PathBuf, rc::Rc};

/// The longest string that is read and shown.
pub const MAX_TEXT: usize = 64;

/// Where a file lies in a process.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Mapping {
    /// The file.
    #[serde(with = "path_as_bytes")]
    pub path: PathBuf,
    /// Its run-time addresses.
    pub range: Range<u64>,
    /// Whether its functions are the subject. Other files are read only for CFI and symbols.
    pub traced: bool,
}

/// serde refuses paths that are not UTF-8.
mod path_as_bytes {
    use serde::{Deserialize, Deserializer, Serializer};
    use std::{
        ffi::OsString,
        os::unix::ffi::OsStringExt,
        path::{Path, PathBuf},
    };

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(path.as_os_str().as_encoded_bytes())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        Ok(OsString::from_vec(Vec::deserialize(from)?).into())
    }
}

/// A loaded file. Its methods take and give run-time addresses.
pub struct Module {
    /// Where it lies.
    pub mapping: Mapping,
    catalog: Rc<Catalog>,
    opened: OnceCell<Opened>,
}

/// What opening a module's file tells.
struct Opened {
    image: Option<Rc<Image>>,
    /// The load bias: what the loader added to the file's addresses.
    bias: u64,
}

impl Module {
    /// A module whose file is opened when it is first asked about.
    pub fn new(catalog: &Rc<Catalog>, mapping: Mapping) -> Self {
        Self { mapping, catalog: catalog.clone(), opened: OnceCell::new() }
    }

    /// The parsed file, unless it cannot be read.
    pub fn image(&self) -> Option<&Rc<Image>> {
        self.opened().image.as_ref()
    }

    /// Where the process has what the file has at `address`.
    pub fn to_runtime(&self, address: FileAddr) -> RuntimeAddr {
        RuntimeAddr(address.0) + self.opened().bias
    }

    /// Where the file has what the process has at `address`.
    pub fn to_file(&self, address: RuntimeAddr) -> FileAddr {
        FileAddr(address.0) - self.opened().bias
    }

    /// The parsed file, and `address` as that file knows it.
    pub fn locate(&self, address: RuntimeAddr) -> Option<(&Rc<Image>, FileAddr)> {
        Some((self.image()?, self.to_file(address)))
    }

    /// Whether a word that has no type, and that this file's code has handled, is more likely an address than a number.
    pub fn may_be_address(&self, word: u64) -> bool {
        /// Where Linux puts position-independent programs, their heaps, libraries and stacks.
        const HIGH: Range<u64> = 0x5500_0000_0000..0x8000_0000_0000;
        HIGH.contains(&word) || self.mapping.range.contains(&word)
    }

    /// The addresses that the file occupies, as its segments give them.
    pub fn extent(&self) -> Option<Range<u64>> {
        let Range { start, end } = self.image()?.extent();
        Some(self.to_runtime(start).0..self.to_runtime(end).0)
    }

    fn opened(&self) -> &Opened {
        self.opened.get_or_init(|| {
            let image = self.catalog.image(&self.mapping.path).ok();
            let linked_at = image.as_ref().map_or(0, |image| image.extent().start.0);
            Opened { image, bias: self.mapping.range.start.wrapping_sub(linked_at) }
        })
    }

    /// A short name, such as `libc`.
    pub fn name(&self) -> String {
        let file = self.mapping.path.file_name().unwrap_or_default().to_string_lossy();
        file.split(".so").next().unwrap_or_default().to_owned()
    }
}

/// The files loaded in one process.
#[derive(Clone, Default)]
pub struct Modules(Rc<[Rc<Module>]>);

impl Modules {
    /// The modules of `mappings`, sharing what is already known of those that have not moved.
    pub fn updated(&self, catalog: &Rc<Catalog>, mappings: Vec<Mapping>) -> Self {
        let module = |mapping| {
            self.iter()
                .find(|old| old.mapping == mapping)
                .cloned()
                .unwrap_or_else(|| Rc::new(Module::new(catalog, mapping)))
        };
        Self(mappings.into_iter().map(module).collect())
    }

    /// Whether `other` is a clone of these.
    pub fn is_same(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    /// Each module.
    pub fn iter(&self) -> impl Iterator<Item = &Rc<Module>> {
        self.0.iter()
    }

    /// Whether the process's C library is musl.
    pub fn use_musl(&self) -> bool {
        self.iter().filter(|module| module.mapping.traced).filter_map(|it| it.image()).any(|it| it.uses_musl())
    }

    /// The module that holds `address`.
    pub fn at(&self, address: RuntimeAddr) -> Option<&Rc<Module>> {
        self.iter().find(|module| module.mapping.range.contains(&address.0))
    }

    /// The module that holds `address`, if it is traced.
    pub fn traced_at(&self, address: RuntimeAddr) -> Option<&Rc<Module>> {
        self.at(address).filter(|module| module.mapping.traced)
    }

    /// The file that holds `address`, and the address as that file knows it.
    pub fn locate(&self, address: RuntimeAddr) -> Option<(&Rc<Image>, FileAddr)> {
        self.at(address)?.locate(address)
    }

    /// Like [`Modules::locate`], but only in traced modules.
    pub fn locate_traced(&self, address: RuntimeAddr) -> Option<(&Rc<Image>, FileAddr)> {
        self.traced_at(address)?.locate(address)
    }

    /// The string at `address`, if it is a constant of a traced module and so reads the same at any time.
    pub fn text_at(&self, address: u64) -> Vec<u8> {
        let constant = self.traced_constant_at(address);
        constant[..constant.len().min(MAX_TEXT)].into()
    }

    /// The bytes from `address` on, if they are constants of a traced module.
    pub fn traced_constant_at(&self, address: u64) -> &[u8] {
        self.locate_traced(RuntimeAddr(address)).map_or(&[], |(image, address)| image.constant_at(address))
    }

    /// The bytes from `address` on, if they are constants of any module.
    pub fn constant_at(&self, address: u64) -> &[u8] {
        self.locate(RuntimeAddr(address)).map_or(&[], |(image, address)| image.constant_at(address))
    }

    /// The function of a traced module that holds `address`.
    pub fn function_at(&self, address: RuntimeAddr) -> Option<&Rc<Function>> {
        let (image, address) = self.locate_traced(address)?;
        image.function_at(address)
    }

    /// The source line of `address` in a traced module.
    pub fn line_at(&self, address: RuntimeAddr) -> Option<Line> {
        let (image, address) = self.locate_traced(address)?;
        image.line_at(address)
    }

    /// The name of the function that holds `address`, in any module.
    pub fn name_at(&self, address: RuntimeAddr) -> Option<String> {
        if let Some(function) = self.function_at(address) {
            return Some(function.name.clone());
        }
        let (image, address) = self.locate(address)?;
        Some(image.symbol_at(address)?.source_name())
    }

    /// The static variable that holds `address`, such as `table` or `table+8`.
    pub fn object_at(&self, address: RuntimeAddr) -> Option<String> {
        let (image, address) = self.locate(address)?;
        image.object_name(address)
    }

    /// Where a return address leads: `fib+36` in traced code, else the module's name.
    pub fn describe_return(&self, address: RuntimeAddr) -> Option<String> {
        self.describe(address, address.call_site())
    }

    /// Like [`Modules::describe_return`], for the address of an instruction that a signal has interrupted.
    pub fn describe_pc(&self, address: RuntimeAddr) -> Option<String> {
        self.describe(address, address)
    }

    /// `address` as an offset in the function that holds `lookup`.
    fn describe(&self, address: RuntimeAddr, lookup: RuntimeAddr) -> Option<String> {
        let module = self.at(lookup)?;
        let Some(function) = self.function_at(lookup) else { return Some(module.name()) };
        Some(format!("{}{:+}", function.name, module.to_file(address).offset_from(function.entry)))
    }
}

#[cfg(test)]
mod tests {
    use crate::binary::{
        RuntimeAddr,
        testing::{entry, function, load},
    };

    #[test]
    fn addresses_differ_from_the_files_by_where_it_is_loaded() {
        let modules = load(&function("f", "ret"));
        let (module, f) = (modules.iter().next().unwrap(), entry(&modules, "f"));
        assert_eq!(module.to_file(f).0, f.0 - module.mapping.range.start);
        assert_eq!(modules.constant_at(f.0)[0], 0xc3);
        assert_eq!((module.name(), modules.name_at(f)), ("libunit".to_owned(), Some("f".to_owned())));
        assert!(modules.locate(RuntimeAddr(module.to_file(f).0)).is_none());
    }

    #[test]
    fn a_return_address_belongs_to_its_call_and_a_pc_to_its_instruction() {
        let modules = load(&(function("dies", "call next") + &function("next", "ud2")));
        let boundary = entry(&modules, "next");
        assert_eq!(modules.describe_return(boundary).unwrap(), "dies+5");
        assert_eq!(modules.describe_pc(boundary).unwrap(), "next+0");
    }
}
