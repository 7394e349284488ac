//! Fills a timeline's tables, with each thing stored once.

use super::{Id, Instruction, Listing, Place, SourceFile, Table, Tables};
use crate::{
    analysis::steps::{Listed, Listings, SourceLine},
    binary::{FileAddr, Image, Modules, RuntimeAddr},
    code::Syntax,
};
use rustc_hash::FxHashMap;
use std::{hash::Hash, rc::Rc};

/// An address of a traced file.
type Code = Option<(*const Image, FileAddr)>;

/// The tables so far, and what is in them.
pub(super) struct Interner {
    pub tables: Tables,
    pub listings: Listings,
    files: FxHashMap<Rc<str>, Id>,
    listed: FxHashMap<*const Listed, Id>,
    places: FxHashMap<[Code; 2], Option<Id>>,
}

/// The place of `thing` in `table`, where it is put if it is new.
pub(super) fn intern<T: Hash + Eq>(table: &mut Table<T>, thing: T) -> Id {
    table.insert_full(thing).0 as Id
}

fn keyed<K: Hash + Eq, T>(index: &mut FxHashMap<K, Id>, table: &mut Vec<T>, key: K, make: impl FnOnce() -> T) -> Id {
    *index.entry(key).or_insert_with(|| {
        table.push(make());
        table.len() as Id - 1
    })
}

impl Interner {
    pub fn new(syntax: Syntax) -> Self {
        let (tables, files, listed, places) = Default::default();
        Self { tables, listings: Listings::new(syntax), files, listed, places }
    }

    pub fn sentence(&mut self, sentence: String) -> Id {
        intern(&mut self.tables.sentences, sentence)
    }

    /// The place with the line of one address and the instruction of another, if either is in traced code.
    pub fn place(&mut self, modules: &Modules, of_line: RuntimeAddr, of_instruction: RuntimeAddr) -> Option<Id> {
        let code = |address| modules.locate_traced(address).map(|(image, address)| (Rc::as_ptr(image), address));
        let key = [of_line, of_instruction].map(code);
        self.places.get(&key).copied().unwrap_or_else(|| {
            let place = self.find_place(modules, of_line, of_instruction);
            self.places.insert(key, place);
            place
        })
    }

    fn find_place(&mut self, modules: &Modules, of_line: RuntimeAddr, of_instruction: RuntimeAddr) -> Option<Id> {
        let line = SourceLine::at(modules, of_line).map(|SourceLine { line, file }| {
            let copy = || SourceFile {
                name: line.file_name().to_owned(),
                lines: file.as_deref().unwrap_or_default().to_vec(),
                missing: file.err().map(|why| why.to_string()),
            };
            (keyed(&mut self.files, &mut self.tables.files, line.file.clone(), copy), line.number)
        });
        let instruction = self.listings.at(modules, of_instruction).map(|(listing, index)| {
            let row = |it: &Listed| Instruction { offset: it.offset, text: it.text.clone(), phase: it.phase.words() };
            let copy = || Listing {
                function: modules.name_at(of_instruction).unwrap_or_default(),
                instructions: listing.iter().map(row).collect(),
            };
            (keyed(&mut self.listed, &mut self.tables.listings, listing.as_ptr(), copy), index as u32)
        });
        let place = (line.is_some() || instruction.is_some()).then_some(Place { line, instruction })?;
        Some(intern(&mut self.tables.places, place))
    }
}
