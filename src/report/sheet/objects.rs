//! The boxes of the statics and of the heap.

use super::{Block, Kind, Notes, Row, Writer};
use crate::{
    analysis::{
        layout::{Content, Role},
        objects::{Entry, Region},
    },
    report::{
        objects::anchors,
        wording::{BLANK, Wording},
        words::{counted, grouped},
    },
};

/// Unless the sheet is unfolded, so many objects of each kind are drawn, and so many more that have just changed.
const MAX_OBJECTS: usize = 12;
const MAX_CHANGED: usize = 6;

impl Writer<'_> {
    pub(super) fn objects(&self) -> Vec<Block> {
        let listing = &self.layout.objects;
        let (own, shared): (Vec<_>, _) =
            listing.statics.iter().partition(|entry| matches!(entry.object.region, Region::ThreadLocal(_)));
        let (held, blocks): (Vec<_>, Vec<_>) =
            listing.blocks.iter().partition(|entry| entry.container.is_some() && !self.handout.unfolded);
        let mut heap = self.boxed("heap", "block", &blocks);
        heap.notes.remarks.extend(containers(&held, self.wording));
        if blocks.first().is_some_and(|entry| entry.object.region == Region::Pointee) {
            heap.notes.remarks.push("as the pointers' types have it: a block may be longer, or freed".to_owned());
        }
        // The sum would tell a student which blocks have been freed.
        heap.size = if self.handout.blank { String::new() } else { counted(bytes(listing.blocks.iter()), "byte") };
        let statics = self.boxed("globals and static variables", "variable", &shared);
        let all = [statics, self.boxed("thread-local variables", "variable", &own), heap];
        all.into_iter().filter(|block| !block.rows.is_empty() || !block.notes.remarks.is_empty()).collect()
    }

    fn boxed(&self, title: &str, noun: &str, entries: &[&Entry]) -> Block {
        let room = if self.handout.unfolded { usize::MAX } else { MAX_OBJECTS };
        let (first, rest) = entries.split_at(room.min(entries.len()));
        let changed = rest.iter().filter(|entry| entry.changed).take(MAX_CHANGED);
        let mut shown: Vec<_> = first.iter().chain(changed).collect();
        shown.sort_by_key(|entry| entry.object.block().map(|block| block.serial));
        let left_out = (entries.len() - shown.len()) as u64;
        let fold =
            (left_out > 0).then(|| format!("… {}; --unfold shows all", counted(left_out, &format!("more {noun}"))));
        Block {
            kind: Kind::Objects,
            title: title.to_owned(),
            size: counted(bytes(entries.iter().copied()), "byte"),
            rows: shown.into_iter().map(|entry| self.object_row(entry)).collect(),
            notes: Notes { remarks: fold.into_iter().collect(), ..Notes::default() },
        }
    }

    fn object_row(&self, entry: &Entry) -> Row {
        let (object, blank) = (&entry.object, self.handout.blank);
        let is_freed = object.block().is_some_and(|block| block.freed.is_some());
        let is_private = object.ty.as_ref().is_some_and(|ty| ty.is_private());
        let value = if blank {
            BLANK.to_owned()
        } else if is_freed {
            "(freed)".to_owned()
        } else if is_private && !self.handout.unfolded {
            "{...}".to_owned()
        } else {
            self.wording.content(&Content::from(entry.value.clone()))
        };
        Row {
            // Arrows go to whatever has a freed block's bytes now.
            range: if entry.is_replaced { 0..0 } else { object.range.clone() },
            role: Role::Variable,
            is_gap: is_freed && !blank,
            address: format!("{:#x}", object.range.start),
            offset: object.full_name(),
            size: grouped(object.range.end - object.range.start),
            value,
            meaning: self.wording.object_meaning(entry),
            registers: String::new(),
            targets: if blank { Vec::new() } else { anchors(entry.target.as_ref(), Some(&entry.value)) },
            marked: entry.changed && self.handout.changes,
            damaged: !blank && entry.target.as_ref().is_some_and(|target| target.dangling),
            bytes: Vec::new(),
        }
    }
}

/// How much the objects take that are still there.
fn bytes<'a>(entries: impl Iterator<Item = &'a Entry>) -> u64 {
    let live = entries.map(|entry| &entry.object).filter(|object| object.block().is_none_or(|it| it.freed.is_none()));
    live.map(|object| object.range.end - object.range.start).fold(0, u64::saturating_add)
}

/// A line for each library container that has blocks, whose values are the container's own.
fn containers(held: &[&Entry], wording: Wording<'_>) -> Vec<String> {
    let runs: Vec<_> = held.chunk_by(|a, b| a.container == b.container).collect();
    let line = |run: &&[&Entry]| {
        let (blocks, bytes) = (counted(run.len() as u64, "block"), counted(bytes(run.iter().copied()), "byte"));
        let parts: Vec<_> = run.iter().flat_map(|entry| entry.new_parts.clone()).take(MAX_CHANGED).collect();
        let news =
            wording.new_parts(&parts).filter(|_| !wording.blank).map(|news| format!(" ({news})")).unwrap_or_default();
        format!("{} keeps its content in {blocks}, {bytes}{news}", run[0].container.as_deref().unwrap_or_default())
    };
    let more =
        runs.len().checked_sub(MAX_OBJECTS + 1).map(|more| format!("… {}", counted(more as u64 + 1, "more container")));
    runs.iter().take(MAX_OBJECTS).map(line).chain(more).collect()
}
