//! The cells of one slot, or of one variable in a register.

use super::Writer;
use crate::{
    analysis::layout::{Content, FrameLayout, Local, Role, Slot},
    value::Style,
    view::text::{counted, grouped, printable},
};
use std::ops::Range;

/// What a worksheet has in place of an answer.
pub const BLANK: &str = "____________";
const MAX_RAW_BYTES: usize = 256;

/// One slot.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Row {
    pub range: Range<u64>,
    pub role: Role,
    pub address: String,
    pub offset: String,
    pub size: String,
    pub value: String,
    pub meaning: String,
    /// Those that point at it, such as `rbp, rsp`.
    pub registers: String,
    /// The address that it points at, unless that is for the reader to find.
    pub target: Option<u64>,
    /// It is new or changed.
    pub marked: bool,
    /// It has been overwritten, or it dangles.
    pub damaged: bool,
    bytes: Vec<u8>,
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
    /// A value as the sheet spells it.
    pub(super) fn spell(&self, content: &Content) -> String {
        match content {
            Content::Unknown(_) => "?".to_owned(),
            Content::Masked => "·".to_owned(),
            _ if self.handout.blank => BLANK.to_owned(),
            Content::Value(value) => {
                let style = Style {
                    address: Some(&|address| self.addresses.of_stack(address)),
                    counts_repeats: true,
                    tight: false,
                };
                printable(&value.spelled(style)).into_owned()
            }
            Content::Word(word) if *word > 0xffff => self.addresses.spell(*word),
            Content::Word(word) => format!("{word:#x}"),
        }
    }

    /// On a worksheet, a meaning stops short of anything that gives the value away.
    fn meaning(&self, note: &str, declaration: Option<&String>, has_target: bool) -> String {
        match (note.split_once(" → ").filter(|_| has_target || declaration.is_none()), declaration) {
            _ if !self.handout.blank => self.addresses.abridge(note),
            (Some((what, _)), _) => format!("{} → {BLANK}", what.split("; was").next().unwrap_or(what)),
            (None, Some(declaration)) => declaration.clone(),
            (None, None) => note.split("; was").next().unwrap_or(note).to_owned(),
        }
    }

    /// The row of `slot`, with its offset in `frame`.
    pub(super) fn row(&self, frame: Option<&FrameLayout>, slot: &Slot) -> Row {
        let registers = [("rbp", self.layout.rbp), ("rsp", Some(self.layout.rsp))];
        let here: Vec<_> =
            registers.iter().filter(|(_, at)| *at == Some(slot.address)).map(|(name, _)| *name).collect();
        let blank = self.handout.blank;
        Row {
            range: slot.range(),
            role: slot.role,
            address: self.addresses.spell(slot.address),
            offset: frame.map(|frame| frame.offset(slot.address)).unwrap_or_default(),
            size: grouped(slot.size),
            value: if blank && slot.state.is_some() { BLANK.to_owned() } else { self.spell(&slot.content) },
            meaning: self.meaning(&slot.note, slot.declaration.as_ref(), slot.target.is_some()),
            registers: here.join(", "),
            target: slot.target.as_ref().filter(|_| !blank && !slot.overwritten).map(|target| target.address),
            marked: self.is_marked(slot),
            damaged: slot.is_damaged(),
            bytes: slot.bytes.iter().copied().take(if blank { 0 } else { MAX_RAW_BYTES }).collect(),
        }
    }

    /// A variable that is in registers, in a caller's frame, or that only the compiler knows.
    pub(super) fn off_stack(&self, local: &Local) -> Option<[String; 3]> {
        let elsewhere = local.memory().next().filter(|_| local.homes.len() == 1);
        let place = elsewhere.map(|at| format!("at {}", self.addresses.spell(at.start)));
        let place = place.or_else(|| Some(format!("in {}", local.place()?)));
        let place = place.or_else(|| local.value.is_known().then(|| "not stored".to_owned()))?;
        Some([
            place,
            self.spell(&local.content()),
            self.meaning(&local.note(), Some(&local.declaration), local.target.is_some()),
        ])
    }
}
