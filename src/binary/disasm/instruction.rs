//! A decoded instruction, and what kind of branch it is.

use crate::binary::FileAddr;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind};
use std::ops::Deref;

/// An instruction of a file. It is iced's, but the addresses that it gives are [`FileAddr`]s.
#[derive(Clone, Copy, Debug)]
pub struct Instruction(iced_x86::Instruction);

impl Instruction {
    /// The instructions in `bytes`, the first of them at `address`.
    pub fn decode_all(bytes: &[u8], address: FileAddr) -> impl Iterator<Item = Self> {
        decode(bytes, address.0).map(Self)
    }

    /// Appends those to `all`, as far as they are valid, and shows each to `visit` with its index. They are decoded in
    /// place, because a copy must wait for the decoder's many small stores.
    pub fn decode_into(all: &mut Vec<Self>, bytes: &[u8], address: FileAddr, mut visit: impl FnMut(usize, &Self)) {
        let mut decoder = Decoder::with_ip(64, bytes, address.0, DecoderOptions::NONE);
        while decoder.can_decode() {
            let index = all.len();
            all.push(Self(iced_x86::Instruction::default()));
            decoder.decode_out(&mut all[index].0);
            if all[index].is_invalid() {
                return all.truncate(index);
            }
            visit(index, &all[index]);
        }
    }

    /// The address of its first byte.
    pub fn ip(&self) -> FileAddr {
        FileAddr(self.0.ip())
    }

    /// The address after its last byte.
    pub fn next_ip(&self) -> FileAddr {
        FileAddr(self.0.next_ip())
    }

    /// The address of its memory operand, if that is relative to rip.
    pub fn rip_relative_address(&self) -> Option<FileAddr> {
        self.is_ip_rel_memory_operand().then(|| FileAddr(self.ip_rel_memory_address()))
    }
}

impl Deref for Instruction {
    type Target = iced_x86::Instruction;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// The instructions in `bytes`, the first of them at `ip`. This is for code in a process; a file's comes from its image.
pub fn decode(bytes: &[u8], ip: u64) -> impl Iterator<Item = iced_x86::Instruction> {
    Decoder::with_ip(64, bytes, ip, DecoderOptions::NONE).into_iter()
}

/// Where a direct call or jump leads.
pub fn direct_target(instruction: &Instruction) -> Option<FileAddr> {
    is_direct_branch(instruction).then(|| FileAddr(instruction.near_branch64()))
}

/// Whether it is a call or a jump that names its target.
pub fn is_direct_branch(instruction: &iced_x86::Instruction) -> bool {
    instruction.op0_kind() == OpKind::NearBranch64
}

/// Whether it pushes a return address. iced counts `syscall` among the calls, and this does not.
pub fn is_call(instruction: &iced_x86::Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Call
}

/// Whether the instruction after it in memory can run next.
pub fn falls_through(instruction: &iced_x86::Instruction) -> bool {
    !matches!(
        instruction.flow_control(),
        FlowControl::Return | FlowControl::UnconditionalBranch | FlowControl::IndirectBranch
    )
}
