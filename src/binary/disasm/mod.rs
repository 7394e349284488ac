//! Single instructions: decoding them, spelling them, and finding where they lead.

mod labels;
mod syntax;
mod targets;

pub use iced_x86::{FlowControl, Instruction, Mnemonic};
pub(super) use labels::labelled_functions;
pub use syntax::Syntax;
pub use targets::{indirect_targets, is_switch, landing_pads};

use super::{Function, Image};
use iced_x86::{Decoder, DecoderOptions, OpKind, Register};
use std::ops::Range;

/// The opcode of a jump with a 32-bit distance.
pub const JMP: u8 = 0xe9;
/// No instruction is longer.
pub const LONGEST_INSTRUCTION: usize = 15;

/// The instructions in `bytes`, the first of them at `address`.
pub fn decode(bytes: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).into_iter()
}

/// Whether `before` ends with a whole `call`, as the bytes below a real return address do.
fn ends_with_call(before: &[u8]) -> bool {
    (2..=before.len().min(8)).any(|length| {
        decode(&before[before.len() - length..], 0).next().is_some_and(|i| i.len() == length && is_call(&i))
    })
}

/// Where a direct call or jump leads.
pub fn direct_target(instruction: &Instruction) -> Option<u64> {
    (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch64())
}

/// Whether it pushes a return address. iced counts `syscall` among the calls, and this does not.
pub fn is_call(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Call
}

/// Whether the instruction after it in memory can run next.
pub fn falls_through(instruction: &Instruction) -> bool {
    !matches!(
        instruction.flow_control(),
        FlowControl::Return | FlowControl::UnconditionalBranch | FlowControl::IndirectBranch
    )
}

impl Image {
    /// The instructions in `range`.
    pub fn instructions(&self, range: &Range<u64>) -> impl Iterator<Item = Instruction> + use<'_> {
        let bytes = self.bytes_at(range.start);
        decode(&bytes[..bytes.len().min(range.end.saturating_sub(range.start) as usize)], range.start)
    }

    /// The instruction at `address`.
    pub fn instruction_at(&self, address: u64) -> Option<Instruction> {
        decode(self.bytes_at(address), address).next().filter(|instruction| !instruction.is_invalid())
    }

    /// Whether a `call` ends at `address`.
    pub fn follows_call(&self, address: u64) -> bool {
        let before =
            (2..=8).rev().find_map(|length| self.bytes_at(address.checked_sub(length)?).get(..length as usize));
        self.is_code(address.wrapping_sub(1)) && before.is_some_and(ends_with_call)
    }

    /// The function of this file that a call or jump leads to, directly or through a relocated word.
    pub fn callee(&self, instruction: &Instruction) -> Option<&std::rc::Rc<Function>> {
        let through_word = || {
            let slot = instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address())?;
            self.is_offset_table(slot).then(|| self.pointer_at(slot))?
        };
        let target = direct_target(instruction).or_else(through_word)?;
        self.function_at(target).filter(|function| function.entry == target)
    }

    /// The name of what a call or jump leads to: a function of this file, or an import.
    pub fn callee_name(&self, instruction: &Instruction) -> Option<&str> {
        let through_slot = |jump: &Instruction| {
            let slot = jump.is_ip_rel_memory_operand().then(|| jump.ip_rel_memory_address())?;
            // A static program binds its string functions through the table too, to their resolvers.
            let resolver = || Some(self.function_at(self.pointer_at(slot)?)?.name.as_str());
            self.is_offset_table(slot).then(|| self.import_at(slot).or_else(resolver))?
        };
        if let Some(function) = self.callee(instruction) {
            return Some(&function.name);
        }
        let Some(stub) = direct_target(instruction) else { return through_slot(instruction) };
        // A PLT entry may start with `endbr64`, and mold's with the slot's number in r11. A retpoline loads the slot there.
        let is_preamble = |i: &Instruction| {
            i.mnemonic() == Mnemonic::Endbr64
                || i.op0_register() == Register::R11D && i.op1_kind() == OpKind::Immediate32
        };
        let reader = decode(self.bytes_at(stub), stub).take(3).find(|first| !is_preamble(first))?;
        (reader.flow_control() == FlowControl::IndirectBranch || reader.op0_register() == Register::R11)
            .then(|| through_slot(&reader))?
    }
}
