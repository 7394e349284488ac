//! Fills a film's tables, with each thing stored once.

use super::{Frame, Id, Instruction, Link, Listing, Place, Slot, SourceFile, Tables};
use crate::{
    analysis::steps::{Listed, Listings, SourceLine},
    binary::{Modules, code::Syntax},
};
use rustc_hash::FxHashMap;
use std::{hash::Hash, rc::Rc};

/// The tables so far, and what is in them.
pub(super) struct Shelf {
    pub tables: Tables,
    pub listings: Listings,
    sentences: FxHashMap<String, Id>,
    files: FxHashMap<Rc<str>, Id>,
    listed: FxHashMap<*const Listed, Id>,
    places: FxHashMap<Place, Id>,
    links: FxHashMap<Link, Id>,
    frames: FxHashMap<Frame, Id>,
    slots: FxHashMap<Slot, Id>,
    banks: FxHashMap<[String; 3], Id>,
}

fn keyed<K: Hash + Eq, T>(index: &mut FxHashMap<K, Id>, table: &mut Vec<T>, key: K, make: impl FnOnce(&K) -> T) -> Id {
    *index.entry(key).or_insert_with_key(|key| {
        table.push(make(key));
        table.len() as Id - 1
    })
}

impl Shelf {
    pub fn new(syntax: Syntax) -> Self {
        let (tables, sentences, files, listed, places, links, frames, slots, banks) = Default::default();
        Self { tables, listings: Listings::new(syntax), sentences, files, listed, places, links, frames, slots, banks }
    }

    pub fn sentence(&mut self, sentence: String) -> Id {
        keyed(&mut self.sentences, &mut self.tables.sentences, sentence, Clone::clone)
    }

    pub fn link(&mut self, link: Link) -> Id {
        keyed(&mut self.links, &mut self.tables.links, link, Clone::clone)
    }

    pub fn frame(&mut self, frame: Frame) -> Id {
        keyed(&mut self.frames, &mut self.tables.frames, frame, Clone::clone)
    }

    pub fn slot(&mut self, slot: Slot) -> Id {
        keyed(&mut self.slots, &mut self.tables.slots, slot, Clone::clone)
    }

    pub fn bank(&mut self, values: [String; 3]) -> Id {
        keyed(&mut self.banks, &mut self.tables.banks, values, Clone::clone)
    }

    /// The place with the line of one address and the instruction of another, if either is in traced code.
    pub fn place(&mut self, modules: &Modules, of_line: u64, of_instruction: u64) -> Option<Id> {
        let line = SourceLine::at(modules, of_line).map(|SourceLine { line, file }| {
            let copy = |_: &_| SourceFile {
                name: line.file_name().to_owned(),
                lines: file.as_deref().unwrap_or_default().to_vec(),
                missing: file.err().map(|why| why.to_string()),
            };
            (keyed(&mut self.files, &mut self.tables.files, line.file.clone(), copy), line.number)
        });
        let instruction = self.listings.at(modules, of_instruction).map(|(listing, index)| {
            let row = |it: &Listed| Instruction { offset: it.offset, text: it.text.clone(), phase: it.duty.words() };
            let copy = |_: &_| Listing {
                function: modules.name_at(of_instruction).unwrap_or_default(),
                instructions: listing.iter().map(row).collect(),
            };
            (keyed(&mut self.listed, &mut self.tables.listings, listing.as_ptr(), copy), index as u32)
        });
        let place = (line.is_some() || instruction.is_some()).then_some(Place { line, instruction })?;
        Some(keyed(&mut self.places, &mut self.tables.places, place, Clone::clone))
    }
}
