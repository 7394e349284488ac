//! The part of a plan that each function gives by itself. A large file's functions are shared with its twin.

use super::{
    Planned,
    blocks::{self, Block, Targets},
    decoded::{self, Decoded},
    results::{ResultUses, Results},
    resumes,
    sites::Sites,
};
use crate::{
    binary::{FileAddr, Function, Image, Language},
    code,
    tracer::Options,
};
use std::{
    ops::Range,
    sync::{Arc, Mutex},
};

/// So many functions are taken at a time.
const BATCH: usize = 16;

/// What a draft is made from, beside the file.
#[derive(Clone)]
pub(super) struct Premises {
    pub options: Options,
    pub jumps: bool,
    /// The places inside functions that other functions lead to.
    pub side_entries: Vec<FileAddr>,
}

/// The traced functions and those that may call them or catch their exceptions, in order of address.
#[derive(Default)]
pub(super) struct Draft {
    pub functions: Vec<Planned>,
    pub blocks: Vec<Block>,
    pub results: ResultUses,
    /// The places outside its own code that a function leads to, other than entries and those of the [`Premises`].
    pub side_entries: Vec<FileAddr>,
    pub uses_gs: bool,
}

impl Draft {
    /// This thread works from the first function on and the twin from the last back, until they meet.
    pub fn new(image: &Image, premises: &Premises) -> Self {
        let count = image.functions().iter().len();
        let batches = (0..count).step_by(BATCH).map(move |first| first..count.min(first + BATCH));
        let batches = Arc::new(Mutex::new(batches));
        let later = image.take_twin().map(|twin| {
            let (premises, batches) = (premises.clone(), batches.clone());
            twin.run(move |image| {
                let mut drafter = Drafter::new(image, &premises);
                let taken = std::iter::from_fn(|| batches.lock().ok()?.next_back());
                taken.map(|batch| drafter.extend(Self::default(), batch)).collect::<Vec<_>>()
            })
        });
        let (mut drafter, mut draft, mut done) = (Drafter::new(image, premises), Self::default(), 0);
        // Growing by doubling would copy, and touch twice the memory.
        draft.blocks.reserve(if premises.jumps { image.code_bytes() as usize / 8 } else { 0 });
        for batch in std::iter::from_fn(|| batches.lock().ok()?.next()) {
            done = batch.end;
            draft = drafter.extend(draft, batch);
        }
        let later = later.filter(|_| done < count).map(|later| later.recv().expect("the twin ends what it has taken"));
        later.into_iter().flatten().rev().for_each(|part| draft.append(part));
        draft
    }

    /// Whether the function that holds `address` has been cut into blocks.
    pub fn has_cut(&self, image: &Image, address: FileAddr, jumps: bool) -> bool {
        let find = |entry| self.functions.binary_search_by_key(&entry, |planned| planned.entry).ok();
        image.function_at(address).and_then(|it| find(it.entry)).is_some_and(|at| jumps || self.functions[at].loops)
    }

    fn append(&mut self, mut later: Self) {
        later.blocks.iter_mut().for_each(|block| block.region.function += self.functions.len() as u32);
        self.functions.append(&mut later.functions);
        self.blocks.append(&mut later.blocks);
        self.results.append(later.results);
        self.side_entries.append(&mut later.side_entries);
        self.uses_gs |= later.uses_gs;
    }
}

/// What one thread has learnt of the file.
struct Drafter<'a> {
    image: &'a Image,
    premises: &'a Premises,
    has_exception_tables: bool,
    targets: Targets,
    sites: Sites<'a>,
    results: Results<'a>,
}

impl<'a> Drafter<'a> {
    fn new(image: &'a Image, premises: &'a Premises) -> Self {
        let unwinds = image.functions().iter().any(|it| it.own && it.compiler.language != Language::C);
        Self {
            image,
            premises,
            has_exception_tables: unwinds || image.has_section(".gcc_except_table") && !image.is_static(),
            targets: Targets::new(image, &premises.side_entries),
            sites: Sites::new(image, &premises.options),
            results: Results::new(image),
        }
    }

    /// Adds the file's functions of these numbers.
    fn extend(&mut self, mut draft: Draft, batch: Range<usize>) -> Draft {
        let functions = self.image.functions().iter();
        functions.skip(batch.start).take(batch.len()).for_each(|function| self.add(&mut draft, function));
        draft
    }

    fn add(&mut self, draft: &mut Draft, function: &Function) {
        let (image, Premises { options, jumps, .. }) = (self.image, self.premises);
        let catches = || self.has_exception_tables && !code::landing_pads(image, function).is_empty();
        let traced = options.selection.takes(function);
        let is_concerned = traced || function.own || function.has_debug_info() || catches();
        if !is_concerned || !decoded::starts_well(image, function) {
            return;
        }
        let decoded = Decoded::new(image, function, traced);
        draft.uses_gs |= *jumps && decoded.uses_gs();
        let (probes, tail_calls) = self.sites.of(&decoded);
        self.results.note_calls(&decoded, &mut draft.results);
        let loops = decoded.code.branches().any(|(_, branch)| decoded.loops_to_entry(branch));
        // A loop to a function's first byte must go round its entry probe, so even traps need its blocks.
        let needs_blocks = *jumps || loops;
        self.targets.mark(&decoded, needs_blocks, &mut draft.side_entries);
        if needs_blocks {
            blocks::cut(image, draft.functions.len() as u32, &decoded, &self.targets, &mut draft.blocks);
        }
        let calls = if *jumps { resumes::calls(image, &decoded) } else { Vec::new() };
        draft.functions.push(Planned { entry: function.entry, traced, loops, probes, calls, tail_calls });
    }
}
