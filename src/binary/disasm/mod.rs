//! Single instructions: decoding them, spelling them, and finding where they lead.

mod instruction;
mod labels;
mod syntax;
mod targets;

pub use iced_x86::{FlowControl, Mnemonic};
pub use instruction::{Instruction, decode, direct_target, falls_through, is_call, is_direct_branch};
pub(super) use labels::labelled_functions;
pub use syntax::Syntax;
pub use targets::{indirect_targets, is_switch, landing_pads};

use super::{FileAddr, Function, Image};
use iced_x86::{OpKind, Register};
use std::ops::Range;

/// The opcode of a jump with a 32-bit distance.
pub const JMP: u8 = 0xe9;
/// The length of such a jump.
pub const JUMP: u64 = 5;
/// No instruction is longer.
pub const MAX_INSTRUCTION_BYTES: usize = 15;

/// Whether `before` ends with a whole `call`, as the bytes below a real return address do.
fn ends_with_call(before: &[u8]) -> bool {
    (2..=before.len().min(8)).any(|length| {
        let last_bytes = &before[before.len() - length..];
        decode(last_bytes, 0).next().is_some_and(|instruction| instruction.len() == length && is_call(&instruction))
    })
}

impl Image {
    /// The instructions in `range`.
    pub fn instructions(&self, range: &Range<FileAddr>) -> impl Iterator<Item = Instruction> + use<'_> {
        Instruction::decode_all(self.bytes_in(range), range.start)
    }

    /// The bytes in `range`, as far as their segment goes.
    pub fn bytes_in(&self, range: &Range<FileAddr>) -> &[u8] {
        let bytes = self.bytes_at(range.start);
        &bytes[..bytes.len().min(range.end.0.saturating_sub(range.start.0) as usize)]
    }

    /// The instruction at `address`.
    pub fn instruction_at(&self, address: FileAddr) -> Option<Instruction> {
        Instruction::decode_all(self.bytes_at(address), address).next().filter(|instruction| !instruction.is_invalid())
    }

    /// Whether a `call` ends at `address`.
    pub fn follows_call(&self, address: FileAddr) -> bool {
        let before = (2..=8).rev().find_map(|length| self.bytes_at(address - length).get(..length as usize));
        self.is_code(address - 1) && before.is_some_and(ends_with_call)
    }

    /// The function of this file that a call or jump leads to, directly or through a relocated word.
    pub fn callee(&self, instruction: &Instruction) -> Option<&std::rc::Rc<Function>> {
        let through_word = || {
            let slot = instruction.rip_relative_address()?;
            self.is_offset_table(slot).then(|| self.pointer_at(slot))?
        };
        self.functions().starting_at(direct_target(instruction).or_else(through_word)?)
    }

    /// The name of what a call or jump leads to: a function of this file, or an import.
    pub fn callee_name(&self, instruction: &Instruction) -> Option<&str> {
        let through_slot = |slot: FileAddr| {
            // A static program binds its string functions through the table too, to their resolvers.
            let resolver = || Some(self.function_at(self.pointer_at(slot)?)?.name.as_str());
            self.is_offset_table(slot).then(|| self.import_at(slot).or_else(resolver))?
        };
        if let Some(function) = self.callee(instruction) {
            return Some(&function.name);
        }
        through_slot(
            direct_target(instruction).map_or(instruction.rip_relative_address(), |stub| self.stub_slot(stub))?,
        )
    }

    /// The word that the code at `stub` jumps through, if that is all it does.
    pub(super) fn stub_slot(&self, stub: FileAddr) -> Option<FileAddr> {
        // A PLT entry may start with `endbr64`, and mold's with the slot's number in r11. A retpoline loads the slot there.
        let is_preamble = |i: &Instruction| {
            i.mnemonic() == Mnemonic::Endbr64
                || i.op0_register() == Register::R11D && i.op1_kind() == OpKind::Immediate32
        };
        let reader = Instruction::decode_all(self.bytes_at(stub), stub).take(3).find(|first| !is_preamble(first))?;
        (reader.flow_control() == FlowControl::IndirectBranch || reader.op0_register() == Register::R11)
            .then(|| reader.rip_relative_address())?
    }
}
