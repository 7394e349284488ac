//! Puts points in the program's code, with their files and listings, into a timeline's tables.

use super::draft::{Draft, intern};
use crate::{
    analysis::steps::{Listed, Listings, SourceLine},
    binary::{FileAddr, Image, Modules, RuntimeAddr},
    code::Syntax,
    report::{
        steps,
        timeline::{Id, Instruction, Listing, Place, SourceFile},
    },
};
use rustc_hash::FxHashMap;
use std::{hash::Hash, rc::Rc};

/// An address of a traced file.
type Code = Option<(*const Image, FileAddr)>;

/// What is in those tables so far.
pub(super) struct Places {
    pub listings: Listings,
    /// By path.
    pub files: FxHashMap<Rc<str>, Id>,
    listed: FxHashMap<*const Listed, Id>,
    known: FxHashMap<[Code; 2], Id>,
}

impl Places {
    pub fn new(syntax: Syntax) -> Self {
        let (files, listed, known) = Default::default();
        Self { listings: Listings::new(syntax), files, listed, known }
    }
}

fn keyed<K: Hash + Eq, T>(index: &mut FxHashMap<K, Id>, table: &mut Vec<T>, key: K, make: impl FnOnce() -> T) -> Id {
    *index.entry(key).or_insert_with(|| {
        table.push(make());
        table.len() as Id - 1
    })
}

impl Draft {
    /// The place with the line of one address and the instruction of another, as far as they are in traced code.
    pub fn place(&mut self, modules: &Modules, of_line: RuntimeAddr, of_instruction: RuntimeAddr) -> Id {
        let code = |address| modules.locate_traced(address).map(|(image, address)| (Rc::as_ptr(image), address));
        let key = if of_line == of_instruction { [code(of_line); 2] } else { [of_line, of_instruction].map(code) };
        self.places.known.get(&key).copied().unwrap_or_else(|| {
            let place = self.find_place(modules, of_line, of_instruction);
            *self.places.known.entry(key).or_insert(intern(&mut self.timeline.places, place))
        })
    }

    fn find_place(&mut self, modules: &Modules, of_line: RuntimeAddr, of_instruction: RuntimeAddr) -> Place {
        let Self { places, timeline, .. } = self;
        let line = SourceLine::own_at(modules, of_line).map(|SourceLine { line, file }| {
            let copy = || SourceFile {
                name: line.file_name().to_owned(),
                lines: file.as_deref().unwrap_or_default().to_vec(),
                missing: file.err().map(|why| why.to_string()),
                first_runs: Vec::new(),
            };
            (keyed(&mut places.files, &mut timeline.files, line.file.clone(), copy), line.number)
        });
        let instruction = places.listings.at(modules, of_instruction).map(|(listing, index)| {
            let row = |it: &Listed| Instruction {
                offset: format!("{:+}", it.offset),
                text: it.text.clone(),
                phase: steps::phase(it).to_owned(),
            };
            let copy = || Listing {
                function: modules.name_at(of_instruction).unwrap_or_default(),
                instructions: listing.iter().map(row).collect(),
            };
            (keyed(&mut places.listed, &mut timeline.listings, listing.as_ptr(), copy), index as u32)
        });
        Place { line, instruction }
    }
}
