//! The cells of one slot.

use super::Writer;
use crate::{
    analysis::layout::{Content, FrameLayout, Purpose, Role, Slot},
    report::{
        objects::anchors,
        wording::BLANK,
        words::{counted, grouped},
    },
};
use std::ops::Range;

const MAX_RAW_BYTES: usize = 256;

/// One slot.
#[derive(Clone)]
pub struct Row {
    pub range: Range<u64>,
    pub role: Role,
    /// Its call has not written it.
    pub is_gap: bool,
    pub address: String,
    pub offset: String,
    pub size: String,
    pub value: String,
    pub meaning: String,
    /// Those that point at it, such as `rbp, rsp`.
    pub registers: String,
    /// The addresses that it points at, unless those are for the reader to find.
    pub targets: Vec<u64>,
    /// It is new or changed.
    pub marked: bool,
    /// It has been overwritten, or it dangles.
    pub damaged: bool,
    pub(super) bytes: Vec<u8>,
}

impl Row {
    /// Its bytes if they were asked for, the lowest first and `per_line` in each line.
    pub fn raw(&self, per_line: usize) -> impl Iterator<Item = String> {
        let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ");
        let rest = self.range.end - self.range.start - self.bytes.len() as u64;
        let rest = (rest > 0 && !self.bytes.is_empty()).then(|| format!("… {}", counted(rest, "more byte")));
        self.bytes.chunks(per_line).map(hex).chain(rest)
    }
}

impl Writer<'_> {
    /// The row of `slot`, with its offset in `frame`.
    pub(super) fn row(&self, frame: Option<&FrameLayout>, slot: &Slot) -> Row {
        let registers = [("rbp", self.layout.rbp), ("rsp", Some(self.layout.rsp))];
        let here: Vec<_> =
            registers.iter().filter(|(_, at)| *at == Some(slot.address)).map(|(name, _)| *name).collect();
        let blank = self.handout.blank;
        let value = if let Content::Value(value) = &slot.content { Some(value) } else { None };
        Row {
            range: slot.range(),
            role: slot.role,
            is_gap: matches!(slot.purpose, Purpose::Gap(_)),
            address: self.addresses.spell(slot.address),
            offset: frame.map(|frame| frame.offset(slot.address)).unwrap_or_default(),
            size: grouped(slot.size),
            value: if blank && slot.state.is_some() { BLANK.to_owned() } else { self.wording.content(&slot.content) },
            meaning: self.wording.slot_meaning(slot),
            registers: here.join(", "),
            targets: if blank || slot.overwritten { Vec::new() } else { anchors(slot.target.as_ref(), value) },
            marked: self.is_marked(slot),
            damaged: slot.is_damaged() && !blank,
            bytes: slot.bytes.iter().copied().take(if blank { 0 } else { MAX_RAW_BYTES }).collect(),
        }
    }
}
