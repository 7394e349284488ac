//! Rewrites one instruction so that it does the same at another address.

use crate::code::{self, JMP, Mnemonic};
use iced_x86::{Code, Encoder, Instruction, Register};

pub const SHORT_JMP: u8 = 0xeb;
/// The length of the `push` that starts a moved call.
pub const PUSH_BYTES: u64 = 6;

/// What an instruction became.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moved {
    /// One instruction of the same length.
    SameLength,
    /// A plain `ret`.
    Return,
    /// A branch. Its last four bytes await the distance to this target.
    Branch(u64),
    /// A push of the original return address, and a jump.
    Call,
}

/// Appends the copy of `instruction`, whose bytes are `original`, to `code`, which starts at `base`.
pub fn copy(code: &mut Vec<u8>, base: u64, instruction: &Instruction, original: &[u8]) -> Moved {
    let here = |code: &Vec<u8>| base.wrapping_add(code.len() as u64);
    match code::is_direct_branch(instruction).then(|| instruction.near_branch64()) {
        _ if code::is_call(instruction) => {
            let mut jump = *instruction;
            jump.set_code(if instruction.is_call_near() { Code::Jmp_rel32_64 } else { Code::Jmp_rm64 });
            if jump.memory_base() == Register::RSP {
                jump.set_memory_displacement64(jump.memory_displacement64().wrapping_add(8));
                jump.set_memory_displ_size(8);
            }
            let jump = encode(&jump, here(code).wrapping_add(PUSH_BYTES));
            // push qword [rip + the length of the jump]
            code.extend([0xff, 0x35, jump.len() as u8, 0, 0, 0]);
            code.extend(jump);
            code.extend(instruction.next_ip().to_le_bytes());
            Moved::Call
        }
        Some(target) => {
            if instruction.is_jcc_short_or_near() {
                code.extend([0x0f, 0x80 | (instruction.condition_code() as u8 - 1)]);
            } else if instruction.mnemonic() == Mnemonic::Xbegin {
                code.extend(&original[..2]);
            } else {
                // `loop` and `jrcxz` have only a short form, so they hop to a long jump.
                if instruction.mnemonic() != Mnemonic::Jmp {
                    code.extend(&original[..original.len() - 1]);
                    code.extend([2, SHORT_JMP, 5]);
                }
                code.push(JMP);
            }
            code.extend([0; 4]);
            Moved::Branch(target)
        }
        None => {
            let shift = instruction.ip().wrapping_sub(here(code)) as u32;
            code.extend(original);
            if instruction.is_ip_rel_memory_operand() {
                let field = code.len() - original.len() + displacement_offset(instruction, original);
                let field = code[field..].first_chunk_mut().expect("the displacement is inside the instruction");
                *field = u32::from_le_bytes(*field).wrapping_add(shift).to_le_bytes();
            }
            if instruction.code() == Code::Retnq { Moved::Return } else { Moved::SameLength }
        }
    }
}

fn displacement_offset(instruction: &Instruction, original: &[u8]) -> usize {
    let mut decoder = iced_x86::Decoder::with_ip(64, original, instruction.ip(), iced_x86::DecoderOptions::NONE);
    let decoded = decoder.decode();
    decoder.get_constant_offsets(&decoded).displacement_offset()
}

fn encode(instruction: &Instruction, address: u64) -> Vec<u8> {
    let mut encoder = Encoder::new(64);
    encoder.encode(instruction, address).expect("a copy lies within 2 GB of its original");
    encoder.take_buffer()
}
