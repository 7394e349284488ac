//! Lines and instructions: which of them a report has, what each says, and what each changes.

mod assembly;
mod excerpt;
mod instruction;
mod locals;
mod parts;
mod statement;
mod stores;
mod trail;

pub use excerpt::Excerpt;
pub use instruction::{Listed, Listings, Transfer};
pub use locals::{Change, Changes, Watch};

use crate::{
    binary::{Line, Modules, NoSource, RuntimeAddr, SourceText},
    run::{Event, RoutineId},
};
use rustc_hash::FxHashMap;

/// A line of a traced file, with that file's text.
#[derive(Clone, Debug)]
pub struct SourceLine {
    pub line: Line,
    pub file: Result<SourceText, NoSource>,
}

impl SourceLine {
    /// The line that `pc` was compiled from.
    pub fn at(modules: &Modules, pc: RuntimeAddr) -> Option<Self> {
        let (image, address) = modules.locate_traced(pc)?;
        let line = image.line_at(address)?;
        Some(Self { file: image.source(&line.file), line })
    }

    /// The same, but for code that is inlined from a system header it is the line that calls that.
    pub fn own_at(modules: &Modules, pc: RuntimeAddr) -> Option<Self> {
        let (image, address) = modules.locate_traced(pc)?;
        let inlined: Vec<_> = image.function_at(address)?.body(image).inlined_at(address).collect();
        let from_header = inlined.iter().rev().take_while(|call| !call.own).last();
        let line = from_header.map_or_else(|| image.line_at(address), |call| call.called_at.clone())?;
        Some(Self { file: image.source(&line.file), line })
    }

    /// Its text without the indentation. A file that is too short cannot be the one that was compiled.
    pub fn text(&self) -> Result<&str, NoSource> {
        let lines = self.file.as_ref().map_err(|why| *why)?;
        lines.get((self.line.number as usize).wrapping_sub(1)).map(|text| text.trim()).ok_or(NoSource::Edited)
    }

    /// How many words come before the first that is `name`.
    pub fn position_of(&self, name: &str) -> Option<usize> {
        self.text().ok()?.split(|c: char| !c.is_alphanumeric() && c != '_').position(|word| word == name)
    }
}

/// Looks up each address's line once.
#[derive(Default)]
pub struct SourceLines(FxHashMap<(RoutineId, RuntimeAddr), Option<SourceLine>>);

impl SourceLines {
    /// The line of `pc`, where the top activation of `event` is.
    pub fn at(&mut self, event: &Event<'_>, pc: RuntimeAddr) -> Option<&SourceLine> {
        self.0.entry((event.stack.top()?.routine, pc)).or_insert_with(|| SourceLine::at(event.modules, pc)).as_ref()
    }
}
