//! Reads bytes that have no type: as numbers, addresses or text.

use super::{Content, Manner, Operand, Slot, Write, context::Context, stored::pieces};
use crate::{
    binary::Module,
    run::untyped_word,
    unwind::Memory,
    value::{self, Real, Value, Why},
};
use std::ops::Range;

/// A longer list of numbers is cut.
const MAX_NUMBERS: usize = 32;

impl Context<'_> {
    /// What code of `module` has put in `range` by a `write` of `unit` bytes at a time.
    pub(super) fn untyped(&self, range: &Range<u64>, unit: u64, write: Option<&Write>, module: &Module) -> Content {
        let length = range.end - range.start;
        let is_real = |manner: &Manner| matches!(*manner, Manner::Stored(Operand::Register(from, bytes)) if from.is_xmm() && bytes == unit);
        let number = |part: Range<u64>| {
            let Content::Word(bits) = self.word(&part) else { return None };
            Some(match (part.end - part.start, write.is_some_and(|write| is_real(&write.manner))) {
                (4, true) if unit == 4 => Value::Real(Real::Single(bits as u32)),
                (8, true) if unit == 8 => Value::Real(Real::Double(bits)),
                // The halves of a vector may be anything.
                _ if unit > 8 => Value::Pointer { address: bits, target: None },
                (bytes, _) => untyped_word(bits, bytes, module),
            })
        };
        let mut numbers = pieces(range.clone(), unit.min(8)).take(MAX_NUMBERS).map_while(number).peekable();
        match numbers.peek() {
            None => Content::Unknown(Why::NotRecorded),
            Some(&Value::Pointer { address, .. }) if length <= 8 => Content::Word(address),
            Some(number) if length <= unit.min(8) => Content::Value(number.clone()),
            Some(first) if unit == 1 && *first != Value::Signed(0) => {
                let mut bytes = self.machine.bytes(range.start, length.min(value::MAX_TEXT as u64) as usize);
                let cut = (bytes.len() as u64) < length;
                bytes.pop_if(|last| *last == 0 && !cut);
                Content::Value(Value::Text { address: None, bytes: bytes.into(), cut })
            }
            Some(_) => {
                let elements: Vec<_> = numbers.collect();
                Content::Value(Value::Array { cut: elements.len() as u64 * unit.min(8) < length, elements })
            }
        }
    }

    /// Gives their text to the overwritten `slots`, and to those that a write to the `char` array below has run on into.
    pub(super) fn add_overrun_texts(&self, slots: &mut [Slot]) {
        let writer_of = |at: u64| self.machine.last_write(at..at + 1).map(|stamp| stamp.writer());
        // Who wrote the last byte of the slot below, if that is text which may go on.
        let mut running = None;
        for slot in slots {
            let goes_on = running.is_some() && running == writer_of(slot.address);
            let is_text = matches!(slot.content, Content::Value(Value::Text { address: None, .. }));
            if (slot.overwritten || goes_on) && !is_text {
                slot.text = self.text_in(&slot.range(), 1);
            }
            let last = slot.range().end - 1;
            let is_unended = (is_text || slot.text.is_some()) && self.machine.bytes(last, 1) != [0];
            running = is_unended.then(|| writer_of(last)).flatten().filter(|_| self.machine.is_logged);
        }
    }

    /// The printable characters that fill `range`, or end in it with a NUL, if there are at least `least`.
    pub(super) fn text_in(&self, range: &Range<u64>, least: usize) -> Option<Box<[u8]>> {
        let bytes = self.machine.bytes(range.start, ((range.end - range.start) as usize).min(value::MAX_TEXT));
        let text = bytes.split(|&byte| byte == 0).next()?;
        let is_printable = |c: char| !c.is_control() || c.is_ascii_whitespace();
        let is_text = str::from_utf8(text).is_ok_and(|text| text.chars().all(is_printable));
        (is_text && text.len() >= least).then(|| text.into())
    }

    /// Up to eight bytes as a number.
    pub(super) fn word(&self, range: &Range<u64>) -> Content {
        if !self.machine.knows(range.clone()) {
            return Content::Unknown(Why::NotRecorded);
        }
        let mut bytes = [0; 8];
        self.machine.read(range.start, &mut bytes[..(range.end - range.start) as usize]);
        Content::Word(u64::from_le_bytes(bytes))
    }
}
