//! Finds a file's DWARF, wherever the build put it.
#![expect(clippy::arc_with_non_send_sync, reason = "gimli and addr2line ask for an Arc")]

use super::{DebugInfo, Dwarf, Unit};
use crate::binary::{Bytes, Compiler, Image, Language, bytes, image::section, separate};
use gimli::{AttributeValue, SectionId};
use rustc_hash::FxHashMap;
use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

/// A loader of the sections of `file`, which `name` spells.
fn sections(
    file: &Bytes,
    name: fn(SectionId) -> Option<&'static str>,
) -> Option<impl FnMut(SectionId) -> gimli::Result<Bytes>> {
    let elf = object::File::parse(&**file).ok()?;
    Some(move |id| {
        Ok(name(id).and_then(|name| section(file, &elf, name)).map_or_else(|| file.range(0..0), |(_, data)| data))
    })
}

fn plain(id: SectionId) -> Option<&'static str> {
    Some(id.name())
}

fn units_of(dwarf: &Dwarf) -> impl Iterator<Item = gimli::Unit<Bytes>> {
    let (mut units, mut type_units) = (dwarf.units(), dwarf.type_units());
    let headers = std::iter::from_fn(move || units.next().ok().flatten().or_else(|| type_units.next().ok().flatten()));
    headers.filter_map(|header| dwarf.unit(header).ok())
}

impl DebugInfo {
    pub(in crate::binary) fn load(image: &Image) -> Option<Rc<Self>> {
        let file = image.debug_file();
        let mut dwarf = gimli::Dwarf::load(sections(file, plain)?).ok()?;
        let supplement = separate::supplement(image, file);
        if let Some(load) = supplement.as_ref().and_then(|file| sections(file, plain)) {
            dwarf.load_sup(load).ok()?;
        }
        let dwarf = Arc::new(dwarf);

        let mut package_path = image.path.clone().into_os_string();
        package_path.push(".dwp");
        let package = image.files.read(package_path.as_ref()).ok().and_then(|file| {
            gimli::DwarfPackage::load(sections(&file, SectionId::dwo_name)?, bytes::owned(Vec::new())).ok()
        });

        let mut units = Vec::new();
        let mut split_units = Vec::new();
        let mut moved_files = FxHashMap::default();
        for unit in units_of(&dwarf) {
            let files = file_names(&dwarf, &unit);
            split_units.extend(split(image, &dwarf, &unit, package.as_ref()).into_iter().flat_map(|split| {
                let parts: Vec<_> = units_of(&split).collect();
                let (unit, files) = (&unit, &files);
                parts.into_iter().filter(|part| part.dwo_id.is_none() || part.dwo_id == unit.dwo_id).map(
                    move |mut part| {
                        part.copy_relocated_attributes(unit);
                        Unit::new(&split, part, files.clone())
                    },
                )
            }));
            let mut unit = Unit::new(&dwarf, unit, files);
            moved_files.extend(unit.move_files_of_nasm());
            units.push(unit);
        }
        if let Some(supplement) = &dwarf.sup {
            units.extend(units_of(supplement).map(|unit| Unit::new(supplement, unit, Vec::new())));
        }
        units.append(&mut split_units);
        (!units.is_empty()).then_some(())?;
        Some(Rc::new_cyclic(|this| Self {
            this: this.clone(),
            dwarf,
            units,
            lines: Default::default(),
            first_lines: Default::default(),
            file_names: Default::default(),
            moved_files,
            types: Default::default(),
            lowering: Default::default(),
            records: Default::default(),
        }))
    }
}

/// The split DWARF that a skeleton unit stands for: in a package, where it was built, or beside the program.
fn split(
    image: &Image,
    dwarf: &Dwarf,
    skeleton: &gimli::Unit<Bytes>,
    package: Option<&gimli::DwarfPackage<Bytes>>,
) -> Option<Dwarf> {
    let id = skeleton.dwo_id?;
    if let Some(packed) = package.and_then(|package| package.find_cu(id, dwarf).ok()?) {
        return Some(Arc::new(packed));
    }
    let name = path(&dwarf.attr_string(skeleton, skeleton.dwo_name().ok()??).ok()?);
    let places = [
        skeleton.comp_dir.as_ref().map(path).unwrap_or_default().join(&name),
        image.path.with_file_name(name.file_name()?),
    ];
    let file = places.iter().find_map(|place| image.files.read(place).ok())?;
    let mut split = gimli::Dwarf::load(sections(&file, SectionId::dwo_name)?).ok()?;
    split.make_dwo(dwarf);
    Some(Arc::new(split))
}

fn path(bytes: &Bytes) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

fn file_names(dwarf: &Dwarf, unit: &gimli::Unit<Bytes>) -> Vec<Option<Rc<str>>> {
    let Some(header) = unit.line_program.as_ref().map(|program| program.header()) else { return Vec::new() };
    let text = |value| dwarf.attr_string(unit, value).ok().as_ref().map(path);
    let built_in = unit.comp_dir.as_ref().map(path);
    let name = |index| {
        let file = header.file(index)?;
        let mut whole = PathBuf::with_capacity(256);
        whole.extend(&built_in);
        whole.extend(file.directory(header).filter(|_| file.directory_index() != 0).and_then(text));
        whole.push(text(file.path_name())?);
        Some(whole.to_string_lossy().into())
    };
    (0..=header.file_names().len() as u64).map(name).collect()
}

impl Unit {
    /// NASM gives its source's folder for the working one, so that `src/a.asm` comes out as `src/src/a.asm`. Mends the
    /// paths, and gives each old one with the new.
    fn move_files_of_nasm(&mut self) -> Vec<(Rc<str>, Rc<str>)> {
        let is_nasm = self.compiler.producer.starts_with("NASM");
        let Some((name, stated)) = self.unit.name.as_ref().zip(self.unit.comp_dir.as_ref()).filter(|_| is_nasm) else {
            return Vec::new();
        };
        let (name, stated) = (path(name), path(stated));
        let folder = name.parent().filter(|folder| folder.is_relative() && stated.ends_with(folder));
        let Some(working) = folder.and_then(|folder| stated.ancestors().nth(folder.iter().count())) else {
            return Vec::new();
        };
        let moved = self.files.iter_mut().flatten().filter_map(|file| {
            let new = working.join(Path::new(&**file).strip_prefix(&stated).ok()?);
            Some((std::mem::replace(file, new.to_string_lossy().into()), file.clone()))
        });
        moved.collect()
    }

    fn new(dwarf: &Dwarf, unit: gimli::Unit<Bytes>, files: Vec<Option<Rc<str>>>) -> Self {
        let root = unit.entry(unit.header.root_offset()).ok();
        let attribute = |name| root.as_ref()?.attr_value(name);
        let producer = attribute(gimli::DW_AT_producer).and_then(|value| dwarf.attr_string(&unit, value).ok());
        let language = match attribute(gimli::DW_AT_language) {
            Some(AttributeValue::Language(gimli::DW_LANG_Rust)) => Language::Rust,
            Some(AttributeValue::Language(language))
                if language.static_string().is_some_and(|name| name.contains("plus")) =>
            {
                Language::Cxx
            }
            _ => Language::C,
        };
        let producer = producer.map(|text| String::from_utf8_lossy(&text).into_owned()).unwrap_or_default();
        Self {
            dwarf: dwarf.clone(),
            unit,
            compiler: Rc::new(Compiler::new(producer, language)),
            files,
            scopes: Default::default(),
            is_debug_build: Default::default(),
        }
    }
}
